"""Two sets of tensors, matched by name: arrays, dicts of them, files or folders."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePath
from typing import Any, TypeAlias

import numpy as np

from gelite.core.data.arrays import as_array
from gelite.core.data.layouts import default_c0
from gelite.core.data.nibbles import packed_bytes
from gelite.core.dtypes import DType, as_dtype, canonical
from gelite.core.errors import ArgumentError, Error, blaming
from gelite.formats.cases import manifest
from gelite.formats.cases.fields import as_format
from gelite.formats.destinations import PathLike
from gelite.formats.tensors import tensor_files
from gelite.formats.tensors.dumps import real_file_names
from gelite.formats.tensors.placement import Placement, usual_origin_format
from gelite.formats.tensors.stored import StoredTensor, same_bytes
from gelite.graph.model.problems import some_of
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import Rule
from gelite.verify.judge.metrics import Tensor
from gelite.verify.results.raw_dtypes import likelier_contents

Source: TypeAlias = PathLike | Mapping[str, Any] | np.ndarray[Any, Any] | np.generic
Item: TypeAlias = Tensor | Path  # a path is a raw file, whose dtype and shape are still open

_LONE = ""  # the name of a tensor that has none
_DUMPED = re.compile(r"(.*\.\d+)\.(\d{10,})", re.ASCII)  # <node>.<index>.<timestamp>


@dataclass(frozen=True)
class Reading:
    """What the caller said about the files. `dtypes` are by tensor, and go before `dtype`."""

    dtype: DType | None
    shape: Sequence[int] | None
    layout: str | None
    dtypes: Mapping[str, DType] = field(default_factory=dict)

    def items(self, source: Source) -> dict[str, Item]:
        if isinstance(source, Mapping):
            return {str(name): _array(value) for name, value in source.items()}
        if not isinstance(source, str | os.PathLike):
            return {_LONE: _array(source)}
        root = Path(source)
        if not root.is_dir():
            return self._in_file(root)
        items: dict[str, Item] = {}
        for stem, path in _tensor_files(root).items():
            for key, item in self._in_file(path).items():
                items[f"{stem}:{key}" if key else stem] = item
        return items

    def verdicts(self, got: dict[str, Item], wanted: dict[str, Item], rule: Rule) -> list[Verdict]:
        lone = _LONE in (*got, *wanted)
        if lone:
            if len(got) != 1 or len(wanted) != 1:
                others = some_of([*filter(None, (*got, *wanted))]) or "none"
                raise ArgumentError(f"one side is a single tensor, and the other has: {others}")
            name = next(filter(None, (*wanted, *got)), "tensor")
            got, wanted = {name: got.popitem()[1]}, {name: wanted.popitem()[1]}
        names = dict.fromkeys([*wanted, *got])
        stated = {_tensor_called(key, names): dtype for key, dtype in self.dtypes.items()}
        verdicts = []
        for name in names:
            reading = replace(self, dtype=stated.get(name, self.dtype))
            verdict = reading._verdict(name, got.get(name), wanted.get(name), rule)
            if verdict.passed and self.dtype is not None and not (lone or name in stated):
                verdict = self._doubt(name, got[name], wanted[name]) or verdict
            verdicts.append(verdict)
        return verdicts

    def _doubt(self, name: str, actual: Item, expected: Item) -> Verdict | None:
        """A failure, if a pass rests on a dtype that was given for all and may not fit this."""
        if not (isinstance(actual, Path) and isinstance(expected, Path)):
            return None
        result, golden = (tensor_files.open_raw(x, self.dtype) for x in (actual, expected))
        if same_bytes(result, golden) or not (contents := likelier_contents(golden)):
            return None
        reason = (
            f"it differs from what is expected, and seems to hold {contents}, not "
            f"{golden.dtype.name}; give its type with --dtype {name}=TYPE"
        )
        return Verdict(name, (reason,))

    def _in_file(self, path: Path) -> dict[str, Item]:
        if tensor_files.is_raw(path):
            return {_LONE: path}
        tensors = tensor_files.open_tensors(path, self.dtype or manifest.described_by_name(path)[0])
        if path.suffix.lower() in (".npz", ".safetensors") or [*tensors] != [path.stem]:
            return dict(tensors)
        return {_LONE: tensors.popitem()[1]}

    def _verdict(
        self, name: str, actual: Item | None, expected: Item | None, rule: Rule
    ) -> Verdict:
        if actual is None or expected is None:
            return Verdict.missing(name, "actual" if actual is None else "expected")
        if isinstance(expected, Path):
            dtype, shape = self._described(expected, actual)
            if shape is None and not isinstance(actual, Path) and not self.layout:
                shape = actual.shape if _fills(expected, dtype, actual.shape) else None
            expected = tensor_files.open_raw(expected, dtype, shape)
        placement = Placement("ND", "ND", expected.shape)
        if self.layout:
            format, _, plain = self.layout.partition(":")
            format = as_format("the layout", format)
            plain = as_format("the layout", plain or usual_origin_format(format))
            placement = Placement(format, plain, expected.shape)
        dtype = self._described(actual, expected)[0] if isinstance(actual, Path) else actual.dtype
        with blaming(name):
            shapes = [placement.stored_shape(c0) for c0 in (default_c0(dtype), 8, 16, 32)]
        try:
            if isinstance(actual, Path):
                shape = next((each for each in shapes if _fills(actual, dtype, each)), shapes[0])
                actual = tensor_files.open_raw(actual, dtype, shape)
            actual = restored(actual, placement)
        except Error as error:
            return Verdict(name, (str(error),))
        return judge(name, actual, expected, rule)

    def _described(self, path: Path, other: Item) -> tuple[DType, Sequence[int] | None]:
        dtype, shape = manifest.described_by_name(path)
        others = manifest.described_by_name(other)[0] if isinstance(other, Path) else other.dtype
        found = next((each for each in (self.dtype, dtype, others) if each is not None), None)
        if found is None:
            raise ArgumentError(f"{path}: a raw file does not say what it holds; give --dtype")
        return canonical(found), shape if self.shape is None else self.shape


def _tensor_called(key: str, names: Collection[str]) -> str:
    for name in (key, f"output_{key}"):
        if name in names:
            return name
    raise ArgumentError(f"--dtype: there is no tensor {key!r}; there are: {some_of([*names], 10)}")


def _array(value: Any) -> Tensor:
    tensor = value if isinstance(value, StoredTensor) else as_array("what is compared", value)
    as_dtype(tensor.dtype)
    return tensor


def _fills(path: Path, dtype: DType, shape: Sequence[int]) -> bool:
    return packed_bytes(math.prod(shape), dtype) == path.stat().st_size


def restored(tensor: Tensor, placement: Placement) -> Tensor:
    if not placement.rearranges:
        return tensor
    return placement.restore(tensor.load() if isinstance(tensor, StoredTensor) else tensor)


def files_below(root: Path) -> Iterator[Path]:
    for path in sorted(root.rglob("*")):
        if path.is_file() and not any(x.startswith(".") for x in path.relative_to(root).parts):
            yield path


def _is_placeholder(path: Path) -> bool:
    """ops-test-kit has an empty file for a tensor that a case leaves out."""
    return path.stem.endswith("_none") and not path.stat().st_size


def _tensor_files(root: Path) -> dict[str, Path]:
    """By relative path, without suffix or timestamp. Dumped tensors that then share a name, as
    those of `a/b` and `a_b` do, are numbered in the order in which they were written."""
    real_names = cache(real_file_names)
    found: defaultdict[str, list[tuple[int, Path]]] = defaultdict(list)
    for path in files_below(root):
        if path.suffix.lower() in (*tensor_files.SUFFIXES, ".bin") and not _is_placeholder(path):
            real = PurePath(real_names(path.parent).get(path.name, path.name))
            dumped = _DUMPED.fullmatch(real.stem)
            stem = (path.parent.relative_to(root) / (dumped[1] if dumped else real.stem)).as_posix()
            found[stem].append((int(dumped[2]) if dumped else 0, path))
    files = {}
    for stem, stamped in found.items():
        if len({stamp for stamp, _ in stamped}) < len(stamped):
            raise ArgumentError(f"{root}: two files hold the tensor {stem}")
        for number, (_, path) in enumerate(sorted(stamped), 1):
            files[stem if number == 1 else f"{stem} ({number})"] = path
    return files
