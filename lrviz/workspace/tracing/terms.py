"""Values that are not known while a script is read, and the formulas that are made of them.

A number or a text that is known is held as itself. Everything else is a Term.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from lrviz.config.python.program import Program
from lrviz.source import Span
from lrviz.workspace.tracing.arithmetic import NUMERIC


class Place(NamedTuple):
    """A piece of the user's code."""

    program: Program
    node: ast.AST

    @property
    def span(self) -> Span:
        """The span of its first line, which is enough to point at."""
        span = self.program.span(self.node)
        first_line = span.text.partition("\n")[0].rstrip()
        return span.part(0, len(first_line))

    def __str__(self) -> str:
        return f"{self.program.source.name}:{getattr(self.node, 'lineno', 1)}"


class Term:
    """A value that is not known yet. Terms are compared by identity."""

    __slots__ = ("is_decidable",)
    is_decidable: bool  # it depends on inputs alone

    @property
    def parts(self) -> tuple[Any, ...]:
        """The values that this term is computed from."""
        return ()


class Unknown(Term):
    """A value that only running the script would give.

    `what` names the cause, and `place` is the line of the cause. `within` holds the script's
    objects that the value may be, or be a part of: a change to the value may change them.
    """

    __slots__ = ("_what", "place", "within")

    def __init__(self, what: str, place: Place | None, within: tuple[Any, ...] = ()):
        self.is_decidable = False
        self._what = what
        self.place = place
        self.within = within

    @property
    def what(self) -> str:
        """The cause, as a phrase that completes "lrviz cannot follow …"."""
        return self._what

    def derive(self) -> Unknown:
        """Make another unknown value, which is unknown for the same reason."""
        return Unknown(self.what, self.place, self.within)

    def __repr__(self) -> str:
        return f"Unknown({self.what!r}, {self.place})"


class Error(Unknown):
    """The result of a line that raises an exception. `kind` is the name of its class.

    `missing_key` is the config's key whose absence is the cause, if that is so.
    """

    __slots__ = ("kind", "message", "missing_key")

    def __init__(self, kind: str, message: str, place: Place | None, missing_key: str = ""):
        super().__init__(f"this line, which raises {kind}: {message}", place)
        self.kind = kind
        self.message = message
        self.missing_key = missing_key

    def derive(self) -> Unknown:
        """Make another result that stands for the same exception."""
        return Error(self.kind, self.message, self.place, self.missing_key)


class Input(Term):
    """A value that the caller supplies, such as a config's key. One trace serves many values."""

    __slots__ = ("name",)

    def __init__(self, name: Hashable):
        self.is_decidable = True
        self.name = name


class OpenWord(Input):
    """A word of the command line that is an input. It must not begin with a dash.

    It is decided as soon as the script uses it, so the reading is as exact as with its text.
    """

    __slots__ = ()


class Variable(Term):
    """A value that gets its number after the script was read: a loop's round, a dataset's size.

    `about` is that loop or that dataset. It is None for a variable that only a solver uses.
    """

    __slots__ = ("about",)

    def __init__(self, about: Any = None):
        self.is_decidable = False
        self.about = about


class Operation(Term):
    """A pure function of other values."""

    __slots__ = ("arguments", "function", "place")

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], place: Place | None
    ):
        self.function = function
        self.arguments = arguments
        self.place = place
        self.is_decidable = True
        for argument in arguments:
            if isinstance(argument, Term) and not argument.is_decidable:
                self.is_decidable = False

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.arguments


class Choice(Term):
    """One of two values, by a condition that is not known. It joins two branches."""

    __slots__ = ("alternative_count", "condition", "if_false", "if_true", "place")

    def __init__(self, condition: Term, if_true: Any, if_false: Any, place: Place | None):
        self.is_decidable = False
        self.condition = condition
        self.if_true = if_true
        self.if_false = if_false
        self.place = place
        # The number of values that it may have. A side that is no choice counts as one.
        count_if_true: int = getattr(if_true, "alternative_count", 1)
        count_if_false: int = getattr(if_false, "alternative_count", 1)
        self.alternative_count = count_if_true + count_if_false

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.condition, self.if_true, self.if_false


class Carried(Term):
    """What a variable holds at the start of a round of a loop, as the round before left it."""

    __slots__ = ("initial", "place", "round", "update")

    def __init__(self, round: Variable, initial: Any, place: Place | None):
        self.is_decidable = False
        self.round = round  # counts from 0
        self.initial = initial
        self.update: Any = self  # the value at the end of the round, once the body has been read
        self.place = place

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.round, self.initial, self.update


class Final(Term):
    """What a carried variable holds after `rounds` rounds."""

    __slots__ = ("carried", "rounds")

    def __init__(self, carried: Carried, rounds: Any):
        self.is_decidable = False
        self.carried = carried
        self.rounds = rounds

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.carried, self.rounds


def is_same(one: Any, other: Any) -> bool:
    """Tell whether two values are sure to be the same. 1 and 1.0 are not."""
    if one is other:
        return True
    if type(one) is not type(other) or isinstance(one, Term):
        return False
    if type(one) is tuple:
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other)


def choose(condition: Any, if_true: Any, if_false: Any, place: Place | None) -> Any:
    """Give `if_true if condition else if_false`, as a Choice if the condition is not known."""
    if not isinstance(condition, Term):
        return if_true if condition else if_false
    if is_same(if_true, if_false):
        return if_true
    return Choice(condition, if_true, if_false, place)


def map_choices(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each value that a choice may have, or to a value that is no choice."""
    if type(value) is not Choice:
        return change(value)
    if_true = map_choices(value.if_true, change)
    if_false = map_choices(value.if_false, change)
    return choose(value.condition, if_true, if_false, value.place)


def list_alternatives(value: Any) -> list[Any]:
    """List the values that a choice may have. Any other value is its own only alternative."""
    if type(value) is not Choice:
        return [value]
    return list_alternatives(value.if_true) + list_alternatives(value.if_false)


def walk_terms(*values: Any) -> Iterator[Term]:
    """Yield each term that the values are made of, at any depth, once."""
    seen: set[Term] = set()
    pending = list(reversed(values))
    while pending:
        value = pending.pop()
        if isinstance(value, Term) and value not in seen:
            seen.add(value)
            yield value
            pending += reversed(value.parts)


def explain(value: Any) -> Unknown | None:
    """Find the first cause for which a value is not known. None if no part of it is unknown."""
    for term in walk_terms(value):
        if isinstance(term, Choice) and isinstance(term.condition, Unknown):
            return _explain_branch(term.condition, term.place)
        if isinstance(term, Unknown):
            return term
    return None


def _explain_branch(condition: Unknown, branch_place: Place | None) -> Unknown:
    """Blame the line of a branch that cannot be decided, and name where its condition is from."""
    if branch_place is None or isinstance(condition, Error):
        return condition
    if str(condition.place) == str(branch_place) or condition.place is None:
        return Unknown("the condition on this line", branch_place)
    what = f"the condition on this line, and so on {condition.what} in {condition.place}"
    return Unknown(what, branch_place)


def is_scalar(value: Any) -> bool:
    """Tell whether a term is a size or the result of arithmetic, and so no list and not None."""
    return type(value) is Variable or (type(value) is Operation and value.function in NUMERIC)


def pack(*items: Any) -> tuple[Any, ...]:
    """Make a tuple of the arguments. An Operation with this function stands for a tuple."""
    return items


def pack_list(*items: Any) -> list[Any]:
    """Make a list of the arguments. An Operation with this function stands for a list."""
    return list(items)
