"""Sequences of statements, subshells, and the branches of `if` and `case`."""

from collections.abc import Callable, Sequence
from functools import partial

from tree_sitter import Node

from lrviz.errors import LrvizError
from lrviz.workspace.shell.patterns import match_pattern
from lrviz.workspace.shell.state import RUN_INSIDE_ADVICE, Shell, ShellJump, Success, UndecidedLoop
from lrviz.workspace.shell.words import expand_pattern, expand_text

# Follows one side of a condition in the shell that it is given.
Branch = Callable[[Shell], Success]

# The statements that hold no others.
SIMPLE_STATEMENTS = ("command", "variable_assignment", "declaration_command", "test_command")


def run_sequence(shell: Shell, nodes: Sequence[Node]) -> Success:
    """Follow statements one after another, and return whether the last one succeeds.

    Keywords and comments among `nodes` are skipped. Under `set -e`, a failure ends the script.
    """
    status: Success = True
    for node in nodes:
        if not node.is_named or node.type == "comment":
            continue
        following = node.next_sibling
        is_in_background = following is not None and following.type == "&"
        status = run_in_subshell(shell, node) if is_in_background else shell.run(shell, node)
        exits_on_failure = "e" in shell.options and not shell.is_in_condition
        if status is False and exits_on_failure and node.type in SIMPLE_STATEMENTS:
            raise ShellJump("exit", shell.script.span(node), status=False)
    return status


def run_condition(shell: Shell, nodes: Sequence[Node]) -> Success:
    """Follow statements whose status is tested, so that no program is assumed to succeed."""
    was_in_condition = shell.is_in_condition
    shell.is_in_condition = True
    try:
        return run_sequence(shell, nodes)
    finally:
        shell.is_in_condition = was_in_condition


def run_in_subshell(shell: Shell, *nodes: Node) -> Success:
    """Follow statements in a subshell, whose variables, folder and `exit` are its own."""
    subshell = shell.fork()
    subshell.loop_depth = 0
    try:
        if len(nodes) == 1:
            return subshell.run(subshell, nodes[0])  # run_sequence would see its `&` again
        return run_sequence(subshell, nodes)
    except ShellJump as jump:
        return jump.status


def run_both_branches(shell: Shell, condition: Node, first: Branch, second: Branch) -> Success:
    """Follow both sides of a condition that lrviz cannot decide, and merge what they leave.

    Returns their status if it is the same, and otherwise None. Raises ShellJump if both sides
    jump alike, and UndecidedLoop if one of them has a loop's `break` or `continue`.
    """
    span = shell.script.span(condition)
    surviving: list[Shell] = []  # the branches that do not end the script
    statuses: list[Success] = []
    jumps: list[ShellJump] = []
    for branch in (first, second):
        forked = shell.fork()
        forked.condition = shell.condition or span
        try:
            statuses.append(branch(forked))
            surviving.append(forked)
        except ShellJump as jump:
            if jump.keyword in ("break", "continue") and shell.loop_depth:
                raise UndecidedLoop from None
            jumps.append(jump)
            if jump.keyword != "exit":
                statuses.append(None)
                surviving.append(forked)

    if surviving:  # a lone one is merged with itself, which makes nothing unknown
        shell.merge_branches(surviving[0], surviving[-1], condition)
    if len(jumps) == 2 and jumps[0].keyword == jumps[1].keyword:
        raise ShellJump(jumps[0].keyword, jumps[0].span, status=None)
    # A script that exits with an error has found something amiss, and that is not the usual run.
    if any(jump.keyword == "exit" and jump.status is True for jump in jumps):
        shell.possible_exit = shell.possible_exit or span
    if any(jump.keyword != "exit" for jump in jumps):
        shell.condition = shell.condition or span
        shell.may_be_skipped = True
    return statuses[0] if statuses[0] == statuses[-1] else None


def run_if(shell: Shell, node: Node, later_clauses: Sequence[Node] = ()) -> Success:
    """Follow an `if` statement, or one of its `elif` and `else` clauses.

    For an `elif`, `later_clauses` are those that come after it.
    """
    if node.type == "else_clause":
        return run_sequence(shell, node.children)
    parts = node.children
    then_index = next(index for index, part in enumerate(parts) if part.type == "then")
    own_clauses = [part for part in parts if part.type in ("elif_clause", "else_clause")]
    clauses = own_clauses or later_clauses
    body = [part for part in parts[then_index:] if part not in clauses]
    run_then: Branch = partial(run_sequence, nodes=body)

    def run_else(branch_shell: Shell) -> Success:
        return run_if(branch_shell, clauses[0], clauses[1:]) if clauses else True

    status = run_condition(shell, parts[:then_index])
    if status is None:
        return run_both_branches(shell, node, run_then, run_else)
    return run_then(shell) if status else run_else(shell)


def run_case(shell: Shell, node: Node) -> Success:
    """Follow a `case` statement, and return whether the item that it picks succeeds."""
    subject = node.child_by_field_name("value")
    text = expand_text(shell, subject) if subject else ""
    items = [child for child in node.named_children if child.type == "case_item"]
    return _run_matching_item(shell, node, text, items)


def _run_matching_item(shell: Shell, case: Node, text: str, items: list[Node]) -> Success:
    """Follow the first of a `case` statement's items that has a pattern which matches `text`.

    If a match cannot be decided, both that item and the remaining ones are followed.
    """
    for index, item in enumerate(items):
        if item.child_by_field_name("fallthrough"):
            message = "lrviz does not follow ;& in a case"
            raise LrvizError(message, RUN_INSIDE_ADVICE, shell.script.span(item))
        pattern_nodes = item.children_by_field_name("value")
        matches = [
            match_pattern(text, expand_pattern(shell, word))
            for word in shell.script.group_words(pattern_nodes)
        ]
        body = [part for part in item.children if part not in pattern_nodes]
        if True in matches:
            return run_sequence(shell, body)
        if None in matches:
            run_item = partial(run_sequence, nodes=body)
            run_rest = partial(_run_matching_item, case=case, text=text, items=items[index + 1 :])
            return run_both_branches(shell, case, run_item, run_rest)
    return True
