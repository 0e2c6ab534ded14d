"""The CSV of ops-test-kit: one case a row, with Python literals in the cells."""

import ast
import csv
import io
import math
import warnings
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

from gelite.core.errors import Error, FormatError, blaming
from gelite.formats.cases import model
from gelite.formats.cases.model import BadCase, Case, Operand, is_list, wrong

_Row: TypeAlias = dict[str, str]

_REQUIRED = ("testcase_name", "op_name", "input_shapes", "input_dtypes")
_ROWS_ABOVE_HEADER = 50
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\xa0", "''\"\" ")


def read_csv_cases(text: str, path: Path) -> Iterator[Case | BadCase]:
    rows, header = _below_header(text)
    for line, cells in rows:
        if not any(cells) or [*map(model.as_key, cells)] == header:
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
                if model.as_flag("is_enabled", row.get("is_enabled") or True):
                    yield _case(row, place)
        except Error as error:
            yield BadCase(name, str(error))


def _below_header(text: str) -> tuple[Iterator[tuple[int, list[str]]], list[str]]:
    """The header is the first row that names the operator's column, under any separator."""
    for separator in ",;\t|":
        for number, line in enumerate(islice(io.StringIO(text, None), _ROWS_ABOVE_HEADER)):
            cells = (model.as_key(cell.strip(" \"'\n")) for cell in line.split(separator))
            if "op_name" not in cells:
                continue
            rows = _rows(text, separator, number)
            header = [model.as_key(cell) for cell in next(rows)[1]]
            for column in _REQUIRED:
                if column not in header:
                    raise FormatError(f"line {number + 1}: the column {column} is missing")
            if len(set(named := [*filter(None, header)])) != len(named):
                raise FormatError(f"line {number + 1}: two columns have the same name")
            return rows, header
    raise FormatError(
        f"line 1: this is neither JSON nor a table with the columns {', '.join(_REQUIRED)}"
    )


def _rows(text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text, None), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise FormatError(f"line {line}: this is not valid CSV: {error}") from None


def _case(row: _Row, place: str) -> Case:
    attrs = _literal(row, "attributes") or {}
    if not isinstance(attrs, dict) or not all(isinstance(name, str) for name in attrs):
        raise wrong("attributes", "a dict with names as keys", attrs)
    return Case(
        model.as_text("testcase_name", row.get("testcase_name")),
        place,
        model.as_text("op_name", row.get("op_name")),
        _operands(row, "input"),
        _operands(row, "output"),
        {name: value for name, value in attrs.items() if value is not None},
        _limits(row),
    )


def _operands(row: _Row, side: str) -> tuple[Operand | None, ...]:
    shapes = _nested(row, f"{side}_shapes")
    columns = {
        "dtypes": _several(row, f"{side}_dtypes"),
        "formats": _several(row, f"{side}_formats"),
        "ori_formats": _several(row, f"{side}_ori_formats"),
        "ori_shapes": _nested(row, f"{side}_ori_shapes"),
        "data_ranges": _nested(row, f"{side}_data_ranges"),
    }
    operands: list[Operand | None] = []
    for index, shape in enumerate(shapes):
        cells = {
            key: _pick(f"{side}_{key}", values, index, len(shapes))
            for key, values in columns.items()
        }
        if _holds_lists(shape):  # the tensors of a dynamic port
            for position, member in enumerate(shape):
                own = {key: _member(key, x, position, len(shape)) for key, x in cells.items()}
                operands.append(_operand(side, member, own, str(index)))
        else:
            operands.append(_operand(side, shape, cells, None))
        if len(operands) > model.MAX_OPERANDS:
            raise FormatError(f"{side}_shapes may list at most {model.MAX_OPERANDS} tensors")
    return tuple(operands)


def _operand(side: str, shape: Any, cells: dict[str, Any], group: str | None) -> Operand | None:
    if shape is None:
        return None
    bounds, origin_format, origin_shape = map(
        cells.get, ("data_ranges", "ori_formats", "ori_shapes")
    )
    unbounded = bounds is None or (is_list(bounds) and all(bound is None for bound in bounds))
    return Operand(
        model.as_type(f"{side}_dtypes", cells["dtypes"]),
        model.as_shape(f"{side}_shapes", shape),
        model.as_format(f"{side}_formats", cells["formats"] or "ND"),
        model.as_format(f"{side}_ori_formats", origin_format) if origin_format else None,
        None if origin_shape is None else model.as_shape(f"{side}_ori_shapes", origin_shape),
        group,
        range=None if unbounded else model.as_range("input_data_ranges", bounds),
    )


def _limits(row: _Row) -> dict[str, list[list[float | None]]]:
    """What the rule `close` takes for each output: rtol, the share that may miss, and atol."""
    pairs = _nested(row, "precision_tolerances")
    absolutes = _several(row, "absolute_precision")
    count = max(len(pairs), len(absolutes))
    limits = []
    for pair, absolute in zip_longest(
        pairs * (count if len(pairs) == 1 else 1), absolutes * (count if len(absolutes) == 1 else 1)
    ):
        given = (*(model.as_range("precision_tolerances", pair) if pair else (None,) * 2), absolute)
        limits.append([x if x is None else model.as_limit("a tolerance", x) for x in given])
    return {"close": limits} if limits else {}


def _pick(column: str, values: list[Any], index: int, count: int) -> Any:
    """One entry serves every tensor."""
    if len(values) not in (0, 1, count):
        raise FormatError(f"{column} must have 1 or {count} entries, got {len(values)}")
    return values[index % len(values)] if values else None


def _member(key: str, cell: Any, position: int, count: int) -> Any:
    several = _holds_lists(cell) if key in ("ori_shapes", "data_ranges") else is_list(cell)
    return _pick(key, list(cell), position, count) if several else cell


def _holds_lists(value: Any) -> bool:
    return is_list(value) and any(map(is_list, value))


def _several(row: _Row, column: str) -> list[Any]:
    value = _literal(row, column)
    return list(value) if is_list(value) else [] if value is None else [value]


def _nested(row: _Row, column: str) -> list[Any]:
    """Entries that are tuples themselves. `((2, 3))` lacks a comma, and means `((2, 3),)`."""
    values = _several(row, column)
    return values if _holds_lists(values) or all(x is None for x in values) else [values]


class _BareWords(ast.NodeTransformer):
    """Reads `float16` as `'float16'`, and `TRUE` or `inf` as what they spell."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        if isinstance(node.value, int) and node.value.bit_length() > 64:
            raise OverflowError  # Python cannot even print some of these
        return node


def _literal(row: _Row, column: str) -> Any:
    text = row.get(column, "").translate(_STRAIGHT_QUOTES)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(_BareWords().visit(ast.parse(text or "None", mode="eval")))
    except (SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError):
        raise wrong(column, "made of numbers, strings, tuples, lists and dicts", text) from None
