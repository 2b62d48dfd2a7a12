"""Puts a config's values into the reading of a script, and finds the keys that come out changed."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lrviz import config
from lrviz.config import Node
from lrviz.trainers.openmmlab.code.script.assignments import Assignment, ListLength, is_missing_key
from lrviz.trainers.openmmlab.code.script.models import BATCH, GPUS, LENGTH, STEPS, WHOLE
from lrviz.trainers.openmmlab.code.script.reading import (
    ScriptReading,
    describe_unknown_key,
    read_script,
    show_place,
)
from lrviz.trainers.openmmlab.code.training import (
    MmTraining,
    Removed,
    ScriptEdit,
    ScriptKeys,
    ScriptRequest,
    UncertainKey,
    is_related_key,
)
from lrviz.workspace.memory import remember
from lrviz.workspace.tracing.objects import MISSING
from lrviz.workspace.tracing.sections import Key, read_key
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import (
    Input,
    Term,
    Unknown,
    Variable,
    explain,
    walk_terms,
)

_RATE = "optimizer.lr"
_RUNNER_LENGTHS = ("runner.max_epochs", "runner.max_iters")
_BASE_BATCH = Key(("auto_scale_lr", "base_batch_size"))
_PROBE_LENGTH = 10_007  # of a loader, to see how the script computes the steps from it
_DEFAULT_BATCH = 2  # of MMDetection's loader

# Gives the value of one of the script's inputs: a Key of the config, or GPUS.
InputReader = Callable[[Any], Any]


class _Changes(NamedTuple):
    """What some assignments do to a config."""

    edits: list[ScriptEdit]
    uncertain_keys: list[UncertainKey]


def follow_script(request: ScriptRequest, root: Node, keys: ScriptKeys, gpus: int) -> MmTraining:
    """Find what the requested script does to the config `root` when it trains on `gpus` GPUs."""

    def read_input(name: Any) -> Any:
        return gpus if name == GPUS else read_key(root, name)

    # The workflow says how many loaders there are, and the first of them has the batch.
    needed_keys = (*request.watched, "workflow")

    def read_watched_input(name: Any) -> Any:
        if name == GPUS or not name.path or is_related_key(str(name), needed_keys):
            return read_input(name)
        return Unknown(f"the key {name}", None)

    if request.words is None:
        # Most scripts leave the schedule alone whatever the other keys hold. Showing that takes
        # a few readings for a whole audit, and not one for each shape of config.
        reading = _get_reading(request, read_watched_input, is_partial=True)
        if not _needs_all_keys(reading):
            training = _apply_config(reading, read_watched_input, root, keys)
            if not (training.edits or training.uncertain_keys):
                return training
    reading = _get_reading(request, read_input, is_partial=False)
    return _apply_config(reading, read_input, root, keys)


def _needs_all_keys(reading: ScriptReading) -> bool:
    """Tell whether a reading that knew only the watched keys found something to report.

    With the values of the other keys, the script may never take the branch that does it.
    """
    facts = reading.facts
    has_findings = facts.uncertain_keys or facts.stop_place or facts.classes.hooks
    return bool(has_findings) or reading.has_several_setups


def _apply_config(
    reading: ScriptReading, read_input: InputReader, root: Node, keys: ScriptKeys
) -> MmTraining:
    """Put the values of the config `root` into a script's reading, and work out its edits."""
    setup = reading.facts.own_setup
    if setup and not setup.reads_runner and root.find("total_epochs"):
        keys = keys._replace(length_key="total_epochs")
    solver = Solver(read_input)
    uncertain_keys = list(reading.facts.uncertain_keys)
    edits_by_section: dict[str, list[ScriptEdit]] = {}
    total_steps: list[Assignment] = []
    for section, place in reading.sections:
        if section.key == STEPS:
            total_steps += section.assignments
            continue
        assignments = list(_resolve_placeholders(section.assignments, root, keys))
        scales = _take_out_scaling(assignments, read_input, root, keys)
        if setup and scales is not None:
            setup = setup._replace(scales=scales)
        changes = _find_changes(assignments, root, solver, keys.watched)
        uncertain_keys += changes.uncertain_keys
        # Several calls may take the same section. The first one is drawn.
        drawn_edits = edits_by_section.setdefault(section.key, changes.edits)
        if not _are_same_edits(drawn_edits, changes.edits) and not uncertain_keys:
            edit = (changes.edits or drawn_edits)[0]
            where = edit.place if section.key == WHOLE else show_place(place)
            message = f"{where} may train with another {edit.key} than is drawn"
            uncertain_keys.append(UncertainKey(edit.key, message))
    edits = [edit for section_edits in edits_by_section.values() for edit in section_edits]
    edited_epochs = next((edit.value for edit in edits if edit.key == keys.length_key), None)
    epochs = edited_epochs or root.get(keys.length_key)
    uncertain_keys += _check_total_steps(total_steps, read_input, epochs)
    devices = solver.solve(reading.devices)
    return reading.facts._replace(
        edits=edits,
        uncertain_keys=list(dict.fromkeys(uncertain_keys)),
        own_setup=setup,
        devices=devices if isinstance(devices, int) else None,
    )


