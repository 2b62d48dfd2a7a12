"""Whether a checkout's datasets and samplers find their samples as upstream's do."""

import re
from collections.abc import Collection, Iterator, Mapping
from zlib import crc32

from lrviz.trainers.openmmlab.code.classes import find_definition
from lrviz.workspace.checkout import Checkout

SAMPLERS = ("GroupSampler", "DistributedGroupSampler")
COCO = "CocoDataset"
CUSTOM = "CustomDataset"
_CLASSES_OF_FRAME = "get_cat_ids"
_LOADING = re.compile(
    "__len__|load_(annotations|data_list|infos)|_filter_imgs|filter_data|_get_sample_indices"
)
_SETS_SAMPLES = re.compile(
    r"self\.((data|img|_nusc|_waymo)_infos|data_list|num_samples|times|_ori_len) [-+*/]*= .*"
)
_BRANCH = re.compile(r"(if|elif|else|for|while|continue|break|return)\b")
_NAME = re.compile(r"(?:self\.)?\w+")
# Those of the stock releases, as scripts/openmmlab_checksums.py prints them.
_STOCK = """
07692b92 0dd8d993 11d8aef7 11e8d16a 1831b470 1b13453d 1f81589e 21f41014 25fdac30 2644de24 2ab8105f
2b2912bd 2cd5898e 305f3964 349d207d 369bffeb 39942012 3dc049ee 3ef94b27 40044dca 4dacaff1 4e578a7a
4fc38ee4 500769e9 540e0906 5b4f8ba0 65d40037 667793c7 68922b86 6b61c72d 6bc4abdb 7786488e 790fb6b6
7b0455e6 8027de0d 878c2f3f 89310782 90193073 9098d671 982d3429 9e1fb067 9f91130f a33222af a5b5772c
a72c12ed a77c02a5 a8df7686 aebc7e12 b6c47322 b9dbba32 ba25ebb9 bd24f0a9 c39138aa c764826c c7b8ec3c
c7e47e6d cec892c1 d2aa5dcb d75ebef2 d9119a00 de9da577 efdb290d f12f48b9 f4b8c36c f8d253df f94b4712
f996c529
"""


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
    return bool(own and attribute not in own.bodies.get("_filter_imgs", attribute))


def changed_methods(checkout: Checkout, stock: Collection[str], resampled: str) -> list[str]:
    """`resampled` is the class of a dataset that CBGS resamples, if there is one."""
    found = [(name, *each) for name in stock for each in loading_checksums(checkout, name)]
    found += ((resampled, *each) for each in class_checksums(checkout, resampled))
    return sorted({f"{name}.{method}" for name, method, crc in found if crc not in _STOCK.split()})


def class_checksums(checkout: Checkout, name: str) -> Iterator[tuple[str, str]]:
    """For the method that tells CBGS which classes a frame has."""
    own = find_definition(checkout, name) if name else None
    if own and (text := own.bodies.get(_CLASSES_OF_FRAME)):
        yield _CLASSES_OF_FRAME, _checksum(text)


def loading_checksums(checkout: Checkout, name: str) -> Iterator[tuple[str, str]]:
    """For each method of a class that has a say in its samples."""
    own = find_definition(checkout, name)
    lineage = own.summary.lineage if own else ()
    for each in filter(None, (find_definition(checkout, ancestor) for ancestor in lineage)):
        # An ancestor's methods may be overridden, but its __init__ is called.
        methods = each.bodies if each is own else {"__init__": each.bodies.get("__init__", "")}
        for method, lines in _loading_code(methods).items():
            yield method, _checksum(lines)


def _checksum(code: str) -> str:
    # Python's versions differ in the brackets that they write.
    return f"{crc32(re.sub('[()]', '', code).encode()):08x}"


def _loading_code(methods: Mapping[str, str]) -> dict[str, str]:
    """The lines that decide which samples there are, by method."""
    found = {}
    for name, text in methods.items():
        if _LOADING.fullmatch(name):
            found[name] = _deciding_lines(text)
        elif assignments := [match[0] for match in _SETS_SAMPLES.finditer(text)]:
            found[name] = "\n".join(assignments)
    return found


def _deciding_lines(text: str) -> str:
    """The branches and what they depend on. An edit such as .jpg for .png is not among them."""
    lines = [line.strip() for line in text.splitlines()]
    tested = {name for line in filter(_BRANCH.match, lines) for name in _NAME.findall(line)}
    return "\n".join(
        line
        for line in lines
        if tested.intersection(_NAME.findall(line)[:1]) or _SETS_SAMPLES.match(line)
    )
