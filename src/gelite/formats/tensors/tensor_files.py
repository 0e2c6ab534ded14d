"""Tensors in `.npy`, `.npz`, `.safetensors`, `.pt` and raw files. Nothing in one is ever run."""

import codecs
import json
import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.lib import format as npy

from gelite.core import dtypes
from gelite.core.data.nibbles import bit_width, packed_bytes
from gelite.core.dtypes import Array, DType, as_dtype, name_of
from gelite.core.errors import ArgumentError, FormatError, blaming
from gelite.formats.atomic import atomic_file
from gelite.formats.destinations import PathLike, note_read, require_unread
from gelite.formats.tensors.numpy_files import open_npy, open_npz, write_npy
from gelite.formats.tensors.stored import (
    StoredTensor,
    open_file,
    reading,
    require_room,
    write_raw,
)
from gelite.formats.tensors.torch_files import open_torch

_WRITTEN = (".npy", ".npz", ".safetensors")
SUFFIXES = (*_WRITTEN, ".pt", ".pth")

_TEXT = re.compile(rb"[\s!-~]+")
_SAFETENSORS_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64", "I8": "int8",
    "I16": "int16", "I32": "int32", "I64": "int64", "F16": "float16", "BF16": "bfloat16",
    "F32": "float32", "F64": "float64", "C64": "complex64", "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu",
}  # fmt: skip


def read_tensors(path: PathLike) -> dict[str, Array]:
    """The arrays of an `.npz`, `.safetensors` or `.pt` file. A lone one gets the file's stem."""
    return {name: tensor.load() for name, tensor in open_tensors(path).items()}


def read_raw(path: PathLike, dtype: Any, shape: Sequence[int] | None = None) -> Array:
    """A file of bare little-endian elements; see `open_raw`."""
    return open_raw(path, dtype, shape).load()


def is_raw(path: PathLike) -> bool:
    """Whether a file holds bare elements, to go by its name and its first bytes."""
    with Path(path).open("rb") as stream:
        is_npy = stream.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    return not is_npy and Path(path).suffix.lower() not in SUFFIXES


def open_raw(path: PathLike, dtype: Any, shape: Sequence[int] | None = None) -> StoredTensor:
    """The file must be exactly as long as `shape` says; one -1 in it stands for the rest."""
    path, dtype = Path(path), as_dtype(dtype)
    note_read(path)
    if dtype == dtypes.string:
        raise ArgumentError(f"{path}: a raw file cannot hold {dtype.name} elements")
    if _holds_text(path):
        raise FormatError(f"{path}: gelite reads no tensors from text; save it with numpy.save")
    length = path.stat().st_size
    dims = [-1] if shape is None else list(shape)
    if dims.count(-1) == 1 and (rest := -math.prod(dims)) > 0:
        dims[dims.index(-1)] = 8 * length // (rest * bit_width(dtype))
        if packed_bytes(math.prod(dims), dtype) != length:
            raise FormatError(
                f"{path}: {dtype.name} of shape {tuple(shape or [-1])} takes a multiple of "
                f"{packed_bytes(rest, dtype)} bytes, but the file has {length}"
            )
    if min(dims, default=0) < 0:
        raise ArgumentError(f"{path}: a raw file needs a known shape, got {tuple(dims)}")
    if (needed := packed_bytes(math.prod(dims), dtype)) != length:
        hint = f"; {name_of(dtype)} is packed two to a byte" if bit_width(dtype) == 4 else ""
        raise FormatError(
            f"{path}: {dtype.name} of shape {tuple(dims)} takes {needed} bytes, "
            f"but the file has {length}{hint}"
        )
    return StoredTensor.in_file(path, 0, dims, dtype)


def _holds_text(path: Path) -> bool:
    """Its length may happen to fit, and the characters would then be taken for elements."""
    if path.suffix.lower() not in (".txt", ".csv", ".tsv"):
        return False
    with path.open("rb") as stream:
        return bool(_TEXT.fullmatch(stream.read(1024).removeprefix(codecs.BOM_UTF8)))


