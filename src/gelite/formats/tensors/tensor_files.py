"""Tensors in `.npy`, `.npz`, `.safetensors`, `.pt` and raw files. Nothing in one is ever run."""

import json
import math
import mmap
import re
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.lib import format as npy

from gelite.core import dtypes
from gelite.core.dtypes import Array, DType, as_dtype, canonical, is_float
from gelite.core.errors import ArgumentError, Error, FormatError, blaming
from gelite.core.memory import require_allocatable
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import Shape
from gelite.formats.atomic import PathLike, atomic_file
from gelite.formats.tensors.torch_files import MAX_PICKLE_BYTES, tensor_views

_WRITTEN = (".npy", ".npz", ".safetensors")
SUFFIXES = (*_WRITTEN, ".pt", ".pth")

_SMALLEST_MAPPED = 1 << 20  # a map holds a file descriptor, which a small tensor is not worth
_ELEMENTS_PER_READ = 1 << 20
_ELEMENTS_COMPARED = 1 << 15
_WIDENED = re.compile(rb"} # was (b?float\w+)")
_SAFETENSORS_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64", "I8": "int8",
    "I16": "int16", "I32": "int32", "I64": "int64", "F16": "float16", "BF16": "bfloat16",
    "F32": "float32", "F64": "float64", "C64": "complex64", "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}  # fmt: skip
# What zipfile, NumPy's header parser and safetensors raise on bad bytes.
_DAMAGE = (
    ValueError, TypeError, EOFError, SyntaxError, RuntimeError, OverflowError, LookupError,
    tokenize.TokenError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError,
)  # fmt: skip


@dataclass(frozen=True)
class StoredTensor:
    """A tensor that is still in its file. `mapped` maps that file, where it can be mapped."""

    source: str
    shape: Shape
    dtype: DType
    open: Callable[[], IO[bytes]]
    offset: int = 0
    mapped: Callable[[], mmap.mmap] | None = None
    strides: Shape | None = None  # in elements, unless it is in row-major order
    precision: DType | None = None  # what it was computed in, if it has been widened since

    @staticmethod
    def in_file(path: Path, offset: int, shape: Sequence[int], dtype: DType) -> "StoredTensor":
        with blaming(str(path)):
            _require_room(shape, dtype, path.stat().st_size - offset)
        opener = partial(_open, path)
        return StoredTensor(str(path), tuple(shape), dtype, opener, offset, partial(_map, path))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """How many elements of the file lie from its first to its last."""
        if self.strides is None or not self.size:
            return self.size
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    def load(self) -> Array:
        """The array. A large one is mapped copy-on-write, so the file never changes."""
        if self.strides is not None and self.size:
            with blaming(self.source):
                require_allocatable(self.shape, self.dtype)
            flat = replace(self, shape=(self.span,), strides=None).load()
            steps = zip(self.shape, self.strides, strict=True)
            strides = [step * flat.itemsize * (n > 1) for n, step in steps]
            return np.ndarray(self.shape, flat.dtype, flat, strides=strides)
        large = self.size * self.dtype.itemsize >= _SMALLEST_MAPPED
        if self.mapped and large and self.offset % self.dtype.itemsize == 0:
            with _reading(self.source):
                flat = np.frombuffer(self.mapped(), self.dtype, self.size, self.offset)
        else:
            with blaming(self.source):
                require_allocatable(self.shape, self.dtype)
            flat = np.empty(self.size, self.dtype)
            for index, piece in enumerate(self._stream(_ELEMENTS_PER_READ)):
                flat[index * _ELEMENTS_PER_READ :][: piece.size] = piece
        array = flat.reshape(self.shape)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())

    def _stream(self, count: int) -> Iterator[Array]:
        with _reading(self.source), self.open() as stream:
            stream.seek(self.offset)
            for start in range(0, self.size, count):
                wanted = min(count, self.size - start)
                yield np.frombuffer(stream.read(wanted * self.dtype.itemsize), self.dtype, wanted)


def pieces(tensor: Array | StoredTensor, count: int) -> Iterator[Array]:
    """The elements in row-major order, `count` at a time. A file is read as it is needed."""
    if isinstance(tensor, StoredTensor):
        if tensor.strides is None:
            return tensor._stream(count)
        tensor = tensor.load()
    flat = tensor.reshape(-1) if tensor.flags.c_contiguous else tensor.flat
    return (np.asarray(flat[start : start + count]) for start in range(0, tensor.size, count))


