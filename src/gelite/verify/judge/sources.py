"""Comparing what is on disk: two files, two folders, or device results and a golden folder."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gelite.core.arrays import as_array
from gelite.core.dtypes import DType, as_dtype, canonical
from gelite.core.errors import ArgumentError, Error, blaming, file_errors
from gelite.core.layouts import default_c0
from gelite.formats.atomic import PathLike
from gelite.formats.cases import manifest
from gelite.formats.cases.manifest import CaseRecord, TensorRecord
from gelite.formats.cases.model import as_format
from gelite.formats.tensors import tensor_files
from gelite.formats.tensors.placement import Placement, usual_origin_format
from gelite.formats.tensors.tensor_files import StoredTensor
from gelite.graph.model.problems import some_of
from gelite.verify.judge.comparison import Comparison, Verdict, judge
from gelite.verify.judge.metrics import Tensor
from gelite.verify.judge.rules import DEFAULT_RULE, Rule, parse_rule

Source: TypeAlias = PathLike | Mapping[str, Any] | np.ndarray[Any, Any] | np.generic
_Item: TypeAlias = Tensor | Path  # a path is a raw file, whose dtype and shape are still open
_Files: TypeAlias = defaultdict[tuple[str, int], list[Path]]  # by case and output

_LONE = ""  # the name of a tensor that has none
_TIMESTAMP = re.compile(r"(?<=\.\d)\.\d{10,}$|(?<=\.\d\d)\.\d{10,}$")
_RESULT = re.compile(
    r"(?:(.+)_)?(golden|expect_output|(?<!expect_)output)_(\d+)(?:_[^.]*)?(?:\.bin|\.npy)?"
)
_LARGEST_RESTORED = 1 << 24


@file_errors()
def compare(
    actual: Source,
    expected: Source,
    rule: str = DEFAULT_RULE,
    *,
    dtype: Any = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
) -> Comparison:
    """Judge `actual` against `expected`: arrays, dicts of them, tensor files or folders.

    A raw file takes `dtype` and `shape`, or else those of its name or of the other side.
    `layout`, such as `"NC1HWC0"` or `"FRACTAL_Z:HWCN"`, is the device layout of `actual`.
    """
    parsed = parse_rule(rule)
    notes: tuple[str, ...] = ()
    if isinstance(expected, str | os.PathLike) and (cases := _golden_cases(Path(expected))):
        if not isinstance(actual, str | os.PathLike) or not Path(actual).exists():
            raise ArgumentError(f"{actual}: the device's results must be a folder or a file")
        if dtype or shape or layout:
            raise ArgumentError("a golden folder states dtypes, shapes and layouts by itself")
        outputs, goldens = _results(Path(actual), *cases)
        if goldens and not outputs:
            notes = (f"{actual} holds no output files, so its golden files were compared.",)
        verdicts = list(_against_golden(outputs or goldens, *cases, rule))
    else:
        reading = _Reading(None if dtype is None else as_dtype(dtype), shape, layout)
        got, wanted = reading.items(actual), reading.items(expected)
        if _LONE in (*got, *wanted):
            if len(got) != 1 or len(wanted) != 1:
                names = some_of([*filter(None, (*got, *wanted))]) or "none"
                raise ArgumentError(f"one side is a single tensor, and the other has: {names}")
            name = next(filter(None, (*wanted, *got)), "tensor")
            got, wanted = {name: got.popitem()[1]}, {name: wanted.popitem()[1]}
        verdicts = [
            reading.verdict(name, got.get(name), wanted.get(name), parsed)
            for name in dict.fromkeys([*wanted, *got])
        ]
    return Comparison(rule, {verdict.name: verdict for verdict in verdicts}, notes)


@dataclass(frozen=True)
class _Reading:
    """What the caller said about the files."""

    dtype: DType | None
    shape: Sequence[int] | None
    layout: str | None

    def items(self, source: Source) -> dict[str, _Item]:
        if isinstance(source, Mapping):
            return {str(name): _array(value) for name, value in source.items()}
        if not isinstance(source, str | os.PathLike):
            return {_LONE: _array(source)}
        root = Path(source)
        if not root.is_dir():
            return self._in_file(root)
        items: dict[str, _Item] = {}
        for path in _files_below(root):
            if (
                path.suffix.lower() in (*tensor_files.SUFFIXES, ".bin")
                and "_none." not in path.name
            ):
                stem = _TIMESTAMP.sub("", path.relative_to(root).with_suffix("").as_posix())
                for key, item in self._in_file(path).items():
                    if (name := f"{stem}:{key}" if key else stem) in items:
                        raise ArgumentError(f"{root}: two files hold the tensor {name}")
                    items[name] = item
        return items

    def _in_file(self, path: Path) -> dict[str, _Item]:
        if tensor_files.is_raw(path):
            return {_LONE: path}
        tensors = tensor_files.open_tensors(path, self.dtype or manifest.described_by_name(path)[0])
        if path.suffix.lower() in (".npz", ".safetensors") or len(tensors) != 1:
            return dict(tensors)
        return {_LONE: tensors.popitem()[1]}

    def verdict(
        self, name: str, actual: _Item | None, expected: _Item | None, rule: Rule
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
            actual = _restored(actual, placement)
        except Error as error:
            return Verdict(name, (str(error),))
        return judge(name, actual, expected, rule)

    def _described(self, path: Path, other: _Item) -> tuple[DType, Sequence[int] | None]:
        dtype, shape = manifest.described_by_name(path)
        others = manifest.described_by_name(other)[0] if isinstance(other, Path) else other.dtype
        found = next((each for each in (self.dtype, dtype, others) if each is not None), None)
        if found is None:
            raise ArgumentError(f"{path}: a raw file does not say what it holds; give --dtype")
        return canonical(found), shape if self.shape is None else self.shape


def _array(value: Any) -> Tensor:
    tensor = value if isinstance(value, StoredTensor) else as_array("what is compared", value)
    as_dtype(tensor.dtype)
    return tensor


def _fills(path: Path, dtype: DType, shape: Sequence[int]) -> bool:
    return math.prod(shape) * dtype.itemsize == path.stat().st_size


def _restored(tensor: Tensor, placement: Placement) -> Tensor:
    if not placement.rearranges:
        return tensor
    return placement.restore(tensor.load() if isinstance(tensor, StoredTensor) else tensor)


def _files_below(root: Path) -> Iterator[Path]:
    for path in sorted(root.rglob("*")):
        if path.is_file() and not any(x.startswith(".") for x in path.relative_to(root).parts):
            yield path


def _golden_cases(path: Path) -> tuple[Path, list[CaseRecord]] | None:
    """The golden folder and its cases, if `path` is one or is the folder of one case."""
    if (path / manifest.MANIFEST).is_file():
        return path, manifest.read_manifest(path)
    path = path.resolve()
    if path.is_dir() and (path.parent / manifest.MANIFEST).is_file():
        cases = [case for case in manifest.read_manifest(path.parent) if case.name == path.name]
        return (path.parent, cases) if cases else None
    return None


def _against_golden(
    results: _Files, folder: Path, cases: list[CaseRecord], rule: str
) -> Iterator[Verdict]:
    for case in cases:
        if case.error:
            yield Verdict(case.name, (f"it has no golden data: {case.error}",))
        for index, record in enumerate(case.outputs):
            if record:
                name, files = f"{case.name}/output_{index}", results[case.name, index]
                if len(files) == 1:
                    golden = folder / case.name / record.file
                    yield _judge_result(name, files[0], golden, record, rule)
                elif files:
                    yield Verdict(name, (f"both {files[0]} and {files[1]} claim to be it",))
                else:
                    yield Verdict(
                        name, (f"it is missing: there is no {name}.bin among the results",)
                    )


def _results(actual: Path, folder: Path, cases: list[CaseRecord]) -> tuple[_Files, _Files]:
    """The device's files, and those of another golden folder, which may stand in for them."""
    found: dict[bool, _Files] = {is_output: defaultdict(list) for is_output in (True, False)}
    names = {case.name for case in cases}
    if actual.is_file():
        if len(cases) != 1 or len(cases[0].outputs) != 1:
            raise ArgumentError(f"{actual}: one file can be compared only with one case's output")
        found[True][cases[0].name, 0].append(actual)
    for path in _files_below(actual):
        if match := _RESULT.fullmatch(path.name):
            case = match[1] or path.parent.name
            if not match[1] and path.parent == actual and len(names) == 1:
                case = cases[0].name
            own = match[2] != "output" and path.resolve().is_relative_to(folder.resolve())
            if case in names and not own:
                found[match[2] == "output"][case, int(match[3])].append(path)
    return found[True], found[False]


def _judge_result(
    name: str, result: Path, golden: Path, record: TensorRecord, rule: str
) -> Verdict:
    def opened(path: Path, dtype: DType) -> StoredTensor:
        if tensor_files.is_raw(path):
            return tensor_files.open_raw(path, dtype, record.shape)
        return next(iter(tensor_files.open_tensors(path, dtype).values()))

    dtype, placement, notes = as_dtype(record.dtype), record.placement, []
    expected = opened(golden, dtype)
    if expected.size > _LARGEST_RESTORED and expected.size == math.prod(record.origin_shape):
        notes += [f"indices refer to {record.format}"] * placement.rearranges
        placement = Placement("ND", "ND", record.shape)  # nothing to crop, so it can be streamed
    try:
        actual = _restored(
            opened(result, manifest.described_by_name(result)[0] or dtype), placement
        )
    except Error as error:
        return Verdict(name, (str(error),))
    verdict = judge(name, actual, _restored(expected, placement), parse_rule(rule, record.limits))
    return replace(verdict, notes=(*verdict.notes, *notes))
