"""Findings and errors for people: in full with their source, or in brief."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from click import style

from lrviz.errors import LrvizError
from lrviz.findings import Finding, Label
from lrviz.render import terminal
from lrviz.source import Span
from lrviz.words import format_count, make_printable, short_key, shorten

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}  # the gravest first
_MUST_STAY = "must stay: the trainer crashes without it"
_MAX_OTHER_PLACES = 3
_GUTTER_WIDTH = 8  # the line's number and its bar, and one column to spare
_MIN_CONTEXT_WIDTH = 12  # of the source around an underlined part


class _Underline(NamedTuple):
    """A marked part of a source's line."""

    span: Span
    character: str
    note: str
    colour: str


def show_error(error: LrvizError) -> None:
    """Print an error to standard error, with its source line and its remedy."""
    lines = _format_headline("error", "", error.message)
    lines += _quote_source(error.span, "red")
    lines += _format_help(error.help)
    terminal.echo(lines, err=True)


def show_warning(message: str) -> None:
    terminal.echo(_format_headline("warning", "", message), err=True)


def format_in_full(findings: Iterable[Finding], *, name_files: bool = False) -> Iterator[str]:
    """Yield the lines of each finding, with its source and remedy, and a blank line after it.

    A finding on a file as a whole has no line to show; `name_files` says which file it is on.
    """
    for group in _group_findings(findings):
        first, *others = group
        yield from _format_headline(first.severity, first.rule, first.heading or first.message)
        if first.heading:
            yield from _list_keys(group)
        else:
            is_note_on_file = first.severity == "note" and not first.key
            is_quoted = bool(first.span.source.text) and not is_note_on_file
            if is_quoted:
                yield from _quote_source(first.span, _COLOURS[first.severity], first.related)
            elif name_files and first.file:
                yield _format_arrow(first.span)
            yield from _format_help(first.help)
            if is_quoted or name_files:
                yield from _list_other_places(others)
        yield ""


