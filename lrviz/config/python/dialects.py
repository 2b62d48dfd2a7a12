"""What only one of the two loaders accepts in a config's text.

mmcv runs a config as plain Python. MMEngine (0.10.7, `Config.fromfile`) has two dialects that do
not mix: the one with `_base_`, and a lazy one, in which an import only stands for its name. It
takes a file for lazy if `with` or a third-party import comes before any `_base_`.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache

from lrviz.config.python.program import Program, unfilled
from lrviz.config.tree import Quirk
from lrviz.errors import MalformedError
from lrviz.source import Span

MMENGINE_ONLY = (Quirk.LIVE_BASE, Quirk.READ_BASE, Quirk.PACKAGE_BASE, Quirk.ENVIRONMENT)
MMCV_ONLY = (
    Quirk.COMPUTED_BASE,
    Quirk.IMPORT_ABOVE_BASE,
    Quirk.LAZY_BASE,
    Quirk.LAZY_CALL,
    Quirk.LAZY_IMPORT,
    Quirk.LAZY_PLACEHOLDER,
    Quirk.OPEN_FILE,
    Quirk.WITH,
)
_RESERVED = ("filename", "text", "pretty_text")
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


class Role(Enum):
    """How a file comes to be read. A base must be of its child's dialect."""

    CONFIG = auto()
    LISTED_BASE = auto()
    IMPORTED_BASE = auto()


def is_base_list(code: ast.AST) -> bool:
    return isinstance(code, ast.Assign) and getattr(code.targets[0], "id", "") == "_base_"


def is_read_base(code: ast.AST) -> bool:
    match code:
        case ast.With([ast.withitem(ast.Call(ast.Name("read_base")))]):
            return True
    return False


@lru_cache(maxsize=256)
def dialect_quirks(program: Program, role: Role) -> dict[Quirk, Span]:
    body = program.body
    nested = (part for code in body if not isinstance(code, _SIMPLE) for part in ast.walk(code))
    sign = next(filter(_decides_dialect, (*body, *nested)), None)
    bases = next((code for code in body if is_base_list(code) or is_read_base(code)), None)
    lists_bases = bases is not None and is_base_list(bases)
    found: list[tuple[Quirk, ast.AST]] = []
    is_lazy = False
    if isinstance(sign, ast.With) and not is_read_base(sign):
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
        found += _lazy_quirks(body, bases)
    for code in body:
        match code:
            case ast.Assign([ast.Name(name) as target, *_]) if name in _RESERVED:
                found.append((Quirk.RESERVED_KEY, target))
    quirks = {quirk: program.span(code) for quirk, code in reversed(found)}
    return quirks | _placeholder_quirks(program, is_lazy=is_lazy)


def _decides_dialect(code: ast.AST) -> bool:
    return is_base_list(code) or isinstance(code, ast.With) or bool(_third_party_names(code))


def _third_party_names(code: ast.AST) -> list[str]:
    """The names that an import takes from outside the standard library."""
    match code:
        case ast.ImportFrom("mmengine", [ast.alias("Config")], 0):
            return []
        case ast.ImportFrom(module, aliases, level) if level or not _is_built_in(module or ""):
            return [alias.asname or alias.name for alias in aliases]
        case ast.Import(aliases):
            foreign = (alias for alias in aliases if not _is_built_in(alias.name))
            return [alias.asname or alias.name.partition(".")[0] for alias in foreign]
    return []


def _is_built_in(module: str) -> bool:
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return is_standard or module.startswith("mmengine.config")


def _plain_quirks(body: list[ast.stmt]) -> Iterator[tuple[Quirk, ast.AST]]:
    for code in body:
        if is_read_base(code):
            yield Quirk.MIXED_BASES, code
        elif isinstance(code, ast.ImportFrom) and code.level:
            yield Quirk.RELATIVE_IMPORT, code
    yield from ((Quirk.OPEN_FILE, name) for name in _open_files(body))
    match next(filter(is_base_list, body), None):
        case ast.Assign(_, ast.Tuple() as paths):
            yield Quirk.TUPLE_OF_BASES, paths
        case ast.Assign(_, paths):
            # MMEngine evaluates the list alone, before the lines above it have run.
            targets = (target for code in body for target in getattr(code, "targets", ()))
            own = {target.id for target in targets if isinstance(target, ast.Name)}
            used = (part for part in ast.walk(paths) if getattr(part, "id", "") in own)
            yield from ((Quirk.COMPUTED_BASE, name) for name in used)


def _open_files(body: list[ast.stmt]) -> Iterable[ast.Name]:
    """Every name becomes a key, and MMEngine cannot copy a file, even one that is closed."""
    files: dict[str, ast.Name] = {}
    for code in body:
        match code:
            case ast.Assign([ast.Name() as name], ast.Call(ast.Name("open"))):
                files[name.id] = name
            case ast.With([ast.withitem(ast.Call(ast.Name("open")), ast.Name() as name)]):
                files[name.id] = name
        for part in ast.walk(code) if files else ():
            match part:
                case ast.Name(held, ast.Store() | ast.Del()) if files.get(held) is not part:
                    files.pop(held, None)
    return (name for name in files.values() if not name.id.startswith("__"))


def _lazy_quirks(body: list[ast.stmt], bases: ast.stmt | None) -> Iterator[tuple[Quirk, ast.AST]]:
    stand_ins: set[str] = set()
    for code in body:
        stand_ins.update(_third_party_names(code))
        match code:
            case ast.With(_, imports) if code is bases:
                wrong = (part for part in imports if not _names_a_base(part))
                yield from ((Quirk.READ_BASE_BODY, part) for part in wrong)
            case ast.With(_, [first, *_]) if is_read_base(code):
                yield Quirk.READ_BASE_BODY, first
            case ast.Import([_, _, *_]) | ast.ImportFrom(_, [ast.alias("*")]):
                yield Quirk.LAZY_IMPORT, code
            case _ if stand_ins and isinstance(code, _SIMPLE):
                yield from ((Quirk.LAZY_CALL, use) for use in _computing_with(stand_ins, code))


def _names_a_base(code: ast.stmt) -> bool:
    if not (isinstance(code, ast.ImportFrom) and code.module):
        return False
    return bool(code.level) or "." in code.module


def _computing_with(names: set[str], code: ast.AST) -> Iterator[ast.AST]:
    """Where running `code` is sure to call one of the names, or to calculate with it."""
    operands: list[ast.expr] = []
    match code:
        case ast.Constant() | ast.Lambda() | ast.IfExp() | ast.BoolOp():
            return
        case ast.Call(operand) | ast.UnaryOp(ast.USub(), operand):
            operands = [operand]
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.Mod):
            operands = [left, right]
    for operand in operands:
        while isinstance(operand, ast.Attribute):
            operand = operand.value
        if getattr(operand, "id", "") in names:
            yield code
    for inner in ast.iter_child_nodes(code):
        yield from _computing_with(names, inner)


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
