"""What a shell knows while it runs a script. A value that is not known holds a mark in its text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.workspace.command import UnknownWord, Word, has_unknown, mark_of
from lrviz.workspace.shell.parsing import ShellScript

# Of a command: True for success, and None where that is not known.
Success = bool | None
Value = str | tuple[str, ...]

_CHANGING = ("RANDOM", "$", "!", "?", "-", "SECONDS", "LINENO", "PPID", "UID", "EUID", "HOSTNAME")
_ONE_WORD = (
    *(f"the output of {program}" for program in ("wc", "nproc", "date", "hostname", "expr", "bc")),
    *(f"${name}" for name in _CHANGING),
    "the queue",
    "this arithmetic",
)


class StartedProgram(NamedTuple):
    """A program that the script starts."""

    words: tuple[Word, ...]
    variables: Mapping[str, str]
    folder: Path
    condition: Span | None  # the line that decides whether it starts, if lrviz cannot
    changed_files: tuple[str, ...]  # that the script has written or edited so far
    bash_only: Span | None  # an earlier piece of syntax that its shell dies on


class Leave(Exception):
    """`break`, `continue`, `return` or `exit`."""

    def __init__(self, kind: str, span: Span, status: Success = True, levels: int = 1):
        self.kind = kind
        self.span = span
        self.status = status
        self.levels = levels


class Log:
    """What all the subshells of one script have found."""

    def __init__(self, typed: tuple[Word, ...], unknowns: tuple[UnknownWord, ...], is_dash: bool):
        self.typed = typed  # the script's arguments
        self.unknowns = list(unknowns)
        self.is_dash = is_dash
        self.started: list[StartedProgram] = []
        self.changed_files: list[str] = []
        self.bash_only: Span | None = None  # the first syntax that dash dies on
        self.steps = 0
        self.depth = 0


class Shell:
    # Given by `read_script`, since words hold commands and commands hold words.
    run: Callable[[Shell, Node], Success]

    def __init__(self, script: ShellScript, log: Log, variables: Mapping[str, str], folder: Path):
        self.script = script
        self.log = log
        self.variables: dict[str, Value] = {**variables, "PWD": str(folder)}
        self.exported = set(variables)
        self.folder = folder
        self.name = script.source.name
        self.arguments: tuple[str, ...] = ()
        self.has_loose_arguments = False  # their number is not known
        self.loops = 0  # around the command at hand
        self.may_skip = False  # the rest of the function or the round may not run
        self.functions: dict[str, tuple[ShellScript, Node]] = {}
        self.saved: list[dict[str, Value | None]] = []  # for each function: what `local` hides
        self.options: frozenset[str] = frozenset()
        self.output: list[str] = []
        self.condition: Span | None = None
        self.may_exit: Span | None = None  # an earlier line that may have ended the script
        self.unsure_exports: dict[str, str] = {}  # a mark for each that only one branch exported
        self.is_asking = False  # the status is a condition, so a program is not taken to succeed
        self.folders: tuple[Path, ...] = ()  # of pushd

    def fork(self) -> Shell:
        other = copy(self)
        other.variables = dict(self.variables)
        other.exported = set(self.exported)
        other.unsure_exports = dict(self.unsure_exports)
        other.functions = dict(self.functions)
        other.saved = [dict(each) for each in self.saved]
        return other

    def become(self, other: Shell) -> None:
        loops = self.loops
        vars(self).update(vars(other))
        self.loops = loops

    def spend(self, node: Node, steps: int = 1) -> None:
        self.log.steps += steps
        if self.log.steps > limits.SHELL_STEPS:
            message = f"reading {self.name} takes more than {limits.SHELL_STEPS:,} steps"
            raise LrvizError(message, ADVICE, self.script.span(node))

    def unknown(self, node: Node, what: str) -> str:
        """Give a mark for a value that is not known. `what` completes "it comes from …"."""
        unknown = UnknownWord(self.script.span(node), what)
        if unknown not in self.log.unknowns:
            self.spend(node, 10)
            self.log.unknowns.append(unknown)
        return mark_of(self.log.unknowns.index(unknown))

    def get(self, name: str, node: Node) -> Value | None:
        if name.isdecimal():
            words = (self.name, *self.arguments)
            if self.has_loose_arguments and any(map(has_unknown, self.arguments[: int(name[:9])])):
                return self.unknown(node, "an argument that is not known")
            return words[int(name)] if len(name) < 9 and int(name) < len(words) else None
        if name in ("@", "*"):
            return self.arguments
        if name == "#":
            is_known = not self.has_loose_arguments
            return str(len(self.arguments)) if is_known else self.unknown(node, "the arguments")
        if name == "BASH_SOURCE":
            return self.script.source.name
        if name in _CHANGING and name not in self.variables:
            return self.unknown(node, f"${name}")
        return self.variables.get(name)

    def set(self, name: str, value: Value) -> None:
        if self.may_skip and value != self.variables.get(name):
            value = mark_of(len(self.log.unknowns) - 1)
        self.variables[name] = value
        if "a" in self.options:
            self.exported.add(name)

    def environment(self) -> dict[str, str]:
        exported = ((name, self.variables.get(name)) for name in self.exported)
        known = {name: value for name, value in exported if isinstance(value, str)}
        return known | self.unsure_exports

    def export(self, name: str) -> None:
        self.exported.add(name)
        if not self.may_skip:
            self.unsure_exports.pop(name, None)

    def take_arguments(self, words: Sequence[str]) -> None:
        self.arguments = tuple(words)
        # What is not known may be no word, or several.
        loose = (each for each in enumerate(self.log.unknowns) if each[1].what not in _ONE_WORD)
        self.has_loose_arguments = any(mark_of(at) in self.arguments for at, _ in loose)

    def needs_bash(self, node: Node) -> None:
        if self.log.is_dash and self.condition is None:
            self.log.bash_only = self.log.bash_only or self.script.span(node)

    def join(self, one: Shell, other: Shell, node: Node) -> None:
        """Go on after two branches. What they leave differently is not known."""
        mark = self.unknown(node, "a condition that lrviz cannot decide")
        self.variables = {
            name: one.variables[name]
            if one.variables.get(name) == other.variables.get(name)
            else mark
            for name in one.variables | other.variables
        }
        unsure = dict.fromkeys(one.exported ^ other.exported, mark)
        self.unsure_exports = one.unsure_exports | other.unsure_exports | unsure
        self.may_exit = one.may_exit or other.may_exit
        self.exported = one.exported | other.exported
        self.saved = one.saved
        self.may_skip |= one.may_skip or other.may_skip
        self.functions = one.functions | other.functions
        self.arguments = one.arguments if one.arguments == other.arguments else (mark,)
        self.has_loose_arguments = one.arguments != other.arguments or any(
            side.has_loose_arguments for side in (one, other)
        )
        self.folder = one.folder if one.folder == other.folder else Path("/", mark)


ADVICE = (
    "put `lrviz check --run` inside, before the line that starts the training: "
    "there the shell has expanded everything"
)