def same_bytes(one: Array | StoredTensor, other: Array | StoredTensor) -> bool:
    """Whether two tensors have one dtype and the same elements, bit for bit."""
    if (one.dtype, one.size) != (other.dtype, other.size):
        return False
    pairs = zip(pieces(one, _ELEMENTS_COMPARED), pieces(other, _ELEMENTS_COMPARED), strict=True)
    return all(left.tobytes() == right.tobytes() for left, right in pairs)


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
    if dtype in (dtypes.string, dtypes.int4):
        raise ArgumentError(f"{path}: a raw file cannot hold {dtype.name} elements")
    length = path.stat().st_size
    dims = [-1] if shape is None else list(shape)
    if dims.count(-1) == 1 and (rest := -math.prod(dims) * dtype.itemsize) > 0:
        if length % rest:
            raise FormatError(
                f"{path}: {dtype.name} of shape {tuple(dims)} takes a multiple of {rest} bytes, "
                f"but the file has {length}"
            )
        dims[dims.index(-1)] = length // rest
    if min(dims, default=0) < 0:
        raise ArgumentError(f"{path}: a raw file needs a known shape, got {tuple(dims)}")
    if (needed := math.prod(dims) * dtype.itemsize) != length:
        raise FormatError(
            f"{path}: {dtype.name} of shape {tuple(dims)} takes {needed} bytes, "
            f"but the file has {length}"
        )
    return StoredTensor.in_file(path, 0, dims, dtype)


def open_tensors(path: PathLike, unnamed: DType | None = None) -> dict[str, StoredTensor]:
    """Like `read_tensors`, without reading any data yet.

    NumPy's files cannot name the types of ml_dtypes. Two nameless bytes are taken as bfloat16,
    and one as `unnamed`.
    """
    path = Path(path)
    with path.open("rb") as stream, _reading(str(path)):
        start = stream.read(9)
        stream.seek(0)
        if start.startswith(npy.MAGIC_PREFIX):
            tensor = _npy(str(path), partial(_open, path), path.stat().st_size, unnamed)
            return {path.stem: replace(tensor, mapped=partial(_map, path))}
        if start[8:] == b"{" and start[4:8] == bytes(4):
            return _safetensors(path, stream)
        if start.startswith(b"PK"):
            archive = zipfile.ZipFile(path)  # closes when the last of its tensors is gone
            pickles = [x for x in archive.namelist() if x.partition("/")[2] == "data.pkl"]
            return _torch(path, archive, pickles[0]) if pickles else _npz(path, archive, unnamed)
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


