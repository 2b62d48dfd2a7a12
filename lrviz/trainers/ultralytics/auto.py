"""Says what `optimizer: auto` picks, why, and what would change its mind."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrviz.trainers.ultralytics.recipe import (
    CLIFF,
    LONG_RATE,
    Settings,
    auto_optimizer,
    short_rate,
)
from lrviz.words import count, listed, rate

if TYPE_CHECKING:
    from lrviz.trainers.ultralytics.run import UltralyticsRun


def explanation(run: UltralyticsRun, settings: Settings) -> list[str]:
    steps, classes = settings.steps(run.images, run.batch), run.classes
    picks = f"auto picks {run.optimizer} at {_rate(run, bool(run.is_long))}"
    if classes and not run.is_long:
        plural = "es" * (classes.number > 1)
        picks += f" = 0.01 / (4 + {classes.number:,} class{plural}, {classes.source})"
    if run.is_long != (steps > CLIFF):
        return [f"{picks}, as it did for the first launch."]
    arithmetic = (
        f"{run.images:,} ÷ {max(run.batch, settings.nbs):,}, rounded up, × {settings.epochs:,}"
    )
    side = "more than" if run.is_long else "no more than"
    why = f"{picks}: the run has {count(steps, 'step')} ({arithmetic}), {side} {CLIFF:,}."
    other = other_side(run, settings)
    return [why, f"{other[0].upper()}{other[1:]}."] if other else [why]


def other_side(run: UltralyticsRun, settings: Settings) -> str:
    """The nearest runs beyond the cliff, and what they would get."""
    width, is_long = max(run.batch, settings.nbs), bool(run.is_long)
    most = {"epoch": CLIFF // -(-run.images // width), "sample": CLIFF // settings.epochs * width}
    sizes = [count(n + (not is_long), unit) for unit, n in most.items() if n]
    if not sizes:
        return ""
    edge = "at most" if is_long else "at least"
    other = f"{auto_optimizer(run.release, not is_long)} at {_rate(run, not is_long)}"
    return f"with {edge} {listed(sizes, 'or')} it would pick {other}"


def _rate(run: UltralyticsRun, is_long: bool) -> str:
    if is_long:
        return rate(LONG_RATE)
    return rate(short_rate(run.classes.number)) if run.classes else "0.01 / (4 + classes)"