def open_tensors(path: PathLike, unnamed: DType | None = None) -> dict[str, StoredTensor]:
    """Like `read_tensors`, without reading any data yet.

    NumPy's files cannot name the types of ml_dtypes. Two nameless bytes are taken as bfloat16,
    and one as `unnamed`.
    """
    path = Path(path)
    note_read(path)
    with path.open("rb") as stream, reading(str(path)):
        start = stream.read(9)
        stream.seek(0)
        if start.startswith(npy.MAGIC_PREFIX):
            opener, length = partial(open_file, path), path.stat().st_size
            return {path.stem: open_npy(str(path), opener, length, unnamed)}
        if start[8:] == b"{" and start[4:8] == bytes(4):
            return _safetensors(path, stream)
        if start.startswith(b"PK"):
            archive = zipfile.ZipFile(path)  # closes when the last of its tensors is gone
            pickles = [x for x in archive.namelist() if x.partition("/")[2] == "data.pkl"]
            return (
                open_torch(path, archive, pickles[0])
                if pickles
                else open_npz(path, archive, unnamed)
            )
        if start.startswith(b"\x80"):
            raise FormatError(
                "this is a pickle, or in the format of PyTorch before 1.6; save it with torch.save"
            )
        raise FormatError("this is not an .npy, .npz, .safetensors or .pt file")


def open_only(path: PathLike, unnamed: DType | None = None) -> StoredTensor:
    """The tensor of a file that must hold just one."""
    if len(tensors := open_tensors(path, unnamed)) != 1:
        raise FormatError(f"{path}: it must hold one tensor, got {len(tensors)}")
    return tensors.popitem()[1]


def require_tensor_destination(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (*_WRITTEN, ".bin"):
        raise ArgumentError(f"{path}: the name must end in {', '.join(_WRITTEN)} or .bin")
    require_unread(path)


def write_tensors(path: PathLike, tensors: Mapping[str, Array]) -> None:
    """Write the format that the suffix names. An `.npy` or `.bin` file takes just one tensor."""
    require_tensor_destination(path)
    suffix = Path(path).suffix.lower()
    if suffix in (".npy", ".bin") and len(tensors) != 1:
        raise ArgumentError(f"{path}: {suffix} holds one tensor, got {len(tensors)}; use .npz")
    with atomic_file(path) as stream:
        if suffix == ".npz":
            with zipfile.ZipFile(stream, "w") as archive:
                for name, array in tensors.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        write_npy(member, array)
        elif suffix == ".safetensors":
            stream.write(_as_safetensors(path, tensors))
        else:
            (write_npy if suffix == ".npy" else write_raw)(stream, *tensors.values())


def _as_safetensors(path: PathLike, tensors: Mapping[str, Array]) -> bytes:
    for name, array in tensors.items():
        if array.dtype.name not in _SAFETENSORS_DTYPES.values():
            raise ArgumentError(f"{path}: {name} is {array.dtype.name}, which only .npz can hold")
    return safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in tensors.items()})


def _safetensors(path: Path, stream: IO[bytes]) -> dict[str, StoredTensor]:
    # The library checks the file. It does not tell where a tensor lies.
    with safetensors.safe_open(path, "numpy"):
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    header.pop("__metadata__", None)
    opener = partial(open_file, path)
    tensors = {}
    for name, entry in header.items():
        with blaming(name):
            dtype = as_dtype(_SAFETENSORS_DTYPES.get(entry["dtype"], entry["dtype"]))
            shape, (start, end) = tuple(entry["shape"]), entry["data_offsets"]
            require_room(shape, dtype, end - start)
        offset = stream.tell() + start
        tensors[name] = StoredTensor(f"{path}: {name}", shape, dtype, opener, offset)
    return tensors
