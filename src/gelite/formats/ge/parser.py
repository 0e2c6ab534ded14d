"""Tells graph files apart by their content, and parses each into a ModelDef message."""

import base64
import codecs
import json
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from gelite.core.errors import FormatError, UnsupportedError
from gelite.formats.ge.schema import GraphDef, ModelDef
from gelite.formats.protobuf import MAX_FILE_BYTES, require_parsable_size
from gelite.formats.protobuf_text import MAX_NESTING, parse_text
from gelite.formats.text import brief, decode

_SUPPLY = (
    "supply the .air, .onnx, .pb or .mindir file, or an early text dump made with DUMP_GE_GRAPH=1"
)
_OM_MAGICS = (b"IMOD", b"PICO")
_OM_HEADER_BYTES = 256
_OM_GRAPH_PARTITION = 0
_MOST_PARTITIONS = 64
_SNIFFED_BYTES = 4096
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_ONNX_TEXT = re.compile(r"^\s*(ir_version|producer_name|op_type)\s*:", re.MULTILINE)
_FIRST_BLOCK = re.compile(r"^[ \t]*+(graph|op|node)\s*+:?\s*+[{<]", re.MULTILINE)


@dataclass(frozen=True)
class GraphFile:
    """`kind` says what the file is. A `compiled` model has no weights that could be used."""

    message: Any
    kind: str
    compiled: bool = False

    @property
    def obstacles(self) -> tuple[str, ...]:
        return (f"this is a {self.kind}, which only an NPU can run; {_SUPPLY}",) * self.compiled


def parse_graph_file(path: Path) -> GraphFile:
    with path.open("rb") as stream:
        start = stream.read(_SNIFFED_BYTES)
        if start.startswith(_OM_MAGICS):
            return GraphFile(_parse_om(stream, start), "compiled .om model", compiled=True)
        require_parsable_size(path)
        content = start + stream.read()
    marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if _BINARY.search(start) and not marked:
        return _parse_binary(content)
    try:
        text = decode(content)
    except FormatError as error:
        raise FormatError(f"the file is neither a binary graph nor UTF-8 text: {error}") from None
    del content
    return _parse_json(text) if text.lstrip().startswith("{") else _parse_text(text)


def _parse_binary(content: bytes) -> GraphFile:
    model = _decoded(ModelDef, content)
    if model is not None and model.graph:
        return GraphFile(model, "binary ModelDef (.air)")
    graph = _decoded(GraphDef, content)
    if graph is not None and graph.op:
        return GraphFile(ModelDef(graph=[graph]), "binary GraphDef")
    raise FormatError("the file is cut short or damaged, or is no model that gelite knows")


def _decoded(message: Any, content: bytes) -> Any:
    try:
        return message.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        return None


def _parse_om(stream: BinaryIO, start: bytes) -> Any:
    try:
        (count,) = struct.unpack_from("<I", start, _OM_HEADER_BYTES)
        length = stream.seek(0, 2)
        # Entries are (type, offset, size). Newer files have 64-bit fields, aligned as in C.
        for entry, first in (("<III", 4), ("<I4xQQ", 8), ("<IQQ", 4)):
            table = _OM_HEADER_BYTES + first
            end = table + min(count, _MOST_PARTITIONS) * struct.calcsize(entry)
            for kind, offset, size in struct.iter_unpack(entry, start[table:end]):
                fits = size <= MAX_FILE_BYTES and end + offset + size <= length
                if kind == _OM_GRAPH_PARTITION and size and fits:
                    stream.seek(end + offset)
                    model = _decoded(ModelDef, stream.read(size))
                    if model is not None and model.graph:
                        return model
    except struct.error:
        pass
    raise FormatError(
        "this is a compiled .om model, but it is cut short or encrypted, or its graph cannot be "
        f"found; {_SUPPLY}"
    )


def _parse_text(text: str) -> GraphFile:
    if _ONNX_TEXT.search(text, 0, _SNIFFED_BYTES):
        raise UnsupportedError(
            "this is an ONNX-style picture of a graph (ge_onnx_*.pbtxt), which cannot be run; "
            "supply the ge_proto_*.txt file that was written beside it. If it is an ONNX model in "
            "text form, save it in binary form"
        )
    block = _FIRST_BLOCK.search(text)
    if block and block[1] == "node":
        raise UnsupportedError(
            "this is a TensorFlow-style picture of a graph (dynamo.pbtxt), whose attributes are "
            "only text; supply the .air export or the dynamo_*.txt dump of the same model"
        )
    if block is None:
        raise FormatError(f"the text holds no `graph {{` or `op {{`, so it is no graph; {_SUPPLY}")
    message = ModelDef() if block[1] == "graph" else GraphDef()
    parse_text(text, message)
    if block[1] == "graph":
        return GraphFile(message, "text ModelDef")
    return GraphFile(ModelDef(graph=[message]), "text GraphDef")


def _parse_json(text: str) -> GraphFile:
    try:
        document = json.loads(text)
        if "graph" not in document:
            raise FormatError(f'this JSON has no "graph", so it describes no model; {_SUPPLY}')
        message = json_format.ParseDict(
            _as_protobuf_json(document),
            ModelDef(),
            ignore_unknown_fields=True,
            max_recursion_depth=MAX_NESTING,
        )
    except FormatError:
        raise
    except (
        json_format.Error,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
    ) as error:
        raise FormatError(f"the JSON is damaged: {brief(error)}") from None
    return GraphFile(message, "compiled model in JSON form", compiled=True)


def _as_protobuf_json(item: Any, field: str = "") -> Any:
    """atc writes maps as lists of pairs and bytes as text; protobuf wants objects and base64."""
    if isinstance(item, list):
        if field == "attr":
            return {pair["key"]: _as_protobuf_json(pair.get("value") or {}) for pair in item}
        return [_as_protobuf_json(each, field) for each in item]
    if isinstance(item, dict):
        kept = {key: x for key, x in item.items() if key not in ("data", "bt", "expression")}
        return {key: _as_protobuf_json(value, key) for key, value in kept.items()}
    if isinstance(item, str) and field == "s":
        return base64.b64encode(item.encode(errors="replace")).decode()
    return item
