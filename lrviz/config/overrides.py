"""`--set`: values from outside the file, laid over its tree."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from lrviz import limits
from lrviz.config.tree import Node, Tuple, located
from lrviz.errors import LrvizError
from lrviz.source import OVERRIDE, Source, Span


def parse_value(text: str) -> Any:
    """A value typed on the command line: YAML, plus `1e-3`, `None` and `(a, b)` as in Python."""
    from lrviz.config.yaml_reader import read_yaml_value

    if text.startswith("(") and text.endswith(")"):
        text = f"[{text[1:-1]}]"
    node = read_yaml_value(Source("the option's value", text))
    return None if node is None else _as_meant(node)


def _as_meant(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {name: _as_meant(child) for name, child in node.value.items()}
    if isinstance(node.value, list):
        return [_as_meant(item) for item in node.value]
    if re.fullmatch(r"0\d+", node.span.text):
        raise LrvizError(f"{node.span.text} may be read as octal", "drop the zero, or quote it")
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", node.span.text):
        return float(node.span.text)
    return None if node.span.text == "None" else node.value


def literal_or_text(text: str) -> Any:
    """A word of a command or a log as Python reads it: a literal, if it is one."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(text)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return text


def with_overrides(root: Node, overrides: Mapping[str, Any]) -> Node:
    for key, value in overrides.items():
        names = key.split(".")
        if not all(names) or len(names) > limits.NESTING:
            raise LrvizError(f"cannot set '{key}': that is not a dotted key")
        root = _with(root, names, override_node(key, value), key)
    return root


def override_node(key: str, value: Any) -> Node:
    return located(value, Source(OVERRIDE, f"{key}={value}").whole())


def as_section(
    name: str, keys: Node, overrides: Mapping[str, Any], siblings: Collection[str] = ()
) -> Node:
    """Keys pasted without their section, put back in it. Overrides may leave out its name too."""
    tops = {name, *siblings}
    qualified = {
        key if key.partition(".")[0] in tops else f"{name}.{key}": value
        for key, value in overrides.items()
    }
    section = Node(keys.value, Span(keys.span.source, keys.span.start, keys.span.start))
    return with_overrides(Node({name: section}, keys.span), qualified)


def _with(parent: Node, names: list[str], leaf: Node, key: str) -> Node:
    """A copy of `parent` that has `leaf` at the path `names`."""
    name, *rest = names
    entries = dict(parent.entries)
    is_list = isinstance(parent.value, list)
    if is_list and name not in entries:
        raise LrvizError(f"cannot set {key}: the list has no item '{name}'", span=parent.place)
    if not isinstance(parent.value, dict | list | None):
        raise LrvizError(f"cannot set {key}: this is a value, not a section", span=parent.place)
    child = entries.get(name) or located({}, leaf.span)
    entries[name] = _with(child, rest, leaf, key) if rest else leaf
    items = Tuple if isinstance(parent.value, Tuple) else list
    return Node(items(entries.values()) if is_list else entries, parent.span, parent.key_span)
