"""NPU dump files: one for each kernel that ran, with its inputs and outputs in device layouts.

A file holds the length of a DumpData message, that message, and then the tensors back to back.
"""

import csv
import math
import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gelite.core import dtypes
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, Error, FormatError, UnsupportedError, blaming
from gelite.core.layouts import PLAIN_FORMATS, unpack_format
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import Shape
from gelite.formats.ge.schema import WIRE_DTYPES, WIRE_NAMES
from gelite.formats.protobuf import Field, message_classes
from gelite.formats.tensors.placement import Placement, usual_origin_format
from gelite.formats.tensors.tensor_files import StoredTensor, open_tensors

MAX_HEADER_BYTES = 16 << 20

_LENGTH_BYTES = 8
_MAPPING = "mapping.csv"
_DUMP_NAME = re.compile(r"([^.]+)\.(.+?)((?:\.\d{1,20}){2,})", re.ASCII)
_NPY_NAME = re.compile(r"(.+)\.(\d{1,4})\.(\d{1,20})\.npy", re.ASCII)
_NUMBERED = re.compile(r"\d+|\d{13,}\.npy", re.ASCII)  # in place of a name that is too long
_TIMESTAMP_DIGITS = 13
_COMMON = [Field(1, "data_type", "int32"), Field(2, "format", "int32"), Field(3, "shape", "Shape")]

_DumpData = message_classes(
    "gelite.dump",
    {
        "DumpData": [
            Field(1, "version", "string"),
            Field(2, "dump_time", "uint64"),
            Field(3, "output", "Output", repeated=True),
            Field(4, "input", "Input", repeated=True),
            Field(6, "op_name", "string"),
        ],
        "Output": [
            *_COMMON,
            Field(4, "original_op", "OriginalOp"),
            Field(6, "size", "uint64"),
            Field(7, "original_shape", "Shape"),
            Field(8, "sub_format", "int32"),
        ],
        "Input": [
            *_COMMON,
            Field(5, "size", "uint64"),
            Field(6, "original_shape", "Shape"),
            Field(7, "sub_format", "int32"),
        ],
        "OriginalOp": [
            Field(1, "name", "string"),
            Field(2, "output_index", "uint32"),
            Field(4, "format", "int32"),
        ],
        "Shape": [Field(1, "dim", "uint64", repeated=True)],
    },
)["DumpData"]


@dataclass(frozen=True)
class DumpTensor:
    """`data` is the reason instead, if it cannot be read. `origin` is the node and output of the
    original graph that the tensor equals, where the file says."""

    data: StoredTensor | str
    format: str = "ND"
    groups: int = 1
    origin_shape: Shape | None = None
    origin_format: str | None = None
    origin: tuple[str, int] | None = None

    def load(self, shape: Shape | None = None, plain: str | None = None) -> Array:
        """The tensor with its layout undone. `shape` and `plain` are what the graph expects."""
        if isinstance(self.data, str):
            raise UnsupportedError(self.data)
        array = self._restored(self.data.load(), shape, plain)
        return array if shape is None or math.prod(shape) != array.size else array.reshape(shape)

    def _restored(self, stored: Array, shape: Shape | None, plain: str | None) -> Array:
        # A file names the origin format of some outputs only. Otherwise the shapes have to tell.
        blocked = self.format not in PLAIN_FORMATS
        formats = [self.origin_format, plain, usual_origin_format(self.format)]
        formats += ["NHWC", "HWCN", "NDHWC"] * blocked
        shapes = [each for each in (self.origin_shape, shape) if each is not None]
        refusals: list[Error] = []
        for origin_shape, format in product(shapes, filter(None, formats)):
            try:
                return Placement(self.format, format, origin_shape, self.groups).restore(stored)
            except Error as error:
                refusals.append(error)
        if blocked:
            raise (*refusals, ArgumentError(f"{self.format} needs an origin shape"))[0]
        return stored


@dataclass(frozen=True)
class Kernel:
    """One run of a kernel. `name` is exact if the header has it, else as in the file's name."""

    path: Path
    type: str
    name: str
    timestamp: int
    inputs: tuple[DumpTensor, ...]
    outputs: tuple[DumpTensor | None, ...]


@dataclass(frozen=True)
class Dump:
    """The kernels of one folder in running order, and why other files could not be read."""

    kernels: list[Kernel]
    damaged: dict[Path, str]


def file_spelling(node: str) -> str:
    """A node's name as it appears in the names of files."""
    return re.sub(r"[ ./\\]", "_", node)


def dump_folders(root: Path) -> list[Path]:
    """The folders at or below `root` that hold dump files: one for each device and iteration."""
    if not root.is_dir():
        raise ArgumentError(f"{root}: a dump must be a folder")
    return sorted({path.parent for path in root.rglob("*") if _is_dumped(path)})


