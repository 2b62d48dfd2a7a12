"""The epochs of a run: where it begins, decays and ends, and what can go wrong with them."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.findings import Label, Proposal
from lrviz.trainers.common import Launch, Length, Milestones, Reader, Tree, value_of
from lrviz.trainers.common.problem import Kind, Problem, crash, warning
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.dota.checkpoints import find_checkpoint_stem, list_checkpoints
from lrviz.trainers.dota.config.length import has_resume_option
from lrviz.trainers.dota.config.scripts import StartedDotaScript, identify_script
from lrviz.trainers.dota.config.values import as_milestones
from lrviz.trainers.dota.curve import Loader, SchedulerRun
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count, format_number, join_words, short_key, shorten
from lrviz.workspace.folders import list_folders_above

_BEGIN = key("begin_epoch")
_END = key("end_epoch")
_RESUME = key("RESUME")
_WARMUP_STEP = key("warmup_step")
_TOLERATED_DELAY = 0.5  # epochs by which a decay may come late without a warning


def read_stage(keys: Reader, launch: Launch, prefix: str) -> SchedulerRun | None:
    """Read a stage's milestones, and the epochs at which it begins and ends.

    `prefix` is that of its keys in alternate training, and else "". Return None if the milestones
    or the beginning are unusable. An unusable end becomes 0.
    """
    steps_key = key(f"{prefix}lr_step")
    node = keys.root.find(steps_key)
    # Without the key the trainer crashes, but the intended curve has no decay.
    needed = bool(node or keys.tree.partial)
    text = keys.read(
        steps_key, "text such as '45,52'", lambda _: as_milestones(node), needed=needed
    )
    if not prefix:
        end_key = _END
        begin = _read_begin(keys, launch)
        end = _read_end(keys, launch)
    elif launch.epochs or has_resume_option(launch):
        raise LrvizError("alternate training takes neither --epochs nor --resume-epoch")
    else:
        end_key = key(f"{prefix}epoch")
        begin = 0
        end = keys.integer(end_key)
        if "rpn" in prefix and "." in (text or ""):
            message = "the milestones of an RPN stage are not whole numbers"
            keys.reject(steps_key, message, "round them", blocks=False)
    if begin is not None and end is not None and end <= begin:
        state = f"is {end}" if launch.epochs or keys.root.find(end_key) else "is missing"
        cause = f"{short_key(end_key)} {state} and the run begins at epoch {begin}"
        keys.report(kinds.trains_nothing(end_key, cause, f"set {short_key(end_key)} above that"))
    if begin is None or (text is None and needed):
        return None
    milestones = [float(part) for part in text.split(",")] if text else []
    return SchedulerRun(prefix=prefix, milestones=milestones, begin=begin, end=end or 0)


def _read_end(keys: Reader, launch: Launch) -> int | None:
    """Return --epochs, or else end_epoch. Its default is 0, which an excerpt does not get."""
    return value_of(launch.epochs) or keys.integer(_END, None if keys.tree.partial else 0)


def _read_begin(keys: Reader, launch: Launch) -> int | None:
    """Return --resume-epoch, or else begin_epoch, and report a RESUME that disagrees with it."""
    if launch.checkpoint and has_resume_option(launch):
        return launch.checkpoint.epochs
    resumes = keys.switch(_RESUME, False)
    begin = keys.integer(_BEGIN, 0)
    if begin is None:
        return None
    may_resume_outside_excerpt = bool(keys.tree.partial) and not keys.root.find(_RESUME)
    if begin < 0:
        keys.report_unsupported(_BEGIN, "begin_epoch is negative", "write 0")
    elif begin == 0 and resumes and not _has_checkpoint_zero(keys.tree, launch):
        keys.report(wrong_starting_point(0))
    elif begin > 0 and not resumes and not may_resume_outside_excerpt:
        keys.report(wrong_starting_point(begin))
    return begin


def _has_checkpoint_zero(tree: Tree, launch: Launch) -> bool:
    """Tell whether a checkpoint with the number 0000 is on the disk.

    Training never writes one. People copy a checkpoint there, to start anew from its weights.
    """
    # Without a command, training may start in any folder above the config.
    above = (
        () if launch.record(StartedDotaScript) else list_folders_above(tree.document.source.path)
    )
    stem = find_checkpoint_stem(tree)
    script = identify_script(tree, launch)
    return any(0 in list_checkpoints(folder / stem, script) for folder in (Path(), *above))


def check_stage(
    keys: Reader, stage: SchedulerRun, loader: Loader | None, epoch: Length | None, warmup: int
) -> None:
    """Report the milestones of a stage that crash the scheduler, or decay at the wrong time.

    `epoch` is the length of one epoch, and `warmup` that of the warm-up in iterations. The checks
    that count iterations are skipped if `loader` or `epoch` is not known.
    """
    steps_key = stage.steps_key
    ahead = stage.ahead
    if stage.end:
        missed = _list_missed_milestones(stage)
        keys.note(Milestones(steps_key, stage.milestones, missed, stage.end, _END, form=str))
    if stage.milestones and not ahead:
        message = f"no milestone lies after epoch {stage.begin}, where the run begins"
        longer = [*stage.milestones, max(stage.end, stage.begin) + 1]
        keys.report(
            bad_milestones(steps_key, message, "add a milestone after the run's end", longer)
        )
    elif not _is_rising(ahead):
        rising = sorted(set(stage.milestones))
        keys.report(
            bad_milestones(steps_key, "the milestones are not in rising order", "sort them", rising)
        )
    if stage.end > stage.begin and any(milestone <= 0 for milestone in stage.milestones):
        message = "a milestone of 0 or less decays the rate from the first iteration"
        remedy = "delete it, and lower lr if you meant that"
        rest = _format_milestones(milestone for milestone in stage.milestones if milestone > 0)
        proposal = Proposal({steps_key: rest}) if rest else None
        keys.report(milestone_misplaced(steps_key, message, remedy, proposal=proposal))
    if loader and epoch and _is_rising(ahead):
        _check_decays(keys, stage, loader, epoch.per_epoch, warmup)
        _check_lateness(keys, stage, loader, epoch.per_epoch)


def _list_missed_milestones(stage: SchedulerRun) -> list[float]:
    """List the milestones that a stage never reaches, unless the scheduler needs them."""
    # A resume past the last decay needs one milestone beyond the end, or it crashes.
    if stage.begin and len(stage.milestones) > 1 and stage.ahead == stage.milestones[-1:]:
        return []
    return [milestone for milestone in stage.ahead if milestone >= stage.end]


def _is_rising(numbers: Iterable[float]) -> bool:
    """Tell whether each number is greater than the one before."""
    return all(earlier < later for earlier, later in pairwise(numbers))


def _check_decays(
    keys: Reader, stage: SchedulerRun, loader: Loader, per_epoch: int, warmup: int
) -> None:
    """Report milestones that fall on the same iteration, or inside the warm-up.

    `per_epoch` and `warmup` are lengths in iterations.
    """
    iterations = stage.decays(loader.count_images(per_epoch), loader.devices)
    if not _is_rising([0, *iterations]):
        message = "a milestone falls on the same iteration as the one before it or the start"
        remedy = f"an epoch has {format_count(per_epoch, 'iteration')}"
        keys.report(bad_milestones(stage.steps_key, message, remedy))
    decays = zip(stage.ahead, iterations, strict=True)
    hidden = {milestone: iteration for milestone, iteration in decays if iteration <= warmup}
    if not (hidden and 0 < warmup < (stage.end - stage.begin) * per_epoch):
        return
    warmup_end = stage.begin + warmup / per_epoch
    hidden_epochs = shorten(join_words(map(format_number, hidden)))
    message = (
        f"the warm-up runs to epoch {warmup_end:.4g}, past the decay at {hidden_epochs}, "
        "so the rate before that is never used"
    )
    shorter = min(hidden.values()) // 10  # a tenth of the way to the first decay
    if shorter > 1:
        remedy = f"shorten it to {shorter:,} or so"
        proposal = Proposal({_WARMUP_STEP: shorter})
    else:
        remedy = "write warmup: false"
        proposal = Proposal({key("warmup"): False})
    label = keys.tree.label(stage.steps_key, "hidden by the warm-up")
    keys.report(
        milestone_misplaced(_WARMUP_STEP, message, remedy, proposal=proposal, related=label)
    )


def _check_lateness(keys: Reader, stage: SchedulerRun, loader: Loader, per_epoch: int) -> None:
    """Warn if a decay comes well after the epoch that is written for it.

    The script takes an epoch to have images / devices iterations, while it really has `per_epoch`.
    """
    images = loader.count_images(per_epoch)
    actual_epochs = {}  # by the milestone as it is written
    late = []
    for milestone, iteration in zip(stage.ahead, stage.decays(images, loader.devices), strict=True):
        if milestone < stage.end:
            actual_epochs[milestone] = stage.begin + iteration / per_epoch
            if actual_epochs[milestone] >= min(milestone + _TOLERATED_DELAY, stage.end):
                late.append(milestone)
    if not late:
        return
    # Fractions, and milestones under BATCH_IMAGES, may have been worked out to make up for it.
    may_make_up = loader.batch > loader.devices or any(epoch % 1 for epoch in actual_epochs)
    if may_make_up and _is_usual_last_decay(max(actual_epochs.values()), stage):
        return
    written = late[-1]
    actual = actual_epochs[written]
    message = f"the decay set for epoch {written:g} comes at epoch {actual:.4g}"
    if actual >= stage.end:
        message += ", after the run's end"
    assumed_per_epoch = images / loader.devices
    corrected = []
    for milestone in stage.milestones:
        if milestone in actual_epochs:
            milestone = stage.begin + (milestone - stage.begin) * per_epoch / assumed_per_epoch
        corrected.append(milestone)
    text = _format_milestones(corrected)
    remedy = (
        f"the script counts {assumed_per_epoch:g} iterations for an epoch of {per_epoch}; "
        f"'{shorten(text)}' would decay at the epochs that you wrote"
    )
    proposal = Proposal({stage.steps_key: text}) if _is_usual_last_decay(written, stage) else None
    keys.report(milestone_misplaced(stage.steps_key, message, remedy, proposal=proposal))


def _is_usual_last_decay(epoch: float, stage: SchedulerRun) -> bool:
    """Tell whether an epoch lies in the run's last third, where recipes put their last decay."""
    return stage.end * 2 / 3 <= epoch < stage.end


