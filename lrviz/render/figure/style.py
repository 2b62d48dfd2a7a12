"""Fonts, line widths and colours.

Lengths in this package are in ems unless their name says otherwise. An em is the size of the
figure's font, so the whole layout follows that size.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text

from lrviz.errors import LrvizError
from lrviz.render.figure.fonts import find_font_file
from lrviz.render.look import Look

POINTS_PER_INCH = 72
AMBER = "#a35200"
RED = "#d1242f"

_DASHES = ("-", (0, (4, 1.6)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2.5)))
_MARKERS = ("", "o", "s", "^")  # once the dashes have run out, for print in grey
_SMALLEST_FONT_POINTS = 7  # as publishers ask
_BRIGHT_PALETTE = (
    *("#1f5fbf", "#e07b00", "#1a8f5a", "#8a3ffc", "#c2185b"),
    *("#0097a7", "#795548", "#827717", "#455a64", "#ef5da8"),
)
# Okabe and Ito's colours for colour-blind readers, the darker and the lighter in turn.
_SAFE_PALETTE = ("#0072b2", "#e69f00", "#000000", "#cc79a7", "#009e73", "#d55e00", "#56b4e9")

LineProperties = dict[str, Any]  # keywords for matplotlib's Line2D


class StyledText(NamedTuple):
    """One line of text, with its colour and font."""

    text: str
    colour: Any = ""  # text that is only measured needs none
    size: float = 0.9  # ems
    weight: str = "normal"
    slant: str = "normal"


class Colours(NamedTuple):
    """The colours of a figure, in any form that matplotlib accepts."""

    palette: Sequence[Any] = _SAFE_PALETTE  # for the curves, in turn
    text: Any = "#1c2430"
    muted: Any = "#39424e"  # tick labels and remarks
    faint: Any = "#8b95a3"  # frames, and curves that were not run
    accent: Any = "#1c2430"  # key points
    panel: Any = "white"  # the panels' background, which also hides the grid behind a label
    page: Any = "white"
    grid: Any = "#e4e8ee"


class PageFormat(NamedTuple):
    """The size and resolution of a page. `--size` overrides the first two."""

    width_inches: float
    first_panel_height_inches: float
    min_size_ems: tuple[float, float] = (24, 15)  # on a smaller page the font shrinks
    dpi: int = 150


class Style(NamedTuple):
    """How a figure looks, and how much it says."""

    em: float  # the font size, in points
    line_width: float  # of a curve, in points
    page: PageFormat
    colours: Colours = Colours()
    font_family: tuple[str, ...] = ("DejaVu Sans",)
    is_detailed: bool = False  # it shows the arithmetic, the warnings and the key points' origins
    has_title: bool = True
    earlier_curves: int = 0  # how many rates of other runs the caller's axes hold already

    def with_font_size(self, points: float) -> Style:
        """Copy the style with another font size, kept legible, and scale its lines to match."""
        em = max(points, _SMALLEST_FONT_POINTS)
        return self._replace(em=em, line_width=self.line_width * (em / self.em))

    def pick_colour(self, index: int) -> Any:
        """Return the colour of the curve with this index. The palette repeats."""
        palette = self.colours.palette
        return palette[(self.earlier_curves + index) % len(palette)]

    def pick_line(self, index: int) -> LineProperties:
        """Return the colour, the dashes and any markers of the curve with this index.

        Curves often share a stretch, and with dashes the one below still shows.
        """
        marker_index, dash_index = divmod(self.earlier_curves + index, len(_DASHES))
        line = {"color": self.pick_colour(index), "linestyle": _DASHES[dash_index]}
        if marker := _MARKERS[marker_index % len(_MARKERS)]:
            line["marker"] = marker
            line["markevery"] = (dash_index * 0.04, 0.2)  # the offset and the spacing
            line["markersize"] = self.line_width * 2.6
        return line

    @property
    def not_run_line(self) -> LineProperties:
        """The faint dashed line for a part of a schedule that was never trained."""
        return {
            "color": self.colours.faint,
            "linestyle": (0, (4, 3)),
            "linewidth": self.line_width * 0.7,
        }

    def to_font_points(self, size_ems: float) -> float:
        """Convert a font size from ems to points, and keep small text legible."""
        return max(size_ems * self.em, min(self.em, _SMALLEST_FONT_POINTS))

    def make_font(self, styled: StyledText) -> FontProperties:
        """Make matplotlib's description of the font that a text is set in."""
        # Told the file, matplotlib does not search all fonts for each size, but has no fallback.
        file = None
        if len(self.font_family) == 1:
            file = find_font_file(self.font_family, styled.weight, styled.slant)
        face: dict[str, Any] = {
            "family": list(self.font_family),
            "weight": styled.weight,
            "style": styled.slant,
        }
        return FontProperties(**face, size=self.to_font_points(styled.size), fname=file)

    def make_text_properties(self, styled: StyledText) -> dict[str, Any]:
        """Return the keywords that give a matplotlib `Text` this font and colour."""
        return {
            "fontproperties": self.make_font(styled),
            "color": styled.colour,
            "usetex": False,
            "parse_math": False,  # a $ in a file's name starts no formula
        }

    def make_text(self, styled: StyledText, x: float, y: float, align: str = "left") -> Text:
        """Make a text artist whose baseline is at `y`, and whose `align` side is at `x`."""
        properties = self.make_text_properties(styled)
        properties["horizontalalignment"] = align
        return Text(x, y, styled.text, zorder=5, **properties)

    def measure_width(self, styled: StyledText) -> float:
        """Return a text's width in ems, plus 5%, since hinting widens text in a window."""
        file = find_font_file(self.font_family, styled.weight, styled.slant)
        width = sum(_measure_character(file, char) for char in styled.text)
        return width * 1.05 * self.to_font_points(styled.size) / self.em

    def measure_line_height(self, styled: StyledText) -> float:
        """Return the distance from one baseline of such text to the next, in ems."""
        return self.to_font_points(styled.size) * 1.2 / self.em


