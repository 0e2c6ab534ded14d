"""The files of `torch.save`: an archive of storages, and a pickle that is read as data.

A pickle is a program. This reader follows only the instructions that build containers, and takes
the calls that rebuild tensors as descriptions: it imports nothing and calls nothing.
"""

import math
import pickletools
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from gelite.core.dtypes import Array, DType, as_dtype, uint8
from gelite.core.errors import FormatError
from gelite.core.tensor_spec import Shape
from gelite.formats.raw import require_shape
from gelite.formats.tensors.stored import StoredTensor, member_opener, open_file, require_room

MAX_PICKLE_BYTES = 16 << 20

_MOST_ITEMS = 1_000_000  # a container may hold another many times over, or itself
_DEEPEST = 32
_LOCAL_HEADER = struct.Struct("<26x2H")  # it ends in the lengths of the name and the padding
_STORAGES = {
    "Half": "float16", "BFloat16": "bfloat16", "Float": "float32", "Double": "float64",
    "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64", "Byte": "uint8",
    "Bool": "bool", "ComplexFloat": "complex64", "ComplexDouble": "complex128",
}  # fmt: skip
_LITERALS = (
    "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE",
    "BINBYTES", "SHORT_BINBYTES", "NONE",
)  # fmt: skip


@dataclass(frozen=True)
class TensorView:
    """Elements of the archive's member `data/<storage>`; `offset` and `strides` count elements."""

    storage: str
    dtype: DType
    offset: int
    shape: Shape
    strides: Shape

    @property
    def contiguous(self) -> bool:
        steps = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, steps, self.strides, strict=True)
        )


@dataclass(frozen=True)
class _Global:
    module: str
    name: str


def open_torch(path: Path, archive: zipfile.ZipFile, pickle: str) -> dict[str, StoredTensor]:
    def content(name: str, limit: int) -> bytes:
        with member_opener(archive, archive.getinfo(name))() as stream:
            return stream.read(limit)

    if archive.getinfo(pickle).file_size > MAX_PICKLE_BYTES:
        raise FormatError(f"its list of tensors may have at most {MAX_PICKLE_BYTES >> 20} MiB")
    root, tensors = pickle.removesuffix("data.pkl"), {}
    if f"{root}byteorder" in archive.namelist() and content(f"{root}byteorder", 9) != b"little":
        raise FormatError("it was saved on a big-endian machine")

    @cache
    def storage(member: zipfile.ZipInfo) -> Array:
        opener = member_opener(archive, member)
        return StoredTensor(str(path), (member.file_size,), uint8, opener).load()

    def storage_from(member: zipfile.ZipInfo, offset: int) -> Array:
        return storage(member)[offset:]

    for name, view in _tensor_views(content(pickle, MAX_PICKLE_BYTES)).items():
        member, size = archive.getinfo(f"{root}data/{view.storage}"), view.dtype.itemsize
        require_shape(view.shape, view.dtype)
        stored = StoredTensor(
            f"{path}: {name}" if name else str(path),
            view.shape,
            view.dtype,
            member_opener(archive, member),
            offset=view.offset * size,
            strides=None if view.contiguous else view.strides,
            shared=partial(storage_from, member, view.offset * size),
        )
        require_room((stored.span,), view.dtype, member.file_size - stored.offset)
        # Many views may share a storage, and zipfile would read all that lies before each.
        if member.compress_type == zipfile.ZIP_STORED:
            offset = _data_offset(path, member) + stored.offset
            stored = replace(stored, open=partial(open_file, path), offset=offset)
        tensors[name or path.stem] = stored
    return tensors


def _data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """Past its local header, whose padding the archive's directory does not record."""
    with path.open("rb") as stream:
        stream.seek(min(member.header_offset, path.stat().st_size))
        header = stream.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise FormatError("the file is damaged: its directory points at no member")
    lengths: tuple[int, int] = _LOCAL_HEADER.unpack(header)
    return member.header_offset + len(header) + sum(lengths)


