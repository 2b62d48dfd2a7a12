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
from lrviz.config.python.dialects import Role, detect_dialect, is_read_base
from lrviz.config.python.merging import Layer, Parent, evaluate_layer
from lrviz.config.python.program import Program, parse_config_program
from lrviz.config.python.refusals import (
    check_custom_imports,
    find_base_quirk,
    find_compiler_faults,
    find_reserved_keys,
)
from lrviz.config.python.scope import Overrides
from lrviz.config.python.statements import ConfigEvaluator
from lrviz.config.python.values import make_step_limit_error
from lrviz.config.tree import Document, MissingBase, Node, Quirk, UnknownValue
from lrviz.config.typos import make_nesting_error
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Source, Span
from lrviz.words import quote_value, shorten


class BaseName(NamedTuple):
    """A base as the config names it."""

    name: str
    span: Span
    path: str = ""  # from the config's folder or, with `package`, from that package's
    package: str = ""
    statement: ast.AST | None = None  # its import, under `read_base`
    quirk: Quirk | None = None  # what a loader would refuse in the name


class BaseNames(NamedTuple):
    """The bases that one file names."""

    bases: list[BaseName]
    steps: int = 0  # of evaluation, to find them


def read_python(source: Source, edits: Overrides = ()) -> Document:
    """Read a Python config with all its bases, without running any of it.

    `edits` replace the values of the config's own variables wherever it reads them.
    """
    loader = _Loader()
    if not source.text.strip():
        raise LrvizError(f"{source.name} is empty: it holds no keys")
    try:
        config = loader.load(source, Role.CONFIG, edits)
    except RecursionError:  # blocks and comprehensions, nested within their own limits
        raise make_nesting_error(Span(source, 0, 0)) from None
    layers = loader.layers.values()
    quirks = [quirk for layer in layers for quirk in layer.quirks.items()]
    faults = [fault for layer in layers for fault in layer.faults]
    if not faults:  # the evaluator says it better, where it has met the same error
        faults = [fault for program in loader.programs for fault in find_compiler_faults(program)]
    if not (config.is_lazy or config.missing):  # a lazy config's are never imported
        faults += check_custom_imports(config.keys)
    duplicates = [duplicate for layer in layers for duplicate in layer.duplicates]
    return Document(
        source=source,
        root=Node(config.keys, Span(source, 0, 0)),
        quirks=[*quirks, *loader.quirks.items(), *find_reserved_keys(config.keys)],
        duplicates=duplicates[: limits.FAULTS],
        bases=loader.sources[1:],
        faults=faults[: limits.FAULTS],
        missing=config.missing[: limits.BASE_FILES],
        settled=config.settled,
        names_read={name for layer in layers for name in layer.names_read},
    )


class _Loader:
    """Loads one config and its bases, each file once, and holds them to the limits together."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.programs: list[Program] = []  # one for each source
        self.layers: dict[str, Layer] = {}  # by real path, once all of a file's bases are read
        self.quirks: dict[Quirk, Span] = {}
        self.base_count = 0
        self.steps = 0

    def load(self, source: Source, role: Role, edits: Overrides = ()) -> Layer:
        """Load a file's bases, and evaluate the file over them. `edits` override its variables."""
        self.sources.append(source)
        if sum(len(loaded.text) for loaded in self.sources) > limits.PYTHON_CHARACTERS:
            raise LrvizError(
                f"{self.sources[0].name} with its bases is longer than the limit of "
                f"{limits.PYTHON_CHARACTERS:,} characters"
            )
        parsed = parse_config_program(source)
        self.programs.append(parsed)
        program, is_lazy, quirks = detect_dialect(parsed, role)
        self.quirks = quirks | self.quirks
        bases, steps = find_base_names(program)
        self._count_steps(steps, source)
        parents = tuple(self._load_parent(source, base) for base in bases)
        layer = evaluate_layer(program, parents, edits, is_lazy)
        self.layers[source.real_path] = layer
        self._count_steps(layer.steps, source)
        return layer

    def _count_steps(self, steps: int, source: Source) -> None:
        """Add a file's steps of evaluation to the total, and raise LrvizError past the limit."""
        self.steps += steps
        if self.steps > limits.PYTHON_STEPS:
            raise make_step_limit_error(Span(source, 0, 0))

    def _load_parent(self, child: Source, base: BaseName) -> Parent:
        """Find and load a base that the file `child` names. A missing one gives an empty layer."""
        self.base_count += 1
        if self.base_count > limits.BASE_FILES:
            message = f"the config has more than the limit of {limits.BASE_FILES} bases"
            raise LrvizError(message, span=base.span)
        if base.quirk:
            self.quirks.setdefault(base.quirk, base.span)
        if "::" in base.name:
            self.quirks.setdefault(Quirk.PACKAGE_BASE, base.span)
        path = next(filter(os.path.isfile, _list_candidate_paths(child, base)), None)
        if path is None or not path.endswith(".py"):
            name = base.name if base.package else base.path or base.name
            layer = Layer(missing=[MissingBase(name, base.span, _explain_missing_base(base, path))])
        else:
            layer = self._load_base(read_source(path), base)
        return Parent(layer, base.span, base.statement)

    def _load_base(self, source: Source, base: BaseName) -> Layer:
        """Load the file that was found for a base, at most once. Refuse a circle of bases."""
        if source.real_path in self.layers:
            return self.layers[source.real_path]
        if any(source.real_path == other.real_path for other in self.sources):
            message = f"the base {quote_value(base.name)} is this file, or builds on it"
            raise MalformedError(message, "a config cannot be its own base", base.span)
        return self.load(source, Role.IMPORTED_BASE if base.statement else Role.LISTED_BASE)


