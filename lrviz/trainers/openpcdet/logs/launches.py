"""From what a launch wrote to its plan: its size, its revision, and where it went on from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from lrviz.config import Document
from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common import Checkpoint, Given, Launch, Origin, Plan, make_plan, value_of
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.logs import LogFile, LoggedLaunch, LoggedRates, Suspect
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.openpcdet import TRAINER
from lrviz.trainers.openpcdet.config.length import MergedEpochs
from lrviz.trainers.openpcdet.curve.building import Settings
from lrviz.trainers.openpcdet.logs.board import Board
from lrviz.trainers.openpcdet.logs.opening import Opening
from lrviz.trainers.openpcdet.logs.text import PcdetLog
from lrviz.trainers.openpcdet.vocabulary import MERGED, key
from lrviz.words import format_count

_ONLY_IN_EVENTS = (
    "this log holds no rates; they are in the launch's event file, which belongs in tensorboard/"
)
_NO_CONFIG = "its config is not in the log; put the config's YAML, and no other, in the same folder"

History = Mapping[PcdetLog, LoggedLaunch]  # the launches before this one, oldest first


@dataclass(frozen=True)
class AllRates:
    """The rates of a launch's text log and event files. Each pass reads the events again."""

    printed: Iterable[LoggedRates]
    boards: Sequence[Board]
    schedule: Schedule | None

    def __iter__(self) -> Iterator[LoggedRates]:
        yield from self.printed
        for board in self.boards:
            yield from board.rates(self.schedule)


def logged_launch(
    log: PcdetLog,
    boards: Sequence[Board],
    document: Document | None,
    given: Launch,
    history: History,
) -> LoggedLaunch:
    """Put together one launch from its text log, its event files and its config."""
    training = log.training
    without_plan = LoggedLaunch(
        name=log.file,
        plan=None,
        rates=AllRates(training.rates if training else (), boards, None),
        finished=bool(training and training.finished),
        reached=boards[0].first_step if boards else None,
        lacks=_NO_CONFIG,
        also=[*log.also, *(board.file.name for board in boards)],
        epochs=_count_epochs(log),
        first_epoch=training.first_epoch if training else None,
    )
    if document is None:
        return without_plan
    plan, inferred = _fit_plan(log, boards, document, given, history)
    has_rates = boards or _prints_rates(log) or plan.problems_of_kind(kinds.trains_nothing)
    suspects = []
    if plan.earlier and plan.earlier.schedule:
        cause = "the trainer went on with the schedule of the launch before"
        suspects.append(Suspect(cause, plan.earlier.schedule))
    length = plan.reading.length
    return replace(
        without_plan,
        plan=plan,
        rates=AllRates(training.rates if training else (), boards, plan.schedule),
        reached=None if plan.schedule else without_plan.reached,
        inferred=inferred,
        lacks=_ONLY_IN_EVENTS if training and not has_rates else "",
        suspects=suspects.copy,
        epochs=without_plan.epochs or (length and Epochs(length.per_epoch)),
    )


def _count_epochs(log: PcdetLog) -> Epochs | None:
    """Work out from the progress lines which iterations belong to which epoch."""
    if not (log.training and log.training.epoch_length):
        return None
    length = log.training.epoch_length
    first = log.training.first
    if first is None:
        return Epochs(length)
    return Epochs(length, shift=first.epoch * length + first.batch - first.iteration)


def _fit_plan(
    log: PcdetLog, boards: Sequence[Board], document: Document, given: Launch, history: History
) -> tuple[Plan[Settings], list[str]]:
    """Return the plan of a launch, and what had to be inferred for it."""
    training = log.training
    printed: Iterable[LoggedRates] = training.rates if training else ()
    earliest = training.rates.first if training else None
    if earliest is None and boards:
        earliest = boards[0].first_step
    options = log.opening.options
    is_merged = options.get(MERGED) == "True"
    plan = _plan(log, document, _launch(log, given, is_merged), earliest, history)
    # Where a log has lost its options, the config's batch on one GPU is only a guess.
    is_guessed = not (plan.launch.epoch_length or plan.launch.batch_size or plan.launch.gpus)
    shows_length = boards and training and training.finished and not is_merged
    if shows_length and (is_guessed or plan.problems_of_kind(kinds.needs_samples)):
        plan = _sized_by_last_step(plan, boards[0])
        is_guessed = False
    inferred = []
    if MERGED not in options and not _begins_alike(plan, printed, boards):
        merged = _plan(log, document, _launch(log, given, is_merged=True), earliest, history)
        if merged.schedule and _begins_alike(merged, printed, boards):
            plan = merged
            inferred.append(f"--{MERGED}, from the rates")
    if is_guessed:
        inferred.append("one GPU and the config's batch; else pass --gpus and --batch-size")
    if (length := plan.launch.epoch_length) and (options or boards):
        inferred.append(f"{format_count(length.value, 'iteration')} an epoch, from {length.source}")
    if plan.is_resumed and training and training.first and not log.opening.loaded:
        inferred.append("a resume at this epoch or before, as the iteration count does not fit it")
    if document is not log.opening.document:
        inferred.append(f"the config is {document.source.name}, as no log holds it")
    return plan, inferred


def _begins_alike(
    plan: Plan[Settings], printed: Iterable[LoggedRates], boards: Sequence[Board]
) -> bool:
    """Whether each file's first block of rates agrees with the plan, if that has a schedule."""
    if not (schedule := plan.schedule):
        return True
    unheard = (board._replace(file=LogFile(board.file.path)) for board in boards)
    files = (printed, *(board.rates(schedule) for board in unheard))
    return all(block.agree(schedule).all() for rates in files for block in islice(rates, 1))


def _logged(value: int | None, source: str) -> Given[int] | None:
    return Given(value, Origin.LOG, source) if value else None


