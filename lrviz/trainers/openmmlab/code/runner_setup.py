"""Facts from the syntax of the code that sets the runner up: the script, and its apis/train.py."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.syntax import get_last_name, nodes_in, parse_statements


class SetupFacts(NamedTuple):
    """What the code that sets the runner up does, as far as its syntax shows."""

    is_mmdet_1: bool = False  # it takes its batch from imgs_per_gpu alone
    uses_mmcv_builder: bool = False  # mmcv 0.6 or later builds its optimizer
    shares_process: bool = False  # one process can take several GPUs
    accumulates: bool = False  # it handles cumulative_iters itself
    names_runner: bool = False
    popped_names: frozenset[str] = frozenset()  # of the keys that it takes out of any section
    # In Det3D:
    reads_fixed_wd: bool = False
    breaks_without_fixed_wd: bool = False  # that branch names a variable that does not exist
    reads_optimizer_lr: bool = False


@remember
def read_setup(checkout: Checkout, files: tuple[str, ...]) -> SetupFacts:
    """Collect facts from the names and imports in the files that set the runner up."""
    nodes = list(
        nodes_in(statement for file in files for statement in parse_statements(checkout, file))
    )
    names = set(list_names(nodes))
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    mmcv_imports = (node for node in imports if node.module == "mmcv.runner")
    from_mmcv = {alias.name for node in mmcv_imports for alias in node.names}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    owners_of_lr = {get_last_name(node.value) for node in attributes if node.attr == "lr"}
    return SetupFacts(
        is_mmdet_1="imgs_per_gpu" in names and "samples_per_gpu" not in names,
        uses_mmcv_builder="build_optimizer" in from_mmcv,
        shares_process=any(function.name == "batch_processor" for function in functions),
        accumulates=any("cumulative" in name.lower() for name in names),
        names_runner=any("runner" in name.lower() for name in names),
        popped_names=frozenset(_list_popped_keys(nodes)),
        reads_fixed_wd="fixed_wd" in names,
        breaks_without_fixed_wd="amsgrad" in names and any(map(_lacks_amsgrad_owner, functions)),
        reads_optimizer_lr=not owners_of_lr.isdisjoint(("optimizer", "optimizer_config")),
    )


def list_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the names in the code, and the strings that could be keys."""
    for node in nodes:
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and node.value.isidentifier():
                yield node.value
        elif isinstance(node, ast.alias):
            yield node.name
        else:
            yield get_last_name(node)


def _list_popped_keys(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """Yield the key of each call of the form `section.pop('key')`."""
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(attr="pop"), [ast.Constant(str(name)), *_]):
                yield name


def _lacks_amsgrad_owner(function: ast.FunctionDef) -> bool:
    """Tell whether a function reads NAME.amsgrad where it has no such NAME."""
    nodes = list(ast.walk(function))
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    owners = (
        node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == "amsgrad"
    )
    return any(isinstance(owner, ast.Name) and owner.id not in bound for owner in owners)
