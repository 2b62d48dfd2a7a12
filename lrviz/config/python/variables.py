"""Variables that were given a new value after the config had already used the old one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lrviz.config.python.values import DELETE, is_placeholder
from lrviz.config.tree import Node, UnknownValue, Use
from lrviz.source import Span


class StaleVariable(NamedTuple):
    """A variable that was set again, while keys still hold what was made from its old value."""

    name: str
    used: Span  # the first place that read the earlier value
    keys: list[str]  # all that still hold what was made from it


def find_stale_variables(root: Node, sections: Iterable[str]) -> list[StaleVariable]:
    """Find the variables whose earlier value lives on at or under the dotted keys `sections`."""
    stale_by_name: dict[str, StaleVariable] = {}
    is_deliberate: dict[str, bool] = {}  # by name, as it takes a walk of the whole tree
    for key, node in _walk_sections(root, sections):
        for use in node.made_from:
            name = use.variable
            final = root.entries.get(name)
            is_inside_variable = key.partition(".")[0] == name
            if final is None or is_inside_variable or not _is_change_lost(final, use.held, node):
                continue
            if name not in is_deliberate:
                is_deliberate[name] = _is_reassigned_on_purpose(root, final, use)
            if not is_deliberate[name]:
                stale = stale_by_name.setdefault(name, StaleVariable(name, use.span, keys=[]))
                stale.keys.append(key)
    return list(stale_by_name.values())


def _walk_sections(root: Node, sections: Iterable[str]) -> Iterator[tuple[str, Node]]:
    """Yield the node at each dotted key and all nodes below it, each with its dotted key."""
    for section in sections:
        if node := root.find(section):
            yield section, node
            yield from node.walk(f"{section}.")


def _is_change_lost(final: Node, earlier: Node, derived: Node | None) -> bool:
    """Tell whether a variable changed from `earlier` to `final`, and `derived` does not show it.

    `derived` is the value of a key that was made from the variable, or None if that lacks this
    part. Only `final` is known to be of a bounded size, so the recursion follows its keys.
    """
    if isinstance(final.value, UnknownValue) or isinstance(earlier.value, UnknownValue):
        return False
    if is_placeholder(earlier):
        return False
    if not isinstance(final.value, dict | list):
        is_shown = derived is not None and final.value == derived.value
        return bool(final.value != earlier.value and not is_shown)
    if derived and not isinstance(derived.value, dict | list):
        return False  # one item was picked, and that one may be unchanged
    new = final.entries
    old = {str(key): node for key, node in earlier.entries.items()}
    shown = derived.entries if derived else {}
    if isinstance(final.value, list) and len(new) not in (len(old), len(shown)):
        return True
    absent = Node((), earlier.span)  # equal to no value of a config
    keys = [key for key in new if key != DELETE]
    if final.span == earlier.span:  # the file read its own dict, which then gained its base's keys
        keys = [key for key in keys if key in old or new[key].span.source.is_override]
    return any(_is_change_lost(new[key], old.get(key, absent), shown.get(key)) for key in keys)


def _is_reassigned_on_purpose(root: Node, final: Node, use: Use) -> bool:
    """Tell whether the file that read a variable at `use` means to set it again, to `final`.

    It does if it sets it inside a block, computes it from its old value, or reads it again.
    """
    if final.span.source is not use.span.source or final.span == use.held.span:
        return False
    is_in_block = final.place.column > 1
    if is_in_block or any(other.variable == use.variable for other in final.made_from):
        return True
    all_uses = (other for _, node in root.walk() for other in node.made_from)
    return any(other.held.span == final.span for other in all_uses)
