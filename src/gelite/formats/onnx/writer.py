"""Writes ONNX files."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto, external_data_helper, helper, numpy_helper

from gelite.formats.atomic import atomic_file
from gelite.formats.onnx.structure import stored_tensors
from gelite.formats.onnx.values import read_initializer
from gelite.formats.weight_files import WeightFiles

_LARGEST_MESSAGE = 3 << 29  # of weights; protobuf's limit for the whole is 2 GiB
_SMALLEST_EXTERNAL = 1024  # bytes; shapes and the like stay where shape inference finds them
_ALIGNMENT = 64


def weights_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def has_external_data(model: ModelProto) -> bool:
    return any(map(external_data_helper.uses_external_data, stored_tensors(model.graph)))


def write_proto(model: ModelProto, path: Path, files: WeightFiles, *, external: bool) -> list[Path]:
    """Write a model whose external data is in `files`, and return the files. Its weights move
    out of the message and into `weights_beside`, if `external` or if they are too large for it."""
    tensors = list(stored_tensors(model.graph))
    external |= sum(map(_size, tensors)) > _LARGEST_MESSAGE
    large = [x for x in tensors if external and _size(x) >= _SMALLEST_EXTERNAL]
    with atomic_file(path) as stream, ExitStack() as stack:
        data = stack.enter_context(atomic_file(weights_beside(path))) if large else None
        for tensor in tensors:
            moves = data and _size(tensor) >= _SMALLEST_EXTERNAL
            if moves or external_data_helper.uses_external_data(tensor):
                embed(tensor, files)
            if data and moves:
                _move_out(tensor, data, weights_beside(path).name)
        stream.write(model.SerializeToString())
    return [path, *[weights_beside(path)] * bool(large)]


def embed(tensor: TensorProto, files: WeightFiles) -> None:
    """Make a tensor hold its data as raw bytes."""
    if not tensor.HasField("raw_data"):
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        array = read_initializer(tensor, files).astype(dtype, copy=False)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _size(tensor: TensorProto) -> int:
    """About that of its data. Strings cannot be external."""
    if tensor.data_type == TensorProto.STRING:
        return 0
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _move_out(tensor: TensorProto, stream: BinaryIO, location: str) -> None:
    stream.write(bytes(-stream.tell() % _ALIGNMENT))
    offset = stream.tell()
    external_data_helper.set_external_data(tensor, location, offset, stream.write(tensor.raw_data))
    tensor.ClearField("raw_data")
