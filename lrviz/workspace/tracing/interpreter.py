"""The state of one reading: the branch that it is in, what has been written, what was seen."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lrviz import limits
from lrviz.workspace.tracing.objects import (
    EXIT,
    ITEMS,
    MISSING,
    Assumption,
    Bound,
    Call,
    Class,
    Dict,
    Frame,
    Instance,
    List,
    Marker,
    Module,
    Section,
    Table,
)
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import (
    Choice,
    Error,
    OpenWord,
    Operation,
    Place,
    Term,
    Unknown,
    Variable,
    alternatives,
    choose,
    is_same,
)

T = TypeVar("T", bound=Table)
Model = Callable[["Interpreter", Call], Any]

DEAD = Marker("DEAD")  # the result of a branch that ends in an exception


class Made(NamedTuple):
    """A fallback that is an object, not a function. It is made when the script first uses it."""

    make: Callable[[Interpreter], Any]


class World(NamedTuple):
    """What a script starts in, and what its trainer knows of the functions that it calls."""

    words: Sequence[str | OpenWord] | None = None  # its command line; None if none is given
    flags: Mapping[str, Any] = {}  # by argparse's dest: values that replace those of the words
    variables: Mapping[str, Any] = {}  # its environment
    search_path: Sequence[Path] = ()  # beside the script's own folder
    read_input: Callable[[Hashable], Any] = lambda name: None
    # By a library function's dotted name, or by ".method" for a method of any foreign object.
    models: Mapping[str, Model] = {}
    constants: Mapping[str, Any] = {}  # by dotted name, such as torch.__version__
    # By a bare name: a Model, or the dotted name of a stand-in. A replacement is used instead of
    # the checkout's own definition, and a fallback only where the checkout has none.
    replacements: Mapping[str, Model | str] = {}
    fallbacks: Mapping[str, Model | Made | str] = {}
    # By name: what the whole config has beside its keys, such as a method. Each gets the config.
    config_attributes: Mapping[str, Callable[[Interpreter, Section], Any]] = {}
    libraries: Collection[str] = ()  # packages that are not entered, even inside the checkout
    readers: Collection[str] = ()  # libraries whose functions change none of their arguments
    is_python2: bool = False  # `/` rounds whole numbers down, unless a module imports `division`
    is_enough: Callable[[Event], bool] = lambda event: False  # the reading ends at such an event
    # Where no event of this kind turns up, the functions that nothing calls are read too.
    sought: str = ""
    knows_disk: bool = True  # a file that is missing here is also missing where the script runs


class Loop:
    """A loop whose body is read once for all of its rounds."""

    def __init__(self, count: Any, source: Any, place: Place | None):
        self.round = Variable(self)
        self.count = count
        self.source = source  # the object that it goes through
        self.place = place
        self.early_exit: Any = False  # the condition under which a round is its last


class Event(NamedTuple):
    """Something that a model or a stand-in has recorded, such as a step of the optimizer."""

    kind: str
    value: Any
    place: Place | None
    assumptions: tuple[Assumption, ...]  # under which it happens
    loops: tuple[Loop, ...]  # around it, from the outermost

    @property
    def is_fallback(self) -> bool:
        """Tell whether it happens only after a library's call has failed."""
        return any(
            isinstance(each.condition, CallFailure) and each.holds for each in self.assumptions
        )


class CallFailure(Unknown):
    """The condition that a call in a `try` block has failed."""

    __slots__ = ()


class Raised(Exception):
    """The script raises an exception."""

    def __init__(self, kind: str, message: str, place: Place | None, missing_key: str = ""):
        self.missing_key = missing_key  # of the config, if its lack is the cause
        self.kind = kind
        self.message = message
        self.place = place


class Stop(Exception):
    """Ends the reading. `why` is None if the caller has seen all that it needs."""

    def __init__(self, why: Unknown | None = None):
        self.why = why


