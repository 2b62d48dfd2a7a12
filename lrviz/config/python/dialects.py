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

from lrviz.config.python.program import Program, unfilled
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
    Quirk.BASE_PACKAGE,  # it is told of PACKAGE_BASE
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
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


class Role(Enum):
    """How a file comes to be read. A base must be of its child's dialect."""

    CONFIG = auto()
    LISTED_BASE = auto()
    IMPORTED_BASE = auto()


class Dialect(NamedTuple):
    program: Program  # as the loader runs it
    is_lazy: bool
    quirks: dict[Quirk, Span]


def is_base_list(code: ast.AST) -> bool:
    return isinstance(code, ast.Assign) and getattr(code.targets[0], "id", "") == "_base_"


def is_read_base(code: ast.AST) -> bool:
    match code:
        case ast.With([ast.withitem(ast.Call(ast.Name("read_base")))]):
            return True
    return False


@lru_cache(maxsize=256)
def dialect_of(program: Program, role: Role) -> Dialect:
    body = program.body
    nested = (part for code in body if not isinstance(code, _SIMPLE) for part in ast.walk(code))
    parts = list(dict.fromkeys((*body, *nested)))
    sign = next(filter(_decides_dialect, parts), None)
    bases = next((code for code in body if is_base_list(code) or is_read_base(code)), None)
    lists_bases = bases is not None and is_base_list(bases)
    found: list[tuple[Quirk, ast.AST]] = []
    is_lazy = False
    if isinstance(sign, ast.With) and not is_read_base(sign):
        is_lazy = not lists_bases
        found.append((Quirk.WITH, sign.items[0].context_expr))
    elif bases and lists_bases and role is Role.IMPORTED_BASE:
        found.append((Quirk.MIXED_BASES, bases))
    elif role is not Role.IMPORTED_BASE and (sign is None or is_base_list(sign)):
        found += _plain_quirks(body)
    elif sign and lists_bases:
        found.append((Quirk.IMPORT_ABOVE_BASE, sign))
    elif sign and role is Role.LISTED_BASE:
        found.append((Quirk.MIXED_BASES, bases) if bases else (Quirk.LAZY_BASE, sign))
    else:
        is_lazy = True
        found += _lazy_quirks(body, parts)
    quirks = {quirk: program.span(code) for quirk, code in reversed(found)}
    quirks |= _placeholder_quirks(program, is_lazy=is_lazy)
    if is_lazy and not quirks and (bases or role is Role.IMPORTED_BASE):  # so it is not mmcv's
        program = unfilled(program.source)
    return Dialect(program, is_lazy, quirks)


def _decides_dialect(code: ast.AST) -> bool:
    match code:
        case ast.ImportFrom("mmengine", [ast.alias("Config")], 0):
            return False
        case ast.ImportFrom(module, _, level):
            return level > 0 or is_third_party(module or "")
        case ast.Import(aliases):
            return any(is_third_party(alias.name) for alias in aliases)
    return is_base_list(code) or isinstance(code, ast.With)


def is_third_party(dotted: str) -> bool:
    is_standard = dotted.partition(".")[0] in sys.stdlib_module_names
    return not (is_standard or dotted.startswith("mmengine.config"))


def _plain_quirks(body: list[ast.stmt]) -> Iterator[tuple[Quirk, ast.AST]]:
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
            own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            used = (name for name in names if name.id not in own | _SEEN_BY_BASE_LIST)
            yield from ((Quirk.COMPUTED_BASE, name) for name in used)


def _lazy_quirks(body: list[ast.stmt], parts: list[ast.AST]) -> Iterator[tuple[Quirk, ast.AST]]:
    """Only the first `with` at the top level can name bases."""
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
    if not (isinstance(code, ast.ImportFrom) and code.module):
        return False
    return bool(code.level) or "." in code.module


def _placeholder_quirks(program: Program, *, is_lazy: bool) -> dict[Quirk, Span]:
    """Both loaders parse the text before they fill it in, and a lazy one is never filled in."""
    text = program.source.text
    if "{{" not in text or not (is_lazy or "$" in text):
        return {}
    try:
        raw = unfilled(program.source)
    except MalformedError as error:
        return {Quirk.BARE_ENVIRONMENT: error.span or program.source.line(1)}
    for part in (part for code in raw.body for part in ast.walk(code)):
        match part:
            case ast.Set([ast.Set([inner])]) if is_lazy or isinstance(inner, ast.Constant):
                return {Quirk.LAZY_PLACEHOLDER if is_lazy else Quirk.ENVIRONMENT: raw.span(part)}
    return {}
