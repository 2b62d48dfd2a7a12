"""Whether a checkout's dataset class reads its data as one of upstream's does."""

import ast
import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.slicing import FoundClass, Slicer, SliceStep
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import (
    compute_checksum,
    get_last_name,
    index_definitions,
    nodes_in,
    parse_statements,
)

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
    differs_at: str = ""  # the file and line at which it finds or keeps its frames in its own way
    renames_labels: bool = False


class _Lineage(NamedTuple):
    """A dataset class and its bases, as far as a checkout has them."""

    classes: list[FoundClass]  # up to DatasetTemplate, and without it
    template: FoundClass | None
    absent: list[str]  # the bases that the checkout does not have


@remember
def read_dataset_class(checkout: Checkout, name: str, known: tuple[str, ...]) -> DatasetClass:
    """Compare a checkout's dataset class `name` with upstream's, whose names are `known`."""
    lineage = _find_lineage(checkout, name)
    if not lineage.classes:
        return DatasetClass(name if name in known else "")
    ancestors = [name, *(base.code.name for base in lineage.classes), *lineage.absent]
    stock_ancestor = next((ancestor for ancestor in ancestors if ancestor in known), "")
    sizing = _compare_sizing(lineage, stock_ancestor, known)
    roots = _list_root_checksums(lineage)
    changed_roots = (place for place, crc in roots if not _is_stock(_ROOT, crc))
    has_stock_labels = all(_is_stock(_LABELS, crc) for crc in _list_label_checksums(lineage))
    return DatasetClass(
        stock=sizing.stock,
        differs_at=sizing.differs_at or next(changed_roots, ""),
        renames_labels=not has_stock_labels,
    )


def finds_databases_as_stock(checkout: Checkout) -> bool:
    """Tell whether a checkout's gt_sampling makes a path of DB_INFO_PATH as upstream's does."""
    checksums = list(_list_database_checksums(checkout))
    return bool(checksums) and all(_is_stock(_DATABASE, crc) for crc in checksums)


