"""Loops. A short one over known items is read round by round, and any other once for all rounds."""

import ast
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.workspace.tracing.assignment import assign, may_return
from lrviz.workspace.tracing.blocks import (
    BROKEN,
    CONTINUED,
    RETURNED,
    RUNNING,
    if_running,
    run_block,
)
from lrviz.workspace.tracing.interpreter import Interpreter, Loop, Raised, Stop, tables_in
from lrviz.workspace.tracing.objects import (
    EXIT,
    ITEMS,
    MISSING,
    RESULT,
    Dict,
    Frame,
    Instance,
    List,
    Table,
)
from lrviz.workspace.tracing.terms import (
    Carried,
    Final,
    Term,
    Unknown,
    alternatives,
    choose,
    is_same,
    map_choices,
)
from lrviz.workspace.tracing.values import SCALARS, as_series, truth

Slot = tuple[Table, Any]  # a variable, an attribute or a key
_MOST_PASSES = 6
_OBJECTS = (Instance, Dict, List)


class _Mark(NamedTuple):
    """A moment to go back to."""

    journal: int
    events: int
    losses: int

    @classmethod
    def of(cls, run: Interpreter) -> "_Mark":
        return cls(len(run.journal), len(run.events), len(run.losses))

    def rewind(self, run: Interpreter) -> None:
        run.undo(self.journal)
        del run.events[self.events :]
        for table in run.losses[self.losses :]:
            table.lost = None
        del run.losses[self.losses :]


def run_for(run: Interpreter, code: ast.For) -> None:
    source = run.evaluate(code.iter)
    series = as_series(run, source)

    def run_round(index: Any) -> None:
        assign(run, code.target, series.item(index))
        run_block(run, code.body)

    if type(series.source) is not tuple or series.count > limits.SCRIPT_UNROLLED:
        mark = _Mark.of(run)
        _summarise(run, code, Loop(series.count, series.source, run.place), run_round)
        # A loop around the loop over the batches is the one over the epochs. It stays summarised.
        is_outer = any(event.kind == "loop" for event in run.events[mark.events :])
        is_loader = isinstance(series.source, Instance) and _has_step(run, mark)
        count = None if is_outer or is_loader else run.decide(series.count)
        if not isinstance(count, int) or count > limits.SCRIPT_UNROLLED:
            is_data = isinstance(series.source, Instance) or _has_step(run, mark)
            if is_data or not isinstance(series.count, Unknown):
                run.record("loop", None)
            return _finish(run, code)
        mark.rewind(run)
    for index in range(run.decide(series.count)):
        if_running(run, lambda: run_round(index))  # noqa: B023
        _clear_exit(run, CONTINUED)
    return _finish(run, code)


def _has_step(run: Interpreter, mark: _Mark) -> bool:
    return any(event.kind == "step" for event in run.events[mark.events :])


