"""The `input` and `output` folders that the scripts of an Ascend C project leave.

They hold raw files: `input/input_<port>.bin`, and in `output` the script's golden files, such as
`golden.bin` or `output_golden_y.bin`, beside the kernel's results, such as `output_y.bin`.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from gelite.core.dtypes import DType, listed
from gelite.core.errors import ArgumentError, blaming
from gelite.core.schema import Schema
from gelite.formats.cases import Case, CaseTensor
from gelite.formats.tensors import tensor_files
from gelite.formats.tensors.stored import StoredTensor
from gelite.verify.results.tensor_sets import Item, Reading

# Whatever has one of these words in its name was written by the script, and is never a result.
_GOLDEN = re.compile(
    r"_?(?:golden|expect(?:ed)?|(?<![a-z])(?:gold|ref|cpu)(?![a-z]))_?", re.IGNORECASE
)
_RESULT = re.compile(r"(?:output|out(?![a-z])|npu)_?", re.IGNORECASE)

_Sides: TypeAlias = tuple[dict[str, Item], dict[str, Item]]  # the actual and the expected


def is_one_project(actual: Path | None, expected: Path | None) -> bool:
    """Whether two paths lead to the same project, so that comparing them would compare nothing."""
    if not (actual and expected and actual.is_dir() and expected.is_dir()):
        return False
    output = _output_of(actual)
    return output == _output_of(expected) and bool(_named(output, "golden"))


def output_folder(actual: Path | None, expected: Path | None) -> Path:
    if actual is None or not actual.is_dir():
        raise ArgumentError(
            "give what is expected too, or the folder that holds a project's input and output"
        )
    if expected and _output_of(expected) != _output_of(actual):
        raise ArgumentError(f"{expected}: with --op, the expected values come from the operator")
    return _output_of(actual)


def paired(output: Path) -> _Sides:
    """`output_y` goes with `golden_y`. Where there is one of each, their names do not matter."""
    results, goldens = _named(output, "output"), _named(output, "golden")
    if not goldens:
        raise ArgumentError(f"{output}: it holds no golden.bin; name the operator with --op")
    return _by_result(results, dict(goldens))


def computed(
    output: Path,
    op: str,
    reading: Reading,
    shapes: Mapping[str, Sequence[int]],
    attrs: Mapping[str, Any],
) -> _Sides:
    """The results, and what the reference of `op` makes of the project's inputs."""
    from gelite.verify.goldens.binding import candidates
    from gelite.verify.goldens.evaluation import evaluate

    schema, folder = candidates(op)[0].schema, output.with_name("input")
    ports, files = [port.name for port in schema.inputs], _named(folder, "input")
    if strangers := sorted({*files, *shapes} - {*ports, *map(str, range(len(ports)))}):
        raise ArgumentError(
            f"{folder}: {schema.name} has no input {strangers[0]!r}; its inputs are: "
            f"{', '.join(ports)}"
        )
    dtypes = _dtypes(schema, reading.dtype)
    inputs: list[CaseTensor | None] = []
    for index, port in enumerate(schema.inputs):
        path = files.get(port.name) or files.get(str(index))
        if path is None and not (port.optional or port.name in attrs):
            raise ArgumentError(f"{folder}: there is no input_{port.name}.bin")
        shape = shapes.get(port.name, shapes.get(str(index), reading.shape))
        inputs.append(_operand(path, dtypes[index], shape) if path else None)
    with blaming(str(folder)):
        evaluated = evaluate(Case("", "", op, tuple(inputs), attrs=attrs), 0)
    results = _named(output, "output")
    expected: dict[str, Item] = {}
    for index, stored in enumerate(filter(None, evaluated.outputs)):
        by_number = str(index) in results or stored.port in expected
        expected[str(index) if by_number else stored.port] = stored.array
    return _by_result(results, expected)


def _output_of(folder: Path) -> Path:
    folder = folder.resolve()
    if (folder / "output").is_dir():
        return folder / "output"
    return folder.with_name("output") if folder.name == "input" else folder


def _named(folder: Path, role: str) -> dict[str, Path]:
    """The files that are an `input`, a `golden` or an `output`, by the rest of their names."""
    named: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        key = _key(path, role) if path.suffix.lower() in (".bin", ".npy", ".pt") else None
        if key is not None and named.setdefault(key, path) != path:
            raise ArgumentError(f"{named[key]} and {path.name} claim to be one tensor")
    return named


def _key(path: Path, role: str) -> str | None:
    stem, is_golden = _GOLDEN.subn("_", path.stem)
    stem = stem.strip("_")
    if role == "input":
        return path.stem.removeprefix("input").removeprefix("_") if stem.startswith(role) else None
    result = _RESULT.match(stem)
    if is_golden:
        return (stem[result.end() :] if result else stem) if role == "golden" else None
    return stem[result.end() :] if result and role == "output" else None


def _by_result(results: dict[str, Path], expected: dict[str, Item]) -> _Sides:
    if len(results) == len(expected) == 1:
        expected = dict(zip(results, expected.values(), strict=True))

    def opened(items: Mapping[str, Item]) -> dict[str, Item]:
        return {
            f"output_{key}".rstrip("_"): _item(x) if isinstance(x, Path) else x
            for key, x in items.items()
        }

    return opened(results), opened(expected)


def _item(path: Path) -> Item:
    return path if tensor_files.is_raw(path) else tensor_files.open_only(path)


def _operand(path: Path, dtype: DType | None, shape: Sequence[int] | None) -> CaseTensor:
    if not isinstance(item := _item(path), Path):
        array = item.load() if isinstance(item, StoredTensor) else item
    elif dtype is None:
        raise ArgumentError(f"{path}: a raw file does not say what it holds; give --dtype")
    else:
        array = tensor_files.read_raw(path, dtype, shape)
    return CaseTensor(array.dtype, array.shape, value=array)


def _dtypes(schema: Schema, first: DType | None) -> list[DType | None]:
    """Each input's dtype, as far as the prototype and the first one's settle it."""
    if first is not None and schema.inputs and first not in schema.inputs[0].dtypes:
        allowed = listed(schema.inputs[0].dtypes)
        raise ArgumentError(f"{schema.name} takes {allowed}, got --dtype {first.name}")
    rows = [row for row in schema.combinations if first is None or row[0] == first]
    choices = [{row[at] for row in rows} or {*x.dtypes} for at, x in enumerate(schema.inputs)]
    return [
        first if first is not None and first in each else each.pop() if len(each) == 1 else None
        for each in choices
    ]
