"""A run's logs as launches, for `verify`."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lrviz.config import Document
from lrviz.trainers.common import Checkpoint, Given, Launch, Options, Origin, Plan, make_plan
from lrviz.trainers.common.launch import value_of
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, LogReader
from lrviz.trainers.openmmlab import logs
from lrviz.trainers.openmmlab.config.resuming import iterations_key
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.logs.records import LoggedSeries, Record
from lrviz.trainers.openmmlab.mmcv import TRAINER
from lrviz.trainers.openmmlab.mmcv.config.scripts import LoggedScaling
from lrviz.trainers.openmmlab.mmcv.curve.building import Settings, curve_of
from lrviz.trainers.openmmlab.mmcv.logs.log_files import find, is_json, read_records, saved_config
from lrviz.trainers.openmmlab.mmcv.vocabulary import EPOCHS, TOTAL
from lrviz.words import format_count

_USUAL_INTERVAL, _MOST_LENGTHS = 50, 200
_AFRESH = Checkpoint(0, Origin.LOG)  # whatever resume_from says, unless the log shows a resume
_NO_RATE = "it has logged no rate yet"


def read(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    launches: list[LoggedLaunch] = []
    for record in read_records(files):
        launches.append(_logged(record, options, launches))
    return launches


def _logged(record: Record, options: Options, earlier: Sequence[LoggedLaunch]) -> LoggedLaunch:
    document = logs.logged_config(record.config or saved_config(Path(record.name)))
    if isinstance(document, str):
        return logs.without_schedule(record, None, document)
    record, from_json = _completed(record, document), is_json(Path(record.name))
    # Only MMDetection's train script speaks of the scaling, and only in the .log.
    scaling = [LoggedScaling(record.mentions_scaling)] if record.config and not from_json else []
    launch = logs.launch_of(record, options).over(Launch(records=scaling, checkpoint=_AFRESH))
    plan, inferred = make_plan(TRAINER, document, launch, logs.writer_of(record, earlier)), []
    first = next((each for each in record.series if each.values), None)
    is_stale = from_json and bool(record.resumed)
    lacks_length = (
        first and first.epochs[0] and not (record.length or iterations_key(document.root))
    )
    if first and lacks_length and (is_stale or not plan.schedule):
        plan = max(_candidates(plan, first), key=partial(_agreeing, first))
        if plan.schedule:
            fitting = format_count(plan.schedule.epochs.length, "iteration")
            inferred.append(f"{fitting} an epoch fits best; only the .log gives it")
    settings, length, schedule = plan.reading.settings, plan.reading.length, plan.schedule
    if first and is_stale and schedule and _agreeing(first, plan) < len(first.values):
        lacks = "it holds the checkpoint's config in place of its own; keep the .log beside it"
        return logs.without_schedule(record, None, lacks)
    if not (settings and length and schedule):
        return logs.without_schedule(record, plan, _NO_RATE)
    epochs = logs.epochs_of(record, schedule)
    rates = [logs.rates_of(each, epochs) for each in record.series if each.values]
    logged = LoggedLaunch(record.name, plan, [], lacks=_NO_RATE, also=record.also)
    unit, end = ("epoch", length.epochs) if length.by_epoch else ("iteration", length.total)
    is_finished = record.reached.get(unit) == end
    logged = replace(logged, finished=is_finished, inferred=inferred, by_epoch=bool(inferred))
    run = range(schedule.start, schedule.stop)
    curve = partial(curve_of, length, schedule.epochs, run, settings.lr_hook)
    return logs.in_logged_group(logged, rates, settings.groups, settings.lr, curve)


def _completed(record: Record, document: Document) -> Record:
    """With what its config says of the GPUs, and of the way that the logger counts."""
    devices, hooks = document.root.find("gpu_ids"), document.root.find("log_config.hooks")
    series = record.series
    for hook in hooks.entries.values() if hooks else ():
        if type_of(hook) == "TextLoggerHook" and not hook.get("by_epoch", True):
            series = [replace(each, epochs=array("q", [0]) * len(each.epochs)) for each in series]
    record = replace(record, gpus=len(devices.entries) if devices else None, series=series)
    return logs.with_length(record, document.root.get(EPOCHS) or document.root.get(TOTAL))


def _candidates(plan: Plan[Settings], series: LoggedSeries) -> Iterator[Plan[Settings]]:
    """An epoch ends less than one logging interval after its last logged step."""
    least, interval = max(1, *series.steps), plan.root.get("log_config.interval")
    spread = min(max(interval, 1), _MOST_LENGTHS) if isinstance(interval, int) else _USUAL_INTERVAL
    checkpoint, gpus = plan.launch.checkpoint or _AFRESH, value_of(plan.launch.gpus) or 1
    finished, saved = checkpoint.epochs, checkpoint.iteration or 0

    def candidate(length: int, start: int) -> Plan[Settings]:
        launch = replace(plan.launch, checkpoint=checkpoint._replace(iteration=start))
        return plan.under(replace(launch, epoch_length=Given(length, Origin.LOG, "the log")))

    if finished and saved // finished >= least:
        yield candidate(saved // finished, saved)
    for length in range(least, least + spread):
        yield candidate(length, saved)
        # On other GPUs, the checkpoint's count is rescaled.
        others = round(gpus * saved / (finished * length or 1))
        if finished and others not in (0, gpus):
            yield candidate(length, int(saved * gpus / others))


def _agreeing(series: LoggedSeries, plan: Plan[Settings]) -> int:
    """How many of the rates lie on the curve of the group that fits them best."""
    if not (schedule := plan.schedule):
        return 0
    rates = logs.rates_of(series, schedule.epochs if schedule.by_epoch else None)
    return max(int(rates._replace(group=g).agree(schedule).sum()) for g in ("", *schedule.groups))


READER = LogReader(find, read)
