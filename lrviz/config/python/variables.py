"""Variables that were given a new value after the config had already used the old one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lrviz.config.tree import Node, Unknown
from lrviz.source import Span


class StaleVariable(NamedTuple):
    name: str
    now: Node  # the later value, from a child or an override
    was: Span  # where the earlier value is set
    used: Span  # the first place that read the earlier value
    keys: list[str]  # all that still hold what was made from it


def stale_variables(root: Node, sections: Iterable[str]) -> list[StaleVariable]:
    """Those whose earlier value lives on under the dotted keys `sections`."""
    found: dict[str, StaleVariable] = {}
    for section in sections:
        top = root.find(section)
        for key, node in ((section, top), *top.walk(f"{section}.")) if top else ():
            for name, held, used in node.made_from:
                now = root.entries.get(name)
                # Within one file a name is reused on purpose, as in a loop.
                if now is None or now.span.source is used.source:
                    continue
                if key.partition(".")[0] != name and _differs(now, held) and _differs(now, node):
                    stale = found.setdefault(name, StaleVariable(name, now, held.place, used, []))
                    stale.keys.append(key)
    return list(found.values())


def _differs(final: Node, other: Node) -> bool:
    """Only `final` is known to be of a bounded size, so it leads the way."""
    if isinstance(final.value, Unknown) or isinstance(other.value, Unknown):
        return False
    if not isinstance(final.value, dict | list):
        return bool(final.value != other.value)
    ours, theirs = final.entries, {str(key): node for key, node in other.entries.items()}
    return ours.keys() != theirs.keys() or any(_differs(ours[key], theirs[key]) for key in ours)