def _explain_missing_base(base: BaseName, path: str | None) -> str:
    """Complete "the base NAME …" with why it is not read. `path` is its file, if one was found."""
    if path:
        return "is not a Python file, and lrviz reads no other base"
    if base.package:
        return f"is not in a checkout or an installed copy of {base.package} that lrviz can find"
    return "cannot be found" if base.path else "has a name that only running the config would give"


def _list_candidate_paths(child: Source, base: BaseName) -> Iterator[str]:
    """Yield the paths at which a base of the file `child` may lie, the most likely first."""
    if base.package:
        for folder in _list_package_folders(child):
            package = os.path.join(folder, base.package)
            if base.statement:
                yield os.path.normpath(os.path.join(package, base.path))
            elif os.path.isdir(package):  # installed, or a checkout with its configs beside it
                for configs in (os.path.join(package, ".mim"), folder):
                    yield os.path.normpath(os.path.join(configs, "configs", base.path))
    elif base.path:
        for name in (child.name, child.real_path):
            yield os.path.normpath(os.path.join(os.path.dirname(name), base.path))


def _list_package_folders(child: Source) -> Iterator[str]:
    """Yield where a package may lie: above the config, in the active environment, in lrviz's."""
    yield from map(str, Path(child.real_path or "config").absolute().parents)
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield from map(str, sorted(Path(prefix).glob("lib/python*/site-packages")))
    yield from sys.path


@lru_cache(maxsize=256)
def find_base_names(program: Program) -> BaseNames:
    """Find the bases that a file names in its first `_base_ = …` or `with read_base()`."""
    for index, code in enumerate(program.body):
        match code:
            case ast.Assign([ast.Name("_base_"), *_], value):
                _refuse_second_base_list(program, program.body[index + 1 :])
                interpreter = ConfigEvaluator(program)
                bases = list(_evaluate_base_list(interpreter, program.body[:index], value))
                return BaseNames(bases, interpreter.heap.steps)
            case ast.With(_, body) if is_read_base(code):
                imports = (part for part in body if isinstance(part, ast.ImportFrom))
                return BaseNames([_name_imported_base(program, part) for part in imports])
    return BaseNames([])


def _refuse_second_base_list(program: Program, below: list[ast.stmt]) -> None:
    """Raise LrvizError if a statement `below` the first `_base_ = …` sets or extends it."""
    for code in below:
        match code:
            case (
                ast.Assign([ast.Name("_base_") as name, *_])
                | ast.AugAssign(ast.Name("_base_") as name)
                | ast.Expr(ast.Call(ast.Attribute(ast.Name("_base_") as name, "append" | "extend")))
            ):
                message = "_base_ is set again: mmcv would take the last, and MMEngine the first"
                raise LrvizError(message, "keep one list of bases", program.span(name))


def _evaluate_base_list(
    interpreter: ConfigEvaluator, above: list[ast.stmt], code: ast.expr
) -> Iterator[BaseName]:
    """Yield the bases that the expression in `_base_ = code` names.

    The statements `above` it are followed first, if the expression uses a variable.
    """
    if any(isinstance(part, ast.Name) for part in ast.walk(code)):
        interpreter.run(above)
    node = interpreter.evaluate(code)
    node.value = interpreter.heap.current_value(node)
    items = node.value if isinstance(node.value, list) else [node]
    for item in items:
        if isinstance(item.value, UnknownValue):
            yield BaseName(shorten(item.span.text), item.span)
        elif not isinstance(item.value, str):
            raise MalformedError("_base_ must be a path or a list of paths", span=item.span)
        else:
            package, _, path = item.value.rpartition("::")
            quirk = find_base_quirk(item.value, item.span.text)
            yield BaseName(item.value, item.span, path=path, package=package, quirk=quirk)


def _name_imported_base(program: Program, code: ast.ImportFrom) -> BaseName:
    """Turn an import under `read_base` into a base: `from ..a.b import *` names ../a/b.py."""
    module = code.module or ""
    names = module.split(".")
    package = "" if code.level else names.pop(0)
    folders_up = [".."] * (code.level - 1)
    return BaseName(
        name="." * code.level + module,
        span=program.span(code),
        path="/".join([*folders_up, *names]) + ".py",
        package=package,
        statement=code,
    )
