"""Folders of NPU dump files, as the device left them or as `.npy` files."""

import csv
import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from gelite.core.errors import ArgumentError, Error, FormatError, blaming
from gelite.formats.tensors.dump_kernels import (
    DUMP_NAME,
    UNSTATED,
    DumpedKernel,
    DumpTensor,
    kernel_named,
    read_kernel,
)
from gelite.formats.tensors.dump_slices import join_slices
from gelite.formats.tensors.tensor_files import open_only
from gelite.formats.text import decode, read_limited

MAPPING = "mapping.csv"

_NPY_NAME = re.compile(r"(.+)\.(\d{1,4})\.(\d{1,20})\.npy", re.ASCII)
_CONVERTED = re.compile(
    r"(.+)\.(input|output)\.(\d{1,4})(?:\.(\d{1,20}(?:x\d{1,20})*))?\.npy", re.ASCII
)
_NUMBERED = re.compile(r"\d+|\d{13,}\.npy", re.ASCII)  # in place of a name that is too long


@dataclass(frozen=True)
class Dump:
    """The kernels of one folder in running order, and why other files could not be read."""

    kernels: list[DumpedKernel]
    damaged: dict[Path, str]


def file_spelling(node: str) -> str:
    """A node's name as it appears in the names of files."""
    return re.sub(r"[ ./\\\x00-\x1f]", "_", node)


def dump_folders(root: Path) -> list[Path]:
    """The folders at or below `root` that hold dump files: one for each device and iteration."""
    if not root.is_dir():
        raise ArgumentError(f"{root}: a dump must be a folder")
    return sorted({path.parent for path in root.rglob("*") if _is_dumped(path)})


def read_dump(path: Path) -> Dump:
    """A dump file, or a folder of them. `<node>.<output>.<timestamp>.npy` files count too, as do
    those that the vendor's converter writes."""
    files = sorted(filter(_is_dumped, path.iterdir())) if path.is_dir() else [path]
    real_names = real_file_names(path if path.is_dir() else path.parent)
    kernels: dict[Path | str, DumpedKernel] = {}
    parts: defaultdict[tuple[str, str], dict[int, DumpTensor]] = defaultdict(dict)
    damaged = {}
    for file in files:
        name = real_names.get(file.name, file.name)
        try:
            if match := _CONVERTED.fullmatch(name):
                source, side, index, dims = match.groups()
                if file.parent / source not in kernels:  # the original tells more
                    parts[source, side].setdefault(int(index), _npy(file, dims))
                    if source not in kernels:
                        kernels[source] = kernel_named(file, real_names.get(source, source))
            elif match := _NPY_NAME.fullmatch(name):
                parts[match[1], "output"].setdefault(int(match[2]), _npy(file))
                kernels.setdefault(
                    match[1], DumpedKernel(file, "", match[1], int(match[3]), (), ())
                )
            else:
                kernels[file] = read_kernel(file, name)
        except Error as error:
            damaged[file] = str(error)
    for (source, side), tensors in parts.items():
        if source in kernels:
            kernels[source] = _with_tensors(kernels[source], side, tensors)
    whole, incomplete = join_slices(sorted(kernels.values(), key=lambda kernel: kernel.timestamp))
    return Dump(whole, damaged | incomplete)


def _npy(path: Path, dims: str | None = None) -> DumpTensor:
    tensor = open_only(path)
    shape = tuple(map(int, dims.split("x"))) if dims else tensor.shape
    if len(tensor.shape) == 1 and math.prod(shape) == tensor.size:
        tensor = replace(tensor, shape=shape)
    return DumpTensor(tensor, UNSTATED)


def _with_tensors(kernel: DumpedKernel, side: str, tensors: dict[int, DumpTensor]) -> DumpedKernel:
    places = range(max(tensors, default=-1) + 1)
    if side == "output":
        return replace(kernel, outputs=tuple(map(tensors.get, places)))
    missing = DumpTensor("it is missing")
    return replace(kernel, inputs=tuple(tensors.get(at, missing) for at in places))


def _is_dumped(path: Path) -> bool:
    patterns = (_NUMBERED, DUMP_NAME, _NPY_NAME, _CONVERTED)
    return any(pattern.fullmatch(path.name) for pattern in patterns) and path.is_file()


def real_file_names(folder: Path) -> dict[str, str]:
    """A name that is too long is replaced by a number, and recorded in a table."""
    path = folder / MAPPING
    if not path.is_file():
        return {}
    with blaming(str(path)):
        text = decode(read_limited(path, "a table of names", 64), errors="replace")
        try:
            rows = list(csv.reader(text.split("\n")))
        except csv.Error as error:
            raise FormatError(f"this is not valid CSV: {error}") from None
    return {row[0].strip(): row[1].strip() for row in rows if len(row) > 1}
