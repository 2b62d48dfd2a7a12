"""A figure of lrviz's own: the heading and the panels, laid out for its final size."""

import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from lrviz.errors import LrvizError
from lrviz.render.figure.heading import ArtistBlock, Heading
from lrviz.render.figure.library import NO_LATEX, override_settings, use_matplotlib
from lrviz.render.figure.style import POINTS_PER_INCH, Style, StyledText
from lrviz.render.look import Look

# Heights and widths, in ems.
_STRIP_HEIGHT = 2.3  # of a panel that holds only one constant
_MIN_LOWER_PANEL_HEIGHT = 3.4
_MIN_FIRST_PANEL_HEIGHT = 4.5
_TOP_AXIS_HEIGHT = 3.2
_BOTTOM_AXIS_HEIGHT = 3.1
_MIN_SPARE_HEIGHT_FOR_TOP_AXIS = 9 + _TOP_AXIS_HEIGHT
_MIN_PAGE_WIDTH = 15
_WIDE_PAGE_WIDTH = 45

_LOWER_PANEL_SHARE = 0.3  # a further panel's height, against the first's
_MAX_PIXELS = 6000
# matplotlib reads these only from its global settings.
_SETTINGS_BY_FORMAT: dict[str, dict[Any, Any]] = {
    "png": {"text.hinting": "no_hinting"},  # at this resolution it only costs time
    "pdf": {"pdf.fonttype": 42, "pdf.use14corefonts": False},  # publishers refuse Type 3 fonts
    "svg": {"svg.fonttype": "none", "svg.hashsalt": "lrviz"},  # text stays text
    "eps": {"ps.fonttype": 42},
}


class Page(Figure):
    """A figure that is saved as it was laid out, whatever the caller's matplotlib settings."""

    resolution = 150.0  # dots per inch of a saved picture

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save like matplotlib's `savefig`, with lrviz's defaults for size, fonts and colour."""
        file_format = options.get("format") or str(fname).rpartition(".")[2].lower()
        # A PdfPages embeds its fonts later, under the caller's settings, and the text must match.
        is_pdf_pages = hasattr(fname, "savefig")
        settings = {} if is_pdf_pages else _SETTINGS_BY_FORMAT.get(file_format, {})
        defaults: dict[str, Any] = {
            "dpi": self.resolution,
            "bbox_inches": False,
            "facecolor": "auto",
        }
        with use_matplotlib(), override_settings(settings | NO_LATEX):
            super().savefig(fname, **defaults | options)

    def _repr_png_(self) -> bytes:
        """Render a PNG, so that a notebook shows the page even if pyplot was never imported."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=self.resolution * 2 / 3)
        return picture.getvalue()


class PanelNeeds(NamedTuple):
    """What the panels ask of the page."""

    is_strip: Sequence[bool]  # for each panel, whether it holds only one constant
    list_tick_labels: Callable[[Sequence[float]], list[str]]  # on their left, given their heights
    wants_top_axis: bool


class PageLayout(NamedTuple):
    panels: list[Axes]  # from top to bottom
    style: Style  # its font may be smaller than the one asked for
    has_top_axis: bool


class _Margins(NamedTuple):
    """The white space on a page, in ems."""

    edge: float  # around everything
    between_panels: float
    right: float  # of the panels
    indent: float  # of the heading, and the least of the panels

    @property
    def bottom(self) -> float:
        """The distance from the last panel to the page's lower edge."""
        return self.edge + _BOTTOM_AXIS_HEIGHT

    def sum_heights(self, panel_count: int) -> float:
        """Add up the space below, between and above the panels, without the heading."""
        return self.bottom + self.between_panels * (panel_count - 1) + self.edge + 0.5


_WIDE_MARGINS = _Margins(edge=1.1, between_panels=1.0, right=2.2, indent=6.85)
_TIGHT_MARGINS = _Margins(edge=0.3, between_panels=0.6, right=1.4, indent=0.3)


class _PageGeometry(NamedTuple):
    """What fills a page from top to bottom. All lengths are in ems."""

    width: float
    margins: _Margins
    heading: ArtistBlock
    has_top_axis: bool
    panel_heights: list[float]

    @property
    def height(self) -> float:
        """The height of the whole page."""
        white_space = self.margins.sum_heights(len(self.panel_heights))
        top_axis = _TOP_AXIS_HEIGHT if self.has_top_axis else 0
        return white_space + self.heading.height + top_axis + sum(self.panel_heights)


