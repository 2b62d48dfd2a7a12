"""A repository whose code counts as stock, and the way to its files at each release."""

import subprocess
import sys
import zipfile
from typing import NamedTuple


class Upstream(NamedTuple):
    repository: str  # owner/name
    paths: tuple[str, ...]  # the files and folders that the checksums are of
    # Tags or commits. "FIRST..LAST" is FIRST, and each later commit that changes one of the paths.
    releases: tuple[str, ...]


class Wheels(NamedTuple):
    """A package whose releases pip downloads."""

    name: str
    releases: tuple[str, ...]

    def export(self, release, target):
        options = ("--quiet", "--no-deps", "--only-binary", ":all:", "--dest", target)
        wanted = f"{self.name}=={release}"
        subprocess.run([sys.executable, "-m", "pip", "download", *options, wanted], check=True)
        with zipfile.ZipFile(next(target.glob("*.whl"))) as wheel:
            wheel.extractall(target)


def git(clone, *words):
    return subprocess.run(["git", "-C", clone, *words], capture_output=True, check=True).stdout


def find_clone(clones, upstream):
    folder = clones / upstream.repository.replace("/", "+")
    return folder / "repo" if (folder / "repo").is_dir() else folder


def list_releases(clone, upstream):
    for release in upstream.releases:
        yield release.partition("..")[0]
        if ".." in release:
            options = ("--reverse", "--format=%h", "--abbrev=7")
            yield from git(clone, "log", *options, release, "--", *upstream.paths).decode().split()


def export(clone, release, upstream, target):
    listing = git(clone, "ls-tree", "-r", "--name-only", release, "--", *upstream.paths)
    for name in listing.decode().splitlines():
        if name.endswith(".py"):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(git(clone, "show", f"{release}:{name}"))
