"""The edits that give a Python config's keys new values, and its bases new paths."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from lrviz.config.overrides import with_overrides
from lrviz.config.python.dialects import MMENGINE_ONLY
from lrviz.config.python.loading import find_base_names
from lrviz.config.python.program import parse_config_program
from lrviz.config.splicing import (
    format_number_like,
    group_by_section,
    insert_into_brackets,
    insert_lines_below,
)
from lrviz.config.tree import Document, Node, Quirk, Tuple, UnknownValue, locate_value
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source, Span

_WIDTH = 79  # of a line that lrviz writes
_LITERAL_SUBSCRIPTS = r"""(\[(\d+|'\w+'|"\w+")\])+"""
_ENVIRONMENT_DEFAULT = re.compile(r"""\{\{\s*['"]?\$\w+\s*:\s*(.*?)['"]?\s*\}\}""")


def _format_value(node: Node, indent: str = "", old: str = "") -> str:
    """Write a value as Python code. A long dict or list gets a line for each item.

    `indent` is that of the line on which it starts. A float follows the style of the `old` code.
    """
    value = node.value
    if isinstance(value, UnknownValue):
        message = f"lrviz cannot copy this value from the base, as {value.reason}"
        raise LrvizError(message, "copy its list into the config, and try again", node.span)
    if not isinstance(value, dict | list):
        return format_number_like(value, old) if isinstance(value, float) else repr(value)
    inner_indent = f"{indent}    "
    opening, closing = _choose_brackets(value)
    if isinstance(value, dict):
        items = _format_entries(value, inner_indent, as_keywords=opening != "{")
    else:
        items = [_format_value(item, inner_indent) for item in value]
    content = ", ".join(items)
    if "\n" in content or len(inner_indent + content) > _WIDTH:
        content = f"\n{inner_indent}" + f",\n{inner_indent}".join(items)
    return opening + content + closing


def _choose_brackets(value: dict[str, Node] | list[Node]) -> tuple[str, str]:
    """Return the code that opens and the code that closes a dict, a tuple or a list."""
    if isinstance(value, dict):
        return ("dict(", ")") if all(map(str.isidentifier, value)) else ("{", "}")
    if type(value) is Tuple:
        return "(", ",)" if len(value) == 1 else ")"
    return "[", "]"


def _format_entries(entries: Mapping[str, Node], indent: str, *, as_keywords: bool) -> list[str]:
    """Write each entry as `name=value` or, without `as_keywords`, as `'name': value`."""
    texts = []
    for name, node in entries.items():
        prefix = f"{name}=" if as_keywords else f"{name!r}: "
        texts.append(prefix + _format_value(node, indent))
    return texts


def _find_origin(node: Node) -> Node:
    """Follow a value that is only a variable, or an item of one, back to where it is written.

    Any other value is its own origin.
    """
    for use in node.made_from:
        if use.span.source is not node.span.source or use.span.start != node.span.start:
            continue
        subscripts = node.span.text[len(use.span.text) :]
        if not subscripts:
            return _find_origin(use.held)
        if re.fullmatch(_LITERAL_SUBSCRIPTS, subscripts):
            item = use.held.find(".".join(re.findall(r"\w+", subscripts)))
            # The item may have been assigned anew since it was read.
            if item and item is not node and item.value is node.value:
                return _find_origin(item)
    return node


def _parse_expression(document: Document, span: Span) -> ast.expr | None:
    """Parse the code at `span`. Return None if it lies in another file, or is no expression."""
    if span.source is not document.source:
        return None
    try:
        return ast.parse(f"({span.text})", mode="eval").body
    except SyntaxError:  # such as `n += 1`
        return None


def _reads_environment(source: Source) -> bool:
    """Tell whether a file uses `environ` or `getenv`, other than to set `environ[NAME]`."""
    nodes = list(ast.walk(ast.Module(parse_config_program(source).body, [])))
    subscripts = (node for node in nodes if isinstance(node, ast.Subscript))
    assigned_into = {node.value for node in subscripts if isinstance(node.ctx, ast.Store)}
    for node in nodes:
        name = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
        if name in ("environ", "getenv") and node not in assigned_into:
            return True
    return False


def _replace_value(node: Node, value: Any) -> Edit:
    """Make the edit that writes `value` over a node's code, or over its placeholder's default."""
    if isinstance(node.value, UnknownValue) and _reads_environment(node.span.source):
        raise LrvizError(
            f"this value may come from an environment variable, which {value!r} would replace",
            "write the recipe's own number in its place, and adapt it again",
            node.span,
        )
    if placeholder := _ENVIRONMENT_DEFAULT.fullmatch(node.span.text):
        return Edit(node.span.part(*placeholder.span(1)), str(value))
    new = locate_value(value, node.span)
    if isinstance(node.value, Tuple) and isinstance(new.value, list):
        new.value = Tuple(new.value)
    return Edit(node.span, _format_value(new, old=node.span.text))


def _edit_literals(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """Yield an edit for each dotted key in `values` that goes back to a literal in this file."""
    for key, value in values.items():
        node = root.find(key)
        if node and isinstance(_parse_expression(document, _find_origin(node).span), ast.Constant):
            yield _replace_value(_find_origin(node), value)


def _edit_computed_variables(
    document: Document, root: Node, values: Mapping[str, Any]
) -> Iterator[Edit]:
    """For each dotted key that names a computed variable, write its value over the formula."""
    for key, value in values.items():
        node = root.find(key)
        if node is None:
            continue
        origin = _find_origin(node)
        if origin is node:
            continue
        code = _parse_expression(document, origin.span)
        if code and not isinstance(code, ast.Constant):
            yield _replace_value(origin, value)


def _edit_in_place(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """Write each dotted key's value over the key's own expression, unless others share that."""
    changed = with_overrides(root, values)
    keys_per_span = Counter(node.span for _, node in root.walk())
    for key in values:
        # An item that has no expression of its own is written with its whole list.
        while node := root.find(key):
            if keys_per_span[node.span] == 1 and _parse_expression(document, node.span):
                yield _replace_value(node, changed.get(key))
                break
            key, _, last_name = key.rpartition(".")
            if not last_name.isdigit():
                break


def add_missing_keys(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """Yield edits that add dotted keys: inside their dict's brackets, else at the file's end.

    `root` holds the document's keys as the trainer sees them.
    """
    source = document.source
    quirks = {quirk for quirk, _ in document.quirks}
    is_lazy = Quirk.READ_BASE in quirks
    # MMEngine can change a base's list in place, and so keeps the scope of a package's base.
    can_edit_base_lists = not quirks.isdisjoint(MMENGINE_ONLY)

    def is_editable_dict(key: str) -> bool:
        """Tell whether this is a dict that a line of this file can change."""
        if not isinstance(root.get(key), dict):
            return False
        if enclosing_list := _find_outermost_list(root, key):
            return can_edit_base_lists or enclosing_list.span.source is source
        return is_lazy or (root.find(key) or root).span.source is source

    lines = []
    for key, entries in group_by_section(root, values, is_editable_dict).items():
        edit = None if is_lazy else _add_inside_brackets(document, root, key, entries)
        if edit:
            yield edit
            continue
        holders = (root.find(key.partition(".")[0]), _find_outermost_list(root, key))
        is_inherited = any(node and node.span.source is not source for node in holders)
        prefix = "_base_." if is_inherited and not is_lazy else ""
        for name, node in entries.items():
            target = _format_target(f"{key}.{name}".lstrip("."))
            lines.append(f"{prefix}{target} = {_format_value(node)}")
    if lines:
        yield insert_lines_below(source.whole(), ["", *lines])


def _add_inside_brackets(
    document: Document, root: Node, key: str, entries: Mapping[str, Node]
) -> Edit | None:
    """Make the edit that adds entries to the `dict(…)` or `{…}` of the section at a dotted key.

    The key "" stands for the root, which may be any call. Return None if they cannot go there.
    """
    section = root.find(key) or root
    span = _find_origin(section).span
    code = _parse_expression(document, span) if span.text else None
    # A name that the brackets already give cannot be given there again.
    existing = (section.entries[name] for name in entries.keys() & section.entries.keys())
    may_repeat = "**" in span.text or any(node.span.source is document.source for node in existing)
    if isinstance(code, ast.Call):
        if not key or (span.text.startswith("dict(") and not may_repeat):
            return _append_keywords(span, code, entries)
    elif isinstance(code, ast.Dict) and not may_repeat:
        return insert_into_brackets(span, _format_entries(entries, "    ", as_keywords=False))
    return None


def _find_outermost_list(root: Node, key: str) -> Node | None:
    """Return the first list on the way to a dotted key: `a.b` for "a.b.0.c". None if none is."""
    index = re.search(r"\.\d", key)
    return root.find(key[: index.start()]) if index else None


def add_keyword(call: Span, name: str, value: Any) -> Iterator[Edit]:
    """Yield the edit that gives the call at this place one more keyword."""
    code = ast.parse(f"({call.text})", mode="eval").body
    if isinstance(code, ast.Call):
        yield _append_keywords(call, code, {name: locate_value(value, call)})


def _append_keywords(span: Span, code: ast.Call, entries: Mapping[str, Node]) -> Edit:
    """Make the edit that adds keywords to the call at `span`, whose syntax is `code`.

    They go last, and on lines of their own if the last argument stands on one.
    """
    keywords = _format_entries(entries, "    ", as_keywords=True)
    arguments = [*code.args, *code.keywords]
    if not arguments:
        closing = len(span.text) - 1
        return Edit(span.part(closing, closing), ", ".join(keywords))
    # `code` was parsed inside brackets, so its positions are one character further on.
    bracketed = parse_config_program(Source("", f"({span.text})"))
    last = max(map(bracketed.span, arguments), key=lambda argument: argument.end)
    last = span.part(last.start - 1, last.end - 1)
    indent = span.source.line(last.line).text[: last.column - 1]
    line_end = re.match(r",?(?P<comment> *(#[^\r\n]*)?)\r?\n", span.source.text[last.end :])
    if indent.isspace() and line_end:  # a comment stays with its own argument
        lines = "".join(f"\n{indent}{keyword}," for keyword in keywords)
        replaced = Span(span.source, last.end, last.end + line_end.end("comment"))
        return Edit(replaced, f",{line_end['comment']}{lines}")
    separator = f",\n{indent}" if indent.isspace() else ", "
    return Edit(Span(span.source, last.end, last.end), separator + separator.join(keywords))


def _format_target(key: str) -> str:
    """Write a dotted key as the target of an assignment: "a.0.b" becomes `a[0]['b']`."""
    name, *steps = key.split(".")
    return name + "".join(f"[{step}]" if step.isdigit() else f"[{step!r}]" for step in steps)


def rebase_paths(source: Source, path: str) -> Iterator[Edit]:
    """Yield the edits that keep a config's relative bases valid in a copy of it at `path`."""
    old_folder = os.path.realpath(os.path.dirname(source.name))
    new_folder = os.path.realpath(os.path.dirname(path))
    for base in find_base_names(parse_config_program(source)).bases:
        if old_folder == new_folder or base.package or not base.path or os.path.isabs(base.path):
            continue
        relative = os.path.relpath(os.path.join(old_folder, base.path), new_folder)
        if base.statement is None:
            yield Edit(base.span, repr(relative))
            continue
        names = [name for name in relative.removesuffix(".py").split(os.sep) if name != ".."]
        if not all(map(str.isidentifier, names)):
            message = f"read_base() cannot import {relative} from {path}"
            raise LrvizError(message, f"write the copy beside {source.name}", base.span)
        start = base.span.text.index(base.name)
        dots = "." * (1 + relative.split(os.sep).count(".."))
        yield Edit(base.span.part(start, start + len(base.name)), dots + ".".join(names))


# These put a value in the place of an expression.
EXPRESSION_ATTEMPTS = (_edit_computed_variables, _edit_in_place)
ATTEMPTS = (_edit_literals, *EXPRESSION_ATTEMPTS)
