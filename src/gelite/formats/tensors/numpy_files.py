"""NumPy's `.npy` and `.npz` files."""

import re
import warnings
import zipfile
from collections.abc import Callable
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gelite.core import dtypes
from gelite.core.dtypes import Array, DType, as_dtype, canonical, is_float, round_to
from gelite.core.errors import FormatError, blaming
from gelite.formats.tensors.stored import (
    StoredTensor,
    member_opener,
    require_room,
    write_raw,
)

_WIDENED = re.compile(rb"} # was (\w*float\w+)")


def open_npy(
    source: str, opener: Callable[[], IO[bytes]], length: int, unnamed: DType | None
) -> StoredTensor:
    with opener() as stream, warnings.catch_warnings(action="ignore"):
        short = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, column_major, dtype = read_header(stream)
        offset = stream.tell()
        stream.seek(0)
        widened = _WIDENED.search(stream.read(offset))
        precision = as_dtype(widened[1].decode()) if widened else None
    if dtype.hasobject:
        raise FormatError("it holds pickled Python objects, which gelite never loads")
    if dtype == np.dtype("V2"):
        dtype = dtypes.bfloat16
    elif dtype == np.dtype("V4") and unnamed == dtypes.complex32:
        dtype = unnamed
    elif dtype == np.dtype("V1"):
        if unnamed is None or unnamed.itemsize != 1:
            raise FormatError("it does not say which one-byte type it holds; use .safetensors")
        dtype = unnamed
    if canonical(dtype) not in dtypes.ALL or not dtype.itemsize:
        raise FormatError(f"{dtype} is not a dtype that gelite supports")
    require_room(shape, dtype, length - offset)
    strides = tuple(accumulate((1, *shape), mul))[:-1] if column_major else None
    return StoredTensor(source, shape, dtype, opener, offset, strides=strides, precision=precision)


def open_npz(
    path: Path, archive: zipfile.ZipFile, unnamed: DType | None
) -> dict[str, StoredTensor]:
    tensors = {}
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        with blaming(name):
            if name == member.filename or name in tensors:
                raise FormatError("an .npz file must hold only .npy files, each once")
            opener = member_opener(archive, member)
            tensors[name] = open_npy(f"{path}: {name}", opener, member.file_size, unnamed)
    return tensors


def _is_nameless(dtype: DType) -> bool:
    return dtype.type.__module__ != "numpy"


def write_npy(stream: IO[bytes], array: Array) -> None:
    if array.dtype.kind == "T":
        array = np.array(array.tolist(), np.str_)
    nameless = _is_nameless(array.dtype)
    descr = f"|V{array.itemsize}" if nameless else array.dtype.str
    header = {"descr": descr, "fortran_order": False, "shape": array.shape}
    npy.write_array_header_1_0(stream, header)
    write_raw(stream, array, pack=False)


def write_widened_npy(stream: IO[bytes], array: Array) -> None:
    """Floats that NumPy cannot name are written as float32, for other tools to read. The header is
    a Python literal, and a comment in it tells gelite what they were."""
    if not (is_float(array.dtype) and _is_nameless(array.dtype)):
        return write_npy(stream, array)
    fields = {"descr": "<f4", "fortran_order": False, "shape": array.shape}
    header = f"{fields} # was {array.dtype.name}"
    header += " " * (-(len(header) + 11) % npy.ARRAY_ALIGN) + "\n"
    stream.write(npy.magic(1, 0) + len(header).to_bytes(2, "little") + header.encode())
    return write_raw(stream, round_to(array, dtypes.float32))
