"""From what a launch wrote to its plan: its size, its revision, and where it went on from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from lrviz.config import Document
from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common import Checkpoint, Given, Launch, Origin, Plan, make_plan, value_of
from lrviz.trainers.common.config.length import divide_up
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, LoggedRates, PossibleCause
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.openpcdet import TRAINER
from lrviz.trainers.openpcdet.config.length import MergedEpochs
from lrviz.trainers.openpcdet.curve.building import Settings
from lrviz.trainers.openpcdet.logs.event_files import EventFile
from lrviz.trainers.openpcdet.logs.opening import Opening
from lrviz.trainers.openpcdet.logs.text import PcdetLog
from lrviz.trainers.openpcdet.vocabulary import MERGED, key
from lrviz.words import format_count

_ONLY_IN_EVENTS = (
    "this log holds no rates; they are in the launch's event file, which belongs in tensorboard/"
)
_NO_CONFIG = "its config is not in the log; put the config's YAML, and no other, in the same folder"
_OLD_VERSION = "0.5.2"  # stands for all that cannot resume inside an epoch

History = Mapping[PcdetLog, LoggedLaunch]  # the launches before this one, oldest first


@dataclass(frozen=True)
class AllRates:
    """The rates of a launch's text log and event files. Each pass reads the events again."""

    printed: Iterable[LoggedRates]
    event_files: Sequence[EventFile]
    schedule: Schedule | None

    def __iter__(self) -> Iterator[LoggedRates]:
        yield from self.printed
        for event_file in self.event_files:
            yield from event_file.read_rates(self.schedule)


class _ResumePoint(NamedTuple):
    """What was finished in the checkpoint that a launch resumed. None where no log shows it."""

    epochs: int | None = None
    iterations: int | None = None


def make_launch(
    log: PcdetLog,
    event_files: Sequence[EventFile],
    document: Document | None,
    given: Launch,
    history: History,
) -> LoggedLaunch:
    """Put together one launch from its text log, its event files and its config, if it has one.

    `given` holds the user's options, and `history` the launches before this one.
    """
    without_plan = LoggedLaunch(
        name=log.file,
        plan=None,
        rates=AllRates(log.printed_rates, event_files, schedule=None),
        other_files=[*log.other_files, *(event_file.file.name for event_file in event_files)],
        is_finished=log.is_finished,
        last_iteration=event_files[0].first_step if event_files else None,
        epochs=_count_epochs(log),
        first_epoch=log.training.first_epoch if log.training else None,
        missing_rates_reason=_NO_CONFIG,
    )
    if document is None:
        return without_plan
    plan, inferred = _fit_plan(log, event_files, document, given, history)
    causes = []
    if plan.earlier and plan.earlier.schedule:
        description = "the trainer went on with the schedule of the launch before"
        causes.append(PossibleCause(description, plan.earlier.schedule))
    epochs = without_plan.epochs
    if epochs is None and plan.reading.length:
        epochs = Epochs(plan.reading.length.per_epoch)
    has_rates = event_files or _prints_rates(log)
    needs_events = (
        log.training and not has_rates and not plan.problems_of_kind(kinds.trains_nothing)
    )
    return replace(
        without_plan,
        plan=plan,
        rates=AllRates(log.printed_rates, event_files, plan.schedule),
        last_iteration=None if plan.schedule else without_plan.last_iteration,
        epochs=epochs,
        inferred=inferred,
        missing_rates_reason=_ONLY_IN_EVENTS if needs_events else "",
        find_causes=lambda: causes,
    )


def _count_epochs(log: PcdetLog) -> Epochs | None:
    """Work out from the progress lines which iterations belong to which epoch."""
    if not (log.training and log.training.epoch_length):
        return None
    length = log.training.epoch_length
    first = log.first_progress
    if first is None:
        return Epochs(length)
    return Epochs(length, shift=first.epoch * length + first.batch - first.iteration)


