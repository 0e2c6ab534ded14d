"""The result files of a data set, under ais_bench's names and in its formats."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from gelite.core.dtypes import Array, is_float
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.formats.atomic import atomic_file
from gelite.formats.tensors.numpy_files import write_npy
from gelite.formats.tensors.stored import write_raw
from gelite.verify.inference.input_files import Files

FORMATS = ("BIN", "NPY", "TXT")
_VALUES_PER_WRITE = 1 << 16


def stem_of(path: str) -> str:
    return Path(path).name.partition(".")[0]


@dataclass(frozen=True)
class ResultFolder:
    """Each sample has a file for each of `count` outputs. `path` is as it was typed."""

    path: str
    format: str
    count: int

    def names(self, files: Files) -> list[str]:
        stem, suffix = stem_of(files[0]), self.format.lower()
        return [os.path.join(self.path, f"{stem}_{at}.{suffix}") for at in range(self.count)]  # noqa: PTH118

    def require_room(self, samples: Sequence[Files]) -> None:
        """Refuse what would write one result over another, or among the inputs."""
        seen: dict[str, str] = {}
        for first, *_ in samples:
            if (other := seen.setdefault(stem_of(first), first)) is not first:
                raise ArgumentError(
                    f"{other} and {first} would have the same result files, as those are named "
                    "by what comes before the first dot"
                )
        folders = {Path(path).parent for files in samples for path in files}
        if Path(self.path).resolve() in {folder.resolve() for folder in folders}:
            raise ArgumentError(f"{self.path}: this folder holds inputs, so it cannot take results")

    def write(self, files: Files, outputs: Sequence[Array]) -> None:
        for name, array in zip(self.names(files), outputs, strict=True):
            with atomic_file(name, durable=False) as stream:
                {"BIN": write_raw, "NPY": write_npy, "TXT": _write_text}[self.format](stream, array)


def split_outputs(outputs: Mapping[str, Array], width: int, axis: int) -> list[list[Array]]:
    """For each of the `width` samples of a run, its part of every output."""
    if width == 1:
        return [list(outputs.values())]
    for name, array in outputs.items():
        if not -array.ndim <= axis < array.ndim or array.shape[axis] % width:
            raise ArgumentError(
                f"output {name!r} has the shape {list(array.shape)}, which cannot be cut into "
                f"{width} samples along axis {axis}; see --output_batchsize_axis"
            )
    return [
        list(x) for x in zip(*(np.split(y, width, axis) for y in outputs.values()), strict=True)
    ]


def _write_text(stream: IO[bytes], array: Array) -> None:
    """A line for each row of the last axis, with a space after every value."""
    if array.dtype.kind in "cSUTO":
        raise UnsupportedError(f"the format TXT cannot hold {array.dtype.name}; use NPY")
    if not array.size:
        return
    rows = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    line = (b"%f " if is_float(array.dtype) else b"%d ") * rows.shape[1] + b"\n"
    step = max(_VALUES_PER_WRITE // rows.shape[1], 1)
    for piece in (rows[first : first + step] for first in range(0, len(rows), step)):
        stream.write(line * len(piece) % tuple(piece.ravel().tolist()))
