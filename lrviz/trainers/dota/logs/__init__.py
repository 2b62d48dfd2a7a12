"""An output folder with a log for each launch, or a capture of the standard output, or both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.schedule import Schedule
from lrviz.trainers.common import Launch, Options, Plan, make_plan
from lrviz.trainers.common.launch import SIZES
from lrviz.trainers.common.logs import (
    LogFile,
    LoggedLaunch,
    LogReader,
    PossibleCause,
    list_files,
    read_head,
    read_lone_config,
)
from lrviz.trainers.dota import TRAINER
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.logs import size
from lrviz.trainers.dota.logs.rates import find_rates
from lrviz.trainers.dota.logs.text import DotaLog, is_log, read_logs
from lrviz.trainers.dota.vocabulary import key

_NO_DECAY = "this trainer logs its rate only at a decay, and there has been none"
_NO_CONFIG = "its config is cut off or mixed with other output; put its YAML in the same folder"


def find_files(path: Path) -> list[Path]:
    """List the training logs in a folder, or a named log with those beside it. [] for others.

    The logs beside a named one tell what its checkpoint came from.
    """
    if path.is_dir():
        return [file for file in list_files(path, "*.log", "*.txt", "*.out") if is_log(file)]
    if is_log(path):
        return list(dict.fromkeys([*filter(is_log, list_files(path.parent, "*.log")), path]))
    head = read_head(path)
    if "testing config:{" in head or "testing cfg:{" in head:
        raise LrvizError(f"{path} is the log of an evaluation", "name the training's log or folder")
    return []


def read_launches(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    """Read a run's logs as launches, oldest first. `options` give what the logs lack."""
    logs = _merge_and_sort([log for file in files for log in read_logs(file)])
    given = options.launch()
    unsized_plans = {}
    for log in logs:
        if plan := _make_unsized_plan(log, given):
            unsized_plans[log] = plan
    sizes = size.find_sizes(unsized_plans, given.samples)
    launches: dict[DotaLog, LoggedLaunch] = {}
    for log in logs:
        plan = unsized_plans.get(log)
        if plan:
            launch = sizes[log].over(plan.launch)
            writer = _find_checkpoint_writer(plan, launches)
            plan = make_plan(TRAINER, plan.document, launch, writer)
        launches[log] = _make_launch(log, plan)
    return list(launches.values())


def _make_unsized_plan(log: DotaLog, given: Launch) -> Plan[Settings] | None:
    """Read a launch's config without a sample count. Return None if there is no config.

    A logged config overrules the user's options, `given`. One that lies beside the log does not,
    since it may have been edited since.
    """
    if log.document:
        return make_plan(TRAINER, log.document, replace(given.without(*SIZES), checkpoint=None))
    document = read_lone_config(Path(log.file).parent, "lr_step")
    return make_plan(TRAINER, document, given.without("samples")) if document else None


def _merge_and_sort(logs: Sequence[DotaLog]) -> list[DotaLog]:
    """Merge each standard output into the log file of the same launch, and sort by time.

    A standard output has no time, so one without a log file goes first.
    """
    timed = sorted((log for log in logs if log.time is not None), key=lambda log: log.time or "")
    lone_outputs = []
    for output in (log for log in logs if log.time is None):
        matches = [
            index
            for index, log in enumerate(timed)
            if not log.other_files and _is_same_launch(log, output)
        ]
        if not matches:
            lone_outputs.append(output)
            continue
        latest = matches[-1]
        timed[latest] = replace(
            timed[latest],
            filtered_images=output.filtered_images,
            listed_images=output.listed_images,
            scheduler=output.scheduler,
            other_files=(output.file,),
        )
    return [*lone_outputs, *timed]


def _is_same_launch(log: DotaLog, output: DotaLog) -> bool:
    """Tell whether two logs have the same TRAIN section and the same first batch line."""
    if not (log.document and output.document):
        return False
    first_in_log = log.batches.first if log.batches else None
    first_in_output = output.batches.first if output.batches else None
    if first_in_log != first_in_output:
        return False
    return bool(log.document.root.get("TRAIN") == output.document.root.get("TRAIN"))


