"""Whether a checkout's dataset class reads its data as upstream's does."""

import re
from collections.abc import Iterator

from lrviz.workspace.checkout import Checkout

# Without spaces, each statement by which upstream fills or measures a list of frames.
_STOCK_SIZING = re.compile(
    r"[\w.]+=\[\]|infos=pickle\.loads?\(.*|[\w.]+\.extend\(\w*infos(\[:\])?\)"
    r"|returnlen\([\w.]+\)(\*self\.total_epochs)?|once_infos=list\(filter\(check_annos,\w+\)\)"
    r"|self\.infos=(self\.balanced_infos_resampling\(self\.infos\)|sampled_waymo_infos)"
    r"|sampled_waymo_infos\.append\(self\.infos\[k\]\)"
)
_SIZING = re.compile(r"return |(self\.)?(?!seq_name|num_)\w*infos( [+*]?= |\.(extend|append)\()")

# Statements that say where the infos are, or what a frame's labels are called.
_LOCATING = re.compile(r"(self\.)?(root_path|data_path|info_path|split_dir) = ")
_LABELLING = re.compile(r"""(gt_names|.*\[['"](gt_names|name)['"]\]) = |['"]gt_names['"]:""")
# Upstream's own, without spaces.
_STOCK_READING = re.compile(
    r"(self\.)?root_path=\(root_pathifroot_pathisnotNoneelsePath\(dataset_cfg\.DATA_PATH\)\)"
    r"/dataset_cfg\.VERSION|root_path=self\.dataset_cfg\.DATA_PATH"
    r"|self\.data_path=self\.root_path/self\.dataset_cfg\.PROCESSED_DATA_TAG"
    r"|split_dir=(os\.path\.join\()?self\.root_path[/,]'ImageSets'[/,]\(self\.split\+'\.txt'\)\)?"
    r"|info_path=(os\.path\.join\()?self\.root_path[/,]info_path\)?"
    r"|info_path=self\.data_path/sequence_name/\('%s\.pkl'%sequence_name\)"
    r"|info_path=self\.check_sequence_name_with_all_version\(info_path\)"
    r"|gt_names=annos\['name'\]|annos\['name'\]=annos\['name'\]\[mask\]"
    r"|'gt_names':(gt_names|labels|annos\['name'\]|info\['gt_names'\](ifmaskisNone.*)?),?"
)


def own_sizing(checkout: Checkout, name: str) -> str:
    """A statement of the checkout's class that bears on its length, and that upstream lacks."""
    for method, line in _class_lines(checkout, name):
        if not _SIZING.match(line):
            continue
        if line.startswith("return"):
            matters = method == "__len__"
        else:
            matters = method.startswith(("__init__", "include_"))
        if matters and not _STOCK_SIZING.fullmatch(line.replace(" ", "")):
            return line
    return ""


def reads_data_differently(checkout: Checkout, name: str) -> bool:
    """Tell whether the checkout's class finds, keeps or labels its frames in its own way."""
    for method, line in _class_lines(checkout, name):
        locates = method.startswith(("__init__", "include_")) and _LOCATING.match(line)
        labels = method.startswith(("__getitem__", "include_")) and _LABELLING.match(line)
        if (locates or labels) and not _STOCK_READING.fullmatch(line.replace(" ", "")):
            return True
    return bool(own_sizing(checkout, name))


def _class_lines(checkout: Checkout, name: str) -> Iterator[tuple[str, str]]:
    """Yield each line of the checkout's class, without its comment, after its method's name."""
    opening = f"\nclass {name}(".encode()
    code = next((text for text in checkout.code.values() if opening in text), b"")
    body = re.split(r"\n(?=\w)", code.partition(opening)[2].decode(errors="replace"))[0]
    for method in re.split(r"\n    def ", body):
        method_name = method.partition("(")[0]
        for line in method.splitlines():
            yield method_name, line.partition("#")[0].strip()
