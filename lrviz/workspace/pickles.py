"""Pickles and torch checkpoints, read with stand-ins. No tensor is ever read."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from lrviz.workspace.confinement import read_confined
from lrviz.workspace.installed import parse_version_numbers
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
_ZIP_MAGIC = b"PK\x03\x04"
_STORAGE_HEADER_BYTES = 8
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "Short": 2, "BFloat16": 2}
# What torch.load accepts under weights_only, which is its default from 2.6.
_SAFE_CLASSES = (
    r"collections\.(OrderedDict|Counter)|_codecs\.encode|(builtins|__builtin__)\.(set|bytearray"
    r"|complex)|torch\.(\w+|_utils\._rebuild\w+|_tensor\._rebuild\w+|nn\.parameter\.Parameter"
    r"|storage\.\w+|serialization\._get_layout)"
)


class TorchFile(NamedTuple):
    """What torch.save wrote."""

    contents: Mapping[Any, Any]
    beyond_weights: tuple[str, ...]  # the classes in it that weights_only refuses


class _Unpickled(NamedTuple):
    contents: Any
    classes: Iterable[str]  # the full names of the classes and functions that the pickle uses


def read_pickle(path: Path, digest: Callable[[Any], T]) -> T:
    """Read a pickle, and return `digest` of its contents, such as their `len`.

    The digest is sent over from another process, so it should be small.
    Raises MalformedError for a damaged file, and LrvizError for one that only lrviz cannot read.
    """
    (digested,) = read_pickles([path], digest)
    return digested


def read_pickles(paths: Sequence[Path], digest: Callable[[Any], T]) -> Iterator[T]:
    """Yield `digest` of each pickle's contents, in order. Raises as `read_pickle` does."""
    return read_confined(paths, lambda file: InertUnpickler(file).load(), digest)


def read_numpy_object(path: Path, digest: Callable[[Any], T]) -> T:
    """Return `digest` of the one object that numpy.save wrote. Raises as `read_pickle` does."""
    (digested,) = read_confined([path], _load_numpy_object, digest)
    return digested


def read_checkpoint(path: Path) -> TorchFile:
    """Read what torch.save wrote, without the tensors' data. Raises as `read_pickle` does."""
    (saved,) = read_confined([path], _load_checkpoint, TorchFile._make)
    return saved


def loads_weights_only(torch: str | None, environment: Mapping[str, str]) -> bool | None:
    """Tell whether a plain `torch.load(path)` refuses all but weights, under this torch version.

    Return None if the version is unknown, and no variable of the environment decides it.
    """

    def is_on(name: str) -> bool:
        return environment.get(name, "").lower() in ("1", "y", "yes", "true")

    if is_on("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"):
        return False
    if is_on("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        return True
    return parse_version_numbers(torch) >= (2, 6) if torch else None


def _load_numpy_object(file: IO[bytes]) -> Any:
    """Load the object in a .npy file: after the header, a pickled array has it as its only item."""
    if file.read(len(_NUMPY_MAGIC)) != _NUMPY_MAGIC:
        raise ValueError("not written by numpy.save")
    header_bytes = int.from_bytes(file.read(2), "little")
    file.seek(header_bytes, os.SEEK_CUR)
    (contents,) = InertUnpickler(file).load().flat()
    return contents


def _load_checkpoint(file: IO[bytes]) -> TorchFile:
    """Load a checkpoint in either of torch's formats. Contents that are no dict count as empty."""
    is_zip = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    file.seek(0)
    contents, classes = _load_zip(file) if is_zip else _load_legacy(file)
    refused = tuple(name for name in classes if not re.fullmatch(_SAFE_CLASSES, name))
    return TorchFile(contents if isinstance(contents, dict) else {}, refused)


def _load_zip(file: IO[bytes]) -> _Unpickled:
    """Load a checkpoint in torch's zip format, whose contents are pickled in FOLDER/data.pkl."""
    from zipfile import ZipFile

    with ZipFile(file) as archive:
        name = next(name for name in archive.namelist() if name.split("/")[1:] == ["data.pkl"])
        unpickler = InertUnpickler(archive.open(name))
        contents = unpickler.load()
        return _Unpickled(contents, unpickler.stand_ins)


def _load_legacy(file: IO[bytes]) -> _Unpickled:
    """Load a checkpoint in the format from before torch 1.6. Raise EOFError if it is cut short.

    It has three pickles of header, the contents, the storages' keys, and then the storages.
    """
    magic, _protocol, _system = (InertUnpickler(file).load() for _ in range(3))
    if magic != _LEGACY_MAGIC:
        raise ValueError("not written by torch.save")
    unpickler = InertUnpickler(file)
    contents = unpickler.load()
    InertUnpickler(file).load()  # skips the storages' keys
    if file.tell() + _sum_storage_bytes(unpickler.storages) > os.fstat(file.fileno()).st_size:
        raise EOFError
    return _Unpickled(contents, unpickler.stand_ins)


def _sum_storage_bytes(references: Iterable[Any]) -> int:
    """Add up the bytes of the tensor data that a legacy checkpoint's persistent ids refer to."""
    bytes_by_key = {}  # several tensors may share one storage
    for kind, *fields in references:
        if kind != "storage":
            continue
        storage_class, key, _device, item_count, *_ = fields
        item_type = storage_class.name.removeprefix("torch.").removesuffix("Storage")
        bytes_by_key[key] = _STORAGE_HEADER_BYTES + item_count * _ITEM_BYTES.get(item_type, 1)
    return sum(bytes_by_key.values())
