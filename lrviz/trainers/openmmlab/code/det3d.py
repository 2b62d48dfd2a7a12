"""Whether a checkout's copy of Det3D computes and steps its one-cycle as CenterPoint's does."""

import ast
from collections.abc import Iterator, Sequence

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import (
    compute_checksum,
    compute_definition_checksum,
    get_last_name,
    index_definitions,
    nodes_in,
    parse_statements,
)

SCHEDULERS = "det3d/solver/learning_schedules_fastai.py"
TRAINER = "det3d/torchie/trainer/trainer.py"
SETUP = "det3d/torchie/apis/train.py"


@remember
def find_changes(checkout: Checkout, trainer_file: str) -> list[str]:
    """Name the definitions of Det3D's schedule that the checkout has edited.

    `trainer_file` holds its Trainer class. If it is '', the stock file does.
    """
    return find_changed("openmmlab", list_checksums(checkout, trainer_file or TRAINER))


def list_checksums(checkout: Checkout, trainer_file: str = TRAINER) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of each definition that computes or steps the one-cycle.

    A file that is not there yields none, and so counts as the stock one.
    """
    if parse_statements(checkout, SCHEDULERS):
        for name in ("LRSchedulerStep", "OneCycle", "annealing_cos"):
            yield name, compute_definition_checksum(checkout, SCHEDULERS, name)
    if body := parse_statements(checkout, trainer_file):
        trainer = index_definitions(body).get("Trainer")
        train = index_definitions(trainer.body).get("train") if trainer else None
        yield "Trainer.train", compute_checksum(_list_stepping(train.body) if train else [])


def _list_stepping(body: Sequence[ast.stmt]) -> list[ast.AST]:
    """List the statements of a body that step the scheduler, and all that decides when and how."""
    paths = list(_list_paths(body, ()))
    kept = [path for path in paths if any(map(_steps_scheduler, ast.walk(path[-1])))]
    # Add the statements that assign a variable which the kept ones use, until none is left.
    while True:
        nodes = (node for path in kept for node in nodes_in(path))
        variables = {ast.unparse(node) for node in nodes if get_last_name(node)}
        others = (path for path in paths if path not in kept)
        assigning = [path for path in others if variables & _list_targets(path[-1])]
        if not assigning:
            return [node for path in paths if path in kept for node in path]
        kept += assigning


def _list_paths(
    body: Sequence[ast.stmt], around: tuple[ast.AST, ...]
) -> Iterator[tuple[ast.AST, ...]]:
    """Yield a tuple for each simple statement: the loops and branches around it, then itself.

    `around` holds the heads of the loops and branches around the whole of `body`.
    """
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _list_paths(statement.body, (*around, statement.test))
            yield from _list_paths(statement.orelse, (*around, ast.Not(), statement.test))
        elif isinstance(statement, ast.For):
            # The name of the batch does not matter, but that of its number does.
            number = getattr(statement.target, "elts", [statement.target])[0]
            yield from _list_paths(statement.body, (*around, number, statement.iter))
        elif isinstance(statement, ast.With):
            yield from _list_paths(statement.body, around)
        else:
            yield (*around, statement)


def _steps_scheduler(node: ast.AST) -> bool:
    """Tell whether a node is `lr_scheduler.step`, on whatever owner."""
    is_step = isinstance(node, ast.Attribute) and node.attr == "step"
    return is_step and get_last_name(getattr(node, "value", node)) == "lr_scheduler"


def _list_targets(statement: ast.AST) -> set[str]:
    """Return the source text of each variable, attribute or item that a statement assigns."""
    stored = (
        node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)
    )
    return set(map(ast.unparse, stored))
