"""The trainer's `--set`, as `cfg_from_list` in pcdet/config.py applies it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lrviz.config import Node, with_overrides
from lrviz.trainers.common import Basis, Problem
from lrviz.trainers.common.launch_kinds import misleading_command, refused_command
from lrviz.trainers.common.starter import literal_or_text
from lrviz.words import nearest, quoted, short
from lrviz.workspace.command import Command

_ADDED_BY_SCRIPT = {"TAG": "", "EXP_GROUP_PATH": "", "LOCAL_RANK": 0}
_KINDS = {int: "a whole number", float: "a decimal", bool: "True or False", str: "text"}
_KINDS |= {list: "a list", dict: "a section", type(None): "None"}


def overrides(
    root: Node, words: Sequence[str], command: Command
) -> tuple[dict[str, Any], list[Problem]]:
    """The keys that the words after `--set` change."""
    if swallowed := next((word for word in words if word.startswith("--")), None):
        message = f"--set takes every later word for a key or a value, {swallowed} too"
        return {}, [refused_command(command.span(swallowed), message, "put --set last")]
    if len(words) % 2:
        remedy = "write --set KEY VALUE, with a space between them"
        return {}, [refused_command(command.span("--set"), "a key of --set has no value", remedy)]
    root = with_overrides(root, _ADDED_BY_SCRIPT)
    changed: dict[str, Any] = {}
    problems = []
    for name, text in zip(words[::2], words[1::2], strict=True):
        span = command.span(name)
        if not _has(root, name):
            message = f"--set cannot add {name}, which the config lacks"
            problems.append(refused_command(span, message, _meant(root, name), basis=Basis.VALUE))
            continue
        old = root.get(name)
        try:
            values = _assigned(name, old, text)
        except (AttributeError, LookupError, TypeError, ValueError):
            message = f"--set must keep the type of {short(name)}, and {text} is not {_kind(old)}"
            problems.append(refused_command(span, message, _retyped(name, old, text)))
            continue
        for inner, value in values.items():
            if value is True and f"{short(inner)}:False" in text.split(","):
                message = f"{short(inner)}:False switches it on, as any text does in this form"
                problems.append(misleading_command(span, message, f"write --set {inner} False"))
        changed |= values
        root = with_overrides(root, values)
    return changed, problems


def _has(root: Node, name: str) -> bool:
    """A list's items cannot be named."""
    node: Node | None = root
    for part in name.split("."):
        node = node.value.get(part) if node and isinstance(node.value, dict) else None
    return node is not None


def _meant(root: Node, name: str) -> str:
    names = [known for known, _ in root.walk() if _has(root, known)]
    meant = next((known for known in names if known.endswith(f".{name}")), nearest(name, names))
    return f"did you mean {meant}?" if meant else "add the key to the config first"


def _assigned(name: str, old: Any, text: str) -> dict[str, Any]:
    """Raises as the trainer does."""
    value = literal_or_text(text)
    if isinstance(old, dict):
        pairs = (pair.split(":") for pair in value.split(","))
        return {f"{name}.{inner}": type(old[inner])(written) for inner, written in pairs}
    if isinstance(old, list) and not isinstance(value, list):
        return {name: [type(old[0])(item) for item in value.split(",")]}
    if type(value) is not type(old):
        raise TypeError(name)
    return {name: value}


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), type(value).__name__)


def _retyped(name: str, old: Any, text: str) -> str:
    value = literal_or_text(text)
    if isinstance(old, dict):
        return f"set one of its keys: --set {name}.KEY VALUE"
    if written := _spelling(old, value):
        return f"write {written}"
    if type(old) is int and type(value) is float:
        return f"write {old}.0 in the config first"
    return f"the config has {quoted(old)}: write one like it, or edit the config"


def _spelling(old: Any, value: Any) -> str | None:
    """`value` as `--set` takes it in the place of `old`."""
    if isinstance(old, list) and isinstance(value, list | tuple):
        return repr(list(value)).replace(", ", ",")
    if {type(old), type(value)} <= {int, float} and abs(value) < 1e15 and type(old)(value) == value:
        return repr(type(old)(value))
    return str(value) if type(old) is type(value) and not isinstance(old, dict) else None


def spelled(root: Node, keys: Mapping[str, Any]) -> dict[str, str] | None:
    """The pairs for `--set`, unless it cannot make one of the changes."""
    pairs = {name: _spelling(root.get(name), keys[name]) for name in keys if _has(root, name)}
    usable = {name: text for name, text in pairs.items() if text}
    return usable if len(usable) == len(keys) else None
