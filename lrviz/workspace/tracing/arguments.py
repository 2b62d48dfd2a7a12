"""argparse. A script's calls declare the flags, and argparse itself then parses the words."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.workspace.parser import DeclaredFlags, Flag, Parser, build_parser, parse_words
from lrviz.workspace.tracing.containers import store_entry
from lrviz.workspace.tracing.interpreter import Interpreter, Model
from lrviz.workspace.tracing.library import exit_script
from lrviz.workspace.tracing.objects import Call, Dict, Foreign, Namespace, Service
from lrviz.workspace.tracing.terms import OpenWord, Term, Unknown
from lrviz.workspace.tracing.values import from_plain, list_items, to_plain

_TYPES = {"builtins.int": int, "builtins.float": float, "builtins.bool": bool}
_OPTIONAL_COUNTS = ("?", "*", argparse.REMAINDER)  # a positional argument with these may be absent
_SUPPORTED_OPTIONS = ("action", "choices", "const", "default", "dest", "nargs", "required")


class _FlagGroup(NamedTuple):
    """The state of a parser, or of a group of its flags."""

    declared: DeclaredFlags  # shared by the parser and all of its groups
    exclusive_group: int  # a number of its own if its flags exclude each other, and else 0


def _make_parser(interpreter: Interpreter, call: Call) -> Service:
    """Stand in for `ArgumentParser(…)`. The parser starts with the flags of its `parents`."""
    declared = DeclaredFlags(abbreviates=call.keywords.get("allow_abbrev") is not False)
    parents = list_items(interpreter, call.keywords.get("parents", ()))
    if isinstance(parents, Unknown):
        declared.is_complete = False
        parents = ()
    for parent in parents:
        if type(parent) is Service and isinstance(parent.state, _FlagGroup) and not parent.lost:
            declared.flags += parent.state.declared.flags
            declared.defaults |= parent.state.declared.defaults
        else:
            declared.is_complete = False
    return interpreter.new(Service(_METHODS, _FlagGroup(declared, exclusive_group=0)))


def _add_group(interpreter: Interpreter, call: Call) -> Service:
    """Stand in for `parser.add_argument_group()`. The group adds its flags to the parser."""
    parser = call.arguments[0]
    return interpreter.new(Service(_METHODS, parser.state))


def _add_exclusive_group(interpreter: Interpreter, call: Call) -> Service:
    """Stand in for `parser.add_mutually_exclusive_group()`."""
    parser = call.arguments[0]
    # The count of steps only grows, so no other group has this number.
    group = _FlagGroup(parser.state.declared, exclusive_group=interpreter.steps)
    return interpreter.new(Service(_METHODS, group))


def _add_argument(interpreter: Interpreter, call: Call) -> Unknown:
    """Stand in for `parser.add_argument(…)`: declare a flag, or note that one is not known."""
    parser, *names = call.arguments
    declared, exclusive_group = parser.state
    if call.unread or not names or not all(isinstance(name, str) and name for name in names):
        declared.is_complete = False
    else:
        flag = Flag(
            names=tuple(names),
            options=_read_options(interpreter, call),
            exclusive_group=exclusive_group,
            declaration=call,
        )
        declared.flags.append(flag)
    return interpreter.unknown("the result of add_argument()")


def _read_options(interpreter: Interpreter, call: Call) -> dict[str, Any]:
    """Give those keywords of an `add_argument` call that are known and safe for argparse."""
    options = {}
    for name in call.keywords.keys() & _SUPPORTED_OPTIONS:
        value = to_plain(interpreter, call.keywords[name])
        if not isinstance(value, Term):
            options[name] = value
    converter = call.keywords.get("type")
    action = call.keywords.get("action")
    if isinstance(converter, Foreign) and converter.name in _TYPES:
        options["type"] = _TYPES[converter.name]
    elif _has_own_type(call):
        options.pop("choices", None)  # they are of the converted values
    if isinstance(action, Foreign) and action.name == "argparse.BooleanOptionalAction":
        options["action"] = argparse.BooleanOptionalAction
    if action in ("help", "version"):  # which would print, and exit
        return {"action": "store_true"}
    return options


def _has_own_type(call: Call) -> bool:
    """Tell whether an `add_argument` call has a `type` other than int, float, bool or str."""
    converter = call.keywords.get("type")
    return converter is not None and getattr(converter, "name", "") not in (*_TYPES, "builtins.str")


def _set_defaults(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `parser.set_defaults(…)`, which also replaces the defaults of its flags."""
    parser = call.arguments[0]
    declared: DeclaredFlags = parser.state.declared
    declared.defaults |= call.keywords
    for index, flag in enumerate(declared.flags):
        if call.unread:
            declared.defaults[flag.dest] = call.unread.derive()
        elif flag.dest in call.keywords:
            default = to_plain(interpreter, call.keywords[flag.dest])
            options = {**flag.options, "default": None if isinstance(default, Term) else default}
            declared.flags[index] = flag._replace(options=options)