def write_tensors(path: PathLike, tensors: Mapping[str, Array]) -> None:
    """Write the format that the suffix names. An `.npy` or `.bin` file takes just one tensor."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_WRITTEN, ".bin"):
        raise ArgumentError(f"{path}: the name must end in {', '.join(_WRITTEN)} or .bin")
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


def write_raw(stream: IO[bytes], array: Array) -> None:
    for piece in pieces(array, _ELEMENTS_PER_READ):
        stream.write(piece.tobytes())


def write_npy(stream: IO[bytes], array: Array) -> None:
    if array.dtype.kind == "T":
        array = np.array(array.tolist(), np.str_)
    nameless = array.dtype.type.__module__ == "ml_dtypes"
    descr = f"|V{array.itemsize}" if nameless else array.dtype.str
    header = {"descr": descr, "fortran_order": False, "shape": array.shape}
    npy.write_array_header_1_0(stream, header)
    write_raw(stream, array)


def write_widened_npy(stream: IO[bytes], array: Array) -> None:
    """Floats that NumPy cannot name are written as float32, for other tools to read. The header is
    a Python literal, and a comment in it tells gelite what they were."""
    if not (is_float(array.dtype) and array.dtype.type.__module__ == "ml_dtypes"):
        return write_npy(stream, array)
    fields = {"descr": "<f4", "fortran_order": False, "shape": array.shape}
    header = f"{fields} # was {array.dtype.name}"
    header += " " * (-(len(header) + 11) % npy.ARRAY_ALIGN) + "\n"
    stream.write(npy.magic(1, 0) + len(header).to_bytes(2, "little") + header.encode())
    return write_raw(stream, array.astype(np.float32))


def _as_safetensors(path: PathLike, tensors: Mapping[str, Array]) -> bytes:
    for name, array in tensors.items():
        if array.dtype.name not in _SAFETENSORS_DTYPES.values():
            raise ArgumentError(f"{path}: {name} is {array.dtype.name}, which only .npz can hold")
    return safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in tensors.items()})


def _npy(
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
    elif dtype == np.dtype("V1"):
        if unnamed is None or unnamed.itemsize != 1:
            raise FormatError("it does not say which one-byte type it holds; use .safetensors")
        dtype = unnamed
    if canonical(dtype) not in dtypes.ALL or not dtype.itemsize:
        raise FormatError(f"{dtype} is not a dtype that gelite supports")
    _require_room(shape, dtype, length - offset)
    strides = tuple(accumulate((1, *shape), mul))[:-1] if column_major else None
    return StoredTensor(source, shape, dtype, opener, offset, None, strides, precision)


def _npz(path: Path, archive: zipfile.ZipFile, unnamed: DType | None) -> dict[str, StoredTensor]:
    tensors = {}
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        with blaming(name):
            if name == member.filename or name in tensors:
                raise FormatError("an .npz file must hold only .npy files, each once")
            opener = _member_opener(archive, member)
            tensors[name] = _npy(f"{path}: {name}", opener, member.file_size, unnamed)
    return tensors


def _torch(path: Path, archive: zipfile.ZipFile, pickle: str) -> dict[str, StoredTensor]:
    def content(name: str, limit: int) -> bytes:
        with _member_opener(archive, archive.getinfo(name))() as stream:
            return stream.read(limit)

    if archive.getinfo(pickle).file_size > MAX_PICKLE_BYTES:
        raise FormatError(f"its list of tensors may have at most {MAX_PICKLE_BYTES >> 20} MiB")
    root, tensors = pickle.removesuffix("data.pkl"), {}
    if f"{root}byteorder" in archive.namelist() and content(f"{root}byteorder", 9) != b"little":
        raise FormatError("it was saved on a big-endian machine")
    for name, view in tensor_views(content(pickle, MAX_PICKLE_BYTES)).items():
        member, size = archive.getinfo(f"{root}data/{view.storage}"), view.dtype.itemsize
        _require_room(view.shape, view.dtype, 2**63)
        stored = StoredTensor(
            f"{path}: {name}" if name else str(path),
            view.shape,
            view.dtype,
            _member_opener(archive, member),
            view.offset * size,
            strides=None if view.contiguous else view.strides,
        )
        _require_room((stored.span,), view.dtype, member.file_size - stored.offset)
        tensors[name or path.stem] = stored
    return tensors


def _member_opener(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Callable[[], IO[bytes]]:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError("it is compressed in a way that NumPy and PyTorch do not use")
    if member.header_offset < 0:
        raise FormatError("the file is damaged: its directory points outside it")
    return partial(archive.open, member)


def _safetensors(path: Path, stream: IO[bytes]) -> dict[str, StoredTensor]:
    # The library checks the file. It does not tell where a tensor lies, which mapping needs.
    with safetensors.safe_open(path, "numpy"):
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    header.pop("__metadata__", None)
    mapped, opener = cache(partial(_map, path)), partial(_open, path)
    tensors = {}
    for name, entry in header.items():
        with blaming(name):
            dtype = as_dtype(_SAFETENSORS_DTYPES.get(entry["dtype"], entry["dtype"]))
            shape, (start, end) = tuple(entry["shape"]), entry["data_offsets"]
            _require_room(shape, dtype, end - start)
        offset = stream.tell() + start
        tensors[name] = StoredTensor(f"{path}: {name}", shape, dtype, opener, offset, mapped)
    return tensors


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)


def _require_room(shape: Sequence[int], dtype: DType, available: int) -> None:
    span = math.prod(filter(None, shape[:MAX_RANK])) * dtype.itemsize
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or span >= 2**63:
        raise FormatError(f"no tensor can have the shape {tuple(shape[: MAX_RANK + 1])}")
    if (needed := math.prod(shape) * dtype.itemsize) > available:
        raise FormatError(
            f"the file is cut short: {dtype.name} of shape {tuple(shape)} takes {needed} bytes, "
            f"and {max(available, 0)} are there"
        )


@contextmanager
def _reading(source: str) -> Iterator[None]:
    with blaming(source):
        try:
            yield
        except Error:
            raise
        except _DAMAGE as error:
            raise FormatError(f"the file is damaged: {error}") from None
