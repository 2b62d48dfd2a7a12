"""Whether a checkout's dataset class reads its data as one of upstream's does."""

import ast
import posixpath
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.slicing import FoundClass, Slicer, SliceStep
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import checksum, definitions, nodes_in, statements

_REGISTRY = "pcdet/datasets/__init__.py"
_SAMPLER = "pcdet/datasets/augmentor/database_sampler.py"
_TEMPLATE = "DatasetTemplate"
_INHERITED = (
    *("dataset_cfg", "class_names", "training", "root_path", "mode"),
    *("total_epochs", "_merge_all_iters_to_one_epoch"),
)
_DEEPEST = 8  # bases, or imports of one name
# The definitions in stock.json, beside each class's "NAME.__len__".
_STATEMENT = "a statement behind a dataset's length"
_ROOT = "DatasetTemplate.root_path"
_LABELS = "a dataset's gt_names"
_DATABASE = "DataBaseSampler.db_info_path"


class DatasetClass(NamedTuple):
    """How the class that a config names compares with upstream's."""

    stock: str = ""  # the class of upstream that it is most like, if that is known
    own_sizing: str = ""  # the file and line at which it finds or keeps its frames in its own way
    renames_labels: bool = False


class _Lineage(NamedTuple):
    classes: list[FoundClass]  # up to DatasetTemplate, and without it
    template: FoundClass | None
    absent: list[str]  # the bases that the checkout does not have


@remembered
def read_dataset_class(checkout: Checkout, name: str, known: tuple[str, ...]) -> DatasetClass:
    """`known` names upstream's classes."""
    lineage = _find_lineage(checkout, name)
    if not lineage.classes:
        return DatasetClass(name if name in known else "")
    names = [name, *(each.code.name for each in lineage.classes), *lineage.absent]
    ancestor = next((each for each in names if each in known), "")
    stock, own_sizing = _compare_sizing(lineage, ancestor, known)
    roots = (place for place, own in _list_roots(lineage) if not _is_stock(_ROOT, own))
    renames = not all(_is_stock(_LABELS, own) for own in _list_labels(lineage))
    return DatasetClass(stock, own_sizing or next(roots, ""), renames)


def finds_databases_as_stock(checkout: Checkout) -> bool:
    found = list(_list_database_paths(checkout))
    return bool(found) and all(_is_stock(_DATABASE, own) for own in found)