def run_while(run: Interpreter, code: ast.While) -> None:
    mark = _Mark.of(run)
    place = run.place
    # `while True` often waits for something, and then reading more rounds would show nothing.
    for _ in range(limits.SCRIPT_UNROLLED // (20 if isinstance(code.test, ast.Constant) else 1)):
        state = run.narrow(run.frame.entries[EXIT])
        run.place = place
        condition = state == RUNNING and truth(run, run.evaluate(code.test))
        if isinstance(condition, Term) or isinstance(state, Term):
            break
        if not condition:
            return _finish(run, code)
        run_block(run, code.body)
        _clear_exit(run, CONTINUED)
    mark.rewind(run)
    run.place = place

    def run_round(index: Any) -> None:
        run.evaluate(code.test)
        run_block(run, code.body)

    count = run.unknown("how often this loop goes round")
    _summarise(run, code, Loop(count, None, place), run_round)
    return _finish(run, code)


def _clear_exit(run: Interpreter, kind: int) -> None:
    state = run.narrow(run.frame.entries[EXIT])
    if state != RUNNING:
        run.store(run.frame, EXIT, map_choices(state, lambda at: RUNNING if at == kind else at))


def _finish(run: Interpreter, code: ast.For | ast.While) -> None:
    if code.orelse:
        # A `break` in the else block belongs to the loop around this one.
        was_broken = map_choices(run.narrow(run.frame.entries[EXIT]), lambda at: at == BROKEN)
        _clear_exit(run, BROKEN)
        go_on = lambda: if_running(run, lambda: run_block(run, code.orelse))  # noqa: E731
        run.branch(truth(run, was_broken), lambda: None, go_on)
    else:
        _clear_exit(run, BROKEN)


def _summarise(
    run: Interpreter, code: ast.AST, loop: Loop, run_round: Callable[[Any], None]
) -> None:
    """Read the body with a placeholder for each value that one round leaves to the next.

    Which values those are shows only in the reading, so it is repeated until no more turn up.
    """
    frame = run.frame
    run.spend()
    start = run.steps
    carried: dict[Slot, Any] = dict.fromkeys(_guess_carried(frame, code), 0)
    for attempt in range(_MOST_PASSES):
        mark = _Mark.of(run)
        placeholders = {slot: _hold_place(run, loop, slot, new) for slot, new in carried.items()}
        before = _read_once(run, loop, run_round, start)
        updates = {slot: run.narrow(slot[0].entries.get(slot[1], MISSING)) for slot in before.old}
        run.undo(mark.journal)
        needed = {slot: updates[slot] for slot in before.used if slot[1] not in (EXIT, RESULT)}
        is_settled = all(_fits(placeholders.get(slot), new) for slot, new in needed.items())
        # A wrong guess has hidden a known value from the body, if that has read it.
        is_settled &= attempt > 0 or not (placeholders.keys() - updates.keys()) & before.read
        if is_settled and all(table.born >= start for table in run.losses[mark.losses :]):
            if attempt:
                _remember_carried(frame, code, [slot for slot in needed if _is_plain(needed[slot])])
            _leave(run, loop, updates, placeholders)
            return
        del run.events[mark.events :]
        carried = {slot: new for slot, new in carried.items() if attempt or slot in updates}
        for slot, new in needed.items():
            # An object that an earlier pass has seen there stays among those that it may be.
            earlier = carried.get(slot)
            carried[slot] = (new, earlier) if tables_in([earlier]) else new
    raise Stop(Unknown("how the rounds of this loop depend on each other", loop.place))


class _Pass(NamedTuple):
    old: dict[Slot, Any]  # what the body has written, with the value before
    used: set[Slot]  # those of them whose value from before it has also read
    read: set[Slot]


def _read_once(run: Interpreter, loop: Loop, run_round: Callable[[Any], None], start: int) -> _Pass:
    first_write, first_read = len(run.journal), len(run.reads)
    outer = run.loops
    run.loops = (*outer, loop)
    try:
        run_round(loop.round)
    except Raised:
        run.possible_raises += 1  # the loop may have no round at all
    finally:
        run.loops = outer
        run.place = loop.place
    old: dict[Slot, Any] = {}
    for table, key, value in run.journal[first_write:]:
        if table.born < start:
            old.setdefault((table, key), run.narrow(value))
    # A write in only some branches keeps the old value in the others.
    now = {(table, key): run.narrow(table.entries.get(key, MISSING)) for table, key in old}
    used = {slot for slot in old if old[slot] is not MISSING and _may_be(now[slot], old[slot])}
    for table, key, value in run.reads[first_read:]:
        if key is ITEMS and isinstance(table, Dict):
            used |= {slot for slot in old if slot[0] is table}
        elif (table, key) in old and _may_be(value, old[table, key]):
            used.add((table, key))
    read = {(table, key) for table, key, _ in run.reads[first_read:]}
    if not outer:
        run.reads.clear()
    return _Pass(old, used, read)


def _may_be(value: Any, old: Any) -> bool:
    return any(is_same(one, other) for one in alternatives(value) for other in alternatives(old))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Term) and _is_plain(value)


