"""From the schedulers of a run to its curves, also across a resume."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from lrviz.errors import LrvizError
from lrviz.schedule import Curve, Epochs, Schedule
from lrviz.trainers.common import Remark
from lrviz.trainers.common.run import check_length
from lrviz.trainers.openmmlab.mmengine.entries import LR, MOMENTUM, SECTION, tracks_of
from lrviz.trainers.openmmlab.mmengine.stepping import (
    MOST_TABULATED,
    Breakdown,
    TooIntricate,
    Walk,
)

if TYPE_CHECKING:
    from lrviz.trainers.openmmlab.mmengine.run import MMEngineRun

# The argument that a division by zero comes from, by the kind of scheduler.
_DIVISORS = {
    "Linear": "start_factor",
    "Constant": "factor",
    "Step": "step_size",
    "CosineAnnealing": "T_max",
    "CosineRestart": "periods",
    "Poly": "power",
    "OneCycle": "pct_start",
}


class Crash(NamedTuple):
    """A scheduler's error in mid-run."""

    key: str
    title: str
    iteration: int  # as many have run by then
    cause: Exception


def fresh_walks(run: MMEngineRun) -> dict[str, Walk]:
    """The config's own schedulers for each CSV column, counting from iteration 0."""
    epochs = Epochs(run.ends["iteration"] // run.ends["epoch"])
    rates = {LR: run.optimizer.rate, **{f"lr_{name}": r for name, r in run.groups.items()}}
    bases = {column: rate * run.scale for column, rate in rates.items()}
    if run.optimizer.momentum is not None:
        bases[MOMENTUM] = run.optimizer.momentum
    walks = {}
    for column, base in bases.items():
        entries = [e for e in run.entries if (e.target == MOMENTUM) == (column == MOMENTUM)]
        tracks = list(tracks_of(entries, base, run.ends, run.length or 1))
        if not run.is_stepped:
            tracks = [track._replace(ticks=1) for track in tracks if not track.first]
        walks[column] = Walk(tracks, epochs, base)
    return walks


def build(run: MMEngineRun) -> Schedule | None:
    run.walks, start, values = fresh_walks(run), 0, dict[str, float]()
    if run.is_resumed:
        start, values = _restore(run)
    epochs = run.walks[LR].epochs
    stop = epochs.start_of(run.ends["epoch"])
    check_length(stop)
    if stop <= start:
        run.idle = Remark(run.loop.key, "the checkpoint has finished the run", "lengthen it")
    if run.idle or run.obstacles:
        return None
    curves: dict[str, Curve] = {}
    try:
        curves = {name: w.curve(start, stop, values.get(name)) for name, w in run.walks.items()}
        for name, curve in curves.items():  # the schedulers tick after the last batch too
            run.walks[name].step(curve.at(stop - 1), stop)
    except Breakdown as breakdown:
        _note(run, breakdown, blocks=not curves)
    except TooIntricate:
        message = f"the schedulers overlap or turn for more than {MOST_TABULATED:,} iterations"
        run.obstacles.append(Remark(SECTION, message, "check --samples and each by_epoch"))
    if not curves:
        return None
    lr, momentum = curves.pop(LR), curves.pop(MOMENTUM, None)
    groups = {column.removeprefix("lr_"): curve for column, curve in curves.items()}
    return Schedule(lr, momentum, epochs, run.optimizer.momentum_name, groups, run.loop.by_epoch)


def _note(run: MMEngineRun, breakdown: Breakdown, *, blocks: bool) -> None:
    track, cause = breakdown.track, breakdown.cause
    entry = next(entry for entry in run.entries if entry.position == track.position)
    if isinstance(cause, OverflowError):
        run.obstacles.append(Remark(entry.key, f"{entry.title} overflows", "check its factors"))
        return
    name = _DIVISORS.get(entry.kind, "end") if isinstance(cause, ZeroDivisionError) else "end"
    if entry.kind == "OneCycle" and name == "end":
        name = "total_steps"
    run.breakdown = Crash(f"{entry.key}.{name}", entry.title, breakdown.iteration, cause)
    if blocks:
        run.keys.blocking.append(run.breakdown.key)


def _restore(run: MMEngineRun) -> tuple[int, dict[str, float]]:
    """Runner.resume: gives the first iteration, and the values that the checkpoint holds.

    The checkpoint's state replaces that of the optimizer and, position by position, all settings
    of the schedulers. Only a scheduler that the first launch did not have keeps its own, and counts
    from the resume.
    """
    first, before = run.checkpoint()
    assert isinstance(first, type(run))
    finished = run.resumed_at or 0
    start = (run.history and run.history.start) or before.epochs.start_of(finished)
    ours, theirs = ([each.optimizer.name, *each.positions] for each in (run, first))
    if (
        any(a != b for a, b in zip(ours, theirs, strict=False))
        or first.loop.by_epoch != run.loop.by_epoch
    ):
        message = "the checkpoint holds the state of another kind of optimizer, scheduler or loop"
        run.obstacles.append(Remark(SECTION, message, "load only its weights: resume=False"))
        return start, {}
    fresh, length = run.walks, run.walks[LR].epochs.length
    epochs = Epochs(length, finished * length - start if run.loop.by_epoch else 0)
    run.walks, values = {}, {}
    for column, walk in first.walks.items():
        kept = [track for track in walk.tracks if track.position < len(run.positions)]
        new = [
            track._replace(first=track.first + (finished if track.by_epoch else start))
            for track in fresh.get(column, Walk((), epochs, 0)).tracks
            if track.position >= len(first.positions)
        ]
        run.walks[column] = Walk(kept + new, epochs, walk.base)
        values[column] = _saved(walk, before.columns[column], start, run.loop.by_epoch)
    _check_added(run, first, epochs.start_of(run.ends["epoch"]))
    if any(not track.by_epoch for track in run.walks[LR].tracks) and not before.lr.drops():
        run.planned = before.lr
    return start, values


def _check_added(run: MMEngineRun, first: MMEngineRun, stop: int) -> None:
    """Two kinds keep values of their own in the optimizer, which the checkpoint wipes out."""
    tracks = {track.position: track for walk in run.walks.values() for track in walk.tracks}
    for entry in run.entries:
        track = tracks.get(entry.position)
        if track is None or entry.position < len(first.positions):
            continue
        if entry.target == MOMENTUM:
            is_first = all(old.target != MOMENTUM for old in first.entries)
            fails = is_first and run.optimizer.momentum_key == "betas"
        else:
            # Its tick 0 has passed, when it was built, if it begins at 0.
            k, last = int(entry.begin <= 0), run.ends["epoch"] if track.by_epoch else stop
            is_first = all(old.kind != "OneCycle" for old in first.entries)
            acts = k < track.ticks and track.first + k <= last
            fails = entry.kind == "OneCycle" and is_first and acts
        if fails:
            message = f"the checkpoint lacks what {entry.title} keeps in the optimizer"
            remedy = "to add it, load only the weights: load_from with resume=False"
            run.rejected.append(Remark(f"{entry.key}.type", message, remedy))


def _saved(walk: Walk, curve: Curve | None, start: int, by_epoch: bool) -> float:
    assert curve
    if start < curve.stop:
        return curve.at(start)
    if not by_epoch:  # its one epoch ends after the last checkpoint is saved
        walk = replace(walk, epochs=Epochs(start + 1))
    try:
        return walk.step(curve.at(curve.stop - 1), start)
    except Breakdown:
        raise LrvizError("the first launch crashes before it saves that checkpoint") from None
