"""A tensor that is still in its file, to be loaded or read in pieces."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import safetensors

from gelite.core.data import nibbles
from gelite.core.data.memory import require_allocatable
from gelite.core.dtypes import Array, DType, int4
from gelite.core.errors import Error, FormatError, blaming
from gelite.core.tensor_spec import Shape
from gelite.formats.raw import read_into, require_shape

_ELEMENTS_PER_READ = 1 << 20
_ELEMENTS_COMPARED = 1 << 15
# What zipfile, NumPy's header parser and safetensors raise on bad bytes.
_DAMAGE = (
    ValueError, TypeError, EOFError, SyntaxError, RuntimeError, OverflowError, LookupError,
    tokenize.TokenError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError,
)  # fmt: skip


@dataclass(frozen=True)
class StoredTensor:
    """A tensor that is still in its file."""

    source: str
    shape: Shape
    dtype: DType
    open: Callable[[], IO[bytes]]
    offset: int = 0
    strides: Shape | None = None  # in elements, unless it is in row-major order
    shared: Callable[[], Array] | None = None  # its bytes, in memory that other views share
    precision: DType | None = None  # what it was computed in, if it has been widened since
    packed: bool = False  # two to a byte

    @staticmethod
    def in_file(path: Path, offset: int, shape: Sequence[int], dtype: DType) -> "StoredTensor":
        """Of bare elements, as a device holds them."""
        packed = dtype in nibbles.NIBBLES
        with blaming(str(path)):
            require_room(shape, dtype, path.stat().st_size - offset, packed=packed)
        opener = partial(open_file, path)
        return StoredTensor(str(path), tuple(shape), dtype, opener, offset, packed=packed)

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
        """The array, in memory of its own: a mapped one would change, or vanish, with its file."""
        if self.strides is not None and self.size:
            with blaming(self.source):
                require_allocatable(self.shape, self.dtype)
            if self.shared:
                flat = np.frombuffer(self.shared(), self.dtype, self.span)
            else:
                flat = replace(self, shape=(self.span,), strides=None).load()
            steps = zip(self.shape, self.strides, strict=True)
            strides = [step * flat.itemsize * (n > 1) for n, step in steps]
            return np.ndarray(self.shape, flat.dtype, flat, strides=strides)
        with blaming(self.source):
            require_allocatable(self.shape, self.dtype)
        flat = np.empty(self.size, self.dtype)
        if self.packed:
            for index, piece in enumerate(self._stream(_ELEMENTS_PER_READ)):
                flat[index * _ELEMENTS_PER_READ :][: piece.size] = piece
        else:
            with reading(self.source), self.open() as stream:
                stream.seek(self.offset)
                read_into(flat.view(np.uint8), stream)
        array = flat.reshape(self.shape)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())

    def _stream(self, count: int) -> Iterator[Array]:
        with reading(self.source), self.open() as stream:
            stream.seek(self.offset)
            for start in range(0, self.size, count):
                wanted = min(count, self.size - start)
                if not self.packed:
                    data = stream.read(wanted * self.dtype.itemsize)
                    yield np.frombuffer(data, self.dtype, wanted)
                    continue
                stream.seek(self.offset + start // 2)
                length = nibbles.packed_bytes(start % 2 + wanted, int4)
                pairs = np.frombuffer(stream.read(length), np.uint8, length)
                yield nibbles.unpacked(pairs, dtype=self.dtype)[start % 2 :][:wanted]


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


def write_raw(stream: IO[bytes], array: Array, *, pack: bool = True) -> None:
    """With `pack`, 4-bit elements go two to a byte."""
    for piece in pieces(array, _ELEMENTS_PER_READ):
        stream.write(
            (nibbles.packed(piece) if pack and array.dtype in nibbles.NIBBLES else piece).tobytes()
        )


def member_opener(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Callable[[], IO[bytes]]:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError("it is compressed in a way that NumPy and PyTorch do not use")
    if member.header_offset < 0:
        raise FormatError("the file is damaged: its directory points outside it")
    return partial(archive.open, member)


def open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def require_room(
    shape: Sequence[int], dtype: DType, available: int, *, packed: bool = False
) -> None:
    require_shape(shape, dtype)
    size = math.prod(shape)
    needed = nibbles.packed_bytes(size, dtype) if packed else size * dtype.itemsize
    if needed > available:
        raise FormatError(
            f"the file is cut short: {dtype.name} of shape {tuple(shape)} takes {needed} bytes, "
            f"and {max(available, 0)} are there"
        )


@contextmanager
def reading(source: str) -> Iterator[None]:
    with blaming(source):
        try:
            yield
        except Error:
            raise
        except _DAMAGE as error:
            raise FormatError(f"the file is damaged: {error}") from None
