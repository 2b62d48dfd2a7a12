"""The classes that a checkout defines, and what each does to the schedule."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from lrviz.trainers.openmmlab.code.runner_setup import list_names, name_of
from lrviz.trainers.openmmlab.code.sources import list_sources
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import nodes_in, statements

_CLASS = re.compile(r"\nclass (\w+)")  # only picks the file to parse
_GROUP_KEYS = ("initial_lr", "lr", "momentum", "betas")
_EXTENTS = ("max_iters", "max_epochs")
_LOOP_STEPS = {"run", "run_epoch", "max_iters", "max_epochs"}

Body = Sequence[ast.stmt]


class Class(NamedTuple):
    """A class that the checkout defines, with what it inherits from the checkout's others."""

    file: str
    base: str  # its nearest ancestor from elsewhere
    lineage: tuple[str, ...]  # itself and its ancestors, nearest first
    methods: tuple[str, ...]  # their names
    replaced_methods: frozenset[str]  # those that never call the method that they override
    arguments: tuple[str, ...]  # of __init__
    constants: Mapping[str, Any]
    sets_rate: bool  # or the momentum
    changes_loop: bool  # as a loop of MMEngine, it may step in another way than its base
    changes_samples: bool  # as a sampler, it may yield another number of samples than its base
    ignores_image_shape: bool  # as a dataset, it does not group its images by their width


class Definition(NamedTuple):
    """A class together with its code. It is for the modules of this folder only."""

    summary: Class
    bodies: Mapping[str, Body]  # of each method


def find_definition(
    checkout: Checkout, name: str, stock: Collection[str] = ()
) -> Definition | None:
    """Find a class. Those in `stock` count as a library's, also in a checkout of that library."""
    return _read_definition(checkout, name, frozenset(stock))


@remembered
def _read_definition(checkout: Checkout, name: str, stock: frozenset[str]) -> Definition | None:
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
    bodies = {method.name: _without_docstring(method) for method in methods}
    sets_rate = any(_sets_rate(node) for each in bodies.values() for node in nodes_in(each))
    summary = Class(
        file=homes[name],
        base=next((each for each in lineage if each not in own), ""),
        lineage=tuple(lineage),
        methods=tuple(bodies),
        replaced_methods=frozenset(
            each for each in bodies if not _hands_over(each, bodies[each], lineage)
        ),
        arguments=tuple(each.arg for args in inits for each in (*args.args[1:], *args.kwonlyargs)),
        constants=dict(_constants(body)),
        sets_rate=sets_rate,
        changes_loop=sets_rate or _changes_loop(bodies, lineage),
        changes_samples=_changes_samples(bodies),
        ignores_image_shape=_ignores_image_shape(bodies),
    )
    return Definition(summary, bodies)


@remembered
def _homes(checkout: Checkout) -> dict[str, str]:
    """The file of each class."""
    files = reversed(list_sources(checkout))
    return {found: name for name in files for found in _CLASS.findall(f"\n{checkout.text(name)}")}


def _sets_rate(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(slice=ast.Constant(key), ctx=ast.Store()):
            return key in _GROUP_KEYS
        case ast.Call(ast.Attribute(attr="update"), keywords=keywords):
            return any(keyword.arg in _GROUP_KEYS for keyword in keywords)
    return isinstance(node, ast.Call) and name_of(node.func).endswith("_set_lr")


def _hands_over(method: str, body: Body, lineage: Collection[str]) -> bool:
    """Tell whether a method calls the one that it overrides."""
    for node in nodes_in(body):
        match node:
            case ast.Call(ast.Attribute(owner, name)) if name == method:
                is_super = isinstance(owner, ast.Call) and name_of(owner.func) == "super"
                if is_super or name_of(owner) in lineage:
                    return True
    return False


def _changes_loop(bodies: Mapping[str, Body], lineage: Collection[str]) -> bool:
    """Tell whether a loop steps in its own way. Its run_iter may differ if it calls the hooks."""
    step = bodies.get("run_iter")
    if step is not None and not _hands_over("run_iter", step, lineage):
        constants = (node.value for node in nodes_in(step) if isinstance(node, ast.Constant))
        if list(constants).count("after_train_iter") != 1:
            return True
    resizes = any(map(_resizes_run, nodes_in(bodies.get("__init__", ()))))
    return resizes or not _LOOP_STEPS.isdisjoint(bodies)


def _resizes_run(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword):
        return node.arg in _EXTENTS and name_of(node.value) != node.arg
    if isinstance(node, ast.Call):
        return name_of(node.func) == "len"
    return _name_stored(node).lstrip("_") in _EXTENTS


def _changes_samples(bodies: Mapping[str, Body]) -> bool:
    stored = map(_name_stored, nodes_in(bodies.get("__init__", ())))
    sets_count = any(name.endswith("samples") for name in stored)
    return sets_count or "__len__" in bodies or "__iter__" in bodies


def _ignores_image_shape(bodies: Mapping[str, Body]) -> bool:
    setters = [body for body in bodies.values() if "flag" in map(_name_stored, nodes_in(body))]
    if "_set_group_flag" in bodies:
        setters = [bodies["_set_group_flag"]]
    return bool(setters) and not any("width" in list_names(nodes_in(body)) for body in setters)


def _name_stored(node: ast.AST) -> str:
    """Give the last name of an assignment's target, or '' for any other node."""
    return name_of(node) if isinstance(getattr(node, "ctx", None), ast.Store) else ""


def _without_docstring(method: ast.FunctionDef) -> Body:
    return method.body[1:] if ast.get_docstring(method) else method.body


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
