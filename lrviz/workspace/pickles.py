"""Pickles and torch checkpoints, read with stand-ins. No tensor is ever read."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from lrviz.workspace.confinement import read_confined
from lrviz.workspace.installed import release
from lrviz.workspace.stand_ins import InertUnpickler, PickledArray, Stub, concatenate

__all__ = [
    "PickledArray",
    "Stub",
    "TorchFile",
    "concatenate",
    "read_checkpoint",
    "read_numpy_object",
    "read_pickle",
    "read_pickles",
]

T = TypeVar("T")

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_NUMPY_MAGIC = b"\x93NUMPY\x01\x00"
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "Short": 2, "BFloat16": 2}
# What torch.load accepts under weights_only, which is its default from 2.6.
_WEIGHTS = (
    r"collections\.(OrderedDict|Counter)|_codecs\.encode|(builtins|__builtin__)\.(set|bytearray"
    r"|complex)|torch\.(\w+|_utils\._rebuild\w+|_tensor\._rebuild\w+|nn\.parameter\.Parameter"
    r"|storage\.\w+|serialization\._get_layout)"
)


class TorchFile(NamedTuple):
    """What torch.save wrote."""

    contents: Mapping[Any, Any]
    beyond_weights: tuple[str, ...]  # the classes in it that weights_only refuses


def read_pickle(path: Path, digest: Callable[[Any], T]) -> T:
    """`digest` of a pickle's contents, such as their `len`. It should return little.

    Raises MalformedError for a damaged file, and LrvizError for one that only lrviz cannot read.
    """
    (digested,) = read_pickles([path], digest)
    return digested


def read_pickles(paths: Sequence[Path], digest: Callable[[Any], T]) -> Iterator[T]:
    return read_confined(paths, lambda file: InertUnpickler(file).load(), digest)


def read_numpy_object(path: Path, digest: Callable[[Any], T]) -> T:
    """`digest` of the one object that numpy.save wrote. Raises as `read_pickle` does."""
    (digested,) = read_confined([path], _load_numpy_object, digest)
    return digested


def read_checkpoint(path: Path) -> TorchFile:
    """Raises as `read_pickle` does."""
    (saved,) = read_confined([path], _load_checkpoint, TorchFile._make)
    return saved


def loads_weights_only(torch: str | None, environment: Mapping[str, str]) -> bool | None:
    """Whether a plain `torch.load(path)` refuses all but weights; None for an unknown torch."""

    def is_on(name: str) -> bool:
        return environment.get(name, "").lower() in ("1", "y", "yes", "true")

    if is_on("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"):
        return False
    if is_on("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        return True
    return release(torch) >= (2, 6) if torch else None


def _load_numpy_object(file: IO[bytes]) -> Any:
    """Skip the header. A pickled array follows it, with the object as its only item."""
    if file.read(len(_NUMPY_MAGIC)) != _NUMPY_MAGIC:
        raise ValueError("not written by numpy.save")
    header_bytes = int.from_bytes(file.read(2), "little")
    file.seek(header_bytes, os.SEEK_CUR)
    (contents,) = InertUnpickler(file).load().flat()
    return contents


def _load_checkpoint(file: IO[bytes]) -> TorchFile:
    is_zip = file.read(4) == b"PK\x03\x04"
    file.seek(0)
    contents, unpickler = _load_zip(file) if is_zip else _load_legacy(file)
    refused = tuple(name for name in unpickler.named if not re.fullmatch(_WEIGHTS, name))
    return TorchFile(contents if isinstance(contents, dict) else {}, refused)


def _load_zip(file: IO[bytes]) -> tuple[Any, InertUnpickler]:
    from zipfile import ZipFile

    with ZipFile(file) as archive:
        name = next(name for name in archive.namelist() if name.partition("/")[2] == "data.pkl")
        unpickler = InertUnpickler(archive.open(name))
        return unpickler.load(), unpickler


def _load_legacy(file: IO[bytes]) -> tuple[Any, InertUnpickler]:
    """Three pickles of header, the contents, the storages' keys, and then each storage."""
    magic, _, _ = (InertUnpickler(file).load() for _ in range(3))
    if magic != _LEGACY_MAGIC:
        raise ValueError("not written by torch.save")
    unpickler = InertUnpickler(file)
    contents = unpickler.load()
    InertUnpickler(file).load()
    sizes = {
        key: 8 + items * _ITEM_BYTES.get(kind.name[len("torch.") : -len("Storage")], 1)
        for _, kind, key, _, items, *_ in (s for s in unpickler.storages if s[0] == "storage")
    }
    if file.tell() + sum(sizes.values()) > os.fstat(file.fileno()).st_size:
        raise EOFError
    return contents, unpickler
