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
from lrviz.config.folders import BULK, walk_files
from lrviz.words import find_intended_name
from lrviz.workspace.folders import find_folder_above
from lrviz.workspace.memory import remember

_COMMENT_LINE = re.compile(rb"\n[ \t]*#[^\n]*")
_MAX_DIFFERING_LETTERS = 6  # between a name and a typo of it
# A table for bytes.translate that turns all but letters, digits and _ into spaces.
_WORDS_ONLY = bytes(
    byte if chr(byte).isalnum() or byte == ord("_") else ord(" ") for byte in range(256)
)


class Checkout:
    """A folder of code. Get one from `checkout_at`, so that its files are read once."""

    def __init__(self, root: Path):
        self.root = root

    def text(self, name: str) -> str:
        """Read the file at this path from the checkout's root. It is "" if it cannot be read."""
        return _read_or_empty(self.root / name).decode(errors="replace")

    @cached_property
    def code(self) -> dict[Path, bytes]:
        """Every Python file, without the lines that are commented out."""
        paths = walk_files(self.root, (".py",), skip_top=BULK)
        return {path: _COMMENT_LINE.sub(b"\n", b"\n" + _read_or_empty(path)) for path in paths}

    @remember
    def words(self, without: str) -> Counter[bytes]:
        """Count how often each word occurs in the code, leaving out files named `without`."""
        counts = Counter[bytes]()
        # File by file, since one list of all the words would take many megabytes.
        for path, code in self.code.items():
            if path.name != without:
                counts.update(code.translate(_WORDS_ONLY).split())
        return counts

    @remember
    def list_code_outside(self, folder: str) -> list[bytes]:
        """List the code of each Python file in the top-level folders other than this one."""
        contents = []
        for path, code in self.code.items():
            top, *rest = path.relative_to(self.root).parts
            if rest and top != folder:
                contents.append(code)
        return contents

    @remember
    def names(self, name: str, without: str = "") -> bool:
        """Tell whether the code mentions a key, leaving out files named `without`.

        A key such as STEP2 also counts as mentioned by STEP, since code may append the number.
        """
        words = self.words(without)
        spellings = (name, name.rstrip("0123456789"))
        return any(spelling.encode(errors="replace") in words for spelling in spellings)

    def reads(self, section: str, name: str) -> bool:
        """Tell whether the code takes this key from this section: for names as common as `lr`."""
        # section.name, section["name"], section.get("name") or getattr(section, "name")
        access = rf"{re.escape(section)}(\.|\[['\"]|\.get\(['\"]|, *['\"]){re.escape(name)}\b"
        pattern = re.compile(access.encode(errors="replace"))
        return self.names(name) and any(map(pattern.search, self.code.values()))

    def unnamed_keys(self, root: Node, without: str = "") -> Iterator[tuple[str, str]]:
        """Yield each dotted key of a config that no code mentions, and the key it may be a typo of.

        The second is "" if there is none. A section that is not mentioned stands for all its
        keys. Files named `without` do not count as code.
        """
        config_texts = {value for value in root.list_leaves() if isinstance(value, str)}

        def search(node: Node, prefix: str) -> Iterator[tuple[str, str]]:
            entries = node.entries
            # Class names and other data can be keys too; code looks those up by value.
            is_keyed_by_data = (
                isinstance(node.value, list)
                or not config_texts.isdisjoint(entries)
                or not all(map(str.isidentifier, entries))
            )
            for name, child in entries.items():
                if is_keyed_by_data or self.names(name, without):
                    if _holds_keys(child):
                        yield from search(child, f"{prefix}{name}.")
                    continue
                intended = self._find_intended_word(name)
                # A look-alike that the section has as well is another key, not this one.
                is_typo = bool(intended) and intended not in entries
                yield prefix + name, prefix + intended if is_typo else ""

        return search(root, "")

    @remember
    def _find_intended_word(self, name: str) -> str:
        """Return the upper-case word in the code that `name` is probably a typo of, or ""."""
        # A typo changes few letters, and comparing sets is many times quicker than difflib.
        letters = set(name.upper())
        candidates = (
            word
            for word in self._upper_case_words
            if abs(len(word) - len(name)) < 2
            and len(letters.symmetric_difference(word)) <= _MAX_DIFFERING_LETTERS
            and word != name
        )
        return find_intended_name(name, candidates)

    @cached_property
    def _upper_case_words(self) -> list[str]:
        return [word.decode("latin-1") for word in self.words(without="") if word.isupper()]


def _holds_keys(node: Node) -> bool:
    """Tell whether a config's value is a section, or a list with a section somewhere inside."""
    if isinstance(node.value, list):
        return any(map(_holds_keys, node.value))
    return isinstance(node.value, dict)


def _read_or_empty(path: Path) -> bytes:
    """Read a file up to lrviz's limit on size, or return b"" if it cannot be read."""
    try:
        return read_start(path)
    except OSError:
        return b""


@remember
def checkout_at(root: Path) -> Checkout:
    """Return the one `Checkout` of this folder, which keeps what it has read."""
    return Checkout(root)


def find_checkout_around(config: Path | None, is_root: Callable[[Path], bool]) -> Checkout | None:
    """Find the nearest folder above a config, or above a link's target, that holds the trainer."""
    root = find_folder_above(config, is_root)
    return checkout_at(root) if root else None


@remember
def read_script_text(script: str) -> str:
    """Read the program that a command starts. It is empty if that is no file here."""
    return read_source(script).text if os.path.isfile(script) else ""
