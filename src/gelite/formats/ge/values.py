"""Attributes, descriptors and tensors of GE's messages as Python values, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gelite.core import dtypes
from gelite.core.data import nibbles
from gelite.core.dtypes import Array, DType, ge_number
from gelite.core.errors import Error, UnsupportedError
from gelite.formats.ge.schema import WIRE_DTYPES, WIRE_NAMES, WIRE_NUMBERS
from gelite.formats.raw import from_bytes, stored_bytes
from gelite.graph.model.ir import Descriptor

_LIST_FIELDS = ("i", "f", "b", "dt", "s", "bt", "t", "td", "g", "na")


class Attrs(Mapping[str, Any]):
    """A map of AttrDefs, decoded when read: most attributes of real files never are."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        attr = self._owner.attr[name]
        field = attr.WhichOneof("choice")
        return field and _decoded(field, getattr(attr, field))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._owner.attr else default

    def __contains__(self, name: object) -> bool:
        return name in self._owner.attr

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._owner.attr))

    def __len__(self) -> int:
        return len(self._owner.attr)


def _decoded(field: str, value: Any) -> Any:
    match field:
        case "s":
            return value.decode(errors="replace")
        case "list":
            filled = next((name for name in _LIST_FIELDS if getattr(value, name)), "i")
            return tuple(_decoded(filled, item) for item in getattr(value, filled))
        case "list_list_int":
            return tuple(tuple(row.list_i) for row in value.list_list_i)
        case "list_list_float":
            return tuple(tuple(row.list_f) for row in value.list_list_f)
        case "t":
            try:
                return read_tensor(value)
            except Error:
                return value  # an operator that wants it refuses it as no array
    return value


def read_descriptor(desc: Any) -> Descriptor:
    dtype = WIRE_DTYPES.get(desc.dtype)
    return Descriptor(tuple(desc.shape.dim), dtype, desc.layout, Attrs(desc), desc.name)


def stored_dtype(desc: Any) -> DType:
    if desc.dtype not in WIRE_DTYPES:
        name = WIRE_NAMES.get(desc.dtype, f"type number {desc.dtype}")
        raise UnsupportedError(f"gelite cannot hold tensors of {name}")
    return WIRE_DTYPES[desc.dtype]


def read_tensor(tensor: Any) -> Array:
    data = np.frombuffer(tensor.data, np.uint8)
    return from_bytes(data, tuple(tensor.desc.shape.dim), stored_dtype(tensor.desc))


def write_descriptor(message: Any, desc: Descriptor) -> None:
    message.name, message.layout = desc.name, desc.layout
    message.dtype = 0 if desc.dtype is None else WIRE_NUMBERS[dtypes.canonical(desc.dtype)]
    message.shape.dim[:] = desc.shape
    for name, value in desc.attrs.items():
        write_attr(message.attr[name], value)


def stored_form(array: Array) -> Array:
    """An array whose bytes are those of the constant in a file."""
    return nibbles.packed(array) if array.dtype in nibbles.NIBBLES else array


def write_tensor(message: Any, array: Array, *, with_data: bool = True) -> None:
    stored_bytes(array.shape, dtypes.canonical(array.dtype))
    message.desc.dtype = WIRE_NUMBERS[array.dtype]
    message.desc.shape.dim[:] = array.shape
    message.desc.layout = message.desc.layout or "ND"
    message.data = stored_form(array).tobytes() if with_data else b""


def write_attr(message: Any, value: Any) -> None:
    if value is None:
        message.Clear()
    elif isinstance(value, np.ndarray):
        write_tensor(message.t, value)
    elif not isinstance(value, tuple):
        setattr(message, *_encoded(value)[:2])
    elif value and isinstance(value[0], tuple):
        floats = any(isinstance(item, float) for row in value for item in row)
        for row in value:
            if floats:
                message.list_list_float.list_list_f.add(list_f=row)
            else:
                message.list_list_int.list_list_i.add(list_i=row)
    else:
        message.list.val_type = "VT_LIST_INT"
        for field, item, list_type in map(_encoded, value):
            getattr(message.list, field).append(item)
            message.list.val_type = f"VT_LIST_{list_type}"


def _encoded(value: Any) -> tuple[str, Any, str]:
    """The field for a scalar, what goes into it, and the type of a list of such."""
    if isinstance(value, np.dtype):
        return "dt", ge_number(value), "DATA_TYPE"
    if isinstance(value, str):
        return "s", value.encode(), "STRING"
    if isinstance(value, bool):
        return "b", value, "BOOL"
    if isinstance(value, int):
        return "i", value - 2**64 if value >= 2**63 else value, "INT"
    if isinstance(value, float):
        return "f", value, "FLOAT"
    raise UnsupportedError(f"a graph file cannot hold a {type(value).__name__}")
