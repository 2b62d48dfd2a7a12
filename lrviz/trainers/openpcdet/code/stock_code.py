"""Whether the code that makes a checkout's schedule is upstream's. Only what bears on it counts."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered

_FOLDER = "tools/train_utils/optimization"

# Of upstream's code, at every revision since v0.3.0. scripts/openpcdet_revisions.py computes them.
STOCK = {
    "CosineAnnealing": {0x1D2B23E3},
    "LRSchedulerStep": {0x710AF2F6, 0xD4E7D218},
    "OneCycle": {0x2586C748},
    "OptimWrapper": {0xD1D00EF2},
    "annealing_cos": {0x70DCB419},
    "build_optimizer for adam": {0x74C34379},
    "build_optimizer for sgd": {0x1538D8AB},
    "build_scheduler for adam": {0xC15ACFF0},
    "build_scheduler for adam_cosineanneal": {0xF6EB35D2},
    "build_scheduler for adam_onecycle": {0xCB80EEFE},
    "build_scheduler for sgd": {0xC15ACFF0},
    "linear_warmup": {0xC19C1E1D},
}


@remembered
def changed_parts(checkout: Checkout, optimizer: str, classes: tuple[str, ...]) -> list[str]:
    """`classes` are the definitions that this optimizer's scheduler is made of."""
    found = checksums(checkout, optimizer, classes)
    return [part for part, checksum in found.items() if checksum not in STOCK.get(part, ())]


def checksums(checkout: Checkout, optimizer: str, classes: tuple[str, ...]) -> dict[str, int]:
    def defined(file: str) -> dict[str, ast.FunctionDef | ast.ClassDef]:
        return syntax.definitions(syntax.statements(checkout, f"{_FOLDER}/{file}.py"))

    def branch(function: str) -> list[ast.stmt]:
        node = defined("__init__").get(function)
        return list(syntax.branch_taken(node.body, partial(_holds, optimizer))) if node else []

    schedules = defined("learning_schedules_fastai")
    parts: dict[str, list[ast.AST]] = {
        f"build_scheduler for {optimizer}": [*syntax.behind_result(branch("build_scheduler"))],
        **{name: [schedules[name]] if name in schedules else [] for name in classes},
    }
    if classes:  # these schedulers overwrite whatever the optimizer was built with
        wrapper = defined("fastai_optim").get("OptimWrapper")
        methods = syntax.definitions(wrapper.body if wrapper else ())
        parts["OptimWrapper"] = [methods[name] for name in ("lr", "set_val") if name in methods]
    else:
        parts[f"build_optimizer for {optimizer}"] = list(_rates_in(branch("build_optimizer")))
    return {part: syntax.checksum(nodes) for part, nodes in parts.items()}


def _holds(optimizer: str, test: ast.expr) -> bool | None:
    """A test of OPTIMIZER against names, or of LR_WARMUP, which is judged on its own."""
    if isinstance(test, ast.BoolOp):
        truths = [_holds(optimizer, value) for value in test.values]
        settles = isinstance(test.op, ast.Or)
        return settles if settles in truths else None if None in truths else not settles
    text = ast.unparse(test)
    if re.fullmatch(r"\w+\.(LR_WARMUP|get\('LR_WARMUP'(, \w+)?\))", text):
        return False
    if compared := re.fullmatch(r"\w+\.OPTIMIZER (==|in|!=|not in) ([\[({]?['\w, ]+[\])}]?)", text):
        return (repr(optimizer) in compared[2]) == (compared[1] in ("==", "in"))
    return None


def _rates_in(body: list[ast.stmt]) -> Iterator[ast.AST]:
    """Each `lr=` and `momentum=`, and each 'lr' of a parameter group."""
    for node in syntax.nodes_in(body):
        is_argument = isinstance(node, ast.keyword) and node.arg in ("lr", "momentum")
        if is_argument or (isinstance(node, ast.Constant) and node.value == "lr"):
            yield node
