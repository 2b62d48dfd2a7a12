"""Reads the keys that a run uses, and takes down what the trainer would stumble over.

A read gives the value that the author plainly meant. Where that is not plain it gives None, and
the key blocks the curve unless it was read with `needed=False`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, UnknownValue, with_overrides
from lrviz.findings import Label, Proposal
from lrviz.source import Span
from lrviz.trainers.common.config.facts import Fact
from lrviz.trainers.common.launch import Checkpoint, Launch
from lrviz.trainers.common.problem import AT_START, Problem
from lrviz.trainers.common.rules import kinds
from lrviz.words import quote_value, short_key


class Tree(NamedTuple):
    """A config as its trainer holds it, once it is loaded."""

    document: Document
    root: Node
    bases: Sequence[Document] = ()  # those that the trainer merges in itself
    partial: str = ""  # why keys may be absent: completes "the trainer needs KEY, which …"
    problems: Sequence[Problem] = ()
    checkpoint: Checkpoint | None = None  # one that the config itself resumes from
    has_edits: bool = False  # --set and the trainer's own overrides are in `root` already
    traits: object = None  # of the user's code, where the loading had to read that already

    def with_edits(self, launch: Launch) -> Tree:
        """Apply --set and the trainer's own overrides, unless that has been done."""
        if self.has_edits:
            return self
        root = with_overrides(self.root, {**launch.edits, **launch.overrides})
        return self._replace(root=root, has_edits=True)

    def place(self, key: str) -> Span:
        """Where a key stands or, if it is absent, the section that lacks it."""
        while key:
            if node := self.root.find(key):
                return node.place
            key = key.rpartition(".")[0]
        return Span(self.document.source, 0, 0)

    def alias_into(self, key: str) -> Span | None:
        """Find a YAML alias that would lose its anchor if a key were deleted."""
        node = self.root.find(key)
        if node is None:
            return None
        aliases = (document.alias_into(node) for document in (self.document, *self.bases))
        return next(filter(None, aliases), None)

    def label(self, key: str, text: str) -> Label | None:
        return Label(self.place(key), text) if key and self.root.find(key) else None


class Flaw(Enum):
    TEXT = auto()  # a number that YAML took for text
    TYPE = auto()
    NOT_FINITE = auto()
    UNKNOWN = auto()  # only running the config would tell


# Gives the value that was meant, or None, and what is wrong with the one that was written.
Converter = Callable[[Any], tuple[Any, Flaw | None]]


class Reader:
    """The one mutable object of a reading. It only ever adds to its three lists."""

    def __init__(self, tree: Tree):
        self.tree, self.root = tree, tree.root
        self.used: list[str] = []
        self.facts: list[Fact] = []
        self.problems: list[Problem] = list(tree.problems)

    @property
    def is_blocked(self) -> bool:
        return any(problem.blocks for problem in self.problems)

    def note(self, *facts: Fact) -> None:
        self.facts += facts

    def report(self, *problems: Problem) -> None:
        self.problems += problems

    def reject(
        self,
        key: str,
        message: str,
        remedy: str = "",
        *,
        depends_on: str = "",
        proposal: Proposal | None = None,
        blocks: bool = True,
    ) -> None:
        """A value that the trainer dies on. It blocks the curve, unless `blocks` is False."""
        self.report(
            kinds.invalid_value(
                key, message, remedy, depends_on=depends_on, proposal=proposal, blocks=blocks
            )
        )

    def report_unsupported(self, key: str, message: str, remedy: str = "") -> None:
        """Why lrviz cannot simulate a run that may well work."""
        self.report(kinds.cannot_simulate(key, message, remedy))

    def report_uncertain(
        self, key: str, message: str, remedy: str = "", *, minor: bool = False
    ) -> None:
        """Why the curve may not be the real one. A minor doubt stays off the figure."""
        self.report(kinds.uncertain_schedule(key, message, remedy, minor=minor))

    def number(
        self,
        key: str,
        default: float | None = None,
        *,
        needed: bool = True,
        when: str = AT_START,
        accepts_text: bool = False,
    ) -> float | None:
        def convert(value: Any) -> tuple[Any, Flaw | None]:
            meant, flaw = _number(value)
            return meant, None if accepts_text and flaw is Flaw.TEXT else flaw

        value = self.read(key, "a number", convert, default, needed=needed, when=when)
        return None if value is None else float(value)

    def integer(self, key: str, default: int | None = None, *, needed: bool = True) -> int | None:
        value: int | None = self.read(key, "a whole number", _integer, default, needed=needed)
        return value

    def numbers(
        self,
        key: str,
        length: int | None = None,
        default: list[float] | None = None,
        *,
        needed: bool = True,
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
        value: list[float] | None = self.read(key, expected, convert, default, needed=needed)
        return value

    def switch(self, key: str, default: bool | None = None) -> bool:
        """Python's truth of the value, which is how trainers test a switch."""
        value = self.read(key, "true or false", as_is, default, needed=False)
        if isinstance(value, str) and value and value.lower() not in ("true", "yes", "on"):
            self.report(kinds.text_switch(key, value))
        return bool(value)

    def read(
        self,
        key: str,
        expected: str,
        convert: Converter,
        default: Any = None,
        *,
        needed: bool = True,
        when: str = AT_START,
    ) -> Any:
        """No default means that the key is required. `when` the trainer dies of a bad one."""
        self.used.append(key)
        node = self.root.find(key)
        if node is None and default is None:  # an unknown section may well hold it
            section = self.root.find(key.rpartition(".")[0])
            node = section if section and isinstance(section.value, UnknownValue) else None
        if node is None:
            meant, problem = default, kinds.missing_key(key, expected) if default is None else None
        else:
            is_known = not isinstance(node.value, UnknownValue)
            meant, flaw = convert(node.plain()) if is_known else (None, Flaw.UNKNOWN)
            is_harmless = flaw is None or (flaw is Flaw.UNKNOWN and not needed)
            problem = None if is_harmless else _problem(flaw, key, node, expected, meant)
        if problem:
            if problem.crash:
                problem = problem._replace(crash=problem.crash._replace(when=when))
            self.report(problem._replace(blocks=needed and meant is None))
        return meant


def _problem(flaw: Flaw | None, key: str, node: Node, expected: str, meant: Any) -> Problem:
    if flaw is Flaw.UNKNOWN:
        message = f"{short_key(key)} cannot be known without running code"
        return kinds.cannot_simulate(key, message, f"pass --set {key}=VALUE")
    if flaw is Flaw.NOT_FINITE:
        message = f"{short_key(key)} is {quote_value(node.plain())}, which no run can train with"
        problem = kinds.invalid_value(key, message, "write a finite number of a usual size")
        return problem._replace(crash=None)  # the trainer computes with it, and learns nothing
    kind = kinds.number_as_text if flaw is Flaw.TEXT else kinds.wrong_type
    return kind(key, node, expected, meant)


def as_is(value: Any) -> tuple[Any, Flaw | None]:
    return value, None


def as_text(value: Any) -> tuple[Any, Flaw | None]:
    return (value, None) if isinstance(value, str) else (None, Flaw.TYPE)


def as_number(value: Any) -> float | None:
    """The finite number that a value is or spells."""
    meant: float | None = _number(value)[0]
    return meant


def _number(value: Any) -> tuple[Any, Flaw | None]:
    if isinstance(value, UnknownValue):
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