def _fit_plan(
    log: PcdetLog,
    event_files: Sequence[EventFile],
    document: Document,
    given: Launch,
    history: History,
) -> tuple[Plan[Settings], list[str]]:
    """Return the plan of a launch, and what had to be inferred for it, as the user is told.

    `given` holds the user's options, and `history` the launches before this one.
    """
    first_iteration = log.training.rates.first_iteration if log.training else None
    if first_iteration is None and event_files:
        first_iteration = event_files[0].first_step

    def plan_launch(*, merges_epochs: bool) -> Plan[Settings]:
        launch = _describe_launch(log, given, merges_epochs=merges_epochs)
        return _plan_with_resume(log, document, launch, first_iteration, history)

    merges_epochs = log.opening.options.get(MERGED) == "True"
    plan = plan_launch(merges_epochs=merges_epochs)
    # Where a log has lost its options, the config's batch on one GPU is only a guess.
    is_batch_guessed = not (plan.launch.epoch_length or plan.launch.batch_size or plan.launch.gpus)
    events_show_length = event_files and log.is_finished and not merges_epochs
    if events_show_length and (is_batch_guessed or plan.problems_of_kind(kinds.needs_samples)):
        plan = _set_length_from_events(plan, event_files[0])
        is_batch_guessed = False
    inferred = []
    if MERGED not in log.opening.options and not _first_rates_match(plan, log, event_files):
        merged_plan = plan_launch(merges_epochs=True)
        if merged_plan.schedule and _first_rates_match(merged_plan, log, event_files):
            plan = merged_plan
            inferred.append(f"--{MERGED}, from the rates")
    if is_batch_guessed:
        inferred.append("one GPU and the config's batch; else pass --gpus and --batch-size")
    inferred += _describe_sources(log, plan, has_events=bool(event_files))
    return plan, inferred


def _describe_sources(log: PcdetLog, plan: Plan[Settings], *, has_events: bool) -> Iterator[str]:
    """Say where a plan's epoch length, resume and config come from, if they were inferred."""
    length = plan.launch.epoch_length
    if length and (log.opening.options or has_events):
        yield f"{format_count(length.value, 'iteration')} per epoch, from {length.source}"
    if plan.is_resumed and log.first_progress and not log.opening.checkpoint_path:
        yield "a resume at this epoch or before, as the iteration count does not fit it"
    if plan.document is not log.opening.document:
        yield f"the config is {plan.document.source.name}, because no log contains it"


def _first_rates_match(
    plan: Plan[Settings], log: PcdetLog, event_files: Sequence[EventFile]
) -> bool:
    """Tell whether each file's first block of rates matches the plan. True without a schedule."""
    schedule = plan.schedule
    if not schedule:
        return True
    first_blocks = list(islice(log.printed_rates, 1))
    for event_file in event_files:
        # A new LogFile, so that the progress bar does not count these bytes twice.
        silent = event_file._replace(file=LogFile(event_file.file.path))
        first_blocks += islice(silent.read_rates(schedule), 1)
    return all(block.match_schedule(schedule).all() for block in first_blocks)


def _mark_as_logged(value: int | None, source: str) -> Given[int] | None:
    """Wrap a count as one that comes from this source in the logs. Return None for 0 or None."""
    return Given(value, Origin.LOG, source) if value else None


