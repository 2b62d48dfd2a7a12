"""The figure. It is built without pyplot, so it needs no display and keeps no global state."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from lrviz.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 10,
    "text.usetex": False,
    "text.parse_math": False,  # a $ in a file's name is no formula
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": None,
    "svg.fonttype": "none",  # text stays text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "lrviz",
}
_SAVE: dict[str, dict[str, Any]] = {
    "png": {"dpi": 150, "pil_kwargs": {"compress_level": 1}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}


@contextmanager
def house_style() -> Iterator[None]:
    # With a read-only home matplotlib works all the same, but says so at length.
    logger = logging.getLogger("matplotlib")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        import matplotlib

        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield
    finally:
        logger.setLevel(level)


def draw(simulations: Sequence[Simulation], *, log: bool) -> Figure:
    with house_style():
        if len(simulations) == 1:
            from lrviz.render.figure.single import draw_run

            return draw_run(simulations[0], log)
        from lrviz.render.figure.overlay import draw_overlay

        return draw_overlay(simulations, log)


def save(figure: Figure, file: BinaryIO, format: str) -> None:
    with house_style():
        figure.savefig(file, format=format, **_SAVE[format])
