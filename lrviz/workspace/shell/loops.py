"""`for`, `while` and `until` loops."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tree_sitter import Node

from lrviz import limits
from lrviz.workspace.command import has_unknown
from lrviz.workspace.shell.arithmetic import evaluate_arithmetic
from lrviz.workspace.shell.branches import run_condition
from lrviz.workspace.shell.state import Shell, ShellJump, Success, UndecidedLoop
from lrviz.workspace.shell.words import expand_text, expand_words

# Prepares a loop's round by its index, and tells whether there is one. None means unknown.
_RoundStarter = Callable[[Shell, int], Success]


def run_for(shell: Shell, node: Node) -> Success:
    """Follow `for NAME in WORDS`. Without `in`, the words are the script's arguments."""
    variable = node.child_by_field_name("variable")
    assert variable
    words: Sequence[str] = shell.arguments
    if any(child.type == "in" for child in node.children):
        words = expand_words(shell, node.children_by_field_name("value"))

    def start_round(loop_shell: Shell, index: int) -> Success:
        if any(map(has_unknown, words)):
            return None
        if index >= len(words):
            return False
        loop_shell.set_variable(shell.script.text(variable), words[index])
        return True

    return _run_loop(shell, node, start_round)


def run_counting_for(shell: Shell, node: Node) -> Success:
    """Follow `for (( initializer; condition; update ))`."""
    shell.note_bash_syntax(node)

    def start_round(loop_shell: Shell, index: int) -> Success:
        for part in node.children_by_field_name("initializer" if index == 0 else "update"):
            evaluate_arithmetic(loop_shell, part, expand_text)
        condition = node.child_by_field_name("condition")
        if condition is None:
            return True
        number = evaluate_arithmetic(loop_shell, condition, expand_text)
        return None if number is None else number != 0

    return _run_loop(shell, node, start_round)


def run_while(shell: Shell, node: Node) -> Success:
    """Follow a `while` or an `until` loop."""
    is_until = node.children[0].type != "while"

    def start_round(loop_shell: Shell, index: int) -> Success:
        status = run_condition(loop_shell, node.children_by_field_name("condition"))
        if status is None:
            return None
        return not status if is_until else status

    return _run_loop(shell, node, start_round)


def _run_loop(shell: Shell, loop: Node, start_round: _RoundStarter) -> Success:
    """Follow a loop round by round or, if its rounds cannot be known, once for all of them.

    `start_round` prepares a round by its index, and tells whether there is one.
    """
    body = loop.child_by_field_name("body")
    assert body
    # The rounds are tried in a fork, which is thrown away if they cannot be known.
    trial = shell.fork()
    trial.loop_depth += 1
    started_before = len(shell.record.started)
    try:
        _run_rounds(trial, body, start_round)
    except UndecidedLoop:
        del shell.record.started[started_before:]
        _run_unknown_rounds(shell, loop, body, start_round)
        return None
    except ShellJump:
        shell.adopt_state(trial)
        raise
    shell.adopt_state(trial)
    return None if shell.is_in_condition else True


def _run_rounds(shell: Shell, body: Node, start_round: _RoundStarter) -> None:
    """Follow a loop's body for as long as `start_round` says that there is another round.

    Raises UndecidedLoop if that is not known, or if there are too many rounds.
    """
    for index in range(limits.SHELL_ROUNDS):
        has_round = start_round(shell, index)
        if has_round is None:
            raise UndecidedLoop
        if not has_round:
            return
        try:
            shell.run(shell, body)
        except ShellJump as jump:
            is_for_outer_loop = jump.levels > 1 and shell.loop_depth > 1
            if jump.keyword not in ("break", "continue") or is_for_outer_loop:
                jump.levels -= 1
                raise
            if jump.keyword == "break":
                return
    raise UndecidedLoop


def _run_unknown_rounds(shell: Shell, loop: Node, body: Node, start_round: _RoundStarter) -> None:
    """Follow a loop's body as a stand-in for any number of rounds, and make its changes unknown.

    One unknown variable can make another unknown in the next round, so the body is read again
    until nothing more changes. Only the programs of the last reading count as started.
    """
    variable = loop.child_by_field_name("variable")
    started_before = len(shell.record.started)
    for _ in range(limits.SHELL_DEPTH):
        del shell.record.started[started_before:]
        state_before = (dict(shell.variables), shell.arguments, shell.folder)
        in_round = shell.fork()
        in_round.loop_depth = 0  # so that `break` ends only the branch that it is in
        in_round.condition = shell.condition or shell.script.span(loop)
        start_round(in_round, 1)  # not round 0, which would reset a counter and not update it
        if variable:
            mark = shell.mark_unknown(loop, "a loop over unknown words")
            in_round.set_variable(shell.script.text(variable), mark)
        with suppress(ShellJump):
            in_round.run(in_round, body)
        in_round.may_be_skipped = shell.may_be_skipped
        without_round = shell.fork()
        shell.merge_branches(without_round, in_round, loop)
        if state_before == (shell.variables, shell.arguments, shell.folder):
            return