def list_checksums(checkout: Checkout, known: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of all the code that is compared, for writing stock.json.

    `known` names the dataset classes of upstream, which `checkout` holds.
    """
    for name in known:
        lineage = _find_lineage(checkout, name)
        if lineage.classes:
            slicer = Slicer(lineage.classes, _INHERITED)
            steps = slicer.slice("__len__")
            yield f"{name}.__len__", slicer.checksum(steps)
            yield from ((_STATEMENT, _checksum_alone(slicer, step)) for step in steps)
            yield from ((_ROOT, crc) for _, crc in _list_root_checksums(lineage))
            yield from ((_LABELS, crc) for crc in _list_label_checksums(lineage))
    yield from ((_DATABASE, crc) for crc in _list_database_checksums(checkout))


def _is_stock(definition: str, code_checksum: int) -> bool:
    """Tell whether some release of upstream has this checksum for a definition of stock.json."""
    return not find_changed("openpcdet", [(definition, code_checksum)])


def _compare_sizing(lineage: _Lineage, ancestor: str, known: Collection[str]) -> DatasetClass:
    """Compare the code behind a class's `__len__` with that of upstream's `known` classes.

    Return the stock class that is most alike, and the place of the first difference. `ancestor`
    is the stock class that it is named after or derives from, or "".
    """
    slicer = Slicer(lineage.classes, _INHERITED)
    is_whole = bool(slicer.find_method("__init__") and slicer.find_method("__len__"))
    is_partial = bool(ancestor) and (ancestor in lineage.absent or not is_whole)
    if is_partial:
        steps = _slice_partial_class(slicer, lineage)
    else:
        steps = slicer.slice("__len__")
        whole_checksum = slicer.checksum(steps)
        for name in (ancestor, *known):
            if _is_stock(f"{name}.__len__", whole_checksum):
                return DatasetClass(name)
    for step in steps:
        if not _is_stock(_STATEMENT, _checksum_alone(slicer, step)):
            return DatasetClass(ancestor, differs_at=step.place)
    if is_partial:
        return DatasetClass(ancestor)
    # Each statement is one of upstream's, but no stock class combines them in this way.
    file, code = lineage.classes[0]
    return DatasetClass(ancestor, differs_at=f"{file}:{code.lineno}")


def _slice_partial_class(slicer: Slicer, lineage: _Lineage) -> Sequence[SliceStep]:
    """List the statements behind the length of a dataset class of which a part is not at hand.

    That part is taken to be upstream's, which calls methods such as `include_kitti_data` and
    measures lists such as `kitti_infos`.
    """
    called_prefixes = ("__init__", "include_", "balanced_")
    methods = [name for name in slicer.list_methods() if name.startswith(called_prefixes)]
    nodes = nodes_in(base.code for base in lineage.classes)
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    frame_lists = (name for name in attributes if name.endswith("infos"))
    return slicer.slice("__len__", methods, frame_lists)


def _checksum_alone(slicer: Slicer, step: SliceStep) -> int:
    """Return the checksum of one statement, without the loops and conditions around it."""
    return slicer.checksum([step._replace(nesting=())])


def _list_root_checksums(lineage: _Lineage) -> Iterator[tuple[str, int]]:
    """Yield the place and the checksum of each value that DatasetTemplate gives root_path."""
    if lineage.template is None:
        return
    for node in ast.walk(lineage.template.code):
        if isinstance(node, ast.Assign) and _get_name_or_key(node.targets[0]) == "root_path":
            yield f"{lineage.template.file}:{node.lineno}", compute_checksum([node.value])


def _list_label_checksums(lineage: _Lineage) -> Iterator[int]:
    """Yield a checksum of each value that a frame's labels get on their way to the model."""
    for base in lineage.classes:
        methods = index_definitions(base.code.body).items()
        loading = (code for name, code in methods if name.startswith(("__getitem__", "include_")))
        for node in nodes_in(loading):
            if isinstance(node, ast.Assign) and _get_name_or_key(node.targets[0]) in (
                "gt_names",
                "name",
            ):
                yield compute_checksum([node.value])
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == "gt_names":
                        yield compute_checksum([value])


def _list_database_checksums(checkout: Checkout) -> Iterator[int]:
    """Yield a checksum of the statement that makes a path of each entry of DB_INFO_PATH."""
    for node in nodes_in(parse_statements(checkout, _SAMPLER)):
        if isinstance(node, ast.For) and _get_name_or_key(node.iter) == "DB_INFO_PATH":
            assignments = [line for line in node.body if isinstance(line, ast.Assign)]
            yield compute_checksum(assignments[:1])


def _get_name_or_key(node: ast.expr) -> object:
    """Return the `name` of `name`, `x.name` or `x['name']`, or "" for another expression."""
    if isinstance(node, ast.Subscript):
        return node.slice.value if isinstance(node.slice, ast.Constant) else ""
    return get_last_name(node)


def _find_lineage(checkout: Checkout, name: str) -> _Lineage:
    """Find the class that a config's DATASET names, and its bases, nearest first."""
    classes: list[FoundClass] = []
    absent = []
    template = None
    # Each is a class's name, with the file in which that name is used.
    pending = [(_REGISTRY, _find_registered(checkout, name))]
    while pending and len(classes) < _DEEPEST:
        file, class_name = pending.pop(0)
        found = _find_imported(checkout, file, class_name) or _search_class(checkout, class_name)
        is_base = bool(classes)
        if class_name == _TEMPLATE or (is_base and found and _is_template(found)):
            template = found
        elif found is None or found in classes:
            absent.append(class_name)
        else:
            classes.append(found)
            pending += [(found.file, str(_get_name_or_key(base))) for base in found.code.bases]
    return _Lineage(classes=classes, template=template, absent=absent)


def _is_template(base: FoundClass) -> bool:
    """Tell whether a base class is a fork's copy of DatasetTemplate."""
    return "merge_all_iters_to_one_epoch" in index_definitions(base.code.body)


def _find_registered(checkout: Checkout, name: str) -> str:
    """Name the class that pcdet/datasets/__init__.py registers under `name`, or return `name`."""
    for node in nodes_in(parse_statements(checkout, _REGISTRY)):
        if type(node) is not ast.Dict:
            continue
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant) and key.value == name and type(value) is ast.Name:
                return value.id
    return name


def _find_imported(checkout: Checkout, file: str, name: str, depth: int = 0) -> FoundClass | None:
    """Find the class that a name stands for in a file. `depth` counts the imports followed."""
    if depth >= _DEEPEST:
        return None
    for node in reversed(parse_statements(checkout, file)):
        if isinstance(node, ast.ClassDef) and node.name == name:
            return FoundClass(file, node)
        if not isinstance(node, ast.ImportFrom):
            continue
        for alias in node.names:
            if (alias.asname or alias.name) == name:
                module = _locate_module(checkout, file, node)
                return _find_imported(checkout, module, alias.name, depth + 1)
    return None


def _locate_module(checkout: Checkout, file: str, node: ast.ImportFrom) -> str:
    """Return the path, inside the checkout, of the module that an import in `file` names."""
    folder = posixpath.join(file, *[".."] * node.level) if node.level else ""
    stem = posixpath.normpath(posixpath.join(folder, *(node.module or "").split(".")))
    is_package = (checkout.root / stem).is_dir()
    return f"{stem}/__init__.py" if is_package else f"{stem}.py"


def _search_class(checkout: Checkout, name: str) -> FoundClass | None:
    """Find a class by its name alone, where the imports do not lead to it."""
    opening = f"class {name}".encode(errors="replace")
    for path in sorted(path for path, code in checkout.code.items() if opening in code):
        file = path.relative_to(checkout.root).as_posix()
        definition = index_definitions(parse_statements(checkout, file)).get(name)
        if isinstance(definition, ast.ClassDef):
            return FoundClass(file, definition)
    return None
