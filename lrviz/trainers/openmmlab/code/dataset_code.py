"""Whether a checkout's datasets and samplers find their samples as upstream's do."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from zlib import crc32

from lrviz.trainers.openmmlab.code.classes import Body, find_definition
from lrviz.trainers.openmmlab.code.runner_setup import list_names
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import get_last_name, nodes_in

SAMPLERS = ("GroupSampler", "DistributedGroupSampler")
COCO = "CocoDataset"
CUSTOM = "CustomDataset"
# In stock.json. The libraries copy these methods from class to class, so they share one entry.
LOADING_CODE = "loading of samples"
_CLASSES_OF_FRAME = "get_cat_ids"
_LOADING_METHODS = {
    *("__len__", "load_annotations", "load_data_list", "load_infos"),
    *("_filter_imgs", "filter_data", "_get_sample_indices"),
}
# The attributes that hold a dataset's samples, or their number.
_SAMPLE_ATTRIBUTES = {
    *("data_infos", "img_infos", "_nusc_infos", "_waymo_infos"),
    *("data_list", "num_samples", "times", "_ori_len"),
}
# These two read the lines that ast.unparse writes, to choose those that go into a checksum.
_BRANCH = re.compile(r"(if|elif|else|for|while|continue|break|return)\b")
_NAME = re.compile(r"(?:self\.)?\w+")


def find_stock_class(checkout: Checkout, name: str, known: Collection[str]) -> str:
    """Return the stock class in `known` that loads its samples as the class `name` does.

    That is the class itself or its nearest such ancestor. Return '' if there is none, or if the
    checkout's classes in between have loading code of their own.
    """
    definition = find_definition(checkout, name)
    lineage = definition.summary.lineage if definition else ()
    # ReDet and its kind have a DOTADataset of their own, in COCO's format.
    if COCO in lineage and "DOTA" in name:
        known = [COCO]
    # Users give this name to their own subclass of another stock class.
    if CUSTOM in lineage:
        ancestors = lineage[lineage.index(CUSTOM) + 1 :]
        if any(ancestor in known for ancestor in ancestors):
            known = [stock for stock in known if stock != CUSTOM]
    subclass = find_definition(checkout, name, known)
    if subclass is None:
        return name if name in known else ""
    if _extract_loading_code(subclass.bodies):
        return ""
    return next((ancestor for ancestor in subclass.summary.lineage if ancestor in known), "")


def filter_ignores(checkout: Checkout, stock: str, attribute: str) -> bool:
    """Tell whether the checkout's copy of the dataset class `stock` filters without an attribute.

    Older releases of `_filter_imgs` do. It is False if the checkout has no such method.
    """
    definition = find_definition(checkout, stock)
    body = definition.bodies.get("_filter_imgs") if definition else None
    return body is not None and attribute not in list_names(nodes_in(body))


def refuses_unknown_labels(checkout: Checkout, name: str) -> bool:
    """Tell whether the DOTA dataset class `name` crashes on a label that is not among its classes.

    MMRotate's does: it looks the name up as it is written, with no `try` or `if` around that.
    A class whose loading code is not in the checkout is taken to do the same.
    """
    definition = find_definition(checkout, name)
    bodies = definition.bodies if definition else {}
    body = bodies.get("load_annotations") or bodies.get("load_data_list")
    if not body:
        return True
    nodes = list(nodes_in(body))
    tries = (node for node in nodes if isinstance(node, ast.Try))
    guarded = {id(node) for statement in tries for node in ast.walk(statement)}
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    unguarded = [ast.unparse(node.value) for node in assignments if id(node) not in guarded]
    tests = (node.test for node in nodes if isinstance(node, ast.If))
    is_tested = any("cls_name" in list_names(ast.walk(test)) for test in tests)
    return "bbox_info[8]" in unguarded and "cls_map[cls_name]" in unguarded and not is_tested


def list_changed_methods(checkout: Checkout, stock: Collection[str], resampled: str) -> list[str]:
    """List as `Class.method` the loading code of the `stock` classes that the checkout has edited.

    `resampled` is the class of a dataset that CBGS resamples, or ''.
    """
    checksums_by_class = [(name, list_loading_checksums(checkout, name)) for name in stock]
    checksums_by_class.append((resampled, list(list_resampling_checksums(checkout, resampled))))
    changed = set()
    for name, checksums in checksums_by_class:
        for method, checksum in checksums:
            if find_changed("openmmlab", [(LOADING_CODE, checksum)]):
                changed.add(f"{name}.{method}")
    return sorted(changed)


def list_resampling_checksums(checkout: Checkout, name: str) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of the method that tells CBGS which classes a frame has.

    Yield nothing if the checkout has no dataset class `name` with that method.
    """
    definition = find_definition(checkout, name) if name else None
    body = definition.bodies.get(_CLASSES_OF_FRAME) if definition else None
    if body:
        yield _CLASSES_OF_FRAME, _compute_checksum(_unparse(body))


