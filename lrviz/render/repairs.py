"""Fixes, as a diff or written back."""

from __future__ import annotations

import difflib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from click import style

from lrviz.auditor.fixes import Repair
from lrviz.render import terminal
from lrviz.render.files import replacing
from lrviz.words import count, listed, printable

_COLOURS = {"-": "red", "+": "green", "@": "cyan"}


def show_diffs(repairs: Sequence[Repair]) -> None:
    for repair in repairs:
        mark = "\ufeff" * (repair.original.encoding == "utf-8-sig")
        old, new = (re.findall(r".*\n|.+", mark + s.text) for s in (repair.original, repair.fixed))
        name = printable(repair.original.name)
        lines = list(difflib.unified_diff(old, new, name, name))
        if sys.stdout.isatty():
            terminal.echo(style(printable(x.rstrip("\r\n")), fg=_COLOURS.get(x[0])) for x in lines)
        else:  # with the file's own line ends and comments, so that `patch` takes it
            ended = (x if x[-1] == "\n" else f"{x}\n\\ No newline at end of file\n" for x in lines)
            sys.stdout.buffer.write("".join(ended).encode(errors="surrogateescape"))
            sys.stdout.flush()
    edits = sum(len(repair.keys) for repair in repairs)
    terminal.echo([f"--fix would make {count(edits, 'edit')}."], err=True)


def write_repairs(repairs: Sequence[Repair]) -> bool:
    """Whether anything was written."""
    paths = [repair.original.name for repair in repairs]
    with replacing(paths) as files:
        for repair, file in zip(repairs, files, strict=True):
            file.write(repair.encoded(Path(repair.original.name).read_bytes()))
    for repair in repairs:
        names = listed(dict.fromkeys(key.rpartition(".")[2] for key in repair.keys))
        terminal.echo(
            terminal.wrapped(f"Fixed {repair.original.name}: {names}.", "", "  "), err=True
        )
    return bool(repairs)