def list_checksums(checkout: Checkout, known: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield all that is compared with upstream, for stock.json."""
    for name in known:
        lineage = _find_lineage(checkout, name)
        if lineage.classes:
            slicer = Slicer(lineage.classes, _INHERITED)
            steps = slicer.slice("__len__")
            yield f"{name}.__len__", slicer.checksum(steps)
            yield from ((_STATEMENT, _checksum_alone(slicer, step)) for step in steps)
            yield from ((_ROOT, own) for _, own in _list_roots(lineage))
            yield from ((_LABELS, own) for own in _list_labels(lineage))
    yield from ((_DATABASE, own) for own in _list_database_paths(checkout))


def _is_stock(definition: str, own: int) -> bool:
    return not find_changed("openpcdet", [(definition, own)])


def _compare_sizing(lineage: _Lineage, ancestor: str, known: Collection[str]) -> tuple[str, str]:
    """Give the stock class that is most alike, and the place of the first difference."""
    slicer = Slicer(lineage.classes, _INHERITED)
    is_whole = slicer.find_method("__init__") and slicer.find_method("__len__")
    is_partial = bool(ancestor) and (ancestor in lineage.absent or not is_whole)
    if is_partial:
        # What is not at hand counts as upstream's, which calls and fills these.
        called = ("__init__", "include_", "balanced_")
        methods = [name for name in slicer.list_methods() if name.startswith(called)]
        nodes = nodes_in(each.code for each in lineage.classes)
        lists = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        steps = slicer.slice("__len__", methods, (n for n in lists if n.endswith("infos")))
    else:
        steps = slicer.slice("__len__")
        whole = slicer.checksum(steps)
        for name in (ancestor, *known):
            if _is_stock(f"{name}.__len__", whole):
                return name, ""
    for step in steps:
        if not _is_stock(_STATEMENT, _checksum_alone(slicer, step)):
            return ancestor, step.place
    file, code = lineage.classes[0]
    return ancestor, "" if is_partial else f"{file}:{code.lineno}"


def _checksum_alone(slicer: Slicer, step: SliceStep) -> int:
    return slicer.checksum([step._replace(nesting=())])


def _list_roots(lineage: _Lineage) -> Iterator[tuple[str, int]]:
    """Yield the place and the checksum of each value that DatasetTemplate gives root_path."""
    if lineage.template is None:
        return
    for node in ast.walk(lineage.template.code):
        if isinstance(node, ast.Assign) and _last_word(node.targets[0]) == "root_path":
            yield f"{lineage.template.file}:{node.lineno}", checksum([node.value])


def _list_labels(lineage: _Lineage) -> Iterator[int]:
    """Yield a checksum of each value that a frame's labels get on their way to the model."""
    for found in lineage.classes:
        methods = definitions(found.code.body).items()
        loading = (code for name, code in methods if name.startswith(("__getitem__", "include_")))
        for node in nodes_in(loading):
            if isinstance(node, ast.Assign) and _last_word(node.targets[0]) in ("gt_names", "name"):
                yield checksum([node.value])
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == "gt_names":
                        yield checksum([value])


def _list_database_paths(checkout: Checkout) -> Iterator[int]:
    """Yield a checksum of the statement that makes a path of each entry of DB_INFO_PATH."""
    for node in nodes_in(statements(checkout, _SAMPLER)):
        if isinstance(node, ast.For) and _last_word(node.iter) == "DB_INFO_PATH":
            yield checksum([each for each in node.body if isinstance(each, ast.Assign)][:1])


def _last_word(node: ast.expr) -> object:
    """Give the `name` of `name`, `x.name` or `x['name']`."""
    if isinstance(node, ast.Subscript):
        return node.slice.value if isinstance(node.slice, ast.Constant) else ""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _find_lineage(checkout: Checkout, name: str) -> _Lineage:
    classes: list[FoundClass] = []
    absent = []
    template = None
    pending = [(_REGISTRY, _find_registered(checkout, name))]
    while pending and len(classes) < _DEEPEST:
        file, wanted = pending.pop(0)
        found = _find_imported(checkout, file, wanted) or _search_class(checkout, wanted)
        if wanted == _TEMPLATE or (classes and found and _is_template(found)):
            template = found
        elif found is None or found in classes:
            absent.append(wanted)
        else:
            classes.append(found)
            pending += [(found.file, str(_last_word(base))) for base in found.code.bases]
    return _Lineage(classes, template, absent)


def _is_template(found: FoundClass) -> bool:
    """Tell whether a base class is a fork's copy of DatasetTemplate."""
    return "merge_all_iters_to_one_epoch" in definitions(found.code.body)


def _find_registered(checkout: Checkout, name: str) -> str:
    """Give the class that the table in pcdet/datasets/__init__.py has under this name."""
    for node in nodes_in(statements(checkout, _REGISTRY)):
        for key, value in (
            zip(node.keys, node.values, strict=True) if type(node) is ast.Dict else ()
        ):
            if isinstance(key, ast.Constant) and key.value == name and type(value) is ast.Name:
                return value.id
    return name


def _find_imported(checkout: Checkout, file: str, name: str, depth: int = 0) -> FoundClass | None:
    """Find the class that a name stands for in a file."""
    for node in reversed(statements(checkout, file) if depth < _DEEPEST else []):
        if isinstance(node, ast.ClassDef) and node.name == name:
            return FoundClass(file, node)
        if isinstance(node, ast.ImportFrom):
            folder = posixpath.join(file, *[".."] * node.level) if node.level else ""
            stem = posixpath.normpath(posixpath.join(folder, *(node.module or "").split(".")))
            for alias in (each for each in node.names if (each.asname or each.name) == name):
                is_package = (checkout.root / stem).is_dir()
                module = f"{stem}/__init__.py" if is_package else f"{stem}.py"
                return _find_imported(checkout, module, alias.name, depth + 1)
    return None


def _search_class(checkout: Checkout, name: str) -> FoundClass | None:
    """Find a class by its name alone, where the imports do not lead to it."""
    opening = f"class {name}".encode(errors="replace")
    for path in sorted(path for path, code in checkout.code.items() if opening in code):
        file = path.relative_to(checkout.root).as_posix()
        found = definitions(statements(checkout, file)).get(name)
        if isinstance(found, ast.ClassDef):
            return FoundClass(file, found)
    return None
