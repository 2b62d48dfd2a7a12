"""A script's flags: taken from its own `add_argument` calls, and parsed by argparse itself."""

import argparse
import ast
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from lrviz.errors import LrvizError
from lrviz.words import nearest
from lrviz.workspace import syntax
from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.command import Command, flag_name, without_flag

_NAMED = {"int": int, "float": float, "bool": bool, "REMAINDER": argparse.REMAINDER}
_UNDERSTOOD = ("action", "choices", "const", "default", "dest", "nargs", "required", "type")


class Flag(NamedTuple):
    names: tuple[str, ...]
    options: Mapping[str, Any]
    exclusive_group: int = 0  # a number that the flags which exclude each other share


def flag(*names: str, **options: Any) -> Flag:
    """A row of a stock table, written as `add_argument` is called."""
    return Flag(names, options)


@dataclass(frozen=True)
class Flags:
    values: Mapping[str, Any]  # by argparse's dest; a stock flag that a fork lacks has its default
    names: frozenset[str]  # every spelling that the script declares
    refusal: str  # argparse's complaint, with which the script would exit
    unknown: tuple[str, ...]  # words that no declared flag takes
    foreign: tuple[str, ...]  # the flags in use that the script declares and the stock one lacks
    abbreviated: Mapping[str, str]  # the full name of each flag that is typed shorter
    misspelled: Mapping[str, str]  # what each refused flag was meant to be; `values` go by that
    is_strict: bool  # it is known to refuse a flag that is not among `names`
    is_stock: bool  # the script is not there, or declares its flags elsewhere


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)


def read_flags(command: Command, stock: Sequence[Flag]) -> Flags:
    """What the script would make of its arguments, but for the launcher's --local-rank."""
    if {"-h", "--help"} & set(command.arguments):
        raise LrvizError("this command prints its help and trains nothing")
    is_there = os.path.isfile(command.program)
    calls = _calls(command.program) if is_there else []
    declared = [call for call in calls if _called(call) == "add_argument"]
    assigned = _assigned_calls(command.program) if is_there else []
    own = [found for call in declared if (found := _flag(call, _exclusive_group(call, assigned)))]
    is_strict = not is_there or (0 < len(own) == len(declared) and not _may_take_more(calls))
    names = frozenset(name for found in own or stock for name in found.names)
    parser = _parser(own or stock, abbreviates=not any(map(_forbids_abbreviation, calls)))
    parsed, unknown, refusal = _parsed(parser, command.arguments)
    typed = [flag_name(word) for word in command.arguments if word.startswith("--")]
    abbreviated, misspelled = {}, {}
    for name in typed if is_strict else ():
        begun = [full for full in names if full.startswith(name)]
        if name in map(flag_name, unknown):
            misspelled[name] = nearest(name, names) or name
        elif len(begun) == 1:
            abbreviated[name] = begun[0]
    if refusal:  # the rest of the command can still be checked, without the flag at fault
        retried = (_parsed(parser, without_flag(command.arguments, name)) for name in typed)
        parsed = next((values for values, _, fault in retried if not fault), parsed)
    elif unknown and is_strict:
        refusal = f"unrecognized arguments: {' '.join(unknown)}"
        parsed |= _parsed(parser, command.respelled(misspelled).arguments)[0]
    defaults = {action.dest: action.default for action in _parser(stock)._actions}
    values = {**defaults, **parsed}
    foreign = tuple(
        action.option_strings[0]
        for action in parser._actions
        if action.option_strings and action.dest not in defaults
        if values.get(action.dest) != action.default
    )
    misspelled = {name: meant for name, meant in misspelled.items() if meant != name}
    return Flags(
        values, names, refusal, tuple(unknown), foreign, abbreviated, misspelled, is_strict, not own
    )


def _parsed(parser: _Parser, words: Sequence[str]) -> tuple[dict[str, Any], list[str], str]:
    values = argparse.Namespace()
    try:
        return vars(values), parser.parse_known_args([*map(str, words)], values)[1], ""
    except argparse.ArgumentError as error:
        return vars(values), [], str(error)


def _parser(flags: Sequence[Flag], abbreviates: bool = True) -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=abbreviates, conflict_handler="resolve")
    groups = {}
    for names, options, group in flags:
        if group and group not in groups:
            groups[group] = parser.add_mutually_exclusive_group()
        with suppress(TypeError, ValueError):  # a declaration that was only partly understood
            groups.get(group, parser).add_argument(*names, **options)
    return parser


def _assigned_calls(script: str) -> list[tuple[str, ast.Call]]:
    """List the variables that the script sets to the result of a call, in the order of lines."""
    assigned = []
    for node in syntax.nodes_in(syntax.statements(checkout_at(Path()), script)):
        match node:
            case ast.Assign([ast.Name(name)], ast.Call() as call):
                assigned.append((name, call))
    return sorted(assigned, key=lambda pair: pair[1].lineno)


def _exclusive_group(declaration: ast.Call, assigned: Sequence[tuple[str, ast.Call]]) -> int:
    """Give the line that makes the exclusive group of an `add_argument` call, or 0 for none."""
    owner = _last_name(getattr(declaration.func, "value", declaration.func))
    makers = [call for name, call in assigned if name == owner and call.lineno < declaration.lineno]
    if makers and _called(makers[-1]) == "add_mutually_exclusive_group":
        return makers[-1].lineno
    return 0


def _calls(script: str) -> list[ast.Call]:
    nodes = syntax.nodes_in(syntax.statements(checkout_at(Path()), script))
    return sorted((node for node in nodes if isinstance(node, ast.Call)), key=lambda c: c.lineno)


def _called(call: ast.Call) -> str:
    return _last_name(call.func)


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _flag(call: ast.Call, exclusive_group: int) -> Flag | None:
    names = [node.value for node in call.args if isinstance(node, ast.Constant)]
    if not names or len(names) < len(call.args):
        return None
    options: dict[str, Any] = {}
    for keyword in call.keywords:
        if keyword.arg not in _UNDERSTOOD:
            continue
        name = _last_name(keyword.value)
        if name in _NAMED:
            options[keyword.arg] = _NAMED[name]
        elif name == "BooleanOptionalAction":
            options["action"] = argparse.BooleanOptionalAction
        else:
            with suppress(ValueError, TypeError):  # the script's own types and actions keep text
                options[keyword.arg] = ast.literal_eval(keyword.value)
    if options.get("action") in ("help", "version"):  # which would print, and exit
        options = {"action": "store_true"}
    return Flag(tuple(map(str, names)), options, exclusive_group)


def _forbids_abbreviation(call: ast.Call) -> bool:
    given = {keyword.arg: getattr(keyword.value, "value", True) for keyword in call.keywords}
    return not given.get("allow_abbrev", True)


def _may_take_more(calls: Sequence[ast.Call]) -> bool:
    """Whether the script passes over unknown flags, or lets other code declare some."""
    called = set(map(_called, calls))
    handed_on = (node for call in calls for node in (*call.args, *(k.value for k in call.keywords)))
    made = (call for call in calls if _called(call) == "ArgumentParser")
    has_parents = any(keyword.arg == "parents" for call in made for keyword in call.keywords)
    is_shared = has_parents or any(_last_name(node) == "parser" for node in handed_on)
    return is_shared or not {"ArgumentParser", "parse_args"} <= called
