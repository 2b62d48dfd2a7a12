"""What stands above the panels: the title, the arithmetic, any warnings and the legend."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from lrviz.findings import Finding
from lrviz.render.figure.style import AMBER, LineProperties, Style, StyledText
from lrviz.runs import Run
from lrviz.words import make_printable

_MAX_WARNINGS = 4
_REMARK_SIZE_EMS = 0.95
_LINE_SAMPLE_EMS = 2.3  # the piece of line that stands before a name in the legend
_COLUMN_GAP_EMS = 1.4


class LegendEntry(NamedTuple):
    name: str
    line: LineProperties | None  # None where there is no line to be seen

    @property
    def label(self) -> str:
        """The name for matplotlib's legend, which skips a label that starts with an underscore."""
        return re.sub("^_", "\N{ZERO WIDTH SPACE}_", make_printable(self.name))


class ArtistBlock(NamedTuple):
    """Artists and the size that they fill. All is in ems from the top left corner, downwards."""

    artists: list[Artist]
    width: float
    height: float


class Heading(NamedTuple):
    """The words above the panels, before they are laid out."""

    name: str  # of the run; it is shortened where the title is too long
    trainer: str = ""  # follows the name, and is never shortened
    mode: str = ""  # ends the title, if there is room
    remarks: Sequence[str] = ()
    warnings: Sequence[str] = ()
    legend: Sequence[LegendEntry] = ()

    def propose_layouts(
        self, user_title: str | None, style: Style, width_ems: float
    ) -> Iterator[ArtistBlock]:
        """Yield the whole heading, and then ever shorter ones for a page that is too low.

        `user_title` replaces the default title unless it is None.
        """
        title_size = 1.3 if style.is_detailed else 1.1
        title = StyledText(make_printable(user_title or ""), style.colours.text, title_size, "bold")
        title_rows = _wrap_text(title, style, width_ems, max_rows=3)
        if user_title is None and style.has_title:
            title_rows = [self._make_default_title(title, style, width_ems)]
        if not style.is_detailed:
            yield self._stack_above_legend(title_rows, style, width_ems)
            return

        remarks = [_style_remark(text, style.colours.muted) for text in self.remarks]
        warnings = [_style_remark(text, AMBER) for text in _limit_warnings(self.warnings)]
        choices = ((remarks + warnings, 3), (warnings, 3), (warnings, 1), (warnings[:1], 1))
        for sentences, max_rows_each in choices:
            rows = list(title_rows)
            for sentence in sentences:
                rows += _wrap_text(sentence, style, width_ems, max_rows_each)
            yield self._stack_above_legend(rows, style, width_ems)

    def _make_default_title(self, font: StyledText, style: Style, width_ems: float) -> StyledText:
        """Make the title "name · trainer, mode" in the font and colour of `font`.

        If that is too wide, drop the mode, and then shorten the name.
        """
        name = make_printable(self.name)
        trainer = f" · {self.trainer}" if self.trainer else ""
        full_title = font._replace(text=f"{name}{trainer}, {make_printable(self.mode)}")
        if self.mode and style.measure_width(full_title) <= width_ems:
            return full_title
        name_width = width_ems - style.measure_width(font._replace(text=trainer))
        short_name = _shorten_to_fit(font._replace(text=name), style, name_width)
        return font._replace(text=short_name.text + trainer)

    def _stack_above_legend(
        self, rows: Sequence[StyledText], style: Style, width_ems: float
    ) -> ArtistBlock:
        """Place rows of text one below the other, and the legend, if there is one, below them."""
        line_spacing = 1.3 if style.is_detailed else 1.1
        artists: list[Artist] = []
        height = 0.0
        for row in rows:
            row_height = style.measure_line_height(row) * line_spacing
            baseline = height + row_height * 0.65
            artists.append(style.make_text(row, 0, baseline))
            height += row_height
        width = max(map(style.measure_width, rows), default=0)
        if not self.legend:
            return ArtistBlock(artists, width, height)
        legend = _lay_out_legend(self.legend, style, width_ems, top=height + 0.1)
        return ArtistBlock(
            artists=artists + legend.artists,
            width=max(width, legend.width),
            height=height + legend.height + 0.2,
        )


def list_warnings(run: Run) -> list[str]:
    """List the sentences that a run's figure warns with, the most serious first.

    The run's reservations cover its errors and uncertainties, so those are not repeated.
    """
    uncertainties = run.plan.uncertainties if run.plan else ()
    covered_rules = {uncertainty.rule for uncertainty in uncertainties}
    other_warnings = [
        finding
        for finding in run.findings
        if finding.severity == "warning" and finding.rule not in covered_rules
    ]
    return [*run.reservations(minor=False), *describe_curve_findings(other_warnings)]


