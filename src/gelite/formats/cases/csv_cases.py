"""The CSV of ops-test-kit: one case a row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from gelite.core.data.layouts import PLAIN_FORMATS
from gelite.core.errors import Error, FormatError, UnsupportedError, blaming
from gelite.core.tensor_spec import UNKNOWN_RANK
from gelite.formats.cases import fields
from gelite.formats.cases.case import MAX_OPERANDS, BadCase, Case, CaseTensor, KitRange
from gelite.formats.cases.csv_table import find_table, literal
from gelite.formats.cases.fields import is_list, wrong
from gelite.formats.cases.older_columns import ATTRIBUTE_COLUMNS, RENAMED, with_lists_and_constants
from gelite.formats.cases.value_files import read_values

_Row: TypeAlias = dict[str, str]

_REQUIRED = ("testcase_name", "op_name", "input_shapes", "input_dtypes")
_HARNESS_SWITCHES = ("dynamic_shape", "impl_mode")  # they choose how a kernel is built
_USUAL_ENDS = (-2, 2)
_DECIMAL_COMMA = re.compile(r"\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)
_BARE_PATH = re.compile(r"""[^'"()\[\],./]*[./][^'"()\[\],]*""")


def read_csv_cases(text: str, path: Path) -> Iterator[Case | BadCase]:
    rows = find_table(text, "op_name", "api_name")
    if rows is None:
        raise FormatError(
            f"line 1: this is neither JSON nor a table with the columns {', '.join(_REQUIRED)}"
        )
    line, cells = next(rows)
    header = _headings(cells)
    with blaming(f"line {line}"):
        _check_header(header)
    for line, cells in rows:
        if not any(cells) or _headings(cells) == header:
            continue
        row = dict(zip(header, cells, strict=False))
        place, name = f"{path}: line {line}", row.get("testcase_name") or f"line_{line}"
        try:
            with blaming(place):
                if any(cells[len(header) :]):
                    raise FormatError(
                        f"the row has {len(cells)} cells and the header {len(header)}; "
                        "a cell that holds the separator needs quotes around it"
                    )
                if fields.as_flag("is_enabled", row.get("is_enabled") or True):
                    yield _case(row, path, place)
        except Error as error:
            yield BadCase(name, str(error))


def _headings(cells: list[str]) -> list[str]:
    keys = [*map(fields.as_key, cells)]
    return keys if "input_shapes" in keys else [RENAMED.get(key, key) for key in keys]


def _check_header(header: list[str]) -> None:
    if "api_name" in header and "input_shapes" not in header:
        raise UnsupportedError(
            "these are cases for the aclnn interface (api_name), and gelite runs those for "
            "operators (op_name)"
        )
    for column in _REQUIRED:
        if column not in header:
            raise FormatError(f"the column {column} is missing")
    if len(set(named := [*filter(None, header)])) != len(named):
        raise FormatError("two columns have the same name")


def _case(row: _Row, path: Path, place: str) -> Case:
    attrs: dict[str, Any] = {}
    for column in ATTRIBUTE_COLUMNS:
        given = literal(column, row.get(column, "")) or {}
        if not isinstance(given, dict) or not all(isinstance(name, str) for name in given):
            raise wrong(column, "a dict with names as keys", given)
        attrs |= {name: x for name, x in given.items() if not name.startswith(("!", "#", "@"))}
    inputs, outputs = _Side(row, "input"), _Side(row, "output")
    return Case(
        name=fields.as_text("testcase_name", row.get("testcase_name")),
        place=place,
        op=fields.as_text("op_name", row.get("op_name")),
        inputs=with_lists_and_constants(row, inputs.operands(path, "manual_input_binaries")),
        outputs=outputs.operands(path, "manual_golden_binaries"),
        attrs={k: v for k, v in attrs.items() if v is not None and k not in _HARNESS_SWITCHES},
        limits=_limits(outputs),
        table=True,
    )


