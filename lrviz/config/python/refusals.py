"""What the loaders refuse in a config's code, in the names of its bases, and in its merged keys."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from lrviz.config.python.program import Program
from lrviz.config.python.values import is_key
from lrviz.config.tree import Failure, LoadFault, Node, Quirk, Tuple, UnknownValue
from lrviz.config.typos import too_deep
from lrviz.source import Span

_RESERVED = {
    **dict.fromkeys(("filename", "text", "pretty_text"), Quirk.RESERVED_KEY),
    "env_variables": Quirk.ENV_VARIABLES,
}
_FOLLOWED = (ast.Assign, ast.Expr, ast.Import, ast.ImportFrom, ast.With)
_IN_A_PACKAGE = (
    "mm(action|agic|cls|det|det3d|edit|fewshot|flow|gen|human3d|ocr|pose|pretrain|razor|rotate"
    r"|seg|selfsup|track|yolo)::\w*/[^:]*"
)


def quirk_of_base(name: str, written: str) -> Quirk | None:
    """What is wrong with a path in `_base_`, whatever files there are."""
    if re.search(r"""\.py['"]\s*(#.*\n\s*)*['"]""", written):
        return Quirk.JOINED_BASES
    if not name.endswith((".py", ".json", ".yaml", ".yml")):
        return Quirk.BASE_SUFFIX
    if "::" in name and not re.fullmatch(_IN_A_PACKAGE, name):
        return Quirk.BASE_PACKAGE
    return None


def reserved_keys(keys: dict[str, Node]) -> Iterator[tuple[Quirk, Span]]:
    for name, quirk in _RESERVED.items():
        if (node := keys.get(name)) and is_key(node):
            yield quirk, node.key_span or node.span


@lru_cache(maxsize=256)
def compiler_faults(program: Program) -> list[LoadFault]:
    """What parses and does not compile, such as a stray `break`. Compiling runs nothing."""
    if all(isinstance(code, _FOLLOWED) for code in program.body):
        return []  # the evaluator meets all of it, at less cost
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(ast.Module(program.body, []), "", "exec", dont_inherit=True)
    except SyntaxError as error:
        span = program.source.line(min(error.lineno or 1, len(program.source.line_starts)))
        return [LoadFault(Failure.FATAL, "", span, f"this is not valid Python: {error.msg}")]
    except (MemoryError, RecursionError):
        raise too_deep(Span(program.source, 0, 0)) from None
    return []


def custom_imports_faults(keys: dict[str, Node]) -> list[LoadFault]:
    """Its entries become the arguments of `import_modules_from_strings`."""
    node = keys.get("custom_imports")
    if node is None or not node.value or isinstance(node.value, UnknownValue):
        return []
    names = node.entries.get("imports")
    if names is None or node.entries.keys() - {"imports", "allow_failed_imports"}:
        message = "custom_imports must be a dict of imports and, if wanted, allow_failed_imports"
    elif isinstance(names.value, Tuple | dict) and names.value:
        message = "custom_imports.imports must be a list, in square brackets"
    elif not node.get("allow_failed_imports") and _has_path(names):
        message = "custom_imports.imports has a path, where a module's name is due"
    else:
        return []
    remedy = "write custom_imports = dict(imports=['package.module'])"
    return [LoadFault(Failure.FATAL, "custom_imports", node.place, message, remedy)]


def _has_path(names: Node) -> bool:
    texts = (name.value for name in names.entries.values() or [names])
    return any(isinstance(text, str) and ("/" in text or text.startswith(".")) for text in texts)
