"""A result laid out as a table, from which the terminal, CSV and HTML reports are all made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from gelite.verify.judge.metrics import Measurement

Cell: TypeAlias = str | int | float | None


@dataclass(frozen=True)
class Row:
    """A `flagged` row is a finding, and a `notable` one deserves a look."""

    name: str
    status: str
    cells: dict[str, Cell]
    remarks: Sequence[str] = ()
    measurement: Measurement | None = None
    flagged: bool = False
    notable: bool = False


@dataclass(frozen=True)
class Sheet:
    """`summary` starts with the verdict. `brief` names the columns that fit on a screen, and
    `plotted` those drawn along the rows. `lists` are shown in full on a page, by title."""

    title: str
    passed: bool
    summary: list[str]
    subject: str
    rows: list[Row]
    brief: Sequence[str]
    plotted: Sequence[str]
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)


def shown(column: str, cell: Cell) -> str:
    """A cell as people read it."""
    if isinstance(cell, float):
        return f"{cell:.6f}" if column.endswith("CosineSimilarity") else f"{cell:.3g}"
    return "" if cell is None else str(cell)


def worst_elements(row: Row) -> list[str]:
    worst = row.measurement.worst if row.measurement else []
    return [
        f"at {list(each.index)}: got {_exactly(each.actual)}, expected {_exactly(each.expected)}"
        for each in worst
    ]


def _exactly(value: float) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