class _Side:
    """The inputs or the outputs of a row. A column has an entry for each port, and the entry of a
    dynamic port may list its tensors."""

    def __init__(self, row: _Row, side: str) -> None:
        self._row, self._side = row, side
        shapes = literal(f"{side}_shapes", row.get(f"{side}_shapes", ""))
        if side == "output" and isinstance(shapes, str):  # such as ELEWISE
            self._ports = [shapes] * max(len(self._entries("output_dtypes", tuples=False)), 1)
        else:
            self._ports = self._entries(f"{side}_shapes", tuples=True)
        self._counts = [len(port) if _holds_lists(port) else 1 for port in self._ports]
        if sum(self._counts) > MAX_OPERANDS:
            raise FormatError(f"{side}_shapes may list at most {MAX_OPERANDS} tensors")

    def column(self, name: str, *, tuples: bool = False, repeat: bool = True) -> list[Any]:
        """A value for each tensor; with `tuples`, each is one. The last serves those that are
        left, if it may `repeat`."""
        entries = self._entries(name, tuples=tuples)
        if "precision" in name:  # a spare tolerance does no harm
            entries = entries[: len(self._ports) or None]
        if not self._ports:
            return entries
        values = []
        for entry, count in zip(
            _padded(name, entries, len(self._ports), repeat), self._counts, strict=True
        ):
            several = _holds_lists(entry) if tuples else is_list(entry)
            values += _padded(name, list(entry) if several else [entry], count, repeat)
        return values

    def operands(self, path: Path, files_column: str) -> tuple[CaseTensor | None, ...]:
        side = self._side
        shapes = [x for port in self._ports for x in (port if _holds_lists(port) else [port])]
        groups = [
            str(index) if _holds_lists(port) else None
            for index, port in enumerate(self._ports)
            for _ in range(self._counts[index])
        ]
        dtypes, formats, origin_formats = (
            self.column(f"{side}_{key}") for key in ("dtypes", "formats", "ori_formats")
        )
        own_origins = self.column(f"{side}_ori_shapes", tuples=True, repeat=False)
        origins = self.column(f"{side}_ori_shapes", tuples=True)
        ranges = self.column(f"{side}_data_ranges", tuples=True)
        files = self.column(files_column, repeat=False)

        def operand(at: int) -> CaseTensor:
            format = fields.as_format(f"{side}_formats", formats[at] or "ND")
            origin = own_origins[at] if format in PLAIN_FORMATS else origins[at]
            origin = None if origin is None else self._shape("ori_shapes", origin)
            plain = origin_formats[at]
            described = CaseTensor(
                *fields.as_typed_shape(
                    f"{side}_dtypes", dtypes[at], self._shape("shapes", shapes[at])
                ),
                format=format,
                origin_format=fields.as_format(f"{side}_ori_formats", plain) if plain else None,
                origin_shape=origin if min(origin or (0,)) >= 0 and dtypes[at] != "uint1" else None,
                group=groups[at],
                range=_range(ranges[at]) if side == "input" else None,
            )
            if not files[at]:
                return described
            name = fields.as_text(files_column, files[at])
            return replace(described, value=read_values(path, files_column, name, described.dtype))

        return tuple(None if x is None else operand(at) for at, x in enumerate(shapes))

    def _shape(self, key: str, value: Any) -> tuple[int, ...]:
        if self._side == "output" and isinstance(value, str):
            return UNKNOWN_RANK
        return fields.as_shape(f"{self._side}_{key}", value)

    def _entries(self, column: str, *, tuples: bool) -> list[Any]:
        cell = self._row.get(column, "")
        if "precision" in column and _DECIMAL_COMMA.fullmatch(cell):  # it would pass for a pair
            raise wrong(column, "a number with a decimal point, or a tuple in brackets", cell)
        is_path = column.endswith("_binaries") and _BARE_PATH.fullmatch(cell)
        value = cell if is_path else literal(column, cell)
        entries = list(value) if is_list(value) else [] if value is None else [value]
        words = column.startswith("output") and all(isinstance(x, str | None) for x in entries)
        if tuples and not (words or _holds_lists(entries) or all(x is None for x in entries)):
            return [entries]  # `((2, 3))` lacks a comma, and means `((2, 3),)`
        return entries


def _padded(column: str, values: list[Any], count: int, repeat: bool) -> list[Any]:
    if len(values) > count:
        raise FormatError(f"{column} must have at most {count} entries, got {len(values)}")
    return values + [values[-1] if values and repeat else None] * (count - len(values))


def _holds_lists(value: Any) -> bool:
    return is_list(value) and any(map(is_list, value))


def _range(entry: Any) -> KitRange:
    listed = list(entry) if is_list(entry) else [entry]
    if all(value is None for value in listed):
        return KitRange(_USUAL_ENDS, stated=False)
    ends = (listed * 2)[:2]
    ends = [usual if end is None else end for end, usual in zip(ends, _USUAL_ENDS, strict=True)]
    values = (value for value in ends + listed[2:] if value is not None)
    # Whole numbers stay as they are, since a float cannot hold the limits of int64.
    return KitRange(
        tuple(x if isinstance(x, int) else fields.as_number("input_data_ranges", x) for x in values)
    )


def _limits(outputs: _Side) -> dict[str, list[list[float | None]]]:
    """What the rule `close` takes for each output: rtol, the share that may miss, and atol."""
    pairs = outputs.column("precision_tolerances", tuples=True)
    absolutes = outputs.column("absolute_precision")
    count = max(len(pairs), len(absolutes))
    limits = []
    for pair, absolute in zip(
        _padded("", pairs, count, True), _padded("", absolutes, count, True), strict=True
    ):
        given = (*[*(pair if is_list(pair) else [pair]), None, None][:2], absolute)
        limits.append([x if x is None else fields.as_limit("a tolerance", x) for x in given])
    return {"close": limits} if any(x is not None for each in limits for x in each) else {}
