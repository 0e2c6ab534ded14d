"""Tells by its content what a model file is, and what to do with one that gelite does not read."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

from gelite.core.errors import FormatError, UnsupportedError
from gelite.formats.text import decode

Kind: TypeAlias = Literal["onnx", "tensorflow", "mindir", "ge"]

FREEZE = (
    "freeze the model with TensorFlow's convert_variables_to_constants (or its _v2), "
    "and save the GraphDef"
)
_SUPPLY = "supply the .air, .onnx, .pb or .mindir file"
_SAVED_MODEL = f"a TensorFlow SavedModel, which atc does not take either; {FREEZE}"
_CHECKPOINT = f"a TensorFlow checkpoint, which holds weights and no graph; {FREEZE}"
_CAFFE = "a Caffe model, which atc has dropped on current chips; convert it to ONNX"
_SNIFFED_BYTES = 1 << 16

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_OTHER_STARTS = {
    rb"PK\x03\x04": f"a zip archive, such as an .npz, PyTorch or .keras file; {_SUPPLY}",
    rb"\x93NUMPY": f"an .npy file; {_SUPPLY}",
    rb"\x89HDF": f"an HDF5 file, as Keras writes; export the model to ONNX, or {FREEZE}",
    rb"\x1f\x8b": "a gzip archive, which must be unpacked first",
    rb"version https://git-lfs": "a Git LFS pointer, whose content has not been fetched",
    rb".{4}\0\0\0\0\{": f"a .safetensors file of weights; {_SUPPLY}",
    rb".{4}TFL3": "a TFLite model, which atc does not take; supply its frozen graph, or ONNX",
    rb".{4}MSL\d": "a MindSpore Lite .ms model; supply the MindIR file that it was converted from",
    rb"[\xd8-\xda]\x5e\x3a\x7f": "an encrypted MindSpore file; export it again without enc_key",
    rb"\x08\x01\x12" + _LENGTH + rb"[\n\x12]" + _LENGTH + rb"[\n\x12\x22]": _SAVED_MODEL,
    rb"saved_model_schema_version": _SAVED_MODEL,
    rb"\n" + _LENGTH + rb"\x12" + _LENGTH + rb"\n": f"the .meta file of a checkpoint; {FREEZE}",
    rb"model_checkpoint_path": _CHECKPOINT,
    rb"(\n[\x01-\x7f][ -~]*)?(\x1a[ -~\x01-\x1f\x80-\xff]{1,200}?)?\xa2\x06"
    + _LENGTH
    + rb"\n": _CAFFE,
}
_OTHER_NAMES = {
    r".*\.data-\d{5}-of-\d{5}": _CHECKPOINT,
    r".*\.index": _CHECKPOINT,
    r".*\.ckpt": "a checkpoint, which holds weights and no graph; export the model with them",
    r".*\.caffemodel": _CAFFE,
}
# The field `ir_version`, and the tag of one that may follow it.
_ONNX = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
_MINDIR = re.compile(rb"(\n[\x00-\x10][\d.]*)?\x12\x09MindSpore")
# A node that begins with its name, which the name of its operator must follow.
_FIRST_NODE = re.compile(rb"\n" + _LENGTH + rb"\n([\x80-\xff]?[\x00-\x7f])", re.DOTALL)
_OPERATOR = re.compile(rb"\x12" + _LENGTH + rb"[A-Za-z_]")
# torchair's pictures have TensorFlow's form too, but only strings for attributes.
_TYPED_ATTRIBUTE = re.compile(r"\bvalue\s*:?\s*\{\s*(type|tensor|shape|list|func|[bif])\s*[:{]")
_NODE_BLOCK = re.compile(r"^[ \t]*+node\s*+:?\s*+\{", re.MULTILINE)
_CAFFE_BLOCK = re.compile(r"^layers?\s*+\{", re.MULTILINE)


def kind_of(path: Path) -> Kind:
    """A model may have any name. Whatever is not recognised is left to the reader of GE's files."""
    if path.is_dir():
        if any(path.glob("saved_model.pb*")):
            raise UnsupportedError(f"this is {_SAVED_MODEL}")
        raise FormatError("this is a folder; name the graph file in it, such as model.air")
    with path.open("rb") as stream:
        start = stream.read(_SNIFFED_BYTES)
    if not start.strip():
        raise FormatError("the file is empty")
    if _MINDIR.match(start):
        return "mindir"
    if is_binary_graph_def(start):
        return "tensorflow"
    for pattern, other in _OTHER_STARTS.items():
        if re.match(pattern, start, re.DOTALL):
            raise _no_graph(other)
    if _ONNX.match(start):
        return "onnx"
    for name, other in _OTHER_NAMES.items():
        if re.fullmatch(name, path.name.lower(), re.DOTALL):
            raise _no_graph(other)
    text = decode(start, errors="replace")
    if _CAFFE_BLOCK.search(text):
        raise _no_graph(_CAFFE)
    return "tensorflow" if _NODE_BLOCK.search(text) and _TYPED_ATTRIBUTE.search(text) else "ge"


def is_binary_graph_def(start: bytes) -> bool:
    if not (node := _FIRST_NODE.match(start)):
        return False
    length = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(node[1]))
    return bool(_OPERATOR.match(start, node.end() + length))


def _no_graph(other: str) -> FormatError:
    return FormatError(f"this is no graph that gelite reads, but {other}")
