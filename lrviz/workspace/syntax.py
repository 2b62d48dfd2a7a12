"""Questions about Python code, answered from its syntax tree."""

import ast
from collections.abc import Iterable, Iterator
from zlib import crc32

from lrviz.config.python.program import parse_script
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember


@remember
def parse_statements(checkout: Checkout, name: str) -> list[ast.stmt]:
    """Parse a checkout's file into its top-level statements; [] if it is absent or invalid."""
    source = Source(str(checkout.root / name), checkout.text(name).removeprefix("\ufeff"))
    try:
        return parse_script(source).body
    except (LrvizError, ValueError):
        return []


def index_definitions(body: Iterable[ast.stmt]) -> dict[str, ast.FunctionDef | ast.ClassDef]:
    """Return the functions and classes that these statements define directly, by their names."""
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def nodes_in(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield every node of these syntax trees, their roots included."""
    return (node for tree in body for node in ast.walk(tree))


def get_last_name(node: ast.AST | None) -> str:
    """Return the last name in `name` or `owner.name`, and "" for any other expression."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def compute_checksum(body: Iterable[ast.AST]) -> int:
    """Compute a CRC of some code, or return 0 if the code is nested too deeply.

    It ignores comments, docstrings and layout, and is the same under every Python.
    """
    try:
        return crc32(" ".join(word for node in body for word in _serialise(node)).encode())
    except RecursionError:
        return 0


@remember
def compute_definition_checksum(checkout: Checkout, file: str, name: str) -> int:
    """Compute the checksum of a file's top-level function or class; 0 if the file lacks it."""
    definition = index_definitions(parse_statements(checkout, file)).get(name)
    return compute_checksum([definition]) if definition else 0


def _serialise(node: ast.AST) -> Iterator[str]:
    """Yield the types and the plain values in a syntax tree, in order, without its docstrings.

    Stored checksums depend on every word of this.
    """
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    yield type(node).__name__
    for _, value in ast.iter_fields(node):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, ast.AST):
                yield from _serialise(item)
            elif item is not None:
                yield repr(item)