@remember
def list_loading_checksums(checkout: Checkout, name: str) -> list[tuple[str, int]]:
    """List the name and checksum of each method that decides which samples a class has."""
    definition = find_definition(checkout, name)
    if definition is None:
        return []
    checksums = []
    for ancestor_name in definition.summary.lineage:
        ancestor = find_definition(checkout, ancestor_name)
        if ancestor is None:
            continue
        methods = ancestor.bodies
        if ancestor is not definition:
            # An ancestor's methods may be overridden, but its __init__ is called.
            methods = {"__init__": methods.get("__init__", ())}
        for method, code in _extract_loading_code(methods).items():
            checksums.append((method, _compute_checksum(code)))
    return checksums


def _compute_checksum(code: str) -> int:
    # Python's versions differ in the brackets that they write.
    return crc32(code.replace("(", "").replace(")", "").encode())


def _unparse(body: Iterable[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, body))


def _extract_loading_code(methods: Mapping[str, Body]) -> dict[str, str]:
    """Map each method that decides which samples a dataset has to the lines that do so."""
    code_by_method = {}
    for name, body in methods.items():
        if name in _LOADING_METHODS:
            code_by_method[name] = _extract_deciding_lines(body)
        elif assignments := _list_sample_assignments(body):
            code_by_method[name] = _unparse(assignments)
    return code_by_method


@remember
def _list_sample_assignments(body: Body) -> list[ast.stmt]:
    """List a method's assignments to the attributes that hold the samples, line by line."""
    assignments: list[ast.stmt] = []
    for node in nodes_in(body):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            # In `self.data, self.data_list = …`, the one that counts need not come first.
            parts = (part for target in targets for part in getattr(target, "elts", [target]))
            if any(map(_holds_samples, parts)):
                assignments.append(node)
    return sorted(assignments, key=lambda node: node.lineno)


def _holds_samples(target: ast.expr) -> bool:
    """Tell whether an assignment's target is one such as `self.data_list`."""
    is_on_self = isinstance(target, ast.Attribute) and get_last_name(target.value) == "self"
    return is_on_self and get_last_name(target) in _SAMPLE_ATTRIBUTES


def _extract_deciding_lines(body: Body) -> str:
    """Keep of a method its branches, the lines that feed them, and those that store its samples.

    So an edit that cannot change the number of samples, such as .jpg for .png, is left out.
    """
    lines = [line.strip() for line in _unparse(body).splitlines()]
    # These include the keywords, so the branches themselves are kept too.
    names_in_branches = {
        name for line in filter(_BRANCH.match, lines) for name in _NAME.findall(line)
    }
    assignments = set(map(ast.unparse, _list_sample_assignments(body)))
    kept = []
    for line in lines:
        first_name = _NAME.search(line)
        if (first_name and first_name[0] in names_in_branches) or line in assignments:
            kept.append(line)
    return "\n".join(kept)
