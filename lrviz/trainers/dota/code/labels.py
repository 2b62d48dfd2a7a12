"""Which labels the dataset class in lib/dataset/DOTA.py keeps."""

import re
from collections.abc import Collection
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.words import shortened
from lrviz.workspace.checkout import Checkout

# Statements that say which files a class opens, or which of their lines it takes.
_READING = re.compile(
    r"(?m)^\s*((?:objs|non_diff_objs|lines|image_lists|image_set_index_file|image_file|filename"
    r"|cache_file|cls) *=[^#\n]*)"
)
# Upstream's own, without spaces. LabelRules follows any suffix and any difficulty.
_STOCK_READING = re.compile(
    r"(objs|lines)=f\.readlines\(\)|objs=(non_diff|valid)_objs"
    r"|objs=\[obj\.strip\(\)\.split\(''\)forobjinobjs\]"
    r"|\w*objs=\[objforobjinobjsifobj\[9\][=!]='\d'\]|image_lists=\[line\.strip\(\)forlineinlines\]"
    r"|image_set_index_file=os\.path\.join\(self\.data_path,self\.image_set\+'\.txt'\)"
    r"|(image_file|filename)=os\.path\.join\(self\.data_path,'(images|labelTxt)',index\+'\.\w+'\)"
    r"|cache_file=os\.path\.join\(self\.cache_path,self\.name\+'_gt_roidb\.pkl'\)"
    r"|cls=(class_to_index\[obj\[8\]\.lower\(\)\.strip\(\)\]|det_boxes\[k,9\])"
)


class LabelRules(NamedTuple):
    """What a dataset class does with a label."""

    difficulty: str = r"(?!1$).*"  # a pattern for those that it keeps
    smallest: int | None = None  # a box must be wider and higher than this, within its image
    classes: Collection[str] = ()  # none where they are not known
    only_train: bool = True  # it reads no labels for an image set of another name
    suffix: str = ".png"  # of the images; empty where it is not known
    is_read: bool = False  # from the checkout's code
    reads_differently: bool = False  # it opens or parses its files in a way that lrviz does not


_STOCK = {
    "DOTA": LabelRules(),
    "DOTA_oriented": LabelRules(),
    "DOTA_oriented_v2": LabelRules("0", 10),
}


def label_rules(name: str, checkout: Checkout | None) -> LabelRules:
    """Nearly every fork edits this class, if only for its own class names."""
    code = checkout.code.get(checkout.root / "lib/dataset/DOTA.py", b"") if checkout else b""
    if name in _STOCK and not code:
        return _STOCK[name]
    found = re.search(
        rf"(?ms)^class {re.escape(name)}\(.*?(?=^class |\Z)", code.decode(errors="replace")
    )
    body = found[0] if found else ""
    kept = re.findall(r"if obj\[9\] *([=!])= *'(\d)' *\]", body)
    if len(kept) != 1 or "'labelTxt'" not in body:
        raise LrvizError(f"lrviz cannot count the images of the dataset class {shortened(name)}")
    operator, level = kept[0]
    difficulty = level if operator == "=" else rf"(?!{level}$).*"
    smallest = re.search(r"\(xmax - xmin\) > (\d{1,6})\b", body)
    suffix = re.search(r"'images', index \+ '(\.\w+)'\)", body)
    classes = re.findall(r"self\.classes *= *\[([^]]*)\]", body)
    statements = ("".join(line.split()) for line in _READING.findall(body))
    return LabelRules(
        ".*" if re.search(r"'use_diff': *True", body) else difficulty,
        int(smallest[1]) if smallest else None,
        re.findall(r"['\"]([^'\"\n]+)['\"]", classes[-1]) if classes and ".lower()" in body else (),
        "self.image_set == 'train':" in body,
        suffix[1] if suffix else "",
        is_read=True,
        reads_differently=not all(map(_STOCK_READING.fullmatch, statements)),
    )
