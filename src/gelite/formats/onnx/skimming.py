"""Parses an ONNX file but for the data of its large weights.

Protobuf would hold those once more, and hand out a third copy. So they are left where they lie, as
external data in the model's own file, and are read straight into their arrays.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError, Message

from gelite.formats.weight_files import OWN_FILE

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # wire types
_LARGE = 1 << 15  # bytes
_PLAIN_TYPES = frozenset(
    getattr(onnx.TensorProto, name) for name in ("FLOAT", "FLOAT16", "BFLOAT16", "INT8", "UINT8")
)


def skimmed(path: Path) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    with path.open("rb", buffering=1 << 12) as stream:
        for graph in _merged_around(proto, stream, path.stat().st_size, _GRAPH):
            for end in _merged_around(proto.graph, stream, graph, _INITIALIZER):
                _read_tensor(proto.graph.initializer.add(), stream, end)
    return proto


def _read_tensor(tensor: onnx.TensorProto, stream: BinaryIO, end: int) -> None:
    places = [(stream.tell(), last) for last in _merged_around(tensor, stream, end, _RAW_DATA)]
    if not places:
        return
    start, last = places[-1]
    if tensor.data_type in _PLAIN_TYPES and not tensor.data_location and not tensor.external_data:
        tensor.data_location = tensor.EXTERNAL
        for key, value in (("location", OWN_FILE), ("offset", start), ("length", last - start)):
            tensor.external_data.add(key=key, value=str(value))
    else:
        stream.seek(start)
        tensor.raw_data = stream.read(last - start)


def _merged_around(message: Message, stream: BinaryIO, end: int, number: int) -> Iterator[int]:
    """Merge the fields up to `end` into `message`, but for the large ones of that number. For each
    of those it yields where it ends, with the stream at its start."""
    first = at = stream.tell()

    def merge() -> None:
        stream.seek(first)
        message.MergeFromString(stream.read(at - first))

    while at < end:
        tag = _varint(stream)
        size = _varint(stream) if tag & 7 in (_VARINT, _SIZED) else _FIXED_BYTES.get(tag & 7, end)
        start = stream.tell()
        following = start + (0 if tag & 7 == _VARINT else size)
        if following > end:
            raise DecodeError
        if tag == number << 3 | _SIZED and size >= _LARGE:
            merge()
            stream.seek(start)
            yield following
            first = following
        at = stream.seek(following)
    merge()


def _varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        for byte in stream.read(1):
            value |= (byte & 127) << shift
            if byte < 128:
                return value
    raise DecodeError
