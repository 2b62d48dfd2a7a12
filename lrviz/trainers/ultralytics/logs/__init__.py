"""A run's folder, args.yaml and results.csv, as launches."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Options, Origin, Plan
from lrviz.trainers.common.logs import (
    LogFile,
    LoggedLaunch,
    LogReader,
    Suspect,
    files_in,
    head,
    unpacked,
)
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.logs.results import MARK, Row, decimals_of, read_rows, rounded
from lrviz.trainers.ultralytics.logs.training import cut, launches_of, misses, without_schedule
from lrviz.words import join_words

ARGS, RESULTS = "args.yaml", "results.csv"
_MOST_LAUNCHES = 100


def find(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    args, tables = folder / ARGS, files_in(folder, RESULTS)
    is_table = unpacked(path).suffix == ".csv" and path != folder
    results = path if is_table else next(iter(tables), folder / RESULTS)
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
        lacks = (
            f"it has no {ARGS} beside it, which holds the run's settings; "
            "copy both files from the run's folder"
        )
        if rows := read_rows(files[0]):
            return [without_schedule(files[0].name, rows, None, lacks)]
        return [LoggedLaunch(files[0].name, None, [], reached=0, lacks=lacks)]
    document, table = read_document(args.path), files[-1]
    rows = read_rows(table) if table is not args else []
    if not rows:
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
    launches += _latest(document, launch, table.name, latest)
    rates = [part for each in launches for part in each.rates]
    if rates and all(part.implied for part in rates):
        raise LrvizError(
            f"cannot verify {RESULTS}: each row was needed to infer what the folder does not hold",
            "pass --samples N and --classes N, or wait for one more epoch",
        )
    return launches


def _latest(args: Document, launch: Launch, file: str, rows: Sequence[Row]) -> list[LoggedLaunch]:
    """Rates that do not fit may have a cause which the folder does not record."""
    launches = launches_of(args, launch, file, rows)
    if not misses(launches):
        return launches
    for cause, other, table in _unrecorded(launches[-1].plan, launch, rows):
        found = launches_of(args, other, file, table)
        if not misses(found):
            return [replace(found[0], inferred=[*found[0].inferred, cause]), *found[1:]]
    inferable = ("samples", "classes", "trainer_version")
    given = [getattr(launch, name).source for name in inferable if getattr(launch, name)]
    free = launches_of(args, launch.without(*inferable), file, rows) if given else launches
    if misses(free):
        return launches
    cause = f"without {join_words(given)}, all rates fit: {'; '.join(free[0].inferred)}"
    return [replace(each, suspects=[Suspect(cause, None)].copy) for each in launches]


def _unrecorded(
    plan: Plan[Settings] | None, launch: Launch, rows: Sequence[Row]
) -> Iterator[tuple[str, Launch, Sequence[Row]]]:
    """Each such cause, with the launch and the rows as they would be under it."""
    if decimals := decimals_of(rows):
        cause = f"the rates were rounded to {decimals} decimals, as a spreadsheet saves them"
        yield cause, launch, rounded(rows, decimals)
    settings = plan.reading.settings if plan else None
    batch = settings.batch if settings and settings.release >= releases.HALVES_BATCH else None
    if launch.samples and batch and batch.gpus == 1 and not launch.batch_size:
        for half in filter(None, (batch.total // 2, batch.total // 4, batch.total // 8)):
            cause = (
                f"the batch was {half}, not {batch.total}: the trainer has halved it "
                "after running out of memory, unless --samples is too low"
            )
            yield cause, replace(launch, batch_size=Given(half, Origin.LOG, "halved")), rows


READER = LogReader(find, read)
