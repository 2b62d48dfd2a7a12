"""A run's folder, args.yaml and results.csv, as launches."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Options, Origin, Plan
from lrviz.trainers.common.logs import (
    LogFile,
    LoggedLaunch,
    LogReader,
    PossibleCause,
    list_files,
    read_head,
    strip_gzip_suffix,
)
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.logs.results import (
    RATE_COLUMN,
    Row,
    assume_rounding,
    count_decimals,
    find_first_epoch,
    read_rows,
)
from lrviz.trainers.ultralytics.logs.training import (
    find_differing_lines,
    fit_launches,
    make_unchecked_launch,
    split_rows,
)
from lrviz.words import join_words

ARGS = "args.yaml"
RESULTS = "results.csv"
_MOST_OLD_TRAININGS = 100
_INFERABLE_OPTIONS = ("samples", "classes", "trainer_version")
_BATCH_DIVISORS = (2, 4, 8)  # the trainer halves its batch up to three times


class _Hypothesis(NamedTuple):
    """Something that may have happened to a run, and that its folder does not record."""

    description: str
    launch: Launch  # as it would then have been
    rows: Sequence[Row]  # as they would then have to be read


def find_files(path: Path) -> list[Path]:
    """List args.yaml and the table of the run at a folder or a file. [] if there is no such run."""
    folder = path if path.is_dir() else path.parent
    args = folder / ARGS
    tables = list_files(folder, RESULTS)
    if path != folder and strip_gzip_suffix(path).suffix == ".csv":
        table = path
    else:
        table = tables[0] if tables else folder / RESULTS
    has_rates = os.path.isfile(table) and RATE_COLUMN in read_head(table).lower()
    # The table appears only after the first epoch.
    has_begun = os.path.isfile(args) and "warmup_bias_lr" in read_head(args)
    is_part_of_run = path in (folder, args, table) or "tfevents" in path.name
    if is_part_of_run and (has_rates or (has_begun and path != table)):
        return [file for file in (args, table) if os.path.isfile(file)]
    return []


def read_launches(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    """Read args.yaml and the table as launches, oldest first. `options` give what they lack.

    Raises LrvizError if it took every row to infer the rest, so that none is left to check.
    """
    args = next((file for file in files if file.path.name == ARGS), None)
    if args is None:
        return [_read_table_alone(files[0])]
    document = read_document(args.path)
    table = files[-1]
    rows = read_rows(table) if table is not args else []
    if not rows:
        reason = f"no epoch is in {RESULTS} yet; the trainer adds a row at the end of each"
        return [LoggedLaunch(table.name, plan=None, missing_rates_reason=reason)]
    # A new training in the same folder adds to the table, and overwrites args.yaml.
    first_epoch = find_first_epoch(rows)
    restarts = [index for index in range(1, len(rows)) if rows[index].logged_epoch <= first_epoch]
    *old_trainings, latest_rows = split_rows(rows, restarts)
    given = replace(options.launch(), checkpoint=None)
    launches = []
    for old_rows in old_trainings[-_MOST_OLD_TRAININGS:]:
        launches += _fit_old_training(document, given, table.name, old_rows)
    launches += _fit_latest_training(document, given, table.name, latest_rows)
    rates = [block for launch in launches for block in launch.rates]
    if rates and all(block.implied for block in rates):
        raise LrvizError(
            f"cannot verify {RESULTS}: each row was needed to infer what the folder does not hold",
            "pass --samples N and --classes N, or wait for one more epoch",
        )
    return launches


def _read_table_alone(table: LogFile) -> LoggedLaunch:
    """Make a launch of a results.csv without args.yaml. It can be drawn, but not checked."""
    reason = (
        f"it has no {ARGS} beside it, which holds the run's settings; "
        "copy both files from the run's folder"
    )
    if rows := read_rows(table):
        return make_unchecked_launch(table.name, rows, None, reason)
    return LoggedLaunch(table.name, plan=None, last_iteration=0, missing_rates_reason=reason)


def _fit_old_training(
    args: Document, given: Launch, file: str, rows: Sequence[Row]
) -> list[LoggedLaunch]:
    """Fit launches to the rows of a training whose args.yaml a later one has overwritten.

    If the rates differ, it may have had other settings. It is then left unchecked.
    """
    launches = fit_launches(args, given, file, rows)
    if not find_differing_lines(launches):
        return launches
    reason = f"a later run in this folder has overwritten its {ARGS}"
    return [LoggedLaunch(file, plan=None, last_iteration=0, missing_rates_reason=reason)]


def _fit_latest_training(
    args: Document, given: Launch, file: str, rows: Sequence[Row]
) -> list[LoggedLaunch]:
    """Fit launches to the rows of the training that `args` describe, under the user's options.

    If the rates differ, try what the folder does not record, and then suspect the options.
    """
    launches = fit_launches(args, given, file, rows)
    if not find_differing_lines(launches):
        return launches
    for hypothesis in _make_hypotheses(launches[-1].plan, given, rows):
        first, *later = fit_launches(args, hypothesis.launch, file, hypothesis.rows)
        if not find_differing_lines([first, *later]):
            return [replace(first, inferred=[*first.inferred, hypothesis.description]), *later]
    options = [getattr(given, name).source for name in _INFERABLE_OPTIONS if getattr(given, name)]
    if not options:
        return launches
    without_options = fit_launches(args, given.without(*_INFERABLE_OPTIONS), file, rows)
    if find_differing_lines(without_options):
        return launches
    inferred = "; ".join(without_options[0].inferred)
    cause = PossibleCause(f"without {join_words(options)}, all rates fit: {inferred}", None)
    return [replace(launch, find_causes=lambda: [cause]) for launch in launches]


def _make_hypotheses(
    plan: Plan[Settings] | None, given: Launch, rows: Sequence[Row]
) -> Iterator[_Hypothesis]:
    """Yield harmless reasons why the rows may differ from the plan: rounding, or a halved batch.

    `given` holds the user's options.
    """
    if decimals := count_decimals(rows):
        description = f"the rates were rounded to {decimals} decimals, as a spreadsheet saves them"
        yield _Hypothesis(description, given, assume_rounding(rows, decimals))
    settings = plan.reading.settings if plan else None
    if settings is None or settings.release < releases.HALVES_BATCH:
        return
    batch = settings.batch
    if not (given.samples and batch and batch.gpus == 1) or given.batch_size:
        return
    for divisor in _BATCH_DIVISORS:
        if smaller := batch.total // divisor:
            description = (
                f"the batch was {smaller}, not {batch.total}: the trainer has halved it "
                "after running out of memory, unless --samples is too low"
            )
            halved = replace(given, batch_size=Given(smaller, Origin.LOG, "halved"))
            yield _Hypothesis(description, halved, rows)


READER = LogReader(find_files, read_launches)
