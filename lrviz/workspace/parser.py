"""The flags that a script declares, and a real argparse parser that is built from them."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

if TYPE_CHECKING:
    from lrviz.workspace.tracing.objects import Call


class Flag(NamedTuple):
    """One call of `add_argument`."""

    names: tuple[str, ...]
    options: Mapping[str, Any]  # the call's keywords, as far as they are plain values
    exclusive_group: int = 0  # shared by flags that exclude each other; 0 for none
    declaration: Call | None = None  # the call in the script; None for a stock flag

    @property
    def dest(self) -> str:
        """The attribute that argparse stores the flag's value in, such as batch_size."""
        name = next((name for name in self.names if name.startswith("--")), self.names[0])
        return str(self.options.get("dest") or name.lstrip("-").replace("-", "_"))


class DeclaredFlags:
    """All that a script has told one parser."""

    def __init__(self, abbreviates: bool = True):
        self.abbreviates = abbreviates
        self.flags: list[Flag] = []
        self.defaults: dict[str, Any] = {}  # from set_defaults
        self.is_complete = True  # no code out of sight may have added a flag
        self.is_strict = False  # the script calls parse_args, which refuses other flags


class ParsedWords(NamedTuple):
    """What a parser makes of a command's arguments."""

    values: dict[str, Any]  # by dest; after a complaint, those that were parsed before it
    unknown_words: list[str]  # that no flag takes
    complaint: str  # argparse's error message, or ""


class Parser(argparse.ArgumentParser):
    """A parser that raises an error where argparse would print it and exit."""

    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)


def build_parser(flags: Sequence[Flag], abbreviates: bool = True) -> Parser:
    """Make an argparse parser with these flags. `abbreviates` lets it take --ep for --epochs."""
    parser = Parser(add_help=False, allow_abbrev=abbreviates, conflict_handler="resolve")
    groups = {}
    for flag in flags:
        group = flag.exclusive_group
        if group and group not in groups:
            groups[group] = parser.add_mutually_exclusive_group()
        with suppress(TypeError, ValueError):  # a declaration that was only partly understood
            groups.get(group, parser).add_argument(*flag.names, **flag.options)
    return parser


def parse_words(parser: Parser, words: Sequence[str]) -> ParsedWords:
    """Parse a command's arguments. What the parser refuses is returned, and not raised."""
    namespace = argparse.Namespace()
    try:
        _, unknown_words = parser.parse_known_args([str(word) for word in words], namespace)
    except (argparse.ArgumentError, TypeError) as error:
        return ParsedWords(vars(namespace), unknown_words=[], complaint=str(error))
    return ParsedWords(vars(namespace), unknown_words, complaint="")