_STYLES = {
    "screen": Style(
        em=10,
        line_width=2,
        page=PageFormat(width_inches=10, first_panel_height_inches=3.5, min_size_ems=(42, 28)),
        colours=Colours(palette=_BRIGHT_PALETTE, muted="#5b6573", faint="#b4bcc7", accent=RED),
        is_detailed=True,
    ),
    "paper": Style(
        em=8,
        line_width=1.2,
        page=PageFormat(width_inches=3.3, first_panel_height_inches=1.45, dpi=300),
        has_title=False,
    ),
    "slide": Style(
        em=20,
        line_width=4,
        page=PageFormat(width_inches=10, first_panel_height_inches=3.2),
        colours=Colours(accent=RED),
    ),
}


def choose_style(look: Look, axes: Sequence[Axes], curve_count: int) -> Style:
    """Return the style that the user asked for, fitted to `--size` or to the caller's axes.

    `axes` is empty if lrviz makes its own figure. With axes and no style asked for, the style is
    copied from them, and takes `curve_count` colours from their cycle.
    """
    style = _STYLES[look.style or "screen"]
    if look.mplstyle is not None:
        style = _apply_style_file(style, look.mplstyle)
    if look.size and axes:
        raise LrvizError("size is for a figure of its own", "set the size of the axes' figure")
    if look.size:
        sides = zip(look.size, style.page.min_size_ems, strict=True)
        largest_font = min(inches * POINTS_PER_INCH / ems for inches, ems in sides)
        return style.with_font_size(min(style.em, largest_font))
    if not axes:
        return style
    if look.style or look.mplstyle:
        return style._replace(
            colours=_match_colours(style.colours, axes[0]),
            earlier_curves=sum(line.get_gid() == "rate" for line in axes[0].lines),
        )
    return _copy_style(axes[0], curve_count)


def _match_colours(colours: Colours, axes: Axes) -> Colours:
    """Copy the colours, with those of text and background taken from the caller's axes."""
    # Without a grid, and in twin axes, a label's background would only hide the caller's marks.
    grid_lines = (*axes.get_xgridlines(), *axes.get_ygridlines())
    has_grid = any(line.get_visible() for line in grid_lines)
    background = axes.get_facecolor() if has_grid and axes.patch.get_visible() else "none"
    text_colour = axes.xaxis.label.get_color()
    return colours._replace(panel=background, text=text_colour, muted=text_colour)


def _copy_style(axes: Axes, curve_count: int) -> Style:
    """Make a style that looks like the caller's axes, with the next colours of their cycle."""
    paper = _STYLES["paper"]
    colours = _match_colours(paper.colours, axes)
    # matplotlib gives out the next colour only to a line that is plotted.
    probes = [axes.plot([], [])[0] for _ in range(curve_count)]
    for probe in probes:
        probe.remove()
    palette = [probe.get_color() for probe in probes]
    return paper._replace(
        em=float(axes.xaxis.majorTicks[0].label1.get_fontsize()),
        line_width=Line2D([], []).get_linewidth(),
        colours=colours._replace(palette=palette, accent=colours.text),
        font_family=tuple(axes.xaxis.label.get_fontfamily()),
    )


def _apply_style_file(style: Style, path: str) -> Style:
    """Copy the style, with the fonts, colours and line width that a matplotlib style file sets."""
    from lrviz.render.figure.style_file import read_style_file

    file = read_style_file(path)
    colours = dict(file.colours)
    # The file's colour of text also stands for the kinds of text that it gives no colour.
    if "text" in colours:
        colours.setdefault("muted", colours["text"])
        if style.colours.accent == style.colours.text:
            colours["accent"] = colours["text"]
    if "page" in colours:
        colours.setdefault("panel", colours["page"])

    style = style.with_font_size(style.em if file.font_size is None else file.font_size)
    if file.line_width is not None:
        style = style._replace(line_width=file.line_width)
    if file.font_family is not None:
        style = style._replace(font_family=(file.font_family,))
    return style._replace(colours=style.colours._replace(**colours))


@cache
def _measure_character(font_file: str, char: str) -> float:
    """Return a character's width in ems. Adding these up is far quicker than laying text out."""
    face = get_font(font_file)
    if not face.get_char_index(ord(char)):
        return 1.2  # a generous guess, since it will be drawn from another font
    font_points = 100
    face.set_size(font_points, POINTS_PER_INCH)
    # FreeType counts in 65,536ths of a pixel.
    return face.load_char(ord(char)).linearHoriAdvance / 65536 / font_points
