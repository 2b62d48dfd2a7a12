"""What the __init__ of a checkout's dataset class hands to the class that finds the images."""

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lrviz.trainers.openmmlab.code.classes import find_definition
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.syntax import index_definitions, nodes_in, parse_statements

_SUFFIX = "img_suffix"
_SOURCES = "data_root data_prefix ann_file img_dir split extensions with_label indices"


class DatasetArguments(NamedTuple):
    """What a dataset's own class decides about the images that it takes."""

    default_suffix: str | None = None  # where the config has no img_suffix
    fixed_suffix: str | None = None  # whatever the config has
    is_unclear: bool = False  # the class decides in another way which images it takes


def read_arguments(checkout: Checkout, name: str, stock: Collection[str]) -> DatasetArguments:
    """Read what the __init__ methods of a dataset class and its ancestors decide about its images.

    From the first class in `stock` on, only the suffix is read: people edit it there.
    """
    arguments = DatasetArguments()
    watched = [_SUFFIX, *_SOURCES.split()]
    definition = find_definition(checkout, name)
    if definition is None:
        return arguments
    for owner in definition.summary.lineage:
        if owner in stock:
            watched = [_SUFFIX]
        init = _find_init(checkout, owner)
        if init is None:
            continue
        for argument, value in _list_defaults(init):
            if argument == _SUFFIX and arguments.default_suffix is None:
                arguments = arguments._replace(default_suffix=_read_string(value))
            if argument in watched and _may_choose_images(argument, value):
                arguments = arguments._replace(is_unclear=True)
        for argument, value in _list_named_values(init):
            if argument == _SUFFIX and _read_string(value) is not None:
                arguments = arguments._replace(fixed_suffix=_read_string(value))
            elif argument in watched:
                arguments = arguments._replace(is_unclear=True)
    return arguments


def _find_init(checkout: Checkout, name: str) -> ast.FunctionDef | None:
    """Return the __init__ that the checkout's class `name` defines itself, if there is one."""
    definition = find_definition(checkout, name)
    if definition is None:
        return None
    class_node = index_definitions(parse_statements(checkout, definition.summary.file)).get(name)
    init = index_definitions(class_node.body).get("__init__") if class_node else None
    return init if isinstance(init, ast.FunctionDef) else None


def _list_defaults(init: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    """Yield the name and the default of each parameter that has one."""
    args = init.args
    positional = zip(reversed(args.args), reversed(args.defaults), strict=False)
    named = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    return ((argument.arg, value) for argument, value in (*positional, *named) if value)


def _may_choose_images(argument: str, default: ast.expr) -> bool:
    """Tell whether a default is one that lrviz does not follow. An empty one chooses nothing."""
    if argument == _SUFFIX:
        return _read_string(default) is None
    return not (isinstance(default, ast.Constant) and default.value in (None, "", True))


def _list_named_values(init: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    """Yield each `name=value` that a method passes or assigns, except for a plain `name=name`."""
    for node in nodes_in(init.body):
        if isinstance(node, ast.keyword) and node.arg:
            name = node.arg
        elif isinstance(node, ast.Assign):
            name = _read_target_name(node.targets[0])
        else:
            continue
        if ast.unparse(node.value) != name:
            yield name, node.value


def _read_target_name(target: ast.expr) -> str:
    """Give the `x` of `x`, `self.x` or `kwargs['x']`."""
    if isinstance(target, ast.Subscript):
        return _read_string(target.slice) or ""
    return ast.unparse(target).rpartition(".")[2]


def _read_string(node: ast.expr) -> str | None:
    """Return the value of a string literal, or None for any other expression."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
