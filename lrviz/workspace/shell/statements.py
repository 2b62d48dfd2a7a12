"""Lists, branches, loops and the other statements that hold commands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from tree_sitter import Node

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.workspace.command import has_unknown
from lrviz.workspace.shell.arithmetic import compute
from lrviz.workspace.shell.commands import assign, declare, note_written, run_command, unset
from lrviz.workspace.shell.conditions import run_test
from lrviz.workspace.shell.parsing import walk
from lrviz.workspace.shell.state import ADVICE, Leave, Shell, Success
from lrviz.workspace.shell.words import expand_pattern, expand_text, expand_words, matches

Action = Callable[[Shell], Success]


class _Undecided(Exception):
    """A loop is left under a condition that is not known."""


def run_statement(shell: Shell, node: Node) -> Success:
    shell.spend(node)
    if node.type not in _STATEMENTS or (node.has_error and _is_spoiled(node)):
        broken = next((part for part in walk(node) if part.is_error or part.is_missing), node)
        raise LrvizError(
            "lrviz cannot read this line of the script", ADVICE, shell.script.span(broken)
        )
    shell.log.depth += 1
    try:
        if shell.log.depth > limits.SHELL_DEPTH:
            message = f"{shell.name} is nested more than {limits.SHELL_DEPTH} levels deep"
            raise LrvizError(message, ADVICE, shell.script.span(node))
        return _STATEMENTS[node.type](shell, node)
    finally:
        shell.log.depth -= 1


def _is_spoiled(node: Node) -> bool:
    """An error in a branch that is not taken does no harm."""
    has_own_error = node.type != "program" and any(child.is_error for child in node.children)
    return has_own_error or node.type in _SIMPLE


def _run_all(shell: Shell, nodes: Sequence[Node]) -> Success:
    status: Success = True
    for node in nodes:
        if not node.is_named or node.type == "comment":
            continue
        following = node.next_sibling
        if following and following.type == "&":
            status = _run_apart(shell, node)
        else:
            status = run_statement(shell, node)
        is_checked = "e" in shell.options and not shell.is_asking and node.type in _SIMPLE
        if status is False and is_checked:
            raise Leave("exit", shell.script.span(node), False)
    return status


def _run_apart(shell: Shell, *nodes: Node) -> Success:
    """Run in a subshell, whose variables and folder are its own."""
    inner = shell.fork()
    inner.loops = 0
    try:
        return _run_all(inner, nodes) if nodes[1:] else run_statement(inner, nodes[0])
    except Leave as leave:
        return leave.status


def _pipeline(shell: Shell, node: Node) -> Success:
    *first, last = (child for child in node.named_children if child.type != "comment")
    output = shell.output
    shell.output = []
    for part in first:
        _run_apart(shell, part)
    shell.output = output
    return _run_apart(shell, last)


def _redirected(shell: Shell, node: Node) -> Success:
    body = node.child_by_field_name("body")
    more: list[Node] = []  # the parser files the arguments after `> log` under the redirection
    output, targets = shell.output, []
    for redirection in (part for part in walk(node) if part.type == "file_redirect"):
        if body and redirection.start_byte < body.end_byte:
            continue
        words = list(shell.script.group_words(redirection.children_by_field_name("destination")))
        more += (part for word in words[1:] for part in word)
        operator = shell.script.text(redirection).split()[0]
        if words and ">" in operator and ">&" not in operator:
            targets += expand_words(shell, words[0])
        if operator.startswith((">", "&>", "1>")):
            shell.output = []
    try:
        status = _run_with_arguments(shell, body, more) if body else True
    finally:
        shell.output = output
    for target in targets:
        note_written(shell, target)
    return status


def _run_with_arguments(shell: Shell, node: Node, more: list[Node]) -> Success:
    if more and node.type == "command":
        return run_command(shell, node, more)
    if more and node.type == "list":
        return _list(shell, node, more)
    return run_statement(shell, node)


def _list(shell: Shell, node: Node, more: list[Node] | None = None) -> Success:
    """`a && b` and `a || b`."""
    first, second = (child for child in node.named_children if child.type != "comment")
    needed = any(child.type == "&&" for child in node.children)
    status = run_statement(shell, first)
    go_on: Action = partial(_run_with_arguments, node=second, more=more or [])
    if status is None:
        return _either(shell, first, go_on, lambda inner: not needed)
    return go_on(shell) if status == needed else status


def _either(shell: Shell, condition: Node, one: Action, other: Action) -> Success:
    """Read both sides of a condition that is not known."""
    going_on: list[tuple[Shell, Success]] = []
    leaves = []
    for action in (one, other):
        inner = shell.fork()
        inner.condition = shell.condition or shell.script.span(condition)
        try:
            going_on.append((inner, action(inner)))
        except Leave as leave:
            if leave.kind in ("break", "continue") and shell.loops:
                raise _Undecided from None
            leaves.append(leave)
            if leave.kind != "exit":
                going_on.append((inner, None))
    if len(leaves) == 2 and (not going_on or leaves[0].kind == leaves[1].kind):
        if going_on:
            shell.join(going_on[0][0], going_on[1][0], condition)
        raise Leave(leaves[0].kind, leaves[0].span, None)
    shell.join(going_on[0][0], going_on[-1][0], condition)
    # A script that exits with an error has found something amiss, and that is not the usual run.
    if any(leave.kind == "exit" and leave.status is True for leave in leaves):
        shell.may_exit = shell.may_exit or shell.script.span(condition)
    if any(leave.kind != "exit" for leave in leaves):
        shell.condition = shell.condition or shell.script.span(condition)
        shell.may_skip = True
    return going_on[0][1] if going_on[0][1] == going_on[-1][1] else None


@contextmanager
def _asking(shell: Shell) -> Iterator[None]:
    was_asking = shell.is_asking
    shell.is_asking = True
    try:
        yield
    finally:
        shell.is_asking = was_asking


def _if(shell: Shell, node: Node, later: Sequence[Node] = ()) -> Success:
    """`later` are the clauses after an `elif`."""
    if node.type == "else_clause":
        return _run_all(shell, node.children)
    parts = node.children
    then = next(at for at, part in enumerate(parts) if part.type == "then")
    clauses = [part for part in parts if part.type in ("elif_clause", "else_clause")] or later
    body = [part for part in parts[then:] if part not in clauses]
    with _asking(shell):
        status = _run_all(shell, parts[:then])
    if_true: Action = partial(_run_all, nodes=body)

    def if_false(inner: Shell) -> Success:
        return _if(inner, clauses[0], clauses[1:]) if clauses else True

    if status is None:
        return _either(shell, node, if_true, if_false)
    return if_true(shell) if status else if_false(shell)


def _case(shell: Shell, node: Node) -> Success:
    value = node.child_by_field_name("value")
    items = [child for child in node.named_children if child.type == "case_item"]
    return _match_items(shell, node, expand_text(shell, value) if value else "", items)


def _match_items(shell: Shell, node: Node, text: str, items: list[Node]) -> Success:
    for at, item in enumerate(items):
        patterns = item.children_by_field_name("value")
        if item.child_by_field_name("fallthrough"):
            raise LrvizError("lrviz does not follow ;& in a case", ADVICE, shell.script.span(item))
        words = shell.script.group_words(patterns)
        answers = [matches(text, expand_pattern(shell, word)) for word in words]
        body: Action = partial(
            _run_all, nodes=[part for part in item.children if part not in patterns]
        )
        if True in answers:
            return body(shell)
        if None in answers:
            others = partial(_match_items, node=node, text=text, items=items[at + 1 :])
            return _either(shell, node, body, others)
    return True


def _loop(shell: Shell, node: Node, start_round: Callable[[Shell, int], Success]) -> Success:
    """`start_round` prepares a round, and tells whether there is one."""
    body = node.child_by_field_name("body")
    assert body
    trial = shell.fork()
    trial.loops += 1
    started = len(shell.log.started)
    try:
        _run_rounds(trial, body, start_round)
    except _Undecided:
        del shell.log.started[started:]
        _run_unknown_rounds(shell, node, body, start_round)
        return None
    except Leave:
        shell.become(trial)
        raise
    shell.become(trial)
    return None if shell.is_asking else True


def _run_rounds(shell: Shell, body: Node, start_round: Callable[[Shell, int], Success]) -> None:
    for index in range(limits.SHELL_ROUNDS):
        status = start_round(shell, index)
        if status is None:
            break
        if not status:
            return
        try:
            run_statement(shell, body)
        except Leave as leave:
            if leave.kind not in ("break", "continue") or (leave.levels > 1 and shell.loops > 1):
                leave.levels -= 1
                raise
            if leave.kind == "break":
                return
    raise _Undecided


def _run_unknown_rounds(
    shell: Shell, node: Node, body: Node, start_round: Callable[[Shell, int], Success]
) -> None:
    """Read the body once for all rounds. Whatever it changes is not known."""
    variable = node.child_by_field_name("variable")
    started = len(shell.log.started)
    for _ in range(limits.SHELL_DEPTH):
        del shell.log.started[started:]
        before = dict(shell.variables), shell.arguments, shell.folder
        inner = shell.fork()
        inner.loops = 0  # so that `break` ends only the branch that it is in
        inner.condition = shell.condition or shell.script.span(node)
        start_round(inner, 1)
        if variable:
            inner.set(shell.script.text(variable), shell.unknown(node, "a loop over unknown words"))
        with suppress(Leave):
            run_statement(inner, body)
        inner.may_skip = shell.may_skip
        shell.join(shell.fork(), inner, node)
        if before == (shell.variables, shell.arguments, shell.folder):
            return


def _for(shell: Shell, node: Node) -> Success:
    variable = node.child_by_field_name("variable")
    assert variable
    has_list = any(child.type == "in" for child in node.children)
    words = (
        expand_words(shell, node.children_by_field_name("value")) if has_list else shell.arguments
    )

    def start_round(inner: Shell, index: int) -> Success:
        if any(map(has_unknown, words)):
            return None
        if index < len(words):
            inner.set(shell.script.text(variable), words[index])
        return index < len(words)

    return _loop(shell, node, start_round)


def _count_for(shell: Shell, node: Node) -> Success:
    shell.needs_bash(node)

    def start_round(inner: Shell, index: int) -> Success:
        for part in node.children_by_field_name("update" if index else "initializer"):
            compute(inner, part, expand_text)
        condition = node.child_by_field_name("condition")
        number = compute(inner, condition, expand_text) if condition else 1
        return None if number is None else bool(number)

    return _loop(shell, node, start_round)


def _while(shell: Shell, node: Node) -> Success:
    def start_round(inner: Shell, index: int) -> Success:
        with _asking(inner):
            status = _run_all(inner, node.children_by_field_name("condition"))
        return None if status is None else status == (node.children[0].type == "while")

    return _loop(shell, node, start_round)


def _group(shell: Shell, node: Node) -> Success:
    if node.children[0].type != "((":
        return _run_all(shell, node.children)
    number = compute(shell, node, expand_text)
    return None if number is None else bool(number)


def _negated(shell: Shell, node: Node) -> Success:
    with _asking(shell):
        status = _run_all(shell, node.children)
    return None if status is None else not status


def _read_file(shell: Shell, node: Node) -> Success:
    """`$(< file)`."""
    shell.output.append(shell.unknown(node, "the content of a file"))
    return True


def _define(shell: Shell, node: Node) -> Success:
    name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
    assert name
    assert body
    if node.children[0].type == "function":
        shell.needs_bash(node)
    shell.functions[shell.script.text(name)] = shell.script, body
    return True


_SIMPLE = ("command", "variable_assignment", "declaration_command", "test_command")
_STATEMENTS: dict[str, Callable[[Shell, Node], Success]] = {
    **dict.fromkeys(("program", "do_group"), lambda shell, node: _run_all(shell, node.children)),
    "variable_assignments": lambda shell, node: _run_all(shell, node.children),
    "comment": lambda shell, node: True,
    "command": run_command,
    "variable_assignment": assign,
    "declaration_command": declare,
    "unset_command": unset,
    "test_command": run_test,
    "redirected_statement": _redirected,
    "file_redirect": _read_file,
    "pipeline": _pipeline,
    "list": _list,
    "subshell": lambda shell, node: _run_apart(shell, *node.children),
    "compound_statement": _group,
    "negated_command": _negated,
    "if_statement": _if,
    "case_statement": _case,
    "for_statement": _for,
    "c_style_for_statement": _count_for,
    "while_statement": _while,
    "function_definition": _define,
}
