"""The JSON of `atc --singleop`, and that of msopst, which adds alternatives and data to it."""

import difflib
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

from gelite.core.dtypes import Array, DType
from gelite.core.errors import Error, FormatError, UnsupportedError, blaming
from gelite.formats.cases import fields
from gelite.formats.cases.case import (
    DISTRIBUTIONS,
    MAX_CASES,
    MAX_OPERANDS,
    MSOPST_RANGE,
    BadCase,
    Case,
    CaseTensor,
)
from gelite.formats.cases.community_cases import as_plain_entry
from gelite.formats.cases.fields import is_list, wrong
from gelite.formats.cases.value_files import read_values
from gelite.formats.text import parse_json

_Entry: TypeAlias = dict[str, Any]
_ReadValues: TypeAlias = Callable[[str, DType], Array]

_ABSENT = ("UNDEFINED", "DT_UNDEFINED", "RESERVED")
_CASE_KEYS = ("op", "case_name", "input_desc", "output_desc", "attr", "error_threshold")
_TENSOR_KEYS = (
    "format", "type", "shape", "ori_format", "origin_format", "ori_shape", "origin_shape",
    "typical_shape", "shape_range", "value_range", "data_distribute", "value", "const_value",
    "dynamic_input", "port", "err_threshold",
)  # fmt: skip
_MAX_EXPANDED_OPERANDS = 10 * MAX_CASES
ATK_KEYS = {"aclnn_name", "api_type", "aclnn_api_type"}
ATK_REFUSAL = (
    "these are ATK's cases, for PyTorch and the aclnn interface; gelite runs cases for operators, "
    "from ops-test-kit, msopst, atc --singleop or the community tasks"
)
_BETWEEN_ENTRIES = re.compile(r"[\s,]*")


def read_json_cases(text: str, path: Path) -> Iterator[Case | BadCase]:
    reader = _Reader(path)
    for number, (line, entry) in enumerate(_entries(text), 1):
        if isinstance(entry, dict) and entry.keys() == {"compile_flag"}:  # a setting, and no case
            continue
        if isinstance(entry, dict) and "input_desc" not in entry and entry.keys() & ATK_KEYS:
            raise UnsupportedError(ATK_REFUSAL)
        place, name = f"{path}: line {line}", f"case_{number:03}"
        try:
            with blaming(place):
                if isinstance(entry, dict) and "op_name" in entry and "op" not in entry:
                    entry = as_plain_entry(entry)
                _require_object("a case", entry, _CASE_KEYS)
                op = fields.as_text("op", entry.get("op"))
                name = f"{op}_{number:03}"
                name = fields.as_text(
                    "the name", entry.get("case_name") or entry.get("name") or name
                )
                yield from reader.expand(entry, Case(name, place, op, (), notes=_notes(entry)))
        except Error as error:
            yield BadCase(name, str(error))


def _notes(entry: _Entry) -> tuple[str, ...]:
    if entry.get("calc_expect_func_file"):
        return ("the function that the case names was not run; see --golden-script",)
    return ()


def _entries(text: str) -> Iterator[tuple[int, Any]]:
    """The items of the top-level list, each with the line on which it starts."""
    document = parse_json(text, object_pairs_hook=_object)
    if not isinstance(document, list):
        yield 1, document
        return
    decoder, line, counted, position = json.JSONDecoder(), 1, 0, text.index("[") + 1
    for entry in document:
        gap = _BETWEEN_ENTRIES.match(text, position)
        assert gap is not None
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        position = decoder.raw_decode(text, counted)[1]
        yield line, entry


def _object(pairs: list[tuple[str, Any]]) -> _Entry:
    """Keys in one spelling. One that is given twice is recorded under the key of one space."""
    entry: _Entry = {}
    for key, value in pairs:
        if (plain := fields.as_key(key)) in entry:
            entry[" "] = key
        entry[plain] = value
    return entry


def _require_object(what: str, entry: Any, keys: tuple[str, ...]) -> None:
    if not isinstance(entry, dict):
        raise wrong(what, "an object", entry)
    if " " in entry:
        raise FormatError(f"the key {entry[' ']!r} is given twice")
    for key in entry.keys() - keys:
        if meant := _misspelt(key[:50], keys):
            raise FormatError(f"there is no key {key!r}; did you mean {meant!r}?")
    if entry.get("fuzz_impl") or "fuzz" in entry.values():
        raise UnsupportedError(
            "this case needs a fuzz script, and gelite runs no code from a case file"
        )


