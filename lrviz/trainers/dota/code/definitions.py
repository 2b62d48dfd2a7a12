"""Facts from the syntax trees of config.py, the scheduler and the loaders."""

import ast
import re
from collections.abc import Iterator

from lrviz.trainers.dota.vocabulary import SCHEDULE_KEYS, SCHEDULER_ARGUMENTS
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.slicing import FoundClass, Slicer
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import checksum, definitions, nodes_in, statements

SCHEDULER_FILE = "lib/utils/lr_scheduler.py"
_SCHEDULER = "WarmupMultiFactorScheduler"
_RATES = f"{_SCHEDULER}.__call__"
_REFUSALS = f"{_SCHEDULER}'s checks of its arguments"


def list_checksums(checkout: Checkout) -> Iterator[tuple[str, int]]:
    found = definitions(statements(checkout, SCHEDULER_FILE)).get(_SCHEDULER)
    if not isinstance(found, ast.ClassDef):
        yield _RATES, 0
        return
    slicer = Slicer([FoundClass(SCHEDULER_FILE, found)], ["base_lr", *SCHEDULER_ARGUMENTS])
    made = slicer.find_method("__init__")
    body = made.code.body if made else []
    takes = [each.arg for each in made.code.args.args[1:6]] if made else []
    is_in_order = takes == list(SCHEDULER_ARGUMENTS)
    yield _RATES, slicer.checksum(slicer.slice("__call__")) if is_in_order else 0
    checks = (node for node in nodes_in(body) if isinstance(node, ast.Assert | ast.If))
    yield _REFUSALS, checksum(node.test for node in checks)


def compare_scheduler(checkout: Checkout) -> tuple[str, bool]:
    """Give its place if it computes other rates, and tell whether it refuses other arguments."""
    if not checkout.text(SCHEDULER_FILE).strip():
        return "", False
    changed = find_changed("dota", list_checksums(checkout))
    found = definitions(statements(checkout, SCHEDULER_FILE)).get(_SCHEDULER)
    place = f"{SCHEDULER_FILE}:{found.lineno if found else 1}"
    return place if _RATES in changed else "", _REFUSALS in changed


def list_top_level(checkout: Checkout, file: str) -> set[str]:
    """Name the keys that config.py allows outside the sections. None if it takes any key."""
    nodes = list(nodes_in(statements(checkout, file)))
    if not any(map(_refuses_other_keys, nodes)):
        return set()
    names = set()
    for node in nodes:
        if isinstance(node, ast.Assign) and _is_config(node.targets[0]):
            made = node.value
            if not isinstance(made, ast.Call) or made.args or made.keywords:
                return set()  # it starts with keys of its own
        if isinstance(node, ast.Attribute) and _is_config(node.value):
            if node.attr in ("update", "setdefault"):
                return set()
            names.add(node.attr)
        elif isinstance(node, ast.Subscript) and _is_config(node.value):
            names.add(str(node.slice.value) if isinstance(node.slice, ast.Constant) else "")
    return names - {""}


def _is_config(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "config"


def _refuses_other_keys(node: ast.AST) -> bool:
    """Tell whether a statement raises an exception unless `key in config`."""
    if not (isinstance(node, ast.If | ast.Assert) and isinstance(node.test, ast.Compare)):
        return False
    comparison = type(node.test.ops[0])
    if not _is_config(node.test.comparators[0]) or comparison not in (ast.In, ast.NotIn):
        return False
    if isinstance(node, ast.Assert):
        return comparison is ast.In
    otherwise = node.orelse if comparison is ast.In else node.body
    return any(isinstance(each, ast.Raise) for each in otherwise)


def find_schedule_edit(checkout: Checkout, file: str) -> str:
    """Give the place at which update_config sets a key of the schedule by its name."""
    found = definitions(statements(checkout, file)).get("update_config")
    for node in ast.walk(found) if found else ():
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            name = node.attr if isinstance(node, ast.Attribute) else getattr(node.slice, "value", 0)
            if name in (*SCHEDULE_KEYS, "gpus", "BATCH_IMAGES", "FLIP"):
                return f"{file}:{node.lineno}"
    return ""


@remembered
def asserts_single_image(checkout: Checkout) -> bool:
    """Tell whether any function has `assert len(roidb) == 1`."""
    hint = re.compile(rb"assert[ (]*len\( *\w+db")
    files = (str(path) for path, code in checkout.code.items() if hint.search(code))
    nodes = (node for file in files for node in nodes_in(statements(checkout, file)))
    tests = (ast.unparse(node.test) for node in nodes if isinstance(node, ast.Assert))
    return any(test in ("len(roidb) == 1", "len(segdb) == 1") for test in tests)
