"""Facts from the syntax trees of lib/config.py, the dataset classes and OptimWrapper."""

import ast
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.slicing import FoundClass, Slicer, SliceStep
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import compute_checksum, index_definitions, nodes_in, parse_statements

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


@remember
def read_defaults(checkout: Checkout) -> Mapping[str, Any]:
    """Read the defaults of TRAIN from lib/config.py, with None for a value that is computed.

    The result is empty if the file may set keys that lrviz cannot list.
    """
    defaults: dict[str, Any] = {}
    for node in nodes_in(parse_statements(checkout, DEFAULTS_FILE)):
        match node:
            case ast.Call(ast.Attribute(owner, "update")) if _name_key(owner) == "TRAIN":
                return {}
            case ast.Assign([target], value) if _name_key(target) == "TRAIN":
                starts_empty = isinstance(value, ast.Call) and not (value.args or value.keywords)
                if not starts_empty:
                    return {}
            case ast.Assign(targets, value):
                for target in targets:
                    if _name_key(getattr(target, "value", None)) == "TRAIN":
                        defaults[_name_key(target)] = _read_literal(value)
    has_computed_name = "" in defaults
    return {} if has_computed_name else defaults


def _read_literal(expression: ast.expr) -> Any:
    """Return the value of a literal, or None for any other expression."""
    try:
        return ast.literal_eval(expression)
    except (ValueError, TypeError):
        return None


def _name_key(node: ast.AST | None) -> str:
    """Return NAME for an expression `x.NAME` or `x["NAME"]`, and "" for any other."""
    match node:
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name
    return ""


def merges_differently(checkout: Checkout) -> bool:
    """Tell whether lib/config.py may accept keys or types that upstream's refuses."""
    return bool(find_changed("pointrcnn", _list_merge(checkout)))


def find_changed_wrapper(checkout: Checkout) -> str:
    """Return the file and line of an OptimWrapper that sets the rate in its own way, or ""."""
    wrapper = index_definitions(parse_statements(checkout, WRAPPER_FILE)).get("OptimWrapper")
    if wrapper and find_changed("pointrcnn", _list_wrapper(checkout)):
        return f"{WRAPPER_FILE}:{wrapper.lineno}"
    return ""


def find_own_sizing(checkout: Checkout) -> str:
    """Return the first place at which the dataset picks its frames unlike upstream's, or ""."""
    slicer, steps = _slice_length(checkout)
    if not steps or not find_changed("pointrcnn", [(_LENGTH, slicer.checksum(steps))]):
        return ""

    def has_diverged(last: int) -> bool:
        return bool(find_changed("pointrcnn", [(_OPENING, slicer.checksum(steps[: last + 1]))]))

    # If all the earlier steps are upstream's, the search ends at the last one.
    first_changed = bisect_left(range(len(steps) - 1), True, key=has_diverged)
    return steps[first_changed].place


def list_checksums(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of all code that is compared with upstream, for stock.json."""
    slicer, steps = _slice_length(checkout)
    yield _LENGTH, slicer.checksum(steps)
    yield from ((_OPENING, slicer.checksum(steps[: last + 1])) for last in range(len(steps)))
    yield from _list_merge(checkout)
    yield from _list_wrapper(checkout)


def _slice_length(checkout: Checkout) -> tuple[Slicer, list[SliceStep]]:
    """Return the statements that decide the dataset's length, and the slicer that found them."""
    lineage = []
    for file, name in _DATASETS.items():
        definition = index_definitions(parse_statements(checkout, file)).get(name)
        if isinstance(definition, ast.ClassDef):
            lineage.append(FoundClass(file, definition))
    slicer = Slicer(lineage, _ARGUMENTS)
    return slicer, slicer.slice("__len__", attributes=["classes"])


def _list_merge(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """Yield the name and the checksum of the conditions under which the config's merge raises."""
    merge = index_definitions(parse_statements(checkout, DEFAULTS_FILE)).get("_merge_a_into_b")
    if merge is None:
        return
    branches = (node for node in ast.walk(merge) if isinstance(node, ast.If))
    raising = (node for node in branches if ast.Raise in map(type, node.body + node.orelse))
    yield _MERGE, compute_checksum(node.test for node in raising)


def _list_wrapper(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """Yield the name and the checksum of each method with which OptimWrapper sets the rate."""
    wrapper = index_definitions(parse_statements(checkout, WRAPPER_FILE)).get("OptimWrapper")
    if wrapper is None:
        return
    methods = index_definitions(wrapper.body)
    for name in ("lr", "set_val"):
        yield f"OptimWrapper.{name}", compute_checksum([methods[name]] if name in methods else [])
