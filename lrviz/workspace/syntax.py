"""Questions about Python code, answered from its syntax tree."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from zlib import crc32

from lrviz.config.python.program import parse_script
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered


@remembered
def statements(checkout: Checkout, name: str) -> list[ast.stmt]:
    """Those of a file; none if it is absent or does not parse."""
    source = Source(str(checkout.root / name), checkout.text(name).removeprefix("\ufeff"))
    try:
        return parse_script(source).body
    except (LrvizError, ValueError):
        return []


def definitions(body: Iterable[ast.stmt]) -> dict[str, ast.FunctionDef | ast.ClassDef]:
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def nodes_in(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for each in body for node in ast.walk(each))


def checksum(body: Iterable[ast.AST]) -> int:
    """Blind to comments, docstrings and layout, and the same under every Python."""
    try:
        return crc32(" ".join(word for node in body for word in _words(node)).encode())
    except RecursionError:
        return 0


@remembered
def checksum_of(checkout: Checkout, file: str, name: str) -> int:
    """That of one function or class; 0 if the file lacks it."""
    found = definitions(statements(checkout, file)).get(name)
    return checksum([found]) if found else 0


def changed_definitions(checkout: Checkout, stock: Mapping[tuple[str, str], int]) -> list[str]:
    """`stock` has the checksums of upstream's functions and classes, by file and name."""
    return [name for (file, name), own in stock.items() if checksum_of(checkout, file, name) != own]


def _words(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    yield type(node).__name__
    for _, value in ast.iter_fields(node):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, ast.AST):
                yield from _words(item)
            elif item is not None:
                yield repr(item)


def behind_result(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The statements of a function that what it returns can depend on."""
    needed: set[str] = set()
    kept = []
    for statement in reversed(body):
        nodes = list(ast.walk(statement))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        if isinstance(statement, ast.FunctionDef):
            matters = statement.name in needed
        elif isinstance(statement, ast.Assign):
            targets = nodes_in(statement.targets)
            matters = any(isinstance(node, ast.Name) and node.id in needed for node in targets)
        else:
            matters = bool(names & needed) or any(isinstance(node, ast.Return) for node in nodes)
        if matters:
            kept.append(statement)
            needed |= names
    return kept[::-1]