def _tensor_views(pickled: bytes) -> dict[str, TensorView]:
    """By their keys and positions in nested dicts and lists, joined by dots. A lone tensor has the
    empty name, and numbers and text are passed over."""
    views: dict[str, TensorView] = {}
    for count, (name, item) in enumerate(_items("", _unpickled(pickled), 0)):
        if count > _MOST_ITEMS:
            raise FormatError(f"it may hold at most {_MOST_ITEMS} items")
        if isinstance(item, TensorView) and views.setdefault(name, item) is not item:
            raise FormatError(f"two tensors would be named {name!r}")
    return views


def _items(name: str, item: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > _DEEPEST:
        raise FormatError(f"its containers may be nested at most {_DEEPEST} deep")
    yield name, item
    if isinstance(item, dict | list | tuple):
        for key, part in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _items(f"{name}.{key}" if depth else str(key), part, depth + 1)


def _unpickled(pickled: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def taken(start: int) -> list[Any]:
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(pickled):
        value: Any = argument
        match opcode.name:
            case name if name in _LITERALS:
                stack.append(value)
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode.name == "NEWTRUE")
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST":
                stack.append([])
            case "MARK":
                marks.append(len(stack))
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" as name:
                start = marks.pop() if name == "TUPLE" else len(stack) - len(opcode.stack_before)
                stack.append(tuple(taken(start)))
            case "APPEND" | "APPENDS" as name:
                items = taken(-1 if name == "APPEND" else marks.pop())
                list.extend(stack[-1], items)
            case "SETITEM" | "SETITEMS" as name:
                items = taken(-2 if name == "SETITEM" else marks.pop())
                if not all(isinstance(key, str | int) for key in items[::2]):
                    raise FormatError("the keys of its dicts must be names or numbers")
                dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if value is None else value] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[value])
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_Global(*map(_text, value.split(" ") if value else taken(-2))))
            case "REDUCE":
                stack.append(_described(*taken(-2)))
            case "BUILD":
                stack.pop()  # the attributes of a state dict, which hold no tensors
            case "PROTO" | "FRAME" | "BINPERSID" | "STOP":
                pass  # a storage stays the tuple that identifies it
            case name:
                raise _holds_objects(name)
    return stack.pop()


def _described(callee: Any, arguments: Any) -> Any:
    match callee, arguments:
        case _Global("collections", "OrderedDict"), ():
            return {}
        case _Global("torch", "Size" | "device"), _:
            return None
        case _Global("torch._utils", "_rebuild_parameter"), (tensor, *_):
            return tensor
        case _Global("torch._utils", "_rebuild_device_tensor_from_cpu_tensor"), (tensor, *_):
            return tensor
        case (
            _Global(_, "_rebuild_tensor_v2" | "_rebuild_tensor_v3" | "_rebuild_npu_tensor"),
            (("storage", _Global(_, kind), str(key), *_), offset, [*shape], [*strides], *rest),
        ):
            sizes = (offset, *shape, *strides)
            if len(shape) != len(strides) or not all(type(x) is int and x >= 0 for x in sizes):
                raise FormatError("the file is damaged: a tensor has no valid shape")
            if any(isinstance(x, dict) and (x.get("conj") or x.get("neg")) for x in rest):
                raise FormatError("a tensor is a conjugated or negated view; save a clone of it")
            named = (x.name for x in rest if isinstance(x, _Global))
            dtype = as_dtype(next(named, _STORAGES.get(kind.removesuffix("Storage"), kind)))
            return TensorView(key, dtype, offset, tuple(shape), tuple(strides))
        case _Global(module, name), _:
            raise _holds_objects(f"{module}.{name}")
    raise FormatError("the file is damaged: it calls what is no function")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise FormatError("the file is damaged: a name is no text")
    return value


def _holds_objects(what: str) -> FormatError:
    return FormatError(
        f"it holds Python objects ({what[:100]!r}), which gelite never loads; save tensors, or "
        "dicts and lists of them"
    )