def _are_same_edits(first: Sequence[ScriptEdit], second: Sequence[ScriptEdit]) -> bool:
    """Tell whether two lists of edits set the same keys to the same values, on whatever lines."""
    return [(edit.key, edit.value) for edit in first] == [(edit.key, edit.value) for edit in second]


@remember
def _get_cached_readings(request: ScriptRequest, is_partial: bool) -> list[ScriptReading]:
    """Return the list in which the caller keeps a script's readings, the last used first.

    `@remembered` gives the same list again for the same arguments.
    """
    return []


def _get_reading(
    request: ScriptRequest, read_input: InputReader, *, is_partial: bool
) -> ScriptReading:
    """Return a cached reading whose branches these inputs take too, or else read the script.

    `is_partial` says that `read_input` knows only the watched keys. Such readings are kept apart.
    """
    readings = _get_cached_readings(request, is_partial)
    for index, reading in enumerate(readings):
        if reading.trace is None or reading.trace.holds_for(read_input):
            readings.insert(0, readings.pop(index))
            return reading
    reading = read_script(request, read_input)
    if reading.trace:
        # Where an input decided nothing, both branches were read. That holds for any config.
        decisions = []
        for decision in reading.trace.decisions:
            _, outcome = decision
            if not isinstance(outcome, Term):
                decisions.append(decision)
        reading = reading._replace(trace=reading.trace._replace(decisions=decisions))
    readings.insert(0, reading)
    return reading


def _resolve_placeholders(
    assignments: Sequence[Assignment], root: Node, keys: ScriptKeys
) -> Iterator[Assignment]:
    """Yield the assignments, with this config's own keys in place of BATCH and LENGTH.

    An assignment to one of these two is dropped if it only passes on what the config says.
    """
    for assignment in assignments:
        value = assignment.value
        # A script makes the runner's section from total_epochs where the config has none.
        is_made_up = assignment.key.startswith("runner") and not root.find("runner")
        if is_made_up and assignment.key in ("runner", "runner.type"):
            continue
        if assignment.key == BATCH:
            key = keys.batch_key
        elif assignment.key == LENGTH or (is_made_up and assignment.key in _RUNNER_LENGTHS):
            key = keys.length_key
        else:
            yield assignment
            continue
        is_default = assignment.key == BATCH and value == _DEFAULT_BATCH and not root.find(key)
        # The rules for configs know which key for one thing counts, and report a missing one.
        is_alias = isinstance(value, Input) and str(value.name) in (key, *keys.aliases)
        if not (is_default or is_alias or is_missing_key(value)):
            yield assignment._replace(key=key)


def _depends_on(value: Any, name: object) -> bool:
    """Tell whether a traced value is computed from the script's input `name`."""
    return any(isinstance(term, Input) and term.name == name for term in walk_terms(value))


def _take_out_scaling(
    assignments: list[Assignment], read_input: InputReader, root: Node, keys: ScriptKeys
) -> bool | None:
    """Replace each rate that auto_scale_lr has scaled by the unscaled one, in place.

    The trainer's own reading scales it later. Return whether the script scales as MMDetection
    does, or None if no rate is computed from base_batch_size.
    """
    scales = None
    for index, assignment in enumerate(assignments):
        if assignment.key == _RATE and _depends_on(assignment.value, _BASE_BATCH):
            unscaled = _undo_scaling(assignment.value, read_input, root, keys)
            scales = unscaled is not None
            if scales:
                assignments[index] = assignment._replace(value=unscaled)
    return scales


def _undo_scaling(rate: Any, read_input: InputReader, root: Node, keys: ScriptKeys) -> float | None:
    """Return a traced rate as it was before auto_scale_lr. None if it is scaled in another way."""
    per_gpu = root.get(keys.batch_key, _DEFAULT_BATCH)
    base_batch = read_input(_BASE_BATCH)
    if not (isinstance(per_gpu, int) and isinstance(base_batch, int | float)):
        return None
    batch = per_gpu * read_input(GPUS)
    scaled = Solver(read_input).solve(rate)
    # With the run's own batch as base_batch_size, the factor is 1.
    unscaled = Solver(lambda name: batch if name == _BASE_BATCH else read_input(name)).solve(rate)
    if not isinstance(unscaled, int | float):
        return None
    if not base_batch:  # the rules for configs report that
        return unscaled
    is_linear = isinstance(scaled, float) and math.isclose(scaled, unscaled * batch / base_batch)
    return unscaled if is_linear else None


