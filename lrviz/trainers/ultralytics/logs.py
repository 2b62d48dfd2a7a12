"""A run's folder, args.yaml and results.csv, as launches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Options
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, Reader, Suspect, head
from lrviz.trainers.ultralytics.results import MARK, Row, not_as_written, read_rows
from lrviz.trainers.ultralytics.training import cut, launches_of, misses
from lrviz.words import listed

ARGS, RESULTS = "args.yaml", "results.csv"
_MOST_LAUNCHES = 100


def find(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    args = folder / ARGS
    results = path if path.suffix == ".csv" and path != folder else folder / RESULTS
    has_rates = os.path.isfile(results) and MARK in head(results).lower()
    # The table appears only after the first epoch.
    has_begun = os.path.isfile(args) and "warmup_bias_lr" in head(args)
    is_ours = path in (folder, args, results) or "tfevents" in path.name
    if is_ours and (has_rates or (has_begun and path != results)):
        return [file for file in (args, results) if os.path.isfile(file)]
    return []


def read(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    args = next((file for file in files if file.path.name == ARGS), None)
    if args is None:
        raise LrvizError(
            f"{files[0].name} has no {ARGS} beside it, which holds the run's settings",
            "copy both files from the run's folder",
        )
    document, table = read_document(args.path), files[-1]
    rows = list(read_rows(table)) if table is not args else []
    if not rows:
        text = head(table.path).lower() if table is not args else ""
        if "\n" in text and MARK not in text:
            raise not_as_written(table)
        lacks = f"no epoch is in {RESULTS} yet; the trainer adds a row at the end of each"
        return [LoggedLaunch(table.name, None, [], lacks=lacks)]
    first = min(1, *(row.number for row in rows))
    *older, latest = cut(rows, [i for i, row in enumerate(rows) if i and row.number <= first])
    launch, launches = replace(options.launch(), checkpoint=None), []
    # A new run in the same folder adds to the table, and overwrites args.yaml.
    for part in older[-_MOST_LAUNCHES:]:
        found = launches_of(document, launch, table.name, part)
        lacks = f"a later run in this folder has overwritten its {ARGS}"
        unknown = LoggedLaunch(table.name, None, [], reached=0, lacks=lacks)
        launches += [unknown] if misses(found) else found
    return launches + _latest(document, launch, table.name, latest)


def _latest(args: Document, launch: Launch, file: str, rows: Sequence[Row]) -> list[LoggedLaunch]:
    """Where the user's options are what spoils the fit, that is noted as the likely cause."""
    launches = launches_of(args, launch, file, rows)
    given = [
        each.source for each in (launch.samples, launch.classes, launch.trainer_version) if each
    ]
    if not (given and misses(launches)):
        return launches
    free = launches_of(
        args, replace(launch, samples=None, classes=None, trainer_version=None), file, rows
    )
    if misses(free):
        return launches
    cause = f"without {listed(given)}, all rates fit: {'; '.join(free[0].inferred)}"
    return [replace(each, suspects=[Suspect(cause, None)].copy) for each in launches]


READER = Reader(find, read)
