"""The trainer's `--set`, as `cfg_from_list` in pcdet/config.py applies it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.config import Node, literal_or_text, with_overrides
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Basis, Problem
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.openpcdet.vocabulary import BASE, key
from lrviz.words import find_intended_name, quote_value, short_key
from lrviz.workspace.command import Command, list_flag_values, without_flag

_ADDED_BY_SCRIPT = {"TAG": "", "EXP_GROUP_PATH": "", "LOCAL_RANK": 0}
_TYPE_NAMES = {
    int: "a whole number",
    float: "a decimal",
    bool: "True or False",
    str: "text",
    list: "a list",
    dict: "a section",
    type(None): "None",
}
_EXACT_FLOATS_BELOW = 1e15  # up to here, a float holds every whole number


class _PairOutcome(NamedTuple):
    """What one KEY VALUE pair of --set does."""

    values: dict[str, Any]  # by dotted key
    problem: Problem | None = None
    corrected: Sequence[str] = ()  # the pair that the user intended, if that is clear


def read_overrides(
    root: Node, words: Sequence[str], command: Command
) -> tuple[dict[str, Any], list[Problem]]:
    """Apply the words after --set to a config. Return the new values by key, and the problems."""
    if problem := _check_pairing(words, command):
        return {}, [problem]
    root = with_overrides(root, _ADDED_BY_SCRIPT)
    changed: dict[str, Any] = {}
    problems = []
    for index in range(0, len(words), 2):
        name, text = words[index : index + 2]
        outcome = _apply_pair(root, name, text, command.span(name))
        if outcome.problem:
            proposal = None
            if outcome.corrected:
                corrected = [*words[:index], *outcome.corrected, *words[index + 2 :]]
                proposal = _propose_set_words(command, corrected)
            problems.append(outcome.problem._replace(proposal=proposal))
        changed |= outcome.values
        root = with_overrides(root, outcome.values)
    return changed, problems


def _check_pairing(words: Sequence[str], command: Command) -> Problem | None:
    """Report words after --set that are not KEY VALUE pairs. Return None if they are."""
    later_flag = next((word for word in words if word.startswith("--")), None)
    if later_flag:
        message = f"--set takes every later word for a key or a value, {later_flag} too"
        proposal = _propose_set_words(command, list_flag_values(command.tail, "--set"))
        return refused_command(
            command.span(later_flag), message, "put --set last", proposal=proposal
        )
    has_equals_sign = any("=" in name for name in words[::2])
    if len(words) % 2 == 0 and not has_equals_sign:
        return None
    parts = [part for word in words for part in word.split("=", 1)]
    return refused_command(
        command.span("--set"),
        "a key of --set has no value",
        "write --set KEY VALUE, with a space between them only",
        proposal=_propose_set_words(command, parts) if has_equals_sign else None,
    )


def _propose_set_words(command: Command, words: Sequence[str]) -> Proposal:
    """Propose the command with `--set WORDS` after the script's other arguments (its `tail`).

    The words only correct how the user typed their --set, so the intended curve stays the same.
    """
    tail = [*without_flag(command.tail, "--set"), "--set", *words]
    return Proposal(keeps_curve=True, words=command.with_tail(tail))


def _apply_pair(root: Node, name: str, text: str, span: Span) -> _PairOutcome:
    """Work out what `--set NAME TEXT` does to a config. `span` is its place in the command."""
    if not _is_settable(root, name):
        return _refuse_unknown_key(root, name, text, span)
    if name.endswith(BASE):
        message = "the base is merged before --set applies, so this changes nothing"
        remedy = "name the other base in the config"
        return _PairOutcome({}, misleading_command(span, message, remedy))
    old = root.get(name)
    try:
        values = _parse_new_values(name, old, text)
    except (AttributeError, LookupError, TypeError, ValueError):
        return _refuse_other_type(name, old, text, span)
    for inner, value in values.items():
        # In the form `SECTION KEY:False` the trainer calls bool("False"), which is True.
        if value is True and f"{short_key(inner)}:False" in text.split(","):
            message = f"{short_key(inner)}:False switches it on, as any text does in this form"
            problem = misleading_command(span, message, f"write --set {inner} False")
            sets_several_keys = "," in text
            return _PairOutcome(values, problem, () if sets_several_keys else (inner, "False"))
    return _PairOutcome(values)


def _refuse_unknown_key(root: Node, name: str, text: str, span: Span) -> _PairOutcome:
    """Report `--set NAME TEXT` for a name that the config lacks, and suggest a similar one."""
    intended = _find_intended_key(root, name)
    message = f"--set cannot add {name}, which the config lacks"
    remedy = f"did you mean {intended}?" if intended else "add the key to the config first"
    problem = refused_command(span, message, remedy, basis=Basis.VALUE)
    return _PairOutcome({}, problem, (intended, text) if intended else ())


def _refuse_other_type(name: str, old: Any, text: str, span: Span) -> _PairOutcome:
    """Report `--set NAME TEXT` for a text that lacks the type of the key's `old` value."""
    type_name = _TYPE_NAMES.get(type(old), type(old).__name__)
    message = f"--set must keep the type of {short_key(name)}, and {text} is not {type_name}"
    respelled = _respell_as_type_of(old, text)
    if respelled:
        problem = refused_command(span, message, f"write {respelled}")
        return _PairOutcome({}, problem, (name, respelled))
    return _PairOutcome({}, refused_command(span, message, _suggest_other_way(name, old, text)))


