"""MindIR's tensors and attributes as arrays and Python's values."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, DType, as_dtype, uint8
from gelite.core.errors import Error, FormatError, UnsupportedError
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.formats.raw import from_bytes
from gelite.formats.weight_files import WeightFiles

_ELEMENTS = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128",
    16: "bfloat16", 17: "float64", 18: "int4",
}  # fmt: skip
_FLOAT, _STRING, _BOOL, _DOUBLE, _TENSOR, _TUPLE, _LIST, _NONE = 1, 8, 9, 11, 19, 20, 21, 25
_TOKENS = (23, 24)
_WHOLE = (2, 3, 4, 5, 6, 7, 12, 13)


class Token(Enum):
    """What orders the reads and writes of state. The order of the nodes does that too."""

    STATE = 0


def dtype_of(number: int) -> DType:
    if number not in _ELEMENTS:
        raise UnsupportedError(f"gelite has no tensors of MindIR's type {number}")
    return as_dtype(_ELEMENTS[number])


def spec_of(tensor: Any) -> TensorSpec:
    if len(dims := tuple(tensor.dims)) > MAX_RANK:
        raise FormatError(f"a shape may have at most {MAX_RANK} axes, got {len(dims)}")
    shape = dims if dims == UNKNOWN_RANK else tuple(max(size, UNKNOWN) for size in dims)
    return TensorSpec(shape, dtype_of(tensor.data_type))


def read_tensor(tensor: Any, files: WeightFiles) -> Array:
    shape, dtype, outside = tuple(tensor.dims), dtype_of(tensor.data_type), tensor.external_data
    if tensor.compression_type:
        raise UnsupportedError("it is compressed; export the model without quantising its weights")
    if outside.location:
        return files.read(
            outside.location, shape, dtype, offset=outside.offset, length=outside.length
        )
    return from_bytes(np.frombuffer(tensor.raw_data, uint8), shape, dtype)


def is_token(attribute: Any) -> bool:
    return attribute.type in _TOKENS or attribute.ref_attr_name.startswith("Monad:")


def read_value(attribute: Any, files: WeightFiles) -> Any:
    """In the encoding of either age. The older has its form in `ref_attr_name`, and no nesting."""
    kind, form = attribute.type, attribute.ref_attr_name
    if is_token(attribute):
        return Token.STATE
    if kind == _NONE or form == "none":
        return None
    if attribute.tensors:
        tensor = attribute.tensors[0]
        has_data = tensor.HasField("raw_data") or tensor.external_data.location
        return read_tensor(tensor, files) if has_data else dtype_of(tensor.data_type)
    if kind in (_TUPLE, _LIST):
        return tuple(read_value(item, files) for item in attribute.values)
    if form.startswith(("scalar:Tuple", "scalar:List")):
        return _nested(form, _listed(attribute))
    if listed := _listed(attribute):
        return listed[0]
    if kind in (_FLOAT, _DOUBLE, _STRING, _BOOL, *_WHOLE):
        single = {_FLOAT: attribute.f, _DOUBLE: attribute.d, _STRING: attribute.s}
        return _scalar(kind, single.get(kind, attribute.i))
    raise UnsupportedError(f"gelite reads no values of MindIR's type {kind}")


def _scalar(kind: int, value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return bool(value) if kind == _BOOL and isinstance(value, int) else value


def _listed(attribute: Any) -> list[Any]:
    items = attribute.ints or attribute.floats or attribute.doubles or attribute.strings
    return [_scalar(attribute.type, item) for item in items]


def _nested(form: str, items: list[Any]) -> tuple[Any, ...]:
    """As `scalar:Tuple[Tuple[value1,value2,],Tuple[value3,value4,],],` has its pairs."""
    rows = [part.count("value") for part in form.split("[")[2:]]
    if not rows or sum(rows) != len(items):
        return tuple(items)
    rest = iter(items)
    return tuple(tuple(next(rest) for _ in range(count)) for count in rows)


def read_attributes(attributes: Iterable[Any], files: WeightFiles) -> dict[str, Any]:
    """One that cannot be read has its refusal for a value, in case a lowering asks for it."""
    values: dict[str, Any] = {}
    for attribute in (x for x in attributes if not _states_result(x)):
        try:
            values[attribute.name] = read_value(attribute, files)
        except Error as error:
            values[attribute.name] = error.with_traceback(None)
    return values


def _states_result(attribute: Any) -> bool:
    return bool(attribute.ref_attr_name.startswith("shape:"))


def stated_results(node: Any) -> list[TensorSpec | None]:
    """The tensor that a node says it gives, or those of its tuple."""
    for attribute in node.attribute:
        if attribute.name == "shape" or _states_result(attribute):
            tensors = [next(iter(x.tensors), None) for x in attribute.values] or attribute.tensors
            return [
                spec_of(x) if x is not None and x.data_type in _ELEMENTS else None for x in tensors
            ]
    return []
