"""A config's `dict(type=..., ...)` sections, each of which becomes a call to a class."""

from collections.abc import Collection
from typing import Any

from lrviz.config import Node, UnknownValue
from lrviz.findings import Proposal
from lrviz.trainers.common import Kind, Problem, Reader, Tree, crash
from lrviz.trainers.common.config.reader import Flaw, as_is
from lrviz.words import find_intended_name, short_key, shorten


def type_of(section: Node | None) -> str:
    """The class's name without its scope or module, or ''."""
    written = section.get("type") if section else None
    return written.rpartition(".")[2] if isinstance(written, str) else ""


def is_set(keys: Reader, key: str) -> bool:
    node = keys.root.find(key)
    return node is not None and node.value is not None


def read_section(
    keys: Reader, key: str, *, required: bool = True, needed: bool = True
) -> Node | None:
    """The dict at a key. Anything else there is reported, and blocks if it is `needed`."""
    node = keys.root.find(key)
    if node and isinstance(node.value, dict):
        return node
    if required or is_set(keys, key):
        keys.read(key, "a dict", lambda _: (None, Flaw.TYPE), needed=needed)
    return None


def read_switch(keys: Reader, key: str, default: bool) -> bool:
    """A switch that the curve depends on, so that it blocks if it cannot be known."""
    if isinstance(keys.root.get(key), UnknownValue):
        return bool(keys.read(key, "True or False", as_is))
    return keys.switch(key, default)


def reject_with_fix(keys: Reader, key: str, message: str, meant: Any, depends_on: str = "") -> None:
    """A value that the trainer dies on, where it is plain what was meant."""
    change, remedy = Proposal({key: meant}), f"write {meant!r}"
    keys.reject(key, message, remedy, blocks=False, proposal=change, depends_on=depends_on)


def check_arguments(keys: Reader, key: str, accepted: Collection[str], callee: str = "") -> None:
    """Reports each key of a section that its class does not take."""
    section = keys.root.find(key)
    for name in section.entries if section else ():
        if name not in accepted and name not in ("type", "_scope_"):
            called = callee or type_of(section) or short_key(key)
            keys.report(
                unknown_argument(keys.tree, key, name, called, find_intended_name(name, accepted))
            )


@Kind
def unknown_argument(tree: Tree, section: str, name: str, callee: str, meant: str) -> Problem:
    """A section has a key that its class does not take.

    Often the key is inherited: a child that changes `type` keeps the base's other keys, such as
    SGD's `momentum` under AdamW, unless it has `_delete_=True`. That mark works only where the
    base has a dict to drop; inside one that is replaced already, it stays as an ordinary key.

    Example:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001, momentum=0.9))

    Instead:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001))
    """
    key = f"{section}.{name}"
    kind = f"{section}.policy" if tree.root.find(f"{section}.policy") else f"{section}.type"
    own, chosen = tree.place(key).source, tree.place(kind).source
    remedy, related = "delete it", None
    if name == "_delete_":
        remedy = "delete it: nothing is inherited here, so it is passed on as an argument"
    elif tree.root.find(kind) and own is not chosen:
        related = tree.label(kind, "the class is chosen here")
        if own in tree.document.bases or not chosen.path:
            remedy = (
                f"it is inherited: add _delete_=True to {short_key(section)} "
                f"where its {short_key(kind)} is changed"
            )
    message = f"{shorten(callee)} takes no argument {shorten(name)}"
    return crash(key, message, f"did you mean {meant}?" if meant else remedy, related=related)


def misspelt(name: str, known: Collection[str]) -> str:
    """The known section that a top-level name is a typo of, or ''."""
    # The first test spares the usual keys the search; names such as lr_config_2 are variables.
    alike = [key for key in known if key[:2] == name[:2].lower() and abs(len(key) - len(name)) < 2]
    return (
        find_intended_name(name, alike)
        if alike and name not in known and not name[-1].isdigit()
        else ""
    )
