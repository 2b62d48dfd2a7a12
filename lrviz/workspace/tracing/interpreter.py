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
    choose,
    is_same,
    list_alternatives,
)

T = TypeVar("T", bound=Table)
Model = Callable[["Interpreter", Call], Any]

# Going through this many items, or this much text, counts as one step of the reading.
ITEMS_PER_STEP = 10
CHARACTERS_PER_STEP = 100

_RAISED = Marker("RAISED")  # the result of a branch that ends in an exception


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
    """A loop whose body is read once for all of its `count` rounds."""

    def __init__(self, count: Any, source: Any, place: Place | None):
        self.round = Variable(self)
        self.count = count
        self.source = source  # the object that it goes through
        self.place = place
        self.early_exit: Any = False  # the condition under which a round is its last


class OpenCall(NamedTuple):
    """A call whose function is being read."""

    code: ast.AST  # of the function
    uncertainty: int  # the number of undecided branches and summarised loops around the call


class Event(NamedTuple):
    """Something that a model or a stand-in has recorded, such as a step of the optimizer."""

    kind: str
    value: Any
    place: Place | None
    assumptions: tuple[Assumption, ...]  # under which it happens
    loops: tuple[Loop, ...]  # around it, from the outermost

    @property
    def is_fallback(self) -> bool:
        """Whether it happens only after a library's call has failed."""
        return any(
            isinstance(assumption.condition, CallFailure) and assumption.holds
            for assumption in self.assumptions
        )

    def excludes(self, other: Event) -> bool:
        """Tell whether two events lie on opposite sides of a condition, so only one can happen."""
        sides = {assumption.condition: assumption.holds for assumption in self.assumptions}
        return any(
            assumption.condition in sides and sides[assumption.condition] != assumption.holds
            for assumption in other.assumptions
        )


class CallFailure(Unknown):
    """The condition that a call in a `try` block has failed."""

    __slots__ = ()


