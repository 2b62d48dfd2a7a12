"""The code around a Python config: which library it is, and what it defines or edits."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config.folders import BULK, files_under
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.folders import folders_above
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import statements

_SCRIPTS = ("tools/train.py", "train.py")
_IMPORT = re.compile(r"^ *(?:from|import) (mm[a-z3]+|det3d)\b", re.MULTILINE)
# A script imports its own library and those below it: MMRotate's imports mmdet too.
_GENERAL = ("mmseg", "mmdet", "mmcv", "mmengine")
# What the stock scripts do on request, or to make an older config's keys into today's.
_STOCK_CONDITION = re.compile(
    r"\bargs\.(?!launcher)|'runner'( not in|\) is None)|imgs_per_gpu|!= base_batch_size"
)
_MARKS, _NO_CODE = ("*.py", "*/*.py", "*/*/__init__.py"), {*BULK, "configs", "tests", "work_dirs"}
_SETUP = re.compile(r"apis/\w*train\w*\.py")
_CLASS = re.compile(r"\nclass (\w+)")
_SETS_RATE = re.compile(r"\['(initial_lr|lr|momentum|betas)'\] [-+*/]?= |_set_lr\(")


class Class(NamedTuple):
    """A class that the checkout defines, with what it inherits from the checkout's others."""

    file: str
    base: str  # its nearest ancestor from elsewhere
    lineage: tuple[str, ...]  # itself and its ancestors, nearest first
    methods: Mapping[str, str]  # the code of each
    arguments: tuple[str, ...]  # of __init__
    constants: Mapping[str, Any]

    @property
    def sets_rate(self) -> bool:
        return any(map(_SETS_RATE.search, self.methods.values()))


def find_code(config: Path | None) -> Code | None:
    """That of the nearest folder above the config which has a train script of this family."""
    return next(filter(None, (_code(checkout_at(at)) for at in folders_above(config))), None)


@remembered
def _code(checkout: Checkout) -> Code | None:
    scripts = (name for name in _SCRIPTS if _IMPORT.search(checkout.text(name)))
    return next((Code(checkout, name) for name in scripts), None)


class Code:
    def __init__(self, checkout: Checkout, script_name: str):
        self.checkout, self.script_name = checkout, script_name
        self.script = checkout.text(script_name)

    @cached_property
    def library(self) -> str:
        imported: list[str] = _IMPORT.findall(self.script)
        special = [name for name in imported if name not in _GENERAL]
        return next(iter(special or [name for name in _GENERAL[:2] if name in imported]), "")

    @cached_property
    def setup(self) -> str:
        """The code that sets the runner up, unless the script leaves that to a library."""
        return "".join(map(self.checkout.text, self._setup_files))

    @cached_property
    def _setup_files(self) -> list[str]:
        return [self.script_name, *filter(_SETUP.search, _sources(self.checkout))]

    def edits_of(self, keys: Collection[str]) -> list[tuple[str, str]]:
        """Each of these keys, or key inside them, that the training code sets, and the file."""
        inside = tuple(f"{key}." for key in keys)
        return [(key, file) for key, file in self._edits if f"{key}.".startswith(inside)]

    @cached_property
    def _edits(self) -> list[tuple[str, str]]:
        files = self._setup_files
        return [(key, name) for name in files for key in _assigned(statements(self.checkout, name))]

    def defines(self, name: str, stock: Collection[str] = ()) -> Class | None:
        """The classes in `stock` count as a library's, also in a checkout of that library."""
        return _class(self.checkout, name, frozenset(stock))


@remembered
def _sources(checkout: Checkout) -> list[str]:
    """The files of its packages. Its other folders can hold millions of images."""
    root = checkout.root
    tops = (top for top in sorted(root.glob("[!.]*")) if top.name not in _NO_CODE)
    packages = (top for top in tops if any(any(top.glob(mark)) for mark in _MARKS))
    files = (path for top in packages for path in files_under(top, (".py",), _NO_CODE))
    return [path.relative_to(root).as_posix() for path in (*files, *sorted(root.glob("*.py")))]


@remembered
def _homes(checkout: Checkout) -> dict[str, str]:
    """The file of each class."""
    files = reversed(_sources(checkout))
    return {found: name for name in files for found in _CLASS.findall(f"\n{checkout.text(name)}")}


@remembered
def _class(checkout: Checkout, name: str, stock: frozenset[str]) -> Class | None:
    homes, lineage, own, pending = _homes(checkout), list[str](), dict[str, ast.ClassDef](), [name]
    while pending:
        each = pending.pop()
        if each in lineage:
            continue
        lineage.append(each)
        for node in (
            statements(checkout, homes[each]) if each in homes and each not in stock else ()
        ):
            if isinstance(node, ast.ClassDef) and node.name == each:
                own[each] = node
                pending += (ast.unparse(base).rpartition(".")[2] for base in reversed(node.bases))
    if not own:
        return None
    body = [statement for node in reversed(own.values()) for statement in node.body]
    methods = [statement for statement in body if isinstance(statement, ast.FunctionDef)]
    inits = (method.args for method in methods if method.name == "__init__")
    return Class(
        homes[name],
        next((each for each in lineage if each not in own), ""),
        tuple(lineage),
        {method.name: _without_docstring(method) for method in methods},
        tuple(each.arg for args in inits for each in (*args.args[1:], *args.kwonlyargs)),
        dict(_constants(body)),
    )


def _without_docstring(method: ast.FunctionDef) -> str:
    return "\n".join(
        map(ast.unparse, method.body[1:] if ast.get_docstring(method) else method.body)
    )


def _constants(body: Sequence[ast.stmt]) -> Iterator[tuple[str, Any]]:
    """One that only running the code would give is None."""
    for statement in body:
        if isinstance(statement, ast.Assign):
            value = None
            with suppress(ValueError, TypeError):
                value = _literal(statement.value)
            yield ast.unparse(statement.targets[0]), value


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
        return {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
    return ast.literal_eval(node)


def _assigned(body: Iterable[ast.AST]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if target.startswith(("cfg.", "cfg[")) and ast.unparse(node.value) != "None":
                yield ".".join(re.findall(r"\w+", target)[1:])
        elif isinstance(node, ast.If) and _STOCK_CONDITION.search(ast.unparse(node.test)):
            yield from _assigned(node.orelse)
        elif isinstance(node, ast.stmt):
            yield from _assigned(ast.iter_child_nodes(node))
