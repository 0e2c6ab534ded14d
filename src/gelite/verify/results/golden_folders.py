"""A device's results against a folder that `golden` wrote."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gelite.core.data.nibbles import packed_bytes
from gelite.core.dtypes import DType, as_dtype
from gelite.core.errors import ArgumentError, Error
from gelite.formats.cases import manifest
from gelite.formats.cases.manifest import CaseRecord, TensorRecord
from gelite.formats.tensors import tensor_files
from gelite.formats.tensors.placement import Placement
from gelite.formats.tensors.stored import StoredTensor
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.rules import parse_rule
from gelite.verify.results.tensor_sets import files_below, restored

_SUFFIX = r"(?:\.bin|\.npy|\.pt)?"
_NUMBERED = re.compile(
    rf"(?:(.+)_)?(golden|expect_output|(?<!expect_)output)_(\d{{1,9}})(?:_[^.]*)?{_SUFFIX}"
)
_BY_PORT = re.compile(rf"output_?(\w*){_SUFFIX}")  # as the scripts of Ascend C name a result
_LARGEST_RESTORED = 1 << 24


@dataclass(frozen=True)
class Golden:
    """The `cases` to judge by name, among all those that are `listed` in `folder`."""

    folder: Path
    cases: dict[str, CaseRecord]
    listed: frozenset[str]

    @cached_property
    def _by_form(self) -> dict[str, str]:
        return {unicodedata.normalize("NFC", name): name for name in self.listed}

    def spelled(self, name: str) -> str:
        """As the manifest has it. macOS takes the accented letters of a file's name apart."""
        return self._by_form.get(unicodedata.normalize("NFC", name), name)


@dataclass(frozen=True)
class _File:
    """`case` and `index` say what it claims to be. One that is no result is a golden file."""

    path: Path
    case: str
    index: int | None
    is_result: bool


def golden_cases(path: Path) -> Golden | None:
    """If `path` is a golden folder, or the folder of one case."""
    for folder, only in ((path, None), (path.resolve().parent, path.resolve().name)):
        if path.is_dir() and (folder / manifest.MANIFEST).is_file():
            listed, _ = manifest.read_manifest(folder)
            cases = {
                x.name: x
                for x in listed
                if only is None or manifest.name_key(only) == manifest.name_key(x.name)
            }
            if cases or only is None:
                return Golden(folder, cases, frozenset(case.name for case in listed))
    return None


def judge_results(
    actual: Path, golden: Golden, rule: str, note: Callable[[str], None]
) -> list[Verdict]:
    """A verdict for each expected output, and a failure for each result that no case covers."""
    files = list(_files(actual, golden))
    if files and not any(file.is_result for file in files):
        note(f"{actual} holds no output files, so its golden files were compared.")
    else:
        files = [file for file in files if file.is_result]
    claims: defaultdict[tuple[str, int | None], list[Path]] = defaultdict(list)
    for file in files:
        claims[file.case, file.index].append(file.path)
    verdicts = [x for case in golden.cases.values() for x in _case(case, claims, golden, rule)]
    for file in files:
        if _is_uncovered(file, golden):
            fault = f"no case in {golden.folder} covers this result, so it cannot be judged"
            verdicts.append(Verdict(file.path.relative_to(actual).as_posix(), (fault,)))
    return verdicts


def _files(actual: Path, golden: Golden) -> Iterator[_File]:
    lone = next(iter(golden.cases.values())) if len(golden.cases) == 1 else None
    if actual.is_file():
        if lone is None or len(indices := _expected(lone)) != 1:
            raise ArgumentError(f"{actual}: one file can be compared only with one case's output")
        yield _File(actual, lone.name, indices[0], True)
    for path in files_below(actual):
        case = golden.spelled(path.parent.name)
        if case == "output" and case not in golden.listed:
            case = golden.spelled(path.parent.parent.name)
        case = lone.name if lone and path.parent in (actual, actual / "output") else case
        if match := _NUMBERED.fullmatch(path.name):
            case = golden.spelled(match[1] or case)
            case = case if case in golden.listed else golden.spelled(case.removesuffix("_dyn"))
            own = path.resolve().is_relative_to(golden.folder.resolve())
            if match[2] == "output" or not (own or "_none." in path.name):
                yield _File(path, case, int(match[3]), match[2] == "output")
        elif (match := _BY_PORT.fullmatch(path.name)) and path.suffix:
            yield _File(path, case, _index_of(golden.cases.get(case), match[1]), True)


def _expected(case: CaseRecord) -> list[int]:
    return [index for index, record in enumerate(case.outputs) if record and record.dtype]


def _index_of(case: CaseRecord | None, port: str) -> int | None:
    if case is None:
        return None
    named = [index for index, record in enumerate(case.outputs) if record and record.port == port]
    indices = named or _expected(case)
    return indices[0] if len(indices) == 1 else None


def _is_uncovered(file: _File, golden: Golden) -> bool:
    """An output that its case leaves out is not, nor is the result of a case that was not asked."""
    if (case := golden.cases.get(file.case)) is None:
        return file.case not in golden.listed and len(golden.cases) == len(golden.listed)
    return not case.error and (file.index is None or file.index >= len(case.outputs))


def _case(
    case: CaseRecord, claims: dict[tuple[str, int | None], list[Path]], golden: Golden, rule: str
) -> Iterator[Verdict]:
    if case.error:
        yield Verdict(case.name, (f"it has no golden data: {case.error}",))
        return
    for index, record in enumerate(case.outputs):
        if record and record.dtype:
            name, files = f"{case.name}/output_{index}", claims.get((case.name, index), [])
            if len(files) == 1:
                expected = golden.folder / case.name / record.file
                yield _judge_result(name, files[0], expected, record, rule)
            elif files:
                yield Verdict(name, (f"both {files[0]} and {files[1]} claim to be it",))
            else:
                yield Verdict(name, (f"it is missing: there is no {name}.bin among the results",))


def _judge_result(
    name: str, result: Path, golden: Path, record: TensorRecord, rule: str
) -> Verdict:
    def opened(path: Path, dtype: DType) -> StoredTensor:
        if tensor_files.is_raw(path):
            if record.room and path.stat().st_size == packed_bytes(record.room, dtype):
                return StoredTensor.in_file(path, 0, record.shape, dtype)  # the buffer's start
            return tensor_files.open_raw(path, dtype, record.shape)
        return tensor_files.open_only(path, dtype)

    dtype, placement, notes = as_dtype(record.dtype), record.placement, []
    expected = opened(golden, dtype)
    if expected.size > _LARGEST_RESTORED and expected.size == math.prod(record.origin_shape):
        notes += [f"indices refer to {record.format}"] * placement.rearranges
        placement = Placement("ND", "ND", record.shape)  # nothing to crop, so it can be streamed
    try:
        actual = restored(opened(result, manifest.described_by_name(result)[0] or dtype), placement)
    except Error as error:
        return Verdict(name, (str(error),))
    verdict = judge(name, actual, restored(expected, placement), parse_rule(rule, record.limits))
    return replace(verdict, notes=(*verdict.notes, *notes))
