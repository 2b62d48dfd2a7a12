"""Finds a config's bases, and gathers all its files into one document."""

import ast
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lrviz import limits
from lrviz.config.files import read_source
from lrviz.config.python.dialects import Role, dialect_of, is_read_base
from lrviz.config.python.merging import Layer, Parent, layer_of
from lrviz.config.python.program import Program, program_of
from lrviz.config.python.refusals import (
    compiler_faults,
    custom_imports_faults,
    quirk_of_base,
    reserved_keys,
)
from lrviz.config.python.scope import Overrides
from lrviz.config.python.statements import Interpreter
from lrviz.config.python.values import too_much_work
from lrviz.config.tree import Document, MissingBase, Node, Quirk, UnknownValue
from lrviz.config.typos import too_deep
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Source, Span
from lrviz.words import quote_value, shorten


class BaseName(NamedTuple):
    """A base as the config names it."""

    name: str
    span: Span
    path: str = ""  # from the config's folder or, with `package`, from that package's
    package: str = ""
    statement: ast.AST | None = None
    quirk: Quirk | None = None


def read_python(source: Source, edits: Overrides = ()) -> Document:
    loader = _Loader()
    if not source.text.strip():
        raise LrvizError(f"{source.name} is empty: it holds no keys")
    try:
        top = loader.load(source, Role.CONFIG, edits)
    except RecursionError:  # blocks and comprehensions, nested within their own limits
        raise too_deep(Span(source, 0, 0)) from None
    layers = loader.layers.values()
    quirks = [quirk for layer in layers for quirk in layer.quirks.items()]
    faults = [fault for layer in layers for fault in layer.faults]
    # The evaluator says it better, where it has met the same error.
    faults = faults or [fault for program in loader.programs for fault in compiler_faults(program)]
    if not (top.is_lazy or top.missing):  # a lazy config's are never imported
        faults += custom_imports_faults(top.keys)
    return Document(
        source,
        Node(top.keys, Span(source, 0, 0)),
        [*quirks, *loader.quirks.items(), *reserved_keys(top.keys)],
        [duplicate for layer in layers for duplicate in layer.duplicates][: limits.FAULTS],
        loader.sources[1:],
        faults[: limits.FAULTS],
        top.missing[: limits.BASE_FILES],
        top.settled,
        {name for layer in layers for name in layer.names_read},
    )


class _Loader:
    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.programs: list[Program] = []  # one for each source
        self.layers: dict[str, Layer] = {}  # by real path, once all of a file's bases are read
        self.quirks: dict[Quirk, Span] = {}
        self.requests = 0
        self.steps = 0

    def load(self, source: Source, role: Role, edits: Overrides = ()) -> Layer:
        self.sources.append(source)
        if sum(len(each.text) for each in self.sources) > limits.PYTHON_CHARACTERS:
            raise LrvizError(
                f"{self.sources[0].name} with its bases is longer than the limit of "
                f"{limits.PYTHON_CHARACTERS:,} characters"
            )
        parsed = program_of(source)
        self.programs.append(parsed)
        program, is_lazy, quirks = dialect_of(parsed, role)
        self.quirks = quirks | self.quirks
        requests, steps = bases_named(program)
        self._count(steps, source)
        parents = tuple(self._parent(source, request) for request in requests)
        layer = self.layers[source.real_path] = layer_of(program, parents, edits, is_lazy)
        self._count(layer.steps, source)
        return layer

    def _count(self, steps: int, source: Source) -> None:
        self.steps += steps
        if self.steps > limits.PYTHON_STEPS:
            raise too_much_work(Span(source, 0, 0))

    def _parent(self, child: Source, request: BaseName) -> Parent:
        self.requests += 1
        if self.requests > limits.BASE_FILES:
            message = f"the config has more than the limit of {limits.BASE_FILES} bases"
            raise LrvizError(message, span=request.span)
        if request.quirk:
            self.quirks.setdefault(request.quirk, request.span)
        if "::" in request.name:
            self.quirks.setdefault(Quirk.PACKAGE_BASE, request.span)
        path = next(filter(os.path.isfile, _candidates(child, request)), None)
        if path is None or not path.endswith(".py"):
            name = request.name if request.package else request.path or request.name
            layer = Layer(missing=[MissingBase(name, request.span, _why(request, path))])
        else:
            layer = self._base(read_source(path), request)
        return Parent(layer, request.span, request.statement)

    def _base(self, source: Source, request: BaseName) -> Layer:
        if source.real_path in self.layers:
            return self.layers[source.real_path]
        if any(source.real_path == other.real_path for other in self.sources):
            message = f"the base {quote_value(request.name)} is this file, or builds on it"
            raise MalformedError(message, "a config cannot be its own base", request.span)
        return self.load(source, Role.IMPORTED_BASE if request.statement else Role.LISTED_BASE)


