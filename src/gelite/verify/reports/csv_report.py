"""A report as a spreadsheet."""

import csv
import io
from pathlib import Path

from gelite.formats.atomic import write_text
from gelite.verify.reports.sheet import Cell, Sheet


def write_csv(path: Path, sheet: Sheet) -> None:
    columns = list(dict.fromkeys(column for row in sheet.rows for column in row.cells))
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([sheet.subject, "status", *columns, "remarks"])
    for row in sheet.rows:
        cells = [row.name, row.status, *map(row.cells.get, columns), "; ".join(row.remarks)]
        writer.writerow(map(_inert, cells))
    write_text(path, text.getvalue(), "utf-8-sig")  # without the mark, Excel garbles Chinese names


def _inert(cell: Cell) -> Cell:
    """Text that a spreadsheet would run as a formula, marked as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