def _is_plain(value: Any) -> bool:
    """Tell whether a value is data that cannot change, so that a formula can stand for it."""
    return all(
        each is MISSING or (isinstance(each, (*SCALARS, Term)) and not getattr(each, "within", ()))
        for each in alternatives(value)
    )


def _fits(placeholder: Any, update: Any) -> bool:
    if placeholder is None:
        return False
    return _is_plain(update) or not any(type(each) is Carried for each in alternatives(placeholder))


def _hold_place(run: Interpreter, loop: Loop, slot: Slot, update: Any) -> Any:
    table, key = slot
    placeholder = _carry(run, loop, slot, update)
    run.journal.append((table, key, table.entries.get(key, MISSING)))
    table.entries[key] = placeholder
    return placeholder


def _carry(run: Interpreter, loop: Loop, slot: Slot, update: Any) -> Any:
    initial = run.load(*slot)
    unset = Unknown("a value that only this loop sets", loop.place)
    carried: Term
    if _is_plain(initial) and _is_plain(update):
        known = map_choices(initial, lambda each: unset if each is MISSING else each)
        carried = Carried(loop.round, known, loop.place)
    else:
        within = tables_in([initial, update])
        carried = Unknown("how this loop changes an object", loop.place, within)
    may_lack_key = isinstance(slot[0], Dict) and MISSING in (
        *alternatives(initial),
        *alternatives(update),
    )
    return choose(unset, carried, MISSING, loop.place) if may_lack_key else carried


def _leave(
    run: Interpreter, loop: Loop, updates: dict[Slot, Any], placeholders: dict[Slot, Any]
) -> None:
    """Give each slot that the body writes its value after the last round."""
    state = updates.pop((run.frame, EXIT), RUNNING)
    result = updates.pop((run.frame, RESULT), None)
    loop.early_exit = truth(run, map_choices(state, lambda at: at in (BROKEN, RETURNED)))
    for slot, update in updates.items():
        placeholder = placeholders.get(slot) or _carry(run, loop, slot, update)

        def finish(carried: Any, update: Any = update) -> Any:
            if type(carried) is not Carried or not _is_plain(update):
                is_unset = carried is MISSING
                return (
                    carried if is_unset else run.unknown("what this loop leaves", carried, update)
                )
            carried.update = map_choices(
                update, lambda at: carried.initial if at is MISSING else at
            )
            if loop.early_exit is not False:
                return Unknown("at which round this loop ends", loop.place)
            return Final(carried, loop.count)

        run.store(*slot, map_choices(placeholder, finish))
    if RETURNED in alternatives(state):
        may_return(run, run.unknown("at which round this loop returns", result))
    elif BROKEN in alternatives(state):
        run.store(run.frame, EXIT, choose(run.unknown("this loop"), BROKEN, RUNNING, loop.place))


def _guess_carried(frame: Frame, code: ast.AST) -> Iterator[Slot]:
    """Find the numbers that a loop is likely to carry. A right guess saves a pass."""
    for name in _list_assigned(code):
        if _is_number(frame.entries.get(name)):
            yield frame, name
    for path in _list_found_before(code):
        table: Any = frame
        for key in path[:-1]:
            table = next(iter(tables_in([table.entries.get(key)])), None) if table else None
        if table and _is_plain(table.entries.get(path[-1], MISSING)):
            yield table, path[-1]


def _remember_carried(frame: Frame, code: ast.AST, slots: Collection[Slot]) -> None:
    """Note the way from the frame to each slot, for the next time that this loop is read."""
    paths: dict[Table, tuple[Any, ...]] = {frame: ()}
    pending: list[Table] = [frame]
    while pending and not paths.keys() >= {table for table, _ in slots}:
        table = pending.pop(0)
        for key, value in table.entries.items():
            for held in tables_in([value])[:1]:
                if held not in paths and type(held) in _OBJECTS:
                    paths[held] = (*paths[table], key)
                    pending.append(held)
    _list_found_before(code)[:] = [(*paths[table], key) for table, key in slots if table in paths]


@lru_cache(maxsize=256)
def _list_found_before(code: ast.AST) -> list[tuple[Any, ...]]:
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
