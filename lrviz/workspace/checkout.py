"""The trainer's code around a config, read as text and never run."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from lrviz.config import Node, read_source
from lrviz.config.files import read_start
from lrviz.config.folders import BULK, files_under
from lrviz.words import find_intended_name
from lrviz.workspace.folders import find_folder_above
from lrviz.workspace.memory import remembered

_COMMENT_LINE = re.compile(rb"\n[ \t]*#[^\n]*")
_MOST_TYPOS = 6
_WORDS_ONLY = bytes(c if chr(c).isalnum() or c == ord("_") else ord(" ") for c in range(256))


class Checkout:
    """A folder of code. Get one from `checkout_at`, so that its files are read once."""

    def __init__(self, root: Path):
        self.root = root

    def text(self, name: str) -> str:
        return _content(self.root / name).decode(errors="replace")

    @remembered
    def uncommented(self, name: str) -> str:
        return without_comments(self.text(name))

    @cached_property
    def code(self) -> dict[Path, bytes]:
        """Every Python file, without the lines that are commented out."""
        paths = files_under(self.root, (".py",), skip_top=BULK)
        return {path: _COMMENT_LINE.sub(b"\n", b"\n" + _content(path)) for path in paths}

    @remembered
    def words(self, without: str) -> Counter[bytes]:
        """How often each word occurs in the code, leaving out files named `without`."""
        counts = Counter[bytes]()
        # File by file, since one list of all the words would take many megabytes.
        for path, code in self.code.items():
            if path.name != without:
                counts.update(code.translate(_WORDS_ONLY).split())
        return counts

    @remembered
    def code_beside(self, folder: str) -> list[bytes]:
        """The code in the top-level folders other than this one."""
        inner = ((path.relative_to(self.root).parts, code) for path, code in self.code.items())
        return [code for parts, code in inner if len(parts) > 1 and parts[0] != folder]

    @remembered
    def names(self, name: str, without: str = "") -> bool:
        """Whether code could read a key: by its name, or by a prefix and an index."""
        words = self.words(without)
        return any(
            spelling.encode(errors="replace") in words
            for spelling in (name, name.rstrip("0123456789"))
        )

    def reads(self, section: str, name: str) -> bool:
        """Whether code takes this key from this section: for names as common as `lr`."""
        path = rf"{re.escape(section)}(\.|\[['\"]|\.get\(['\"]|, *['\"]){re.escape(name)}\b"
        pattern = re.compile(path.encode(errors="replace"))
        return self.names(name) and any(map(pattern.search, self.code.values()))

    def unnamed_keys(self, root: Node, without: str = "") -> Iterator[tuple[str, str]]:
        """Each key that no code names, and its look-alike. A section stands for its children."""
        values = {value for value in root.list_leaves() if isinstance(value, str)}

        def search(node: Node, prefix: str) -> Iterator[tuple[str, str]]:
            entries = node.entries
            # Class names and other data can be keys too; code looks those up by value.
            keyed_by_data = (
                isinstance(node.value, list)
                or not values.isdisjoint(entries)
                or not all(map(str.isidentifier, entries))
            )
            for name, child in entries.items():
                if keyed_by_data or self.names(name, without):
                    if _holds_keys(child):
                        yield from search(child, f"{prefix}{name}.")
                else:
                    meant = self.resembling(name)
                    # A look-alike that the section has as well is another key, not this one.
                    meant = "" if meant in entries else meant and prefix + meant
                    yield prefix + name, meant

        return search(root, "")

    @remembered
    def resembling(self, name: str) -> str:
        """The upper-case word in the code that `name` is probably a typo of."""
        # A typo changes few letters, and comparing sets is many times quicker than difflib.
        letters = set(name.upper())
        alike = (word for word in self._upper_words if abs(len(word) - len(name)) < 2)
        close = (word for word in alike if len(letters.symmetric_difference(word)) <= _MOST_TYPOS)
        return find_intended_name(name, (word for word in close if word != name))

    @cached_property
    def _upper_words(self) -> list[str]:
        return [word.decode("latin-1") for word in self.words("") if word.isupper()]


def _holds_keys(node: Node) -> bool:
    if isinstance(node.value, list):
        return any(map(_holds_keys, node.value))
    return isinstance(node.value, dict)


def without_comments(code: str) -> str:
    return re.sub(r"#.*", "", code)


def _content(path: Path) -> bytes:
    try:
        return read_start(path)
    except OSError:
        return b""


@remembered
def checkout_at(root: Path) -> Checkout:
    return Checkout(root)


def checkout_around(config: Path | None, is_root: Callable[[Path], bool]) -> Checkout | None:
    """Find the nearest folder above a config, or above a link's target, that holds the trainer."""
    root = find_folder_above(config, is_root)
    return checkout_at(root) if root else None


@remembered
def script_text(script: str) -> str:
    """Read the program that a command starts. It is empty if that is no file here."""
    return read_source(script).text if os.path.isfile(script) else ""


def script_code(script: str) -> str:
    return without_comments(script_text(script))
