"""The flags that a script declares, and a real argparse parser that is built from them."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

if TYPE_CHECKING:
    from lrviz.workspace.tracing.objects import Call


class Flag(NamedTuple):
    names: tuple[str, ...]
    options: Mapping[str, Any]  # those that are plain values
    exclusive_group: int = 0  # a number that the flags which exclude each other share
    declaration: Call | None = None

    @property
    def dest(self) -> str:
        name = next((name for name in self.names if name.startswith("--")), self.names[0])
        return str(self.options.get("dest") or name.lstrip("-").replace("-", "_"))


class Declared:
    """All that a script has told one parser."""

    def __init__(self, abbreviates: bool = True):
        self.abbreviates = abbreviates
        self.flags: list[Flag] = []
        self.defaults: dict[str, Any] = {}  # from set_defaults
        self.is_complete = True  # no code out of sight may have added a flag
        self.is_strict = False  # the script calls parse_args, which refuses other flags


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)


def build_parser(flags: Sequence[Flag], abbreviates: bool = True) -> Parser:
    parser = Parser(add_help=False, allow_abbrev=abbreviates, conflict_handler="resolve")
    groups = {}
    for names, options, group, _ in flags:
        if group and group not in groups:
            groups[group] = parser.add_mutually_exclusive_group()
        with suppress(TypeError, ValueError):  # a declaration that was only partly understood
            groups.get(group, parser).add_argument(*names, **options)
    return parser


def parse_words(parser: Parser, words: Sequence[str]) -> tuple[dict[str, Any], list[str], str]:
    """Give the values by dest, the words that no flag takes, and argparse's complaint."""
    values = argparse.Namespace()
    try:
        return vars(values), parser.parse_known_args([*map(str, words)], values)[1], ""
    except (argparse.ArgumentError, TypeError) as error:
        return vars(values), [], str(error)
