"""The epochs of a run: where it begins, decays and ends, and what can go wrong with them."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.findings import Label, Proposal
from lrviz.trainers.common import Launch, Length, Milestones, Origin, Reader, Tree, value_of
from lrviz.trainers.common.problem import Kind, Problem, crash, warning
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.dota.checkpoints import saved_under, stem_of
from lrviz.trainers.dota.config.scripts import StartedDotaScript, script_of
from lrviz.trainers.dota.config.values import as_milestones
from lrviz.trainers.dota.curve import Loader, SchedulerRun
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count, format_number, join_words, short_key, shorten
from lrviz.workspace.folders import folders_above

_BEGIN, _END, _RESUME = key("begin_epoch"), key("end_epoch"), key("RESUME")
_WARMUP_STEP = key("warmup_step")


def read_stage(keys: Reader, launch: Launch, prefix: str) -> SchedulerRun | None:
    name = key(f"{prefix}lr_step")
    node = keys.root.find(name)
    # Without the key the trainer crashes, but the curve that was meant has no decay.
    needed = bool(node or keys.tree.partial)
    text = keys.read(name, "text such as '45,52'", lambda _: as_milestones(node), needed=needed)
    if not prefix:
        begin, end = _read_begin(keys, launch), _read_end(keys, launch)
    elif launch.epochs or (launch.checkpoint and launch.checkpoint.origin is Origin.OPTION):
        raise LrvizError("alternate training takes neither --epochs nor --resume-epoch")
    else:
        begin, end = 0, keys.integer(key(f"{prefix}epoch"))
        if "rpn" in prefix and "." in (text or ""):
            message = "the milestones of an RPN stage are not whole numbers"
            keys.reject(name, message, "round them", blocks=False)
    if begin is not None and end is not None and end <= begin:
        where = key(f"{prefix}epoch") if prefix else _END
        state = f"is {end}" if launch.epochs or keys.root.find(where) else "is missing"
        cause = f"{short_key(where)} {state} and the run begins at epoch {begin}"
        keys.report(kinds.trains_nothing(where, cause, f"set {short_key(where)} above that"))
    if begin is None or (text is None and needed):
        return None
    return SchedulerRun(
        prefix, [float(part) for part in text.split(",")] if text else [], begin, end or 0
    )


def _read_end(keys: Reader, launch: Launch) -> int | None:
    return value_of(launch.epochs) or keys.integer(_END, None if keys.tree.partial else 0)


def _read_begin(keys: Reader, launch: Launch) -> int | None:
    if launch.checkpoint and launch.checkpoint.origin is Origin.OPTION:
        return launch.checkpoint.epochs
    resumes, begin = keys.switch(_RESUME, False), keys.integer(_BEGIN, 0)
    if begin is None:
        return None
    if begin < 0:
        keys.report_unsupported(_BEGIN, "begin_epoch is negative", "write 0")
    elif resumes and not (begin or _has_checkpoint_zero(keys.tree, launch)):
        keys.report(wrong_starting_point(0))
    elif begin and not resumes and (keys.root.find(_RESUME) or not keys.tree.partial):
        keys.report(wrong_starting_point(begin))
    return begin


def _has_checkpoint_zero(tree: Tree, launch: Launch) -> bool:
    """People copy a checkpoint to that number, to train on from its weights."""
    # Without a command, training may start in any folder above the config.
    above = () if launch.record(StartedDotaScript) else folders_above(tree.document.source.path)
    stem, script = stem_of(tree), script_of(tree, launch)
    return any(0 in saved_under(folder / stem, script) for folder in (Path(), *above))


def check_stage(
    keys: Reader, stage: SchedulerRun, loader: Loader | None, epoch: Length | None, warmup: int
) -> None:
    name, ahead = stage.steps_key, stage.ahead
    if stage.end:
        missed = [milestone for milestone in ahead if milestone >= stage.end]
        # A resume past the last decay needs one milestone beyond the end, or it crashes.
        if stage.begin and missed == ahead == stage.milestones[1:][-1:]:
            missed = []
        keys.note(Milestones(name, stage.milestones, missed, stage.end, _END, str))
    if stage.milestones and not ahead:
        message = f"no milestone lies after epoch {stage.begin}, where the run begins"
        longer = [*stage.milestones, max(stage.end, stage.begin) + 1]
        keys.report(bad_milestones(name, message, "append one beyond the end", longer))
    elif any(a >= b for a, b in pairwise(ahead)):
        rising = sorted(set(stage.milestones))
        keys.report(bad_milestones(name, "the milestones do not rise", "sort them", rising))
    if stage.end > stage.begin and any(milestone <= 0 for milestone in stage.milestones):
        message = "a milestone of 0 or less decays the rate from the first iteration"
        rest = _written(milestone for milestone in stage.milestones if milestone > 0)
        remedy, change = "delete it, and lower lr if you meant that", Proposal({name: rest})
        keys.report(milestone_misplaced(name, message, remedy, proposal=change if rest else None))
    if loader and epoch and ahead == sorted(set(ahead)):
        _check_decays(keys, stage, loader, epoch.per_epoch, warmup)
        _check_lateness(keys, stage, loader, epoch.per_epoch)


def _check_decays(
    keys: Reader, stage: SchedulerRun, loader: Loader, length: int, warmup: int
) -> None:
    name, images = stage.steps_key, loader.images(length)
    decays = dict(zip(stage.ahead, stage.decays(images, loader.devices), strict=True))
    if any(a >= b for a, b in pairwise([0, *decays.values()])):
        message = "a milestone falls on the same iteration as the one before it or the start"
        keys.report(
            bad_milestones(name, message, f"an epoch has {format_count(length, 'iteration')}")
        )
    hidden = {milestone: at for milestone, at in decays.items() if at <= warmup}
    if hidden and 0 < warmup < (stage.end - stage.begin) * length:
        message = (
            f"the warm-up runs to epoch {stage.begin + warmup / length:.4g}, past the decay at "
            f"{shorten(join_words(map(format_number, hidden)))}, so the rate before that is never used"
        )
        shorter = min(hidden.values()) // 10
        remedy, change = f"shorten it to {shorter:,} or so", Proposal({_WARMUP_STEP: shorter})
        if shorter <= 1:
            remedy, change = "write warmup: false", Proposal({key("warmup"): False})
        lost = keys.tree.label(name, "hidden by the warm-up")
        keys.report(
            milestone_misplaced(_WARMUP_STEP, message, remedy, proposal=change, related=lost)
        )


def _check_lateness(keys: Reader, stage: SchedulerRun, loader: Loader, length: int) -> None:
    images = loader.images(length)
    decays = zip(stage.ahead, stage.decays(images, loader.devices), strict=True)
    real = {m: stage.begin + at / length for m, at in decays if m < stage.end}
    late = [(m, epoch) for m, epoch in real.items() if epoch >= min(m + 0.5, stage.end)]
    # Fractions, and milestones under BATCH_IMAGES, may have been worked out to make up for it.
    may_make_up = loader.batch > loader.devices or any(milestone % 1 for milestone in real)
    if not late or (may_make_up and _ends_as_usual(max(real.values()), stage)):
        return
    (written, actual), counted = late[-1], images / loader.devices
    never = ", after the run's end" if actual >= stage.end else ""
    message = f"the decay set for epoch {written:g} comes at epoch {actual:.4g}{never}"
    moved = _written(
        stage.begin + (m - stage.begin) * length / counted if m in real else m
        for m in stage.milestones
    )
    remedy = (
        f"the script counts {counted:g} iterations to an epoch of {length}; "
        f"'{shorten(moved)}' would decay at the epochs that you wrote"
    )
    change = Proposal({stage.steps_key: moved}) if _ends_as_usual(written, stage) else None
    keys.report(milestone_misplaced(stage.steps_key, message, remedy, proposal=change))


def _ends_as_usual(last_decay: float, stage: SchedulerRun) -> bool:
    """Recipes put their last decay in the last third of the run."""
    return stage.end * 2 / 3 <= last_decay < stage.end


def _written(milestones: Iterable[float]) -> str:
    return ",".join(f"{milestone:g}" for milestone in milestones)


@Kind
def bad_milestones(name: str, message: str, remedy: str, better: Iterable[float] = ()) -> Problem:
    """The scheduler needs a milestone ahead, and each on a later iteration than the last.

    So a resume at or past the last milestone crashes, with an error that has no text.

    Example: --resume-epoch 55
        TRAIN: {lr_step: '45,52', end_epoch: 60}

    Instead: --resume-epoch 55
        TRAIN: {lr_step: '45,52,61', end_epoch: 60}
    """
    if text := _written(better):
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

    `begin_epoch` alone moves the schedule, and `RESUME` alone chooses the weights. Without `RESUME`
    a fresh model trains on the tail of the schedule. With it at epoch 0 the trainer crashes, since
    training never writes that checkpoint, unless lrviz finds one that was copied to 0000.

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
    message = f"RESUME is off, so a fresh model trains on the schedule from epoch {begin} on"
    remedy = "write RESUME: true to go on from the checkpoint, or begin_epoch: 0"
    return warning(_BEGIN, message, remedy, proposal=Proposal({_BEGIN: 0}), on_curve=True)


KINDS = (bad_milestones, milestone_misplaced, wrong_starting_point)
