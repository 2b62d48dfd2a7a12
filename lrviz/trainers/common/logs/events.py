"""Scalars from a TensorBoard event file, without tensorboard or protobuf.

Protobuf writes fields in the order of their numbers, so every writer's record of one scalar has the
same layout, and a pattern finds those of one tag without Python seeing the others. Checksums are
not tested. A damaged or half-written record does not fit the pattern, and is passed over.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrviz.trainers.common.logs import LogFile

_LENGTH = rb"[\x80-\xff]?[\0-\x7f]"
_RECORD = (
    rb"\0\0\0\0\0\0.{4}"  # the top of the record's length, and that length's checksum
    rb"\x09.{8}"  # Event.wall_time
    rb"(?:\x10([\x80-\xff]{0,7}[\0-\x7f]))?"  # Event.step, left out if 0
    rb"\x2a%(length)b\x0a%(length)b\x0a%(tag)b"  # Event.summary, Summary.value, Value.tag
    # Value.simple_value, or Value.tensor: its type, its empty shape and one float or double
    rb"(?:(?:\x15|\x42.\x08\x01(?:\x12\0)?[\x22\x2a]\x04)(.{4})"
    rb"|\x42.\x08\x02(?:\x12\0)?[\x22\x32]\x08(.{8}))"
    rb".{4}"  # at least the closing checksum
)
_LONGEST_RECORD = 256  # bytes, of what the pattern spans
_FIRST_RECORD = re.compile(rb".{12}\x09(.{8})(?:\x10\0)?\x1a.brain\.Event:", re.DOTALL)
_LATEST_TIME = 1e11  # seconds since 1970; a later one is damaged


class Scalars(NamedTuple):
    """Values of one tag, each with the step at which it was written."""

    steps: NDArray[np.int64]
    values: NDArray[np.float64]


def is_event_file(path: Path) -> bool:
    """Tell by its name, or else by its first record, whether a file is TensorBoard's."""
    return "tfevents" in path.name or read_opening_time(path) is not None


def read_opening_time(path: Path) -> float | None:
    """Return when the writer opened an event file, in seconds since 1970. None for other files."""
    first_block = next(LogFile(path).read_blocks(_LONGEST_RECORD), b"")
    record = _FIRST_RECORD.match(first_block)
    if not record:
        return None
    time: float = struct.unpack("<d", record[1])[0]
    return time if 0 < time < _LATEST_TIME else None


def read_scalars(file: LogFile, tag: str) -> Iterator[Scalars]:
    """Yield the values of a tag in the order written, a block of the event file at a time.

    The tag must be shorter than 128 bytes, so that one byte holds its length.
    """
    encoded_tag = re.escape(bytes([len(tag.encode())]) + tag.encode())
    pattern = re.compile(_RECORD % {b"length": _LENGTH, b"tag": encoded_tag}, re.DOTALL)
    leftover = b""  # may be the start of a record that the next block ends
    for block in file.read_blocks():
        # Each record gives four parts: the bytes before it, its step, its float and its double.
        # The last part is what follows the last record.
        parts = pattern.split(leftover + block)
        leftover = parts[-1][-_LONGEST_RECORD:]
        if len(parts) > 1:
            steps = _decode_varints(parts[1::4])
            yield Scalars(steps, _decode_values(floats=parts[2::4], doubles=parts[3::4]))


def _decode_varints(varints: list[bytes | None]) -> NDArray[np.int64]:
    """Decode protobuf varints of up to eight bytes, all at once. None stands for 0."""
    padded = np.array([varint or b"" for varint in varints], "S8")
    rows_of_bytes = padded.view(np.uint8).reshape(-1, 8)
    # Each byte holds seven bits of the number, the lowest ones first.
    place_values = 1 << 7 * np.arange(8, dtype=np.int64)
    numbers: NDArray[np.int64] = (rows_of_bytes & 0x7F) @ place_values
    return numbers


def _decode_values(floats: list[bytes | None], doubles: list[bytes | None]) -> NDArray[np.float64]:
    """Decode the value of each record, which is in one of the two lists and None in the other."""
    values = np.empty(len(floats))
    is_double = np.array(doubles, bool) if any(doubles) else np.zeros(len(floats), bool)
    with np.errstate(invalid="ignore"):
        values[~is_double] = np.frombuffer(b"".join(filter(None, floats)), "<f4")
    values[is_double] = np.frombuffer(b"".join(filter(None, doubles)), "<f8")
    return values