def _parse_arguments(interpreter: Interpreter, call: Call, *, is_strict: bool) -> Any:
    """Stand in for `parser.parse_args()` if `is_strict`, and else for `parse_known_args()`.

    The first gives a namespace, and the second a pair of that and the words that no flag takes.
    """
    parser = call.arguments[0]
    declared: DeclaredFlags = parser.state.declared
    if is_strict:
        declared.is_strict = True
    if parser.lost:
        declared.is_complete = False
    passed_words = call.get(1, "args")
    if passed_words is None:
        words = interpreter.world.words
        interpreter.record("arguments", declared)
    else:
        words = to_plain(interpreter, passed_words)
    values = interpreter.new_dict(declared.defaults)
    rest: Any = interpreter.unknown("the rest of the command line")
    if isinstance(words, Term):
        values.lost = interpreter.unknown("the words that this line gives to argparse")
    else:
        typed, unknown_words = _parse_typed(interpreter, declared, words or ())
        if words is not None:
            rest = from_plain(interpreter, unknown_words)
        _fill_values(interpreter, values, declared, typed)
    namespace = interpreter.new(Namespace(values))
    if not declared.is_complete:
        namespace.others = interpreter.unknown("a flag that other code declares")
    return namespace if is_strict else (namespace, rest)


def _parse_typed(
    interpreter: Interpreter, declared: DeclaredFlags, words: Sequence[Any]
) -> tuple[dict[str, Any], list[str]]:
    """Give the values that the words set, by dest, and the words that no flag takes.

    The defaults are left out, so that a typed value can be told from them.
    """
    if not words:
        return {}, []
    parser = build_parser([_drop_default(flag) for flag in declared.flags], declared.abbreviates)
    if typed := _parse_with_open_words(parser, words):
        return typed, []
    typed, unknown_words, _ = parse_words(parser, [interpreter.decide(word) for word in words])
    return typed, unknown_words


def _drop_default(flag: Flag) -> Flag:
    """Copy a flag so that it is optional, and sets nothing unless it is typed.

    A flag that adds to its default keeps that.
    """
    adds_to_default = flag.options.get("action") in ("append", "extend", "count")
    default = flag.options.get("default") if adds_to_default else argparse.SUPPRESS
    options = {**flag.options, "default": default}
    options.pop("required", None)
    return flag._replace(options=options)


def _parse_with_open_words(parser: Parser, words: Sequence[Any]) -> dict[str, Any] | None:
    """Parse words of which some are inputs, and give the values by dest with those inputs in them.

    None if no word is an input, or if argparse does more with one than to hand it on.
    """
    texts = list(words)
    open_words = {}
    for position, word in enumerate(words):
        if type(word) is OpenWord:
            mark = f"\0{position}"  # no real word can hold a null character
            texts[position] = mark
            open_words[mark] = word
    if not open_words:
        return None
    typed, unknown_words, complaint = parse_words(parser, texts)

    def restore(value: Any) -> Any:
        if isinstance(value, list):
            return [restore(item) for item in value]
        return open_words.pop(value, value) if isinstance(value, str) else value

    restored = {dest: restore(value) for dest, value in typed.items()}
    if open_words or unknown_words or complaint:
        return None
    return restored