def _describe_launch(log: PcdetLog, given: Launch, *, merges_epochs: bool) -> Launch:
    """Gather the sizes and the version that a log shows, with the user's options for the rest.

    `merges_epochs` says whether the launch ran with --merge_all_iters_to_one_epoch.
    """
    opening = log.opening
    gpus = _count_gpus(opening, given)
    batch_per_gpu = opening.get_count("batch_size")
    batch = batch_per_gpu * (gpus or 1) if batch_per_gpu else None
    epochs = opening.get_count("epochs")
    if epochs is None and log.first_progress:
        epochs = log.first_progress.total_epochs
    launch = Launch(
        gpus=_mark_as_logged(gpus, "the log"),
        batch_size=_mark_as_logged(batch, "batch_size"),
        epochs=_mark_as_logged(epochs, "the log"),
        records=[MergedEpochs()] if merges_epochs else [],
    ).over(given)
    launch = replace(launch, trainer_version=given.trainer_version or _infer_version(log))
    logged_samples = _mark_as_logged(opening.samples, "the log")
    epoch_length = log.training.epoch_length if log.training else None
    if not epoch_length:
        # The count that a fork's dataset logs need not be its length, so the user may know better.
        return replace(launch, samples=given.samples or logged_samples)
    # The progress lines show the true length, so a count is kept only if it leads to that.
    samples = logged_samples or given.samples
    if merges_epochs or (samples and batch and divide_up(samples.value, batch) == epoch_length):
        return replace(launch, samples=samples)
    logged_length = _mark_as_logged(epoch_length, "the progress lines")
    return replace(launch, samples=None, epoch_length=logged_length)


