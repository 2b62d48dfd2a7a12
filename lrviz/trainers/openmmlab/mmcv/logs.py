"""A run's logs as launches, for `verify`."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lrviz.config import Document
from lrviz.config.python import read_python
from lrviz.errors import LrvizError
from lrviz.schedule import Curve, Schedule
from lrviz.trainers.common import (
    Checkpoint,
    Given,
    Launch,
    Options,
    Origin,
    Plan,
    Resume,
    make_plan,
    value_of,
)
from lrviz.trainers.common.logs import (
    LogFile,
    LoggedLaunch,
    Reader,
)
from lrviz.trainers.openmmlab import logs
from lrviz.trainers.openmmlab.mmcv import TRAINER
from lrviz.trainers.openmmlab.mmcv.building import Settings, build
from lrviz.trainers.openmmlab.mmcv.log_files import find, is_json, read_records, saved_config
from lrviz.trainers.openmmlab.mmcv.scripts import SCALES
from lrviz.trainers.openmmlab.mmcv.vocabulary import EPOCHS, ITERS, TOTAL
from lrviz.trainers.openmmlab.optimizers import Groups
from lrviz.trainers.openmmlab.records import Record, Series
from lrviz.trainers.openmmlab.sections import type_of
from lrviz.words import count

_USUAL_INTERVAL, _MOST_LENGTHS = 50, 200


def read(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    launches: list[LoggedLaunch] = []
    for record in read_records(files):
        launches.append(_logged(record, options, launches))
    return launches


def _logged(record: Record, options: Options, earlier: Sequence[LoggedLaunch]) -> LoggedLaunch:
    config = record.config or saved_config(Path(record.name))
    if config is None:
        return logs.unchecked(record, logs.NO_CONFIG)
    try:
        document = read_python(config)
    except LrvizError as error:
        return logs.unchecked(record, error.message)
    record, from_json = _completed(record, document), is_json(Path(record.name))
    # Only MMDetection's train script speaks of the scaling, and only in the .log.
    flags = {SCALES: record.mentions_scaling} if record.config and not from_json else {}
    shown = Launch(flags=flags, checkpoint=Checkpoint(0, Origin.LOG))
    plan = make_plan(
        TRAINER,
        document,
        logs.launch_of(record, options).over(shown),
        logs.writer_of(record, earlier),
    )
    launch = LoggedLaunch(
        record.name, plan, [], lacks="it has logged no rate yet", also=record.also
    )
    series = [each for each in record.series if each.values]
    is_stale = from_json and bool(record.resumed)
    has_epochs = bool(series and series[0].epochs[0]) and not document.root.get(ITERS)
    if has_epochs and not record.length and (is_stale or not plan.schedule):
        plan = max(_candidates(plan, series[0]), key=lambda each: _agreeing(series[0], each))
        fitting = count(
            plan.launch.epoch_length.value if plan.launch.epoch_length else 0, "iteration"
        )
        said = f"{fitting} an epoch fits best; only the .log gives it"
        launch = replace(launch, plan=plan, by_epoch=True, inferred=[said])
    settings, length = plan.reading.settings, plan.reading.length
    if not (settings and length and plan.schedule):
        return replace(launch, rates=[logs.rates_of(each, None) for each in series])
    if is_stale and series and _agreeing(series[0], plan) < len(series[0].values):
        lacks = "it holds the checkpoint's config in place of its own; keep the .log beside it"
        return logs.unchecked(record, lacks)
    unit, end = ("epoch", length.epochs) if length.by_epoch else ("iteration", length.total)
    launch = replace(launch, finished=record.reached.get(unit) == end)
    rates = [logs.rates_of(each, plan.schedule) for each in series]
    return logs.in_logged_group(launch, rates, settings.groups, settings.lr, partial(_curve, plan))


def _completed(record: Record, document: Document) -> Record:
    """With what its config says of the GPUs, and of the way that the logger counts."""
    devices, hooks = document.root.find("gpu_ids"), document.root.find("log_config.hooks")
    loggers = (
        [hook for hook in hooks.entries.values() if type_of(hook) == "TextLoggerHook"]
        if hooks
        else []
    )
    series = record.series
    if not all(logger.get("by_epoch", True) for logger in loggers):
        series = [replace(each, epochs=array("q", [0]) * len(each.epochs)) for each in series]
    epochs, length = document.root.get(EPOCHS) or document.root.get(TOTAL), record.length
    if record.total and isinstance(epochs, int) and epochs > 0:
        length = record.total // epochs
    return replace(
        record, gpus=len(devices.entries) if devices else None, series=series, length=length
    )


def _candidates(plan: Plan[Settings], series: Series) -> Iterator[Plan[Settings]]:
    """An epoch ends less than one logging interval after its last logged step."""
    least, interval = max(1, *series.steps), plan.root.get("log_config.interval")
    spread = min(max(interval, 1), _MOST_LENGTHS) if isinstance(interval, int) else _USUAL_INTERVAL
    checkpoint, gpus = plan.launch.checkpoint, value_of(plan.launch.gpus) or 1
    finished, saved = (checkpoint.epochs, checkpoint.iteration or 0) if checkpoint else (0, 0)

    def candidate(length: int, start: int) -> Plan[Settings]:
        known = Given(length, Origin.LOG, "the log"), Checkpoint(finished, Origin.LOG, start)
        return plan.under(replace(plan.launch, epoch_length=known[0], checkpoint=known[1]))

    if finished and saved // finished >= least:
        yield candidate(saved // finished, saved)
    for length in range(least, least + spread):
        yield candidate(length, saved)
        # On other GPUs, the checkpoint's count is rescaled.
        others = round(gpus * saved / (finished * length or 1))
        if finished and others not in (0, gpus):
            yield candidate(length, int(saved * gpus / others))


def _agreeing(series: Series, plan: Plan[Settings]) -> int:
    """How many of the rates lie on the curve of the group that fits them best."""
    if not (schedule := plan.schedule):
        return 0
    rates = logs.rates_of(series, schedule)
    return max(int(rates._replace(group=g).agree(schedule).sum()) for g in ("", *schedule.groups))


def _curve(plan: Plan[Any], lr: float) -> Curve:
    """That of a group which starts from this rate."""
    settings, length, checkpoint = (
        plan.reading.settings,
        plan.reading.length,
        plan.launch.checkpoint,
    )
    assert settings and length and checkpoint
    built = build(
        settings._replace(lr=lr, groups=Groups()),
        length,
        Resume(checkpoint) if plan.is_resumed else None,
    )
    assert isinstance(built, Schedule)
    return built.lr


READER = Reader(find, read)
