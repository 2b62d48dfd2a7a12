"""Variables that were given a new value after the config had already used the old one."""

from collections.abc import Iterable
from typing import NamedTuple

from lrviz.config.python.values import DELETE, is_placeholder
from lrviz.config.tree import Node, UnknownValue, Use
from lrviz.source import Span


class StaleVariable(NamedTuple):
    name: str
    used: Span  # the first place that read the earlier value
    keys: list[str]  # all that still hold what was made from it


def stale_variables(root: Node, sections: Iterable[str]) -> list[StaleVariable]:
    """Those whose earlier value lives on under the dotted keys `sections`."""
    found: dict[str, StaleVariable] = {}
    reused: dict[str, bool] = {}
    for section in sections:
        top = root.find(section)
        for key, node in ((section, top), *top.walk(f"{section}.")) if top else ():
            for use in node.made_from:
                name, now = use.variable, root.entries.get(use.variable)
                if (
                    now is None
                    or key.partition(".")[0] == name
                    or not _is_lost(now, use.held, node)
                ):
                    continue
                if name not in reused:
                    reused[name] = _is_reused(root, now, use)
                if not reused[name]:
                    stale = StaleVariable(name, use.span, [])
                    found.setdefault(name, stale).keys.append(key)
    return list(found.values())


def _is_lost(now: Node, held: Node, made: Node | None) -> bool:
    """Whether `now` differs from `held` in a way that `made` does not show.

    Only `now` is known to be of a bounded size, so it leads the way.
    """
    if (
        isinstance(now.value, UnknownValue)
        or isinstance(held.value, UnknownValue)
        or is_placeholder(held)
    ):
        return False
    if not isinstance(now.value, dict | list):
        return bool(now.value != held.value and (made is None or now.value != made.value))
    if made and not isinstance(made.value, dict | list):
        return False  # one item was picked, and that one may be unchanged
    new, shown = now.entries, made.entries if made else {}
    old = {str(key): node for key, node in held.entries.items()}
    if isinstance(now.value, list) and len(old) != len(new) != len(shown):
        return True
    absent = Node((), held.span)
    changed = [key for key in new if key != DELETE]
    if now.span == held.span:  # the file read its own dict, which then gained its base's keys
        changed = [key for key in changed if key in old or new[key].span.source.is_override]
    return any(_is_lost(new[key], old.get(key, absent), shown.get(key)) for key in changed)


def _is_reused(root: Node, now: Node, use: Use) -> bool:
    """Whether the file that read the name sets it again on purpose: to count, or to read again."""
    if now.span.source is not use.span.source or now.span == use.held.span:
        return False
    if now.place.column > 1 or any(other.variable == use.variable for other in now.made_from):
        return True
    return any(other.held.span == now.span for _, node in root.walk() for other in node.made_from)
