"""`-o`: pictures and tables, by extension."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from lrviz.errors import LrvizError
from lrviz.render.files import replacing
from lrviz.render.look import Look
from lrviz.render.progress import progress
from lrviz.render.terminal import STDOUT
from lrviz.simulation import Simulation
from lrviz.words import listed

if TYPE_CHECKING:
    from lrviz.verifier import Verification

# Quick to write, and the same bytes each time.
PICTURES: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}


def default_name(simulations: Sequence[Simulation]) -> str:
    stems = (PurePath(s.plan.document.source.name).stem.strip("<>") for s in simulations)
    first, *others = dict.fromkeys(stems)
    if len(others) > 1:
        return f"{first}_and_{len(others)}_more_lr.png"
    return "_vs_".join([first, *others]) + "_lr.png"


def is_picture(path: str) -> bool:
    return _format(path, (*PICTURES, "csv")) in PICTURES


def export(runs: Sequence[Simulation | Verification], paths: Sequence[str], look: Look) -> None:
    """All of the files, or none. A verified run has a picture, but no table."""
    simulations = [run for run in runs if isinstance(run, Simulation)]
    kinds = (*PICTURES, "csv") if len(simulations) == len(runs) else (*PICTURES,)
    formats = {path: _format(path, kinds) for path in paths}
    names = [path for path in formats if path != STDOUT]
    for source in filter(os.path.exists, (path for run in runs for path in _inputs(run))):
        for name in filter(os.path.exists, names):
            if os.path.samefile(name, source):
                raise LrvizError(f"{name} is an input of this run", "choose another name for -o")
    with replacing(names) as opened:
        files = dict(zip(names, opened, strict=True))
        if tables := [path for path in formats if formats[path] == "csv"]:
            from lrviz.render.csv_rows import write_csv

            write_csv(simulations, [files.get(path) or sys.stdout.buffer for path in tables])
        if pictures := [name for name in names if formats[name] in PICTURES]:
            from lrviz.render.figure import draw

            with progress("Drawing"):
                figure = draw(runs, look)
                for name in pictures:
                    figure.savefig(files[name], format=formats[name], **PICTURES[formats[name]])


def _inputs(run: Simulation | Verification) -> list[str]:
    if isinstance(run, Simulation):
        return [source.real_path for source in run.plan.sources]
    return [*map(str, run.files)]


def _format(path: str, kinds: Sequence[str]) -> str:
    kind = "csv" if path == STDOUT else PurePath(path).suffix[1:].lower()
    if os.path.isdir(path):
        raise LrvizError(f"cannot write {path}: it is a folder", "name a file in it")
    if kind not in kinds:
        endings = listed((f".{kind}" for kind in kinds), "or")
        raise LrvizError(f"cannot tell a format from the name '{path}'", f"end it in {endings}")
    return kind
