"""A report as one HTML page that needs no other file."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from pathlib import Path
from string import Template

from gelite.formats.atomic import write_text
from gelite.verify.judge.metrics import DECADES
from gelite.verify.reports.sheet import Cell, Row, Sheet, shown, worst_elements

_WIDTH, _HEIGHT = 1120, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 14, 12, 26
_BIN_LABELS = ("exact", *(f"1e{decade}" for decade in DECADES))


def write_html(path: Path, sheet: Sheet) -> None:
    template = resources.files("gelite.verify.reports").joinpath("report.html").read_text("utf-8")
    headings = (sheet.subject, "status", *sheet.brief)
    page = Template(template).substitute(
        title=escape(sheet.title),
        outcome="passed" if sheet.passed else "failed",
        verdict=escape(sheet.summary[0]),
        summary="".join(f"<p>{escape(line)}</p>" for line in sheet.summary[1:]),
        lists="".join(_list(title, items) for title, items in sheet.lists.items()),
        only_findings=" checked" if any(x.flagged or x.notable for x in sheet.rows) else "",
        count=len(sheet.rows),
        subject=escape(sheet.subject),
        legend="".join(
            f'<span class="series{index}">&#9679; {escape(column)}</span>'
            for index, column in enumerate(sheet.plotted)
        ),
        plot=f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(_plot(sheet))}</svg>',
        headings="".join(f"<th><button>{escape(text)}</button></th>" for text in headings),
        rows="\n".join(_row(number, row, sheet) for number, row in enumerate(sheet.rows, 1)),
    )
    write_text(path, page)


def _list(title: str, items: Sequence[str]) -> str:
    entries = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f'<h2>{escape(title)}</h2><ol class="names">{entries}</ol>'


def _plot(sheet: Sheet) -> Iterator[str]:
    """Errors on a logarithmic axis, with a line below it for 0 and one above for NaN and inf."""
    values = [row.cells.get(column) for row in sheet.rows for column in sheet.plotted]
    logs = [math.log10(v) for v in values if isinstance(v, float) and 0 < v < math.inf] or [-3.0]
    low, high = math.floor(min(logs)) - 1, math.ceil(max(logs)) + 1

    def x(number: int) -> str:
        return f"{_LEFT + (number - 0.5) / len(sheet.rows) * (_WIDTH - _LEFT - _RIGHT):.1f}"

    def y(level: float) -> str:
        return f"{_TOP + (high - level) / (high - low) * (_HEIGHT - _TOP - _BOTTOM):.1f}"

    def level_of(value: float) -> float:
        return low if value == 0 else math.log10(value) if value < math.inf else high

    ticks = {level: f"1e{level}" for level in range(low + 1, high, (high - low) // 9 + 1)}
    for level, label in (ticks | {low: "0", high: "inf"}).items():
        yield f'<path class="grid" d="M{_LEFT} {y(level)}H{_WIDTH - _RIGHT}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y(level)}" dy="4" text-anchor="end">{label}</text>'
    for number in range(1, len(sheet.rows) + 1, len(sheet.rows) // 12 + 1):
        yield f'<text x="{x(number)}" y="{_HEIGHT - 6}" text-anchor="middle">{number}</text>'
    for number, row in enumerate(sheet.rows, 1):
        if row.flagged:
            yield f'<path class="finding" d="M{x(number)} {y(high)}V{y(low)}"/>'
    for index, column in enumerate(sheet.plotted):
        points = [
            (number, row.name, value, y(level_of(value)))
            for number, row in enumerate(sheet.rows, 1)
            if isinstance(value := row.cells.get(column), float)
        ]
        yield f'<g class="series{index}">'
        if index == 0:
            yield f'<polyline points="{" ".join(f"{x(n)},{at}" for n, _, _, at in points)}"/>'
        for number, name, value, at in points:
            yield (
                f'<a href="#row{number}"><circle cx="{x(number)}" cy="{at}" r="3">'
                f"<title>{escape(name)}: {value:.3g}</title></circle></a>"
            )
        yield "</g>"


def _row(number: int, row: Row, sheet: Sheet) -> str:
    kind = "flagged" if row.flagged else "notable" if row.notable else ""
    lines = worst_elements(row)
    remarks = "".join(f"<p>{escape(remark)}</p>" for remark in row.remarks)
    lines += [
        f"{column}: {shown(column, cell)}"
        for column, cell in row.cells.items()
        if column not in sheet.brief and cell is not None
    ]
    details = "".join(f"<li>{escape(line)}</li>" for line in lines)
    cells = "".join(_cell(column, row.cells.get(column)) for column in sheet.brief)
    return (
        f'<tr id="row{number}" class="{kind}">{_cell("#", number)}<td><details>'
        f"<summary>{escape(row.name)}</summary><ul>{details}</ul></details>{remarks}</td>"
        f'<td class="status">{escape(row.status)}</td>{cells}<td>{_histogram(row)}</td></tr>'
    )


def _cell(column: str, cell: Cell) -> str:
    if isinstance(cell, int | float):
        key = cell if math.isfinite(cell) else "Infinity"
        return f'<td data-number="{key}">{shown(column, cell)}</td>'
    return f"<td>{escape(shown(column, cell))}</td>"


def _histogram(row: Row) -> str:
    if row.measurement is None or not row.measurement.histogram:
        return ""
    counts = row.measurement.histogram
    bars = []
    for index, (count, label) in enumerate(zip(counts, _BIN_LABELS, strict=True)):
        if count:
            height = 2 + round(16 * count / max(counts))
            bars.append(
                f'<rect class="{"inexact" if index else "exact"}" x="{9 * index}" '
                f'y="{18 - height}" width="8" height="{height}">'
                f"<title>{'up to ' * bool(index)}{label}: {count}</title></rect>"
            )
    return f'<svg class="histogram" width="{9 * len(counts)}" height="18">{"".join(bars)}</svg>'