def _format_milestones(milestones: Iterable[float]) -> str:
    """Write milestones as the text of lr_step, such as "45,52"."""
    return ",".join(f"{milestone:g}" for milestone in milestones)


@Kind
def bad_milestones(name: str, message: str, remedy: str, better: Iterable[float] = ()) -> Problem:
    """The scheduler crashes unless a milestone is still ahead, and the milestones rise.

    So a resume at or past the last milestone crashes, with an error that has no text.

    Example: --resume-epoch 55
        TRAIN: {lr_step: '45,52', end_epoch: 60}

    Instead: --resume-epoch 55
        TRAIN: {lr_step: '45,52,61', end_epoch: 60}
    """
    if text := _format_milestones(better):
        return crash(name, message, f"{remedy}: '{shorten(text)}'", proposal=Proposal({name: text}))
    return crash(name, message, remedy)


@Kind
def milestone_misplaced(
    name: str,
    message: str,
    remedy: str,
    *,
    proposal: Proposal | None = None,
    related: Label | None = None,
) -> Problem:
    """A decay does not come at the epoch that `lr_step` gives.

    A warm-up hides the milestones inside it, and they all apply when it ends. The scripts also
    convert epochs without the dropped last batch and without `BATCH_IMAGES`, so decays can come
    late or never. A milestone of 0 decays from the start.

    Example: --samples 100
        TRAIN: {lr: 0.001, lr_step: '4,15', end_epoch: 20, warmup: true, warmup_step: 1000}

    Instead: --samples 100
        TRAIN: {lr: 0.001, lr_step: '4,15', end_epoch: 20, warmup: true, warmup_step: 100}
    """
    return warning(name, message, remedy, on_curve=True, proposal=proposal, related=related)


