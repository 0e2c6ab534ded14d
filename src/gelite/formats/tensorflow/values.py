"""TensorFlow's types, shapes, tensors and attributes as gelite's."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gelite.core.dtypes import HALVES, Array, DType, as_dtype, is_complex, string, uint8, uint16
from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, Shape
from gelite.formats.raw import from_bytes, require_shape
from gelite.formats.tensorflow.schema import REFERENCE, TYPE_NAMES

MOST_FILLED_BYTES = 1 << 30

# The list that holds the elements of each type which gelite has.
_LISTS = {
    "FLOAT": "float_val", "DOUBLE": "double_val", "STRING": "string_val", "BOOL": "bool_val",
    "COMPLEX64": "scomplex_val", "COMPLEX128": "dcomplex_val", "INT64": "int64_val",
    "UINT32": "uint32_val", "UINT64": "uint64_val", "HALF": "half_val", "BFLOAT16": "half_val",
    **dict.fromkeys(("INT32", "INT16", "INT8", "UINT16", "UINT8"), "int_val"),
}  # fmt: skip
_SPELLINGS = {"FLOAT": "float32", "DOUBLE": "float64", "HALF": "float16"}


class Call(NamedTuple):
    """A function of the library, and the attributes that it is called with."""

    name: str
    attrs: Mapping[str, Any]


def _type_name(number: int) -> str:
    plain = number - REFERENCE if number > REFERENCE else number
    return TYPE_NAMES[plain] if 0 <= plain < len(TYPE_NAMES) else str(number)


def dtype_of(number: int) -> DType:
    if (name := _type_name(number)) not in _LISTS:
        raise UnsupportedError(f"gelite has no tensors of the type {name.lower()}")
    return as_dtype(_SPELLINGS.get(name, name.lower()))


def shape_of(proto: Any) -> Shape:
    if len(proto.dim) > MAX_RANK:
        raise FormatError(f"a shape may have at most {MAX_RANK} axes, got {len(proto.dim)}")
    return UNKNOWN_RANK if proto.unknown_rank else tuple(max(x.size, UNKNOWN) for x in proto.dim)


class Constants:
    """Reads the tensors of one file. A short list stands for a tensor of any size, so there is a
    limit on all that is filled in."""

    def __init__(self) -> None:
        self._filled = 0

    def read(self, proto: Any) -> Array:
        dtype, shape = dtype_of(proto.dtype), tuple(dim.size for dim in proto.tensor_shape.dim)
        require_shape(shape, dtype)
        if content := proto.tensor_content:
            return from_bytes(np.frombuffer(content, uint8), shape, dtype)
        listed, size = (
            _listed(getattr(proto, _LISTS[_type_name(proto.dtype)]), dtype),
            math.prod(shape),
        )
        if len(listed) > size > 0:
            raise FormatError(f"a constant of shape {shape} has {len(listed)} values")
        filled = self._filled + max(size - len(listed), 0) * dtype.itemsize
        if filled > MOST_FILLED_BYTES:
            raise UnsupportedError(
                f"a constant of shape {shape} is written as {len(listed)} values, and gelite fills "
                f"in at most {MOST_FILLED_BYTES >> 30} GiB for one model"
            )
        self._filled, array = filled, np.zeros(size, dtype)
        array[: len(listed)] = listed[:size]
        if len(listed):
            array[len(listed) :] = listed[-1]
        return array.reshape(shape)

    def attribute(self, proto: Any) -> Any:
        kind = proto.WhichOneof("choice")
        if kind == "list":
            fields = proto.list.ListFields()
            return tuple(self._value(field.name, x) for field, items in fields for x in items)
        return () if kind is None else self._value(kind, getattr(proto, kind))

    def _value(self, kind: str, value: Any) -> Any:
        match kind:
            case "s":
                return value.decode(errors="replace")
            case "type":
                return dtype_of(value)
            case "shape":
                return shape_of(value)
            case "tensor":
                return self.read(value)
            case "func":
                return Call(value.name, value.attr)
            case "placeholder":
                raise FormatError(f"it stands for the attribute {value!r}, which no call gives")
        return value


def _listed(values: Any, dtype: DType) -> Array:
    if dtype == string:
        return np.array([each.decode(errors="replace") for each in values], dtype)
    numbers = np.array(values)
    if dtype in HALVES:
        return numbers.astype(uint16).view(dtype)
    if is_complex(dtype):
        pairs = numbers[: len(numbers) & -2].astype(np.float64).view(np.complex128)
        return pairs.astype(dtype)
    return numbers.astype(dtype)
