"""Edits, as a diff or written back."""

import difflib
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from click import style

from lrviz.auditor.fixes import Repair, Spared
from lrviz.errors import LrvizError
from lrviz.render import terminal
from lrviz.render.diagnostics import show_error
from lrviz.render.files import OwnerError, replacing
from lrviz.words import format_count, join_words, make_printable, short_key

_COLOURS = {"-": "red", "+": "green", "@": "cyan"}


def show_diffs(repairs: Sequence[Repair], flags: str) -> None:
    for repair in repairs:
        lines = _diff(repair)
        if sys.stdout.isatty():
            terminal.echo(
                style(make_printable(x.rstrip("\r\n")), fg=_COLOURS.get(x[0])) for x in lines
            )
        else:  # with the file's own line ends and comments, so that `patch` takes it
            ended = (x if x[-1] == "\n" else f"{x}\n\\ No newline at end of file\n" for x in lines)
            sys.stdout.buffer.write("".join(ended).encode(errors="surrogateescape"))
            sys.stdout.flush()
    edits = sum(len(repair.fixed) + len(repair.pruned) for repair in repairs)
    _say(f"{flags} would make {format_count(edits, 'edit')}.")


def _diff(repair: Repair) -> Iterator[str]:
    mark = "\ufeff" if repair.original.encoding == "utf-8-sig" else ""
    old, new = (re.findall(r".*\n|.+", mark + text) for text in (repair.original.text, repair.text))
    name = make_printable(repair.original.name)
    return difflib.unified_diff(old, new, name, name)


def write_repairs(repairs: Sequence[Repair], flags: str) -> bool:
    """Write each file, and say so at once. False if a write failed; that does not stop the rest."""
    is_whole = True
    for repair in repairs:
        name = repair.original.name
        try:
            obstacle = repair.obstacle or _write(repair)
        except LrvizError as error:
            show_error(error)
            is_whole = False
            continue
        if obstacle:
            _say(f"Left {name} alone: {obstacle}. Add --diff to print the edits as a patch.")
            continue
        for verb, keys in (("Fixed", repair.fixed), ("Pruned", repair.pruned)):
            if keys:
                _say(f"{verb} {name}: {join_words(map(short_key, keys))}.")
    if not repairs:
        _say(f"{flags} changed nothing.")
    return is_whole


def _write(repair: Repair) -> str:
    """Replace the file by its new text, or give the reason why it was left alone."""
    name = repair.original.name
    try:
        with replacing([name], must_keep_owner=True) as (draft,):
            draft.write(repair.encoded(Path(name).read_bytes()))
    except OwnerError as error:
        return error.message
    return ""


def show_spared(files: Sequence[Spared]) -> None:
    for name, reason in files:
        _say(f"Left {name} alone: {reason}.")


def _say(text: str) -> None:
    terminal.echo(terminal.said(text), err=True)
