"""Reads the body of a loop once for all of its rounds, so the cost does not grow with their number.

A variable, an attribute or a key is a slot. What one round leaves in a slot for the next becomes a
Carried term, which `solving.py` turns into a formula of the round.
"""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from lrviz.workspace.tracing.assignment import note_possible_return
from lrviz.workspace.tracing.interpreter import Interpreter, Loop, Raised, Stop, find_tables
from lrviz.workspace.tracing.objects import (
    BROKEN,
    EXIT,
    ITEMS,
    MISSING,
    RESULT,
    RETURNED,
    RUNNING,
    Dict,
    Frame,
    Instance,
    List,
    Table,
    replace_missing,
)
from lrviz.workspace.tracing.terms import (
    Carried,
    Final,
    Term,
    Unknown,
    choose,
    is_same,
    list_alternatives,
    map_choices,
)
from lrviz.workspace.tracing.values import SCALARS, decide_truth

Slot = tuple[Table, Any]  # a variable, an attribute or a key
_MOST_PASSES = 6  # over the body of one loop, to find what its rounds leave to each other
_OBJECTS = (Instance, Dict, List)


class Snapshot(NamedTuple):
    """A moment of the reading to go back to: the lengths of the interpreter's three lists."""

    journal: int
    events: int
    losses: int

    @classmethod
    def take(cls, interpreter: Interpreter) -> "Snapshot":
        """Note how many writes, events and lost objects the interpreter has by now."""
        return cls(len(interpreter.journal), len(interpreter.events), len(interpreter.losses))

    def rewind(self, interpreter: Interpreter) -> None:
        """Take back all writes and events since then, and make lost objects known again."""
        interpreter.undo(self.journal)
        del interpreter.events[self.events :]
        for table in interpreter.losses[self.losses :]:
            table.lost = None
        del interpreter.losses[self.losses :]

    def has_event_since(self, interpreter: Interpreter, kind: str) -> bool:
        """Tell whether an event of this kind was recorded after the snapshot was taken."""
        return any(event.kind == kind for event in interpreter.events[self.events :])


def summarise_loop(
    interpreter: Interpreter, code: ast.AST, loop: Loop, read_round: Callable[[Any], None]
) -> None:
    """Read a loop's body once for all rounds, and set what it writes to its value after the loop.

    `read_round` reads the body for a given round. Each value that one round leaves to the next gets
    a placeholder. Which values those are shows only in the reading, so the body is read again
    until no more turn up.
    """
    frame = interpreter.frame
    interpreter.spend()
    first_step = interpreter.steps
    # By slot: what a round is expected to leave there. Any number will do for a guess.
    carried: dict[Slot, Any] = dict.fromkeys(_guess_carried(frame, code), 0)
    for attempt in range(_MOST_PASSES):
        is_guess = attempt == 0
        snapshot = Snapshot.take(interpreter)
        placeholders = {
            slot: _put_placeholder(interpreter, loop, slot, update)
            for slot, update in carried.items()
        }
        effects = _read_body_once(interpreter, loop, read_round, first_step)
        interpreter.undo(snapshot.journal)
        has_all = all(
            _can_stand_for(placeholders.get(slot), update)
            for slot, update in effects.carried.items()
        )
        # A wrong guess has hidden a known value from the body, if that has read it.
        wrong_guesses = placeholders.keys() - effects.updates.keys() if is_guess else set()
        # An object that a round loses is already lost at the start of the next one.
        has_lost_older = any(
            table.made_at_step < first_step for table in interpreter.losses[snapshot.losses :]
        )
        if has_all and wrong_guesses.isdisjoint(effects.read) and not has_lost_older:
            if not is_guess:
                _remember_carried(frame, code, effects.carried)
            _set_final_values(interpreter, loop, effects.updates, placeholders)
            return
        del interpreter.events[snapshot.events :]
        for slot in wrong_guesses:
            del carried[slot]
        for slot, update in effects.carried.items():
            # An object that an earlier pass has seen there stays among those that it may be.
            earlier = carried.get(slot)
            carried[slot] = (update, earlier) if find_tables([earlier]) else update
    raise Stop(Unknown("how the rounds of this loop depend on each other", loop.place))


class _RoundEffects(NamedTuple):
    """What one round of a loop does to the variables and objects from before the loop."""

    updates: dict[Slot, Any]  # what it writes, with the value at the end of the round
    carried: dict[Slot, Any]  # those of them whose value from the round before matters
    read: set[Slot]


