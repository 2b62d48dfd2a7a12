"""What a checkpoint makes of a config's settings, and where the two are at odds."""

from __future__ import annotations

import math
from collections.abc import Iterator

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common import Length, Reader, Resume
from lrviz.trainers.common.continuity import NOTICEABLE
from lrviz.trainers.common.kinds import checkpoint_overrides_key
from lrviz.trainers.openmmlab.mmengine.building import build, walk_of
from lrviz.trainers.openmmlab.mmengine.settings import (
    LR,
    MOMENTUM,
    RATE,
    SCALING,
    SCHEDULERS,
    Restored,
    Settings,
)
from lrviz.words import rate

AFRESH = "use load_from with resume=False"


def resumed(keys: Reader, own: Settings, length: Length, resume: Resume[Settings]) -> Settings:
    start, first = resume.start(), resume.settings or own
    if not (first.optimizer and first.loop.iterations and own.optimizer):
        keys.decline("", "the launch that saved the checkpoint cannot be simulated")
        return own
    ours, theirs = (own.optimizer.name, *own.classes), (first.optimizer.name, *first.classes)
    is_alike = all(a == b for a, b in zip(ours, theirs, strict=False))
    if not is_alike or first.loop.by_epoch != own.loop.by_epoch:
        message = "the checkpoint holds the state of another kind of optimizer, scheduler or loop"
        keys.decline(SCHEDULERS, message, f"load only its weights: {AFRESH}")
        return own
    settings = own._replace(restored=Restored(first, resume.checkpoint.epochs, start))
    for key, title in _unfit_additions(settings, first):
        message = f"the checkpoint lacks what {title} keeps in the optimizer"
        remedy = f"to add it, load only the weights: {AFRESH}"
        keys.reject(f"{key}.type", message, remedy, blocks=False, proposal=Proposal(afresh=True))
    if key := next(_changed_keys(own, first), ""):
        _report_override(keys, key, build(settings, length, resume), build(own, length, None))
    return settings


def _unfit_additions(own: Settings, first: Settings) -> Iterator[tuple[str, str]]:
    """Two kinds keep values of their own in the optimizer, which the checkpoint wipes out."""
    walk = walk_of(own, LR, 1)[0]
    in_force, stop = (
        {t.position: t for t in walk.tracks},
        walk.epochs.start_of(own.loop.epochs or 0),
    )
    has_betas = own.optimizer and own.optimizer.momentum_key == "betas"
    has_cycle = any(entry.kind == "OneCycle" for entry in first.entries)
    for entry in own.entries:
        if entry.target == MOMENTUM:
            fails = has_betas and not first.of(MOMENTUM)
        else:  # its tick 0 has passed, when it was built, if it begins at 0
            track, k = in_force.get(entry.position), 1 if entry.begin <= 0 else 0
            acts = track and k < track.ticks and walk.iteration_of(track, k) <= stop
            fails = entry.kind == "OneCycle" and not has_cycle and acts
        if fails and entry.position >= len(first.classes):
            yield entry.key, entry.title


def _changed_keys(own: Settings, first: Settings) -> Iterator[str]:
    if own.optimizer and first.optimizer and own.optimizer.rate != first.optimizer.rate:
        yield RATE
    for new, old in zip(own.entries, first.entries, strict=False):
        values = {**new.arguments, "begin": new.begin, "end": new.end}
        saved = {**old.arguments, "begin": old.begin, "end": old.end}
        yield from (f"{new.key}.{name}" for name in values if values[name] != saved.get(name))
        if (new.by_epoch, new.converted) != (old.by_epoch, old.converted):
            yield f"{new.key}.by_epoch"
    if own.scale != first.scale:
        yield SCALING


def _report_override(keys: Reader, key: str, real: object, written: object) -> None:
    if not (isinstance(real, Schedule) and isinstance(written, Schedule)):
        return
    shift = real.epochs.shift
    corners = {t for t, _ in real.lr.corners()} | {t - shift for t, _ in written.lr.corners()}
    for t in sorted(t for t in corners if real.start <= t < real.stop):
        got, meant = real.lr.at(t), written.lr.at(t + shift)
        if not math.isclose(got, meant, rel_tol=NOTICEABLE):
            where = f"in epoch {real.epochs.of(t)}" if real.by_epoch else f"at iteration {t:,}"
            message = (
                "the checkpoint restores the first launch's rate and schedulers: "
                f"{where} the rate is {rate(got)}, where this config alone gives {rate(meant)}"
            )
            remedy = f"to change the schedule, load only the weights: {AFRESH}"
            keys.report(checkpoint_overrides_key(key, message, remedy))
            return
