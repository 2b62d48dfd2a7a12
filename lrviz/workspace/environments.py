"""Finds the Python environment that a command or a script switches to."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

# At the front of PATH, it stands for an environment that lrviz cannot find.
ELSEWHERE = "/(another environment)"


def activate(variables: Mapping[str, str], name: str, folder: Path) -> dict[str, str]:
    """Give the variables that `conda activate NAME` changes."""
    places = [folder / name] if "/" in name else _list_conda_folders(variables, name)
    return activate_folder(variables, next(filter(_holds_python, places), None))


def activate_folder(variables: Mapping[str, str], environment: Path | None) -> dict[str, str]:
    first = (
        os.path.normpath(environment / "bin")
        if _holds_python(environment) and environment
        else ELSEWHERE
    )
    return {"PATH": f"{first}{os.pathsep}{variables.get('PATH', os.defpath)}"}


def is_elsewhere(variables: Mapping[str, str]) -> bool:
    return variables.get("PATH", "").startswith(ELSEWHERE)


def _holds_python(environment: Path | None) -> bool:
    return environment is not None and os.path.exists(environment / "bin/python")


def _list_conda_folders(variables: Mapping[str, str], name: str) -> Iterator[Path]:
    home = Path(variables.get("HOME", "/"))
    roots = [
        Path(variables[key]) for key in ("MAMBA_ROOT_PREFIX", "CONDA_PREFIX") if key in variables
    ]
    roots = [root.parent.parent if root.parent.name == "envs" else root for root in roots]
    if "CONDA_EXE" in variables:
        roots.insert(0, Path(variables["CONDA_EXE"]).parent.parent)
    if name == "base":
        yield from roots
        return
    listed = variables.get("CONDA_ENVS_PATH", "").split(os.pathsep)
    yield from (Path(folder, name) for folder in listed if folder)
    yield from (root / "envs" / name for root in (*roots, home / ".conda"))
    with suppress(OSError):
        lines = (home / ".conda/environments.txt").read_text(errors="replace").splitlines()
        yield from (Path(line) for line in lines if Path(line).name == name)
