"""The input files of a data set, in ais_bench's order and batches."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from gelite.core.dtypes import Array, canonical
from gelite.core.errors import ArgumentError, Error, FormatError, file_errors
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.formats.destinations import PathLike
from gelite.formats.tensors.stored import StoredTensor
from gelite.formats.tensors.tensor_files import is_raw, open_only, open_raw
from gelite.graph.model.problems import some_of

Paths: TypeAlias = PathLike | Sequence[PathLike]  # in one string, commas separate them
Files: TypeAlias = tuple[str, ...]  # of one sample, a file for each input, as they were typed
_SUFFIXES = (".bin", ".npy")
_SIZES_TRIED = 8


def as_paths(given: Paths) -> list[str]:
    if not isinstance(given, str | os.PathLike):
        return [os.fspath(path) for path in given]
    text = os.fspath(given)
    paths = [text] if Path(text).exists() else [x.strip() for x in text.split(",") if x.strip()]
    return [path if Path(path).exists() else os.path.expanduser(path) for path in paths]  # noqa: PTH111


def files_in(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """In natural order: runs of digits count as numbers, and case is ignored."""

    def key(name: str) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", name.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    with os.scandir(folder) as entries:
        names = [x.name for x in entries if x.name.lower().endswith(suffixes) and not x.is_dir()]
    return [os.path.join(folder, x) for x in sorted(names, key=key) if not x.startswith(".")]  # noqa: PTH118


def list_samples(given: Paths, inputs: Sequence[str]) -> list[Files]:
    """From a folder for each input, or from the files of each input in turn."""
    paths, wanted = as_paths(given), f"{len(inputs)} inputs ({some_of(inputs, 10)})"
    if not (paths and inputs):
        raise ArgumentError(f"input: the model has {wanted}, got {len(paths)} paths")
    if not any(Path(path).is_dir() for path in paths):
        count, rest = divmod(len(paths), len(inputs))
        if not any(Path(path).exists() for path in paths):
            raise ArgumentError(f"{paths[0]}: there is no such folder or file")
        if rest:
            raise ArgumentError(f"input: {len(paths)} files cannot be shared among {wanted}")
        return [tuple(paths[first::count]) for first in range(count)]
    if len(paths) != len(inputs):
        raise ArgumentError(f"input: give a folder for each of {wanted}, got {len(paths)}")
    columns = [files_in(folder, _SUFFIXES) for folder in paths]
    for folder, files in zip(paths, columns, strict=True):
        if not files:
            raise ArgumentError(f"{folder}: it holds no .bin or .npy file")
        if len(files) != len(columns[0]):
            raise ArgumentError(
                f"{folder} holds {len(files)} files and {paths[0]} holds {len(columns[0])}; "
                "folders are paired by position, so they must hold as many"
            )
    return list(zip(*columns, strict=True))


class Batch(NamedTuple):
    """The feeds of one run. `rows` has the position in it of each sample that could be read."""

    feeds: dict[str, Array]
    rows: dict[Files, int]
    errors: dict[Files, str]


@dataclass(frozen=True)
class Batcher:
    """Joins the files of `width` samples for each run. An input of open size takes one file."""

    specs: Mapping[str, TensorSpec]
    width: int = 1

    @staticmethod
    def of(specs: Mapping[str, TensorSpec], samples: Sequence[Files]) -> "Batcher":
        """The width follows from the usual size of the first input's files."""
        name, spec = next(iter(specs.items()))
        if not all(each.known for each in specs.values()):
            return Batcher(specs)
        firsts, lengths = [files[0] for files in samples], {}
        for path in firsts:
            with suppress(OSError):
                lengths[path] = Path(path).stat().st_size
        failure: Error | None = None
        for length, _ in Counter(lengths.values()).most_common(_SIZES_TRIED):
            path = next(path for path, each in lengths.items() if each == length)
            try:
                size = _opened(path, spec).size
                if size == spec.size or (size and not spec.size % size):
                    return Batcher(specs, spec.size // size if size else 1)
                raise ArgumentError(
                    f"{path}: its {size} elements do not divide those of input {name!r}, {spec}"
                )
            except Error as error:
                failure = failure or error
        raise failure or ArgumentError(f"{firsts[0]}: there is no such file")

    def groups(self, samples: Sequence[Files]) -> list[Sequence[Files]]:
        return [samples[at : at + self.width] for at in range(0, len(samples), self.width)]

    def read(self, group: Sequence[Files]) -> Batch:
        """The first sample that can be read stands in for any that is bad or missing."""
        arrays, errors = {}, {}
        for files in group:
            try:
                arrays[files] = [
                    self._read(x, name) for x, name in zip(files, self.specs, strict=True)
                ]
            except Error as error:
                errors[files] = str(error)
        if not arrays:
            return Batch({}, {}, errors)
        filler = next(iter(arrays.values()))
        rows = [arrays.get(files, filler) for files in group]
        rows += [filler] * (self.width - len(rows))
        feeds = {
            name: np.concatenate(parts).reshape(spec.shape) if self.width > 1 else parts[0]
            for (name, spec), parts in zip(self.specs.items(), zip(*rows, strict=True), strict=True)
        }
        return Batch(feeds, {x: at for at, x in enumerate(group) if x in arrays}, errors)

    def _read(self, path: str, name: str) -> Array:
        spec = self.specs[name]
        stored = _opened(path, spec)
        if spec.known:
            if stored.size * self.width != spec.size:
                raise FormatError(
                    f"{path}: input {name!r} takes {spec.size / self.width:g} elements of "
                    f"{spec.dtype.name} from each file, got {stored.size}"
                )
            return stored.load().reshape(spec.shape if self.width == 1 else -1)
        if not is_raw(path):
            shape = stored.shape if len(stored.shape) != spec.rank - 1 else (1, *stored.shape)
            if spec.shape != UNKNOWN_RANK and not shapes_agree(shape, spec.shape):
                raise FormatError(
                    f"{path}: input {name!r} has shape {spec.shape}, got {stored.shape}"
                )
            return stored.load().reshape(stored.shape if spec.shape == UNKNOWN_RANK else shape)
        return open_raw(path, spec.dtype, spec.shape).load()

    def require_readable(self, files: Files) -> None:
        for (name, spec), path in zip(self.specs.items(), files, strict=True):
            is_open = spec.shape == UNKNOWN_RANK or spec.shape.count(UNKNOWN) > 1
            if is_open and path.lower().endswith(".bin"):
                raise ArgumentError(
                    f"input {name!r} has the dynamic shape {spec.shape}, which a .bin file cannot "
                    f'settle; give --dymShape "{name}:..." or use .npy files'
                )


@file_errors()
def _opened(path: str, spec: TensorSpec) -> StoredTensor:
    if is_raw(path) and not path.lower().endswith(".npy"):
        return open_raw(path, spec.dtype)
    stored = open_only(path, spec.dtype)
    if canonical(stored.dtype.newbyteorder("=")) != spec.dtype:
        raise FormatError(f"{path}: the input is {spec.dtype.name}, got {stored.dtype.name}")
    return stored
