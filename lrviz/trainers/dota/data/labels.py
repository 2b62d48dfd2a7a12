"""labelTxt/: a line has four corners, a class and a difficulty. Forks differ in which they keep."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.dota.code.labels import LabelRules
from lrviz.words import quote_value

# A label's line has eight coordinates, and then these two fields.
_COORDINATE_COUNT = 8
_CLASS = 8
_DIFFICULTY = 9
_FIELD_COUNT = 10
_PNG_HEADER_BYTES = 24  # it ends in the width and the height, of four bytes each


def count_usable_images(data: Path, images: Sequence[str], rules: LabelRules) -> int:
    """Count the named images that have a box which training keeps, in the dataset folder `data`.

    Raise MalformedError for the first file that the trainer would die on.
    """
    usable = 0
    for image in images:
        try:
            if _has_usable_box(data, image, rules):
                usable += 1
        except OSError as error:
            if not image:  # the list is at fault, on any machine
                message = f"cannot read {error.filename}: {error.strerror}"
                raise MalformedError(message, "delete the image set's empty line") from None
            remedy = f"take {quote_value(image)} out of the image set"
            raise explain_read_error(error, remedy) from None
    return usable


def _has_usable_box(data: Path, image: str, rules: LabelRules) -> bool:
    """Tell whether an image has a label whose difficulty and size the `rules` accept.

    Raise OSError if its picture or its labels cannot be opened, in the dataset folder `data`.
    """
    path = data / "labelTxt" / f"{image}.txt"
    picture = data / "images" / (image + rules.suffix)
    if rules.suffix:
        picture.stat()  # the trainer opens every picture
    with path.open(encoding="utf-8", errors="replace") as file:
        labels = [_parse_label(path, number, line, rules) for number, line in enumerate(file, 1)]
    boxes = [
        fields[:_COORDINATE_COUNT]
        for fields in labels
        if re.fullmatch(rules.difficulty, fields[_DIFFICULTY])
    ]
    if not boxes or rules.smallest is None:
        return bool(boxes)
    width, height = _read_png_size(picture)
    return any(_measure_shorter_side(box, width, height) > rules.smallest for box in boxes)


def explain_read_error(error: OSError, remedy: str) -> MalformedError:
    """Make the error for a file that cannot be opened. A missing one may be on another machine."""
    error_type = AbsentError if isinstance(error, FileNotFoundError) else MalformedError
    return error_type(f"cannot read {error.filename}: {error.strerror}", remedy)


def _parse_label(path: Path, line_number: int, line: str, rules: LabelRules) -> list[str]:
    """Split a line of a label file into its fields. Raise MalformedError if the trainer crashes."""
    fields = line.strip().split(" ")
    if len(fields) < _FIELD_COUNT or None in map(as_number, fields[:_COORDINATE_COUNT]):
        raise MalformedError(
            f"line {line_number} of {path} is {quote_value(line.strip())}, "
            "not eight numbers, a class and a difficulty",
            "the loader takes no header or empty line, and one space between fields",
        )
    class_name = fields[_CLASS]
    is_unknown = bool(rules.classes) and class_name.lower() not in rules.classes
    # The trainer looks a class up only for the labels that it keeps.
    if is_unknown and re.fullmatch(rules.difficulty, fields[_DIFFICULTY]):
        message = f"line {line_number} of {path} has the unknown class {quote_value(class_name)}"
        raise MalformedError(message, "add it in lower case to self.classes in lib/dataset/DOTA.py")
    return fields


def _read_png_size(image: Path) -> tuple[int, int]:
    """Return the width and the height of a PNG file. Raise LrvizError for another format."""
    with image.open("rb") as file:
        header = file.read(_PNG_HEADER_BYTES)
    if len(header) < _PNG_HEADER_BYTES or not header.startswith(b"\x89PNG"):
        raise LrvizError(f"lrviz cannot read the size of {image}, which is not a PNG file")
    return struct.unpack(">II", header[-8:])


def _measure_shorter_side(corners: Sequence[str], width: int, height: int) -> float:
    """Return the shorter side of the upright box around corners x1, y1, …, cut to the image."""

    def measure_extent(coordinates: Sequence[str], size: int) -> float:
        """Return how far coordinates on one axis spread, inside an image of `size` pixels."""
        clipped = [min(max(float(value), 0), size - 1) for value in coordinates]
        return max(clipped) - min(clipped)

    return min(measure_extent(corners[::2], width), measure_extent(corners[1::2], height))
