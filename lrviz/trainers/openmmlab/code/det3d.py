"""Whether a checkout's copy of Det3D computes and steps its one-cycle as CenterPoint's does."""

import ast
from collections.abc import Iterator, Sequence

from lrviz.trainers.openmmlab.code.runner_setup import name_of
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import checksum, checksum_of, definitions, nodes_in, statements

SCHEDULERS = "det3d/solver/learning_schedules_fastai.py"
TRAINER = "det3d/torchie/trainer/trainer.py"
SETUP = "det3d/torchie/apis/train.py"


@remembered
def find_changes(checkout: Checkout, trainer_file: str) -> list[str]:
    return find_changed("openmmlab", list_checksums(checkout, trainer_file or TRAINER))


def list_checksums(checkout: Checkout, trainer_file: str = TRAINER) -> Iterator[tuple[str, int]]:
    """A file that is not there counts as the stock one."""
    if statements(checkout, SCHEDULERS):
        for name in ("LRSchedulerStep", "OneCycle", "annealing_cos"):
            yield name, checksum_of(checkout, SCHEDULERS, name)
    if body := statements(checkout, trainer_file):
        trainer = definitions(body).get("Trainer")
        train = definitions(trainer.body).get("train") if trainer else None
        yield "Trainer.train", checksum(_list_stepping(train.body) if train else [])


def _list_stepping(body: Sequence[ast.stmt]) -> list[ast.AST]:
    """List the calls that step the scheduler, and all that decides when and with what."""
    paths = list(_list_paths(body, ()))
    kept = [path for path in paths if any(map(_steps_scheduler, ast.walk(path[-1])))]
    while True:
        needed = {ast.unparse(node) for path in kept for node in nodes_in(path) if name_of(node)}
        more = [path for path in paths if path not in kept and needed & _list_targets(path[-1])]
        if not more:
            return [node for path in paths if path in kept for node in path]
        kept += more


def _list_paths(
    body: Sequence[ast.stmt], around: tuple[ast.AST, ...]
) -> Iterator[tuple[ast.AST, ...]]:
    """Yield each simple statement, after the heads of the loops and branches around it."""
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
    is_step = isinstance(node, ast.Attribute) and node.attr == "step"
    return is_step and name_of(getattr(node, "value", node)) == "lr_scheduler"


def _list_targets(statement: ast.AST) -> set[str]:
    stored = (
        node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)
    )
    return set(map(ast.unparse, stored))
