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
_MIN_INCHES = 1
_MAX_INCHES = 40


class Look(NamedTuple):
    """The figure's options. A field that is None or empty leaves the choice to lrviz."""

    log: bool = False
    style: str | None = None
    mplstyle: str | None = None  # the path of a matplotlib style file
    size: tuple[float, float] | None = None  # width and height, in inches
    title: str | None = None
    label: tuple[str, ...] = ()  # the legend's name for each run
    x: str | None = None  # what the x axis counts: one of UNITS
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
        """Check the figure's options, given as the command line's text or as Python's values."""
        if isinstance(panels, str):
            panels = [name.strip().replace("-", "_") for name in panels.split(",")]
        panels = list(panels or ())
        for panel in panels:
            _require_choice("panels", panel, PANELS)
        if style:
            _require_choice("style", style, STYLES)
        inches = None if size is None else _parse_size(size)
        if x:
            _require_choice("x", x, UNITS)
        return cls(
            log=log,
            style=style,
            mplstyle=None if mplstyle is None else os.fspath(mplstyle),
            size=inches,
            title=title,
            label=(label,) if isinstance(label, str) else tuple(map(str, label or ())),
            x=x,
            panels=tuple(dict.fromkeys(panels)),
        )

    def choose_names(self, defaults: Sequence[str]) -> Sequence[str]:
        """Return a name for each run: the user's labels if there are any, else the defaults."""
        if self.label and len(self.label) != len(defaults):
            labels = format_count(len(self.label), "label")
            runs = format_count(len(defaults), "run")
            raise LrvizError(
                f"that makes {labels} for {runs}", "give one --label for each run, in their order"
            )
        return self.label or defaults

    def check(self, schedules: Sequence[Schedule]) -> None:
        """Raise an error if the options ask for an axis or a panel that the runs do not have."""
        self.choose_unit(schedules)
        self.choose_columns(schedules)

    def choose_unit(self, schedules: Sequence[Schedule]) -> str:
        """Return what the x axis counts: as `--x` asks, or else epochs if all runs have them."""
        by_epoch = all(schedule.by_epoch for schedule in schedules)
        if self.x == "epoch" and not by_epoch:
            message = "--x epoch does not work for a run that counts only iterations"
            raise LrvizError(message, "use --x iteration or --x progress")
        return self.x or ("epoch" if by_epoch else "iteration")

    def choose_columns(self, schedules: Sequence[Schedule]) -> Sequence[str]:
        """Name the curves that get a panel: those of `--panels`, or else all that any run has."""
        available = [
            name for name in PANELS if any(schedule.columns.get(name) for schedule in schedules)
        ]
        for name in self.panels:
            if name not in available:
                reason = "no momentum is known" if name == "momentum" else "no scheduler changes it"
                remedy = f"use --panels {','.join(available)}"
                raise LrvizError(f"there is no {name} to draw: {reason}", remedy)
        if self.log and "lr" not in (self.panels or available):
            raise LrvizError("--log is for the rate's panel", "add lr to --panels")
        return self.panels or available


def _require_choice(option: str, value: str, choices: Sequence[str]) -> None:
    """Raise an error that names `--option` unless its value is one of the choices."""
    if value not in choices:
        raise LrvizError(f"--{option} takes {join_words(choices, 'or')}, not {quote_value(value)}")


def _parse_size(size: Any) -> tuple[float, float]:
    """Return the width and the height in inches, from a text such as "4x3" or from two numbers."""
    try:
        sides = size.lower().replace("×", "x").split("x") if isinstance(size, str) else size
        width, height = map(float, sides)
    except (TypeError, ValueError):
        width = height = 0  # refused below
    if not all(_MIN_INCHES <= side <= _MAX_INCHES for side in (width, height)):
        raise LrvizError(
            f"--size takes a width and a height of {_MIN_INCHES} to {_MAX_INCHES} inches, "
            f"not {quote_value(size)}",
            "for one column of a paper, use --size 3.3x2.4",
        )
    return width, height