class Raised(Exception):
    """The script raises an exception. `kind` is the name of its class."""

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
    """Reads one script, and holds its variables, its objects and all that was recorded.

    Both sides of a condition that cannot be decided are read. Such a branch is not undone
    afterwards. Each write inside it becomes a choice between the new value and the old.
    """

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
        self.steps = 0  # the work so far, which has a limit
        self.assumptions: tuple[Assumption, ...] = ()  # the undecided branches that it is in
        self.loops: tuple[Loop, ...] = ()  # the summarised loops that it is in
        self.calls: list[OpenCall] = []  # from the outermost
        self.entered: set[ast.AST] = set()  # the functions that were read
        self.called: set[str] = set()  # the names of the functions that were not entered
        self.replaced: dict[str, Place | None] = {}  # the definitions that were not entered
        self.made: dict[str, Any] = {}  # by name: the fallback objects that were made so far
        self.sizes: dict[Unknown, Variable] = {}  # of the datasets
        self.modules: dict[Any, Module | None] = {}  # by path; None for one that cannot be read
        self.search_path = list(world.search_path)
        self.events: list[Event] = []
        self.decisions: list[tuple[Term, Any]] = []  # what it took the inputs to give
        self.journal: list[tuple[Table, Any, Any]] = []  # each write, with the old value
        self.reads: list[tuple[Table, Any, Any]] = []  # inside loops, each with its value
        self.losses: list[Table] = []  # the objects that code out of sight may have changed
        self.edited: dict[Term, Unknown] = {}  # formulas that give a list, which was then changed
        self.is_importing = False
        self.has_trained = False  # an optimizer has stepped inside a loop
        self.open_tries = 0  # the `try` blocks with handlers around the current line
        self.foreign_calls = 0  # and computations with their results, which are taken to succeed
        self.possible_raises = 0  # exceptions in branches that cannot be decided
        self.environment = self.new_dict(world.variables)
        self.script_name = ""
        self.command_line: Any = None  # sys.argv, once the script has asked for it
        self.files = self.new_dict({})  # by absolute path: what the script has written
        self._solver = Solver(world.read_input)

    def evaluate(self, code: ast.expr) -> Any:
        """Give the value of an expression. An open word of the command line gets its text."""
        self.steps += 1
        value = self.expressions[type(code)](self, code)
        return self.decide(value) if type(value) is OpenWord else value

    def spend(self, steps: int = 1) -> None:
        """Count work against the limit for one script, and stop the reading past that limit."""
        self.steps += steps
        if self.steps > limits.SCRIPT_STEPS:
            raise Stop(self.unknown(f"a script for more than {limits.SCRIPT_STEPS:,} steps"))

    def unknown(self, what: str, *within: Any) -> Unknown:
        """Make a value that is unknown because of the current line.

        `what` completes "lrviz cannot follow …". The value may be, or be a part of, any object in
        `within`.
        """
        return Unknown(what, self.place, find_tables(within))

    def record(self, kind: str, value: Any) -> None:
        """Add an event at the current line. Stop the reading if the caller has seen enough."""
        event = Event(
            kind=kind, value=value, place=self.place, assumptions=self.assumptions, loops=self.loops
        )
        self.events.append(event)
        if kind == "step" and self.loops:
            self.has_trained = True
        if self.world.is_enough(event):
            raise Stop

    def fail(self, kind: str, message: str, missing_key: str = "") -> Unknown:
        """Handle an exception of the class `kind`, which Python would raise on this line.

        Inside a `try` block of the script, raise it. Elsewhere, record it and give an unknown
        value, so that the reading goes on. `missing_key` is the config's key whose lack is the
        cause, if any.
        """
        error = Raised(kind, message, self.place, missing_key)
        if self.open_tries:
            raise error
        self.record("error", error)
        return Error(kind, message, self.place, missing_key)

    def new(self, table: T) -> T:
        """Stamp a new object with the branch and the step in which it is made, and give it."""
        table.assumptions = self.assumptions
        table.made_at_step = 0 if self.is_importing else self.steps
        return table

    def new_list(self, items: Iterable[Any], *, is_set: bool = False) -> List:
        """Make a list or a set of the script, which belongs to the current branch."""
        table = self.new(List(is_set))
        table.entries[ITEMS] = tuple(items)
        return table

    def new_dict(self, entries: Mapping[Any, Any]) -> Dict:
        """Make a dict of the script, which belongs to the current branch."""
        table = self.new(Dict())
        table.entries.update(entries)
        return table

    def load(self, table: Table, key: Any) -> Any:
        """Give an object's value at a key in this branch, or MISSING.

        The value is unknown if code out of sight may have changed the object.
        """
        if table.lost:
            unknown = table.lost.derive()
            unknown.within = (table,)
            return unknown
        value = table.entries.get(key, MISSING)
        if type(value) is Choice:
            value = self.narrow(value)
        if self.loops:
            self.reads.append((table, key, value))
        return value

    def narrow(self, value: Any) -> Any:
        """Drop the sides of a choice that the current branch rules out. Other values stay."""
        while type(value) is Choice:
            holds = self.find_assumed(value.condition)
            if holds is None:
                break
            value = value.if_true if holds else value.if_false
        return value

    def find_assumed(self, condition: Term) -> bool | None:
        """Tell whether the current branch takes a condition as true or false. None if neither."""
        for assumption in self.assumptions:
            if assumption.condition is condition:
                return assumption.holds
        return None

    def store(self, table: Table, key: Any, value: Any) -> None:
        """Set an object's key in this branch. In the other branches it keeps its value."""
        old = table.entries.get(key, MISSING)
        if self.assumptions is not table.assumptions:
            # The object exists only in the branches that it was made in, so those need no choice.
            newer = [branch for branch in self.assumptions if branch not in table.assumptions]
            value = _choose_under(newer, value, old)
        if type(value) is Choice and value.alternative_count > limits.SCRIPT_ALTERNATIVES:
            value = self.unknown("a value that depends on this many conditions", value)
            if key is EXIT:  # it is no longer known which lines run
                raise Stop(value)
            if isinstance(table, Dict):  # the key may not be there at all
                self.lose(table, value)
        if not is_same(value, old):
            self.journal.append((table, key, old))
            table.entries[key] = value

    def undo(self, journal_length: int) -> None:
        """Take back the writes that were made since the journal had this length."""
        while len(self.journal) > journal_length:
            table, key, old = self.journal.pop()
            if old is MISSING:
                table.entries.pop(key, None)
            else:
                table.entries[key] = old

    def lose(self, value: Any, why: Unknown) -> None:
        """Make unknown the objects in a value and all that they hold, but for classes.

        Call this when code out of sight may change them. `why` is the cause that later reads give.
        """
        pending = list(find_tables((value,)))
        while pending:
            table = pending.pop()
            if table.lost is None:
                table.lost = why
                self.losses.append(table)
                held = find_tables(table.entries.values())
                pending += (inner for inner in held if not isinstance(inner, Class))

    def decide(self, value: Any, question: Callable[[Any], Any] | None = None) -> Any:
        """Give a value, or `question(value)`, with the inputs put in.

        A term that depends on more than inputs is returned as it is. Each answer is noted as a
        decision, since the trace then holds only for inputs that give the same answer.
        """
        if not isinstance(value, Term):
            return question(value) if question else value
        if not value.is_decidable:
            return value
        term = Operation(question, (value,), self.place) if question else value
        answer = self._solver.solve(term)
        self.decisions.append((term, answer))
        return answer

    def suppose(self, assumption: Assumption, action: Callable[[], Any]) -> Any:
        """Call `action` under an assumption about a condition, and give its result.

        If the script raises an exception there, give _RAISED. Outside a `try` block, the writes of
        that branch are then taken back.
        """
        outer_assumptions = self.assumptions
        journal_length = len(self.journal)
        self.assumptions = (*outer_assumptions, assumption)
        try:
            return action()
        except Raised as error:
            self._last_raised = error
            # The launch that is worth describing is the one that does not crash.
            self.possible_raises += 1
            if not self.open_tries:
                self.undo(journal_length)
            return _RAISED
        finally:
            self.assumptions = outer_assumptions

    def branch(
        self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]
    ) -> Any:
        """Call the side that a condition picks, and give its result.

        If the condition is not known, call both sides, and give a choice between their results. A
        side that raises an exception is left out, unless both do.
        """
        if not isinstance(condition, Term):
            return if_true() if condition else if_false()
        if getattr(condition, "function", None) is operator.not_:
            return self.branch(condition.parts[0], if_false, if_true)
        holds = self.find_assumed(condition)
        if holds is not None:
            return if_true() if holds else if_false()
        self.spend()
        place = self.place
        true_result = self.suppose(Assumption(condition, True, place), if_true)
        self.place = place
        false_result = self.suppose(Assumption(condition, False, place), if_false)
        if true_result is _RAISED and false_result is _RAISED:
            raise self._last_raised
        if true_result is _RAISED:
            return false_result
        if false_result is _RAISED:
            return true_result
        joined = choose(condition, true_result, false_result, place)
        if type(joined) is Choice and joined.alternative_count > limits.SCRIPT_ALTERNATIVES:
            return self.unknown("a value that depends on this many conditions", joined)
        return joined

    def for_each_choice(self, value: Choice, action: Callable[[Any], Any]) -> Any:
        """Call `action` on each value of a choice, in its own branch, and join the results."""

        def act(side: Any) -> Any:
            return self.for_each_choice(side, action) if type(side) is Choice else action(side)

        place = self.place
        self.place = value.place or place
        try:
            return self.branch(
                value.condition,
                lambda: self._call_at(place, act, value.if_true),
                lambda: self._call_at(place, act, value.if_false),
            )
        finally:
            self.place = place

    def _call_at(self, place: Place | None, action: Callable[[Any], Any], value: Any) -> Any:
        """Make `place` the current line, and give `action(value)`."""
        self.place = place
        return action(value)