def lay_out_page(heading: Heading, needs: PanelNeeds, look: Look, style: Style) -> PageLayout:
    """Make a page with the heading and empty panels.

    Without `--size` the page is as high as its contents. With it, the heading is shortened first,
    and then the font shrinks.
    """
    if look.size:
        while (geometry := _fit_to_size(heading, needs, look.title, look.size, style)) is None:
            style = _shrink_font(style)
    else:
        geometry = _fit_to_contents(heading, needs, look.title, style)

    margins = geometry.margins
    tick_labels = needs.list_tick_labels(geometry.panel_heights)
    widest_label = max((style.measure_width(StyledText(text)) for text in tick_labels), default=0)
    panels_left = max(margins.indent, margins.edge + 2.1 + widest_label)  # 2.1 for the axis's name
    # Where it can, the heading starts where the panels do.
    is_aligned = geometry.heading.width <= geometry.width - panels_left - margins.edge
    heading_left = panels_left if is_aligned else margins.indent

    ems_per_inch = POINTS_PER_INCH / style.em
    size_inches = look.size or (style.page.width_inches, round(geometry.height / ems_per_inch, 2))
    page = Page(figsize=size_inches, dpi=100, facecolor=style.colours.page)
    page.set_layout_engine("none")
    page.resolution = min(style.page.dpi, _MAX_PIXELS / max(size_inches))
    FigureCanvasAgg(page)
    _add_heading(page, geometry, heading_left)
    panels = _add_panels(page, geometry, panels_left, style)
    return PageLayout(panels, style, geometry.has_top_axis)


def _shrink_font(style: Style) -> Style:
    """Copy the style with an 8% smaller font. At the smallest legible size, the copy is equal."""
    return style.with_font_size(style.em * 0.92)


def _choose_margins(style: Style, width_ems: float) -> _Margins:
    is_wide = style.is_detailed and width_ems > _WIDE_PAGE_WIDTH
    return _WIDE_MARGINS if is_wide else _TIGHT_MARGINS


def _size_lower_panels(needs: PanelNeeds, first_height: float) -> list[float]:
    """Return the heights, in ems, of the panels below a first one of this height."""
    full_height = max(_MIN_LOWER_PANEL_HEIGHT, _LOWER_PANEL_SHARE * first_height)
    return [_STRIP_HEIGHT if is_strip else full_height for is_strip in needs.is_strip[1:]]


def _fit_to_contents(
    heading: Heading, needs: PanelNeeds, user_title: str | None, style: Style
) -> _PageGeometry:
    """Plan a page of the style's own width, which is high enough for the whole heading."""
    ems_per_inch = POINTS_PER_INCH / style.em
    width = style.page.width_inches * ems_per_inch
    margins = _choose_margins(style, width)
    layouts = heading.propose_layouts(user_title, style, width - margins.indent - margins.edge)
    first_height = style.page.first_panel_height_inches * ems_per_inch
    return _PageGeometry(
        width=width,
        margins=margins,
        heading=next(layouts),
        has_top_axis=needs.wants_top_axis,
        panel_heights=[first_height, *_size_lower_panels(needs, first_height)],
    )