class Interpreter:
    """A branch is not undone when it has been read. Each write inside it is a choice instead."""

    # Given by `trace`, since expressions, statements and calls all need each other.
    expressions: Mapping[type, Callable[[Interpreter, Any], Any]]
    statements: Mapping[type, Callable[[Interpreter, Any], None]]
    call: Callable[[Any, Call], Any]
    library: Mapping[str, Model]
    frame: Frame
    _last_raised: Raised

    def __init__(self, world: World):
        self.world = world
        self.place: Place | None = None  # in the user's code
        self.steps = 0
        self.assumptions: tuple[Assumption, ...] = ()
        self.loops: tuple[Loop, ...] = ()
        self.calls: list[tuple[ast.AST, int]] = []  # being read, each with its open questions
        self.entered: set[ast.AST] = set()
        self.called: set[str] = set()  # the names of the functions that were not entered
        self.replaced: dict[str, Place | None] = {}  # the definitions that were not entered
        self.made: dict[str, Any] = {}
        self.sizes: dict[Unknown, Variable] = {}  # of the datasets
        self.modules: dict[Any, Module | None] = {}
        self.search_path = list(world.search_path)
        self.events: list[Event] = []
        self.decisions: list[tuple[Term, Any]] = []  # what it took the inputs to give
        self.journal: list[tuple[Table, Any, Any]] = []  # each write, with the old value
        self.reads: list[tuple[Table, Any, Any]] = []  # inside loops, each with its value
        self.losses: list[Table] = []
        self.edited: dict[Term, Unknown] = {}  # formulas that give a list, which was then changed
        self.is_importing = False
        self.has_trained = False  # an optimizer has stepped inside a loop
        self.open_tries = 0
        self.foreign_calls = 0  # and computations with their results, which are taken to succeed
        self.possible_raises = 0  # exceptions in branches that cannot be decided
        self.environment = self.new_dict(world.variables)
        self.script_name = ""
        self.command_line: Any = None  # sys.argv, once the script has asked for it
        self.files = self.new_dict({})  # by absolute path: what the script has written
        self._solver = Solver(world.read_input)

    def evaluate(self, code: ast.expr) -> Any:
        self.steps += 1
        value = self.expressions[type(code)](self, code)
        return self.decide(value) if type(value) is OpenWord else value

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > limits.SCRIPT_STEPS:
            raise Stop(self.unknown(f"a script for more than {limits.SCRIPT_STEPS:,} steps"))

    def unknown(self, what: str, *within: Any) -> Unknown:
        """`what` completes "lrviz cannot follow …"."""
        return Unknown(what, self.place, tables_in(within))

    def record(self, kind: str, value: Any) -> None:
        event = Event(kind, value, self.place, self.assumptions, self.loops)
        self.events.append(event)
        self.has_trained |= kind == "step" and bool(self.loops)
        if self.world.is_enough(event):
            raise Stop

    def fail(self, kind: str, message: str, missing_key: str = "") -> Unknown:
        """Meet an error that Python would raise. Outside a `try`, reading goes on without it."""
        error = Raised(kind, message, self.place, missing_key)
        if self.open_tries:
            raise error
        self.record("error", error)
        return Error(kind, message, self.place)

    def new(self, table: T) -> T:
        table.assumptions = self.assumptions
        table.born = 0 if self.is_importing else self.steps
        return table

    def new_list(self, items: Iterable[Any], *, is_set: bool = False) -> List:
        made = self.new(List(is_set))
        made.entries[ITEMS] = tuple(items)
        return made

    def new_dict(self, entries: Mapping[Any, Any]) -> Dict:
        made = self.new(Dict())
        made.entries.update(entries)
        return made

    def load(self, table: Table, key: Any) -> Any:
        """Give the value at a key in this branch, or MISSING."""
        if table.lost:
            unknown = table.lost.derived()
            unknown.within = (table,)
            return unknown
        value = table.entries.get(key, MISSING)
        if type(value) is Choice:
            value = self.narrow(value)
        if self.loops:
            self.reads.append((table, key, value))
        return value

    def narrow(self, value: Any) -> Any:
        """Take out of a choice what this branch has already decided."""
        while type(value) is Choice:
            holds = self.find_assumed(value.condition)
            if holds is None:
                break
            value = value.if_true if holds else value.if_false
        return value

    def find_assumed(self, condition: Term) -> bool | None:
        for assumption in self.assumptions:
            if assumption.condition is condition:
                return assumption.holds
        return None

    def store(self, table: Table, key: Any, value: Any) -> None:
        """Set a key in this branch. In the others it keeps its value."""
        old = table.entries.get(key, MISSING)
        if self.assumptions is not table.assumptions:
            later = [each for each in self.assumptions if each not in table.assumptions]
            value = _only_under(later, value, old)
        if type(value) is Choice and value.ways > limits.SCRIPT_ALTERNATIVES:
            value = self.unknown("a value that depends on this many conditions", value)
            if key is EXIT:
                raise Stop(value)
            if isinstance(table, Dict):  # it may not be there at all
                self.lose(table, value)
        if not is_same(value, old):
            self.journal.append((table, key, old))
            table.entries[key] = value

    def undo(self, mark: int) -> None:
        """Take back the writes since the journal had this length."""
        while len(self.journal) > mark:
            table, key, old = self.journal.pop()
            if old is MISSING:
                table.entries.pop(key, None)
            else:
                table.entries[key] = old

    def lose(self, value: Any, why: Unknown) -> None:
        """Give up an object and all that it holds, since code out of sight may change them."""
        pending = list(tables_in((value,)))
        while pending:
            table = pending.pop()
            if table.lost is None:
                table.lost = why
                self.losses.append(table)
                held = tables_in(table.entries.values())
                pending += (each for each in held if not isinstance(each, Class))

    def decide(self, value: Any, question: Callable[[Any], Any] | None = None) -> Any:
        """Answer a question about a term from the inputs, if they are all that it depends on.

        The trace then holds only for inputs that give the same answer.
        """
        if not isinstance(value, Term):
            return question(value) if question else value
        if not value.is_decidable:
            return value
        asked = Operation(question, (value,), self.place) if question else value
        answer = self._solver.solve(asked)
        self.decisions.append((asked, answer))
        return answer

    def suppose(self, assumption: Assumption, action: Callable[[], Any]) -> Any:
        """Read one side of a condition that is not known. Give DEAD if that side raises."""
        outer = self.assumptions
        mark = len(self.journal)
        self.assumptions = (*outer, assumption)
        try:
            return action()
        except Raised as error:
            self._last_raised = error
            # The launch that is worth describing is the one that does not crash.
            self.possible_raises += 1
            if not self.open_tries:
                self.undo(mark)
            return DEAD
        finally:
            self.assumptions = outer

    def branch(
        self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]
    ) -> Any:
        """Read the side that a condition picks, or else both sides, and join their results."""
        if not isinstance(condition, Term):
            return if_true() if condition else if_false()
        if getattr(condition, "function", None) is operator.not_:
            return self.branch(condition.parts[0], if_false, if_true)
        holds = self.find_assumed(condition)
        if holds is not None:
            return if_true() if holds else if_false()
        self.spend()
        place = self.place
        first = self.suppose(Assumption(condition, True, place), if_true)
        self.place = place
        second = self.suppose(Assumption(condition, False, place), if_false)
        if first is DEAD and second is DEAD:
            raise self._last_raised
        if first is DEAD or second is DEAD:
            return second if first is DEAD else first
        joined = choose(condition, first, second, place)
        if type(joined) is Choice and joined.ways > limits.SCRIPT_ALTERNATIVES:
            return self.unknown("a value that depends on this many conditions", joined)
        return joined

    def for_each_choice(self, value: Choice, action: Callable[[Any], Any]) -> Any:
        """Act on each value that a choice may have, in its own branch."""

        def act(side: Any) -> Any:
            return self.for_each_choice(side, action) if type(side) is Choice else action(side)

        place = self.place
        self.place = value.place or place
        try:
            return self.branch(
                value.condition,
                lambda: self._at(place, act, value.if_true),
                lambda: self._at(place, act, value.if_false),
            )
        finally:
            self.place = place

    def _at(self, place: Place | None, action: Callable[[Any], Any], value: Any) -> Any:
        self.place = place
        return action(value)


