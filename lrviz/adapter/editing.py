"""From what should change to the new text, and from that text to what did change."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from lrviz.adapter.launches import Launches
from lrviz.adapter.scaling import (
    Change,
    Scaling,
    as_numbers,
    find_schedule_changes,
    find_size_changes,
)
from lrviz.config import Document, Node
from lrviz.config.writing import are_equal_values, relocate_config, rewrite_config
from lrviz.errors import LrvizError
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan
from lrviz.words import join_words

_COMPUTED_TOLERANCE = 0.005  # a file's own arithmetic may round otherwise than lrviz does


class ChangedValue(NamedTuple):
    """A key whose number or text differs between two configs."""

    key: str
    old_value: Any
    new_node: Node


def plan_changes(launches: Launches, scaling: Scaling) -> list[Change]:
    """List the keys that the new config must change, each with its old and its new value.

    What the user set stays as they set it, with all that the file computes from it.
    """
    recipe = launches.recipe
    stretch = launches.stretch
    written = launches.written.root
    edits = launches.unadapted.launch.edits
    schedule_changes = list(
        find_schedule_changes(launches.original.plan.root, recipe, stretch, scaling)
    )
    size_changes = list(find_size_changes(written, recipe, stretch.old, stretch.new))
    if launches.written.document.names_read or recipe.editing.rewrite:
        values = {change.key: change.new for change in size_changes} | dict(edits)
        with suppress(LrvizError):  # the final copy is refused too, with all of its values
            computed = _load_root(launches, _rewrite(launches, values))
            schedule_changes = [
                _prefer_computed_value(change, computed, written) for change in schedule_changes
            ]
    changes = {change.key: change for change in size_changes}  # the user sees these first
    for change in schedule_changes:
        if launches.unadapted.root.get(change.key) == written.get(change.key):
            changes[change.key] = change
    for key, value in edits.items():
        changes[key] = Change(key, value, "a new run" if key in launches.fresh_start else "--set")
    changes |= {change.key: change for change in size_changes}  # and they overrule the others
    completed = (
        change._replace(old=recipe.get_value(written, key)) for key, change in changes.items()
    )
    return [change for change in completed if not are_equal_values(change.old, change.new)]


def _prefer_computed_value(change: Change, computed: Node, written: Node) -> Change:
    """Give a change the value that the file computes by itself, if that is about the same.

    The file's formula can then stay. `written` is the config as it stands, and `computed` is the
    config with the new batch and length put in.
    """
    computed_value = computed.get(change.key)
    computed_numbers = as_numbers(computed_value)
    wanted_numbers = as_numbers(change.new)
    if computed_value == written.get(change.key) or len(computed_numbers) != len(wanted_numbers):
        return change
    for number, wanted in zip(computed_numbers, wanted_numbers, strict=True):
        if not math.isclose(number, wanted, rel_tol=_COMPUTED_TOLERANCE):
            return change
    return change._replace(new=computed_value)


def write_copy(launches: Launches, new_values: Mapping[str, Any]) -> Document:
    """Make a copy of the original config in memory, with new values for some keys.

    The other numbers of its schedule keep their values. `launches.unadapted` is the original
    config as it would run on the user's hardware, and its `used` lists the keys that it reads.
    """
    recipe = launches.recipe
    # A variable may feed a key that is to change, and also one that is not.
    schedule_keys = {*launches.unadapted.used, *recipe.rates.keys}
    schedule_keys.update(timing.key for timing in recipe.length.timings)
    # The new values go first, since the first key that a variable feeds decides its value.
    values = dict(new_values)
    for key in sorted(schedule_keys):
        old_value = launches.unadapted.root.get(key)
        if as_numbers(old_value):
            values.setdefault(key, old_value)
    return _rewrite(launches, values)


def _rewrite(launches: Launches, values: Mapping[str, Any]) -> Document:
    """Copy the text of the recipe, edited so that each dotted key has the given value."""
    document = launches.written.document
    if rewrite_script := launches.recipe.editing.rewrite:
        return rewrite_script(document, values)
    return rewrite_config(document, values, partial(_load_root, launches))


def _load_root(launches: Launches, copy: Document) -> Node:
    """Load an edited copy of the recipe as its trainer would, with its bases merged."""
    return launches.written.trainer.load_tree(copy, launches.written.launch).root


def move_config(plan: Plan[Any], options: Options, path: str) -> Plan[Any]:
    """Read the plan's config as though it lay at `path`, still inheriting from the same files."""
    moved = plan_of(relocate_config(plan.document, path), options)
    # Such a base is named from the trainer's folder, which is out of sight from the new place.
    lost_bases = {base.source.real_path for base in plan.tree.bases}
    lost_bases -= {base.source.real_path for base in moved.tree.bases}
    full_paths = {}
    for key, node in plan.document.root.walk():
        for base in lost_bases:
            if isinstance(node.value, str) and base.endswith(os.sep + os.path.normpath(node.value)):
                full_paths[key] = base
    if not full_paths:
        return moved
    return plan_of(rewrite_config(moved.document, full_paths, lambda copy: copy.root), options)


def find_changed_values(old_root: Node, new_root: Node) -> Iterator[ChangedValue]:
    """Yield each key of the new config that holds another number or text than in the old one."""
    old_values = {key: node.value for key, node in old_root.walk()}
    for key, node in new_root.walk():
        old_value = old_values.get(key)
        if isinstance(node.value, int | float | str) and repr(node.value) != repr(old_value):
            yield ChangedValue(key, old_value, node)


def find_side_effects(
    launches: Launches, new_config: Document, planned: Sequence[Change]
) -> Iterator[Change]:
    """Yield what changed beyond the plan: variables, YAML anchors, and other keys they feed."""
    planned_prefixes = tuple(f"{change.key}." for change in planned)
    new_root = _load_root(launches, new_config)
    for key, old_value, node in find_changed_values(launches.written.root, new_root):
        if f"{key}.".startswith(planned_prefixes):
            continue
        if node.made_from:
            reason = f"follows {join_words([use.variable for use in node.made_from])}"
        elif "." in key:
            reason = "shares its value with a key above"
        else:
            reason = "a key above is computed from it"
        yield Change(key=key, new=node.value, reason=reason, old=old_value)
