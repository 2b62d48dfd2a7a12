"""argparse. A script's calls declare the flags, and argparse itself then parses the words."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.workspace.parser import Declared, Flag, Parser, build_parser, parse_words
from lrviz.workspace.tracing.containers import store_entry
from lrviz.workspace.tracing.interpreter import Interpreter, Model, Raised
from lrviz.workspace.tracing.objects import Call, Dict, Foreign, Namespace, Service
from lrviz.workspace.tracing.terms import OpenWord, Term, Unknown
from lrviz.workspace.tracing.values import lift, list_items, plain

_TYPES = {"builtins.int": int, "builtins.float": float, "builtins.bool": bool}
_UNDERSTOOD = ("action", "choices", "const", "default", "dest", "nargs", "required")


class _Group(NamedTuple):
    declared: Declared
    exclusive_group: int


def _make_parser(run: Interpreter, call: Call) -> Service:
    declared = Declared(abbreviates=call.keywords.get("allow_abbrev") is not False)
    parents = list_items(run, call.keywords.get("parents", ()))
    for parent in [parents] if isinstance(parents, Unknown) else parents:
        if type(parent) is Service and isinstance(parent.state, _Group) and not parent.lost:
            declared.flags += parent.state.declared.flags
            declared.defaults |= parent.state.declared.defaults
        else:
            declared.is_complete = False
    return run.new(Service(_METHODS, _Group(declared, 0)))


def _add_group(run: Interpreter, call: Call) -> Service:
    return run.new(Service(_METHODS, call.arguments[0].state))


def _add_exclusive_group(run: Interpreter, call: Call) -> Service:
    return run.new(Service(_METHODS, _Group(call.arguments[0].state.declared, run.steps)))


def _add_argument(run: Interpreter, call: Call) -> Unknown:
    declared, exclusive_group = call.arguments[0].state
    names = call.arguments[1:]
    if call.unread or not names or not all(isinstance(name, str) and name for name in names):
        declared.is_complete = False
    else:
        declared.flags.append(Flag(tuple(names), _read_options(run, call), exclusive_group, call))
    return run.unknown("the result of add_argument()")


def _read_options(run: Interpreter, call: Call) -> dict[str, Any]:
    options = {}
    for name in call.keywords.keys() & _UNDERSTOOD:
        value = plain(run, call.keywords[name])
        if not isinstance(value, Term):
            options[name] = value
    kind, action = call.keywords.get("type"), call.keywords.get("action")
    if isinstance(kind, Foreign) and kind.name in _TYPES:
        options["type"] = _TYPES[kind.name]
    elif _has_own_type(call):
        options.pop("choices", None)  # they are of the converted values
    if isinstance(action, Foreign) and action.name == "argparse.BooleanOptionalAction":
        options["action"] = argparse.BooleanOptionalAction
    if action in ("help", "version"):  # which would print, and exit
        return {"action": "store_true"}
    return options


def _has_own_type(call: Call) -> bool:
    kind = call.keywords.get("type")
    return kind is not None and getattr(kind, "name", "") not in (*_TYPES, "builtins.str")


def _set_defaults(run: Interpreter, call: Call) -> None:
    parser = call.arguments[0]
    declared: Declared = parser.state.declared
    declared.defaults |= call.keywords
    for at, flag in enumerate(declared.flags):
        if call.unread:
            declared.defaults[flag.dest] = call.unread.derived()
        elif flag.dest in call.keywords:
            default = plain(run, call.keywords[flag.dest])
            options = {**flag.options, "default": None if isinstance(default, Term) else default}
            declared.flags[at] = flag._replace(options=options)


def _parse(run: Interpreter, call: Call, *, is_strict: bool) -> Any:
    parser = call.arguments[0]
    declared: Declared = parser.state.declared
    declared.is_strict |= is_strict
    declared.is_complete &= not parser.lost
    own_words = call.get(1, "args")
    words = run.world.words
    if own_words is None:
        run.record("arguments", declared)
    else:
        words = plain(run, own_words)
    values = run.new_dict(declared.defaults)
    rest: Any = run.unknown("the rest of the command line")
    if isinstance(words, Term):
        values.lost = run.unknown("the words that this line gives to argparse")
    else:
        typed, unknown_words = _find_typed(run, declared, words or ())
        rest = rest if words is None else lift(run, unknown_words)
        _fill(run, values, declared, typed)
    namespace = run.new(Namespace(values))
    if not declared.is_complete:
        namespace.others = run.unknown("a flag that other code declares")
    return namespace if is_strict else (namespace, rest)


def _find_typed(
    run: Interpreter, declared: Declared, words: Sequence[Any]
) -> tuple[dict[str, Any], list[str]]:
    """Parse without the defaults, so that only what the words set comes out."""
    flags = []
    for flag in declared.flags:
        adds_to_default = flag.options.get("action") in ("append", "extend", "count")
        default = flag.options.get("default") if adds_to_default else argparse.SUPPRESS
        options = {**flag.options, "default": default}
        options.pop("required", None)
        flags.append(flag._replace(options=options))
    if not words:
        return {}, []
    parser = build_parser(flags, declared.abbreviates)
    if typed := _parse_open(parser, words):
        return typed, []
    typed, unknown_words, _ = parse_words(parser, [run.decide(word) for word in words])
    return typed, unknown_words


def _parse_open(parser: Parser, words: Sequence[Any]) -> dict[str, Any] | None:
    """Parse with a mark for each open word. None unless argparse just hands all the marks on."""
    # No real word can hold a null character.
    texts = [f"\0{at}" if type(word) is OpenWord else word for at, word in enumerate(words)]
    marks = {text: word for text, word in zip(texts, words, strict=True) if type(word) is OpenWord}
    if not marks:
        return None
    typed, unknown_words, complaint = parse_words(parser, texts)

    def restore(value: Any) -> Any:
        if isinstance(value, list):
            return [restore(item) for item in value]
        return marks.pop(value, value) if isinstance(value, str) else value

    restored = {dest: restore(value) for dest, value in typed.items()}
    return None if marks or unknown_words or complaint else restored


def _fill(run: Interpreter, values: Dict, declared: Declared, typed: Mapping[str, Any]) -> None:
    first_of_dest: dict[str, Flag] = {}  # which gives the default
    for flag in declared.flags:
        first_of_dest.setdefault(flag.dest, flag)
    for flag in first_of_dest.values():
        call, dest = flag.declaration, flag.dest
        assert call
        if dest in run.world.flags:
            value = run.world.flags[dest]
        elif dest in typed:
            value = _convert_typed(run, flag, call, typed[dest])
        else:
            value = _find_default(run, flag, call, declared)
        if value != argparse.SUPPRESS:
            store_entry(run, values, dest, value)
        if call.place:
            values.set_at[dest] = call.place
            if dest not in typed and (written := call.find_written("default")):
                values.places[dest] = written


def _convert_typed(run: Interpreter, flag: Flag, call: Call, value: Any) -> Any:
    if call.keywords.get("action") is not None and "action" not in flag.options:
        return Unknown(f"what the script's own action does with {flag.names[0]}", call.place)
    if isinstance(value, list):
        return run.new_list(_convert(run, call, each) for each in value)
    return _convert(run, call, value)


def _find_default(run: Interpreter, flag: Flag, call: Call, declared: Declared) -> Any:
    is_positional = not flag.names[0].startswith("-") and flag.options.get("nargs") not in (
        "?",
        "*",
        "...",
    )
    if is_positional or flag.options.get("required"):
        return Unknown(f"the value of {flag.names[0]}, which only the command has", call.place)
    switches = {"store_true": False, "store_false": True}
    default = call.keywords.get("default", switches.get(str(flag.options.get("action"))))
    return _convert(run, call, declared.defaults.get(flag.dest, default))


def _convert(run: Interpreter, call: Call, value: Any) -> Any:
    """argparse applies a flag's type to text, be it typed or a default."""
    kind = call.keywords.get("type")
    if type(value) is OpenWord and _has_own_type(call):
        value = run.decide(value)
    if kind is None or not isinstance(value, str) or value == argparse.SUPPRESS:
        return lift(run, value) if isinstance(value, list) else value
    return run.call(kind, Call([value], {}, call.place))


def _refuse(run: Interpreter, call: Call) -> None:
    raise Raised("SystemExit", "", run.place)


_METHODS: dict[str, Model] = {
    "add_argument": _add_argument,
    "add_argument_group": _add_group,
    "add_mutually_exclusive_group": _add_exclusive_group,
    "set_defaults": _set_defaults,
    "parse_args": lambda run, call: _parse(run, call, is_strict=True),
    "parse_known_args": lambda run, call: _parse(run, call, is_strict=False),
    "print_help": lambda run, call: None,
    "error": _refuse,
}
ARGPARSE: dict[str, Model] = {"argparse.ArgumentParser": _make_parser}
