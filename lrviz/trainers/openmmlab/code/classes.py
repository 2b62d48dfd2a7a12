"""The classes that a checkout defines, and what each does to the schedule."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from lrviz.trainers.openmmlab.code.sources import list_sources
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import statements

_CLASS = re.compile(r"\nclass (\w+)")
_SETS_RATE = re.compile(r"\['(initial_lr|lr|momentum|betas)'\] [-+*/]?= |_set_lr\(")
_LOOP_STEPS = {"run", "run_epoch", "max_iters", "max_epochs"}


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
    bodies: Mapping[str, str]  # the code of each method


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
    sets_rate = any(map(_SETS_RATE.search, bodies.values()))
    summary = Class(
        file=homes[name],
        base=next((each for each in lineage if each not in own), ""),
        lineage=tuple(lineage),
        methods=tuple(bodies),
        replaced_methods=frozenset(each for each in bodies if f").{each}(" not in bodies[each]),
        arguments=tuple(each.arg for args in inits for each in (*args.args[1:], *args.kwonlyargs)),
        constants=dict(_constants(body)),
        sets_rate=sets_rate,
        changes_loop=sets_rate or _changes_loop(bodies),
        changes_samples=_changes_samples(bodies),
        ignores_image_shape=_ignores_image_shape(bodies),
    )
    return Definition(summary, bodies)


@remembered
def _homes(checkout: Checkout) -> dict[str, str]:
    """The file of each class."""
    files = reversed(list_sources(checkout))
    return {found: name for name in files for found in _CLASS.findall(f"\n{checkout.text(name)}")}


def _changes_loop(bodies: Mapping[str, str]) -> bool:
    """Tell whether a loop steps in its own way. Its run_iter may differ if it calls the hooks."""
    step = bodies.get("run_iter", "super()")
    calls_hooks = "super()" in step or step.count("'after_train_iter'") == 1
    start = bodies.get("__init__", "")
    resizes = re.search(r"_max_(iters|epochs) |max_(iters|epochs)=(?!max_\1\b)|len\(", start)
    return bool(resizes or not calls_hooks or bodies.keys() & _LOOP_STEPS)


def _changes_samples(bodies: Mapping[str, str]) -> bool:
    names_and_init = " ".join((*bodies, bodies.get("__init__", "")))
    return bool(re.search("__len|__iter|samples =", names_and_init))


def _ignores_image_shape(bodies: Mapping[str, str]) -> bool:
    if "_set_group_flag" in bodies:
        return "width" not in bodies["_set_group_flag"]
    setters = [text for text in bodies.values() if "self.flag = " in text]
    return bool(setters) and not any("width" in text for text in setters)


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
