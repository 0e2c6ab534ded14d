"""Reads ONNX files."""

from collections import Counter
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from gelite.core.errors import FormatError
from gelite.formats.contents import Contents
from gelite.formats.onnx.cutting import cut_proto
from gelite.formats.onnx.importer import import_model
from gelite.formats.onnx.skimming import skimmed
from gelite.formats.onnx.structure import all_nodes, count_dead_nodes, domain_of, opsets_of
from gelite.formats.onnx.values import text_of
from gelite.formats.protobuf import require_parsable_size
from gelite.formats.weight_files import WeightFiles
from gelite.graph.model.cutting import Cut
from gelite.graph.model.ir import Model


def read_proto(path: Path, *, skim: bool = False) -> onnx.ModelProto:
    """The file's message, without its external data; with `skim`, large weights count as such."""
    require_parsable_size(path)
    try:
        proto = skimmed(path) if skim else onnx.ModelProto.FromString(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise FormatError("the ONNX model is cut short or damaged") from None
    if not proto.HasField("graph"):
        raise FormatError("the ONNX model has no graph")
    return proto


def read_onnx_model(path: Path, files: WeightFiles, cut: Cut) -> Model:
    proto, files = read_proto(path, skim=True), files.of_model(path)
    if any(cut):
        cut_proto(proto, cut, files)
    return import_model(proto, files)


def contents_of(proto: onnx.ModelProto) -> Contents:
    names = ((domain_of(x.domain), text_of(x.op_type)) for x in all_nodes(proto.graph))
    return Contents(
        f"{text_of(proto.producer_name)} {text_of(proto.producer_version)}".strip(),
        {domain or "ai.onnx": version for domain, version in opsets_of(proto.opset_import).items()},
        Counter(f"{domain}::{kind}" if domain else kind for domain, kind in names),
        count_dead_nodes(proto.graph),
    )