def read_dump(path: Path) -> Dump:
    """A dump file, or a folder of them. `<node>.<output>.<timestamp>.npy` files count too."""
    files = sorted(filter(_is_dumped, path.iterdir())) if path.is_dir() else [path]
    real_names = _real_names((path if path.is_dir() else path.parent) / _MAPPING)
    kernels: dict[Any, Kernel] = {}
    damaged = {}
    for file in files:
        name = real_names.get(file.name, file.name)
        try:
            if match := _NPY_NAME.fullmatch(name):
                _add_npy(kernels, file, match[1], int(match[2]), int(match[3]))
            else:
                kernels[file] = _read_kernel(file, name)
        except Error as error:
            damaged[file] = str(error)
    return Dump(sorted(kernels.values(), key=lambda kernel: kernel.timestamp), damaged)


def _read_kernel(path: Path, file_name: str) -> Kernel:
    with blaming(str(path)), path.open("rb") as stream:
        length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
        available = path.stat().st_size - _LENGTH_BYTES
        if not 0 < length <= min(available, MAX_HEADER_BYTES):
            raise FormatError("this is no dump file, or it is cut short")
        try:
            header = _DumpData.FromString(stream.read(length))
        except (DecodeError, UnicodeDecodeError):
            raise FormatError("the header is damaged") from None
        entries = [*header.input, *header.output]
        if (needed := length + sum(entry.size for entry in entries)) > available:
            raise FormatError(f"the file is cut short: {needed - available} bytes are missing")
    tensors, offset = [], _LENGTH_BYTES + length
    for entry in entries:
        tensors.append(_tensor(path, offset, entry))
        offset += entry.size
    match = _DUMP_NAME.fullmatch(file_name)
    numbers = match[3].split(".")[1:] if match else []
    stamps = [number for number in numbers if len(number) >= _TIMESTAMP_DIGITS] or numbers[-1:]
    return Kernel(
        path,
        match[1] if match else "",
        header.op_name or (match[2] if match else file_name),
        int(stamps[0]) if stamps else header.dump_time,
        tuple(tensors[: len(header.input)]),
        tuple(tensors[len(header.input) :]),
    )


def _tensor(path: Path, offset: int, entry: Any) -> DumpTensor:
    format, shape = unpack_format(entry.format), tuple(entry.shape.dim)
    dtype = WIRE_DTYPES.get(entry.data_type)
    origin_shape = tuple(entry.original_shape.dim) or None
    data: StoredTensor | str
    if dtype is None or dtype in (dtypes.string, dtypes.int4):
        data = f"gelite cannot read the type {WIRE_NAMES.get(entry.data_type, entry.data_type)}"
    elif not all(map(_is_possible, (shape, origin_shape or ()))):
        data = "its shape is impossible"
    elif math.prod(shape) * dtype.itemsize > entry.size:
        data = f"{dtype.name} of shape {list(shape)} does not fit its {entry.size} bytes"
    else:
        data = StoredTensor.in_file(path, offset, shape, dtype)
    tensor = DumpTensor(data, format.name, max(entry.sub_format, format.groups), origin_shape)
    if (original := getattr(entry, "original_op", None)) and original.name:
        origin = (original.name, original.output_index)
        return replace(tensor, origin=origin, origin_format=unpack_format(original.format).name)
    return tensor


def _is_possible(shape: Shape) -> bool:
    return len(shape) <= MAX_RANK and math.prod(filter(None, shape)) < 2**48


def _add_npy(kernels: dict[Any, Kernel], path: Path, node: str, index: int, stamp: int) -> None:
    tensors = open_tensors(path)
    if len(tensors) != 1:
        raise FormatError(f"{path}: this is no .npy file")
    kernel = kernels.get(node, Kernel(path, "", node, stamp, (), ()))
    outputs = [*kernel.outputs, *[None] * (index + 1 - len(kernel.outputs))]
    outputs[index] = outputs[index] or DumpTensor(tensors.popitem()[1])
    kernels[node] = replace(kernel, outputs=tuple(outputs))


def _is_dumped(path: Path) -> bool:
    name = path.name
    named = _NUMBERED.fullmatch(name) or _DUMP_NAME.fullmatch(name) or _NPY_NAME.fullmatch(name)
    return bool(named) and path.is_file()


def _real_names(path: Path) -> dict[str, str]:
    """A name that is too long is replaced by a number, and recorded in this table."""
    if not path.is_file():
        return {}
    try:
        rows = list(csv.reader(path.read_text("utf-8-sig", "replace").splitlines()))
    except csv.Error as error:
        raise FormatError(f"{path}: this is not valid CSV: {error}") from None
    return {row[0].strip(): row[1].strip() for row in rows if len(row) > 1}
