"""The trainer's `--set`, as `cfg_from_list` in pcdet/config.py applies it."""

from collections.abc import Mapping, Sequence
from typing import Any

from lrviz.config import Node, literal_or_text, with_overrides
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Basis, Problem
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.openpcdet.vocabulary import BASE, key
from lrviz.words import find_intended_name, quote_value, short_key
from lrviz.workspace.command import Command, flag_values, without_flag

_ADDED_BY_SCRIPT = {"TAG": "", "EXP_GROUP_PATH": "", "LOCAL_RANK": 0}
_KINDS = {int: "a whole number", float: "a decimal", bool: "True or False", str: "text"}
_KINDS |= {list: "a list", dict: "a section", type(None): "None"}


def overrides(
    root: Node, words: Sequence[str], command: Command
) -> tuple[dict[str, Any], list[Problem]]:
    """The keys that the words after `--set` change."""
    if fault := _unpaired(words, command):
        return {}, [fault]
    root = with_overrides(root, _ADDED_BY_SCRIPT)
    changed: dict[str, Any] = {}
    problems = []
    for at in range(0, len(words), 2):
        name, text = words[at : at + 2]
        values, problem, meant = _applied(root, name, text, command.span(name))
        if problem:
            proposal = _mended(command, [*words[:at], *meant, *words[at + 2 :]]) if meant else None
            problems.append(problem._replace(proposal=proposal))
        changed |= values
        root = with_overrides(root, values)
    return changed, problems


def _unpaired(words: Sequence[str], command: Command) -> Problem | None:
    if swallowed := next((word for word in words if word.startswith("--")), None):
        message = f"--set takes every later word for a key or a value, {swallowed} too"
        mended = _mended(command, flag_values(command.tail, "--set"))
        return refused_command(command.span(swallowed), message, "put --set last", proposal=mended)
    is_joined = any("=" in word for word in words[::2])
    if not (is_joined or len(words) % 2):
        return None
    parts = [part for word in words for part in word.split("=", 1)]
    return refused_command(
        command.span("--set"),
        "a key of --set has no value",
        "write --set KEY VALUE, with a space between them only",
        proposal=_mended(command, parts) if is_joined else None,
    )


def _mended(command: Command, words: Sequence[str]) -> Proposal:
    tail = [*without_flag(command.tail, "--set"), "--set", *words]
    return Proposal(keeps_curve=True, words=command.with_tail(tail))


def _applied(
    root: Node, name: str, text: str, span: Span
) -> tuple[dict[str, Any], Problem | None, Sequence[str]]:
    """What one pair changes, what is amiss with it, and the pair that was plainly meant."""
    if not _has(root, name):
        meant = _meant(root, name)
        message = f"--set cannot add {name}, which the config lacks"
        remedy = f"did you mean {meant}?" if meant else "add the key to the config first"
        refusal = refused_command(span, message, remedy, basis=Basis.VALUE)
        return {}, refusal, (meant, text) if meant else ()
    if name.endswith(BASE):
        message = "the base is merged before --set applies, so this changes nothing"
        return {}, misleading_command(span, message, "name the other base in the config"), ()
    old = root.get(name)
    try:
        values = _assigned(name, old, text)
    except (AttributeError, LookupError, TypeError, ValueError):
        message = f"--set must keep the type of {short_key(name)}, and {text} is not {_kind(old)}"
        written = _respelled(old, text)
        remedy = f"write {written}" if written else _other_way(name, old, text)
        return {}, refused_command(span, message, remedy), (name, written) if written else ()
    for inner, value in values.items():
        if value is True and f"{short_key(inner)}:False" in text.split(","):
            message = f"{short_key(inner)}:False switches it on, as any text does in this form"
            problem = misleading_command(span, message, f"write --set {inner} False")
            return values, problem, () if "," in text else (inner, "False")
    return values, None, ()


def _has(root: Node, name: str) -> bool:
    """A list's items cannot be named."""
    node: Node | None = root
    for part in name.split("."):
        node = node.value.get(part) if node and isinstance(node.value, dict) else None
    return node is not None


def _meant(root: Node, name: str) -> str:
    names = [known for known, _ in root.walk() if _has(root, known)]
    ending = [known for known in names if known.endswith(f".{name}")]
    # Of several, the schedule's own; any other choice would be a guess.
    ending = [known for known in ending if known == key(name)] or ending
    if len(ending) == 1:
        return ending[0]
    return "" if root.find(name) else find_intended_name(name, names)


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


def _respelled(old: Any, text: str) -> str | None:
    if type(old) is str:
        return repr(text)  # or it would be read as a number
    return _spelling(old, literal_or_text(text.capitalize() if type(old) is bool else text))


def _other_way(name: str, old: Any, text: str) -> str:
    if isinstance(old, dict):
        return f"set one of its keys: --set {name}.KEY VALUE"
    if type(old) is int and type(literal_or_text(text)) is float:
        return f"write {old}.0 in the config first"
    return f"the config has {quote_value(old)}: write one like it, or edit the config"


def _spelling(old: Any, value: Any) -> str | None:
    """`value` as `--set` takes it in the place of `old`."""
    if isinstance(old, list) and isinstance(value, list | tuple):
        return repr(list(value)).replace(", ", ",")
    if {type(old), type(value)} <= {int, float} and abs(value) < 1e15 and type(old)(value) == value:
        return repr(type(old)(value))
    return str(value) if type(old) is type(value) and not isinstance(old, dict) else None


def spelled(root: Node, keys: Mapping[str, Any]) -> dict[str, str] | None:
    """The pairs for `--set`, unless it cannot make one of the changes."""
    settable = (name for name in keys if _has(root, name) and not name.endswith(BASE))
    pairs = {name: _spelling(root.get(name), keys[name]) for name in settable}
    usable = {name: text for name, text in pairs.items() if text}
    return usable if len(usable) == len(keys) else None
