"""The edits that give a Python config's keys new values, and its bases new paths."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from lrviz.config.overrides import with_overrides
from lrviz.config.python.dialects import MMENGINE_ONLY
from lrviz.config.python.loading import bases_named
from lrviz.config.python.program import program_of
from lrviz.config.splicing import after_line, by_section, into_brackets, number_like
from lrviz.config.tree import Document, Node, Quirk, Tuple, UnknownValue, located
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source, Span

_WIDTH = 79
_ENVIRONMENT_DEFAULT = re.compile(r"""\{\{\s*['"]?\$\w+\s*:\s*(.*?)['"]?\s*\}\}""")


def _spelled(node: Node, indent: str = "", old: str = "") -> str:
    value = node.value
    if isinstance(value, UnknownValue):
        message = f"lrviz cannot copy this value from the base, as {value.reason}"
        raise LrvizError(message, "copy its list into the config, and try again", node.span)
    if not isinstance(value, dict | list):
        return number_like(value, old) if isinstance(value, float) else repr(value)
    inner = f"{indent}    "
    if isinstance(value, dict):
        brackets = ("dict(", ")") if all(map(str.isidentifier, value)) else ("{", "}")
        items = _entries(value, inner, as_keywords=brackets[0] != "{")
    else:
        brackets = ("(", ",)" if len(value) == 1 else ")") if type(value) is Tuple else ("[", "]")
        items = [_spelled(item, inner) for item in value]
    line = ", ".join(items)
    if "\n" in line or len(inner + line) > _WIDTH:
        line = f"\n{inner}" + f",\n{inner}".join(items)
    return line.join(brackets)


def _entries(entries: Mapping[str, Node], indent: str, *, as_keywords: bool) -> list[str]:
    names = (f"{name}=" if as_keywords else f"{name!r}: " for name in entries)
    return [name + _spelled(n, indent) for name, n in zip(names, entries.values(), strict=True)]


def _origin(node: Node) -> Node:
    """Where the value is written, if the node only names a variable or an item of one."""
    for use in node.made_from:
        if use.span.source is not node.span.source or use.span.start != node.span.start:
            continue
        subscripts = node.span.text[len(use.span.text) :]
        if not subscripts:
            return _origin(use.held)
        if re.fullmatch(r"""(\[(\d+|'\w+'|"\w+")\])+""", subscripts):
            held = use.held.find(".".join(re.findall(r"\w+", subscripts)))
            # The item may have been assigned anew since it was read.
            if held and held is not node and held.value is node.value:
                return _origin(held)
    return node


def _expression(document: Document, span: Span) -> ast.expr | None:
    if span.source is not document.source:
        return None
    try:
        return ast.parse(f"({span.text})", mode="eval").body
    except SyntaxError:  # such as `n += 1`
        return None


def _reads_environment(source: Source) -> bool:
    nodes = list(ast.walk(ast.Module(program_of(source).body, [])))
    subscripts = (each for each in nodes if isinstance(each, ast.Subscript))
    written = {each.value for each in subscripts if isinstance(each.ctx, ast.Store)}
    names = (
        getattr(each, "attr", getattr(each, "id", "")) for each in nodes if each not in written
    )
    return not {"environ", "getenv"}.isdisjoint(names)


def _replacement(node: Node, value: Any) -> Edit:
    if isinstance(node.value, UnknownValue) and _reads_environment(node.span.source):
        raise LrvizError(
            f"this value may come from an environment variable, which {value!r} would replace",
            "write the recipe's own number in its place, and adapt it again",
            node.span,
        )
    if placeholder := _ENVIRONMENT_DEFAULT.fullmatch(node.span.text):
        return Edit(node.span.part(*placeholder.span(1)), str(value))
    new = located(value, node.span)
    if isinstance(node.value, Tuple) and isinstance(new.value, list):
        new.value = Tuple(new.value)
    return Edit(node.span, _spelled(new, old=node.span.text))


def _literals(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    for key, value in values.items():
        node = root.find(key)
        if node and isinstance(_expression(document, _origin(node).span), ast.Constant):
            yield _replacement(_origin(node), value)


def _variables(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    """Those that are computed, and did not come out right from the new literals."""
    for key, value in values.items():
        node = root.find(key)
        if node and _origin(node) is not node:
            code = _expression(document, _origin(node).span)
            if code and not isinstance(code, ast.Constant):
                yield _replacement(_origin(node), value)


def _uses(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    changed = with_overrides(root, values)
    sharing = Counter(node.span for _, node in root.walk())
    for key in values:
        # An item that has no expression of its own is written with its whole list.
        while node := root.find(key):
            if sharing[node.span] == 1 and _expression(document, node.span):
                yield _replacement(node, changed.get(key))
                break
            key, _, last = key.rpartition(".")
            if not last.isdigit():
                break


def additions(document: Document, root: Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    source, quirks = document.source, {quirk for quirk, _ in document.quirks}
    is_lazy = Quirk.READ_BASE in quirks
    # MMEngine can change a base's list in place, and so keeps the scope of a package's base.
    reaches_lists = not quirks.isdisjoint(MMENGINE_ONLY)

    def is_within_reach(key: str) -> bool:
        """Whether this is a dict that a line of this file can change."""
        if not isinstance(root.get(key), dict):
            return False
        if whole := _outermost_list(root, key):
            return reaches_lists or whole.span.source is source
        return is_lazy or (root.find(key) or root).span.source is source

    lines = []
    for key, entries in by_section(root, values, is_within_reach).items():
        section = root.find(key) or root
        span = _origin(section).span
        code = _expression(document, span) if span.text and not is_lazy else None
        # A name that the brackets already give cannot be given there again.
        old = (section.entries[name] for name in entries.keys() & section.entries.keys())
        is_free = "**" not in span.text and all(node.span.source is not source for node in old)
        if isinstance(code, ast.Call) and (not key or (is_free and span.text.startswith("dict("))):
            yield _into_call(span, code, entries)
        elif isinstance(code, ast.Dict) and is_free:
            yield into_brackets(span, _entries(entries, "    ", as_keywords=False))
        else:
            holders = (root.find(key.partition(".")[0]), _outermost_list(root, key))
            is_inherited = any(node and node.span.source is not source for node in holders)
            owner = "_base_." if is_inherited and not is_lazy else ""
            for name, node in entries.items():
                lines.append(f"{owner}{_target(f'{key}.{name}'.lstrip('.'))} = {_spelled(node)}")
    if lines:
        yield after_line(source.whole(), ["", *lines])


def _outermost_list(root: Node, key: str) -> Node | None:
    index = re.search(r"\.\d", key)
    return root.find(key[: index.start()]) if index else None


def add_keyword(call: Span, name: str, value: Any) -> Iterator[Edit]:
    """Yield the edit that gives the call at this place one more keyword."""
    code = ast.parse(f"({call.text})", mode="eval").body
    if isinstance(code, ast.Call):
        yield _into_call(call, code, {name: located(value, call)})


def _into_call(span: Span, code: ast.Call, entries: Mapping[str, Node]) -> Edit:
    """As the last arguments, on lines of their own if the bracket closes on one."""
    new, head = _entries(entries, "    ", as_keywords=True), span.text[:-1]
    arguments = [*code.args, *code.keywords]
    if not arguments:
        return Edit(span.part(len(head), len(head)), ", ".join(new))
    inner = program_of(Source("", f"({span.text})"))
    last = max(map(inner.span, arguments), key=lambda found: found.end)
    last = span.part(last.start - 1, last.end - 1)
    line = span.source.line(last.line)
    indent = line.text[: last.column - 1]
    end = re.match(r",?( *(#[^\r\n]*)?)\r?\n", span.source.text[last.end :])
    if indent.isspace() and end:  # a comment stays with its own argument
        lines = "".join(f"\n{indent}{entry}," for entry in new)
        return Edit(Span(span.source, last.end, last.end + end.end(1)), f",{end[1]}{lines}")
    gap = f",\n{indent}" if indent.isspace() else ", "
    return Edit(Span(span.source, last.end, last.end), gap + gap.join(new))


def _target(key: str) -> str:
    name, *steps = key.split(".")
    return name + "".join(f"[{step}]" if step.isdigit() else f"[{step!r}]" for step in steps)


def rebased(source: Source, path: str) -> Iterator[Edit]:
    """The bases' paths as they count from `path`."""
    old, new = (os.path.realpath(os.path.dirname(name)) for name in (source.name, path))
    for base in bases_named(program_of(source))[0]:
        if old == new or base.package or not base.path or os.path.isabs(base.path):
            continue
        relative = os.path.relpath(os.path.join(old, base.path), new)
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


EXPRESSION_ATTEMPTS = (_variables, _uses)  # these put a value in the place of an expression
ATTEMPTS = (_literals, *EXPRESSION_ATTEMPTS)
