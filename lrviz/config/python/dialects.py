"""What only one of the two loaders accepts in a config's text.

mmcv runs a config as plain Python. MMEngine (0.10.7, `Config.fromfile`) has two dialects that do
not mix: the one with `_base_`, and a lazy one, in which an import only stands for its name. It
takes a file for lazy if `with` or a third-party import comes before any `_base_`.
"""

import ast
import builtins
import sys
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from lrviz.config.python.program import Program, parse_as_written
from lrviz.config.tree import Quirk
from lrviz.errors import MalformedError
from lrviz.source import Span

MMENGINE_ONLY = (
    Quirk.ENVIRONMENT,
    Quirk.LAZY_RELATIVE_IMPORT,
    Quirk.LIVE_BASE,
    Quirk.PACKAGE_BASE,
    Quirk.READ_BASE,
)
MMCV_ONLY = (
    Quirk.BASE_PACKAGE,  # under mmcv, PACKAGE_BASE is reported for the same base
    Quirk.COMPUTED_BASE,
    Quirk.ENV_VARIABLES,
    Quirk.FILE_NAME,
    Quirk.IMPORT_ABOVE_BASE,
    Quirk.LAZY_BASE,
    Quirk.LAZY_CALL,
    Quirk.LAZY_IMPORT,
    Quirk.LAZY_PLACEHOLDER,
    Quirk.UNCOPYABLE,
    Quirk.WITH,
)
# MMEngine evaluates `_base_` alone, before the lines above it have run, among its own imports.
_SEEN_BY_BASE_LIST = {*dir(builtins), "Path", "os", "osp", "sys"}
_SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


class Role(Enum):
    """How a file comes to be read. A base must be of its child's dialect."""

    CONFIG = auto()
    LISTED_BASE = auto()
    IMPORTED_BASE = auto()


class Dialect(NamedTuple):
    """How MMEngine reads a file, and what in the file one of the loaders would refuse."""

    program: Program  # as the loader runs it
    is_lazy: bool
    quirks: dict[Quirk, Span]


def is_base_list(code: ast.AST) -> bool:
    """Tell whether the statement is `_base_ = …`."""
    return isinstance(code, ast.Assign) and getattr(code.targets[0], "id", "") == "_base_"


def is_read_base(code: ast.AST) -> bool:
    """Tell whether the statement is `with read_base(): …`."""
    match code:
        case ast.With([ast.withitem(ast.Call(ast.Name("read_base")))]):
            return True
    return False


@lru_cache(maxsize=256)
def detect_dialect(program: Program, role: Role) -> Dialect:
    """Decide whether MMEngine reads a file as lazy, and find what does not fit that dialect."""
    body = program.body
    parts = _list_statements_and_nested_nodes(body)
    decider = next(filter(_decides_dialect, parts), None)
    bases = next((code for code in body if is_base_list(code) or is_read_base(code)), None)
    has_base_list = bases is not None and is_base_list(bases)
    misfits: list[tuple[Quirk, ast.AST]] = []
    is_lazy = False
    if isinstance(decider, ast.With) and not is_read_base(decider):
        is_lazy = not has_base_list
        misfits.append((Quirk.WITH, decider.items[0].context_expr))
    elif bases and has_base_list and role is Role.IMPORTED_BASE:
        misfits.append((Quirk.MIXED_BASES, bases))
    elif role is not Role.IMPORTED_BASE and (decider is None or is_base_list(decider)):
        misfits += _find_plain_quirks(body)
    elif decider and has_base_list:
        misfits.append((Quirk.IMPORT_ABOVE_BASE, decider))
    elif decider and role is Role.LISTED_BASE:
        misfits.append((Quirk.MIXED_BASES, bases) if bases else (Quirk.LAZY_BASE, decider))
    else:
        is_lazy = True
        misfits += _find_lazy_quirks(body, parts)
    # In reverse, so that the first place of each quirk is kept.
    quirks = {quirk: program.span(code) for quirk, code in reversed(misfits)}
    quirks |= _find_placeholder_quirks(program, is_lazy=is_lazy)
    if is_lazy and not quirks and (bases or role is Role.IMPORTED_BASE):  # so it is not mmcv's
        program = parse_as_written(program.source)
    return Dialect(program, is_lazy, quirks)


