"""labelTxt/: a line has four corners, a class and a difficulty. Forks differ in which they keep."""

import re
import struct
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.trainers.common.config.reader import as_number
from lrviz.words import quoted, shortened
from lrviz.workspace.checkout import Checkout

_FIELDS = 10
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


def usable_images(data: Path, images: Sequence[str], rules: LabelRules) -> int:
    """Raises MalformedError for the first file that the trainer would die on."""
    usable = 0
    for image in images:
        path, picture = data / "labelTxt" / f"{image}.txt", data / "images" / (image + rules.suffix)
        try:
            if rules.suffix:
                picture.stat()
            with path.open(encoding="utf-8", errors="replace") as file:
                lines = [_fields(path, number, line, rules) for number, line in enumerate(file, 1)]
            boxes = [fields[:8] for fields in lines if re.fullmatch(rules.difficulty, fields[9])]
            if boxes and rules.smallest is not None:
                size = _size(picture)
                boxes = [box for box in boxes if _shorter_side(box, *size) > rules.smallest]
        except OSError as error:
            if not image:  # the list is at fault, on any machine
                message = f"cannot read {error.filename}: {error.strerror}"
                raise MalformedError(message, "delete the image set's empty line") from None
            raise read_error(error, f"take {quoted(image)} out of the image set") from None
        if boxes:
            usable += 1
    return usable


def read_error(error: OSError, remedy: str) -> MalformedError:
    """Describe a file that cannot be opened. A missing one may be on another machine."""
    kind = AbsentError if isinstance(error, FileNotFoundError) else MalformedError
    return kind(f"cannot read {error.filename}: {error.strerror}", remedy)


def _fields(path: Path, number: int, line: str, rules: LabelRules) -> list[str]:
    fields = line.strip().split(" ")
    if len(fields) < _FIELDS or None in map(as_number, fields[:8]):
        raise MalformedError(
            f"line {number} of {path} is {quoted(line.strip())}, "
            "not eight numbers, a class and a difficulty",
            "the loader takes no header or empty line, and one space between fields",
        )
    if (
        rules.classes
        and fields[8].lower() not in rules.classes
        and re.fullmatch(rules.difficulty, fields[9])
    ):
        message = f"line {number} of {path} has the unknown class {quoted(fields[8])}"
        raise MalformedError(message, "add it in lower case to self.classes in lib/dataset/DOTA.py")
    return fields


def _size(image: Path) -> tuple[int, int]:
    with image.open("rb") as file:
        header = file.read(24)
    if len(header) < 24 or not header.startswith(b"\x89PNG"):
        raise LrvizError(f"lrviz cannot read the size of {image}, which is no PNG file")
    return struct.unpack(">II", header[16:])


def _shorter_side(corners: Sequence[str], width: int, height: int) -> float:
    def extent(values: Sequence[str], size: int) -> float:
        inside = [min(max(float(value), 0), size - 1) for value in values]
        return max(inside) - min(inside)

    return min(extent(corners[::2], width), extent(corners[1::2], height))
