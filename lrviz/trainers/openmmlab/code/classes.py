"""The classes that a checkout defines, and what each does to the schedule."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from lrviz.trainers.openmmlab.code.runner_setup import list_names
from lrviz.trainers.openmmlab.code.sources import list_sources
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.syntax import get_last_name, nodes_in, parse_statements

_CLASS = re.compile(r"\nclass (\w+)")  # only picks the file to parse
_GROUP_KEYS = ("initial_lr", "lr", "momentum", "betas")
_RUN_LENGTHS = ("max_iters", "max_epochs")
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
    """Find a class in a checkout by its name. Return None if it is not defined there.

    Classes in `stock` count as a library's, even in a checkout of that library.
    """
    return _read_definition(checkout, name, frozenset(stock))


@remember
def _read_definition(checkout: Checkout, name: str, stock: frozenset[str]) -> Definition | None:
    """Read a class together with its ancestors in the checkout. None if it is not defined there.

    The classes in `stock` are not read.
    """
    lineage, nodes = _trace_ancestors(checkout, name, stock)
    if not nodes:
        return None
    # The farthest ancestor comes first, so that an override replaces what it overrides.
    members = [statement for node in reversed(nodes.values()) for statement in node.body]
    methods = [member for member in members if isinstance(member, ast.FunctionDef)]
    bodies = {method.name: _drop_docstring(method) for method in methods}
    sets_rate = any(_list_effects(body).sets_rate for body in bodies.values())
    summary = CheckoutClass(
        file=_map_class_files(checkout)[name],
        base=next((ancestor for ancestor in lineage if ancestor not in nodes), ""),
        lineage=tuple(lineage),
        methods=tuple(bodies),
        replaced_methods=frozenset(
            method
            for method, body in bodies.items()
            if not _calls_overridden(method, body, lineage)
        ),
        arguments=tuple(_list_init_arguments(methods)),
        constants=dict(_list_constants(members)),
        sets_rate=sets_rate,
        changes_loop=sets_rate or _changes_loop(bodies, lineage),
        changes_samples=_changes_samples(bodies),
        ignores_image_shape=_ignores_image_shape(bodies),
    )
    return Definition(summary, bodies)


class _Ancestry(NamedTuple):
    """A class and its ancestors, nearest first."""

    names: list[str]
    nodes: dict[str, ast.ClassDef]  # of those that the checkout defines


def _trace_ancestors(checkout: Checkout, name: str, stock: Collection[str]) -> _Ancestry:
    """Follow a class's bases through the checkout, depth first. Stop at those in `stock`."""
    files = _map_class_files(checkout)
    ancestry = _Ancestry(names=[], nodes={})
    pending = [name]
    while pending:
        class_name = pending.pop()
        if class_name in ancestry.names:
            continue
        ancestry.names.append(class_name)
        if class_name not in files or class_name in stock:
            continue
        for node in parse_statements(checkout, files[class_name]):
            if isinstance(node, ast.ClassDef) and node.name == class_name:
                ancestry.nodes[class_name] = node
                pending += (ast.unparse(base).rpartition(".")[2] for base in reversed(node.bases))
    return ancestry


def _list_init_arguments(methods: Sequence[ast.FunctionDef]) -> Iterator[str]:
    """Yield the names of the parameters of each __init__ among the methods, without `self`."""
    for method in methods:
        if method.name == "__init__":
            for parameter in (*method.args.args[1:], *method.args.kwonlyargs):
                yield parameter.arg


@remember
def _map_class_files(checkout: Checkout) -> dict[str, str]:
    """Map the name of each top-level class to its file. Of several such files, the first counts."""
    files: dict[str, str] = {}
    for file in list_sources(checkout):
        for class_name in _CLASS.findall(f"\n{checkout.text(file)}"):
            files.setdefault(class_name, file)
    return files


class _MethodEffects(NamedTuple):
    sets_rate: bool
    stored: set[str]  # the last names of its assignments' targets
    called: set[tuple[str, str]]  # each method that it calls, after the last name of its owner