@Kind
def wrong_starting_point(begin: int) -> Problem:
    """`begin_epoch` and `RESUME` disagree.

    `begin_epoch` alone moves the schedule, and `RESUME` alone chooses the weights. Without
    `RESUME`, an untrained model gets only the end of the schedule. With `RESUME` at epoch 0, the
    trainer crashes, because training never writes that checkpoint. This is not reported if you have
    copied a checkpoint to number 0000.

    Example:
        TRAIN: {lr_step: '4,6', begin_epoch: 3, RESUME: false}

    Instead:
        TRAIN: {lr_step: '4,6', begin_epoch: 3, RESUME: true}
    """
    if not begin:
        message = "RESUME loads checkpoint 0, which training never writes"
        remedy = (
            "set begin_epoch to the checkpoint's number, or write RESUME: false; "
            "for a new schedule from a checkpoint's weights, copy its files to number 0000"
        )
        return crash(_RESUME, message, remedy, proposal=Proposal({_RESUME: False}))
    message = f"RESUME is off, so an untrained model starts at epoch {begin} of the schedule"
    remedy = "write RESUME: true to resume from the checkpoint, or begin_epoch: 0"
    return warning(_BEGIN, message, remedy, proposal=Proposal({_BEGIN: 0}), on_curve=True)


KINDS = (bad_milestones, milestone_misplaced, wrong_starting_point)
