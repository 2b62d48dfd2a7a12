"""What a shell knows while it runs a script.

A value that is not known is a mark: a private-use character inside the text that holds it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.workspace.command import UnknownWord, Word, has_unknown, make_unknown_mark
from lrviz.workspace.shell.parsing import ShellScript
from lrviz.workspace.shell.unknowns import UnknownSingleWord

# Whether a command has succeeded. None means that this is not known.
Success = bool | None
# The value of a variable: a text, or the items of an array.
ShellValue = str | tuple[str, ...]

RUN_INSIDE_ADVICE = (
    "put `lrviz check --run` inside, before the line that starts the training: "
    "there the shell has expanded everything"
)

# The variables that the shell itself sets, to values that only running it would give.
_RUNTIME_VARIABLES = (
    *("RANDOM", "$", "!", "?", "-", "SECONDS", "LINENO"),
    *("PPID", "UID", "EUID", "HOSTNAME"),
)
_STEPS_PER_UNKNOWN = 10  # each new one makes the search for the others slower
_MOST_DIGITS = 9  # of an argument's number; `int` refuses very long text


class StartedProgram(NamedTuple):
    """A program that the script starts."""

    words: tuple[Word, ...]
    variables: Mapping[str, str]
    folder: Path
    condition: Span | None  # the line that decides whether it starts, if lrviz cannot
    changed_files: tuple[str, ...]  # that the script has written or edited so far
    bash_only: Span | None  # an earlier piece of syntax that its shell dies on


class ShellJump(Exception):
    """Raised for `break`, `continue`, `return` or `exit`, and caught where the shell goes on."""

    def __init__(self, keyword: str, span: Span, status: Success = True, levels: int = 1):
        self.keyword = keyword
        self.span = span
        self.status = status
        self.levels = levels  # the loops that it leaves, as in `break 2`


class UndecidedLoop(Exception):
    """Raised when lrviz cannot tell how many rounds a loop has."""


class ScriptRecord:
    """What a script and all its subshells have done so far. They share this one object."""

    def __init__(
        self, arguments: tuple[Word, ...], unknowns: tuple[UnknownWord, ...], *, is_dash: bool
    ):
        self.arguments = arguments  # of the script, as they were typed
        self.unknowns = list(unknowns)  # a mark holds an index into this list
        self.is_dash = is_dash
        self.started: list[StartedProgram] = []
        self.changed_files: list[str] = []
        self.bash_only: Span | None = None  # the first syntax that dash dies on
        self.steps = 0
        self.depth = 0  # of the statement that is being read

    @property
    def may_have_made_files(self) -> bool:
        """Whether the script has done anything that could create a file which is absent now."""
        return bool(self.started or self.changed_files)


class Shell:
    """The state of one shell or subshell: its variables, folder, functions and options."""

    # Runs a statement. `read_script` sets it, since words hold commands and commands hold words.
    run: Callable[[Shell, Node], Success]

    def __init__(
        self, script: ShellScript, record: ScriptRecord, variables: Mapping[str, str], folder: Path
    ):
        self.script = script
        self.record = record
        self.name = script.source.name  # $0
        self.arguments: tuple[str, ...] = ()
        self.variables: dict[str, ShellValue] = {**variables, "PWD": str(folder)}
        self.exported = set(variables)
        self.functions: dict[str, tuple[ShellScript, Node]] = {}
        # For each running function, the values that its `local` variables hide. None is unset.
        self.hidden_values: list[dict[str, ShellValue | None]] = []
        self.options: frozenset[str] = frozenset()  # the letters that `set` has switched on
        self.folder = folder
        self.folder_stack: tuple[Path, ...] = ()  # of pushd
        self.output: list[str] = []
        self.loop_depth = 0
        self.is_in_condition = False  # then a program is not taken to succeed

        # What lrviz could not decide.
        self.has_unknown_argument_count = False
        self.condition: Span | None = None  # the line that decides whether this code runs
        self.possible_exit: Span | None = None  # an earlier line that may have ended the script
        self.may_be_skipped = False  # the rest of the function or of the loop's round may not run
        self.uncertain_exports: dict[str, str] = {}  # a mark for each that only one branch exported

    def fork(self) -> Shell:
        """Copy the shell for a subshell or a branch. The record and the output stay shared."""
        child = copy(self)
        child.variables = dict(self.variables)
        child.exported = set(self.exported)
        child.uncertain_exports = dict(self.uncertain_exports)
        child.functions = dict(self.functions)
        child.hidden_values = [dict(values) for values in self.hidden_values]
        return child

    def adopt_state(self, forked: Shell) -> None:
        """Take over the whole state of a forked shell, but keep this one's depth of loops."""
        loop_depth = self.loop_depth
        vars(self).update(vars(forked))
        self.loop_depth = loop_depth

    def count_steps(self, node: Node, steps: int = 1) -> None:
        """Add to the work spent on the script. Raises LrvizError at `node` beyond the limit."""
        self.record.steps += steps
        if self.record.steps > limits.SHELL_STEPS:
            message = f"reading {self.name} takes more than {limits.SHELL_STEPS:,} steps"
            raise LrvizError(message, RUN_INSIDE_ADVICE, self.script.span(node))

    def mark_unknown(self, node: Node, cause: str, *, is_one_word: bool = False) -> str:
        """Record that a value at `node` is not known, and return the character that stands for it.

        `cause` completes "it comes from …". `is_one_word` says that the value is sure to expand to
        exactly one word.
        """
        unknown_type = UnknownSingleWord if is_one_word else UnknownWord
        unknown = unknown_type(self.script.span(node), cause)
        if unknown not in self.record.unknowns:
            self.count_steps(node, _STEPS_PER_UNKNOWN)
            self.record.unknowns.append(unknown)
        return make_unknown_mark(self.record.unknowns.index(unknown))

    def get_variable(self, name: str, node: Node) -> ShellValue | None:
        """Return the value of a variable or of a parameter such as $1 or $#, or None if unset.

        `node` is where the script uses it.
        """
        if name.isdecimal():
            return self._get_argument(name, node)
        if name in ("@", "*"):
            return self.arguments
        if name == "#":
            if self.has_unknown_argument_count:
                return self.mark_unknown(node, "the arguments")
            return str(len(self.arguments))
        if name == "BASH_SOURCE":
            return self.script.source.name
        if name in _RUNTIME_VARIABLES and name not in self.variables:
            return self.mark_unknown(node, f"${name}", is_one_word=True)
        return self.variables.get(name)

    def _get_argument(self, digits: str, node: Node) -> str | None:
        """Return $0, $1 and so on by its number, or None if there are fewer arguments."""
        number = int(digits[:_MOST_DIGITS])
        # An unknown argument that is no word or several moves all those after it.
        if self.has_unknown_argument_count and any(map(has_unknown, self.arguments[:number])):
            return self.mark_unknown(node, "an argument that is not known")
        words = (self.name, *self.arguments)
        return words[number] if len(digits) < _MOST_DIGITS and number < len(words) else None

    def set_variable(self, name: str, value: ShellValue) -> None:
        """Assign a variable. If the assignment may be skipped, a changed value becomes unknown."""
        if self.may_be_skipped and value != self.variables.get(name):
            value = make_unknown_mark(len(self.record.unknowns) - 1)
        self.variables[name] = value
        if "a" in self.options:  # allexport
            self.exported.add(name)

    def build_environment(self) -> dict[str, str]:
        """Collect the variables that a program started now would get. Arrays are not passed on."""
        environment = {}
        for name in self.exported:
            value = self.variables.get(name)
            if isinstance(value, str):
                environment[name] = value
        return environment | self.uncertain_exports

    def export(self, name: str) -> None:
        """Pass a variable on to the programs that are started from now on."""
        self.exported.add(name)
        if not self.may_be_skipped:
            self.uncertain_exports.pop(name, None)

    def set_arguments(self, words: Sequence[str]) -> None:
        """Set $1, $2 and so on, and note whether an unknown one leaves their number open."""
        self.arguments = tuple(words)
        self.has_unknown_argument_count = any(
            make_unknown_mark(index) in self.arguments
            for index, unknown in enumerate(self.record.unknowns)
            if not isinstance(unknown, UnknownSingleWord)
        )

    def note_bash_syntax(self, node: Node) -> None:
        """Record the first syntax that only bash has, if the shell is dash and sure to reach it."""
        if self.record.is_dash and self.condition is None and not self.record.bash_only:
            self.record.bash_only = self.script.span(node)

    def merge_branches(self, first: Shell, second: Shell, condition: Node) -> None:
        """Continue after both branches of a condition that lrviz cannot decide.

        `first` and `second` are the forked shells at the branches' ends. Whatever differs between
        them becomes unknown.
        """
        mark = self.mark_unknown(condition, "a condition that lrviz cannot decide")
        variables: dict[str, ShellValue] = {}
        for name, value in (second.variables | first.variables).items():
            is_same = first.variables.get(name) == second.variables.get(name)
            variables[name] = value if is_same else mark
        self.variables = variables

        exported_in_one = dict.fromkeys(first.exported ^ second.exported, mark)
        self.uncertain_exports = (
            first.uncertain_exports | second.uncertain_exports | exported_in_one
        )
        self.exported = first.exported | second.exported
        self.possible_exit = first.possible_exit or second.possible_exit
        self.may_be_skipped |= first.may_be_skipped or second.may_be_skipped
        self.hidden_values = first.hidden_values
        self.functions = first.functions | second.functions
        self.folder = first.folder if first.folder == second.folder else Path("/", mark)

        if first.arguments == second.arguments:
            self.arguments = first.arguments
            self.has_unknown_argument_count = (
                first.has_unknown_argument_count or second.has_unknown_argument_count
            )
        else:
            self.arguments = (mark,)
            self.has_unknown_argument_count = True