def _read_body_once(
    interpreter: Interpreter, loop: Loop, read_round: Callable[[Any], None], first_step: int
) -> _RoundEffects:
    """Read a loop's body by `read_round`, with a variable as the round, and give its effects.

    Objects that were made from the step `first_step` on belong to one round, and do not count.
    """
    first_write = len(interpreter.journal)
    first_read = len(interpreter.reads)
    outer_loops = interpreter.loops
    interpreter.loops = (*outer_loops, loop)
    try:
        read_round(loop.round)
    except Raised:
        interpreter.possible_raises += 1  # the loop may have no round at all
    finally:
        interpreter.loops = outer_loops
        interpreter.place = loop.place
    old_values: dict[Slot, Any] = {}
    for table, key, value in interpreter.journal[first_write:]:
        if table.made_at_step < first_step:
            old_values.setdefault((table, key), interpreter.narrow(value))
    updates = {
        (table, key): interpreter.narrow(table.entries.get(key, MISSING))
        for table, key in old_values
    }
    reads = interpreter.reads[first_read:]
    if not outer_loops:
        interpreter.reads.clear()
    carried_slots = _find_carried(old_values, updates, reads)
    return _RoundEffects(
        updates=updates,
        carried={
            (table, key): updates[table, key]
            for table, key in carried_slots
            if key not in (EXIT, RESULT)
        },
        read={(table, key) for table, key, _ in reads},
    )


def _find_carried(
    old_values: dict[Slot, Any], updates: dict[Slot, Any], reads: list[tuple[Table, Any, Any]]
) -> set[Slot]:
    """Find the slots that a round of a loop writes, and whose earlier value it reads or may keep.

    `old_values` and `updates` hold the written slots before and after the round. `reads` has the
    object, the key and the value of each read in it.
    """
    # A write in only some branches keeps the old value in the others.
    carried = {
        slot
        for slot, old in old_values.items()
        if old is not MISSING and _may_be_same(updates[slot], old)
    }
    for table, key, value in reads:
        if key is ITEMS and isinstance(table, Dict):  # it has listed the keys, so it has seen all
            carried |= {(owner, name) for owner, name in old_values if owner is table}
        elif (table, key) in old_values and _may_be_same(value, old_values[table, key]):
            carried.add((table, key))
    return carried


def _may_be_same(value: Any, old: Any) -> bool:
    """Tell whether any alternative of one value is the same as any alternative of the other."""
    return any(
        is_same(new, earlier)
        for new in list_alternatives(value)
        for earlier in list_alternatives(old)
    )


def _is_number(value: Any) -> bool:
    """Tell whether a value is a number, or a term that holds no object and so may be one."""
    return isinstance(value, int | float | Term) and _is_immutable(value)


def _is_immutable(value: Any) -> bool:
    """Tell whether a value is data that cannot change, so that a formula can stand for it."""
    for side in list_alternatives(value):
        if side is MISSING:
            continue
        if not isinstance(side, (*SCALARS, Term)):
            return False
        if isinstance(side, Unknown) and side.within:  # it may be an object
            return False
    return True


def _can_stand_for(placeholder: Any, update: Any) -> bool:
    """Tell whether a placeholder, None if there is none, covers what a loop's round leaves there.

    A Carried term stands only for immutable data. An unknown value stands for anything.
    """
    if placeholder is None:
        return False
    if _is_immutable(update):
        return True
    return not any(type(side) is Carried for side in list_alternatives(placeholder))


def _put_placeholder(interpreter: Interpreter, loop: Loop, slot: Slot, update: Any) -> Any:
    """Put a placeholder for the value from the round before into a slot, and give it.

    `update` is what a round of the loop is expected to leave there. The write can be undone.
    """
    table, key = slot
    placeholder = _make_placeholder(interpreter, loop, slot, update)
    interpreter.journal.append((table, key, table.entries.get(key, MISSING)))
    table.entries[key] = placeholder
    return placeholder


def _make_placeholder(interpreter: Interpreter, loop: Loop, slot: Slot, update: Any) -> Any:
    """Make the term for what a slot holds at the start of any round of a loop.

    `update` is what a round leaves there. The term is Carried for immutable data, and unknown for
    objects. For the key of a dict that may be absent, it is a choice between that and MISSING.
    """
    table, key = slot
    initial = interpreter.load(table, key)
    unset = Unknown("a value that only this loop sets", loop.place)
    placeholder: Term
    if _is_immutable(initial) and _is_immutable(update):
        placeholder = Carried(loop.round, replace_missing(initial, unset), loop.place)
    else:
        within = find_tables([initial, update])
        placeholder = Unknown("how this loop changes an object", loop.place, within)
    possible_values = list_alternatives(initial) + list_alternatives(update)
    if isinstance(table, Dict) and MISSING in possible_values:
        return choose(unset, placeholder, MISSING, loop.place)
    return placeholder


