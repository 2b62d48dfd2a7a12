"""Findings and errors for people: in full with their source, or in brief."""

import os
from collections.abc import Iterable, Iterator, Sequence

from click import style

from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.render import terminal
from lrviz.source import Span
from lrviz.words import format_count, make_printable, short_key, shorten

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_MUST_STAY = "has to stay: deleting it crashes the trainer"
_PLACES_LISTED = 3


def show_error(error: LrvizError) -> None:
    lines = [*_heading("error", "", error.message), *_frame(error.span, "red")]
    terminal.echo([*lines, *_help(error.help)], err=True)


def show_warning(message: str) -> None:
    terminal.echo(_heading("warning", "", message), err=True)


def in_full(findings: Iterable[Finding], *, name_files: bool = False) -> Iterator[str]:
    """Each finding with its source and remedy, and a blank line after it.

    A finding on a file as a whole has no line to show; `name_files` says which file it is on.
    """
    for group in _folded(findings):
        first = group[0]
        yield from _heading(first.severity, first.rule, first.heading or first.message)
        if first.heading:
            yield from _roll(group)
        else:
            is_framed = first.span.source.text and (first.key or first.severity != "note")
            if is_framed:
                yield from _frame(first.span, _COLOURS[first.severity], first.related)
            elif name_files and first.file:
                yield _arrow(first.span)
            yield from _help(first.help)
            if is_framed or name_files:
                yield from _elsewhere(group[1:])
        yield ""


def in_brief(findings: Iterable[Finding]) -> Iterator[str]:
    """A few lines each, without the source."""
    for group in _folded(findings):
        first = group[0]
        place = first.file if first.span.source.is_override else f"{first.file}:{first.line}"
        text = f"{first.message} ({place})" if first.key else first.message
        if first.heading:
            names = (
                f"{_name(f)} ({_MUST_STAY})" if f.removable is False else _name(f) for f in group
            )
            text = f"{first.heading}: {', '.join(dict.fromkeys(names))}"
        yield from _heading(first.severity, first.rule, text)
        if not first.heading and first.severity != "note":
            yield from _help(first.help, "  help: ")


def _folded(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings that say the same, together; the weightiest first."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    # A base that a config includes twice has each of its findings under two keys.
    for f in {(f.file, f.span.start, f.message): f for f in findings}.values():
        said = (f.heading,) if f.heading else (f.key, f.message, f.help)
        groups.setdefault((f.severity, f.rule, *said), []).append(f)
    order = list(_COLOURS)
    return sorted(groups.values(), key=lambda g: (order.index(g[0].severity), bool(g[0].heading)))


def _heading(severity: str, rule: str, message: str) -> list[str]:
    tag = f"{severity}[{rule}]" if rule else severity
    return terminal.tagged(f"{tag}: ", message, fg=_COLOURS[severity], bold=True)


def _help(text: str, lead: str = "     = help: ") -> list[str]:
    return terminal.tagged(lead, text, " " * len(lead), fg="green") if text else []


def _frame(
    span: Span | None, colour: str, related: tuple[Span, str] | None = None
) -> Iterator[str]:
    if span is None or not span.source.text:
        return
    marks = [(span, "^", "", colour)]
    if related:
        marks.append((related[0], "-", related[1], "blue"))
        if related[0].source is span.source:
            marks.sort(key=lambda mark: mark[0].start)
    yield _arrow(span)
    for at, sign, note, tint in marks:
        if at.source is not span.source:
            yield _arrow(at)
        before, marked, after = _excerpt(at, terminal.width() - 8)
        yield _gutter(at.line) + before + marked + after
        if marked:
            indent, length = terminal.cells(before), terminal.cells(marked)
            underline = f"{' ' * indent}{sign * length} {note}".rstrip()
            yield _gutter("") + style(underline, fg=tint, bold=True)


def _arrow(span: Span) -> str:
    return f"{style('    -->', fg='blue')} {_place(span)}"


def _place(span: Span) -> str:
    is_nowhere = span.source.is_override or not span.source.text
    return make_printable(span.source.name if is_nowhere else str(span))


def _gutter(line: int | str) -> str:
    return style(f"{line:>4} | ", fg="blue")


def _excerpt(span: Span, room: int) -> tuple[str, str, str]:
    """The span's first line in three parts, cut to the room around the marked one."""
    line, text = span.source.line(span.line), span.source.text
    tail = text[max(line.start, line.end - 2) : line.end]
    stop = line.end - len(tail) + len(tail.rstrip("\r\n"))
    end = min(span.end, stop)
    before = make_printable(text[max(line.start, span.start - room) : span.start])
    marked = shorten(make_printable(text[span.start : min(end, span.start + room)]), room - 12)
    after = make_printable(text[end : min(stop, end + room)])
    if len(before) + len(marked) >= room:
        before = "…" + before[len(marked) - room + 2 :]
    return before, marked, shorten(after, max(1, room - len(before) - len(marked)))


def _roll(group: Sequence[Finding]) -> Iterator[str]:
    """Minor findings, a line for each key."""
    by_name: dict[str, list[Finding]] = {}
    for finding in group:
        by_name.setdefault(_name(finding), []).append(finding)
    files = {finding.file for finding in group}
    yield _arrow(group[0].span)
    if len(files) > 1:
        yield f"        and {format_count(len(files) - 1, 'more file')}; --format json lists every place"
    column = max(map(len, by_name))
    for name, same in by_name.items():
        first = same[0]
        asides = [format_count(len({f.file for f in same}), "file")] if len(files) > 1 else []
        if first.removable is False:
            asides.append(_MUST_STAY)
        line = first.line if first.file == group[0].file else ""
        if not line:
            asides.append(make_printable(f"{os.path.basename(first.file)}:{first.line}"))
        yield (_gutter(line) + f"{name:{column}}  {'; '.join(asides)}").rstrip()


def _name(finding: Finding) -> str:
    return shorten(make_printable(short_key(finding.key)))


def _elsewhere(others: Sequence[Finding]) -> Iterator[str]:
    for finding in others[:_PLACES_LISTED]:
        yield f"     = also: {_place(finding.span)}"
    if more := others[_PLACES_LISTED:]:
        yield f"     = also: {format_count(len(more), 'more place')}; --format json lists them all"
