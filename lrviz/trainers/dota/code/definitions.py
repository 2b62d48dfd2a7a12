"""Facts from the syntax trees of config.py, the scheduler and the loaders."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from lrviz.trainers.dota.vocabulary import SCHEDULE_KEYS, SCHEDULER_ARGUMENTS
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.slicing import FoundClass, Slicer
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import compute_checksum, index_definitions, nodes_in, parse_statements

SCHEDULER_FILE = "lib/utils/lr_scheduler.py"
_SCHEDULER = "WarmupMultiFactorScheduler"
_RATES = f"{_SCHEDULER}.__call__"
_REFUSALS = f"{_SCHEDULER}'s checks of its arguments"


class SchedulerChanges(NamedTuple):
    """How a checkout's scheduler differs from upstream's."""

    other_rates_at: str = ""  # its file and line, if it computes other rates
    has_other_checks: bool = False  # it refuses other arguments


def list_checksums(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """Yield the names and checksums of two parts of the scheduler: its rates and its checks.

    The checksum of the rates is 0 if the class is absent, or takes its arguments in another order.
    """
    scheduler = index_definitions(parse_statements(checkout, SCHEDULER_FILE)).get(_SCHEDULER)
    if not isinstance(scheduler, ast.ClassDef):
        yield _RATES, 0
        return
    slicer = Slicer([FoundClass(SCHEDULER_FILE, scheduler)], ["base_lr", *SCHEDULER_ARGUMENTS])
    constructor = slicer.find_method("__init__")
    body = constructor.code.body if constructor else []
    parameters = constructor.code.args.args[1:] if constructor else []  # after self
    first_names = [parameter.arg for parameter in parameters[: len(SCHEDULER_ARGUMENTS)]]
    is_in_order = first_names == list(SCHEDULER_ARGUMENTS)
    yield _RATES, slicer.checksum(slicer.slice("__call__")) if is_in_order else 0
    checks = (node for node in nodes_in(body) if isinstance(node, ast.Assert | ast.If))
    yield _REFUSALS, compute_checksum(node.test for node in checks)


def compare_scheduler(checkout: Checkout) -> SchedulerChanges:
    """Compare a checkout's scheduler with upstream's. One that is not at hand has no changes."""
    if not checkout.text(SCHEDULER_FILE).strip():
        return SchedulerChanges()
    changed = find_changed("dota", list_checksums(checkout))
    scheduler = index_definitions(parse_statements(checkout, SCHEDULER_FILE)).get(_SCHEDULER)
    place = f"{SCHEDULER_FILE}:{scheduler.lineno if scheduler else 1}"
    return SchedulerChanges(
        other_rates_at=place if _RATES in changed else "",
        has_other_checks=_REFUSALS in changed,
    )


def list_top_level(checkout: Checkout, file: str) -> set[str]:
    """List the top-level keys that `file`, the trainer's config.py, allows in a YAML config.

    The set is empty if it takes any key, or if lrviz cannot tell which.
    """
    nodes = list(nodes_in(parse_statements(checkout, file)))
    if not any(map(_refuses_other_keys, nodes)):
        return set()
    names = set()
    for node in nodes:
        if isinstance(node, ast.Assign) and _is_config(node.targets[0]):
            value = node.value
            if not isinstance(value, ast.Call) or value.args or value.keywords:
                return set()  # it is no bare `edict()`, so it starts with keys of its own
        if isinstance(node, ast.Attribute) and _is_config(node.value):
            if node.attr in ("update", "setdefault"):
                return set()
            names.add(node.attr)
        elif isinstance(node, ast.Subscript) and _is_config(node.value):
            names.add(str(node.slice.value) if isinstance(node.slice, ast.Constant) else "")
    return names - {""}


def _is_config(node: ast.AST) -> bool:
    """Tell whether a node is the variable `config`."""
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
    unknown_key_branch = node.orelse if comparison is ast.In else node.body
    return any(isinstance(statement, ast.Raise) for statement in unknown_key_branch)


def find_schedule_edit(checkout: Checkout, file: str) -> str:
    """Return the file and line at which `update_config` sets a key of the schedule, or ""."""
    function = index_definitions(parse_statements(checkout, file)).get("update_config")
    if function is None:
        return ""
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            # It is either `x.name = …` or `x['name'] = …`.
            name = (
                node.attr if isinstance(node, ast.Attribute) else getattr(node.slice, "value", "")
            )
            if name in (*SCHEDULE_KEYS, "gpus", "BATCH_IMAGES", "FLIP"):
                return f"{file}:{node.lineno}"
    return ""


@remember
def asserts_single_image(checkout: Checkout) -> bool:
    """Tell whether any function has `assert len(roidb) == 1`."""
    hint = re.compile(rb"assert[ (]*len\( *\w+db")
    files = (str(path) for path, code in checkout.code.items() if hint.search(code))
    nodes = (node for file in files for node in nodes_in(parse_statements(checkout, file)))
    tests = (ast.unparse(node.test) for node in nodes if isinstance(node, ast.Assert))
    return any(test in ("len(roidb) == 1", "len(segdb) == 1") for test in tests)
