"""Finds the Python environment that a command or a script switches to."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

# At the front of PATH, it stands for an environment that lrviz cannot find.
ELSEWHERE = "/(another environment)"


def activate(variables: Mapping[str, str], name: str, folder: Path) -> dict[str, str]:
    """Return the variables that `conda activate NAME` changes, if it is run in `folder`."""
    is_path = "/" in name
    candidates = [folder / name] if is_path else _list_conda_folders(variables, name)
    return activate_folder(variables, next(filter(_has_python, candidates), None))


def activate_folder(variables: Mapping[str, str], environment: Path | None) -> dict[str, str]:
    """Return the new PATH, by its name, that activating the environment in this folder gives.

    If the folder is None or has no Python, PATH starts with the placeholder `ELSEWHERE`.
    """
    programs = ELSEWHERE
    if environment and _has_python(environment):
        programs = os.path.normpath(environment / "bin")
    return {"PATH": f"{programs}{os.pathsep}{variables.get('PATH', os.defpath)}"}


def is_elsewhere(variables: Mapping[str, str]) -> bool:
    """Tell whether these variables have an environment active that lrviz could not find."""
    return variables.get("PATH", "").startswith(ELSEWHERE)


def _has_python(environment: Path) -> bool:
    return os.path.exists(environment / "bin/python")


def _list_conda_installations(variables: Mapping[str, str]) -> list[Path]:
    """List the top folders of the conda or mamba installations that the variables point to."""
    roots = []
    if "CONDA_EXE" in variables:  # ROOT/bin/conda
        roots.append(Path(variables["CONDA_EXE"]).parent.parent)
    for variable in ("MAMBA_ROOT_PREFIX", "CONDA_PREFIX"):
        if variable in variables:  # ROOT, or ROOT/envs/NAME
            prefix = Path(variables[variable])
            roots.append(prefix.parent.parent if prefix.parent.name == "envs" else prefix)
    return roots


def _list_conda_folders(variables: Mapping[str, str], name: str) -> Iterator[Path]:
    """Yield the folders that may hold the conda environment of this name, the likeliest first."""
    home = Path(variables.get("HOME", "/"))
    roots = _list_conda_installations(variables)
    if name == "base":
        yield from roots
        return
    listed = variables.get("CONDA_ENVS_PATH", "").split(os.pathsep)
    yield from (Path(folder, name) for folder in listed if folder)
    yield from (root / "envs" / name for root in (*roots, home / ".conda"))
    with suppress(OSError):
        lines = (home / ".conda/environments.txt").read_text(errors="replace").splitlines()
        yield from (Path(line) for line in lines if Path(line).name == name)