def _fit_to_size(
    heading: Heading,
    needs: PanelNeeds,
    user_title: str | None,
    size_inches: tuple[float, float],
    style: Style,
) -> _PageGeometry | None:
    """Share out a page of a given size between the heading and the panels.

    Return None if the heading takes too much and the font can still shrink. Raise an error that
    names a size that would do if the panels have no room even so.
    """
    width_inches, height_inches = size_inches
    ems_per_inch = POINTS_PER_INCH / style.em
    width = width_inches * ems_per_inch
    margins = _choose_margins(style, width)
    free_height = height_inches * ems_per_inch - margins.sum_heights(len(needs.is_strip))
    min_lower_height = sum(_size_lower_panels(needs, first_height=0))
    heading_room = free_height - min_lower_height - _MIN_FIRST_PANEL_HEIGHT

    layouts = heading.propose_layouts(user_title, style, width - margins.indent - margins.edge)
    block = _pick_first_fitting(layouts, max_height=min(heading_room, free_height * 0.45))
    if block.height > heading_room * 0.7 and _shrink_font(style) != style:
        return None
    if block.height > heading_room or width < _MIN_PAGE_WIDTH:
        missing_inches = (block.height - heading_room) / ems_per_inch
        needed_width = max(width_inches, _MIN_PAGE_WIDTH / ems_per_inch)
        needed_height = max(height_inches, height_inches + missing_inches)
        size = "x".join(f"{math.ceil(side * 10) / 10:g}" for side in (needed_width, needed_height))
        raise LrvizError("--size leaves no room for the curves", f"try --size {size}")

    spare_height = heading_room - block.height
    has_top_axis = needs.wants_top_axis and spare_height > _MIN_SPARE_HEIGHT_FOR_TOP_AXIS
    free_height -= block.height + (_TOP_AXIS_HEIGHT if has_top_axis else 0)
    lower_shares = sum(_LOWER_PANEL_SHARE for is_strip in needs.is_strip[1:] if not is_strip)
    lower_heights = _size_lower_panels(needs, first_height=free_height / (1 + lower_shares))
    return _PageGeometry(
        width=width,
        margins=margins,
        heading=block,
        has_top_axis=has_top_axis,
        panel_heights=[free_height - sum(lower_heights), *lower_heights],
    )


def _pick_first_fitting(blocks: Iterable[ArtistBlock], max_height: float) -> ArtistBlock:
    """Return the first block that is low enough, or else the last. There is at least one."""
    for block in blocks:
        if block.height <= max_height:
            break
    return block


def _add_heading(page: Page, geometry: _PageGeometry, left_ems: float) -> None:
    """Put the heading's artists at the top of the page, `left_ems` from its left edge."""
    # The heading counts ems downwards, and a figure counts fractions of itself upwards.
    to_fractions = Affine2D().translate(left_ems, geometry.margins.edge)
    to_fractions = to_fractions.scale(1 / geometry.width, -1 / geometry.height).translate(0, 1)
    for artist in geometry.heading.artists:
        artist.set_transform(to_fractions + page.transFigure)
        page.add_artist(artist)


def _add_panels(page: Page, geometry: _PageGeometry, left_ems: float, style: Style) -> list[Axes]:
    """Add empty panels that share their x axis, and return them from top to bottom."""
    margins = geometry.margins
    heights = geometry.panel_heights
    width = geometry.width - left_ems - margins.right
    top = margins.bottom + sum(heights) + margins.between_panels * (len(heights) - 1)
    panels: list[Axes] = []
    for height in heights:
        box = (
            left_ems / geometry.width,
            (top - height) / geometry.height,
            width / geometry.width,
            height / geometry.height,
        )
        panel = page.add_axes(box, sharex=panels[0] if panels else None, autoscale_on=False)
        style_axes(panel, style)
        panel.set_title("", y=1)  # or matplotlib measures every tick, to place no title
        panel.yaxis.set_label_coords((margins.edge + 1.1 - left_ems) / width, 0.5)
        panels.append(panel)
        top -= height + margins.between_panels
    for panel in panels[:-1]:
        panel.tick_params(axis="x", bottom=False, labelbottom=False)
    panels[-1].xaxis.set_label_coords(0.5, -1.85 / heights[-1])
    return panels


def style_axes(axes: Axes, style: Style, tick_label_ems: float = 0.9) -> None:
    """Set the look of the ticks, grid, frame and labels, so that no matplotlibrc changes it."""
    colours = style.colours
    line_width = style.em * 0.08
    axes.set(facecolor=colours.panel, axisbelow=True)
    axes.tick_params(
        which="both",
        direction="out",
        length=style.em * 0.35,
        pad=style.em * 0.35,
        width=line_width,
        color=colours.faint,
        labelcolor=colours.muted,
        labelsize=style.to_font_points(tick_label_ems),
        labelfontfamily=style.font_family,
        top=False,
        right=False,
    )
    axes.tick_params(axis="x", gridOn=False)
    axes.grid(axis="y", color=colours.grid, linewidth=line_width * 0.9, linestyle="-")
    axes.spines[:].set(color=colours.faint, linewidth=line_width, visible=True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(**style.make_text_properties(StyledText("", colours.text, size=1)))
