"""Which labels the dataset class in lib/dataset/DOTA.py keeps."""

import ast
import copy
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.words import shorten
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import checksum, definitions, nodes_in, statements

_FILE = "lib/dataset/DOTA.py"
_READING = "a statement that picks a dataset's files or labels"  # in stock.json
# The variables that say which files a class opens, or which of their lines it takes.
_PICKING = {
    *("objs", "non_diff_objs", "valid_objs", "lines", "image_lists", "cls"),
    *("image_set_index_file", "image_file", "filename", "cache_file"),
}


class LabelRules(NamedTuple):
    """What a dataset class does with a label."""

    difficulty: str = r"(?!1$).*"  # a pattern for those that it keeps
    smallest: int | None = None  # a box must be wider and higher than this, within its image
    classes: Collection[str] = ()  # none where they are not known
    only_train: bool = True  # it reads no labels for an image set of another name
    suffix: str = ".png"  # of the images; empty where it is not known
    is_read: bool = False  # from the checkout's code
    own_reading: str = ""  # the file and line at which it reads in a way that lrviz does not


_STOCK = {
    "DOTA": LabelRules(),
    "DOTA_oriented": LabelRules(),
    "DOTA_oriented_v2": LabelRules("0", 10),
}


def label_rules(name: str, checkout: Checkout | None) -> LabelRules:
    """Nearly every fork edits this class, if only for its own class names."""
    if name in _STOCK and not (checkout and checkout.text(_FILE).strip()):
        return _STOCK[name]
    found = definitions(statements(checkout, _FILE)).get(name) if checkout else None
    body = _list_loading(found) if found else []
    nodes = list(nodes_in(body))
    filters = [test for node in nodes if isinstance(node, ast.comprehension) for test in node.ifs]
    kept = list(_find_compared(filters, "obj[9]"))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    if len(kept) != 1 or "labelTxt" not in texts or not str(kept[0][1]).isdecimal():
        raise LrvizError(f"lrviz cannot count the images of the dataset class {shorten(name)}")
    comparison, level = kept[0]
    difficulty = str(level) if comparison is ast.Eq else rf"(?!{level}$).*"
    sizes = [size for _, size in _find_compared(nodes, "xmax - xmin") if isinstance(size, int)]
    tests = [node.test for node in nodes if isinstance(node, ast.If)]
    own = (line for line, each in _list_picking(body) if find_changed("dota", [(_READING, each)]))
    line = next(own, 0)
    return LabelRules(
        difficulty=".*" if _uses_difficult(nodes) else difficulty,
        smallest=sizes[0] if sizes else None,
        classes=_find_classes(nodes),
        only_train=(ast.Eq, "train") in _find_compared(tests, "self.image_set"),
        suffix=_find_suffix(nodes),
        is_read=True,
        own_reading=f"{_FILE}:{line}" if line else "",
    )


def list_checksums(checkout: Checkout) -> Iterator[tuple[str, int]]:
    for name, found in definitions(statements(checkout, _FILE)).items():
        if name in _STOCK:
            yield from ((_READING, own) for _, own in _list_picking(_list_loading(found)))


def _list_loading(found: ast.FunctionDef | ast.ClassDef) -> list[ast.stmt]:
    """Leave out the methods that score and write the detections, which training never calls."""
    methods = definitions(found.body)
    used = {"__init__", "gt_roidb"}
    for _ in methods:
        nodes = nodes_in(code for name, code in methods.items() if name in used)
        named = {node.attr for node in nodes if isinstance(node, ast.Attribute)} & methods.keys()
        if named <= used:
            break
        used |= named
    if "gt_roidb" not in methods:  # its base class may call any of them
        return found.body
    return [each for each in found.body if getattr(each, "name", "__init__") in used]


def _find_compared(nodes: Sequence[ast.AST], left: str) -> Iterator[tuple[type, object]]:
    """Yield the operator and the constant of each node such as `left == 1`."""
    for node in nodes:
        match node:
            case ast.Compare(first, [operator], [ast.Constant(value)]):
                if ast.unparse(first) == left:
                    yield type(operator), value


def _uses_difficult(nodes: Sequence[ast.AST]) -> bool:
    for node in nodes:
        for key, value in (
            zip(node.keys, node.values, strict=True) if type(node) is ast.Dict else ()
        ):
            if getattr(key, "value", None) == "use_diff":
                return isinstance(value, ast.Constant) and bool(value.value)
    return False


def _find_classes(nodes: Sequence[ast.AST]) -> list[str]:
    """Name the classes, if they are one list of texts in which a label is looked up."""
    assigned = [node for node in nodes if isinstance(node, ast.Assign | ast.AugAssign)]
    lists = [node.value for node in assigned if _name_target(node) == "self.classes"]
    is_looked_up = any(_name_target(node) == "cls" for node in assigned)
    if not (is_looked_up and len(lists) == 1 and isinstance(lists[0], ast.List | ast.Tuple)):
        return []
    names = [item.value for item in lists[0].elts if isinstance(item, ast.Constant)]
    return list(map(str, names)) if len(names) == len(lists[0].elts) else []


def _name_target(node: ast.Assign | ast.AugAssign) -> str:
    return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)


def _find_suffix(nodes: Sequence[ast.AST]) -> str:
    """Find it in `os.path.join(…, 'images', index + '.png')`."""
    for node in nodes:
        match node:
            case ast.Call(args=[*_, ast.Constant("images"), ast.BinOp(right=ast.Constant(suffix))]):
                return str(suffix)
    return ""


def _list_picking(body: Sequence[ast.stmt]) -> Iterator[tuple[int, int]]:
    """Yield the line and the checksum of each value or condition that picks files or labels."""
    for node in nodes_in(body):
        if isinstance(node, ast.Assign | ast.AugAssign) and _name_target(node) in _PICKING:
            yield node.lineno, checksum([_blank_followed(node.value)])
        elif isinstance(node, ast.If) and any(map(_skips_or_keeps, node.body + node.orelse)):
            yield node.lineno, checksum([_blank_followed(node.test)])


def _skips_or_keeps(statement: ast.stmt) -> bool:
    match statement:
        case ast.Continue() | ast.Break():
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "remove" | "pop"))):
            return name in _PICKING
    return False


def _blank_followed(code: ast.expr) -> ast.expr:
    """Take out what LabelRules follows: the difficulty, the smallest size and the suffix."""
    code = copy.deepcopy(code)
    sizes: dict[object, int] = {}
    for node in ast.walk(code):
        match node:
            case ast.Compare(ast.Subscript(), [ast.Eq() | ast.NotEq()], [ast.Constant()]):
                node.ops, node.comparators = [], []
            case ast.Compare(ast.BinOp(), [ast.Gt()], [ast.Constant(int(size)) as limit]):
                limit.value = sizes.setdefault(size, len(sizes))  # both sides share one limit
            case ast.Call(
                args=[*_, ast.Constant("images"), ast.BinOp(right=ast.Constant() as end)]
            ):
                end.value = ""
    return code
