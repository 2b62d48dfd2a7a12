"""The trainer's own code, in a checkout or installed: its release, defaults and schedule."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.ultralytics.code.syntax_facts import SCHEDULE_METHODS
from lrviz.trainers.ultralytics.config.releases import Release, release_in
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import checksum, definitions, nodes_in, statements

DEFAULTS_FILES = ("ultralytics/cfg/default.yaml", "ultralytics/yolo/cfg/default.yaml")

_STOCK_TRAINERS = ("Detection", "Segmentation", "Pose", "OBB", "Classification", "RTDETR")
_RATE_KEYS = ("lr0", "lrf", "warmup_epochs", "warmup_momentum", "warmup_bias_lr")


def holds_package(folder: Path) -> bool:
    return os.path.isfile(folder / "ultralytics/__init__.py")


@remembered
def release_of(checkout: Checkout) -> Release | None:
    for statement in statements(checkout, "ultralytics/__init__.py"):
        match statement:
            case ast.Assign([ast.Name("__version__")], ast.Constant(str(version))):
                return release_in(version)
    return None


def _file(checkout: Checkout, name: str) -> str:
    """The first releases kept all but the top of the package in `yolo`."""
    is_early = os.path.isfile(checkout.root / DEFAULTS_FILES[1])
    return f"ultralytics/yolo/{name}" if is_early else f"ultralytics/{name}"


@remembered
def defaults_of(checkout: Checkout) -> Document | None:
    path = checkout.root / _file(checkout, "cfg/default.yaml")
    try:
        return read_document(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else path)
    except LrvizError:
        return None


@remembered
def _nodes_of(checkout: Checkout, name: str) -> list[ast.AST]:
    return list(nodes_in(statements(checkout, _file(checkout, name))))


@remembered
def _texts_of(checkout: Checkout, name: str) -> set[str]:
    constants = (each for each in _nodes_of(checkout, name) if isinstance(each, ast.Constant))
    return {each.value for each in constants if isinstance(each.value, str)}


def checked_keys(checkout: Checkout) -> set[str]:
    """All that the code of `get_cfg` names."""
    return _texts_of(checkout, "cfg/__init__.py")


def download_texts(checkout: Checkout) -> set[str]:
    return _texts_of(checkout, "utils/downloads.py")


@remembered
def list_yaml_files(checkout: Checkout) -> set[str]:
    return {path.name for path in (checkout.root / "ultralytics").rglob("*.y*ml")}


def lets_through(checkout: Checkout, key: str) -> bool:
    if (defaults := defaults_of(checkout)) and key in defaults.root.entries:
        return True
    return _skips_key_check(checkout) or key in _find_popped_keys(checkout)


@remembered
def _skips_key_check(checkout: Checkout) -> bool:
    """Tell whether `get_cfg` no longer hands its overrides to a check."""
    body = statements(checkout, _file(checkout, "cfg/__init__.py"))
    function = definitions(body).get("get_cfg")
    for node in ast.walk(function) if function else ():
        match node:
            case ast.Call(ast.Name(), [ast.Name("cfg"), ast.Name("overrides"), *_]):
                return False
    return function is not None


@remembered
def _find_popped_keys(checkout: Checkout) -> set[str]:
    keys = set()
    for name in ("cfg/__init__.py", "engine/model.py", "engine/trainer.py"):
        for node in _nodes_of(checkout, name):
            match node:
                case ast.Call(ast.Attribute(attr="pop"), [ast.Constant(str(key)), *_]):
                    keys.add(key)
    return keys


def names_optimizer(checkout: Checkout, name: str) -> bool:
    return name in _texts_of(checkout, "engine/trainer.py")


def has_stock_schedule(checkout: Checkout, module: str, name: str) -> bool:
    """Tell whether a trainer of the package is a stock one, or inherits its schedule from one."""
    if _is_stock_trainer(name):
        return True
    body = statements(checkout, f"{module.replace('.', '/')}.py")
    classes = {each.name: each for each in body if isinstance(each, ast.ClassDef)}
    while (own := classes.pop(name, None)) and len(own.bases) == 1:
        if own.decorator_list or SCHEDULE_METHODS & definitions(own.body).keys():
            return False
        name = ast.unparse(own.bases[0]).rpartition(".")[2]
    return own is None and _is_stock_trainer(name)


def _is_stock_trainer(name: str) -> bool:
    return name.removesuffix("Trainer") in _STOCK_TRAINERS


def find_schedule_code(checkout: Checkout) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each assignment of the trainer that sets the schedule, with its target."""
    for node in _nodes_of(checkout, "engine/trainer.py"):
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if _is_part_of_schedule(target):
                yield ast.unparse(target).strip("()"), node


def _is_part_of_schedule(target: ast.expr) -> bool:
    match target:
        case ast.Name("nw" | "warmup_epochs" | "lr_fit"):
            return True
        case ast.Attribute(ast.Name("self"), "lf" | "scheduler"):
            return True
        case ast.Attribute(ast.Attribute(ast.Name("self"), "args"), name):
            return name in _RATE_KEYS
        case ast.Subscript(slice=ast.Constant("lr" | "momentum")):
            return True
        case ast.Tuple([ast.Name("name"), ast.Name("lr"), ast.Name("momentum")]):
            return True
    return False


@remembered
def changed_line(checkout: Checkout) -> int | None:
    lines = (
        node.lineno
        for target, node in find_schedule_code(checkout)
        if find_changed("ultralytics", [(target, checksum([node]))])
    )
    return min(lines, default=None)
