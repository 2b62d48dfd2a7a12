"""What the loaders refuse in a config's code, in the names of its bases, and in its merged keys."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from lrviz.config.python.program import Program
from lrviz.config.python.values import is_key
from lrviz.config.tree import Failure, LoadFault, Node, Quirk, Tuple, UnknownValue
from lrviz.config.typos import make_nesting_error
from lrviz.source import Span

_RESERVED = {
    **dict.fromkeys(("filename", "text", "pretty_text"), Quirk.RESERVED_KEY),
    "env_variables": Quirk.ENV_VARIABLES,
}
_FOLLOWED = (ast.Assign, ast.Expr, ast.Import, ast.ImportFrom, ast.With)
_PATHS_WITHOUT_COMMA = r"""\.py['"]\s*(#.*\n\s*)*['"]"""
_KNOWN_PACKAGE_PATH = (
    "mm(action|agic|cls|det|det3d|edit|fewshot|flow|gen|human3d|ocr|pose|pretrain|razor|rotate"
    r"|seg|selfsup|track|yolo)::\w*/[^:]*"
)


def find_base_quirk(name: str, written: str) -> Quirk | None:
    """Find what is wrong with a path in `_base_`, whatever files there are. None if nothing is.

    `name` is the path, and `written` is the code that gives it.
    """
    if re.search(_PATHS_WITHOUT_COMMA, written):
        return Quirk.JOINED_BASES
    if not name.endswith((".py", ".json", ".yaml", ".yml")):
        return Quirk.BASE_SUFFIX
    if "::" in name and not re.fullmatch(_KNOWN_PACKAGE_PATH, name):
        return Quirk.BASE_PACKAGE
    return None


def find_reserved_keys(keys: dict[str, Node]) -> Iterator[tuple[Quirk, Span]]:
    """Yield the quirk and the place of each top-level key that the config object keeps."""
    for name, quirk in _RESERVED.items():
        node = keys.get(name)
        if node and is_key(node):
            yield quirk, node.key_span or node.span


@lru_cache(maxsize=256)
def find_compiler_faults(program: Program) -> list[LoadFault]:
    """Find code that parses but does not compile, such as a stray `break`. Nothing is run."""
    if all(isinstance(code, _FOLLOWED) for code in program.body):
        return []  # the evaluator meets all of it, at less cost
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(ast.Module(program.body, []), "", "exec", dont_inherit=True)
    except SyntaxError as error:
        span = program.source.line(min(error.lineno or 1, len(program.source.line_starts)))
        message = f"this is not valid Python: {error.msg}"
        return [LoadFault(Failure.FATAL, key="", span=span, message=message)]
    except (MemoryError, RecursionError):
        raise make_nesting_error(Span(program.source, 0, 0)) from None
    return []


def check_custom_imports(keys: dict[str, Node]) -> list[LoadFault]:
    """Return the fault of the config's `custom_imports` key, if it has one.

    The loader passes its entries as the arguments of `import_modules_from_strings`.
    """
    node = keys.get("custom_imports")
    if node is None or not node.value or isinstance(node.value, UnknownValue):
        return []
    names = node.entries.get("imports")
    if names is None or node.entries.keys() - {"imports", "allow_failed_imports"}:
        message = "custom_imports must be a dict of imports and, if wanted, allow_failed_imports"
    elif isinstance(names.value, Tuple | dict) and names.value:
        message = "custom_imports.imports must be a list, in square brackets"
    elif not node.get("allow_failed_imports") and _has_path(names):
        message = "custom_imports.imports has a path, but needs a module's name"
    else:
        return []
    remedy = "write custom_imports = dict(imports=['package.module'])"
    return [LoadFault(Failure.FATAL, "custom_imports", node.place, message=message, help=remedy)]


def _has_path(names: Node) -> bool:
    """Tell whether a module name, or any in a list of them, looks like a file's path."""
    texts = (name.value for name in names.entries.values() or [names])
    return any(isinstance(text, str) and ("/" in text or text.startswith(".")) for text in texts)
