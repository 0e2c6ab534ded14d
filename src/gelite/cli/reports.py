"""How the commands that judge tensors deliver their findings."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer
from rich.table import Table

from gelite.cli.console import EXIT_MISMATCH, out, print_json, printable
from gelite.core.errors import ArgumentError
from gelite.formats.destinations import require_destination

if TYPE_CHECKING:
    from gelite.verify.reports.report import Report
    from gelite.verify.reports.sheet import Row

RULE_HELP = (
    "scaled, parts, mixed, mixed-kit, quant, stat-rel-err, close, cosine, double-hundredth, "
    "double-thousandth, double-ten-thousandth, msopst, msprobe-precheck, msprobe-tensor, "
    "msprobe-model or exact. "
    "Limits may follow a colon, as in msopst:0.01,0.05. "
    "The default is scaled, or with --soc, parts."
)
RuleOption: TypeAlias = Annotated[
    str | None, typer.Option("--rule", metavar="RULE", help=RULE_HELP)
]
CsvOption: TypeAlias = Annotated[
    Path | None, typer.Option("--csv", help="Write every row and metric to this spreadsheet.")
]
HtmlOption: TypeAlias = Annotated[
    Path | None, typer.Option("--html", help="Write a page with plots to this file.")
]
AllFlag: TypeAlias = Annotated[bool, typer.Option("--all", help="Print every row of a long table.")]

_ROWS_SHOWN = 25
_ROWS_EXPLAINED = 5
_HEADINGS = {
    "CosineSimilarity": "Cosine\nSimilarity",
    "MaxAbsoluteError": "Max\nAbsolute\nError",
    "MaxRelativeError": "Max\nRelative\nError",
    "MaxUlpError": "Max\nUlp\nError",
    "AccumulatedError": "Accumulated\nError",
    "OwnError": "Own\nError",
    "LargestValue": "Largest\nValue",
}


def require_destinations(csv: Path | None, html: Path | None) -> None:
    """Refuse a bad name for either file before the work is done, or the other one written."""
    from gelite.verify.reports.report import CSV, HTML

    for path, format in ((csv, CSV), (html, HTML)):
        if path:
            require_destination(path, format)
    if csv and html and csv.resolve() == html.resolve():
        raise ArgumentError(f"{csv}: --csv and --html need a file each")


def deliver(
    report: "Report",
    as_json: bool,
    csv: Path | None,
    html: Path | None,
    every_row: bool,
    afterwards: Sequence[str] = (),
) -> None:
    """Write the files, print the report, and exit with 1 unless it passed."""
    require_destinations(csv, html)
    if csv:
        report.write_csv(csv)
    if html:
        report.write_html(html)
    if as_json:
        print_json(report.to_json())
    else:
        print_report(report, every_row=every_row)
        for line in afterwards:
            out.print(printable(line), soft_wrap=True)
    if not report.passed:
        raise typer.Exit(EXIT_MISMATCH)


def print_report(report: "Report", *, every_row: bool = False) -> None:
    """A table (of the findings alone, if it is long), what is wrong, and the verdict."""
    from gelite.verify.reports.sheet import shown, worst_elements

    sheet = report.sheet()
    rows = sheet.rows if every_row else _selection(sheet.rows)
    table = Table(box=None, pad_edge=False)
    for column in (sheet.subject, "status", *sheet.brief):
        table.add_column(_HEADINGS.get(column, column) if out.is_terminal else column)
        table.columns[-1].overflow = "fold"
    for row in rows:
        cells = (shown(column, row.cells.get(column)) for column in sheet.brief)
        style = "red" if row.flagged else "yellow" if row.notable else None
        table.add_row(*map(printable, (row.name, row.status, *cells)), style=style)
    if rows:
        out.print(table)
        if hidden := len(sheet.rows) - len(rows):
            out.print(f"({hidden} more; --all prints them)")
        out.print()
    explained = [row for row in rows if row.flagged or (row.remarks and len(sheet.rows) == 1)]
    explained = explained or [row for row in rows if row.notable and row.remarks]
    for row in explained if every_row else explained[:_ROWS_EXPLAINED]:
        out.print(printable(f"{row.name}: {'; '.join(row.remarks)}"), soft_wrap=True)
        for line in worst_elements(row) if row.flagged else ():
            out.print(f"  {line}")
    style = "bold green" if sheet.passed else "bold red"
    for index, line in enumerate(sheet.summary):
        out.print(printable(line), style=None if index else style, soft_wrap=True)


def _selection(rows: list["Row"]) -> list["Row"]:
    if len(rows) <= _ROWS_SHOWN:
        return rows
    findings = [row for row in rows if row.flagged] + [row for row in rows if row.notable]
    chosen = set(map(id, findings[:_ROWS_SHOWN]))
    return [row for row in rows if id(row) in chosen]
