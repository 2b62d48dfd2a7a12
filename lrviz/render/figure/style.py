"""Type, line weights and colours. Lengths elsewhere are in ems, so that they follow the type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text

from lrviz.errors import LrvizError
from lrviz.render.figure.fonts import find_file
from lrviz.render.look import Look

AMBER, RED = "#a35200", "#d1242f"
_DASHES = ("-", (0, (4, 1.6)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2.5)))
_MARKERS = ("", "o", "s", "^")  # once the dashes have run out, for print in grey
_SMALLEST_TYPE = 7  # points, as publishers ask
_BRIGHT = (
    *("#1f5fbf", "#e07b00", "#1a8f5a", "#8a3ffc", "#c2185b"),
    *("#0097a7", "#795548", "#827717", "#455a64", "#ef5da8"),
)
# Okabe and Ito's colours for colour-blind readers, the darker and the lighter in turn.
_SAFE = ("#0072b2", "#e69f00", "#000000", "#cc79a7", "#009e73", "#d55e00", "#56b4e9")


class StyledText(NamedTuple):
    """A line of text."""

    text: str
    colour: Any
    size: float = 0.9  # ems
    weight: str = "normal"
    slant: str = "normal"


class Style(NamedTuple):
    em: float  # points
    line: float  # a curve's width, in points
    width: float  # of the page unless --size says, in inches
    panel: float  # the first panel's height, likewise
    room: tuple[float, float] = (24, 15)  # ems across and up; on a smaller page the type shrinks
    dpi: int = 150
    detailed: bool = False  # with the arithmetic, the warnings and the origins
    titled: bool = True
    palette: Sequence[Any] = _SAFE
    family: tuple[str, ...] = ("DejaVu Sans",)
    ink: Any = "#1c2430"
    grey: Any = "#39424e"
    faint: Any = "#8b95a3"
    accent: Any = "#1c2430"
    ground: Any = "white"  # of the panels; it hides the grid behind a label
    page: Any = "white"
    grid: Any = "#e4e8ee"
    earlier: int = 0  # lines of other runs that the caller's axes hold already

    def resized(self, em: float) -> Style:
        em = max(em, _SMALLEST_TYPE)
        return self._replace(em=em, line=self.line * (em / self.em))

    def colour(self, index: int) -> Any:
        return self.palette[(self.earlier + index) % len(self.palette)]

    def stroke(self, index: int) -> dict[str, Any]:
        """Curves often share a stretch; with dashes the one below still shows."""
        lap, dashes = divmod(self.earlier + index, len(_DASHES))
        line = {"color": self.colour(index), "linestyle": _DASHES[dashes]}
        if marker := _MARKERS[lap % len(_MARKERS)]:
            spread = (dashes * 0.04, 0.2)
            line |= {"marker": marker, "markevery": spread, "markersize": self.line * 2.6}
        return line

    @property
    def not_run(self) -> dict[str, Any]:
        """The line of what would have come."""
        return {"color": self.faint, "linestyle": (0, (4, 3)), "linewidth": self.line * 0.7}

    def points(self, size: float) -> float:
        return max(size * self.em, min(self.em, _SMALLEST_TYPE))

    def font(self, words: StyledText) -> FontProperties:
        family = list(self.family)
        # Told the file, matplotlib does not search all fonts for each size, but has no fallback.
        file = find_file(self.family, words.weight, words.slant) if len(family) == 1 else None
        face: dict[str, Any] = {"family": family, "weight": words.weight, "style": words.slant}
        return FontProperties(**face, size=self.points(words.size), fname=file)

    def lettering(self, words: StyledText) -> dict[str, Any]:
        """The properties of a `Text`. A $ in a file's name is no formula."""
        plain = {"usetex": False, "parse_math": False}
        return {"fontproperties": self.font(words), "color": words.colour, **plain}

    def text(self, words: StyledText, x: float, y: float, **more: Any) -> Text:
        return Text(x, y, words.text, zorder=5, **self.lettering(words), **more)

    def length(self, words: StyledText) -> float:
        """In ems, with a little to spare: hinting widens text in a window."""
        file = find_file(self.family, words.weight, words.slant)
        advances = sum(_advance(file, char) for char in words.text)
        return advances * 1.05 * self.points(words.size) / self.em

    def leading(self, words: StyledText) -> float:
        """The height of a line, in ems."""
        return self.points(words.size) * 1.2 / self.em


_STYLES = {
    "screen": Style(10, 2, 10, 3.5, (42, 28), detailed=True, palette=_BRIGHT)._replace(
        grey="#5b6573", faint="#b4bcc7", accent=RED
    ),
    "paper": Style(8, 1.2, 3.3, 1.45, dpi=300, titled=False),
    "slide": Style(20, 4, 10, 3.2, accent=RED),
}


def style_for(look: Look, axes: Sequence[Axes], colours: int) -> Style:
    """The style that was asked for, or that of the caller's axes."""
    style = _STYLES[look.style or "screen"]
    if look.mplstyle is not None:
        style = _with_style_file(style, look.mplstyle)
    if look.size and axes:
        raise LrvizError("size is for a figure of its own", "set the size of the axes' figure")
    if look.size:
        fitting = min(side * 72 / ems for side, ems in zip(look.size, style.room, strict=True))
        return style.resized(min(style.em, fitting))
    if not axes:
        return style
    ax, label = axes[0], axes[0].xaxis.label
    # Without a grid, and in twin axes, a label's ground would only hide the caller's own marks.
    has_grid = any(line.get_visible() for line in (*ax.get_xgridlines(), *ax.get_ygridlines()))
    ground = ax.get_facecolor() if has_grid and ax.patch.get_visible() else "none"
    ink = label.get_color()
    if look.style or look.mplstyle:
        earlier = sum(line.get_gid() == "rate" for line in ax.lines)
        return style._replace(ground=ground, ink=ink, grey=ink, earlier=earlier)
    probes = [ax.plot([], [])[0] for _ in range(colours)]  # takes the next colours of its cycle
    for probe in probes:
        probe.remove()
    return _STYLES["paper"]._replace(
        em=float(ax.xaxis.majorTicks[0].label1.get_fontsize()),
        line=Line2D([], []).get_linewidth(),
        palette=[probe.get_color() for probe in probes],
        family=tuple(label.get_fontfamily()),
        ground=ground,
        ink=ink,
        grey=ink,
        accent=ink,
    )


def _with_style_file(style: Style, path: str) -> Style:
    from lrviz.render.figure.style_file import read_style_file

    fields = read_style_file(path)
    # The file's colour of text also stands for the kinds of text that it gives no colour.
    if "ink" in fields:
        fields.setdefault("grey", fields["ink"])
        if style.accent == style.ink:
            fields["accent"] = fields["ink"]
    if "page" in fields:
        fields.setdefault("ground", fields["page"])
    return style.resized(fields.pop("em", style.em))._replace(**fields)


@cache
def _advance(file: str, char: str) -> float:
    """In ems. Adding these up is far quicker than having matplotlib lay a text out."""
    face = get_font(file)
    if not face.get_char_index(ord(char)):
        return 1.2  # drawn from another font
    face.set_size(100, 72)
    return face.load_char(ord(char)).linearHoriAdvance / 65536 / 100
