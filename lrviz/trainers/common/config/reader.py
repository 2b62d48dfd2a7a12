"""Reads the keys that a run uses, and reports the values that the trainer would fail on.

A read gives the value that the author clearly intended. Where that is unclear it gives None, and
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
from lrviz.trainers.common.config.dotted_keys import section_of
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
        """Locate a key in the config or, if it is absent, the nearest section above it."""
        while key:
            if node := self.root.find(key):
                return node.place
            key = section_of(key)
        return Span(self.document.source, 0, 0)

    def alias_into(self, key: str) -> Span | None:
        """Find a YAML alias that would lose its anchor if a key were deleted."""
        node = self.root.find(key)
        if node is None:
            return None
        aliases = (document.alias_into(node) for document in (self.document, *self.bases))
        return next(filter(None, aliases), None)

    def label(self, key: str, text: str) -> Label | None:
        """Make a label that shows `text` at a key, or return None if the config lacks the key."""
        return Label(self.place(key), text) if key and self.root.find(key) else None


class Flaw(Enum):
    """What is wrong with a value as it is written."""

    TEXT = auto()  # a number that YAML took for text
    TYPE = auto()
    NOT_FINITE = auto()
    UNKNOWN = auto()  # only running the config would tell


# Gives the intended value, or None if that is unclear, and the flaw of the value as written.
Converter = Callable[[Any], tuple[Any, Flaw | None]]


class Reader:
    """Reads a config's keys by type, and collects the keys used, the facts and the problems.

    It is the one mutable object of a reading, and only ever adds to those three lists.
    """

    def __init__(self, tree: Tree):
        self.tree = tree
        self.root = tree.root
        self.used: list[str] = []
        self.facts: list[Fact] = []
        self.problems: list[Problem] = list(tree.problems)

    @property
    def is_blocked(self) -> bool:
        """Whether a problem has been reported that leaves no curve to draw."""
        return any(problem.blocks for problem in self.problems)

    def note(self, *facts: Fact) -> None:
        """Record facts about the run, such as its rate, for the shared rules to judge."""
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
        """Report a value that the trainer crashes on. Unless `blocks` is False, there is no curve.

        `depends_on` completes "the trainer crashes at start if …", where lrviz cannot tell.
        """
        self.report(
            kinds.invalid_value(
                key, message, remedy, depends_on=depends_on, proposal=proposal, blocks=blocks
            )
        )

    def report_unsupported(self, key: str, message: str, remedy: str = "") -> None:
        """Report why lrviz cannot simulate a run that may well work. There is then no curve."""
        self.report(kinds.cannot_simulate(key, message, remedy))

    def report_uncertain(
        self, key: str, message: str, remedy: str = "", *, minor: bool = False
    ) -> None:
        """Report why the curve may not be the real one. A `minor` reason stays off the figure."""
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
        """Read a key as a float. Returns None, and reports the problem, if it holds no number.

        Without a default the key is required. A bad value blocks the curve if it is `needed`.
        `when` completes "the trainer crashes …". `accepts_text` says that the trainer itself
        converts text such as "1e-3".
        """

        def convert(value: Any) -> tuple[Any, Flaw | None]:
            number, flaw = _convert_number(value)
            if accepts_text and flaw is Flaw.TEXT:
                return number, None
            return number, flaw

        value = self.read(key, "a number", convert, default, needed=needed, when=when)
        return None if value is None else float(value)

    def integer(self, key: str, default: int | None = None, *, needed: bool = True) -> int | None:
        """Read a key as an int. Returns None, and reports the problem, if it holds none.

        Without a default the key is required. A bad value blocks the curve if it is `needed`.
        """
        expected = "a whole number"
        value: int | None = self.read(key, expected, _convert_integer, default, needed=needed)
        return value

    def numbers(
        self,
        key: str,
        length: int | None = None,
        default: list[float] | None = None,
        *,
        needed: bool = True,
    ) -> list[float] | None:
        """Read a key as a list of floats. Returns None, and reports the problem, if it is none.

        `length` is the number of items, if the trainer needs a certain one. Without a default the
        key is required. A bad value blocks the curve if it is `needed`.
        """

        def convert(value: Any) -> tuple[Any, Flaw | None]:
            if not isinstance(value, list) or length not in (None, len(value)):
                return None, Flaw.TYPE
            numbers = []
            first_flaw = None
            for item in value:
                number, flaw = _convert_number(item)
                if number is None:
                    return None, flaw
                numbers.append(number)
                first_flaw = first_flaw or flaw
            return numbers, first_flaw

        expected = f"a list of {length} numbers" if length else "a list of numbers"
        value: list[float] | None = self.read(key, expected, convert, default, needed=needed)
        return value

    def switch(self, key: str, default: bool | None = None) -> bool:
        """Read a key by Python's truth, as trainers do, and warn of text such as "false"."""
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
        """Mark a key as used, report what is wrong with it, and return its converted value.

        Returns None if the intended value is unclear, which blocks the curve if it is `needed`.
        Without a default the key is required. `expected` names the type for a message, as in
        "a number". `when` completes "the trainer crashes …".
        """
        self.used.append(key)
        node = self.root.find(key)
        if node is None:
            if default is not None:
                return default
            node = self._find_unknown_section(key)
        if node is None:
            self._report_bad_key(kinds.missing_key(key, expected), when, blocks=needed)
            return None
        if isinstance(node.value, UnknownValue):
            value = None
            flaw: Flaw | None = Flaw.UNKNOWN
        else:
            value, flaw = convert(node.plain())
        if flaw is None or (flaw is Flaw.UNKNOWN and not needed):
            return value
        problem = _describe_flaw(flaw, key, node, expected, value)
        self._report_bad_key(problem, when, blocks=needed and value is None)
        return value

    def _find_unknown_section(self, key: str) -> Node | None:
        """Return an absent key's section if that cannot be known, and so may well hold the key."""
        section = self.root.find(section_of(key))
        if section and isinstance(section.value, UnknownValue):
            return section
        return None

    def _report_bad_key(self, problem: Problem, when: str, *, blocks: bool) -> None:
        """Report a problem, after setting when its crash comes and whether it blocks the curve."""
        if problem.crash:
            problem = problem._replace(crash=problem.crash._replace(when=when))
        self.report(problem._replace(blocks=blocks))


