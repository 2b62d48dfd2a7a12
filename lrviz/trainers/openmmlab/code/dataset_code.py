"""Whether a checkout's datasets and samplers find their samples as upstream's do."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from zlib import crc32

from lrviz.trainers.openmmlab.code.classes import Body, find_definition
from lrviz.trainers.openmmlab.code.runner_setup import list_names, name_of
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import nodes_in

SAMPLERS = ("GroupSampler", "DistributedGroupSampler")
COCO = "CocoDataset"
CUSTOM = "CustomDataset"
# In stock.json. The libraries copy these methods from class to class, so they share one entry.
LOADING_CODE = "loading of samples"
_CLASSES_OF_FRAME = "get_cat_ids"
_LOADING = {
    *("__len__", "load_annotations", "load_data_list", "load_infos"),
    *("_filter_imgs", "filter_data", "_get_sample_indices"),
}
# The attributes that hold a dataset's samples, or their number.
_SAMPLES = {
    *("data_infos", "img_infos", "_nusc_infos", "_waymo_infos"),
    *("data_list", "num_samples", "times", "_ori_len"),
}
# These two read the lines that ast.unparse writes, to choose those that go into a checksum.
_BRANCH = re.compile(r"(if|elif|else|for|while|continue|break|return)\b")
_NAME = re.compile(r"(?:self\.)?\w+")


def find_stock_class(checkout: Checkout, name: str, known: Collection[str]) -> str:
    """Name the one of `known` whose way of loading this class keeps, or '' if there is none."""
    whole = find_definition(checkout, name)
    lineage = whole.summary.lineage if whole else ()
    # ReDet and its kind have a DOTADataset of their own, in COCO's format.
    if COCO in lineage and "DOTA" in name:
        known = [COCO]
    # Users give this name to their own subclass of another stock class.
    if CUSTOM in lineage:
        ancestors = lineage[lineage.index(CUSTOM) + 1 :]
        if any(ancestor in known for ancestor in ancestors):
            known = [each for each in known if each != CUSTOM]
    own = find_definition(checkout, name, known)
    if own is None:
        return name if name in known else ""
    if _loading_code(own.bodies):
        return ""
    return next((each for each in own.summary.lineage if each in known), "")


def filter_ignores(checkout: Checkout, stock: str, attribute: str) -> bool:
    """Whether the checkout has a release of the class whose filter does not look at this."""
    own = find_definition(checkout, stock)
    body = own.bodies.get("_filter_imgs") if own else None
    return body is not None and attribute not in list_names(nodes_in(body))


def refuses_unknown_labels(checkout: Checkout, name: str) -> bool:
    """Tell whether the loader takes a label's name as it is written, and must find it."""
    own = find_definition(checkout, name)
    body = own and (own.bodies.get("load_annotations") or own.bodies.get("load_data_list"))
    if not body:
        return True
    nodes = list(nodes_in(body))
    guarded = {id(inner) for node in nodes if isinstance(node, ast.Try) for inner in ast.walk(node)}
    assignments = (
        node for node in nodes if isinstance(node, ast.Assign) and id(node) not in guarded
    )
    values = [ast.unparse(node.value) for node in assignments]
    tests = (node.test for node in nodes if isinstance(node, ast.If))
    is_tested = any("cls_name" in list_names(ast.walk(test)) for test in tests)
    return "bbox_info[8]" in values and "cls_map[cls_name]" in values and not is_tested


def changed_methods(checkout: Checkout, stock: Collection[str], resampled: str) -> list[str]:
    """`resampled` is the class of a dataset that CBGS resamples, if there is one."""
    found = [(name, *each) for name in stock for each in loading_checksums(checkout, name)]
    found += ((resampled, *each) for each in class_checksums(checkout, resampled))
    changed = (each for each in found if find_changed("openmmlab", [(LOADING_CODE, each[2])]))
    return sorted({f"{name}.{method}" for name, method, _ in changed})


def class_checksums(checkout: Checkout, name: str) -> Iterator[tuple[str, int]]:
    """For the method that tells CBGS which classes a frame has."""
    own = find_definition(checkout, name) if name else None
    if own and (body := own.bodies.get(_CLASSES_OF_FRAME)):
        yield _CLASSES_OF_FRAME, _checksum(_unparse(body))


@remembered
def loading_checksums(checkout: Checkout, name: str) -> list[tuple[str, int]]:
    """For each method of a class that has a say in its samples."""
    own = find_definition(checkout, name)
    lineage = own.summary.lineage if own else ()
    found = []
    for each in filter(None, (find_definition(checkout, ancestor) for ancestor in lineage)):
        # An ancestor's methods may be overridden, but its __init__ is called.
        methods = each.bodies if each is own else {"__init__": each.bodies.get("__init__", ())}
        found += [(method, _checksum(lines)) for method, lines in _loading_code(methods).items()]
    return found


def _checksum(code: str) -> int:
    # Python's versions differ in the brackets that they write.
    return crc32(code.replace("(", "").replace(")", "").encode())


def _unparse(body: Iterable[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, body))


def _loading_code(methods: Mapping[str, Body]) -> dict[str, str]:
    """The lines that decide which samples there are, by method."""
    found = {}
    for name, body in methods.items():
        if name in _LOADING:
            found[name] = _deciding_lines(body)
        elif assignments := _list_sample_assignments(body):
            found[name] = _unparse(assignments)
    return found


@remembered
def _list_sample_assignments(body: Body) -> list[ast.stmt]:
    found: list[ast.stmt] = []
    for node in nodes_in(body):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            # In `self.data, self.data_list = …`, the one that counts need not come first.
            parts = (part for target in targets for part in getattr(target, "elts", [target]))
            if any(map(_holds_samples, parts)):
                found.append(node)
    return sorted(found, key=lambda node: node.lineno)


def _holds_samples(target: ast.expr) -> bool:
    is_own = isinstance(target, ast.Attribute) and name_of(target.value) == "self"
    return is_own and name_of(target) in _SAMPLES


def _deciding_lines(body: Body) -> str:
    """The branches and what they depend on. An edit such as .jpg for .png is not among them."""
    lines = [line.strip() for line in _unparse(body).splitlines()]
    tested = {name for line in filter(_BRANCH.match, lines) for name in _NAME.findall(line)}
    assignments = set(map(ast.unparse, _list_sample_assignments(body)))
    return "\n".join(
        line
        for line in lines
        if tested.intersection(_NAME.findall(line)[:1]) or line in assignments
    )
