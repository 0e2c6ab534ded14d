"""ONNX's types, tensors and attributes as gelite's."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper

from gelite.core.data.memory import require_allocatable
from gelite.core.data.nibbles import packed_bytes
from gelite.core.dtypes import (
    ALL,
    Array,
    DType,
    bool_,
    canonical,
    float4_e2m1,
    float8_e8m0,
    string,
    uint8,
)
from gelite.core.errors import Error, FormatError, UnsupportedError
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.formats.raw import require_shape
from gelite.formats.weight_files import WeightFiles


def dtype_of(number: int) -> DType:
    """The dtype that a `TensorProto.DataType` number stands for."""
    if number == TensorProto.STRING:
        return string
    if number == TensorProto.UNDEFINED or number not in TensorProto.DataType.values():
        raise FormatError(f"{number} is not the number of an ONNX element type")
    dtype = canonical(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number)))
    if dtype not in ALL or dtype in (float8_e8m0, float4_e2m1):  # ONNX rounds to these otherwise
        name = TensorProto.DataType.Name(number).lower()
        raise UnsupportedError(f"gelite has no tensors of type {name}")
    return dtype


def number_of(dtype: DType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype)


def spec_of(declared: onnx.TypeProto) -> TensorSpec:
    kind = declared.WhichOneof("value")
    if kind is None:
        raise FormatError("no type is declared")
    if kind != "tensor_type":
        raise UnsupportedError(
            f"gelite's graphs take and return only tensors, and this is of {kind.replace('_', ' ')}"
        )
    tensor = declared.tensor_type
    # Paddle writes an open size as -1.
    dims = [
        max(x.dim_value, UNKNOWN) if x.HasField("dim_value") else UNKNOWN for x in tensor.shape.dim
    ]
    return TensorSpec(
        dims if tensor.HasField("shape") else UNKNOWN_RANK, dtype_of(tensor.elem_type)
    )


def type_of_spec(spec: TensorSpec) -> onnx.TypeProto:
    dims = None if spec.shape == UNKNOWN_RANK else [None if n < 0 else n for n in spec.shape]
    return onnx.helper.make_tensor_type_proto(number_of(spec.dtype), dims)


def text_of(raw: str | bytes) -> str:
    """Protobuf hands over as bytes a string that is not valid UTF-8."""
    try:
        return raw if isinstance(raw, str) else raw.decode()
    except UnicodeDecodeError:
        raise FormatError(f"the string {raw[:40]!r} is not UTF-8") from None


def read_initializer(tensor: TensorProto, files: WeightFiles | None) -> Array:
    """`read_tensor`, but uint4, which GE lacks, comes as uint8."""
    if tensor.data_type == TensorProto.UINT4:
        signed = TensorProto()
        signed.CopyFrom(tensor)
        signed.data_type = TensorProto.INT4
        return np.asarray(read_tensor(signed, files).view(uint8) & 0xF)
    return read_tensor(tensor, files)


def read_tensor(tensor: TensorProto, files: WeightFiles | None) -> Array:
    dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
    require_shape(shape, dtype)
    try:
        if tensor.data_location == TensorProto.EXTERNAL:
            return _read_external(tensor, dtype, files)
        array = numpy_helper.to_array(tensor)
    except Error:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise FormatError(f"the data does not fit {dtype.name} of shape {shape}: {error}") from None
    if dtype == bool_:
        return np.asarray(array.view(uint8) != 0)
    return array.astype(string) if dtype == string else array


def _read_external(tensor: TensorProto, dtype: DType, files: WeightFiles | None) -> Array:
    entries = {entry.key: text_of(entry.value) for entry in tensor.external_data}
    if files is None:
        raise FormatError("the data lies in a file beside the model, so load the model by its path")
    if not entries.get("location"):
        raise FormatError("the data is said to be external, but no file is named")
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", 0)) or packed_bytes(math.prod(tensor.dims), dtype)
    return files.read(entries["location"], tuple(tensor.dims), dtype, offset=offset, length=length)


def read_sparse_tensor(tensor: onnx.SparseTensorProto, files: WeightFiles | None) -> Array:
    values, indices = read_tensor(tensor.values, files), read_tensor(tensor.indices, files)
    shape = tuple(tensor.dims)
    require_shape(shape, values.dtype)
    require_allocatable(shape, values.dtype)
    try:
        dense = np.zeros(shape, values.dtype)
        flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
        dense.reshape(-1)[flat] = values
    except (ValueError, TypeError, IndexError) as error:
        raise FormatError(f"the sparse tensor of shape {shape} is damaged: {error}") from None
    return dense


def read_attribute(attribute: AttributeProto, files: WeightFiles | None) -> Any:
    """Strings are decoded, tensors become arrays and lists tuples. Graphs and types stay protos."""
    try:
        value = onnx.helper.get_attribute_value(attribute)
    except ValueError:
        value = None
    if value is None:
        raise FormatError("it has no value")
    if isinstance(value, list):
        return tuple(_plain(item, files) for item in value)
    return _plain(value, files)


def _plain(value: Any, files: WeightFiles | None) -> Any:
    if isinstance(value, TensorProto):
        return read_tensor(value, files)
    if isinstance(value, onnx.SparseTensorProto):
        return read_sparse_tensor(value, files)
    return text_of(value) if isinstance(value, bytes) else value
