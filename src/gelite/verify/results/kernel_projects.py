"""The `input` and `output` folders that the scripts of an Ascend C project leave.

They hold raw files: the inputs, and in `output` the script's golden files beside the kernel's
results. `project_names` tells them apart.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from gelite.core.data.nibbles import packed_bytes
from gelite.core.declaration.schema import Input, Schema
from gelite.core.dtypes import Array, DType, listed
from gelite.core.errors import ArgumentError, blaming
from gelite.formats.cases.case import Case, CaseTensor
from gelite.formats.tensors import tensor_files
from gelite.formats.tensors.stored import StoredTensor
from gelite.verify.results.project_names import (
    Files,
    input_files,
    key_of,
    partners,
    results_and_goldens,
)
from gelite.verify.results.tensor_sets import Item, Reading

_Note: TypeAlias = Callable[[str], None]
_Sides: TypeAlias = tuple[dict[str, Item], dict[str, Item], Reading]  # the actual and the expected


def is_one_project(actual: Path | None, expected: Path | None) -> bool:
    """Whether two paths lead to the same project, so that comparing them would compare nothing."""
    if not (actual and expected and actual.is_dir() and expected.is_dir()):
        return False
    output = _output_of(actual)
    return output == _output_of(expected) and bool(results_and_goldens(output)[1])


def output_folder(actual: Path | None, expected: Path | None) -> Path:
    if actual is None or not actual.is_dir():
        raise ArgumentError(
            "give what is expected too, or the folder that holds a project's input and output"
        )
    if expected and _output_of(expected) != _output_of(actual):
        raise ArgumentError(f"{expected}: with --op, the expected values come from the operator")
    return _output_of(actual)


def paired(output: Path, reading: Reading, note: _Note) -> _Sides:
    """The results, and the script's own golden files."""
    results, goldens = results_and_goldens(output, note)
    if not goldens:
        raise ArgumentError(f"{output}: it holds no golden.bin; name the operator with --op")
    sizes = {key: path.stat().st_size for key, path in goldens.items()}
    return _by_result(results, {key: _item(x) for key, x in goldens.items()}, sizes, reading)


def computed(
    output: Path,
    op: str,
    reading: Reading,
    shapes: Mapping[str, Sequence[int]],
    attrs: Mapping[str, Any],
    note: _Note,
) -> _Sides:
    """The results, and what the reference of `op` makes of the project's inputs."""
    from gelite.verify.goldens.binding import candidates
    from gelite.verify.goldens.evaluation import evaluate

    schema, folder = candidates(op)[0].schema, output.with_name("input")
    needed = [port.name for port in schema.inputs if not (port.optional or port.name in attrs)]
    files = input_files(folder, schema, needed, note)
    if missing := [name for name in needed if name not in files]:
        raise ArgumentError(f"{folder}: there is no input_{missing[0]}.bin")
    shapes, named = dict(shapes), dict(reading.dtypes)
    stated = {
        port.name: _taken(named, _aliases(index, port, files))
        for index, port in enumerate(schema.inputs)
    }
    dtypes = _dtypes(schema, reading.dtype, stated)
    inputs: list[CaseTensor | None] = []
    for index, port in enumerate(schema.inputs):
        shape = _taken(shapes, _aliases(index, port, files))
        operands = (
            _operand(x, port.name, dtypes[index], reading.shape if shape is None else shape)
            for x in files.get(port.name, ())
        )
        inputs.extend(list(operands) or (None,))
    if shapes:
        ports = ", ".join(port.name for port in schema.inputs)
        raise ArgumentError(f"{schema.name} has no input {min(shapes)!r}; its inputs are: {ports}")
    with blaming(str(folder)):
        evaluated = evaluate(Case("", "", op, tuple(inputs), attrs=attrs, forgiving=False), 0)
    results = results_and_goldens(output)[0]
    expected: dict[str, Array] = {}
    for index, stored in enumerate(filter(None, evaluated.outputs)):
        by_number = any(map(str.isdigit, results)) or stored.port in expected
        expected[str(index) if by_number else key_of(stored.port) or stored.port] = stored.array
    sizes = {key: packed_bytes(x.size, x.dtype) for key, x in expected.items()}
    return _by_result(results, expected, sizes, Reading(None, None, reading.layout, named))


def _aliases(index: int, port: Input, files: Mapping[str, Sequence[Path]]) -> list[str]:
    """By which an option may name an input."""
    stems = [path.stem for path in files.get(port.name, ())]
    return [port.name, str(index), *stems, *(stem.removeprefix("input_") for stem in stems)]


def _taken(options: dict[str, Any], names: Sequence[str]) -> Any:
    return next((options.pop(name) for name in names if name in options), None)


def _output_of(folder: Path) -> Path:
    folder = folder.resolve()
    if (folder / "output").is_dir():
        return folder / "output"
    return folder.with_name("output") if folder.name == "input" else folder


def _by_result(
    results: Files, expected: Mapping[str, Item], sizes: Mapping[str, int], reading: Reading
) -> _Sides:
    """Under the results' names, by which a dtype may be given, as it may by the other side's."""

    def name(key: str) -> str:
        return f"output_{key}".rstrip("_")

    found = partners(results, sizes)
    dtypes = {}
    for given, dtype in reading.dtypes.items():
        key = key_of(given)
        dtypes[
            name(key if key in results else found[key]) if key in (*results, *found) else given
        ] = dtype
    got = {name(key): _item(path) for key, path in results.items()}
    wanted = {name(found.get(key, key)): item for key, item in expected.items()}
    return got, wanted, replace(reading, dtypes=dtypes)


def _item(path: Path) -> Item:
    return path if tensor_files.is_raw(path) else tensor_files.open_only(path)


def _operand(path: Path, port: str, dtype: DType | None, shape: Sequence[int] | None) -> CaseTensor:
    if not isinstance(item := _item(path), Path):
        array = item.load() if isinstance(item, StoredTensor) else item
    elif dtype is None:
        raise ArgumentError(
            f"{path}: a raw file does not say what it holds; give --dtype {port}=TYPE"
        )
    else:
        array = tensor_files.read_raw(path, dtype, shape)
    return CaseTensor(array.dtype, array.shape, group=port, value=array)


def _dtypes(
    schema: Schema, usual: DType | None, stated: Mapping[str, DType | None]
) -> list[DType | None]:
    """Each input's dtype, as far as the prototype and the given ones settle it."""
    takers = [port for port in schema.inputs if stated[port.name] is None]
    if usual is not None and takers and not any(usual in port.dtypes for port in takers):
        raise ArgumentError(
            f"{schema.name} takes {listed(takers[0].dtypes)}, got --dtype {usual.name}"
        )
    first = next((x for x in (*[*stated.values()][:1], usual) if x is not None), None)
    rows = [row for row in schema.combinations if first is None or row[0] == first]
    dtypes = []
    for at, port in enumerate(schema.inputs):
        choices = {row[at] for row in rows} or {*port.dtypes}
        given = (
            stated[port.name],
            stated.get(port.like or ""),
            usual if usual in choices else None,
            choices.pop() if len(choices) == 1 else None,
        )
        dtypes.append(next((x for x in given if x is not None), None))
    return dtypes
