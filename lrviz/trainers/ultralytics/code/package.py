"""The trainer's own code, in a checkout or installed: its release, defaults and schedule."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.ultralytics.code.syntax_facts import SCHEDULE_METHODS
from lrviz.trainers.ultralytics.config.releases import Release, parse_release
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import compute_checksum, index_definitions, nodes_in, parse_statements

_EARLY_DEFAULTS_FILE = "ultralytics/yolo/cfg/default.yaml"
DEFAULTS_FILES = ("ultralytics/cfg/default.yaml", _EARLY_DEFAULTS_FILE)

_STOCK_TRAINERS = ("Detection", "Segmentation", "Pose", "OBB", "Classification", "RTDETR")
_RATE_KEYS = ("lr0", "lrf", "warmup_epochs", "warmup_momentum", "warmup_bias_lr")


def holds_package(folder: Path) -> bool:
    """Tell whether `import ultralytics` would find the package in this folder."""
    return os.path.isfile(folder / "ultralytics/__init__.py")


@remember
def read_release(checkout: Checkout) -> Release | None:
    """Read the release from the package's `__version__`. None if it is absent or no release."""
    for statement in parse_statements(checkout, "ultralytics/__init__.py"):
        match statement:
            case ast.Assign([ast.Name("__version__")], ast.Constant(str(version))):
                return parse_release(version)
    return None


def _locate_file(checkout: Checkout, name: str) -> str:
    """Return the path from the checkout's root to a file of the package, such as engine/model.py.

    The first releases kept all but the top of the package in `yolo`.
    """
    is_early = os.path.isfile(checkout.root / _EARLY_DEFAULTS_FILE)
    return f"ultralytics/yolo/{name}" if is_early else f"ultralytics/{name}"


@remember
def read_defaults(checkout: Checkout) -> Document | None:
    """Read the package's default.yaml, or return None if it is missing or malformed."""
    path = checkout.root / _locate_file(checkout, "cfg/default.yaml")
    try:
        return read_document(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else path)
    except LrvizError:
        return None


@remember
def _list_nodes(checkout: Checkout, name: str) -> list[ast.AST]:
    """List all syntax nodes of a file of the package, such as engine/trainer.py."""
    return list(nodes_in(parse_statements(checkout, _locate_file(checkout, name))))


@remember
def _list_strings(checkout: Checkout, name: str) -> set[str]:
    """List the string literals in a file of the package, such as engine/trainer.py."""
    constants = (node for node in _list_nodes(checkout, name) if isinstance(node, ast.Constant))
    return {constant.value for constant in constants if isinstance(constant.value, str)}


def list_checked_keys(checkout: Checkout) -> set[str]:
    """List the strings in the code that checks a config. They include each key that it checks."""
    return _list_strings(checkout, "cfg/__init__.py")


def list_download_texts(checkout: Checkout) -> set[str]:
    """List the strings in the code that downloads weights, such as their names and their host."""
    return _list_strings(checkout, "utils/downloads.py")


@remember
def list_yaml_files(checkout: Checkout) -> set[str]:
    return {path.name for path in (checkout.root / "ultralytics").rglob("*.y*ml")}


def lets_through(checkout: Checkout, key: str) -> bool:
    """Tell whether the package has a key among its defaults, or never gets to refuse it."""
    defaults = read_defaults(checkout)
    if defaults and key in defaults.root.entries:
        return True
    return _skips_key_check(checkout) or key in _find_popped_keys(checkout)


@remember
def _skips_key_check(checkout: Checkout) -> bool:
    """Tell whether `get_cfg` no longer hands its overrides to a check."""
    body = parse_statements(checkout, _locate_file(checkout, "cfg/__init__.py"))
    function = index_definitions(body).get("get_cfg")
    if function is None:
        return False
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Name(), [ast.Name("cfg"), ast.Name("overrides"), *_]):
                return False
    return True


@remember
def _find_popped_keys(checkout: Checkout) -> set[str]:
    """Find the keys that the package takes out with `.pop("key")`, and so hides from its check."""
    keys = set()
    for name in ("cfg/__init__.py", "engine/model.py", "engine/trainer.py"):
        for node in _list_nodes(checkout, name):
            match node:
                case ast.Call(ast.Attribute(attr="pop"), [ast.Constant(str(key)), *_]):
                    keys.add(key)
    return keys


def names_optimizer(checkout: Checkout, name: str) -> bool:
    """Tell whether the package's trainer.py has this optimizer's name as a string."""
    return name in _list_strings(checkout, "engine/trainer.py")


def has_stock_schedule(checkout: Checkout, module: str, name: str) -> bool:
    """Tell whether the trainer class `module.name` is stock, or inherits a stock schedule."""
    if _is_stock_trainer(name):
        return True
    body = parse_statements(checkout, f"{module.replace('.', '/')}.py")
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    while name in classes:  # follow its bases, until one comes from another module
        definition = classes.pop(name)
        overrides_schedule = SCHEDULE_METHODS & index_definitions(definition.body).keys()
        if len(definition.bases) != 1 or definition.decorator_list or overrides_schedule:
            return False
        _, _, name = ast.unparse(definition.bases[0]).rpartition(".")
    return _is_stock_trainer(name)


def _is_stock_trainer(name: str) -> bool:
    return name.removesuffix("Trainer") in _STOCK_TRAINERS


def find_schedule_code(checkout: Checkout) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each assignment of the trainer that sets the schedule, with its target."""
    for node in _list_nodes(checkout, "engine/trainer.py"):
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if _is_part_of_schedule(target):
                yield ast.unparse(target).strip("()"), node


def _is_part_of_schedule(target: ast.expr) -> bool:
    """Tell whether an assignment to this target in trainer.py sets the rate or the momentum."""
    match target:
        case ast.Name("nw" | "warmup_epochs" | "lr_fit"):  # nw counts the warm-up's iterations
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


@remember
def find_changed_line(checkout: Checkout) -> int | None:
    """Return the first line of trainer.py that sets the schedule as no stock release does.

    Return None if there is no such line.
    """
    lines = (
        node.lineno
        for target, node in find_schedule_code(checkout)
        if find_changed("ultralytics", [(target, compute_checksum([node]))])
    )
    return min(lines, default=None)