def _choose_under(assumptions: Sequence[Assumption], new: Any, old: Any) -> Any:
    """Make a choice that is `new` where all the assumptions hold, and `old` elsewhere."""
    if not assumptions:
        return new
    condition, holds, place = assumptions[0]
    inside = outside = old
    if type(old) is Choice and old.condition is condition:
        inside = old.if_true if holds else old.if_false
        outside = old.if_false if holds else old.if_true
    inside = _choose_under(assumptions[1:], new, inside)
    if holds:
        return choose(condition, inside, outside, place)
    return choose(condition, outside, inside, place)


def find_tables(values: Iterable[Any]) -> tuple[Table, ...]:
    """List the mutable objects that the values are or may be, also in tuples and bound methods."""
    tables: list[Table] = []
    for value in values:
        if isinstance(value, Table):
            tables.append(value)
        elif isinstance(value, Unknown):
            tables += value.within
        elif type(value) is Choice:
            tables += find_tables(list_alternatives(value))
        elif type(value) is tuple:
            tables += find_tables(value)
        elif type(value) is Bound:
            tables += find_tables((*value.arguments, *value.keywords.values()))
    return tuple(dict.fromkeys(tables))


def is_optimizer(table: Table) -> bool:
    """Tell whether an object of the script is one of torch's optimizers."""
    return type(table) is Instance and "param_groups" in table.attributes.entries


def find_optimizers(values: Iterable[Any]) -> list[Table]:
    """Find torch's optimizers among the values, and at any depth inside their objects."""
    optimizers: list[Table] = []
    pending = list(find_tables(values))
    seen = set(pending)
    while pending:
        table = pending.pop()
        if is_optimizer(table):
            optimizers.append(table)
        elif type(table) not in (Section, Class):
            held = [inner for inner in find_tables(table.entries.values()) if inner not in seen]
            seen.update(held)
            pending += held
    return optimizers
