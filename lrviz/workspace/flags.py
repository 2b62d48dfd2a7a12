"""A script's flags: declared as the script reader finds them, and parsed by argparse itself."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.words import find_intended_name
from lrviz.workspace.command import Command, flag_name, without_flag
from lrviz.workspace.memory import remember
from lrviz.workspace.parser import DeclaredFlags, Flag, Parser, build_parser, parse_words

# They are large, and no script takes its flags from them.
LIBRARIES = ("ultralytics", "mmcv", "mmengine", "torch")


def flag(*names: str, **options: Any) -> Flag:
    """Declare a flag of a trainer's stock script, with the arguments of `add_argument`."""
    return Flag(names, options)


@dataclass(frozen=True)
class Flags:
    """What a script's parser makes of a command's arguments."""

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
    """Parse a command's arguments as its script would, but for the launcher's --local-rank.

    `stock` has the flags of the trainer's own script. They supply the defaults that the user's
    script lacks, and replace its flags if none can be found.
    """
    if {"-h", "--help"} & set(command.arguments):
        raise LrvizError("this command prints its help and trains nothing")
    declared = find_declared_flags(str(command.program), tuple(map(str, command.arguments)))
    is_strict = True  # as the stock script is
    if os.path.isfile(command.program):
        is_strict = bool(declared.flags) and declared.is_complete and declared.is_strict
    accepted = declared.flags or stock
    names = frozenset(name for accepted_flag in accepted for name in accepted_flag.names)
    parser = build_parser(accepted, declared.abbreviates)
    parsed, unknown_words, refusal = parse_words(parser, command.arguments)

    typed_flags = [flag_name(word) for word in command.arguments if word.startswith("--")]
    abbreviations = {}
    typos = {}
    if is_strict:
        unknown_names = {flag_name(word) for word in unknown_words}
        known_flags = [name for name in typed_flags if name not in unknown_names]
        abbreviations = _expand_abbreviations(known_flags, names)
        typos = _correct_typos([name for name in typed_flags if name in unknown_names], names)
    if refusal:
        salvaged = _parse_without_one_flag(parser, command.arguments, typed_flags)
        parsed = parsed if salvaged is None else salvaged
    elif unknown_words and is_strict:
        refusal = f"unrecognized arguments: {' '.join(unknown_words)}"
        parsed |= parse_words(parser, command.with_renamed_flags(typos).arguments).values

    stock_defaults = {action.dest: action.default for action in build_parser(stock)._actions}
    values = {**stock_defaults, **parsed}
    return Flags(
        values=values,
        names=names,
        refusal=refusal,
        unknown=tuple(unknown_words),
        foreign=_list_added_flags_in_use(parser, values, stock_dests=stock_defaults),
        abbreviated=abbreviations,
        misspelled=typos,
        is_strict=is_strict,
        is_stock=not declared.flags,
    )


def _expand_abbreviations(typed_flags: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """Map each typed flag that begins exactly one of the declared names to that name."""
    expansions = {}
    for typed in typed_flags:
        matches = [name for name in names if name.startswith(typed)]
        if len(matches) == 1:
            expansions[typed] = matches[0]
    return expansions


def _correct_typos(unknown_flags: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """Map each unknown flag that is probably a typo of one of the declared names to that name."""
    corrections = {}
    for typed in unknown_flags:
        intended = find_intended_name(typed, names)
        if intended and intended != typed:
            corrections[typed] = intended
    return corrections


def _parse_without_one_flag(
    parser: Parser, arguments: Sequence[str], typed_flags: Sequence[str]
) -> dict[str, Any] | None:
    """Return the values of arguments that a parser refuses, by leaving out the flag at fault.

    The rest of the command can then still be checked. Return None if no one flag is at fault.
    """
    for typed in typed_flags:
        parsed = parse_words(parser, without_flag(arguments, typed))
        if not parsed.complaint:
            return parsed.values
    return None


def _list_added_flags_in_use(
    parser: Parser, values: Mapping[str, Any], stock_dests: Collection[str]
) -> tuple[str, ...]:
    """Name the parser's flags that the stock script lacks, and whose value is not their default."""
    names = []
    for action in parser._actions:
        is_added = bool(action.option_strings) and action.dest not in stock_dests
        if is_added and values.get(action.dest) != action.default:
            names.append(action.option_strings[0])
    return tuple(names)


@remember
def find_declared_flags(script: str, words: tuple[str, ...] | None) -> DeclaredFlags:
    """Read a script up to the line that parses its command line, and return that parser's flags.

    `words` are the script's arguments, or None if they are not known. The result has no flags if
    the script is no readable Python file, or if no parser is found.
    """
    if not (script.endswith(".py") and os.path.isfile(script)):
        return DeclaredFlags()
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
        return DeclaredFlags()
    declared: DeclaredFlags = parsers[-1].value if parsers else DeclaredFlags()
    return declared