def describe_curve_findings(findings: Iterable[Finding]) -> list[str]:
    """Write a sentence for each finding that is about the curve, without repeats."""
    sentences = [
        f"{finding.severity.title()}: {finding.message}."
        for finding in findings
        if finding.on_curve
    ]
    return list(dict.fromkeys(sentences))


def _limit_warnings(warnings: Sequence[str]) -> Sequence[str]:
    """Return the warnings, with the last ones replaced by their count if there are too many."""
    if len(warnings) <= _MAX_WARNINGS:
        return warnings
    shown = warnings[: _MAX_WARNINGS - 1]
    return [*shown, f"And {len(warnings) - len(shown)} more: see the summary."]


def _style_remark(text: str, colour: str) -> StyledText:
    return StyledText(make_printable(text), colour, _REMARK_SIZE_EMS)


def _lay_out_legend(
    entries: Sequence[LegendEntry], style: Style, width_ems: float, top: float
) -> ArtistBlock:
    """Place the entries in as few rows as fit the width, starting `top` ems down the heading."""
    indents = [_LINE_SAMPLE_EMS + 0.5 if entry.line else 0 for entry in entries]
    names = []
    entry_widths = []
    for entry, indent in zip(entries, indents, strict=True):
        full_name = StyledText(make_printable(entry.name), style.colours.text)
        name = _shorten_to_fit(full_name, style, width_ems - indent)
        names.append(name)
        entry_widths.append(style.measure_width(name) + indent + _COLUMN_GAP_EMS)

    for row_count in range(1, len(entries) + 1):
        column_count = math.ceil(len(entries) / row_count)
        column_widths = [max(entry_widths[column::column_count]) for column in range(column_count)]
        column_edges = [0, *accumulate(column_widths)]
        legend_width = column_edges[-1] - _COLUMN_GAP_EMS
        if legend_width <= width_ems:
            break

    row_height = style.measure_line_height(names[0]) * (1.4 if style.is_detailed else 1.15)
    artists: list[Artist] = []
    for index, entry in enumerate(entries):
        row, column = divmod(index, column_count)
        left = column_edges[column]
        middle = top + (row + 0.5) * row_height
        artists.append(style.make_text(names[index], left + indents[index], middle + 0.3))
        if entry.line:
            artists.append(_make_line_sample(entry.line, style, left, middle))
    return ArtistBlock(artists, legend_width, row_count * row_height)


def _make_line_sample(line: LineProperties, style: Style, left: float, y: float) -> Line2D:
    """Make the short piece of a line that a legend shows, with any marker in its middle."""
    x = [left, left + _LINE_SAMPLE_EMS / 2, left + _LINE_SAMPLE_EMS]
    sample = Line2D(x, [y, y, y], linewidth=style.line_width)
    sample.set(**line | {"markevery": [1], "solid_capstyle": "butt"})
    return sample


def _wrap_text(
    styled: StyledText, style: Style, width_ems: float, max_rows: int
) -> list[StyledText]:
    """Break a text between words into rows of this width. What is left over becomes "…"."""
    rows: list[StyledText] = []
    words = styled.text.split()
    while words:
        remainder = styled._replace(text=" ".join(words))
        is_last_row = len(rows) + 1 == max_rows
        if is_last_row or style.measure_width(remainder) <= width_ems:
            rows.append(_shorten_to_fit(remainder, style, width_ems, front_share=1))
            break
        word_widths = (style.measure_width(styled._replace(text=f"{word} ")) for word in words)
        word_count = max(1, sum(end <= width_ems for end in accumulate(word_widths)))
        row = styled._replace(text=" ".join(words[:word_count]))
        rows.append(_shorten_to_fit(row, style, width_ems))
        words = words[word_count:]
    return rows


def _shorten_to_fit(
    styled: StyledText, style: Style, width_ems: float, front_share: float = 0.4
) -> StyledText:
    """Replace as few characters by "…" as makes the text fit the width.

    `front_share` of the characters that stay come before the "…", so 1 cuts off the end.
    """
    text = styled.text

    def keep_characters(count: int) -> StyledText:
        front = round(count * front_share)
        back = count - front
        return styled._replace(text=f"{text[:front]}…{text[len(text) - back :]}")

    def measure_with(count: int) -> float:
        return style.measure_width(keep_characters(count))

    if style.measure_width(styled) <= width_ems:
        return styled
    return keep_characters(bisect_left(range(1, len(text)), width_ems, key=measure_with))