def _is_settable(root: Node, dotted_key: str) -> bool:
    """Tell whether a config has a key that --set can reach, which no item of a list is."""
    node: Node | None = root
    for part in dotted_key.split("."):
        node = node.value.get(part) if node and isinstance(node.value, dict) else None
    return node is not None


def _find_intended_key(root: Node, name: str) -> str:
    """Return the config's dotted key that `name` is the end of or a typo of, or "" if unclear."""
    settable = [known for known, _ in root.walk() if _is_settable(root, known)]
    same_ending = [known for known in settable if known.endswith(f".{name}")]
    if key(name) in same_ending:  # of several, any but the schedule's own would be a guess
        same_ending = [known for known in same_ending if known == key(name)]
    if len(same_ending) == 1:
        return same_ending[0]
    if root.find(name):  # it is no typo, but lies inside a list
        return ""
    return find_intended_name(name, settable)


def _parse_new_values(name: str, old: Any, text: str) -> dict[str, Any]:
    """Return the values that `--set NAME TEXT` assigns, by key. `old` is the value until then.

    A section takes "KEY:VALUE,KEY:VALUE", and a list also takes "A,B". For a text that does not
    fit, this raises the exception that the trainer dies of.
    """
    value = literal_or_text(text)
    if isinstance(old, dict):
        pairs = (pair.split(":") for pair in value.split(","))
        return {f"{name}.{inner}": type(old[inner])(written) for inner, written in pairs}
    if isinstance(old, list) and not isinstance(value, list):
        item_type = type(old[0])
        return {name: [item_type(item) for item in value.split(",")]}
    if type(value) is not type(old):
        raise TypeError(name)
    return {name: value}


def _respell_as_type_of(old: Any, text: str) -> str | None:
    """Rewrite a --set value to have the type of `old`, as "1" to "1.0". None if it cannot."""
    if type(old) is str:
        return repr(text)  # or it would be read as a number
    if type(old) is bool:
        text = text.capitalize()
    return _format_value(old, literal_or_text(text))


def _suggest_other_way(name: str, old: Any, text: str) -> str:
    """Word the remedy for `--set NAME TEXT`, where no spelling gives it the type of `old`."""
    if isinstance(old, dict):
        return f"set one of its keys: --set {name}.KEY VALUE"
    if type(old) is int and type(literal_or_text(text)) is float:
        return f"write {old}.0 in the config first"
    return f"the config has {quote_value(old)}: write one like it, or edit the config"


def _format_value(old: Any, new: Any) -> str | None:
    """Write `new` as the word with which --set replaces `old`. None if it refuses every word."""
    old_type = type(old)
    if isinstance(old, list) and isinstance(new, list | tuple):
        return repr(list(new)).replace(", ", ",")
    are_numbers = {old_type, type(new)} <= {int, float}
    if are_numbers and abs(new) < _EXACT_FLOATS_BELOW and old_type(new) == new:
        return repr(old_type(new))
    if old_type is type(new) and not isinstance(old, dict):
        return str(new)
    return None


def format_pairs(root: Node, new_values: Mapping[str, Any]) -> dict[str, str] | None:
    """Write new values of a config's keys as the words for --set. None if it cannot set one."""
    pairs = {}
    for name, value in new_values.items():
        if name.endswith(BASE) or not _is_settable(root, name):
            return None
        text = _format_value(root.get(name), value)
        if not text:
            return None
        pairs[name] = text
    return pairs
