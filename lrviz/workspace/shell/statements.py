"""Every kind of statement by its node's type, and those that only join or wrap other ones."""

from collections.abc import Callable, Sequence
from functools import partial

from tree_sitter import Node

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.workspace.command import Word
from lrviz.workspace.shell.arithmetic import evaluate_arithmetic
from lrviz.workspace.shell.assignments import run_assignment, run_declaration, run_unset
from lrviz.workspace.shell.branches import (
    SIMPLE_STATEMENTS,
    Branch,
    run_both_branches,
    run_case,
    run_condition,
    run_if,
    run_in_subshell,
    run_sequence,
)
from lrviz.workspace.shell.commands import note_written, run_command
from lrviz.workspace.shell.conditions import run_test
from lrviz.workspace.shell.loops import run_counting_for, run_for, run_while
from lrviz.workspace.shell.parsing import list_parts, walk
from lrviz.workspace.shell.state import RUN_INSIDE_ADVICE, Shell, Success
from lrviz.workspace.shell.words import expand_text, expand_words


def run_statement(shell: Shell, node: Node) -> Success:
    """Follow one statement without running it, and return whether it succeeds, or None if unknown.

    Raises LrvizError for a statement that lrviz cannot read, or that is nested too deeply.
    """
    shell.count_steps(node)
    if node.type not in _STATEMENTS or _has_own_syntax_error(node):
        broken = next((part for part in walk(node) if part.is_error or part.is_missing), node)
        message = "lrviz cannot read this line of the script"
        raise LrvizError(message, RUN_INSIDE_ADVICE, shell.script.span(broken))
    shell.record.depth += 1
    try:
        if shell.record.depth > limits.SHELL_DEPTH:
            message = f"{shell.name} is nested more than {limits.SHELL_DEPTH} levels deep"
            raise LrvizError(message, RUN_INSIDE_ADVICE, shell.script.span(node))
        return _STATEMENTS[node.type](shell, node)
    finally:
        shell.record.depth -= 1


def _has_own_syntax_error(statement: Node) -> bool:
    """Tell whether a syntax error lies in a statement itself, and not in one that it holds.

    An inner error is met when that statement is followed, so one in an untaken branch does no harm.
    """
    if not statement.has_error or statement.type == "program":
        return False
    if statement.type in SIMPLE_STATEMENTS:
        return True
    return any(child.is_error for child in statement.children)


def _run_children(shell: Shell, node: Node) -> Success:
    """Follow the statements directly inside a node, and return whether the last one succeeds."""
    return run_sequence(shell, node.children)


def _run_pipeline(shell: Shell, node: Node) -> Success:
    """Follow `a | b`, each part in a subshell. Only the last one's output and status count."""
    *earlier_parts, last_part = list_parts(node)
    output = shell.output
    shell.output = []
    for part in earlier_parts:
        run_in_subshell(shell, part)
    shell.output = output
    return run_in_subshell(shell, last_part)


def _run_redirected(shell: Shell, node: Node) -> Success:
    """Follow a statement with redirections such as `> log`, and record the files they write."""
    body = node.child_by_field_name("body")
    output = shell.output
    late_arguments: list[Node] = []
    written_paths: list[Word] = []
    for redirection in (part for part in walk(node) if part.type == "file_redirect"):
        if body and redirection.start_byte < body.end_byte:
            continue  # it belongs to a statement inside the body
        # The parser files the arguments after `> log` under the redirection too.
        words = list(shell.script.group_words(redirection.children_by_field_name("destination")))
        for word in words[1:]:
            late_arguments += word
        operator = shell.script.text(redirection).split()[0]
        if words and ">" in operator and ">&" not in operator:
            written_paths += expand_words(shell, words[0])
        if operator.startswith((">", "&>", "1>")):
            shell.output = []  # what the body prints goes to the file
    try:
        status = _run_with_late_arguments(shell, body, late_arguments) if body else True
    finally:
        shell.output = output
    for path in written_paths:
        note_written(shell, path)
    return status


def _run_with_late_arguments(shell: Shell, node: Node, late_arguments: Sequence[Node]) -> Success:
    """Follow a statement, and give its last command the arguments that follow a redirection."""
    if late_arguments and node.type == "command":
        return run_command(shell, node, late_arguments)
    if late_arguments and node.type == "list":
        return _run_and_or(shell, node, late_arguments)
    return run_statement(shell, node)


def _run_and_or(shell: Shell, node: Node, late_arguments: Sequence[Node] = ()) -> Success:
    """Follow `a && b` or `a || b`. `late_arguments` follow a redirection, and belong to `b`."""
    first, second = list_parts(node)
    # The status of `a` on which `b` runs.
    continuing_status = any(child.type == "&&" for child in node.children)
    run_second: Branch = partial(
        _run_with_late_arguments, node=second, late_arguments=late_arguments
    )

    def skip_second(branch_shell: Shell) -> Success:
        return not continuing_status

    status = run_statement(shell, first)
    if status is None:
        return run_both_branches(shell, first, run_second, skip_second)
    return run_second(shell) if status == continuing_status else status


def _run_compound(shell: Shell, node: Node) -> Success:
    """Follow a group `{ …; }`, or `(( … ))`, which succeeds if its value is not 0."""
    if node.children[0].type != "((":
        return run_sequence(shell, node.children)
    number = evaluate_arithmetic(shell, node, expand_text)
    return None if number is None else number != 0


def _run_negated(shell: Shell, node: Node) -> Success:
    """Follow `! command`, and return the opposite of its status, or None if that is unknown."""
    status = run_condition(shell, node.children)
    return None if status is None else not status


def _run_file_read(shell: Shell, node: Node) -> Success:
    """Follow the `< file` of `$(< file)`, which prints a content that lrviz does not read."""
    shell.output.append(shell.mark_unknown(node, "the content of a file"))
    return True


def _define_function(shell: Shell, node: Node) -> Success:
    """Store a function's body under its name, for later calls."""
    name = node.child_by_field_name("name")
    body = node.child_by_field_name("body")
    assert name
    assert body
    if node.children[0].type == "function":  # dash lacks this keyword
        shell.note_bash_syntax(node)
    shell.functions[shell.script.text(name)] = (shell.script, body)
    return True


_STATEMENTS: dict[str, Callable[[Shell, Node], Success]] = {
    "program": _run_children,
    "do_group": _run_children,
    "variable_assignments": _run_children,
    "comment": lambda shell, node: True,
    "command": run_command,
    "variable_assignment": run_assignment,
    "declaration_command": run_declaration,
    "unset_command": run_unset,
    "test_command": run_test,
    "redirected_statement": _run_redirected,
    "file_redirect": _run_file_read,
    "pipeline": _run_pipeline,
    "list": _run_and_or,
    "subshell": lambda shell, node: run_in_subshell(shell, *node.children),
    "compound_statement": _run_compound,
    "negated_command": _run_negated,
    "if_statement": run_if,
    "case_statement": run_case,
    "for_statement": run_for,
    "c_style_for_statement": run_counting_for,
    "while_statement": run_while,
    "function_definition": _define_function,
}