def _fill_values(
    interpreter: Interpreter, values: Dict, declared: DeclaredFlags, typed: Mapping[str, Any]
) -> None:
    """Store each flag's value in the dict `values`, and note where it was declared.

    The caller's own value comes first, then the one in `typed`, from the command line, and then the
    flag's default.
    """
    first_of_dest: dict[str, Flag] = {}  # which gives the default
    for flag in declared.flags:
        first_of_dest.setdefault(flag.dest, flag)
    for flag in first_of_dest.values():
        call = flag.declaration
        dest = flag.dest
        assert call
        if dest in interpreter.world.flags:
            value = interpreter.world.flags[dest]
        elif dest in typed:
            value = _convert_typed(interpreter, flag, call, typed[dest])
        else:
            value = _find_default(interpreter, flag, call, declared)
        if value != argparse.SUPPRESS:
            store_entry(interpreter, values, dest, value)
        if call.place:
            values.set_at[dest] = call.place
            if dest not in typed and (written := call.find_written("default")):
                values.places[dest] = written


def _convert_typed(interpreter: Interpreter, flag: Flag, call: Call, value: Any) -> Any:
    """Convert what the command line gives a flag by the type in its declaration `call`.

    The result is unknown if the flag has an action of the script's own.
    """
    if call.keywords.get("action") is not None and "action" not in flag.options:
        return Unknown(f"what the script's own action does with {flag.names[0]}", call.place)
    if isinstance(value, list):
        return interpreter.new_list(_apply_type(interpreter, call, item) for item in value)
    return _apply_type(interpreter, call, value)


def _find_default(interpreter: Interpreter, flag: Flag, call: Call, declared: DeclaredFlags) -> Any:
    """Give the value of a flag that is not typed, from its declaration `call` or `set_defaults`.

    It is unknown if the command has to give the flag.
    """
    is_positional = not flag.names[0].startswith("-")
    needs_word = is_positional and flag.options.get("nargs") not in _OPTIONAL_COUNTS
    if needs_word or flag.options.get("required"):
        return Unknown(f"the value of {flag.names[0]}, which only the command has", call.place)
    switch_defaults = {"store_true": False, "store_false": True}
    implied_default = switch_defaults.get(str(flag.options.get("action")))
    default = call.keywords.get("default", implied_default)
    return _apply_type(interpreter, call, declared.defaults.get(flag.dest, default))


def _apply_type(interpreter: Interpreter, call: Call, value: Any) -> Any:
    """Apply the `type` of the `add_argument` call to a value, if the value is a text.

    argparse does so for a default too.
    """
    converter = call.keywords.get("type")
    if type(value) is OpenWord and _has_own_type(call):
        value = interpreter.decide(value)
    if converter is None or not isinstance(value, str) or value == argparse.SUPPRESS:
        return from_plain(interpreter, value) if isinstance(value, list) else value
    return interpreter.call(converter, Call([value], {}, call.place))


_METHODS: dict[str, Model] = {
    "add_argument": _add_argument,
    "add_argument_group": _add_group,
    "add_mutually_exclusive_group": _add_exclusive_group,
    "set_defaults": _set_defaults,
    "parse_args": lambda interpreter, call: _parse_arguments(interpreter, call, is_strict=True),
    "parse_known_args": lambda interpreter, call: _parse_arguments(
        interpreter, call, is_strict=False
    ),
    "print_help": lambda interpreter, call: None,
    "error": exit_script,
}
ARGPARSE: dict[str, Model] = {"argparse.ArgumentParser": _make_parser}
