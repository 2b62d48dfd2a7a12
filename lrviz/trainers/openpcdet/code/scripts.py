"""How a checkout's training scripts size the schedule, where that is not by a loader's batches."""

import ast
import re
from collections.abc import Iterator, Set
from pathlib import PurePath
from typing import NamedTuple

from lrviz.trainers.openpcdet.code.versions import LOADERS, scripts_in
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered

_MAIN = "tools/train.py"
_BY_A_LOADER = re.compile(r"len\([^()]*loader[^()]*\)( // \(.* if .*merge_all_iters\w* else 1\))?")


class Sizing(NamedTuple):
    script: str
    expression: str  # what it takes for the iterations of an epoch
    words: frozenset[str]  # in the script, to tell which configs are meant for it


def find_sizing(checkout: Checkout, started: str | None, fork_keys: Set[str]) -> Sizing | None:
    """Without a `started` script, one is taken to be meant if it names any of the `fork_keys`."""
    for sizing in sorted(_own_sizings(checkout), key=lambda each: -len(fork_keys & each.words)):
        if started:
            is_meant = PurePath(started).name == PurePath(sizing.script).name
        else:
            is_meant = sizing.script == _MAIN or bool(fork_keys & sizing.words)
        if is_meant:
            return sizing
    return None


@remembered
def _own_sizings(checkout: Checkout) -> list[Sizing]:
    found = []
    for name, code in scripts_in(checkout).items():
        if b"build_scheduler(" in code:
            sizes = _epoch_lengths(syntax.statements(checkout, name))
            if odd := [size for size in sizes if not _BY_A_LOADER.fullmatch(size)]:
                words = frozenset(re.findall(r"\w+", code.decode(errors="replace")))
                found.append(Sizing(name, odd[0], words))
    return found


def _epoch_lengths(body: list[ast.stmt]) -> Iterator[str]:
    nodes = list(syntax.nodes_in(body))
    assigned: dict[str, list[ast.expr]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            assigned.setdefault(node.targets[0].id, []).append(node.value)

    def alternatives(value: ast.expr, seen: frozenset[str]) -> Iterator[str]:
        if isinstance(value, ast.Name) and value.id in assigned.keys() - seen:
            for each in assigned[value.id]:
                yield from alternatives(each, seen | {value.id})
        elif isinstance(value, ast.IfExp):
            yield from alternatives(value.body, seen)
            if "merge_all_iters" not in ast.unparse(value.test):
                yield from alternatives(value.orelse, seen)
        else:
            yield ast.unparse(value)

    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == "total_iters_each_epoch":
            yield from alternatives(node.value, frozenset())


@remembered
def drops_last(checkout: Checkout) -> bool | None:
    """Whether the training loader drops a last part batch. None if a variable decides."""
    builder = syntax.definitions(syntax.statements(checkout, LOADERS)).get("build_dataloader")
    nodes = list(ast.walk(builder)) if builder else []
    given = {
        ast.unparse(n.value) for n in nodes if isinstance(n, ast.keyword) and n.arg == "drop_last"
    }
    is_passed = any(b"drop_last" in code for code in scripts_in(checkout).values())
    if builder and not is_passed and "drop_last=False" in ast.unparse(builder).partition("\n")[0]:
        given.discard("drop_last")  # a parameter that is left at its default
    if given <= {"False"}:
        return False
    return True if given <= {"True", "training"} else None
