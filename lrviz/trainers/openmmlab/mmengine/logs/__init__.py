"""A run's logs as launches, for `verify`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Options, Origin, Plan, make_plan
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, LogReader
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.openmmlab import logs
from lrviz.trainers.openmmlab.logs.records import RATE, Record
from lrviz.trainers.openmmlab.mmengine import TRAINER
from lrviz.trainers.openmmlab.mmengine.config.settings import EPOCHS, LR, Settings, settings_of
from lrviz.trainers.openmmlab.mmengine.curve.building import curve
from lrviz.trainers.openmmlab.mmengine.logs.log_files import find, read_records

_NO_RATE = "it has logged no rate yet"


def read(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    records = list(read_records(files))
    trained = [record for record in records if record.series or record.resumed]
    if records and not trained and all(record.evaluates for record in records):
        message = f"{records[-1].name} is the log of an evaluation, which has no rates"
        raise LrvizError(message, "name the training's log or folder")
    launches: list[LoggedLaunch] = []
    for record in trained or [record for record in records if not record.evaluates][-1:]:
        launches.append(_launch(record, options, launches))
    return launches


def _launch(record: Record, options: Options, earlier: Sequence[LoggedLaunch]) -> LoggedLaunch:
    document = logs.logged_config(record.config)
    if isinstance(document, str):
        return logs.without_schedule(record, None, document)
    record = logs.with_length(record, document.root.get(EPOCHS))
    launch, writer, inferred = logs.launch_of(record, options), None, record.notes
    if record.resumed and not (writer := logs.writer_of(record, earlier)):
        writer = _unlogged(document, launch, *record.resumed)
        doubt = uncertain_schedule(
            "", "the checkpoint may hold another config's rate or schedulers"
        )
        launch = replace(launch, problems=[doubt])
        assumed = "the first launch's log is not here, so it is taken to have had this config"
        inferred = [*inferred, assumed]
    plan = make_plan(TRAINER, document, launch, writer)
    if plan.schedule is None:
        return replace(logs.without_schedule(record, plan, _NO_RATE), inferred=inferred)
    loop, origin = settings_of(plan).loop, settings_of(plan).origin
    epochs = logs.epochs_of(record, plan.schedule)
    rates = [logs.rates_of(series, epochs) for series in record.series]
    # base_lr belongs to no parameter, so auto_scale_lr and MMYOLO's hooks pass it over.
    has_base = origin.scale == 1 and origin.hook is None
    base_rates = [part for part in rates if part.name != RATE and has_base]
    ends = {"epoch": loop.epochs if loop.by_epoch else None, "iteration": loop.iterations}
    logged = LoggedLaunch(
        record.name,
        plan,
        base_rates,
        finished=any(ends[unit] == count for unit, count in record.reached.items()),
        inferred=inferred,
        lacks=_NO_RATE,
        also=record.also,
    )
    first_group = [part for part in rates if part.name == RATE]
    base = origin.optimizer.rate if origin.optimizer else 0
    curve_of = partial(curve, settings_of(plan), LR)
    logged = logs.in_logged_group(logged, first_group, origin.groups, base, curve_of)
    if not has_base and any(part.name != RATE for part in rates):
        cause = "the hook" if origin.hook else "auto_scale_lr"
        unused = f"base_lr trains no parameter, and {cause} leaves it alone. It is not checked."
        logged = replace(logged, explanations=[unused, *logged.explanations])
    return logged


def _unlogged(document: Document, launch: Launch, epochs: int, iteration: int) -> Plan[Settings]:
    """A first launch whose log is not there. Its checkpoint shows how long its epochs were."""
    saves_by_epoch = document.root.get("default_hooks.checkpoint.by_epoch", True)
    if epochs and iteration and saves_by_epoch and iteration % epochs == 0:
        length = Given(iteration // epochs, Origin.LOG, "the checkpoint")
        launch = replace(launch, epoch_length=length)
    return make_plan(TRAINER, document, replace(launch, checkpoint=None))


READER = LogReader(find, read)
