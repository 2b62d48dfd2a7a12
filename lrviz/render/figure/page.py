"""A figure of lrviz's own: the heading and the panels, laid out for its final size."""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from lrviz.errors import LrvizError
from lrviz.render.figure.heading import Heading
from lrviz.render.figure.library import NO_LATEX, drawing, with_settings
from lrviz.render.figure.style import Style, StyledText
from lrviz.render.look import Look

# In ems.
_STRIP, _LOW_PANEL, _LOW_FIRST_PANEL, _TOP_AXIS = 2.3, 3.4, 4.5, 3.2
_NARROWEST = 15
_LOWER_SHARE = 0.3  # a further panel's height, against the first's
_MOST_PIXELS = 6000
# matplotlib reads these only from its global settings.
_SETTINGS: dict[str, dict[Any, Any]] = {
    "png": {"text.hinting": "no_hinting"},  # at this resolution it only costs time
    "pdf": {"pdf.fonttype": 42, "pdf.use14corefonts": False},  # publishers refuse Type 3 fonts
    "svg": {"svg.fonttype": "none", "svg.hashsalt": "lrviz"},  # text stays text
    "eps": {"ps.fonttype": 42},
}


class Page(Figure):
    resolution = 150.0

    def savefig(self, fname: Any, **options: Any) -> None:
        kind = options.get("format") or str(fname).rpartition(".")[2].lower()
        # A PdfPages embeds its fonts later, under the caller's settings, and the text must match.
        ours = {} if hasattr(fname, "savefig") else _SETTINGS.get(kind, {})
        exact: dict[str, Any] = {"dpi": self.resolution, "bbox_inches": False, "facecolor": "auto"}
        with drawing(), with_settings(ours | NO_LATEX):
            super().savefig(fname, **exact | options)

    def _repr_png_(self) -> bytes:
        """Shows it in a notebook even if pyplot was never imported."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=self.resolution * 2 / 3)
        return picture.getvalue()


class Needs(NamedTuple):
    """What the panels ask of the page."""

    strips: Sequence[bool]  # for each panel, whether it holds only one constant
    tick_labels: Callable[[Sequence[float]], list[str]]  # on their left, given their heights
    top_axis: bool


class Layout(NamedTuple):
    panels: list[Axes]  # from top to bottom
    style: Style
    has_top_axis: bool


def lay_out(heading: Heading, needs: Needs, look: Look, style: Style) -> Layout:
    """On a page of a given size the heading gives way first, and then the type."""
    inch = 72 / style.em
    width = (look.size[0] if look.size else style.width) * inch
    is_wide = style.detailed and width > 45
    edge, gap, right, indent = (1.1, 1.0, 2.2, 6.85) if is_wide else (0.3, 0.6, 1.4, 0.3)
    bottom = edge + 3.1
    margins = bottom + gap * (len(needs.strips) - 1) + edge + 0.5
    least = [_STRIP if strip else _LOW_PANEL for strip in needs.strips[1:]]
    shares = [0 if strip else _LOWER_SHARE for strip in needs.strips[1:]]

    blocks = heading.layouts(look.title, style, width - indent - edge)
    block, has_top_axis, first = next(blocks), needs.top_axis, style.panel * inch
    if look.size:
        free = look.size[1] * inch - margins
        room = free - sum(least) - _LOW_FIRST_PANEL
        while block.height > min(room, free * 0.45) and (leaner := next(blocks, None)):
            block = leaner
        if block.height > room * 0.7 and (smaller := style.resized(style.em * 0.92)) != style:
            return lay_out(heading, needs, look, smaller)
        if block.height > room or width < _NARROWEST:
            inches = _NARROWEST / inch, look.size[1] + (block.height - room) / inch
            size = "x".join(
                f"{math.ceil(side * 10) / 10:g}" for side in map(max, look.size, inches)
            )
            raise LrvizError("--size leaves no room for the curves", f"try --size {size}")
        has_top_axis &= room - block.height > 9 + _TOP_AXIS
        free -= block.height + (_TOP_AXIS if has_top_axis else 0)
        first = free / (1 + sum(shares))
    lower = [max(low, share * first) for low, share in zip(least, shares, strict=True)]
    heights = [free - sum(lower) if look.size else first, *lower]
    height = margins + block.height + (_TOP_AXIS if has_top_axis else 0) + sum(heights)

    longest = max(
        (style.length(StyledText(text, "")) for text in needs.tick_labels(heights)), default=0
    )
    left = max(indent, edge + 2.1 + longest)
    if block.width <= width - left - edge:
        indent = left  # where it can, the heading starts where the panels do

    size_inches = look.size or (style.width, round(height / inch, 2))
    page = Page(figsize=size_inches, dpi=100, facecolor=style.page)
    page.set_layout_engine("none")
    page.resolution = min(style.dpi, _MOST_PIXELS / max(size_inches))
    FigureCanvasAgg(page)
    downwards = Affine2D().translate(indent, edge).scale(1 / width, -1 / height).translate(0, 1)
    for artist in block.artists:
        artist.set_transform(downwards + page.transFigure)
        page.add_artist(artist)

    panels: list[Axes] = []
    top, across = bottom + sum(heights) + gap * len(lower), width - left - right
    for tall in heights:
        box = left / width, (top - tall) / height, across / width, tall / height
        panels.append(page.add_axes(box, sharex=panels[0] if panels else None, autoscale_on=False))
        dress(panels[-1], style)
        panels[-1].set_title("", y=1)  # or matplotlib measures every tick, to place no title
        panels[-1].yaxis.set_label_coords((edge + 1.1 - left) / across, 0.5)
        top -= tall + gap
    for panel in panels[:-1]:
        panel.tick_params(axis="x", bottom=False, labelbottom=False)
    panels[-1].xaxis.set_label_coords(0.5, -1.85 / heights[-1])
    return Layout(panels, style, has_top_axis)


def dress(axes: Axes, style: Style, size: float = 0.9) -> None:
    """Sets whatever the user's own matplotlib settings might."""
    stroke = style.em * 0.08
    axes.set(facecolor=style.ground, axisbelow=True)
    axes.tick_params(
        which="both",
        direction="out",
        length=style.em * 0.35,
        pad=style.em * 0.35,
        width=stroke,
        color=style.faint,
        labelcolor=style.grey,
        labelsize=style.points(size),
        labelfontfamily=style.family,
        top=False,
        right=False,
    )
    axes.tick_params(axis="x", gridOn=False)
    axes.grid(axis="y", color=style.grid, linewidth=stroke * 0.9, linestyle="-")
    axes.spines[:].set(color=style.faint, linewidth=stroke, visible=True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(**style.lettering(StyledText("", style.ink, 1)))
