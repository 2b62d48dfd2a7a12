"""An unpickler that imports and calls nothing: whatever a file names becomes a stand-in."""

from __future__ import annotations

import copyreg
import pickle
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import IO, Any, ClassVar

# The struct module's format for each of numpy's type codes.
_STRUCT_FORMATS = {
    "b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "f2": "e", "f4": "f", "f8": "d",
    "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
}  # fmt: skip
_BYTE_ORDER_INDEX = 1  # in the pickled state of a dtype


class _StubType(type):
    """The type of the stand-in for a class or a function. It lets that stand-in be pickled."""


class Stub(dict[Any, Any]):
    """The stand-in for an object of any class. That of a mapping also holds its items."""

    name: ClassVar[str] = ""  # the class or function, with its module
    args: tuple[Any, ...] = ()  # what it was made with, and any items that were appended
    state: Any = None  # usually the object's attributes, as a dict

    def __new__(cls, *args: Any, **keywords: Any) -> Stub:
        """Keep the arguments here, since a pickle may make an object without calling __init__."""
        stub = super().__new__(cls)
        stub.args = args
        return stub

    def __init__(self, *args: Any, **keywords: Any):
        """Ignore the arguments, which dict would take for its items."""

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        """Tell pickle how to send the stand-in to another process, with all that it holds."""
        list_items = None
        return type(self), self.args, self.state, list_items, iter(self.items())

    def __hash__(self) -> int:  # type: ignore[override]
        """Hash by identity, since the real object may be a key or in a set."""
        return id(self)

    def __call__(self, *args: Any) -> Stub:
        """Return another stand-in, for a pickle that calls the object."""
        return Stub(*args)

    def extend(self, items: Any) -> None:
        """Keep the items that a pickle appends to an object that is like a list."""
        self.args += tuple(items)


def _make_stub_class(name: str) -> _StubType:
    """Make a subclass of Stub that stands in for the class or function with this full name."""
    return _StubType("Stub", (Stub,), {"name": name})


# So that stand-ins can be handed from one process to another.
copyreg.pickle(_StubType, lambda stub_class: (_make_stub_class, (vars(stub_class)["name"],)))


class PickledArray(list[Any]):
    """The stand-in for a numpy array, which decodes its items only when they are asked for.

    It is a list whose only item is the array's pickled state. That state ends with the shape, the
    dtype, whether it is in Fortran's order, and the data. A dataset's infos hold millions of
    arrays, so unpickling one runs no line of Python.
    """

    __slots__ = ()
    __init__ = object.__init__
    __setstate__ = list.append

    @property
    def shape(self) -> tuple[int, ...]:
        *_, shape, _dtype, _is_fortran, _data = self[0]
        return tuple(shape)

    def flat(self) -> list[Any]:
        """Decode the array into one list of Python's numbers, texts or objects."""
        *_, dtype, _is_fortran, data = self[0]
        return data if isinstance(data, list) else _decode_items(dtype, data)

    def distinct(self) -> set[Any]:
        """Return the set of the array's items. Labels repeat, so each text is decoded only once."""
        *_, dtype, _is_fortran, data = self[0]
        if not (isinstance(data, bytes) and data):
            return set(self.flat())
        type_code = dtype.args[0]
        if not type_code.startswith("U"):
            return set(self.flat())
        byte_order = dtype.state[_BYTE_ORDER_INDEX]
        padded_texts = set(_split_texts(data, type_code))
        return {_decode_text(padded, type_code, byte_order) for padded in padded_texts}


def concatenate(arrays: Sequence[PickledArray]) -> list[Any]:
    """List the items of many arrays of numbers, which is quicker than `flat` on each."""
    items = []
    # An array's state ends with its dtype, its order and its bytes. Equal dtypes are one object.
    state_ends = (array[0][-3:] for array in arrays)
    for _, group in groupby(state_ends, key=lambda state_end: id(state_end[0])):
        dtypes, _orders, chunks = zip(*group, strict=True)
        items += _decode_items(dtypes[0], b"".join(chunks))
    return items


def _decode_items(dtype: Stub, data: bytes | str) -> list[Any]:
    """Decode an array's bytes into numbers or texts. Any other dtype gives one stand-in for all."""
    type_code = dtype.args[0]  # such as "f4" or "U10"
    byte_order = ">" if dtype.state[_BYTE_ORDER_INDEX] == ">" else "<"
    if isinstance(data, str):  # as Python 2 pickled it
        data = data.encode("latin-1")
    if type_code in _STRUCT_FORMATS:
        item_bytes = int(type_code[1:])
        count = len(data) // item_bytes
        return list(struct.unpack(f"{byte_order}{count}{_STRUCT_FORMATS[type_code]}", data))
    if type_code[0] in "US":
        padded_texts = _split_texts(data, type_code)
        return [_decode_text(padded, type_code, byte_order) for padded in padded_texts]
    return [Stub(data)]


def _split_texts(data: bytes, type_code: str) -> tuple[bytes, ...]:
    """Cut the bytes of an array of texts, of a type such as "U10" or "S10", into its items."""
    if not data:
        return ()
    bytes_per_char = 4 if type_code[0] == "U" else 1
    item_bytes = int(type_code[1:]) * bytes_per_char
    return struct.unpack(f"{item_bytes}s" * (len(data) // item_bytes), data)


@lru_cache(maxsize=4096)
def _decode_text(padded: bytes, type_code: str, byte_order: str) -> str:
    """Decode one item of a numpy array of texts, of a type such as "U10" or "S10"."""
    encoding = "latin-1"
    if type_code[0] == "U":
        encoding = "utf-32-be" if byte_order == ">" else "utf-32-le"
    return padded.decode(encoding).rstrip("\0")


def _rebuild_scalar(dtype: Stub, data: bytes | str = b"") -> Any:
    """Stand in for numpy's `scalar`: return a Python number or text. No data is the empty text."""
    return next(iter(_decode_items(dtype, data)), "")


def _rebuild_array(data: bytes, dtype: Stub, shape: tuple[int, ...], *order: Any) -> PickledArray:
    """Stand in for numpy's `_frombuffer`, which rebuilds an array under pickle protocol 5."""
    array: PickledArray = PickledArray()
    is_fortran = False
    array.append((shape, dtype, is_fortran, data))
    return array


def _rebuild_bytes(text: str = "", encoding: str = "") -> bytes:
    """Stand in for the calls that rebuild bytes under pickle protocol 2, always from latin-1."""
    return text.encode("latin-1")


_STAND_INS = {
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": _rebuild_scalar,
    "numpy.core.numeric._frombuffer": _rebuild_array,
    "_codecs.encode": _rebuild_bytes,
    "__builtin__.bytes": _rebuild_bytes,
}


class InertUnpickler(pickle.Unpickler):
    """Loads a pickle without importing or calling anything that it names."""

    def __init__(self, file: IO[bytes]):
        super().__init__(file, encoding="latin-1")  # as Python 2's arrays need
        self.stand_ins: dict[str, Any] = {}  # by the full name of each class or function met
        self.storages: list[Any] = []  # how torch refers to each tensor's bytes

    def find_class(self, module: str, name: str) -> Any:
        """Return the stand-in for a class or a function that the pickle asks for."""
        full_name = f"{module}.{name}"
        if full_name not in self.stand_ins:
            special = _STAND_INS.get(full_name.replace("numpy._core", "numpy.core"))
            self.stand_ins[full_name] = special or _make_stub_class(full_name)
        return self.stand_ins[full_name]

    def persistent_load(self, storage: Any) -> None:
        """Note torch's reference to a tensor's data, and load None in place of that data."""
        self.storages.append(storage)