def _describe_flaw(flaw: Flaw, key: str, node: Node, expected: str, intended: Any) -> Problem:
    """Word the flaw of a key's value as a problem.

    `expected` names the right type, as in "a number". `intended` is the value that the author
    clearly wanted, or None.
    """
    if flaw is Flaw.UNKNOWN:
        message = f"{short_key(key)} cannot be known without running code"
        return kinds.cannot_simulate(key, message, f"pass --set {key}=VALUE")
    if flaw is Flaw.NOT_FINITE:
        message = (
            f"{short_key(key)} is {quote_value(node.plain())}, "
            "and training cannot work with that value"
        )
        problem = kinds.invalid_value(key, message, "write a finite number of a usual size")
        return problem._replace(crash=None)  # the trainer computes with it, and learns nothing
    kind = kinds.number_as_text if flaw is Flaw.TEXT else kinds.wrong_type
    return kind(key, node, expected, intended)


def as_is(value: Any) -> tuple[Any, Flaw | None]:
    """Accept any value, with no flaw. This is a converter for `Reader.read`."""
    return value, None


def as_text(value: Any) -> tuple[Any, Flaw | None]:
    """Accept only a string. This is a converter for `Reader.read`."""
    return (value, None) if isinstance(value, str) else (None, Flaw.TYPE)


def as_number(value: Any) -> float | None:
    """Return the finite number that a value is or spells, or None if there is none."""
    number, _ = _convert_number(value)
    return number


def _convert_number(value: Any) -> tuple[float | None, Flaw | None]:
    """Return the float that a value is or spells, or None, and the flaw in how it is written."""
    if isinstance(value, UnknownValue):
        return None, Flaw.UNKNOWN
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None, Flaw.TYPE
    except OverflowError:
        return None, Flaw.NOT_FINITE
    is_text = isinstance(value, str)
    if not abs(number) <= limits.ITERATIONS:  # written so that NaN fails too
        return None, Flaw.TYPE if is_text else Flaw.NOT_FINITE
    return number, Flaw.TEXT if is_text else None


def _convert_integer(value: Any) -> tuple[int | None, Flaw | None]:
    """Return the int that a value equals or spells, or None, and the flaw in how it is written."""
    number, flaw = _convert_number(value)
    if number is None or not number.is_integer():
        return None, Flaw.TYPE
    if isinstance(value, float):
        flaw = Flaw.TYPE  # such as 80.0
    return int(number), flaw
