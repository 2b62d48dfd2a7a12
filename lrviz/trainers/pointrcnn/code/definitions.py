"""Facts from the syntax trees of lib/config.py, the dataset classes and OptimWrapper."""

import ast
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.slicing import FoundClass, Slicer, SliceStep
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import checksum, definitions, nodes_in, statements

DEFAULTS_FILE = "lib/config.py"
WRAPPER_FILE = "tools/train_utils/fastai_optim.py"
_DATASETS = {
    "lib/datasets/kitti_rcnn_dataset.py": "KittiRCNNDataset",
    "lib/datasets/kitti_dataset.py": "KittiDataset",
}
_ARGUMENTS = ("root_dir", "split", "classes", "mode")
# The definitions in stock.json.
_MERGE = "what _merge_a_into_b refuses"
_LENGTH = "KittiRCNNDataset.__len__"
_OPENING = "the first statements behind the dataset's length"  # to find the first that differs


@remembered
def read_defaults(checkout: Checkout) -> Mapping[str, Any]:
    """Give the keys of TRAIN, with None for a value that is computed. Empty if it may have more."""
    found: dict[str, Any] = {}
    for node in nodes_in(statements(checkout, DEFAULTS_FILE)):
        match node:
            case ast.Call(ast.Attribute(owner, "update")) if _name_key(owner) == "TRAIN":
                return {}
            case ast.Assign([target], value) if _name_key(target) == "TRAIN":
                if not isinstance(value, ast.Call) or value.args or value.keywords:
                    return {}
            case ast.Assign(targets, value):
                for target in targets:
                    if _name_key(getattr(target, "value", None)) == "TRAIN":
                        found[_name_key(target)] = None
                        with suppress(ValueError, TypeError):
                            found[_name_key(target)] = ast.literal_eval(value)
    return {} if "" in found else found


def _name_key(node: ast.AST | None) -> str:
    match node:
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name
    return ""


def merges_differently(checkout: Checkout) -> bool:
    """Tell whether the merge may take keys or types that upstream's refuses."""
    return bool(find_changed("pointrcnn", _list_merge(checkout)))


def find_changed_wrapper(checkout: Checkout) -> str:
    """Give the place of an OptimWrapper that sets the rate in its own way."""
    found = definitions(statements(checkout, WRAPPER_FILE)).get("OptimWrapper")
    if found and find_changed("pointrcnn", _list_wrapper(checkout)):
        return f"{WRAPPER_FILE}:{found.lineno}"
    return ""


def find_own_sizing(checkout: Checkout) -> str:
    """Give the place at which the dataset finds or keeps its frames in its own way."""
    slicer, steps = _slice_length(checkout)
    if not steps or not find_changed("pointrcnn", [(_LENGTH, slicer.checksum(steps))]):
        return ""

    def has_diverged(last: int) -> bool:
        return bool(find_changed("pointrcnn", [(_OPENING, slicer.checksum(steps[: last + 1]))]))

    return steps[bisect_left(range(len(steps) - 1), True, key=has_diverged)].place


def list_checksums(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """Yield all that is compared with upstream, for stock.json."""
    slicer, steps = _slice_length(checkout)
    yield _LENGTH, slicer.checksum(steps)
    yield from ((_OPENING, slicer.checksum(steps[: last + 1])) for last in range(len(steps)))
    yield from _list_merge(checkout)
    yield from _list_wrapper(checkout)


def _slice_length(checkout: Checkout) -> tuple[Slicer, list[SliceStep]]:
    lineage = []
    for file, name in _DATASETS.items():
        found = definitions(statements(checkout, file)).get(name)
        if isinstance(found, ast.ClassDef):
            lineage.append(FoundClass(file, found))
    slicer = Slicer(lineage, _ARGUMENTS)
    return slicer, slicer.slice("__len__", attributes=["classes"])


def _list_merge(checkout: Checkout) -> Iterator[tuple[str, int]]:
    if found := definitions(statements(checkout, DEFAULTS_FILE)).get("_merge_a_into_b"):
        branches = (node for node in ast.walk(found) if isinstance(node, ast.If))
        refusing = (node for node in branches if ast.Raise in map(type, node.body + node.orelse))
        yield _MERGE, checksum(node.test for node in refusing)


def _list_wrapper(checkout: Checkout) -> Iterator[tuple[str, int]]:
    if found := definitions(statements(checkout, WRAPPER_FILE)).get("OptimWrapper"):
        methods = definitions(found.body)
        for name in ("lr", "set_val"):
            yield f"OptimWrapper.{name}", checksum([methods[name]] if name in methods else [])
