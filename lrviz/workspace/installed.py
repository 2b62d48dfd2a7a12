"""The packages of the environment that a command would use, from their metadata alone."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lrviz.workspace.command import Command


def find_installed_version(command: Command, *packages: str) -> str | None:
    """Return the version of the first of `packages` that the command's Python has, or None."""
    folders = list(list_search_path(command))
    for package in packages:
        name = re.sub(r"[-_.]", "[-_.]", package)  # pip takes these three as the same
        metadata_name = re.compile(rf"(?i){name}(-\d.*)?\.(dist-info|egg-info)")
        for folder in folders:
            with suppress(OSError):
                for entry in sorted(os.listdir(folder)):
                    if metadata_name.fullmatch(entry):
                        return _read_version(folder / entry)
    return None


def can_list_packages(command: Command) -> bool:
    """Tell whether the packages of the command's Python are at hand, so that a lack is certain."""
    return any(os.path.isdir(site) for site in _list_site_folders(command))


def parse_version_numbers(version: str) -> tuple[int, ...]:
    """Return a version's leading numbers, to compare by: (2, 6, 0) of 2.6.0+cu124, or else ()."""
    match = re.match(r"v?(?P<numbers>[0-9]{1,9}(\.[0-9]{1,9})*)", version)
    return tuple(map(int, match["numbers"].split("."))) if match else ()


def list_search_path(command: Command) -> Iterator[Path]:
    """Yield the folders in which the command's Python would look for a package, in its order."""
    listed = command.variables.get("PYTHONPATH", "").split(os.pathsep)
    yield from (Path(folder) for folder in listed if folder)
    for site in _list_site_folders(command):
        yield site
        for path_file in sorted(site.glob("*.pth")):  # where `setup.py develop` leaves its folder
            lines = _read_text_or_empty(path_file).splitlines()
            yield from (site / line for line in lines if line.startswith(("/", ".")))


def _list_site_folders(command: Command) -> Iterator[Path]:
    """Yield the site-packages folders that the command's Python may have. Some may not exist."""
    python = _find_interpreter(command.executable)
    if python is None:
        return
    environment = python.parent.parent
    if venv_settings := _read_text_or_empty(environment / "pyvenv.cfg"):
        yield from sorted(environment.glob("lib/python*/site-packages"))
        if not re.search(r"(?i)include-system-site-packages *= *true", venv_settings):
            return

    base_python = Path(os.path.realpath(python))
    prefix = base_python.parent.parent
    versioned_name = base_python.name  # such as python3.10
    if not re.fullmatch(r"python\d\.\d+", versioned_name):
        versioned_name = next(prefix.glob("lib/python[23].*"), base_python).name
    home = command.variables.get("HOME")
    if home and not command.variables.get("PYTHONNOUSERSITE"):
        yield Path(home, ".local/lib", versioned_name, "site-packages")
    yield prefix / "local/lib" / versioned_name / "dist-packages"
    yield prefix / "lib" / versioned_name / "site-packages"
    yield prefix / "lib/python3/dist-packages"


def _find_interpreter(executable: Path | None) -> Path | None:
    """Return the Python that an executable is or runs with, or None if that cannot be told.

    A script such as torchrun names its Python at its top. A shim, such as pyenv's, does not.
    """
    if executable is None:
        return None
    start = _read_text_or_empty(executable, max_chars=1024)
    if not start.startswith("#!"):
        return executable.absolute()
    # For a long path, pip writes a line with `exec` in place of the usual first line.
    match = re.search(r"""(?m)^(?:#! ?|'''exec' ["']?)(?P<path>/[^"'\n]*/python[\d.]*)\b""", start)
    return Path(match["path"]) if match else None


def _read_version(metadata: Path) -> str | None:
    """Read a package's version from its .dist-info or .egg-info, be that a folder or a file."""
    for file in (metadata / "METADATA", metadata / "PKG-INFO", metadata):
        if text := _read_text_or_empty(file):
            match = re.search(r"(?m)^Version: *(?P<version>\S+)", text)
            return match["version"] if match else None
    return None


def _read_text_or_empty(path: Path, max_chars: int = 65_536) -> str:
    """Read the start of a text file, or return "" if it cannot be read."""
    with suppress(OSError, ValueError), open(path, errors="replace") as file:
        return file.read(max_chars)
    return ""