def _set_final_values(
    interpreter: Interpreter, loop: Loop, updates: dict[Slot, Any], placeholders: dict[Slot, Any]
) -> None:
    """Give each slot that a loop writes its value after the last round, and note an early exit.

    `updates` has the values at the end of one round, in terms of the `placeholders` at its start.
    """
    state = updates.pop((interpreter.frame, EXIT), RUNNING)
    result = updates.pop((interpreter.frame, RESULT), None)
    loop.early_exit = decide_truth(
        interpreter, map_choices(state, lambda side: side in (BROKEN, RETURNED))
    )
    for slot, update in updates.items():
        table, key = slot
        placeholder = placeholders.get(slot) or _make_placeholder(interpreter, loop, slot, update)
        final = map_choices(placeholder, partial(_make_final_value, interpreter, loop, update))
        interpreter.store(table, key, final)
    if RETURNED in list_alternatives(state):
        note_possible_return(
            interpreter, interpreter.unknown("at which round this loop returns", result)
        )
    elif BROKEN in list_alternatives(state):
        interpreter.store(
            interpreter.frame,
            EXIT,
            choose(interpreter.unknown("this loop"), BROKEN, RUNNING, loop.place),
        )


def _make_final_value(interpreter: Interpreter, loop: Loop, update: Any, placeholder: Any) -> Any:
    """Give a variable's value after a loop, each round of which turns `placeholder` into `update`.

    It is unknown if the variable holds an object, or if the loop may end early.
    """
    if placeholder is MISSING:
        return MISSING
    if type(placeholder) is not Carried or not _is_immutable(update):
        return interpreter.unknown("what this loop leaves", placeholder, update)
    placeholder.update = replace_missing(update, placeholder.initial)
    if loop.early_exit is not False:
        return Unknown("at which round this loop ends", loop.place)
    return Final(placeholder, loop.count)


def _guess_carried(frame: Frame, code: ast.AST) -> Iterator[Slot]:
    """Yield the slots that a loop is likely to pass from round to round, to save a pass over it.

    Such are the numbers that it assigns, and what it carried when it was last read.
    """
    for name in _list_assigned(code):
        if _is_number(frame.entries.get(name)):
            yield frame, name
    for *owner_path, key in _get_remembered_paths(code):
        table = _follow_path(frame, owner_path)
        if table and _is_immutable(table.entries.get(key, MISSING)):
            yield table, key


def _follow_path(frame: Frame, keys: list[Any]) -> Table | None:
    """Find the object that a chain of keys leads to from a frame. None if the chain breaks."""
    table: Table = frame
    for key in keys:
        held = find_tables([table.entries.get(key)])
        if not held:
            return None
        table = held[0]
    return table


def _remember_carried(frame: Frame, code: ast.AST, carried: dict[Slot, Any]) -> None:
    """Note the keys that lead from the frame to each carried slot, for the loop's next reading.

    `carried` has the value that a round leaves in each slot. Only immutable data is noted.
    """
    slots = [slot for slot, update in carried.items() if _is_immutable(update)]
    owners = {table for table, _ in slots}
    paths: dict[Table, tuple[Any, ...]] = {frame: ()}
    pending: list[Table] = [frame]
    while pending and not owners <= paths.keys():
        table = pending.pop(0)
        for key, value in table.entries.items():
            held = find_tables([value])
            if held and held[0] not in paths and type(held[0]) in _OBJECTS:
                paths[held[0]] = (*paths[table], key)
                pending.append(held[0])
    remembered = _get_remembered_paths(code)
    remembered[:] = [(*paths[table], key) for table, key in slots if table in paths]


@lru_cache(maxsize=256)
def _get_remembered_paths(code: ast.AST) -> list[tuple[Any, ...]]:
    """Give the list of the paths to the slots that a loop carried when it was last read.

    The cache is the storage: each loop gets one list, which starts empty and is changed in place.
    """
    return []


def _list_assigned(code: ast.AST) -> list[str]:
    """List the variables that the statements of a loop set, at its top level."""
    targets: list[ast.expr] = []
    for statement in getattr(code, "body", ()):
        if isinstance(statement, ast.Assign):
            targets += statement.targets
        elif isinstance(statement, ast.AugAssign):
            targets.append(statement.target)
    return [target.id for target in targets if isinstance(target, ast.Name)]
