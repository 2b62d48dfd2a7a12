"""Whether a checkout's datasets and samplers find their samples as upstream's do."""

import re
from collections.abc import Collection, Iterator, Mapping
from zlib import crc32

from lrviz.errors import LrvizError
from lrviz.trainers.openmmlab.code.traits import Code
from lrviz.words import shortened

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
0dd8d993 11d8aef7 11e8d16a 1831b470 1b13453d 1f81589e 21f41014 25fdac30 2644de24 2ab8105f 2b2912bd
2cd5898e 305f3964 349d207d 39942012 3dc049ee 40044dca 4dacaff1 4e578a7a 500769e9 540e0906 5b4f8ba0
65d40037 667793c7 68922b86 6b61c72d 6bc4abdb 7786488e 790fb6b6 7b0455e6 8027de0d 878c2f3f 89310782
90193073 9098d671 982d3429 9e1fb067 9f91130f a5b5772c a72c12ed a8df7686 aebc7e12 b6c47322 b9dbba32
ba25ebb9 c39138aa c764826c c7e47e6d cec892c1 d2aa5dcb d75ebef2 d9119a00 de9da577 efdb290d f12f48b9
f4b8c36c f8d253df f94b4712 f996c529
"""


def stock_class(code: Code | None, name: str, known: Collection[str]) -> str:
    """The one of `known` whose way of loading this class keeps."""
    whole = code.defines(name) if code else None
    # ReDet and its kind have a DOTADataset of their own, in COCO's format.
    known = [COCO] if whole and COCO in whole.lineage and "DOTA" in name else known
    # Users give this name to their own subclass of another stock class.
    if whole and CUSTOM in whole.lineage:
        ancestors = whole.lineage[whole.lineage.index(CUSTOM) + 1 :]
        if any(ancestor in known for ancestor in ancestors):
            known = [each for each in known if each != CUSTOM]
    own = code.defines(name, known) if code else None
    stock = next((each for each in (own.lineage if own else [name]) if each in known), "")
    if not stock or (own and _loading_code(own.methods)):
        raise LrvizError(f"lrviz cannot count a {shortened(name)}")
    return stock


def filter_ignores(code: Code | None, stock: str, attribute: str) -> bool:
    """Whether the checkout has a release of the class whose filter does not look at this."""
    own = code.defines(stock) if code else None
    return bool(own and attribute not in own.methods.get("_filter_imgs", attribute))


def changed_methods(code: Code | None, *stock: str, resampled: str = "") -> list[str]:
    """`resampled` is the class of a dataset that CBGS resamples."""
    found = [(name, *each) for name in stock if code for each in loading_checksums(code, name)]
    found += ((resampled, *each) for each in class_checksums(code, resampled))
    return sorted({f"{name}.{method}" for name, method, crc in found if crc not in _STOCK.split()})


def class_checksums(code: Code | None, name: str) -> Iterator[tuple[str, str]]:
    """For the method that tells CBGS which classes a frame has."""
    own = code.defines(name) if code and name else None
    if own and (text := own.methods.get(_CLASSES_OF_FRAME)):
        yield _CLASSES_OF_FRAME, _checksum(text)


def loading_checksums(code: Code, name: str) -> Iterator[tuple[str, str]]:
    """For each method of a class that has a say in its samples."""
    own = code.defines(name)
    for each in filter(None, map(code.defines, own.lineage if own else ())):
        # An ancestor's methods may be overridden, but its __init__ is called.
        methods = each.methods if each is own else {"__init__": each.methods.get("__init__", "")}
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
