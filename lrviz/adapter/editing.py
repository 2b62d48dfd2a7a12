"""From what should change to the new text, and from that text to what did change."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from lrviz.adapter.launches import Launches
from lrviz.adapter.scaling import Change, Scaling, as_numbers, followers, launch_changes, value_at
from lrviz.config import Document, Node
from lrviz.config.writing import relocated, rewritten, same
from lrviz.errors import LrvizError
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan
from lrviz.words import join_words


def planned_changes(launches: Launches, rates: Scaling) -> list[Change]:
    """What the user set stays as they set it, with all that the file computes from it."""
    recipe, written, asked = launches.recipe, launches.written.root, launches.second.root
    edits = launches.second.launch.edits
    followed = list(followers(launches.first.plan.root, recipe, launches.stretch, rates))
    sized = list(launch_changes(written, recipe, launches.stretch.old, launches.stretch.new))
    if launches.written.document.names_read or recipe.rewrite:
        values = {c.key: c.new for c in sized} | dict(edits)
        with suppress(LrvizError):  # the final copy is refused too, with all of its values
            own = _tree(launches, _rewrite(launches, values))
            followed = [_as_computed(change, own, written) for change in followed]
    wanted = [
        *sized,  # first in order, and last to have the say
        *(change for change in followed if asked.get(change.key) == written.get(change.key)),
        *(Change(k, v, "a new run" if k in launches.afresh else "--set") for k, v in edits.items()),
        *sized,
    ]
    by_key = {c.key: c._replace(old=value_at(written, recipe, c.key)) for c in wanted}
    return [change for change in by_key.values() if not same(change.old, change.new)]


def _as_computed(change: Change, computed: Node, written: Node) -> Change:
    """Where the file's own arithmetic comes to about the same, it is left to do so."""
    own, meant = computed.get(change.key), as_numbers(change.new)
    if own == written.get(change.key) or len(as_numbers(own)) != len(meant):
        return change
    pairs = zip(as_numbers(own), meant, strict=True)
    is_close = all(math.isclose(a, b, rel_tol=0.005) for a, b in pairs)
    return change._replace(new=own) if is_close else change


def written_copy(launches: Launches, values: Mapping[str, Any]) -> Document:
    asked = launches.second
    # A variable may feed a key that is to change, and also one that is not.
    others = {*asked.used, *launches.recipe.rates, *(t.key for t in launches.recipe.timings)}
    kept = {key: old for key in sorted(others) if as_numbers(old := asked.root.get(key))}
    # The first key that a variable feeds decides its new value.
    return _rewrite(launches, {**values, **kept, **values})


def _rewrite(launches: Launches, values: Mapping[str, Any]) -> Document:
    document = launches.written.document
    if launches.recipe.rewrite:
        return launches.recipe.rewrite(document, values)
    return rewritten(document, values, partial(_tree, launches))


def _tree(launches: Launches, config: Document) -> Node:
    return launches.written.trainer.load_tree(config, launches.written.launch).root


def moved_to(plan: Plan[Any], options: Options, path: str) -> Plan[Any]:
    moved = plan_of(relocated(plan.document, path), options)
    lost = {base.source.real_path for base in plan.tree.bases}
    lost -= {base.source.real_path for base in moved.tree.bases}
    # Such a base is named from the trainer's folder, which is out of sight from the new place.
    in_full = {
        key: base
        for key, node in plan.document.root.walk()
        for base in lost
        if isinstance(node.value, str) and base.endswith(os.sep + os.path.normpath(node.value))
    }
    if not in_full:
        return moved
    return plan_of(rewritten(moved.document, in_full, lambda new: new.root), options)


def differences(old: Node, new: Node) -> Iterator[tuple[str, Any, Node]]:
    """Each key that holds another number or text, with its old value."""
    before = {key: node.value for key, node in old.walk()}
    for key, node in new.walk():
        if isinstance(node.value, int | float | str) and repr(node.value) != repr(before.get(key)):
            yield key, before.get(key), node


def side_effects(launches: Launches, new: Document, planned: Sequence[Change]) -> Iterator[Change]:
    """The variables and anchors that were changed, and the other keys that they feed."""
    covered = tuple(f"{change.key}." for change in planned)
    for key, was, node in differences(launches.written.root, _tree(launches, new)):
        if not f"{key}.".startswith(covered):
            variables = [use.variable for use in node.made_from]
            shared = "shares its value with a key above" if "." in key else "feeds a key above"
            reason = f"follows {join_words(variables)}" if variables else shared
            yield Change(key, node.value, reason, was)