def _find_checkpoint_writer(
    plan: Plan[Settings], earlier_launches: Mapping[DotaLog, LoggedLaunch]
) -> Plan[Settings] | None:
    """Find the latest launch that finished the epoch which `plan` resumes from, if there is one."""
    prefix_key = key("model_prefix")  # the start of each checkpoint's name
    for log, launch in reversed([*earlier_launches.items()]):
        earlier = launch.plan
        if not (earlier and earlier.reading.settings):
            continue
        stage = earlier.reading.settings.stages[0]
        finished_epochs = stage.end if launch.is_finished else log.finished_epochs
        has_same_prefix = earlier.root.get(prefix_key) == plan.root.get(prefix_key)
        if has_same_prefix and stage.begin < plan.resumed_at <= finished_epochs:
            return earlier
    return None


def _make_launch(log: DotaLog, plan: Plan[Settings] | None) -> LoggedLaunch:
    """Put a launch together from its log and its plan, which is None if it has no config."""
    if plan is None:
        return _make_unchecked_launch(log, None, _NO_CONFIG)
    if not (log.batches or log.rate_changes or log.finished_epochs):  # it has not trained
        return LoggedLaunch(log.file, plan, other_files=log.other_files)
    schedule = plan.schedule
    settings = plan.reading.settings
    if settings and len(settings.stages) > 1:
        reason = "the stages of alternate training are not verified"
        return _make_unchecked_launch(log, None, reason)
    if not (schedule and settings and settings.stages):
        return _make_unchecked_launch(log, plan, _NO_DECAY)
    last_seen = _find_last_iteration(log, schedule)
    # The standard output does not mark the end of an epoch, so it ends at its last batch line.
    unseen = log.batches.interval if log.batches and log.time is None else 0
    is_finished = last_seen + unseen >= schedule.stop - 1
    last_iteration = schedule.stop - 1 if is_finished else last_seen
    inferred = size.describe_inferred_size(plan.launch)
    if plan.document is not log.document:
        inferred.append(f"the config is {plan.document.source.name}, because no log contains it")
    return LoggedLaunch(
        name=log.file,
        plan=plan,
        rates=list(find_rates(log, settings, schedule, last_iteration)),
        other_files=log.other_files,
        is_finished=is_finished,
        last_iteration=last_iteration,
        by_epoch=plan.launch.samples is None,
        inferred=inferred,
        missing_rates_reason=_NO_DECAY,
        explanations=["This trainer logs its rate only at a decay, so the warm-up is not checked."],
        find_causes=lambda: _suggest_other_size(log, plan, schedule.epochs.length),
    )


def _make_unchecked_launch(log: DotaLog, plan: Plan[Settings] | None, reason: str) -> LoggedLaunch:
    """Make a launch that has no schedule to compare with. `reason` is what the user is told."""
    has_rates = log.rate_changes or log.scheduler
    return LoggedLaunch(
        name=log.file,
        plan=plan,
        other_files=log.other_files,
        last_iteration=0 if has_rates else None,  # any number marks it as having trained
        missing_rates_reason=reason,
    )


def _find_last_iteration(log: DotaLog, schedule: Schedule) -> int:
    """Return the latest iteration that any line of the log shows to be done."""
    epochs = schedule.epochs
    iterations = [schedule.start, epochs.start_of(log.finished_epochs) - 1]
    iterations += (schedule.start + change.iteration for change in log.rate_changes)
    if log.batches:
        batch = min(log.batches.last_batch, epochs.length - 1)
        iterations.append(epochs.start_of(log.batches.last_epoch) + batch)
    return max(iterations)


def _suggest_other_size(
    log: DotaLog, plan: Plan[Settings], epoch_length: int
) -> Iterator[PossibleCause]:
    """Yield, as a cause of a mismatch, the sample count that the logged decays imply.

    `epoch_length` is the number of iterations in an epoch under `plan`.
    """
    samples = size.infer_size(log, plan).samples
    schedule = plan.under(replace(plan.launch, samples=samples)).schedule if samples else None
    if schedule:
        lengths = f"{schedule.epochs.length:,} iterations per epoch, not {epoch_length:,}"
        yield PossibleCause(f"another run length: the decays are those of {lengths}", schedule)


READER = LogReader(find_files, read_launches)