def _only_under(assumptions: Sequence[Assumption], new: Any, old: Any) -> Any:
    """Give `new` where all the assumptions hold, and `old` elsewhere."""
    if not assumptions:
        return new
    condition, holds, place = assumptions[0]
    inside = outside = old
    if type(old) is Choice and old.condition is condition:
        inside = old.if_true if holds else old.if_false
        outside = old.if_false if holds else old.if_true
    inside = _only_under(assumptions[1:], new, inside)
    if holds:
        return choose(condition, inside, outside, place)
    return choose(condition, outside, inside, place)


def tables_in(values: Iterable[Any]) -> tuple[Table, ...]:
    """Find the objects that the values are or may be, also inside tuples and bound methods."""
    found: list[Table] = []
    for value in values:
        if isinstance(value, Table):
            found.append(value)
        elif isinstance(value, Unknown):
            found += value.within
        elif type(value) is Choice:
            found += tables_in(alternatives(value))
        elif type(value) is tuple:
            found += tables_in(value)
        elif type(value) is Bound:
            found += tables_in((*value.arguments, *value.keywords.values()))
    return tuple(dict.fromkeys(found))


def is_optimizer(table: Table) -> bool:
    return type(table) is Instance and "param_groups" in table.attributes.entries


def find_optimizers(values: Iterable[Any]) -> list[Table]:
    """Find torch's optimizers among the values, and inside the objects that they are."""
    found: list[Table] = []
    pending = list(tables_in(values))
    seen = set(pending)
    while pending:
        table = pending.pop()
        if is_optimizer(table):
            found.append(table)
        elif type(table) not in (Section, Class):
            held = [each for each in tables_in(table.entries.values()) if each not in seen]
            seen.update(held)
            pending += held
    return found
