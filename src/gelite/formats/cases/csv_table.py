"""A table as spreadsheets save it, with Python literals in its cells. Nothing is evaluated."""

import ast
import csv
import io
import math
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias

from gelite.core.errors import FormatError
from gelite.formats.cases.fields import as_key, wrong

Rows: TypeAlias = Iterator[tuple[int, list[str]]]  # each with the line on which it starts

_ROWS_ABOVE_HEADER = 50
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\xa0", "''\"\" ")


def find_table(text: str, *columns: str) -> Rows | None:
    """The rows from the first that names one of `columns`, under whichever separator it does."""
    for separator in ",;\t|":
        for number, line in enumerate(islice(io.StringIO(text), _ROWS_ABOVE_HEADER)):
            if any(as_key(cell.strip(" \"'\n")) in columns for cell in line.split(separator)):
                return _rows(text, separator, number)
    return None


def _rows(text: str, separator: str, skipped: int) -> Rows:
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise FormatError(f"line {line}: this is not valid CSV: {error}") from None


def literal(column: str, cell: str) -> Any:
    text = cell.translate(_STRAIGHT_QUOTES)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(_Constants().visit(ast.parse(text or "None", mode="eval")))
    except (SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError):
        raise wrong(column, "made of numbers, strings, tuples, lists and dicts", text) from None


class _Constants(ast.NodeTransformer):
    """Reads `float16` as `'float16'`, and `TRUE`, `inf` or `float('inf')` as what they spell."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("float"), [argument], []):
                return ast.Constant(float(ast.literal_eval(self.visit(argument))))
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        if isinstance(node.value, int) and node.value.bit_length() > 64:
            return ast.Constant(float(node.value))  # such as float32's limit, written out
        return node
