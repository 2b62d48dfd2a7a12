"""What the user asks of a figure."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.schedule import Schedule
from lrviz.words import format_count, join_words, quote_value

STYLES = ("screen", "paper", "slide")
UNITS = ("epoch", "iteration", "progress")
PANELS = ("lr", "momentum", "weight_decay")
_SMALLEST, _LARGEST = 1, 40  # inches


class Look(NamedTuple):
    """None, or nothing, leaves the choice to lrviz."""

    log: bool = False
    style: str | None = None
    mplstyle: str | None = None  # the path of a matplotlib style file
    size: tuple[float, float] | None = None
    title: str | None = None
    label: tuple[str, ...] = ()
    x: str | None = None
    panels: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        *,
        log: bool = False,
        style: str | None = None,
        mplstyle: str | os.PathLike[str] | None = None,
        size: str | Sequence[float] | None = None,
        title: str | None = None,
        label: str | Iterable[object] | None = None,
        x: str | None = None,
        panels: str | Iterable[str] | None = None,
    ) -> Look:
        """From the command line's text or from Python's values."""
        if isinstance(panels, str):
            panels = [name.strip().replace("-", "_") for name in panels.split(",")]
        panels = [_one_of("panels", name, PANELS) for name in panels or ()]
        return cls(
            log=log,
            style=style and _one_of("style", style, STYLES),
            mplstyle=None if mplstyle is None else os.fspath(mplstyle),
            size=None if size is None else _inches(size),
            title=title,
            label=(label,) if isinstance(label, str) else tuple(map(str, label or ())),
            x=x and _one_of("x", x, UNITS),
            panels=tuple(dict.fromkeys(panels)),
        )

    def names(self, defaults: Sequence[str]) -> Sequence[str]:
        """What to call each run."""
        if self.label and len(self.label) != len(defaults):
            given = (
                f"{format_count(len(self.label), 'label')} for {format_count(len(defaults), 'run')}"
            )
            raise LrvizError(f"that makes {given}", "give one --label for each run, in their order")
        return self.label or defaults

    def check(self, schedules: Sequence[Schedule]) -> None:
        """Refuses an axis or a panel that the runs do not have."""
        self.unit(schedules)
        self.columns(schedules)

    def unit(self, schedules: Sequence[Schedule]) -> str:
        """What the x axis counts."""
        by_epoch = all(schedule.by_epoch for schedule in schedules)
        if self.x == "epoch" and not by_epoch:
            message = "--x epoch does not suit a run that counts only iterations"
            raise LrvizError(message, "use --x iteration or --x progress")
        return self.x or ("epoch" if by_epoch else "iteration")

    def columns(self, schedules: Sequence[Schedule]) -> Sequence[str]:
        """The curves that get a panel."""
        known = [name for name in PANELS if any(s.columns.get(name) for s in schedules)]
        for name in set(self.panels) - set(known):
            why = "no momentum is known" if name == "momentum" else "no scheduler moves it"
            raise LrvizError(
                f"there is no {name} to draw: {why}", f"use --panels {','.join(known)}"
            )
        if self.log and "lr" not in (self.panels or known):
            raise LrvizError("--log is for the rate's panel", "add lr to --panels")
        return self.panels or known


def _one_of(option: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise LrvizError(f"--{option} takes {join_words(choices, 'or')}, not {quote_value(value)}")
    return value


def _inches(size: Any) -> tuple[float, float]:
    try:
        sides = size.lower().replace("×", "x").split("x") if isinstance(size, str) else size
        width, height = map(float, sides)
    except (TypeError, ValueError):
        width = height = 0
    if not all(_SMALLEST <= side <= _LARGEST for side in (width, height)):
        raise LrvizError(
            f"--size takes a width and a height of {_SMALLEST} to {_LARGEST} inches, "
            f"not {quote_value(size)}",
            "for one column of a paper, use --size 3.3x2.4",
        )
    return width, height
