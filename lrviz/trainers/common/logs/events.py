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
_LONGEST = 256  # of what the pattern spans
_OPENING = re.compile(rb".{12}\x09(.{8})(?:\x10\0)?\x1a.brain\.Event:", re.DOTALL)


class Scalars(NamedTuple):
    steps: NDArray[np.int64]
    values: NDArray[np.float64]


def is_event_file(path: Path) -> bool:
    return "tfevents" in path.name or opened_at(path) is not None


def opened_at(path: Path) -> float | None:
    """When the writer opened the file, in seconds since 1970."""
    opening = _OPENING.match(next(LogFile(path).blocks(_LONGEST), b""))
    time: float = struct.unpack("<d", opening[1])[0] if opening else 0
    return time if 0 < time < 1e11 else None


def scalars(file: LogFile, tag: str) -> Iterator[Scalars]:
    """The values of a short tag in the order written, a block of the file at a time."""
    name = re.escape(bytes([len(tag.encode())]) + tag.encode())
    pattern = re.compile(_RECORD % {b"length": _LENGTH, b"tag": name}, re.DOTALL)
    rest = b""
    for block in file.blocks():
        # Between the records come their three groups, so this ends with what follows the last.
        parts = pattern.split(rest + block)
        rest = parts[-1][-_LONGEST:]
        if len(parts) > 1:
            yield Scalars(_steps(parts[1::4]), _values(parts[2::4], parts[3::4]))


def _steps(varints: list[bytes | None]) -> NDArray[np.int64]:
    digits = np.array([varint or b"" for varint in varints], "S8").view(np.uint8).reshape(-1, 8)
    steps: NDArray[np.int64] = (digits & 0x7F) @ (1 << 7 * np.arange(8, dtype=np.int64))
    return steps


def _values(floats: list[bytes | None], doubles: list[bytes | None]) -> NDArray[np.float64]:
    values = np.empty(len(floats))
    is_double = np.array(doubles, bool) if any(doubles) else np.zeros(len(floats), bool)
    with np.errstate(invalid="ignore"):
        values[~is_double] = np.frombuffer(b"".join(filter(None, floats)), "<f4")
    values[is_double] = np.frombuffer(b"".join(filter(None, doubles)), "<f8")
    return values
