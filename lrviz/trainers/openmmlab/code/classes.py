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

Body = tuple[ast.stmt, ...]


class CheckoutClass(NamedTuple):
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

    summary: CheckoutClass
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
    sets_rate = any(_list_effects(body).sets_rate for body in bodies.values())
    summary = CheckoutClass(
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


class _Effects(NamedTuple):
    sets_rate: bool
    stored: set[str]  # the last names of its assignments' targets
    called: set[tuple[str, str]]  # each method that it calls, after the last name of its owner


@remembered
def _list_effects(body: Body) -> _Effects:
    """Walk a method once, however many classes inherit it."""
    sets_rate = False
    stored = set()
    called = set()
    for node in nodes_in(body):
        if type(node) is ast.Call and type(node.func) is ast.Attribute:
            owner, name = node.func.value, node.func.attr
            called.add((name_of(getattr(owner, "func", owner)), name))
            updated = (keyword.arg for keyword in node.keywords if name == "update")
            sets_rate |= name.endswith("_set_lr") or any(key in _GROUP_KEYS for key in updated)
        elif type(getattr(node, "ctx", None)) is ast.Store:
            stored.add(name_of(node))
            sets_rate |= getattr(getattr(node, "slice", None), "value", None) in _GROUP_KEYS
    return _Effects(sets_rate, stored, called)


def _hands_over(method: str, body: Body, lineage: Collection[str]) -> bool:
    """Tell whether a method calls the one that it overrides."""
    return any((owner, method) in _list_effects(body).called for owner in ("super", *lineage))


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
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
    return is_stored and name_of(node).lstrip("_") in _EXTENTS


def _changes_samples(bodies: Mapping[str, Body]) -> bool:
    stored = _list_effects(bodies.get("__init__", ())).stored
    sets_count = any(name.endswith("samples") for name in stored)
    return sets_count or "__len__" in bodies or "__iter__" in bodies


def _ignores_image_shape(bodies: Mapping[str, Body]) -> bool:
    setters = [body for body in bodies.values() if "flag" in _list_effects(body).stored]
    if "_set_group_flag" in bodies:
        setters = [bodies["_set_group_flag"]]
    return bool(setters) and not any("width" in list_names(nodes_in(body)) for body in setters)


def _without_docstring(method: ast.FunctionDef) -> Body:
    return tuple(method.body[1:] if ast.get_docstring(method, clean=False) else method.body)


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
