"""Puts a config's values into the reading of a script, and finds the keys that come out changed."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lrviz import config
from lrviz.config import Node
from lrviz.trainers.openmmlab.code.script.assignments import Assignment, ListLength, is_missing_key
from lrviz.trainers.openmmlab.code.script.models import BATCH, GPUS, LENGTH, STEPS
from lrviz.trainers.openmmlab.code.script.reading import (
    ScriptReading,
    describe_unknown_key,
    read_script,
    show_place,
)
from lrviz.trainers.openmmlab.code.training import (
    MmTraining,
    Question,
    Removed,
    ScriptEdit,
    ScriptKeys,
    UncertainKey,
    bears_on,
)
from lrviz.workspace.memory import remembered
from lrviz.workspace.tracing.objects import MISSING
from lrviz.workspace.tracing.sections import Key, read_key
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import (
    Input,
    Term,
    Unknown,
    Variable,
    explain,
    terms_in,
)

_RATE = "optimizer.lr"
_EXTENTS = ("runner.max_epochs", "runner.max_iters")
_BASE_BATCH = Key(("auto_scale_lr", "base_batch_size"))
_SOME_LENGTH = 10_007  # of a loader, to see how the script computes the steps from it
_DEFAULT_BATCH = 2  # of MMDetection's loader


def follow_script(question: Question, root: Node, keys: ScriptKeys, gpus: int) -> MmTraining:
    def read_input(name: Any) -> Any:
        return gpus if name == GPUS else read_key(root, name)

    # The workflow says how many loaders there are, and the first of them has the batch.
    needed = (*question.watched, "workflow")

    def read_watched(name: Any) -> Any:
        if name == GPUS or not name.path or bears_on(str(name), needed):
            return read_input(name)
        return Unknown(f"the key {name}", None)

    if question.words is None:
        # Most scripts leave the schedule alone whatever the other keys hold. Showing that takes
        # a few readings for a whole audit, and not one for each shape of config.
        reading = _find_reading(question, read_watched, is_partial=True)
        facts = reading.facts
        is_open = facts.uncertain_keys or facts.stop or facts.hook_classes or reading.is_forked
        if not is_open:
            training = _solve(reading, read_watched, root, keys)
            if not (training.edits or training.uncertain_keys):
                return training
    return _solve(_find_reading(question, read_input, is_partial=False), read_input, root, keys)


def _solve(
    reading: ScriptReading, read_input: Callable[[Any], Any], root: Node, keys: ScriptKeys
) -> MmTraining:
    if reading.facts.setup_file and not reading.facts.reads_runner and root.find("total_epochs"):
        keys = keys._replace(length_key="total_epochs")
    solver = Solver(read_input)
    doubts = list(reading.facts.uncertain_keys)
    outcomes: dict[str, list[ScriptEdit]] = {}
    scales = reading.facts.scales
    steps: list[Assignment] = []
    for part, place in reading.parts:
        if part.key == STEPS:
            steps += part.assignments
            continue
        assignments = list(_name_keys(part.assignments, root, keys))
        for at, each in enumerate(assignments):
            if each.key == _RATE and _depends_on(each.value, _BASE_BATCH):
                unscaled = _undo_scaling(each.value, read_input, root, keys)
                scales = unscaled is not None
                assignments[at] = each._replace(value=unscaled) if scales else each
        edits = _find_edits(assignments, root, solver, keys.watched, doubts)
        first = outcomes.setdefault(part.key, edits)
        if [edit[:2] for edit in first] != [edit[:2] for edit in edits] and not doubts:
            key = (edits or first)[0].key
            where = (edits or first)[0].place if part.key == "" else show_place(place)
            doubts.append(UncertainKey(key, f"{where} may train with another {key} than is drawn"))
    edits = [edit for found in outcomes.values() for edit in found]
    epochs = next((each.value for each in edits if each.key == keys.length_key), None)
    doubts += _check_steps(steps, read_input, epochs or root.get(keys.length_key))
    devices = solver.solve(reading.devices)
    return reading.facts._replace(
        edits=edits,
        uncertain_keys=list(dict.fromkeys(doubts)),
        scales=scales,
        devices=devices if isinstance(devices, int) else None,
    )


@remembered
def _list_readings(question: Question, is_partial: bool) -> list[ScriptReading]:
    """Give the readings so far, the last used first. Configs of one shape share one."""
    return []


def _find_reading(
    question: Question, read_input: Callable[[Any], Any], *, is_partial: bool
) -> ScriptReading:
    readings = _list_readings(question, is_partial)
    for at, reading in enumerate(readings):
        if reading.trace is None or reading.trace.holds_for(read_input):
            readings.insert(0, readings.pop(at))
            return reading
    reading = read_script(question, read_input)
    if reading.trace:
        # Where an input decided nothing, both branches were read. That holds for any config.
        decided = [each for each in reading.trace.decisions if not isinstance(each[1], Term)]
        reading = reading._replace(trace=reading.trace._replace(decisions=decided))
    readings.insert(0, reading)
    return reading


def _name_keys(
    assignments: Sequence[Assignment], root: Node, keys: ScriptKeys
) -> Iterator[Assignment]:
    """Give the batch and the length the keys that this config has for them."""
    for each in assignments:
        # A script makes the runner's section from total_epochs where the config has none.
        is_made_up = each.key.startswith("runner") and not root.find("runner")
        if each.key == BATCH:
            key = keys.batch_key
        elif each.key == LENGTH or (is_made_up and each.key in _EXTENTS):
            key = keys.length_key
        else:
            if not (is_made_up and each.key in ("runner", "runner.type")):
                yield each
            continue
        is_default = each.key == BATCH and each.value == _DEFAULT_BATCH and not root.find(key)
        # The rules for configs know which key for one thing counts, and report a missing one.
        is_alias = isinstance(each.value, Input) and str(each.value.name) in (key, *keys.aliases)
        if not (is_default or is_alias or is_missing_key(each.value)):
            yield each._replace(key=key)


def _depends_on(value: Any, name: object) -> bool:
    return any(isinstance(term, Input) and term.name == name for term in terms_in(value))


def _undo_scaling(
    rate: Any, read_input: Callable[[Any], Any], root: Node, keys: ScriptKeys
) -> float | None:
    """Give the rate before auto_scale_lr, or None if the script scales in another way."""
    each = root.get(keys.batch_key, _DEFAULT_BATCH)
    base = read_input(_BASE_BATCH)
    if not (isinstance(each, int) and isinstance(base, int | float)):
        return None
    batch = each * read_input(GPUS)
    scaled = Solver(read_input).solve(rate)
    unscaled = Solver(lambda name: batch if name == _BASE_BATCH else read_input(name)).solve(rate)
    if not isinstance(unscaled, int | float):
        return None
    if not base:  # the rules for configs report that
        return unscaled
    is_linear = isinstance(scaled, float) and math.isclose(scaled, unscaled * batch / base)
    return unscaled if is_linear else None


def _find_edits(
    assignments: Sequence[Assignment],
    root: Node,
    solver: Solver,
    watched: tuple[str, ...],
    doubts: list[UncertainKey],
) -> list[ScriptEdit]:
    """Carry the assignments out on a copy. A value that is not known adds to `doubts`."""
    if not assignments:
        return []
    tops = dict.fromkeys(each.key.partition(".")[0] for each in assignments)
    old = {top: root.get(top) for top in tops if root.find(top)}
    new = {top: root.get(top) for top in old}
    for key, value, place in assignments:
        solved = solver.solve(value)
        if isinstance(solved, Term):
            why = explain(solved) or Unknown("a value that is known only as it trains", place)
            # Another optimizer with the same arguments gets the same rates.
            matters = not key or (bears_on(key, watched) and not key.endswith("optimizer.type"))
            if matters:
                doubts.append(describe_unknown_key(key, why, place))
            solved = root.get(key, MISSING)
        if key:
            _assign(new, key.split("."), solved)
    edits = []
    for key, value in _compare("", old, new):
        related = (each for each in reversed(assignments) if bears_on(key, (each.key,)))
        cause = next(related, assignments[-1])
        edits.append(
            ScriptEdit(key, value, show_place(cause.place), _depends_on(cause.value, GPUS))
        )
    return edits


def _assign(holder: Any, names: Sequence[str], value: Any) -> None:
    name, *rest = names
    is_item = isinstance(holder, list) and name.isdecimal() and int(name) < len(holder)
    if not (is_item or isinstance(holder, dict)):
        return
    slot = int(name) if is_item else name
    old = holder[slot] if is_item else holder.get(name)
    if rest:
        if old is None and value is not MISSING:
            old = holder[slot] = {}
        _assign(old, rest, value)
    elif isinstance(value, ListLength):
        kept = old if isinstance(old, list) else []
        holder[slot] = (kept + [None] * value.items)[: value.items]
    elif value is not MISSING:
        holder[slot] = _copy(value)
    elif not is_item:
        holder.pop(name, None)


def _copy(value: Any) -> Any:
    """Copy a value into the form that a config's tree gives."""
    if isinstance(value, dict):
        return {str(name): _copy(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy(item) for item in value]
    if isinstance(value, int | float | str | config.UnknownValue | None):
        return value
    return config.UnknownValue("the training script sets it")


def _compare(key: str, old: Any, new: Any) -> Iterator[tuple[str, Any]]:
    """Yield the innermost keys that differ, each with its new value."""
    if old == new or (old is Removed.KEY and new is None):
        return
    is_as_long = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if is_as_long and all(isinstance(item, dict) for item in new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield key, new
        return
    for name in old | new:
        inner = f"{key}.{name}" if key else name
        yield from _compare(inner, old.get(name, Removed.KEY), new.get(name, Removed.KEY))


def _check_steps(
    steps: Sequence[Assignment], read_input: Callable[[Any], Any], epochs: Any
) -> Iterator[UncertainKey]:
    """Det3D's scheduler must be told the epochs times the length of the loader."""
    for _, value, place in steps if isinstance(epochs, int) else ():
        sizes = (term for term in terms_in(value) if isinstance(term, Variable))
        lengths: dict[Term, int] = dict.fromkeys(sizes, _SOME_LENGTH)
        if Solver(read_input, lengths).solve(value) != epochs * _SOME_LENGTH:
            where = show_place(getattr(value, "place", None) or place)
            yield UncertainKey(
                "", f"{where} may give the scheduler another length than the run has"
            )
