"""Which labels the dataset class in lib/dataset/DOTA.py keeps."""

import ast
import copy
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.words import shorten
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import compute_checksum, index_definitions, nodes_in, parse_statements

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
    differs_at: str = ""  # the file and line at which it reads in a way that lrviz does not


_STOCK = {
    "DOTA": LabelRules(),
    "DOTA_oriented": LabelRules(),
    "DOTA_oriented_v2": LabelRules(difficulty="0", smallest=10),
}


def read_label_rules(name: str, checkout: Checkout | None) -> LabelRules:
    """Read which labels the dataset class `name` keeps. Raise LrvizError if that is not clear.

    Upstream's rules serve only where the file is not at hand, since nearly every fork edits it.
    """
    if name in _STOCK and not (checkout and checkout.text(_FILE).strip()):
        return _STOCK[name]
    definition = (
        index_definitions(parse_statements(checkout, _FILE)).get(name) if checkout else None
    )
    body = _list_loading_code(definition) if definition else []
    nodes = list(nodes_in(body))
    difficulty = _find_difficulty(nodes)
    constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
    if difficulty is None or "labelTxt" not in constants:
        raise LrvizError(f"lrviz cannot count the images of the dataset class {shorten(name)}")
    sizes = [size for _, size in _find_compared(nodes, "xmax - xmin") if isinstance(size, int)]
    conditions = [node.test for node in nodes if isinstance(node, ast.If)]
    return LabelRules(
        difficulty=".*" if _uses_difficult(nodes) else difficulty,
        smallest=sizes[0] if sizes else None,
        classes=_find_classes(nodes),
        only_train=(ast.Eq, "train") in _find_compared(conditions, "self.image_set"),
        suffix=_find_suffix(nodes),
        is_read=True,
        differs_at=_find_changed_picking(body),
    )


def _find_difficulty(nodes: Sequence[ast.AST]) -> str | None:
    """Turn a filter such as `if obj[9] != '1'` into a regex for the difficulties that it keeps.

    Return None unless the syntax nodes have exactly one such filter, with a number.
    """
    filters = [test for node in nodes if isinstance(node, ast.comprehension) for test in node.ifs]
    comparisons = list(_find_compared(filters, "obj[9]"))
    if len(comparisons) != 1:
        return None
    operator, level = comparisons[0]
    if not str(level).isdecimal():
        return None
    return str(level) if operator is ast.Eq else rf"(?!{level}$).*"


def _find_changed_picking(body: Sequence[ast.stmt]) -> str:
    """Return the file and line at which a class picks files or labels unlike upstream, or ""."""
    for line, code_checksum in _list_picking_checksums(body):
        if find_changed("dota", [(_READING, code_checksum)]):
            return f"{_FILE}:{line}"
    return ""


def list_checksums(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of the dataset code that is compared, for writing stock.json."""
    for name, definition in index_definitions(parse_statements(checkout, _FILE)).items():
        if name in _STOCK:
            for _, code_checksum in _list_picking_checksums(_list_loading_code(definition)):
                yield _READING, code_checksum


def _list_loading_code(dataset_class: ast.FunctionDef | ast.ClassDef) -> list[ast.stmt]:
    """Return the body of a dataset class, without the methods that training never calls.

    Those score and write the detections. Training starts from `__init__` and `gt_roidb`.
    """
    methods = index_definitions(dataset_class.body)
    if "gt_roidb" not in methods:  # its base class may call any of them
        return dataset_class.body
    used = {"__init__", "gt_roidb"}
    while True:
        nodes = nodes_in(code for name, code in methods.items() if name in used)
        named = {node.attr for node in nodes if isinstance(node, ast.Attribute)} & methods.keys()
        if named <= used:
            break
        used |= named
    # A statement without a name, such as an assignment, is no method and always runs.
    return [code for code in dataset_class.body if not hasattr(code, "name") or code.name in used]


def _find_compared(nodes: Sequence[ast.AST], left: str) -> Iterator[tuple[type, object]]:
    """Yield the operator's type and the constant of each comparison such as `LEFT == 1`.

    `left` is the source text of its left side.
    """
    for node in nodes:
        match node:
            case ast.Compare(first, [operator], [ast.Constant(value)]):
                if ast.unparse(first) == left:
                    yield type(operator), value


def _uses_difficult(nodes: Sequence[ast.AST]) -> bool:
    """Tell whether a dict among the nodes has 'use_diff': True, which keeps difficult boxes."""
    for node in nodes:
        if type(node) is not ast.Dict:
            continue
        for key, value in zip(node.keys, node.values, strict=True):
            if getattr(key, "value", None) == "use_diff":
                return isinstance(value, ast.Constant) and bool(value.value)
    return False


def _find_classes(nodes: Sequence[ast.AST]) -> list[str]:
    """Return the names in `self.classes = [...]`, if the code looks each label up among them.

    Return [] unless there is exactly one such assignment, of constants only.
    """
    assignments = [node for node in nodes if isinstance(node, ast.Assign | ast.AugAssign)]
    values = [node.value for node in assignments if _unparse_target(node) == "self.classes"]
    is_looked_up = any(_unparse_target(node) == "cls" for node in assignments)
    if not (is_looked_up and len(values) == 1 and isinstance(values[0], ast.List | ast.Tuple)):
        return []
    items = values[0].elts
    names = [str(item.value) for item in items if isinstance(item, ast.Constant)]
    return names if len(names) == len(items) else []


def _unparse_target(node: ast.Assign | ast.AugAssign) -> str:
    """Return the source text of what a statement assigns to."""
    return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)


def _find_suffix(nodes: Sequence[ast.AST]) -> str:
    """Return the images' suffix from `os.path.join(…, 'images', index + '.png')`, or ""."""
    for node in nodes:
        match node:
            case ast.Call(args=[*_, ast.Constant("images"), ast.BinOp(right=ast.Constant(suffix))]):
                return str(suffix)
    return ""


def _list_picking_checksums(body: Sequence[ast.stmt]) -> Iterator[tuple[int, int]]:
    """Yield the line and the checksum of each value or condition that picks files or labels."""
    for node in nodes_in(body):
        if isinstance(node, ast.Assign | ast.AugAssign) and _unparse_target(node) in _PICKING:
            yield node.lineno, compute_checksum([_blank_known_variations(node.value)])
        elif isinstance(node, ast.If) and any(map(_skips_or_keeps, node.body + node.orelse)):
            yield node.lineno, compute_checksum([_blank_known_variations(node.test)])


def _skips_or_keeps(statement: ast.stmt) -> bool:
    """Tell whether a statement leaves a loop's round, or changes a list of files or labels."""
    match statement:
        case ast.Continue() | ast.Break():
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "remove" | "pop"))):
            return name in _PICKING
    return False


def _blank_known_variations(code: ast.expr) -> ast.expr:
    """Copy an expression without the difficulty, the smallest size and the suffix in it.

    LabelRules holds those, so a fork that changes only them keeps upstream's checksum.
    """
    code = copy.deepcopy(code)
    sizes: dict[object, int] = {}
    for node in ast.walk(code):
        match node:
            case ast.Compare(ast.Subscript(), [ast.Eq() | ast.NotEq()], [ast.Constant()]):
                node.ops = []
                node.comparators = []
            case ast.Compare(ast.BinOp(), [ast.Gt()], [ast.Constant(int(size)) as limit]):
                limit.value = sizes.setdefault(size, len(sizes))  # both sides share one limit
            case ast.Call(
                args=[*_, ast.Constant("images"), ast.BinOp(right=ast.Constant() as suffix)]
            ):
                suffix.value = ""
    return code
