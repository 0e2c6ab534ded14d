"""Reads ONNX files."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from gelite.core.errors import FormatError
from gelite.formats.ge.weight_files import WeightFiles
from gelite.formats.onnx.importer import import_model
from gelite.graph.model.ir import Model


def read_proto(path: Path) -> onnx.ModelProto:
    """The file's message, without its external data."""
    try:
        proto = onnx.ModelProto.FromString(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise FormatError("the ONNX model is cut short or damaged") from None
    if not proto.HasField("graph"):
        raise FormatError("the ONNX model has no graph")
    return proto


def read_onnx_model(path: Path, *, allow_outside_paths: bool = False) -> Model:
    return import_model(read_proto(path), WeightFiles(path.parent, allow_outside_paths))
