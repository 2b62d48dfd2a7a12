"""What the __init__ of a checkout's dataset class hands to the class that finds the images."""

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lrviz.trainers.openmmlab.code.classes import find_definition
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.syntax import definitions, nodes_in, statements

_SUFFIX = "img_suffix"
_SOURCES = "data_root data_prefix ann_file img_dir split extensions with_label indices"


class DatasetArguments(NamedTuple):
    default_suffix: str | None = None  # where the config has no img_suffix
    fixed_suffix: str | None = None  # whatever the config has
    is_unclear: bool = False  # the class decides in another way which images it takes


def read_arguments(checkout: Checkout, name: str, stock: Collection[str]) -> DatasetArguments:
    """Follow the __init__ methods from a class to its ancestors.

    From the first class in `stock` on, only the suffix is read: people edit it there.
    """
    found = DatasetArguments()
    watched = [_SUFFIX, *_SOURCES.split()]
    whole = find_definition(checkout, name)
    for owner in whole.summary.lineage if whole else ():
        if owner in stock:
            watched = [_SUFFIX]
        init = _find_init(checkout, owner)
        if init is None:
            continue
        for argument, value in _defaults(init):
            if argument == _SUFFIX and found.default_suffix is None:
                found = found._replace(default_suffix=_text(value))
            if argument in watched and _may_choose_images(argument, value):
                found = found._replace(is_unclear=True)
        for argument, value in _handed_on(init):
            if argument == _SUFFIX and _text(value) is not None:
                found = found._replace(fixed_suffix=_text(value))
            elif argument in watched:
                found = found._replace(is_unclear=True)
    return found


def _find_init(checkout: Checkout, name: str) -> ast.FunctionDef | None:
    own = find_definition(checkout, name)
    node = definitions(statements(checkout, own.summary.file)).get(name) if own else None
    init = definitions(node.body).get("__init__") if node else None
    return init if isinstance(init, ast.FunctionDef) else None


def _defaults(init: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    args = init.args
    positional = zip(reversed(args.args), reversed(args.defaults), strict=False)
    named = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    return ((argument.arg, value) for argument, value in (*positional, *named) if value)


def _may_choose_images(argument: str, default: ast.expr) -> bool:
    """Tell whether a default is one that lrviz does not follow. An empty one chooses nothing."""
    if argument == _SUFFIX:
        return _text(default) is None
    return not (isinstance(default, ast.Constant) and default.value in (None, "", True))


def _handed_on(init: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    """List what the method passes or assigns under a name, unless it is that name's own value."""
    for node in nodes_in(init.body):
        if isinstance(node, ast.keyword) and node.arg:
            name, value = node.arg, node.value
        elif isinstance(node, ast.Assign):
            name, value = _last_name(node.targets[0]), node.value
        else:
            continue
        if ast.unparse(value) != name:
            yield name, value


def _last_name(target: ast.expr) -> str:
    """Give the `x` of `x`, `self.x` or `kwargs['x']`."""
    if isinstance(target, ast.Subscript):
        return _text(target.slice) or ""
    return ast.unparse(target).rpartition(".")[2]


def _text(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
