"""Edits, as a diff or written back."""

import difflib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from click import style

from lrviz.auditor.fixes import Repair, SparedFile
from lrviz.errors import LrvizError
from lrviz.render import terminal
from lrviz.render.diagnostics import show_error
from lrviz.render.files import OwnerError, replacing
from lrviz.words import format_count, join_words, make_printable, short_key

_COLOURS = {"-": "red", "+": "green", "@": "cyan"}
_LINE = re.compile(r".*\n|.+")  # as `patch` splits them: only at \n


def show_diffs(repairs: Sequence[Repair], flags: str) -> None:
    """Print each repair as a diff, and how many edits `flags`, such as "--fix", would make."""
    for repair in repairs:
        if sys.stdout.isatty():
            terminal.echo(map(_colour_diff_line, _make_diff(repair)))
        else:
            _write_patch(_make_diff(repair))
    edits = sum(len(repair.fixed) + len(repair.pruned) for repair in repairs)
    _show_status(f"{flags} would make {format_count(edits, 'edit')}.")


def _make_diff(repair: Repair) -> Iterator[str]:
    """Yield the lines of a unified diff from a file to its repaired text, with their line ends."""
    byte_order_mark = "\ufeff" if repair.original.encoding == "utf-8-sig" else ""
    old_lines = _LINE.findall(byte_order_mark + repair.original.text)
    new_lines = _LINE.findall(byte_order_mark + repair.text)
    name = make_printable(repair.original.name)
    return difflib.unified_diff(old_lines, new_lines, name, name)


def _colour_diff_line(line: str) -> str:
    """Make a line of a diff safe for a terminal, and colour it by its first character."""
    return style(make_printable(line.rstrip("\r\n")), fg=_COLOURS.get(line[0]))


def _write_patch(diff_lines: Iterable[str]) -> None:
    """Write a diff to standard output with the file's own bytes, so that `patch` takes it."""
    patch = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in diff_lines
    )
    sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))
    sys.stdout.flush()


def write_repairs(repairs: Sequence[Repair], flags: str) -> bool:
    """Write each repaired file, and say so at once. `flags`, such as "--fix", asked for this.

    Return False if a write failed, which does not stop the others.
    """
    is_complete = True
    for repair in repairs:
        name = repair.original.name
        try:
            obstacle = repair.obstacle or _write_repair(repair)
        except LrvizError as error:
            show_error(error)
            is_complete = False
            continue
        if obstacle:
            _show_status(
                f"Did not edit {name}: {obstacle}. Add --diff to print the edits as a patch."
            )
            continue
        for verb, keys in (("Fixed", repair.fixed), ("Pruned", repair.pruned)):
            if keys:
                _show_status(f"{verb} {name}: {join_words(map(short_key, keys))}.")
    if not repairs:
        _show_status(f"{flags} changed nothing.")
    return is_complete


def _write_repair(repair: Repair) -> str:
    """Replace the file by its new text and return "", or return why it was left alone."""
    name = repair.original.name
    try:
        with replacing([name], must_keep_owner=True) as (draft,):
            draft.write(repair.encode_new_text(Path(name).read_bytes()))
    except OwnerError as error:
        return error.message
    return ""


def show_spared(files: Sequence[SparedFile]) -> None:
    """Say of each of these files why it was not edited."""
    for name, reason in files:
        _show_status(f"Did not edit {name}: {reason}.")


def _show_status(text: str) -> None:
    """Print a sentence to standard error, which keeps standard output free for a patch."""
    terminal.echo(terminal.wrap_hanging(text), err=True)
