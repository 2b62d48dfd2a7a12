"""Assignments and simple commands."""

import os
import re
from collections.abc import Sequence

from tree_sitter import Node

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.command import Word, has_unknown
from lrviz.workspace.shell.arithmetic import compute
from lrviz.workspace.shell.builtins import BUILTINS, switch_environment
from lrviz.workspace.shell.parsing import ShellScript
from lrviz.workspace.shell.state import ADVICE, Leave, Shell, StartedProgram, Success, Value
from lrviz.workspace.shell.words import expand_text, expand_words

# Their status is an answer. Any other program is taken to succeed, unless `if` asks.
_QUESTIONS = ("grep", "pgrep", "which", "type", "hash", "command", "nc", "lsof", "diff", "cmp")
_EDITORS = ("sed", "perl", "cp", "mv", "ln", "tee", "touch", "mkdir", "rm", "wget", "yq", "rsync")


def assign(shell: Shell, node: Node, *rest: Node) -> Success:
    """`rest` is what follows a backslash and a line end inside the value."""
    target, value_node = node.child_by_field_name("name"), node.child_by_field_name("value")
    assert target
    name = shell.script.text(target).partition("[")[0]
    appends = any(child.type == "+=" for child in node.children)
    old = shell.variables.get(name, "")
    items = (old,) if isinstance(old, str) and name in shell.variables else tuple(old)
    value: Value
    if value_node and value_node.type == "array":
        shell.needs_bash(node)
        parts = (child for child in value_node.named_children if child.type != "comment")
        value = (*(items if appends else ()), *expand_words(shell, parts))
        if any(item.startswith("[") for item in value):
            value = (shell.unknown(node, "an array with keys"),)
    else:
        value = "".join(expand_text(shell, part) for part in (value_node, *rest) if part)
        if target.type == "subscript" or not isinstance(old, str):
            value = _set_item(shell, target, items, value, appends=appends)
        elif appends:
            value = old + value
    shell.spend(node, len(value) // 100)
    shell.set(name, value)
    return None if shell.is_asking and has_unknown("".join(value)) else True


def _set_item(
    shell: Shell, target: Node, items: tuple[str, ...], value: str, *, appends: bool
) -> Value:
    is_item = target.type == "subscript"
    at = compute(shell, target.named_children[-1], expand_text) if is_item else 0
    if at is None or appends or not 0 <= at <= len(items) or any(map(has_unknown, items)):
        return (shell.unknown(target, "this item of an array"),)
    return (*items[:at], value, *items[at + 1 :])


def declare(shell: Shell, node: Node) -> Success:
    """`export`, `local`, `declare` and `readonly`."""
    keyword = node.children[0].type
    options = ""
    for child, *rest in shell.script.group_words(node.named_children):
        text = shell.script.text(child.child_by_field_name("name") or child)
        name = text.partition("[")[0]
        if text.startswith("-"):
            options += text
            continue
        if not name.isidentifier():
            _declare_words(shell, child, is_export=keyword == "export")
            continue
        is_local = keyword in ("local", "declare", "typeset") and shell.saved and "g" not in options
        if is_local:
            shell.saved[-1].setdefault(name, shell.variables.get(name))
        if child.type == "variable_assignment":
            assign(shell, child, *rest)
        elif is_local:
            shell.variables.pop(name, None)
        if set(options) & set("Ainlu"):
            shell.set(name, shell.unknown(child, f"{keyword} {options}"))
        if keyword == "export" or "x" in options:
            shell.export(name)
    return True


def _declare_words(shell: Shell, node: Node, *, is_export: bool) -> None:
    for word in expand_words(shell, [node]):
        name, equals, value = word.partition("=")
        if equals:
            shell.set(name, value)
        if is_export:
            shell.export(name)


def unset(shell: Shell, node: Node) -> Success:
    for name in expand_words(shell, node.named_children):
        shell.variables.pop(name, None)
        shell.exported.discard(name)
    return True


def run_command(shell: Shell, node: Node, more: Sequence[Node] = ()) -> Success:
    """`more` are the arguments that stand after a redirection."""
    parts = [child for child in node.named_children if child.type != "comment"]
    groups = list(shell.script.group_words(each for each in parts if "redirect" not in each.type))
    assignments = [group for group in groups if group[0].type == "variable_assignment"]
    written = [part for group in groups if group not in assignments for part in group]
    words = expand_words(shell, [*written, *more])
    if not words:
        statuses = [assign(shell, *assignment) for assignment in assignments]
        return statuses[-1] if statuses else True
    # The assignments hold for this command alone.
    names = [shell.script.text(group[0].named_children[0]) for group in assignments]
    before = {name: shell.variables.get(name) for name in names}
    newly_exported = set(names) - shell.exported
    for assignment in assignments:
        assign(shell, *assignment)
    shell.exported |= newly_exported
    try:
        return _run_words(shell, node, [_trace_to_argument(shell, word) for word in words])
    finally:
        shell.exported -= newly_exported
        _restore(shell, before)


def _restore(shell: Shell, saved: dict[str, Value | None]) -> None:
    for name, value in saved.items():
        if value is None:
            shell.variables.pop(name, None)
        else:
            shell.variables[name] = value


def _trace_to_argument(shell: Shell, word: Word) -> Word:
    """A word that was typed as an argument of the script keeps that place."""
    if "$" in word.span.text or shell.script.stands_for:
        for argument in reversed(shell.log.typed):
            if word == argument or word.endswith(f"={argument}"):
                return Word(word, argument.span)
    return word


def _run_words(shell: Shell, node: Node, words: list[Word]) -> Success:
    name = words[0]
    if name in shell.functions:
        return _call(shell, words)
    if name in ("exec", "time", "builtin") and words[1:]:
        status = _run_words(shell, node, words[2:] if words[1] == "-p" and words[2:] else words[1:])
        if name == "exec":
            raise Leave("exit", shell.script.span(node))
        return status
    if name in ("eval", "let"):
        return _evaluate(shell, node, words)
    if name in BUILTINS:
        return BUILTINS[name](shell, node, words)
    if switch_environment(shell, words):
        return True
    shell.output.append(
        shell.unknown(node, f"the output of {name}" if name.isprintable() else "a program")
    )
    if name in _EDITORS:
        edits = name not in ("sed", "perl") or any(
            re.match(r"-\w*i|--in-place", each) for each in words
        )
        for word in (words[-1:] if name in ("cp", "ln", "rsync") else words[1:]) if edits else ():
            note_written(shell, word)
    else:
        # After chmod, a script that lacks the permission now may well start.
        path = os.path.normpath(shell.folder / name)
        earlier = (each for each in shell.log.started if each.words[0] == "chmod")
        is_permitted = any(
            os.path.normpath(e.folder / word) == path for e in earlier for word in e.words
        )
        interpreter = "python" if name.endswith(".py") else "bash"
        _start(shell, node, [Word(interpreter, name.span), *words] if is_permitted else words)
    return None if shell.is_asking or name in _QUESTIONS else True


def note_written(shell: Shell, name: str) -> None:
    if not name.startswith(("/dev/", "-")):
        shell.log.changed_files.append(os.path.normpath(shell.folder / name))


def _start(shell: Shell, node: Node, words: list[Word]) -> None:
    log = shell.log
    if len(log.started) >= limits.SHELL_PROGRAMS:
        message = f"{shell.name} starts more than {limits.SHELL_PROGRAMS:,} programs"
        raise LrvizError(message, ADVICE, shell.script.span(node))
    started = StartedProgram(
        words=tuple(words),
        variables=shell.environment(),
        folder=shell.folder,
        condition=shell.condition or shell.may_exit,
        changed_files=tuple(log.changed_files),
        bash_only=log.bash_only,
    )
    log.started.append(started)


def _call(shell: Shell, words: list[Word]) -> Success:
    outer = shell.script, shell.arguments, shell.has_loose_arguments
    shell.script, body = shell.functions[words[0]]
    shell.take_arguments(words[1:])
    shell.saved.append({})
    condition, may_skip = shell.condition, shell.may_skip
    try:
        return shell.run(shell, body)
    except Leave as leave:
        if leave.kind != "return":
            raise
        return leave.status
    finally:
        _restore(shell, shell.saved.pop())
        shell.script, shell.arguments, shell.has_loose_arguments = outer
        shell.condition, shell.may_skip = condition, may_skip


def _evaluate(shell: Shell, node: Node, words: list[Word]) -> Success:
    """`eval "$COMMAND"` is common. One of a program's output sets up a tool, such as conda."""
    text = " ".join(words[1:]) if words[0] == "eval" else f"(( {', '.join(words[1:])} ))"
    if has_unknown(text[:1]):
        return True
    outer = shell.script
    shell.script = ShellScript(Source(outer.source.name, text), stands_for=outer.span(node))
    try:
        return shell.run(shell, shell.script.root)
    finally:
        shell.script = outer
