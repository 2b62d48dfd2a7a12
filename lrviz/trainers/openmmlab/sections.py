"""A config's `dict(type=..., ...)` sections, each of which becomes a call to a class."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from lrviz.config import Node, Unknown
from lrviz.trainers.common import Run, nearest
from lrviz.trainers.common.keys import AT_START, Fault, Flaw, as_is


class Surplus(NamedTuple):
    """A key that is passed to a class which has no such argument."""

    key: str
    callee: str
    accepted: Collection[str]


def type_of(section: Node | None) -> str:
    """The class's name without its scope or module, or ''."""
    written = section.get("type") if section else None
    return written.rpartition(".")[2] if isinstance(written, str) else ""


def is_set(run: Run, key: str) -> bool:
    node = run.root.find(key)
    return node is not None and node.value is not None


def read_section(run: Run, key: str, *, required: bool = True, needed: bool = True) -> Node | None:
    """The dict at a key. Anything else there is noted as a fault, which blocks if `needed`."""
    node = run.root.find(key)
    if node and isinstance(node.value, dict):
        return node
    if required or is_set(run, key):
        flaw = Flaw.UNKNOWN if node and isinstance(node.value, Unknown) else Flaw.TYPE
        run.keys.faults.append(Fault(key, flaw if node else Flaw.MISSING, "a dict", AT_START))
        if needed:
            run.keys.blocking.append(key)
    return None


def read_switch(run: Run, key: str, default: bool) -> bool:
    """A switch that the curve depends on, so that it blocks if it cannot be known."""
    run.keys.switches.append(key)
    return bool(run.keys.read(key, "True or False", as_is, default))


def surplus_keys(key: str, section: Node, accepted: Collection[str]) -> Iterator[Surplus]:
    callee = type_of(section) or key.rpartition(".")[2]
    for name in section.entries:
        if name not in accepted and name not in ("type", "_scope_"):
            yield Surplus(f"{key}.{name}", callee, accepted)


def misspelt(name: str, known: Collection[str]) -> str:
    """The known section that a top-level name is a typo of, or ''."""
    # The first test spares the usual keys the search; names such as lr_config_2 are variables.
    alike = [key for key in known if key[:2] == name[:2].lower() and abs(len(key) - len(name)) < 2]
    return nearest(name, alike) if alike and name not in known and not name[-1].isdigit() else ""
