"""`--set`: values from outside the file, laid over its tree."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from lrviz import limits
from lrviz.config.tree import Node, Tuple, locate_value
from lrviz.errors import LrvizError
from lrviz.source import OVERRIDE, Source, Span


def parse_value(text: str) -> Any:
    """Parse a value of the command line: YAML, plus `1e-3`, `None` and `(a, b)` as in Python."""
    from lrviz.config.yaml_reader import read_yaml_value

    if text.startswith("(") and text.endswith(")"):
        text = f"[{text[1:-1]}]"
    node = read_yaml_value(Source("the option's value", text))
    return None if node is None else _to_option_value(node)


def _to_option_value(node: Node) -> Any:
    """Convert parsed YAML to plain data, reading `1e-3` and `None` as Python does."""
    if isinstance(node.value, dict):
        return {name: _to_option_value(child) for name, child in node.value.items()}
    if isinstance(node.value, list):
        return [_to_option_value(item) for item in node.value]
    if re.fullmatch(r"0\d+", node.span.text):
        raise LrvizError(f"{node.span.text} may be read as octal", "drop the zero, or quote it")
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", node.span.text):
        return float(node.span.text)
    return None if node.span.text == "None" else node.value


def literal_or_text(text: str) -> Any:
    """Return the value of a text that is a Python literal, and any other text as it is."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(text)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return text


def with_overrides(root: Node, overrides: Mapping[str, Any]) -> Node:
    """Return a copy of the tree in which each dotted key of `overrides` has its value."""
    for key, value in overrides.items():
        names = key.split(".")
        if not all(names) or len(names) > limits.NESTING:
            raise LrvizError(f"cannot set '{key}': that is not a dotted key")
        root = _copy_with_value(root, names, make_override_node(key, value), key)
    return root


def make_override_node(key: str, value: Any) -> Node:
    """Make the node for an override's value, which stands in a text of its own: "key=value"."""
    return locate_value(value, Source(OVERRIDE, f"{key}={value}").whole())


def as_section(
    name: str, keys: Node, overrides: Mapping[str, Any], siblings: Collection[str] = ()
) -> Node:
    """Put keys that were pasted without their section under `name`, and apply the overrides.

    An override's key goes into that section too, unless it starts with `name` or one of the
    other top-level names, `siblings`.
    """
    top_level_names = {name, *siblings}
    full_overrides = {
        key if key.partition(".")[0] in top_level_names else f"{name}.{key}": value
        for key, value in overrides.items()
    }
    section = Node(keys.value, Span(keys.span.source, keys.span.start, keys.span.start))
    return with_overrides(Node({name: section}, keys.span), full_overrides)


def _copy_with_value(parent: Node, names: list[str], leaf: Node, key: str) -> Node:
    """Copy `parent`, with `leaf` at the path `names`. Errors name the whole dotted `key`."""
    name, *rest = names
    entries = dict(parent.entries)
    is_list = isinstance(parent.value, list)
    if is_list and name not in entries:
        raise LrvizError(f"cannot set {key}: the list has no item '{name}'", span=parent.place)
    if not isinstance(parent.value, dict | list | None):
        raise LrvizError(f"cannot set {key}: this is a value, not a section", span=parent.place)
    child = entries.get(name) or locate_value({}, leaf.span)
    entries[name] = _copy_with_value(child, rest, leaf, key) if rest else leaf
    if not is_list:
        return Node(entries, parent.span, parent.key_span)
    list_type = Tuple if isinstance(parent.value, Tuple) else list
    return Node(list_type(entries.values()), parent.span, parent.key_span)
