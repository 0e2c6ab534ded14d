"""NPU dump files: one for each kernel that ran, with its inputs and outputs in device layouts.

A file holds the length of a DumpData message, that message, and then the tensors back to back.
"""

import json
import math
import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gelite.core import dtypes
from gelite.core.data.layouts import PLAIN_FORMATS, unpack_format
from gelite.core.data.nibbles import packed_bytes
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, Error, FormatError, UnsupportedError, blaming
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import Shape
from gelite.formats.destinations import note_read
from gelite.formats.ge.schema import WIRE_DTYPES, WIRE_NAMES
from gelite.formats.protobuf import Field, message_classes
from gelite.formats.tensors.placement import Placement, usual_origin_format
from gelite.formats.tensors.stored import StoredTensor

MAX_HEADER_BYTES = 16 << 20
DUMP_NAME = re.compile(r"([^.]+)\.(.+?)((?:\.\d{1,20}){2,})", re.ASCII)
UNSTATED = "unstated"  # the format of a tensor whose file does not name one

_LENGTH_BYTES = 8
_SLICED_TASK = "4"  # the task type that begins the last four numbers of an FFTS+ name
_TIMESTAMP_DIGITS = 13
_GUESSED = ("FRACTAL_NZ", "NC1HWC0", "NDC1HWC0", "FRACTAL_Z")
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
            Field(7, "attr", "Attribute", repeated=True),
        ],
        "Attribute": [Field(2, "value", "bytes")],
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
        array, placement = self.data.load(), self.placement(shape, plain)
        array = placement.restore(array) if placement else array
        return array if shape is None or math.prod(shape) != array.size else array.reshape(shape)

    def placement(self, shape: Shape | None = None, plain: str | None = None) -> Placement | None:
        """The first reading that gives the stored shape, or None to take the tensor as it is.
        A file names the origin format of some outputs only. Otherwise the shapes have to tell."""
        assert isinstance(self.data, StoredTensor)
        stored, unstated = self.data.shape, self.format == UNSTATED
        layouts = (self.format,) if not unstated else () if stored == shape else _GUESSED
        shapes = [each for each in (self.origin_shape, shape) if each is not None]
        refusals: list[Error] = []
        for origin_shape, layout in product(shapes, layouts):
            formats = [self.origin_format, plain, usual_origin_format(layout)]
            formats += ["NHWC", "HWCN", "NDHWC"] * (layout not in PLAIN_FORMATS)
            for format in filter(None, formats):
                placement = Placement(layout, format, origin_shape, self.groups)
                try:
                    placement.require_fit(stored)
                except Error as error:
                    refusals.append(error)
                else:
                    return placement
        if unstated or self.format in PLAIN_FORMATS:
            return None
        raise (*refusals, ArgumentError(f"{self.format} needs an origin shape"))[0]


@dataclass(frozen=True)
class Slicing:
    """How a kernel was cut into `count` slices: the cuts along each axis of each output."""

    count: int
    cuts: tuple[tuple[int, ...], ...]
    automatic: bool


@dataclass(frozen=True)
class DumpedKernel:
    """One run of a kernel. `name` is exact if the header has it, else as in the file's name.
    A slice of a kernel has a `thread`, and a `slicing` if its header is at hand."""

    path: Path
    type: str
    name: str
    timestamp: int
    inputs: tuple[DumpTensor, ...]
    outputs: tuple[DumpTensor | None, ...]
    thread: int | None = None
    slicing: Slicing | None = None


def kernel_named(path: Path, file_name: str) -> DumpedKernel:
    """What the name of a dump file tells."""
    if not (match := DUMP_NAME.fullmatch(file_name)):
        return DumpedKernel(path, "", file_name, 0, (), ())
    numbers, thread = match[3].split(".")[1:], None
    if len(numbers) >= 6 and numbers[-4] == _SLICED_TASK:
        numbers, thread = numbers[:-4], int(numbers[-2])
    stamps = [number for number in numbers if len(number) >= _TIMESTAMP_DIGITS] or numbers[-1:]
    return DumpedKernel(path, match[1], match[2], int(stamps[0]), (), (), thread)


def read_kernel(path: Path, file_name: str) -> DumpedKernel:
    note_read(path)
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
    kernel = kernel_named(path, file_name)
    return replace(
        kernel,
        name=header.op_name or kernel.name,
        timestamp=kernel.timestamp or header.dump_time,
        inputs=tuple(tensors[: len(header.input)]),
        outputs=tuple(tensors[len(header.input) :]),
        slicing=_slicing(header.attr[0].value) if header.attr else None,
    )


def _slicing(attribute: bytes) -> Slicing | None:
    try:
        described = json.loads(attribute)
        cuts = tuple(tuple(map(int, each)) for each in described.get("outputCutList") or ())
        return Slicing(int(described["slice_instance_num"]), cuts, bool(described["threadMode"]))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return None  # other kernels have other attributes


def _tensor(path: Path, offset: int, entry: Any) -> DumpTensor:
    format, shape = unpack_format(entry.format), tuple(entry.shape.dim)
    dtype = WIRE_DTYPES.get(entry.data_type)
    origin_shape = tuple(entry.original_shape.dim) or None
    data: StoredTensor | str
    if dtype is None or dtype == dtypes.string:
        data = f"gelite cannot read the type {WIRE_NAMES.get(entry.data_type, entry.data_type)}"
    elif not all(map(_is_possible, (shape, origin_shape or ()))):
        data = "its shape is impossible"
    elif packed_bytes(math.prod(shape), dtype) > entry.size:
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
