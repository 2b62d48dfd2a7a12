"""A config's `dict(type=..., ...)` sections, each of which becomes a call to a class."""

from collections.abc import Collection
from typing import Any

from lrviz.config import Node, UnknownValue
from lrviz.findings import Proposal
from lrviz.trainers.common import Kind, Problem, Reader, Tree, crash
from lrviz.trainers.common.config.reader import Flaw, as_is
from lrviz.words import find_intended_name, short_key, shorten


def type_of(section: Node | None) -> str:
    """Return the class that a section's `type` names, without its scope or module, or ''."""
    written = section.get("type") if section else None
    return written.rpartition(".")[2] if isinstance(written, str) else ""


def is_set(keys: Reader, key: str) -> bool:
    """Tell whether the config has a key, with a value other than None."""
    node = keys.root.find(key)
    return node is not None and node.value is not None


def read_section(
    keys: Reader, key: str, *, required: bool = True, needed: bool = True
) -> Node | None:
    """Return the dict at a key, or else None.

    Any other value is reported, and blocks the curve if the section is `needed`. An absent key or
    None is reported only if the section is `required`.
    """
    node = keys.root.find(key)
    if node and isinstance(node.value, dict):
        return node
    if required or is_set(keys, key):
        keys.read(key, "a dict", lambda _: (None, Flaw.TYPE), needed=needed)
    return None


def read_switch(keys: Reader, key: str, default: bool) -> bool:
    """Read a switch that the curve depends on. One that cannot be known blocks the curve."""
    if isinstance(keys.root.get(key), UnknownValue):
        return bool(keys.read(key, "True or False", as_is))
    return keys.switch(key, default)


def reject_with_fix(keys: Reader, key: str, message: str, fix: Any, depends_on: str = "") -> None:
    """Report a value that the trainer crashes on, and propose the value `fix` in its place.

    The curve is still drawn. `depends_on` is a condition of the crash, if it has one.
    """
    remedy = f"write {fix!r}"
    proposal = Proposal({key: fix})
    keys.reject(key, message, remedy, blocks=False, proposal=proposal, depends_on=depends_on)


def check_arguments(keys: Reader, key: str, accepted: Collection[str], callee: str = "") -> None:
    """Report each key of the section at `key` that is not among the `accepted` arguments.

    `callee` is what the message calls the class. By default it is the section's `type`.
    """
    section = keys.root.find(key)
    if section is None:
        return
    for name in section.entries:
        if name not in accepted and name not in ("type", "_scope_"):
            class_name = callee or type_of(section) or short_key(key)
            intended = find_intended_name(name, accepted)
            keys.report(unknown_argument(keys.tree, key, name, class_name, intended))


@Kind
def unknown_argument(tree: Tree, section: str, name: str, callee: str, intended: str) -> Problem:
    """A section has a key that its class does not take.

    Often the key is inherited: a child that changes `type` keeps the base's other keys, such as
    SGD's `momentum` under AdamW, unless it has `_delete_=True`. `_delete_` works only where the
    base has a dict to drop. Inside a dict that is already replaced, it stays as an ordinary key.

    Example:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001, momentum=0.9))

    Instead:
        optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.0001))
    """
    key = f"{section}.{name}"
    class_key = f"{section}.policy" if tree.root.find(f"{section}.policy") else f"{section}.type"
    argument_source = tree.place(key).source
    class_source = tree.place(class_key).source
    remedy = "delete it"
    related = None
    if name == "_delete_":
        remedy = "delete it: nothing is inherited here, so it is passed on as an argument"
    elif tree.root.find(class_key) and argument_source is not class_source:
        related = tree.label(class_key, "the class is chosen here")
        if argument_source in tree.document.bases or not class_source.path:
            remedy = (
                f"it is inherited: add _delete_=True to {short_key(section)} "
                f"where its {short_key(class_key)} is changed"
            )
    if intended:
        remedy = f"did you mean {intended}?"
    message = f"{shorten(callee)} takes no argument {shorten(name)}"
    return crash(key, message, remedy, related=related)


def find_intended_key(name: str, known: Collection[str]) -> str:
    """Return the one of the `known` keys that a name is a typo of, or ''."""
    # This cheap test spares the usual keys the search.
    similar = [
        key for key in known if key[:2] == name[:2].lower() and abs(len(key) - len(name)) < 2
    ]
    if not similar or name in known:
        return ""
    if name[-1].isdigit():  # a name such as lr_config_2 is a variable
        return ""
    return find_intended_name(name, similar)