def _list_statements_and_nested_nodes(body: list[ast.stmt]) -> list[ast.AST]:
    """List the top-level statements, and after them every syntax node inside a block."""
    parts: list[ast.AST] = list(body)
    for code in body:
        if not isinstance(code, _SIMPLE_STATEMENTS):
            parts += ast.walk(code)
    return list(dict.fromkeys(parts))


def _decides_dialect(code: ast.AST) -> bool:
    """Tell whether this is `_base_ = …`, a `with`, or a relative or third-party import.

    MMEngine picks the file's dialect by the first of these.
    """
    match code:
        case ast.ImportFrom("mmengine", [ast.alias("Config")], 0):
            return False
        case ast.ImportFrom(module, _, level):
            return level > 0 or is_third_party(module or "")
        case ast.Import(aliases):
            return any(is_third_party(alias.name) for alias in aliases)
    return is_base_list(code) or isinstance(code, ast.With)


def is_third_party(dotted: str) -> bool:
    """Tell whether a module or name is outside the standard library and `mmengine.config`."""
    is_standard = dotted.partition(".")[0] in sys.stdlib_module_names
    return not (is_standard or dotted.startswith("mmengine.config"))


def _find_plain_quirks(body: list[ast.stmt]) -> Iterator[tuple[Quirk, ast.AST]]:
    """Yield each quirk of a file that is not lazy, with the code that has it."""
    for code in body:
        if is_read_base(code):
            yield Quirk.MIXED_BASES, code
        elif isinstance(code, ast.ImportFrom) and code.level:
            yield Quirk.RELATIVE_IMPORT, code
    match next(filter(is_base_list, body), None):
        case ast.Assign(_, ast.Tuple() | ast.Set() as paths):
            yield Quirk.TUPLE_OF_BASES, paths
        case ast.Assign(_, paths):
            names = [part for part in ast.walk(paths) if isinstance(part, ast.Name)]
            loop_variables = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            visible_names = loop_variables | _SEEN_BY_BASE_LIST
            for name in names:
                if name.id not in visible_names:
                    yield Quirk.COMPUTED_BASE, name


def _find_lazy_quirks(
    body: list[ast.stmt], parts: list[ast.AST]
) -> Iterator[tuple[Quirk, ast.AST]]:
    """Yield each quirk of a lazy file, with the code that has it.

    `body` is the file's top level, and `parts` adds the nodes inside its blocks. Only the first
    `with` at the top level can name bases.
    """
    block = next((code for code in body if isinstance(code, ast.With)), None)
    if block and not is_read_base(block):
        yield Quirk.WITH, block.items[0].context_expr
        return
    imports = block.body if block else []
    bases = {(code.module, code.level) for code in imports if isinstance(code, ast.ImportFrom)}
    for code in parts:
        match code:
            case _ if code in imports:
                if not _names_a_base(code):
                    yield Quirk.READ_BASE_BODY, code
            case ast.With(_, [first, *_]) if code is not block and is_read_base(code):
                yield Quirk.READ_BASE_BODY, first
                return
            case ast.ImportFrom(module, _, level) if (module, level) in bases:
                pass  # the loader knows it for a base wherever it stands
            case ast.Import([_, _, *_]) | ast.ImportFrom(_, [ast.alias("*")]):
                yield Quirk.LAZY_IMPORT, code
        if isinstance(code, ast.ImportFrom) and code.level and not block:
            yield Quirk.LAZY_RELATIVE_IMPORT, code


def _names_a_base(code: ast.AST) -> bool:
    """Tell whether `read_base` accepts this statement: `from .a import` or `from a.b import`."""
    if not (isinstance(code, ast.ImportFrom) and code.module):
        return False
    return bool(code.level) or "." in code.module


def _find_placeholder_quirks(program: Program, *, is_lazy: bool) -> dict[Quirk, Span]:
    """Find the first `{{…}}` placeholder that a loader would refuse, and return its quirk.

    Both loaders parse the text before they fill it in, and a lazy one is never filled in.
    """
    text = program.source.text
    if "{{" not in text or not (is_lazy or "$" in text):
        return {}
    try:
        raw = parse_as_written(program.source)
    except MalformedError as error:
        return {Quirk.BARE_ENVIRONMENT: error.span or program.source.line(1)}
    for part in (part for code in raw.body for part in ast.walk(code)):
        match part:
            case ast.Set([ast.Set([inner])]) if is_lazy or isinstance(inner, ast.Constant):
                quirk = Quirk.LAZY_PLACEHOLDER if is_lazy else Quirk.ENVIRONMENT
                return {quirk: raw.span(part)}
    return {}
