"""A script's flags: taken from its own `add_argument` calls, and parsed by argparse itself."""

from __future__ import annotations

import argparse
import ast
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.workspace.command import Command

_NAMED = {"int": int, "float": float, "bool": bool, "REMAINDER": argparse.REMAINDER}
_UNDERSTOOD = ("action", "choices", "const", "default", "dest", "nargs", "required", "type")


class Flag(NamedTuple):
    names: tuple[str, ...]
    options: Mapping[str, Any]


def flag(*names: str, **options: Any) -> Flag:
    """A row of a stock table, written as `add_argument` is called."""
    return Flag(names, options)


@dataclass(frozen=True)
class Flags:
    values: Mapping[str, Any]  # by argparse's dest; a stock flag that a fork lacks has its default
    names: frozenset[str]  # every spelling that the script declares
    refusal: str  # argparse's complaint, with which the script would exit
    unknown: tuple[str, ...]  # words that no declared flag takes
    is_stock: bool  # the script is not there, or declares its flags elsewhere

    def takes(self, name: str) -> bool:
        return name in self.names


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)


def read_flags(command: Command, stock: Sequence[Flag]) -> Flags:
    """What the script would make of its arguments, but for the launcher's --local-rank."""
    if {"-h", "--help"} & set(command.arguments):
        raise LrvizError("this command prints its help and trains nothing")
    calls = _calls(command.program)
    declared = [call for call in calls if _called(call) == "add_argument"]
    own = [found for call in declared if (found := _flag(call))]
    parser = _parser(own or stock, abbreviates=not any(map(_forbids_abbreviation, calls)))
    parsed, unknown, refusal = argparse.Namespace(), [], ""
    try:
        unknown = parser.parse_known_args(command.arguments, parsed)[1]
    except argparse.ArgumentError as error:
        refusal = str(error)
    if unknown and not (own and (len(own) < len(declared) or _may_take_more(calls))):
        refusal = f"unrecognized arguments: {' '.join(unknown)}"
    defaults = {action.dest: action.default for action in _parser(stock)._actions}
    names = frozenset(name for found in own or stock for name in found.names)
    return Flags({**defaults, **vars(parsed)}, names, refusal, tuple(unknown), not own)


def _parser(flags: Sequence[Flag], abbreviates: bool = True) -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=abbreviates, conflict_handler="resolve")
    for names, options in flags:
        with suppress(TypeError, ValueError):  # a declaration that was only partly understood
            parser.add_argument(*names, **options)
    return parser


def _calls(script: str) -> list[ast.Call]:
    if not os.path.isfile(script):
        return []
    with suppress(SyntaxError, RecursionError), warnings.catch_warnings():  # Python 2, perhaps
        warnings.simplefilter("ignore")
        nodes = ast.walk(ast.parse(read_source(script).text.encode(errors="replace")))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        return sorted(calls, key=lambda call: call.lineno)
    return []


def _called(call: ast.Call) -> str:
    return _last_name(call.func)


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _flag(call: ast.Call) -> Flag | None:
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
    if options.get("action") in ("help", "version"):
        options = {"action": "store_true"}
    return Flag(tuple(map(str, names)), options)


def _forbids_abbreviation(call: ast.Call) -> bool:
    given = {keyword.arg: getattr(keyword.value, "value", True) for keyword in call.keywords}
    return not given.get("allow_abbrev", True)


def _may_take_more(calls: Sequence[ast.Call]) -> bool:
    """Whether the script passes over unknown flags, or lets other code declare some."""
    called = set(map(_called, calls))
    handed_on = (node for call in calls for node in (*call.args, *(k.value for k in call.keywords)))
    has_parents = any(keyword.arg == "parents" for call in calls for keyword in call.keywords)
    is_shared = has_parents or any(_last_name(node) == "parser" for node in handed_on)
    return is_shared or not {"ArgumentParser", "parse_args"} <= called
