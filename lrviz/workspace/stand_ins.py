"""An unpickler that imports and calls nothing: whatever a file names becomes a stand-in."""

from __future__ import annotations

import copyreg
import pickle
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import IO, Any, ClassVar

_FORMATS = {
    "b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "f2": "e", "f4": "f", "f8": "d",
    "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
}  # fmt: skip


class _Named(type):
    """The stand-in for a class or a function."""


class Stub(dict[Any, Any]):
    """An object of any class. That of a mapping, such as an OrderedDict, holds its items."""

    name: ClassVar[str] = ""  # the class or function, with its module
    args: tuple[Any, ...] = ()
    state: Any = None  # usually the object's attributes, as a dict

    def __new__(cls, *args: Any, **keywords: Any) -> Stub:
        stub = super().__new__(cls)
        stub.args = args
        return stub

    def __init__(self, *args: Any, **keywords: Any):
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, self.state, None, iter(self.items())

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __call__(self, *args: Any) -> Stub:
        return Stub(*args)

    def extend(self, items: Any) -> None:
        self.args += tuple(items)


def _stub_class(name: str) -> _Named:
    return _Named("Stub", (Stub,), {"name": name})


# So that stand-ins can be handed from one process to another.
copyreg.pickle(_Named, lambda named: (_stub_class, (vars(named)["name"],)))


class PickledArray(list[Any]):
    """A numpy array. Infos hold millions, so it is made without running a line of Python."""

    __slots__ = ()
    __init__ = object.__init__
    __setstate__ = list.append

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self[0][-4])

    def flat(self) -> list[Any]:
        """The items as Python's numbers and texts."""
        *_, dtype, _, data = self[0]
        return data if isinstance(data, list) else _items(dtype, data)

    def distinct(self) -> set[Any]:
        """The set of the items. Labels repeat, so each text is decoded only once."""
        *_, dtype, _, data = self[0]
        if not (isinstance(data, bytes) and data and dtype.args[0].startswith("U")):
            return set(self.flat())
        code, order = dtype.args[0], dtype.state[1]
        return {_text(item, code, order) for item in set(_split(data, code))}


def concatenate(arrays: Sequence[PickledArray]) -> list[Any]:
    """List the items of many arrays of numbers, which is quicker than `flat` on each."""
    items = []
    # An array's state ends with its type, its order and its bytes. Equal types are one object.
    tails = (array[0][-3:] for array in arrays)
    for _, group in groupby(tails, key=lambda tail: id(tail[0])):
        alike = list(group)
        dtype = alike[0][0]
        items += _items(dtype, b"".join(data for _, _, data in alike))
    return items


def _items(dtype: Stub, data: bytes | str) -> list[Any]:
    code, order = dtype.args[0], ">" if dtype.state[1] == ">" else "<"
    data = data.encode("latin-1") if isinstance(data, str) else data
    if code in _FORMATS:
        length = len(data) // int(code[1:])
        return list(struct.unpack(f"{order}{length}{_FORMATS[code]}", data))
    if code[0] in "US":
        return [_text(item, code, order) for item in _split(data, code)]
    return [Stub(data)]


def _split(texts: bytes, code: str) -> tuple[bytes, ...]:
    width = int(code[1:]) * (4 if code[0] == "U" else 1)
    return struct.unpack(f"{width}s" * (len(texts) // width), texts) if texts else ()


@lru_cache(maxsize=4096)
def _text(padded: bytes, code: str, order: str) -> str:
    wide = "utf-32-be" if order == ">" else "utf-32-le"
    return padded.decode(wide if code[0] == "U" else "latin-1").rstrip("\0")


def _scalar(dtype: Stub, data: bytes | str = b"") -> Any:
    return next(iter(_items(dtype, data)), "")


def _from_buffer(data: bytes, dtype: Stub, shape: tuple[int, ...], *order: Any) -> PickledArray:
    array: PickledArray = PickledArray()
    array.append((shape, dtype, False, data))
    return array


def _bytes(text: str = "", encoding: str = "") -> bytes:
    return text.encode("latin-1")


_STAND_INS = {
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _bytes,
    "__builtin__.bytes": _bytes,
}


class InertUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]):
        super().__init__(file, encoding="latin-1")  # as Python 2's arrays need
        self.named: dict[str, Any] = {}
        self.storages: list[Any] = []  # how torch refers to each tensor's bytes

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}"
        if full not in self.named:
            known = _STAND_INS.get(full.replace("numpy._core", "numpy.core"))
            self.named[full] = known or _stub_class(full)
        return self.named[full]

    def persistent_load(self, storage: Any) -> None:
        self.storages.append(storage)