def _count_gpus(opening: Opening, given: Launch) -> int | None:
    """Count the GPUs from the logged batches or launcher, or else take the user's number.

    Return None if the log has no batch size.
    """
    batch_per_gpu = opening.get_count("batch_size")
    if not batch_per_gpu:
        return None
    if total_batch := opening.get_count("total_batch_size"):
        return max(1, total_batch // batch_per_gpu)
    if opening.options.get("launcher", "none") == "none":
        return 1
    return value_of(given.gpus)


def _infer_version(log: PcdetLog) -> Given[str] | None:
    """Name an old version if the log is of a revision that cannot resume inside an epoch.

    That is the only difference between revisions that bears on the rates. None means the newest.
    """
    options = log.opening.options
    if log.first_progress:
        is_recent = log.first_progress.is_aligned
    else:
        is_recent = not options or "use_tqdm_to_record" in options
    return None if is_recent else Given(_OLD_VERSION, Origin.LOG)


def _plan_with_resume(
    log: PcdetLog,
    document: Document,
    launch: Launch,
    first_iteration: int | None,
    history: History,
) -> Plan[Settings]:
    """Plan a launch from the checkpoint that its log shows it to have resumed, if any.

    `first_iteration` is the earliest that has a rate, and `history` has the earlier launches.
    """
    opening = log.opening
    given_checkpoint = launch.checkpoint  # from --resume-epoch
    given_epochs = given_checkpoint.epochs if given_checkpoint else None
    epochs, iterations = _find_resume_point(log, first_iteration, given_epochs)
    from_scratch = replace(launch, checkpoint=None)
    if not (epochs or iterations):
        if log.training and opening.failed_resume:
            message = "the checkpoint failed to load, and training began again at iteration 0"
            restart = kinds.resume_restarted(message, opening.failed_resume)
            from_scratch = replace(from_scratch, problems=[restart])
        return make_plan(TRAINER, document, from_scratch)
    same_run = {
        earlier_log: earlier_launch
        for earlier_log, earlier_launch in history.items()
        if _may_have_saved(earlier_log.opening, opening)
    }
    writer = find_checkpoint_writer(epochs, iterations, same_run)
    if epochs is None and iterations:
        earlier_schedule = (writer or make_plan(TRAINER, document, from_scratch)).schedule
        # latest_model.pth is saved inside an epoch, which it does not count even at its very end.
        saved_at = iterations - 1 if "latest_model" in opening.checkpoint_path else iterations
        epochs = earlier_schedule.epochs.of(saved_at) if earlier_schedule else 0
    checkpoint = Checkpoint(
        epochs=epochs or 0, origin=Origin.LOG, iteration=iterations, path=opening.checkpoint_path
    )
    if writer:
        checkpoint = checkpoint._replace(earlier=(writer.document, writer.launch))
    elif given_checkpoint:
        checkpoint = checkpoint._replace(before=given_checkpoint.before)
    return make_plan(TRAINER, document, replace(launch, checkpoint=checkpoint), writer)


def _find_resume_point(
    log: PcdetLog, first_iteration: int | None, given_epochs: int | None
) -> _ResumePoint:
    """Find the epochs and iterations that were finished when a launch began, if it resumed.

    `first_iteration` is the earliest that has a rate. `given_epochs` is the user's --resume-epoch.
    """
    checkpoint_path = log.opening.checkpoint_path
    if first := log.first_progress:
        # Lines can be missing, so a late first one is no evidence of a resume.
        if first.epoch < 0 or (first.fits_unbroken_run and not checkpoint_path):
            return _ResumePoint()
        # An old revision begins the epoch anew, so its batches count from the resume.
        iterations = first.iteration if first.is_aligned else first.iteration - first.batch
        return _ResumePoint(epochs=first.epoch, iterations=max(0, iterations))
    if first_iteration is not None and first_iteration <= 1:
        return _ResumePoint()
    if checkpoint_path:
        numbered = re.search(r"checkpoint_epoch_(\d{1,9})\b", checkpoint_path)
        epochs = int(numbered[1]) if numbered else given_epochs
        return _ResumePoint(epochs=epochs, iterations=first_iteration)
    # A log with its opening would name the checkpoint. Without the opening, only an event file
    # that stands alone, or the user, shows that a late start is a resume.
    if log.opening.options or (log.training and not given_epochs):
        return _ResumePoint()
    return _ResumePoint(epochs=given_epochs, iterations=first_iteration)


def _may_have_saved(earlier: Opening, later: Opening) -> bool:
    """Tell whether the earlier launch wrote into the folder that the later one resumes from.

    A capture of the console can hold launches of other configs and tags.
    """
    path = later.checkpoint_path.replace("\\", "/")
    if "/ckpt/" not in path:
        return earlier.tag == later.tag
    extra_tag = earlier.options.get("extra_tag")
    folder = f"{earlier.tag}/{extra_tag}/ckpt/" if extra_tag else f"{earlier.tag}/"
    return folder in path


def find_checkpoint_writer(
    epochs: int | None, iterations: int | None, history: History
) -> Plan[Settings] | None:
    """Find the latest launch that can have saved a checkpoint after so many epochs and iterations.

    Either count is None if it is not known. Return None if no launch in `history` fits.
    """
    for log, launch in reversed([*history.items()]):
        schedule = launch.plan.schedule if launch.plan else None
        if not (log.training and schedule):
            continue
        saved_at = schedule.epochs.start_of(epochs or 0) if iterations is None else iterations
        latest_save = schedule.stop
        if not log.is_finished and _prints_rates(log):
            # A checkpoint can be saved between two progress lines.
            interval = log.opening.get_count("logger_iter_interval") or 0
            last_logged = log.training.rates.last_iteration
            latest_save = min(latest_save, last_logged + interval + 1 if last_logged else 1)
        # At the end of an epoch, a checkpoint may count that epoch or not.
        fitting_epochs = (None, schedule.epochs.of(saved_at), schedule.epochs.of(saved_at - 1))
        if schedule.start < saved_at <= latest_save and epochs in fitting_epochs:
            return launch.plan
    return None


def _set_length_from_events(plan: Plan[Settings], event_file: EventFile) -> Plan[Settings]:
    """Plan a finished launch again, with the epoch length that its event file's steps imply."""
    written_epochs = as_number(plan.root.get(key("NUM_EPOCHS")))
    total_epochs = value_of(plan.launch.epochs) or written_epochs or 0
    trained_epochs = total_epochs - plan.resumed_at
    length = 0
    if trained_epochs > 0:
        length = round((event_file.read_last_step() - event_file.first_step) / trained_epochs)
    epoch_length = _mark_as_logged(max(0, length), "the last step")
    return plan.under(replace(plan.launch, epoch_length=epoch_length))


def _prints_rates(log: PcdetLog) -> bool:
    """Tell whether a launch writes its rates into its text log, and not only onto tqdm's bars."""
    return log.opening.options.get("use_tqdm_to_record") == "False"