@remember
def _list_effects(body: Body) -> _MethodEffects:
    """Find what a method's body assigns and calls, and whether it sets a rate or a momentum.

    The result is cached, so a method is walked once however many classes inherit it.
    """
    sets_rate = False
    stored = set()
    called = set()
    for node in nodes_in(body):
        if type(node) is ast.Call and type(node.func) is ast.Attribute:
            owner = node.func.value
            method = node.func.attr
            if type(owner) is ast.Call:  # super().method()
                owner = owner.func
            called.add((get_last_name(owner), method))
            if method == "update":  # group.update(lr=…)
                sets_rate |= any(keyword.arg in _GROUP_KEYS for keyword in node.keywords)
            sets_rate |= method.endswith("_set_lr")
        elif type(getattr(node, "ctx", None)) is ast.Store:
            stored.add(get_last_name(node))
            if type(node) is ast.Subscript and type(node.slice) is ast.Constant:  # group["lr"] = …
                sets_rate |= node.slice.value in _GROUP_KEYS
    return _MethodEffects(sets_rate, stored, called)


def _calls_overridden(method: str, body: Body, lineage: Collection[str]) -> bool:
    """Tell whether a method calls the one that it overrides, by super() or an ancestor's name."""
    return any((owner, method) in _list_effects(body).called for owner in ("super", *lineage))


def _changes_loop(bodies: Mapping[str, Body], lineage: Collection[str]) -> bool:
    """Tell whether a loop of MMEngine with these methods may step otherwise than its base.

    Its own run_iter is harmless if it calls the base's, or calls the hooks after_train_iter once.
    """
    step = bodies.get("run_iter")
    if step is not None and not _calls_overridden("run_iter", step, lineage):
        constants = (node.value for node in nodes_in(step) if isinstance(node, ast.Constant))
        if list(constants).count("after_train_iter") != 1:
            return True
    resizes = any(map(_resizes_run, nodes_in(bodies.get("__init__", ()))))
    return resizes or not _LOOP_STEPS.isdisjoint(bodies)


def _resizes_run(node: ast.AST) -> bool:
    """Tell whether a node in a loop's __init__ may give the run another length.

    That is so if it sets max_iters or max_epochs, passes another value for one, or calls len().
    """
    if isinstance(node, ast.keyword):
        return node.arg in _RUN_LENGTHS and get_last_name(node.value) != node.arg
    if isinstance(node, ast.Call):
        return get_last_name(node.func) == "len"
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
    return is_stored and get_last_name(node).lstrip("_") in _RUN_LENGTHS


def _changes_samples(bodies: Mapping[str, Body]) -> bool:
    """Tell whether a sampler with these methods may yield another number of samples."""
    stored = _list_effects(bodies.get("__init__", ())).stored
    sets_count = any(name.endswith("samples") for name in stored)
    return sets_count or "__len__" in bodies or "__iter__" in bodies


def _ignores_image_shape(bodies: Mapping[str, Body]) -> bool:
    """Tell whether a dataset's methods set the sampler's `flag` without an image's width."""
    setters = [body for body in bodies.values() if "flag" in _list_effects(body).stored]
    if "_set_group_flag" in bodies:
        setters = [bodies["_set_group_flag"]]
    return bool(setters) and not any("width" in list_names(nodes_in(body)) for body in setters)


def _drop_docstring(method: ast.FunctionDef) -> Body:
    return tuple(method.body[1:] if ast.get_docstring(method, clean=False) else method.body)


def _list_constants(body: Sequence[ast.stmt]) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each assignment in a class's body.

    The value is None if only running the code would give it.
    """
    for statement in body:
        if isinstance(statement, ast.Assign):
            value = None
            with suppress(ValueError, TypeError):
                value = _evaluate_literal(statement.value)
            yield ast.unparse(statement.targets[0]), value


def _evaluate_literal(node: ast.expr) -> Any:
    """Evaluate a literal, or a `dict(…)` call of literals. Raise ValueError for other code."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
        return {keyword.arg: _evaluate_literal(keyword.value) for keyword in node.keywords}
    return ast.literal_eval(node)