def _why(request: BaseName, path: str | None) -> str:
    if path:
        return "is not a Python file, and lrviz reads no other base"
    if request.package:
        return f"is not in a checkout or an installed copy of {request.package} that lrviz can find"
    return "cannot be found" if request.path else "is named by code that lrviz does not run"


def _candidates(child: Source, request: BaseName) -> Iterator[str]:
    if request.package:
        for folder in _package_homes(child):
            package = os.path.join(folder, request.package)
            if request.statement:
                yield os.path.normpath(os.path.join(package, request.path))
            elif os.path.isdir(package):  # installed, or a checkout with its configs beside it
                for configs in (os.path.join(package, ".mim"), folder):
                    yield os.path.normpath(os.path.join(configs, "configs", request.path))
    elif request.path:
        for name in (child.name, child.real_path):
            yield os.path.normpath(os.path.join(os.path.dirname(name), request.path))


def _package_homes(child: Source) -> Iterator[str]:
    """The folders above the config, then the active environment's, then lrviz's own."""
    yield from map(str, Path(child.real_path or "config").absolute().parents)
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield from map(str, sorted(Path(prefix).glob("lib/python*/site-packages")))
    yield from sys.path


@lru_cache(maxsize=256)
def bases_named(program: Program) -> tuple[list[BaseName], int]:
    """A file's bases, and the steps that it took to find them."""
    for index, code in enumerate(program.body):
        match code:
            case ast.Assign([ast.Name("_base_"), *_], value):
                _check_only_list(program, program.body[index + 1 :])
                interpreter = Interpreter(program)
                requests = list(_listed(interpreter, program.body[:index], value))
                return requests, interpreter.heap.steps
            case ast.With(_, body) if is_read_base(code):
                imports = (part for part in body if isinstance(part, ast.ImportFrom))
                return [_module(program, part) for part in imports], 0
    return [], 0


def _check_only_list(program: Program, below: list[ast.stmt]) -> None:
    for code in below:
        match code:
            case (
                ast.Assign([ast.Name("_base_") as name, *_])
                | ast.AugAssign(ast.Name("_base_") as name)
                | ast.Expr(ast.Call(ast.Attribute(ast.Name("_base_") as name, "append" | "extend")))
            ):
                message = "_base_ is set again: mmcv would take the last, and MMEngine the first"
                raise LrvizError(message, "keep one list of bases", program.span(name))


def _listed(interpreter: Interpreter, above: list[ast.stmt], code: ast.expr) -> Iterator[BaseName]:
    if any(isinstance(part, ast.Name) for part in ast.walk(code)):
        interpreter.run(above)
    node = interpreter.evaluate(code)
    node.value = interpreter.heap.value(node)
    for item in node.value if isinstance(node.value, list) else [node]:
        if isinstance(item.value, UnknownValue):
            yield BaseName(shorten(item.span.text), item.span)
        elif not isinstance(item.value, str):
            raise MalformedError("_base_ must be a path or a list of paths", span=item.span)
        else:
            package, _, path = item.value.rpartition("::")
            quirk = quirk_of_base(item.value, item.span.text)
            yield BaseName(item.value, item.span, path, package, quirk=quirk)


def _module(program: Program, code: ast.ImportFrom) -> BaseName:
    names = (code.module or "").split(".")
    package = "" if code.level else names.pop(0)
    path = "/".join([*[".."] * (code.level - 1), *names]) + ".py"
    return BaseName("." * code.level + (code.module or ""), program.span(code), path, package, code)
