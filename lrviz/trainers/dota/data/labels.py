"""labelTxt/: a line has four corners, a class and a difficulty. Forks differ in which they keep."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.dota.code.labels import LabelRules
from lrviz.words import quote_value

_FIELDS = 10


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
            raise read_error(error, f"take {quote_value(image)} out of the image set") from None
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
            f"line {number} of {path} is {quote_value(line.strip())}, "
            "not eight numbers, a class and a difficulty",
            "the loader takes no header or empty line, and one space between fields",
        )
    if (
        rules.classes
        and fields[8].lower() not in rules.classes
        and re.fullmatch(rules.difficulty, fields[9])
    ):
        message = f"line {number} of {path} has the unknown class {quote_value(fields[8])}"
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
