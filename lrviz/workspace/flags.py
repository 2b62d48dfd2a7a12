"""A script's flags: declared as the script reader finds them, and parsed by argparse itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.words import find_intended_name
from lrviz.workspace.command import Command, flag_name, without_flag
from lrviz.workspace.memory import remembered
from lrviz.workspace.parser import Declared, Flag, build_parser, parse_words

# They are large, and no script takes its flags from them.
LIBRARIES = ("ultralytics", "mmcv", "mmengine", "torch")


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


def read_flags(command: Command, stock: Sequence[Flag]) -> Flags:
    """What the script would make of its arguments, but for the launcher's --local-rank."""
    if {"-h", "--help"} & set(command.arguments):
        raise LrvizError("this command prints its help and trains nothing")
    is_there = os.path.isfile(command.program)
    declared = find_declared(str(command.program), tuple(map(str, command.arguments)))
    own = declared.flags
    is_strict = not is_there or (bool(own) and declared.is_complete and declared.is_strict)
    names = frozenset(name for found in own or stock for name in found.names)
    parser = build_parser(own or stock, declared.abbreviates)
    parsed, unknown, refusal = parse_words(parser, command.arguments)
    typed = [flag_name(word) for word in command.arguments if word.startswith("--")]
    abbreviated, misspelled = {}, {}
    for name in typed if is_strict else ():
        begun = [full for full in names if full.startswith(name)]
        if name in map(flag_name, unknown):
            misspelled[name] = find_intended_name(name, names) or name
        elif len(begun) == 1:
            abbreviated[name] = begun[0]
    if refusal:  # the rest of the command can still be checked, without the flag at fault
        retried = (parse_words(parser, without_flag(command.arguments, name)) for name in typed)
        parsed = next((values for values, _, fault in retried if not fault), parsed)
    elif unknown and is_strict:
        refusal = f"unrecognized arguments: {' '.join(unknown)}"
        parsed |= parse_words(parser, command.respelled(misspelled).arguments)[0]
    defaults = {action.dest: action.default for action in build_parser(stock)._actions}
    values = {**defaults, **parsed}
    foreign = tuple(
        action.option_strings[0]
        for action in parser._actions
        if action.option_strings and action.dest not in defaults
        if values.get(action.dest) != action.default
    )
    return Flags(
        values=values,
        names=names,
        refusal=refusal,
        unknown=tuple(unknown),
        foreign=foreign,
        abbreviated=abbreviated,
        misspelled={name: meant for name, meant in misspelled.items() if meant != name},
        is_strict=is_strict,
        is_stock=not own,
    )


@remembered
def find_declared(script: str, words: tuple[str, ...] | None) -> Declared:
    """Read a script up to the line that parses its command line, and give that parser's flags."""
    if not (script.endswith(".py") and os.path.isfile(script)):
        return Declared()
    from lrviz.workspace.tracing.interpreter import World
    from lrviz.workspace.tracing.tracer import trace

    world = World(
        words=words,
        variables=os.environ,
        search_path=[Path()],
        libraries=LIBRARIES,
        is_enough=lambda event: event.kind == "arguments" and event.value.is_strict,
        sought="arguments",
    )
    try:
        parsers = trace(read_source(script), world).find("arguments")
    except LrvizError:  # it is no valid Python
        return Declared()
    declared: Declared = parsers[-1].value if parsers else Declared()
    return declared
