"""The figure. It is built without pyplot, so it needs no display."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lrviz.comparison import name_runs_distinctly
from lrviz.errors import LrvizError
from lrviz.render.figure.library import NO_LATEX, override_settings, use_matplotlib
from lrviz.render.look import Look
from lrviz.runs import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    from lrviz.verifier import Verification


def draw(runs: Sequence[Run | Verification], look: Look, axes: Sequence[Axes] = ()) -> Figure:
    """Draw one run, several together, or one verified run with its logged rates.

    It draws on the caller's `axes`, one for each panel, or on a new figure if there are none.
    """
    if not runs:
        raise LrvizError("there is no run to draw")
    # A caller's own axes keep the caller's settings.
    with use_matplotlib(), override_settings({} if axes else NO_LATEX):
        from lrviz.render.figure.fonts import add_fallback_fonts

        figure = _draw_runs(runs, look, axes)
        add_fallback_fonts(_list_texts(figure, axes))
    return figure


def _draw_runs(runs: Sequence[Run | Verification], look: Look, axes: Sequence[Axes]) -> Figure:
    """Hand the runs to the kind of figure that suits them, and import only that kind."""
    if len(runs) > 1:
        from lrviz.render.figure.overlay import draw_overlay

        overlaid = [run for run in runs if isinstance(run, Run)]
        return draw_overlay(name_runs_distinctly(overlaid), look, axes)
    if isinstance(runs[0], Run):
        from lrviz.render.figure.single import draw_run

        return draw_run(runs[0], look, axes)
    from lrviz.render.figure.verification import draw_verification

    return draw_verification(runs[0], look, axes)


def _list_texts(figure: Figure, axes: Sequence[Axes]) -> list[Text]:
    """List the texts that may hold a user's words. Asking for all would create every tick."""
    from matplotlib.text import Text

    texts = [] if axes else [artist for artist in figure.artists if isinstance(artist, Text)]
    for panel in axes or figure.axes:
        texts += [panel.title, *panel.texts]
        if legend := panel.get_legend():
            texts += legend.get_texts()
    return texts
