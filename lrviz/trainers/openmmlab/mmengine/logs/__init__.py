"""A run's logs as launches, for `verify`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Options, Origin, Plan, make_plan
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, LoggedRates, LogReader
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.openmmlab import logs
from lrviz.trainers.openmmlab.logs.records import RATE, LaunchRecord, LoggedResume
from lrviz.trainers.openmmlab.mmengine import TRAINER
from lrviz.trainers.openmmlab.mmengine.config.settings import EPOCHS, LR, Settings, settings_of
from lrviz.trainers.openmmlab.mmengine.curve.building import build_curve
from lrviz.trainers.openmmlab.mmengine.logs.log_files import find_files, read_records


def read_launches(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    """Read a run's logs as the launches that trained, oldest first, or else as its last launch.

    `options` give what the logs lack. Raises LrvizError if the logs are all of evaluations.
    """
    records = list(read_records(files))
    trainings = [record for record in records if record.series or record.resume]
    if records and not trainings:
        just_started = [record for record in records if not record.is_evaluation]
        if not just_started:
            message = f"{records[-1].name} is the log of an evaluation, which has no rates"
            raise LrvizError(message, "name the training's log or folder")
        trainings = just_started[-1:]
    launches: list[LoggedLaunch] = []
    for record in trainings:
        launches.append(_make_launch(record, options, launches))
    return launches


def _make_launch(
    record: LaunchRecord, options: Options, earlier_launches: Sequence[LoggedLaunch]
) -> LoggedLaunch:
    """Simulate the launch of a record, and pair the simulation with the logged rates."""
    try:
        document = logs.parse_logged_config(record.config)
    except LrvizError as error:
        return logs.make_launch_without_config(record, error)
    record = logs.add_epoch_length(record, document.root.get(EPOCHS))
    launch = logs.describe_launch(record, options)
    inferred = list(record.inferred)
    writer = logs.find_checkpoint_writer(record, earlier_launches) if record.resume else None
    if record.resume and not writer:
        writer = _assume_first_launch(document, launch, record.resume)
        uncertainty = "the checkpoint may hold another config's rate or schedulers"
        launch = replace(launch, problems=[uncertain_schedule("", uncertainty)])
        assumption = "the first launch's log is not here, so lrviz assumes that it had this config"
        inferred.append(assumption)
    plan = make_plan(TRAINER, document, launch, writer)
    if plan.schedule is None:
        return replace(logs.make_unchecked_launch(record, plan, logs.NO_RATE), inferred=inferred)
    loop = settings_of(plan).loop
    ends = {"epoch": loop.epochs if loop.by_epoch else None, "iteration": loop.iterations}
    logged = LoggedLaunch(
        name=record.name,
        plan=plan,
        other_files=record.other_files,
        is_finished=any(ends[unit] == count for unit, count in record.finished_counts.items()),
        inferred=inferred,
        missing_rates_reason=logs.NO_RATE,
    )
    epochs = logs.find_epochs(record, plan.schedule)
    rates = [logs.place_rates(series, epochs) for series in record.series]
    return _add_rates(logged, rates, settings_of(plan))


def _add_rates(
    launch: LoggedLaunch, rates: Sequence[LoggedRates], settings: Settings
) -> LoggedLaunch:
    """Copy a launch, adding its rates: those logged as `lr`, and as `base_lr` where they count."""
    origin = settings.origin
    first_group_rates = [block for block in rates if block.name == RATE]
    base_rates = [block for block in rates if block.name != RATE]
    # base_lr belongs to no parameter, so auto_scale_lr and MMYOLO's hooks pass it over.
    base_follows_schedule = origin.scale == 1 and origin.hook is None
    if base_follows_schedule:
        launch = replace(launch, rates=base_rates)
    curves = logs.GroupCurves(
        groups=origin.groups,
        base_rate=origin.optimizer.rate if origin.optimizer else 0,
        make_curve=partial(build_curve, settings, LR),
    )
    launch = logs.add_first_group_rates(launch, first_group_rates, curves)
    if base_rates and not base_follows_schedule:
        cause = "the hook" if origin.hook else "auto_scale_lr"
        unused = f"base_lr trains no parameter, and {cause} leaves it alone. It is not checked."
        launch = replace(launch, explanations=[unused, *launch.explanations])
    return launch


def _assume_first_launch(
    document: Document, launch: Launch, resume: LoggedResume
) -> Plan[Settings]:
    """Plan the launch that wrote a checkpoint, where its log is missing, with the same config.

    `launch` is the one that resumes. The checkpoint's counts show how long the epochs were.
    """
    epochs, iterations = resume
    saves_by_epoch = document.root.get("default_hooks.checkpoint.by_epoch", True)
    if epochs and iterations and saves_by_epoch and iterations % epochs == 0:
        length = Given(iterations // epochs, Origin.LOG, "the checkpoint")
        launch = replace(launch, epoch_length=length)
    return make_plan(TRAINER, document, replace(launch, checkpoint=None))


READER = LogReader(find_files, read_launches)
