"""Simple commands: calls of functions, builtins and programs."""

import os
import re
from collections.abc import Sequence

from tree_sitter import Node

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.command import Word, has_unknown
from lrviz.workspace.shell.assignments import restore_variables, run_assignment
from lrviz.workspace.shell.builtins import BUILTINS, switch_environment
from lrviz.workspace.shell.parsing import ShellScript, list_parts
from lrviz.workspace.shell.state import (
    RUN_INSIDE_ADVICE,
    Shell,
    ShellJump,
    StartedProgram,
    Success,
)
from lrviz.workspace.shell.words import expand_words

# Their status is an answer. Any other program is taken to succeed, unless a condition tests it.
_QUERY_PROGRAMS = ("grep", "pgrep", "which", "type", "hash", "command", "nc", "lsof", "diff", "cmp")
_FILE_WRITERS = (
    *("sed", "perl", "cp", "mv", "ln", "tee"),
    *("touch", "mkdir", "rm", "wget", "yq", "rsync"),
)
_PROGRAMS_THAT_PRINT_ONE_WORD = ("wc", "nproc", "date", "hostname", "expr", "bc")


def run_command(shell: Shell, node: Node, late_arguments: Sequence[Node] = ()) -> Success:
    """Follow a simple command, with the assignments before it, and return whether it succeeds.

    `late_arguments` are those that stand after a redirection, and so outside `node`.
    """
    parts = (part for part in list_parts(node) if "redirect" not in part.type)
    assignments = []
    word_nodes = []
    for group in shell.script.group_words(parts):
        if group[0].type == "variable_assignment":
            assignments.append(group)
        else:
            word_nodes += group
    words = expand_words(shell, [*word_nodes, *late_arguments])
    if not words:
        statuses = [run_assignment(shell, *assignment) for assignment in assignments]
        return statuses[-1] if statuses else True

    # The assignments hold for this command alone.
    names = [shell.script.text(assignment[0].named_children[0]) for assignment in assignments]
    old_values = {name: shell.variables.get(name) for name in names}
    newly_exported = set(names) - shell.exported
    for assignment in assignments:
        run_assignment(shell, *assignment)
    shell.exported |= newly_exported
    try:
        return _run_words(shell, node, [_trace_to_argument(shell, word) for word in words])
    finally:
        shell.exported -= newly_exported
        restore_variables(shell, old_values)


def _trace_to_argument(shell: Shell, word: Word) -> Word:
    """Give a word the place of the script's argument that it comes from, if it comes from one.

    A finding then points at what the user has typed.
    """
    if "$" in word.span.text or shell.script.stands_for:
        for argument in reversed(shell.record.arguments):
            if word == argument or word.endswith(f"={argument}"):
                return Word(word, argument.span)
    return word


def _run_words(shell: Shell, node: Node, words: list[Word]) -> Success:
    """Follow the expanded words of a command as a function, a builtin or a program."""
    name = words[0]
    if name in shell.functions:
        return _call_function(shell, words)
    if name in ("exec", "time", "builtin") and len(words) > 1:
        has_option = words[1] == "-p" and len(words) > 2
        status = _run_words(shell, node, words[2:] if has_option else words[1:])
        if name == "exec":
            raise ShellJump("exit", shell.script.span(node))
        return status
    if name in ("eval", "let"):
        return _run_eval(shell, node, words)
    if name in BUILTINS:
        return BUILTINS[name](shell, node, words)
    if switch_environment(shell, words):
        return True
    return _run_program(shell, node, words)


