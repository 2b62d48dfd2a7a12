"""The keys that this run's settings make dead."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lrviz.trainers.common import Ignored
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.recipe import CLIFF, Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, DEFAULTS, DROPPED

if TYPE_CHECKING:
    from lrviz.trainers.ultralytics.run import UltralyticsRun

_AUTO = "under optimizer: auto"
_NAME_ONE = "to use it, name an optimizer, such as optimizer: SGD or AdamW"


def find_ignored(run: UltralyticsRun) -> None:
    found: dict[str, Ignored] = {}
    for ignored in _dead(run, run.settings) if run.settings else ():
        found.setdefault(ignored.key, ignored)
    for key, ignored in found.items():
        # The trainer itself writes a warmup_bias_lr of 0 when it resumes under auto.
        stock = (DEFAULTS[key], 0) if key == "warmup_bias_lr" else (DEFAULTS[key],)
        run.ignored.append(ignored._replace(stock=run.root.get(key) in stock))


def _dead(run: UltralyticsRun, settings: Settings) -> Iterator[Ignored]:
    """Of two reasons for one key, the first is given."""
    is_auto, is_adam = settings.optimizer == "auto", run.optimizer in ADAMS
    # With the epoch's length unknown, only what holds for any length can be said.
    has_warmup = settings.warmup(run.release, run.length or 10**9) > 0
    is_single = settings.epochs == 1 and not run.root.get("time")

    if is_auto:
        yield Ignored("lr0", _AUTO, "optimizer", _NAME_ONE)
        yield Ignored("warmup_bias_lr", _AUTO, "optimizer", _NAME_ONE)
        if is_adam or not has_warmup:
            yield Ignored("momentum", _AUTO, "optimizer", _NAME_ONE)
    if is_adam:
        instead = f"{run.optimizer} has no warm-up of its momentum"
        if is_auto:
            instead = f"up to {CLIFF:,} steps auto picks AdamW, whose momentum has no warm-up"
        reason = _AUTO if is_auto else f"under {run.optimizer}"
        yield Ignored("warmup_momentum", reason, "optimizer", instead)
    if is_single:
        has_floor = run.release < releases.NO_WARMUP_FLOOR
        for key in ("lrf", "cos_lr") if has_floor else ("lrf", "cos_lr", "warmup_epochs"):
            yield Ignored(key, "in a run of one epoch", "epochs")
    if not has_warmup:
        because = "epochs" if is_single and settings.warmup_epochs > 0 else "warmup_epochs"
        for key in ("warmup_momentum", "warmup_bias_lr"):
            yield Ignored(key, "without a warm-up", because)
    if settings.lrf == 1:
        yield Ignored("cos_lr", "while lrf is 1", "lrf", "for a decay, set lrf below 1")
    if run.release >= DROPPED["label_smoothing"]:
        yield Ignored("label_smoothing", f"since {DROPPED['label_smoothing']}")
