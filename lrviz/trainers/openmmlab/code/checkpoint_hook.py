"""Whether the checkout's copy of Det3D's CheckpointHook goes by its interval alone."""

import ast
from pathlib import Path

from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.syntax import index_definitions, parse_statements

_HOOK = "det3d/torchie/trainer/hooks/checkpoint.py"
_STOCK_METHODS = {"__init__", "after_train_epoch"}
_STOCK_TEST = "not self.every_n_epochs(trainer, self.interval)"


def has_stock_det3d_hook(root: Path | None) -> bool:
    """Tell whether the checkout at `root` saves checkpoints when Det3D does.

    A hook whose code is not at hand is taken to be the stock one.
    """
    if root is None:
        return True
    hook = index_definitions(parse_statements(checkout_at(root), _HOOK)).get("CheckpointHook")
    if not hook:
        return True
    tests = [ast.unparse(node.test) for node in ast.walk(hook) if isinstance(node, ast.If)]
    return index_definitions(hook.body).keys() == _STOCK_METHODS and tests[:1] == [_STOCK_TEST]
