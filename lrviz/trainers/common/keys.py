"""Reads the keys that a run uses, and notes each that the trainer would stumble over.

A read gives the value that the author plainly meant. Where that is not plain it gives NaN or None,
and the key blocks the simulation unless it was read with `needed=False`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Node, Unknown

AT_START = "at start"


class Flaw(Enum):
    MISSING = auto()
    TEXT = auto()  # a number that YAML took for text
    TYPE = auto()
    NOT_FINITE = auto()
    UNKNOWN = auto()  # only running the config would tell


class Fault(NamedTuple):
    key: str
    flaw: Flaw
    expected: str
    when: str  # when the trainer dies of it
    meant: Any = None


class Keys:
    def __init__(self, root: Node):
        self.root = root
        self.used: list[str] = []
        self.switches: list[str] = []
        self.faults: list[Fault] = []
        self.blocking: list[str] = []
        self.options: dict[str, str] = {}  # the run option that stands in for a key

    def number(
        self,
        key: str,
        default: float | None = None,
        *,
        needed: bool = True,
        when: str = AT_START,
        accepts_text: bool = False,
    ) -> float:
        def convert(value: Any) -> tuple[Any, Flaw | None]:
            meant, flaw = _number(value)
            return meant, None if accepts_text and flaw is Flaw.TEXT else flaw

        value = self.read(key, "a number", convert, default, needed=needed, when=when)
        return math.nan if value is None else float(value)

    def integer(self, key: str, default: int | None = None, *, needed: bool = True) -> int | None:
        value: int | None = self.read(key, "a whole number", _integer, default, needed=needed)
        return value

    def numbers(
        self, key: str, length: int | None = None, *, needed: bool = True
    ) -> list[float] | None:
        def convert(value: Any) -> tuple[Any, Flaw | None]:
            if not isinstance(value, list) or length not in (None, len(value)):
                return None, Flaw.TYPE
            items = [_number(item) for item in value]
            unclear = [flaw for meant, flaw in items if meant is None]
            if unclear:
                return None, unclear[0]
            return [meant for meant, _ in items], next((flaw for _, flaw in items if flaw), None)

        expected = f"a list of {length} numbers" if length else "a list of numbers"
        value: list[float] | None = self.read(key, expected, convert, needed=needed)
        return value

    def switch(self, key: str, default: bool | None = None) -> bool:
        """Python's truth of the value, which is how trainers test a switch."""
        self.switches.append(key)
        return bool(self.read(key, "true or false", as_is, default, needed=False))

    def read(
        self,
        key: str,
        expected: str,
        convert: Callable[[Any], tuple[Any, Flaw | None]],
        default: Any = None,
        *,
        needed: bool = True,
        when: str = AT_START,
    ) -> Any:
        """`convert` gives the meant value, or None, and the flaw. No default means required."""
        self.used.append(key)
        node = self.root.find(key)
        if node is None:
            meant, flaw = default, Flaw.MISSING if default is None else None
        elif isinstance(node.value, Unknown):
            meant, flaw = None, Flaw.UNKNOWN
        else:
            meant, flaw = convert(node.plain())
        if flaw:
            self.faults.append(Fault(key, flaw, expected, when, meant))
            if meant is None and needed:
                self.blocking.append(key)
        return meant


def as_is(value: Any) -> tuple[Any, Flaw | None]:
    return value, None


def as_text(value: Any) -> tuple[Any, Flaw | None]:
    return (value, None) if isinstance(value, str) else (None, Flaw.TYPE)


def as_number(value: Any) -> float | None:
    """The finite number that a value is or spells."""
    meant: float | None = _number(value)[0]
    return meant


def _number(value: Any) -> tuple[Any, Flaw | None]:
    if isinstance(value, Unknown):
        return None, Flaw.UNKNOWN
    try:
        meant = float(value)
    except (TypeError, ValueError):
        return None, Flaw.TYPE
    except OverflowError:
        return None, Flaw.NOT_FINITE
    if not abs(meant) <= limits.ITERATIONS:
        return None, Flaw.TYPE if isinstance(value, str) else Flaw.NOT_FINITE
    return meant, Flaw.TEXT if isinstance(value, str) else None


def _integer(value: Any) -> tuple[Any, Flaw | None]:
    meant, flaw = _number(value)
    if meant is None or not meant.is_integer():
        return None, Flaw.TYPE
    return int(meant), Flaw.TYPE if isinstance(value, float) else flaw