def _launch(log: PcdetLog, given: Launch, is_merged: bool) -> Launch:
    """What the log shows, and the user's options for the rest."""
    opening, training = log.opening, log.training
    first, length = (training.first, training.epoch_length) if training else (None, None)
    per_gpu, total = opening.number("batch_size"), opening.number("total_batch_size")
    gpus = batch = None
    if per_gpu:
        is_single = opening.options.get("launcher", "none") == "none"
        gpus = max(1, total // per_gpu) if total else 1 if is_single else value_of(given.gpus)
        batch = per_gpu * (gpus or 1)
    # Of the revisions, only whether one resumes inside an epoch bears on the rates.
    is_recent = not opening.options or "use_tqdm_to_record" in opening.options
    is_old = not (first.is_aligned if first else is_recent)
    logged = Launch(
        gpus=_logged(gpus, "the log"),
        batch_size=_logged(batch, "batch_size"),
        epochs=_logged(opening.number("epochs") or (first and first.epochs) or None, "the log"),
        records=[MergedEpochs()] if is_merged else [],
    ).over(given)
    # The count that a fork's dataset logs need not be its length, so the user may know better.
    counted = _logged(opening.samples, "the log")
    samples = counted or given.samples if length else given.samples or counted
    fits = samples and batch and -(-samples.value // batch) == length
    if length and not (fits or is_merged):
        logged, samples = replace(logged, epoch_length=_logged(length, "the progress lines")), None
    version = given.trainer_version or (Given("0.5.2", Origin.LOG) if is_old else None)
    return replace(logged, samples=samples, trainer_version=version)


def _plan(
    log: PcdetLog, document: Document, launch: Launch, first: int | None, history: History
) -> Plan[Settings]:
    """`first` is the earliest iteration that has a rate."""
    told = launch.checkpoint
    epoch, start = _resumed_at(log, first, told.epochs if told else None)
    fresh = replace(launch, checkpoint=None)
    if not (epoch or start):
        if log.training and log.opening.lost:
            message = "the checkpoint failed to load, and training began again at iteration 0"
            fresh = replace(fresh, problems=[kinds.resume_restarted(message, log.opening.lost)])
        return make_plan(TRAINER, document, fresh)
    own = {t: each for t, each in history.items() if _may_have_saved(t.opening, log.opening)}
    writer = writer_of(epoch, start, own)
    if epoch is None and start:
        before = (writer or make_plan(TRAINER, document, fresh)).schedule
        # latest_model.pth is saved inside an epoch, which it does not count even at its very end.
        last = start - 1 if "latest_model" in log.opening.loaded else start
        epoch = before.epochs.of(last) if before else 0
    checkpoint = Checkpoint(epoch or 0, Origin.LOG, start, log.opening.loaded)
    if writer:
        checkpoint = checkpoint._replace(earlier=(writer.document, writer.launch))
    elif told:
        checkpoint = checkpoint._replace(before=told.before)
    return make_plan(TRAINER, document, replace(launch, checkpoint=checkpoint), writer)


def _resumed_at(
    log: PcdetLog, first: int | None, told: int | None
) -> tuple[int | None, int | None]:
    """The checkpoint's finished epochs and its iteration count, where the log shows them."""
    loaded = log.opening.loaded
    if place := log.training and log.training.first:
        # Lines can be missing, so a late first one is no sign of a resume.
        if place.epoch < 0 or (place.is_unbroken and not loaded):
            return None, None
        return place.epoch, max(0, place.iteration - (0 if place.is_aligned else place.batch))
    # Without its opening, only an event file shows where a launch began.
    if (first is not None and first <= 1) or not (loaded or told or not log.training):
        return None, None
    named = re.search(r"checkpoint_epoch_(\d{1,9})\b", loaded)
    return (
        (int(named[1]) if named else told, first)
        if loaded or not log.opening.options
        else (None, None)
    )


def _may_have_saved(earlier: Opening, later: Opening) -> bool:
    """A capture can hold launches of other configs and tags."""
    path = later.loaded.replace("\\", "/")
    extra = earlier.options.get("extra_tag")
    folder = f"{earlier.tag}/{extra}/ckpt/" if extra else f"{earlier.tag}/"
    return folder in path if "/ckpt/" in path else earlier.tag == later.tag


def writer_of(epoch: int | None, start: int | None, history: History) -> Plan[Settings] | None:
    """The latest launch that can have written a checkpoint."""
    for earlier, launch in reversed([*history.items()]):
        opening, training = earlier.opening, earlier.training
        if not (training and launch.plan and (schedule := launch.plan.schedule)):
            continue
        saved = schedule.epochs.start_of(epoch or 0) if start is None else start
        reach = schedule.stop
        if not training.finished and _prints_rates(earlier):
            # A checkpoint can be saved between two progress lines.
            interval = opening.number("logger_iter_interval") or 0
            reach = min(reach, (training.rates.last or -interval) + interval + 1)
        epochs = (None, schedule.epochs.of(saved), schedule.epochs.of(saved - 1))
        if schedule.start < saved <= reach and epoch in epochs:
            return launch.plan
    return None


def _sized_by_last_step(plan: Plan[Settings], board: Board) -> Plan[Settings]:
    """For a log that lacks its sample count or its batch."""
    last = value_of(plan.launch.epochs) or as_number(plan.root.get(key("NUM_EPOCHS"))) or 0
    epochs = last - plan.resumed_at
    length = round((board.last_step() - board.first_step) / epochs) if epochs > 0 else 0
    launch = replace(plan.launch, epoch_length=_logged(max(0, length), "the last step"))
    return plan.under(launch)


def _prints_rates(log: PcdetLog) -> bool:
    return log.opening.options.get("use_tqdm_to_record") == "False"
