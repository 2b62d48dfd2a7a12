"""Writes each trainer's stock.json from clones of its upstream repositories.

usage: python scripts/stock_checksums CLONES [TRAINER...]

CLONES holds one git repository for each upstream, as `owner+name` or `owner+name/repo`.
Each module beside this one is named after a trainer's folder. It has `UPSTREAMS`, and a function
`list_checksums(checkout, upstream)` that yields (definition, checksum). Its `KEPT`, if it has one,
lists by definition further checksums, of releases that are not among the upstreams.
"""

import json
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

from upstream import Wheels, export, find_clone, list_releases

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import forget_files
from lrviz.workspace.stock import format_checksum, stock_path

HERE = Path(__file__).parent
TRAINERS = sorted({path.stem for path in HERE.glob("*.py")} - {"__main__", "upstream"})


def list_exports(clones, upstream):
    """Yield the name of each release, and a function that writes its files into a folder."""
    if isinstance(upstream, Wheels):
        for release in upstream.releases:
            yield f"{upstream.name} {release}", partial(upstream.export, release)
        return
    clone = find_clone(clones, upstream)
    for release in list_releases(clone, upstream):
        name = f"{upstream.repository.partition('/')[2]} {release}"
        yield name, partial(export, clone, release, upstream)


def collect(clones, trainer):
    module = import_module(trainer)
    stock = {}
    for upstream in module.UPSTREAMS:
        for release, write_files in list_exports(clones, upstream):
            with tempfile.TemporaryDirectory() as folder:
                write_files(Path(folder))
                forget_files()
                for name, checksum in module.list_checksums(Checkout(Path(folder)), upstream):
                    stock.setdefault(name, {}).setdefault(format_checksum(checksum), release)
    for name, checksums in getattr(module, "KEPT", {}).items():
        for checksum in checksums:
            stock.setdefault(name, {}).setdefault(checksum, "another release")
    return dict(sorted(stock.items()))


def main(clones, *trainers):
    for trainer in trainers or TRAINERS:
        stock = collect(Path(clones), trainer)
        stock_path(trainer).write_text(json.dumps(stock, indent=1) + "\n", encoding="utf-8")
        print(f"{trainer}: {sum(map(len, stock.values()))} checksums of {len(stock)} definitions")


if __name__ == "__main__":
    main(*sys.argv[1:])
