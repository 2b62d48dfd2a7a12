"""Assignments, and the commands that declare or unset variables."""

from collections.abc import Mapping

from tree_sitter import Node

from lrviz.workspace.command import has_unknown
from lrviz.workspace.shell.arithmetic import evaluate_arithmetic
from lrviz.workspace.shell.parsing import list_parts
from lrviz.workspace.shell.state import Shell, ShellValue, Success
from lrviz.workspace.shell.words import expand_text, expand_words

_CHARACTERS_PER_STEP = 100  # of an assigned value
# With these options of `declare`, a variable is a map, a number or a reference, or changes case.
_UNSUPPORTED_OPTIONS = frozenset("Ainlu")


def run_assignment(shell: Shell, node: Node, *continuation: Node) -> Success:
    """Follow `NAME=value`, `NAME+=value`, `NAME=(items)` or `NAME[index]=value`.

    `continuation` is what follows a backslash and a line end inside the value. It succeeds,
    unless a condition tests it and its value is not known, as after `if OUT=$(program)`.
    """
    target = node.child_by_field_name("name")
    value_node = node.child_by_field_name("value")
    assert target
    name, _, _ = shell.script.text(target).partition("[")
    appends = any(child.type == "+=" for child in node.children)
    old_value = shell.variables.get(name)
    old_items = (old_value,) if isinstance(old_value, str) else old_value or ()
    value: ShellValue
    if value_node and value_node.type == "array":
        shell.note_bash_syntax(node)
        value = tuple(expand_words(shell, list_parts(value_node)))
        if appends:
            value = old_items + value
        if any(item.startswith("[") for item in value):
            value = (shell.mark_unknown(node, "an array with keys"),)
    else:
        text = "".join(expand_text(shell, part) for part in (value_node, *continuation) if part)
        if target.type == "subscript" or isinstance(old_value, tuple):
            value = _replace_item(shell, target, old_items, text, appends=appends)
        elif appends:
            value = (old_value or "") + text
        else:
            value = text
    shell.count_steps(node, len(value) // _CHARACTERS_PER_STEP)
    shell.set_variable(name, value)
    return None if shell.is_in_condition and has_unknown("".join(value)) else True


def _replace_item(
    shell: Shell, target: Node, items: tuple[str, ...], text: str, *, appends: bool
) -> ShellValue:
    """Return an array's items after `text` is assigned to `target`: `NAME[index]`, or else item 0.

    The whole array becomes unknown for a `+=`, an unknown index or item, or a gap in the array.
    """
    index: int | None = 0
    if target.type == "subscript":
        index = evaluate_arithmetic(shell, target.named_children[-1], expand_text)
    if index is None or appends or not 0 <= index <= len(items) or any(map(has_unknown, items)):
        return (shell.mark_unknown(target, "this item of an array"),)
    return (*items[:index], text, *items[index + 1 :])


def run_declaration(shell: Shell, node: Node) -> Success:
    """Follow `export`, `local`, `declare`, `typeset` or `readonly`, which always succeed."""
    keyword = node.children[0].type
    options = ""
    for operand, *continuation in shell.script.group_words(node.named_children):
        text = shell.script.text(operand.child_by_field_name("name") or operand)
        if text.startswith("-"):
            options += text
            continue
        name, _, _ = text.partition("[")
        if not name.isidentifier():
            _declare_expanded_words(shell, operand, is_export=keyword == "export")
            continue
        is_in_function = bool(shell.hidden_values)
        is_local = (
            is_in_function and keyword in ("local", "declare", "typeset") and "g" not in options
        )
        if is_local:
            shell.hidden_values[-1].setdefault(name, shell.variables.get(name))
        if operand.type == "variable_assignment":
            run_assignment(shell, operand, *continuation)
        elif is_local:
            shell.variables.pop(name, None)
        if _UNSUPPORTED_OPTIONS.intersection(options):
            shell.set_variable(name, shell.mark_unknown(operand, f"{keyword} {options}"))
        if keyword == "export" or "x" in options:
            shell.export(name)
    return True


def _declare_expanded_words(shell: Shell, operand: Node, *, is_export: bool) -> None:
    """Declare the variables of an operand that must be expanded first, as in `export "$NAME=1"`."""
    for word in expand_words(shell, [operand]):
        name, equals, value = word.partition("=")
        if equals:
            shell.set_variable(name, value)
        if is_export:
            shell.export(name)


def run_unset(shell: Shell, node: Node) -> Success:
    """Follow `unset`, which removes variables from the shell and from its environment."""
    for name in expand_words(shell, node.named_children):
        shell.variables.pop(name, None)
        shell.exported.discard(name)
    return True


def restore_variables(shell: Shell, old_values: Mapping[str, ShellValue | None]) -> None:
    """Give variables their old values back. None stands for one that was not set."""
    for name, value in old_values.items():
        if value is None:
            shell.variables.pop(name, None)
        else:
            shell.variables[name] = value
