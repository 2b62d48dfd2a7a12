"""The packages of the environment that a command would use, from their metadata alone."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lrviz.workspace.command import Command


def installed_version(command: Command, *packages: str) -> str | None:
    """The version of the first of `packages` that is installed, as pip would show it."""
    folders = list(search_path(command))
    for package in packages:
        name = re.sub(r"[-_.]", "[-_.]", package)
        for folder in folders:
            with suppress(OSError):
                for entry in sorted(os.listdir(folder)):
                    if re.fullmatch(rf"(?i){name}(-\d.*)?\.(dist-info|egg-info)", entry):
                        return _version_in(folder / entry)
    return None


def can_list_packages(command: Command) -> bool:
    """Tell whether the packages of the command's Python are at hand, so that a lack is certain."""
    return any(os.path.isdir(site) for site in _sites(command))


def release(version: str) -> tuple[int, ...]:
    """The leading numbers, to compare by: (2, 6, 0) of 2.6.0+cu124."""
    found = re.match(r"v?([0-9]{1,9}(\.[0-9]{1,9})*)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def search_path(command: Command) -> Iterator[Path]:
    """The folders in which the command's Python would look for a package, in its order."""
    listed = command.variables.get("PYTHONPATH", "").split(os.pathsep)
    yield from map(Path, filter(None, listed))
    for site in _sites(command):
        yield site
        for links in sorted(site.glob("*.pth")):  # where `setup.py develop` leaves its folder
            lines = _text(links).splitlines()
            yield from (site / line for line in lines if line.startswith(("/", ".")))


def _sites(command: Command) -> Iterator[Path]:
    if not (python := _interpreter(command.executable)):
        return
    settings = _text(python.parent.parent / "pyvenv.cfg")
    if settings:
        yield from sorted(python.parent.parent.glob("lib/python*/site-packages"))
        if not re.search(r"(?i)include-system-site-packages *= *true", settings):
            return
    python = Path(os.path.realpath(python))
    prefix = python.parent.parent
    if not re.fullmatch(r"python\d\.\d+", python.name):
        python = next(prefix.glob("lib/python[23].*"), python)
    home = command.variables.get("HOME")
    if home and not command.variables.get("PYTHONNOUSERSITE"):
        yield Path(home, ".local/lib", python.name, "site-packages")
    yield prefix / "local/lib" / python.name / "dist-packages"
    yield prefix / "lib" / python.name / "site-packages"
    yield prefix / "lib/python3/dist-packages"


def _interpreter(executable: Path | None) -> Path | None:
    """A program such as torchrun names its Python at its top. A shim, as pyenv's, does not."""
    if executable is None:
        return None
    head = _text(executable, 1024)
    if not head.startswith("#!"):
        return executable.absolute()
    named = re.search(r"""(?m)^(?:#! ?|'''exec' ["']?)(/[^"'\n]*/python[\d.]*)\b""", head)
    return Path(named[1]) if named else None


def _version_in(metadata: Path) -> str | None:
    text = _text(metadata / "METADATA") or _text(metadata / "PKG-INFO") or _text(metadata)
    found = re.search(r"(?m)^Version: *(\S+)", text)
    return found[1] if found else None


def _text(path: Path, most: int = 1 << 16) -> str:
    with suppress(OSError, ValueError), open(path, errors="replace") as file:
        return file.read(most)
    return ""