def _misspelt(key: str, keys: tuple[str, ...]) -> str | None:
    if key in ("name", "is_const", "st_mode", "compile_flag", "calc_expect_func_file", "expect"):
        return None
    return next(iter(difflib.get_close_matches(key, keys, n=1, cutoff=0.87)), None)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._read_values: _ReadValues = cache(partial(read_values, path, "value"))
        self._operands_left = _MAX_EXPANDED_OPERANDS

    def expand(self, entry: _Entry, outline: Case) -> list[Case]:
        """Sub-case i takes alternative i of every input, and the outputs that go with it."""
        msopst = "case_name" in entry
        attrs = _attrs(entry.get("attr") or [])
        inputs = self._tensors("input", entry.get("input_desc") or [], msopst)
        outputs = self._tensors("output", entry.get("output_desc") or [], msopst)
        count = max(map(len, inputs + outputs), default=1)
        self._spend(sum(count - len(each) for each in inputs + outputs))  # those that repeat
        for index, alternatives in enumerate(inputs):
            _require_even(f"input {index}", len(alternatives), count)
        for index, alternatives in enumerate(outputs):
            _require_even(f"output {index}", len(alternatives), count)
        if msopst and inputs and not any(x and x.shape for each in inputs + outputs for x in each):
            raise FormatError("this is an unfilled template: every shape is empty")
        limits: dict[str, list[list[float | None]]] = {}
        own = [x.get("err_threshold") for x in entry.get("output_desc") or []]
        if any(thresholds := own if any(own) else [entry.get("error_threshold")]):
            pairs = (fields.as_range("error_threshold", x) if x else () for x in thresholds)
            limits["msopst"] = [[fields.as_limit("error_threshold", x) for x in xs] for xs in pairs]
        outline, cases = replace(outline, attrs=attrs, limits=limits), []
        for index in range(count):
            ins, outs = (
                tuple(each[index * len(each) // count] for each in side)
                for side in (inputs, outputs)
            )
            name = outline.name
            if msopst:
                name += f"_{'sub_' * (count > 1)}case_{index + 1:03}"
                name += f"_{outs[0].format}_{outs[0].type_name}" if outs and outs[0] else ""
            cases.append(replace(outline, name=name, inputs=ins, outputs=outs))
        return cases

    def _tensors(self, side: str, entries: Any, msopst: bool) -> list[list[CaseTensor | None]]:
        if not is_list(entries) or len(entries) > MAX_OPERANDS:
            raise wrong(f"{side}_desc", f"a list of at most {MAX_OPERANDS} tensors", entries)
        tensors = []
        for index, entry in enumerate(entries):
            with blaming(f"{side} {index}"):
                tensors.append(self._alternatives(entry, draws=msopst and side == "input"))
        return tensors

    def _alternatives(self, entry: Any, draws: bool) -> list[CaseTensor | None]:
        """The product of format, shape, type, distribution and range; the last varies fastest."""
        _require_object("a tensor", entry, _TENSOR_KEYS)
        formats, shapes = _listed(entry, "format"), _listed(entry, "shape", nested=True)
        types = _listed(entry, "type")
        origin_formats = _paired(entry, ("ori_format", "origin_format"), formats, nested=False)
        origin_shapes = _paired(entry, ("ori_shape", "origin_shape"), shapes, nested=True)
        typical_shapes = _paired(entry, ("typical_shape",), shapes, nested=True)
        distributions = _listed(entry, "data_distribute", default="uniform")
        ranges = _listed(entry, "value_range", MSOPST_RANGE if draws else (), nested=True)
        layouts = list(zip(formats, origin_formats, strict=True))
        sizes = list(zip(shapes, origin_shapes, typical_shapes, strict=True))
        axes: tuple[list[Any], ...] = (layouts, sizes, types, distributions, ranges)
        if (count := math.prod(map(len, axes))) > MAX_CASES:
            raise FormatError(f"it expands to {count} cases, and the limit is {MAX_CASES}")
        self._spend(count)
        given = entry.get("value", entry.get("const_value"))
        literal = (
            None if given is None or isinstance(given, str) else fields.as_values("value", given)
        )

        def filled(operand: CaseTensor) -> CaseTensor:
            value = self._read_values(given, operand.dtype) if isinstance(given, str) else literal
            return operand if value is None else replace(operand, value=value)

        operands = (_operand(entry, *choice) for choice in product(*axes))
        return [operand and filled(operand) for operand in operands]

    def _spend(self, operands: int) -> None:
        if operands > self._operands_left:
            raise FormatError(f"a file may expand to at most {_MAX_EXPANDED_OPERANDS} tensors")
        self._operands_left -= operands


def _require_even(operand: str, alternatives: int, count: int) -> None:
    """Outputs list no distributions or ranges, so each of theirs may serve several sub-cases."""
    if count % alternatives or (operand.startswith("input") and alternatives not in (1, count)):
        raise FormatError(
            f"{operand} has {alternatives} alternatives, and another tensor has {count}; "
            "all must list equally many"
        )


def _listed(entry: _Entry, key: str, default: Any = None, *, nested: bool = False) -> list[Any]:
    """The alternatives under `key`. With `nested`, each of them is a list itself."""
    value = entry.get(key)
    if value is None or (value == [] and key != "shape"):
        if default is None:
            raise FormatError(f"{key} is missing")
        return [default]
    several = is_list(value) and (not nested or (value and is_list(value[0])))
    return list(value) if several else [value]


def _paired(entry: _Entry, keys: tuple[str, ...], partners: list[Any], nested: bool) -> list[Any]:
    key = next((key for key in keys if entry.get(key)), None)
    values = _listed(entry, key, nested=nested) if key else [None]
    if len(values) not in (1, len(partners)):
        raise FormatError(f"{key} must list 1 or {len(partners)} alternatives, got {len(values)}")
    return values * (len(partners) // len(values))


def _operand(
    entry: _Entry, formats: Any, shapes: Any, type_name: Any, distribution: Any, bounds: Any
) -> CaseTensor | None:
    (format, origin_format), (shape, origin_shape, typical_shape) = formats, shapes
    names = (fields.as_text("type", type_name), fields.as_text("format", format))
    if any(name.upper() in _ABSENT for name in names):
        return None
    shape = fields.as_shape("shape", shape)
    if min(shape, default=0) < 0 and typical_shape:
        shape = fields.as_shape("typical_shape", typical_shape)
    elif -1 in shape and entry.get("shape_range"):
        shape = _within_range(shape, entry["shape_range"])
    if origin_format is not None:
        origin_format = fields.as_format("the origin format", origin_format)
    if origin_shape is not None:
        origin_shape = fields.as_shape("the origin shape", origin_shape)
    if (name := fields.as_text("data_distribute", distribution).lower()) not in DISTRIBUTIONS:
        raise wrong("data_distribute", f"one of {', '.join(DISTRIBUTIONS)}", distribution)
    group = entry.get("dynamic_input")
    return CaseTensor(
        *fields.as_typed_shape("type", type_name, shape),
        format=fields.as_format("format", format),
        origin_format=origin_format,
        origin_shape=origin_shape if min(origin_shape or (0,)) >= 0 else None,
        group=fields.as_text("dynamic_input", group) if group else None,
        distribution=name,
        range=None if bounds == () else fields.as_range("value_range", bounds),
        port=str(entry["port"]) if entry.get("port") else None,
        type_name=re.sub("uint1$", "uint8", names[0].lower()),
    )


def _within_range(shape: tuple[int, ...], ranges: Any) -> tuple[int, ...]:
    """`shape` with the lowest size that its range allows for each -1, but at least 2 if it may."""
    wanted = f"a [low, high] for each -1 of {list(shape)}"
    if not is_list(ranges) or len(ranges) not in (shape.count(-1), len(shape)):
        raise wrong("shape_range", wanted, ranges)
    pairs = [fields.as_shape("shape_range", pair) for pair in ranges]
    if any(len(pair) != 2 for pair in pairs):
        raise wrong("shape_range", wanted, ranges)
    if len(pairs) == len(shape):
        pairs = [pair for pair, dim in zip(pairs, shape, strict=True) if dim == -1]
    sizes = iter(max(low, 2 if high < 0 else min(high, 2)) for low, high in pairs)
    return tuple(next(sizes) if dim == -1 else dim for dim in shape)


def _attrs(entries: Any) -> dict[str, Any]:
    """The operator's schema knows each attribute's type, so the one that the file names is idle."""
    if not is_list(entries):
        raise wrong("attr", "a list", entries)
    attrs = {}
    for entry in entries:
        _require_object("an attribute", entry, ("type", "value"))
        name = fields.as_text("an attribute's name", entry.get("name"))
        if name in attrs:
            raise FormatError(f"attribute {name} is given twice")
        if entry.get("value") is None:
            raise FormatError(f"this is an unfilled template: attribute {name} has no value")
        attrs[name] = entry["value"]
    return attrs