def _find_changes(
    assignments: Sequence[Assignment], root: Node, solver: Solver, watched: tuple[str, ...]
) -> _Changes:
    """Carry the assignments out on a copy of the config `root`, and list the keys that differ.

    A key whose new value cannot be computed keeps its old one. If it is watched, it is uncertain.
    """
    changes = _Changes(edits=[], uncertain_keys=[])
    if not assignments:
        return changes
    top_names = dict.fromkeys(assignment.key.partition(".")[0] for assignment in assignments)
    old = {name: root.get(name) for name in top_names if root.find(name)}
    new = {name: root.get(name) for name in old}
    for key, value, place in assignments:
        solved = solver.solve(value)
        if isinstance(solved, Term):
            cause = explain(solved) or Unknown("a value that is known only as it trains", place)
            # Another optimizer with the same arguments gets the same rates.
            is_optimizer_type = key.endswith("optimizer.type")
            if key == WHOLE or (is_related_key(key, watched) and not is_optimizer_type):
                changes.uncertain_keys.append(describe_unknown_key(key, cause, place))
            solved = root.get(key, MISSING)
        if key != WHOLE:
            _assign(new, key.split("."), solved)
    for key, value in _list_differences("", old, new):
        assignment = _find_last_assignment(assignments, key)
        depends_on_gpus = _depends_on(assignment.value, GPUS)
        changes.edits.append(ScriptEdit(key, value, show_place(assignment.place), depends_on_gpus))
    return changes


def _find_last_assignment(assignments: Sequence[Assignment], key: str) -> Assignment:
    """Return the last assignment to a key, or to one around or inside it. Else the last of all."""
    for assignment in assignments[::-1]:
        if is_related_key(key, (assignment.key,)):
            return assignment
    return assignments[-1]


def _assign(container: Any, names: Sequence[str], value: Any) -> None:
    """Set the value at the path `names` in nested dicts and lists. Skip a path that leads nowhere.

    MISSING deletes a dict's key, and a ListLength cuts or pads a list.
    """
    name, *rest = names
    is_item = isinstance(container, list) and name.isdecimal() and int(name) < len(container)
    if not (is_item or isinstance(container, dict)):
        return
    slot = int(name) if is_item else name
    old = container[slot] if is_item else container.get(name)
    if rest:
        if old is None and value is not MISSING:
            old = {}
            container[slot] = old
        _assign(old, rest, value)
    elif isinstance(value, ListLength):
        old_items = old if isinstance(old, list) else []
        padded = old_items + [None] * value.items
        container[slot] = padded[: value.items]
    elif value is not MISSING:
        container[slot] = _copy_as_config_value(value)
    elif not is_item:
        container.pop(name, None)


def _copy_as_config_value(value: Any) -> Any:
    """Copy a value into the form that a config's tree gives."""
    if isinstance(value, dict):
        return {str(name): _copy_as_config_value(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy_as_config_value(item) for item in value]
    if isinstance(value, int | float | str | config.UnknownValue | None):
        return value
    return config.UnknownValue("the training script sets it")


def _list_differences(key: str, old: Any, new: Any) -> Iterator[tuple[str, Any]]:
    """Yield each innermost key at which two values differ, with its new value.

    `key` is the dotted key of both values. Removed.KEY stands for a key that is absent.
    """
    if old == new or (old is Removed.KEY and new is None):
        return
    is_as_long = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if is_as_long and all(isinstance(item, dict) for item in new):
        # Compare lists of sections, such as custom_hooks, item by item.
        old = dict(enumerate(old))
        new = dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield key, new
        return
    for name in old | new:
        inner = f"{key}.{name}" if key else name
        yield from _list_differences(inner, old.get(name, Removed.KEY), new.get(name, Removed.KEY))


def _check_total_steps(
    total_steps: Sequence[Assignment], read_input: InputReader, epochs: Any
) -> Iterator[UncertainKey]:
    """Report each total_step of Det3D's scheduler that is not `epochs` × the loader's length."""
    if not isinstance(epochs, int):
        return
    for _, value, place in total_steps:
        loader_lengths = (term for term in walk_terms(value) if isinstance(term, Variable))
        probes: dict[Term, int] = dict.fromkeys(loader_lengths, _PROBE_LENGTH)
        if Solver(read_input, probes).solve(value) != epochs * _PROBE_LENGTH:
            where = show_place(getattr(value, "place", None) or place)
            message = f"{where} may give the scheduler another length than the run has"
            yield UncertainKey("", message)