def format_briefly(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield a few lines for each finding: its message, its place and its remedy, but no source."""
    for group in _group_findings(findings):
        first = group[0]
        yield from _format_headline(first.severity, first.rule, _summarise_group(group))
        if not first.heading and first.severity != "note":
            yield from _format_help(first.help, prefix="  help: ")


def _summarise_group(group: Sequence[Finding]) -> str:
    """Say in one sentence what alike findings are about: their heading and keys, or the message."""
    first = group[0]
    if first.heading:
        names = []
        for finding in group:
            name = _name_key(finding)
            names.append(f"{name} ({_MUST_STAY})" if finding.removable is False else name)
        return f"{first.heading}: {', '.join(dict.fromkeys(names))}"
    if not first.key:
        return first.message
    place = first.file if first.span.source.is_override else f"{first.file}:{first.line}"
    return f"{first.message} ({place})"


def _group_findings(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings that would print the same text, and sort the gravest groups first.

    Minor findings are grouped by the heading that they share, and come last in their severity.
    """
    # A base that a config includes twice has each of its findings under two keys.
    distinct = {(item.file, item.span.start, item.message): item for item in findings}
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in distinct.values():
        texts: tuple[str, ...] = (finding.key, finding.message, finding.help)
        if finding.heading:
            texts = (finding.heading,)
        groups.setdefault((finding.severity, finding.rule, *texts), []).append(finding)
    severities = list(_COLOURS)

    def rank(group: list[Finding]) -> tuple[int, bool]:
        return severities.index(group[0].severity), bool(group[0].heading)

    return sorted(groups.values(), key=rank)


def _format_headline(severity: str, rule: str, message: str) -> list[str]:
    """Return the wrapped lines of "severity[rule]: message". The rule may be empty."""
    tag = f"{severity}[{rule}]" if rule else severity
    return terminal.wrap_after_tag(f"{tag}: ", message, fg=_COLOURS[severity], bold=True)


def _format_help(remedy: str, prefix: str = "     = help: ") -> list[str]:
    """Return the wrapped lines of a remedy after its green prefix, or none for an empty remedy."""
    if not remedy:
        return []
    return terminal.wrap_after_tag(prefix, remedy, " " * len(prefix), fg="green")


def _quote_source(span: Span | None, colour: str, related: Label | None = None) -> Iterator[str]:
    """Yield a span's place and its line, underlined in `colour`, and those of a related place."""
    if span is None or not span.source.text:
        return
    underlines = [_Underline(span, character="^", note="", colour=colour)]
    if related:
        underlines.append(_Underline(related.span, character="-", note=related.text, colour="blue"))
        if related.span.source is span.source:
            underlines.sort(key=lambda underline: underline.span.start)
    yield _format_arrow(span)
    for underline in underlines:
        if underline.span.source is not span.source:
            yield _format_arrow(underline.span)
        before, marked, after = _cut_line(underline.span, terminal.measure_width() - _GUTTER_WIDTH)
        yield _format_gutter(underline.span.line) + before + marked + after
        if marked:
            indent = " " * terminal.count_cells(before)
            marks = underline.character * terminal.count_cells(marked)
            text = f"{indent}{marks} {underline.note}".rstrip()
            yield _format_gutter("") + style(text, fg=underline.colour, bold=True)


def _format_arrow(span: Span) -> str:
    """Return the line "--> file:line:column" that says where a span is."""
    return f"{style('    -->', fg='blue')} {_format_place(span)}"


def _format_place(span: Span) -> str:
    """Return "file:line:column", or only the source's name for `--set` or an empty file."""
    has_no_lines = span.source.is_override or not span.source.text
    return make_printable(span.source.name if has_no_lines else str(span))


def _format_gutter(line_number: int | str) -> str:
    """Return the blue "  12 | " that stands before a line of source. The number may be ""."""
    return style(f"{line_number:>4} | ", fg="blue")


def _cut_line(span: Span, width: int) -> tuple[str, str, str]:
    """Return the text before, in and after a span on its first line, cut to `width` together."""
    text = span.source.text
    line = span.source.line(span.line)
    # Only slices of the line are copied, since it may be megabytes long.
    last_two = text[max(line.start, line.end - 2) : line.end]
    line_stop = line.end - len(last_two) + len(last_two.rstrip("\r\n"))
    span_stop = min(span.end, line_stop)

    before = make_printable(text[max(line.start, span.start - width) : span.start])
    marked = make_printable(text[span.start : min(span_stop, span.start + width)])
    after = make_printable(text[span_stop : min(line_stop, span_stop + width)])
    marked = shorten(marked, width - _MIN_CONTEXT_WIDTH)
    if len(before) + len(marked) >= width:
        kept = width - len(marked) - 2  # leaves a column for "…" at each end
        before = "…" + before[-kept:]
    after = shorten(after, max(1, width - len(before) - len(marked)))
    return before, marked, after


def _list_keys(group: Sequence[Finding]) -> Iterator[str]:
    """Yield the place of minor findings that share a heading, and then a line for each key."""
    by_name: dict[str, list[Finding]] = {}
    for finding in group:
        by_name.setdefault(_name_key(finding), []).append(finding)
    named_file = group[0].file
    other_file_count = len({finding.file for finding in group}) - 1
    yield _format_arrow(group[0].span)
    if other_file_count:
        more_files = format_count(other_file_count, "more file")
        yield f"        and {more_files}; --format json lists every place"

    name_width = max(map(len, by_name))
    for name, findings in by_name.items():
        first = findings[0]
        remarks = []
        if other_file_count:
            remarks.append(format_count(len({finding.file for finding in findings}), "file"))
        if first.removable is False:
            remarks.append(_MUST_STAY)
        line_number = first.line if first.file == named_file else ""
        if not line_number:
            remarks.append(make_printable(f"{os.path.basename(first.file)}:{first.line}"))
        yield f"{_format_gutter(line_number)}{name:{name_width}}  {'; '.join(remarks)}".rstrip()


def _name_key(finding: Finding) -> str:
    """Return the last part of a finding's dotted key, made short and safe to print."""
    return shorten(make_printable(short_key(finding.key)))


def _list_other_places(others: Sequence[Finding]) -> Iterator[str]:
    """Yield an "also" line for the first few of a finding's repeats, and a count of the rest."""
    for finding in others[:_MAX_OTHER_PLACES]:
        yield f"     = also: {_format_place(finding.span)}"
    if rest := others[_MAX_OTHER_PLACES:]:
        yield f"     = also: {format_count(len(rest), 'more place')}; --format json lists them all"