def _run_program(shell: Shell, node: Node, words: list[Word]) -> Success:
    """Record an outside program: the files that it writes, or else that it is started.

    Its output is unknown. It is taken to succeed, unless the script asks whether it does.
    """
    name = words[0]
    cause = f"the output of {name}" if name.isprintable() else "a program"
    is_one_word = name in _PROGRAMS_THAT_PRINT_ONE_WORD
    shell.output.append(shell.mark_unknown(node, cause, is_one_word=is_one_word))
    if name in _FILE_WRITERS:
        for path in _list_written_paths(words):
            note_written(shell, path)
    elif _is_named_by_earlier_chmod(shell, name):
        # It may lack the permission now, and still start. Through its interpreter it needs none.
        interpreter = "python" if name.endswith(".py") else "bash"
        _record_start(shell, node, [Word(interpreter, name.span), *words])
    else:
        _record_start(shell, node, words)
    return None if shell.is_in_condition or name in _QUERY_PROGRAMS else True


def _list_written_paths(words: list[Word]) -> list[Word]:
    """List the arguments that may name a file which a command such as `cp` or `sed -i` writes."""
    program = words[0]
    if program in ("cp", "ln", "rsync"):
        return words[-1:]
    if program in ("sed", "perl"):
        is_in_place = any(re.match(r"-\w*i|--in-place", word) for word in words)
        if not is_in_place:
            return []
    return words[1:]


def _is_named_by_earlier_chmod(shell: Shell, program: str) -> bool:
    """Tell whether the script has run `chmod` on a program's file."""
    path = os.path.normpath(shell.folder / program)
    for started in shell.record.started:
        if started.words[0] == "chmod":
            paths = (os.path.normpath(started.folder / word) for word in started.words)
            if path in paths:
                return True
    return False


def note_written(shell: Shell, path: str) -> None:
    """Record that the script changes a file, unless `path` is a device or an option."""
    if not path.startswith(("/dev/", "-")):
        shell.record.changed_files.append(os.path.normpath(shell.folder / path))


def _record_start(shell: Shell, node: Node, words: list[Word]) -> None:
    """Record that a program starts, with the shell's present state. Raises if too many do."""
    record = shell.record
    if len(record.started) >= limits.SHELL_PROGRAMS:
        message = f"{shell.name} starts more than {limits.SHELL_PROGRAMS:,} programs"
        raise LrvizError(message, RUN_INSIDE_ADVICE, shell.script.span(node))
    started = StartedProgram(
        words=tuple(words),
        variables=shell.build_environment(),
        folder=shell.folder,
        condition=shell.condition or shell.possible_exit,
        changed_files=tuple(record.changed_files),
        bash_only=record.bash_only,
    )
    record.started.append(started)


def _call_function(shell: Shell, words: list[Word]) -> Success:
    """Follow the shell function that the first word names, with the others as its arguments."""
    caller_script = shell.script
    caller_arguments = shell.arguments
    had_unknown_argument_count = shell.has_unknown_argument_count
    caller_condition = shell.condition
    caller_may_be_skipped = shell.may_be_skipped

    shell.script, body = shell.functions[words[0]]
    shell.set_arguments(words[1:])
    shell.hidden_values.append({})
    try:
        return shell.run(shell, body)
    except ShellJump as jump:
        if jump.keyword != "return":
            raise
        return jump.status
    finally:
        restore_variables(shell, shell.hidden_values.pop())
        shell.script = caller_script
        shell.arguments = caller_arguments
        shell.has_unknown_argument_count = had_unknown_argument_count
        shell.condition = caller_condition
        shell.may_be_skipped = caller_may_be_skipped


def _run_eval(shell: Shell, node: Node, words: list[Word]) -> Success:
    """Follow `eval`, whose arguments are code, or `let`, whose arguments are arithmetic."""
    keyword, *arguments = words
    code = " ".join(arguments) if keyword == "eval" else f"(( {', '.join(arguments)} ))"
    if has_unknown(code[:1]):
        return True  # such code is a program's output, which sets up a tool such as conda
    outer_script = shell.script
    source = Source(outer_script.source.name, code)
    shell.script = ShellScript(source, stands_for=outer_script.span(node))
    try:
        return shell.run(shell, shell.script.root)
    finally:
        shell.script = outer_script
