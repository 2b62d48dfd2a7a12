"""The trainer's code around a config, read as text and never run."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from lrviz.config import Node
from lrviz.config.files import read_start
from lrviz.config.folders import BULK, files_under
from lrviz.words import nearest

_COMMENT_LINE = re.compile(rb"\n[ \t]*#[^\n]*")
_WORDS_ONLY = bytes(c if chr(c).isalnum() or c == ord("_") else ord(" ") for c in range(256))


P = ParamSpec("P")
R = TypeVar("R")


class _Memory:
    def __init__(self) -> None:
        self._answers: dict[tuple[Any, ...], Any] = {}

    def once(self, look: Callable[..., R], *args: Any) -> R:
        """A look at the disk whose answer holds for many configs."""
        question = (look, *args)
        if question not in self._answers:
            self._answers[question] = look(*args)
        answer: R = self._answers[question]
        return answer


def remembered(
    find: Callable[Concatenate[Checkout, P], R],
) -> Callable[Concatenate[Checkout, P], R]:
    """Keeps what is worked out from a checkout with that checkout."""

    @wraps(find)
    def recall(checkout: Checkout, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return checkout.once(find, checkout, *args, **kwargs)

    return recall


class Checkout(_Memory):
    def __init__(self, root: Path):
        super().__init__()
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
        code = b" ".join(text for path, text in self.code.items() if path.name != without)
        return Counter(code.translate(_WORDS_ONLY).split())

    @remembered
    def code_beside(self, folder: str) -> list[bytes]:
        """The code in the top-level folders other than this one."""
        inner = ((path.relative_to(self.root).parts, code) for path, code in self.code.items())
        return [code for parts, code in inner if len(parts) > 1 and parts[0] != folder]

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
        values = {node.value for _, node in root.walk() if isinstance(node.value, str)}

        def search(node: Node, prefix: str) -> Iterator[tuple[str, str]]:
            # Class names and other data can be keys too; code looks those up by value.
            keyed_by_data = isinstance(node.value, list) or any(
                name in values or not name.isidentifier() for name in node.entries
            )
            for name, child in node.entries.items():
                if keyed_by_data or self.names(name, without):
                    if isinstance(child.value, dict | list):
                        yield from search(child, f"{prefix}{name}.")
                else:
                    meant = self.resembling(name)
                    # A look-alike that the section has as well is another key, not this one.
                    meant = "" if meant in node.entries else meant and prefix + meant
                    yield prefix + name, meant

        return search(root, "")

    @remembered
    def resembling(self, name: str) -> str:
        """The upper-case word in the code that `name` is probably a typo of."""
        alike = (w.decode("latin-1") for w in self.words("") if abs(len(w) - len(name)) < 2)
        return nearest(name, (word for word in alike if word.isupper() and word != name))


def without_comments(code: str) -> str:
    return re.sub(r"#.*", "", code)


def _content(path: Path) -> bytes:
    try:
        return read_start(path)
    except OSError:
        return b""


class Checkouts(_Memory):
    """Those that one call has come across, so that each is read once."""

    def __init__(self) -> None:
        super().__init__()
        self.at = cache(Checkout)

    def above(self, config: Path | None) -> tuple[Path, ...]:
        if config is None or os.path.islink(config):
            return folders_above(config)
        return self.once(_up_from, os.path.dirname(config))

    def around(self, config: Path | None, is_root: Callable[[Path], bool]) -> Checkout | None:
        """The nearest folder above a config, or above a link's target, that holds the trainer."""
        root = self.once(_nearest, self.above(config), is_root)
        return self.at(root) if root else None


def _nearest(folders: tuple[Path, ...], is_root: Callable[[Path], bool]) -> Path | None:
    return next(filter(is_root, folders), None)


def folders_above(config: Path | None) -> tuple[Path, ...]:
    if config is None:
        return ()
    homes = (os.path.dirname(config), os.path.dirname(os.path.realpath(config)))
    return tuple(dict.fromkeys(folder for home in homes for folder in _up_from(home)))


def _up_from(folder: str) -> tuple[Path, ...]:
    spellings = (Path(os.path.abspath(folder)), Path(os.path.realpath(folder)))
    return tuple(dict.fromkeys(each for path in spellings for each in (path, *path.parents)))
