"""What `gelite run --profile` prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table

from gelite.cli.console import out, printable

if TYPE_CHECKING:
    from gelite.graph.run.executor import Timing

_SLOWEST_SHOWN = 10


def timing_record(timing: "Timing") -> dict[str, Any]:
    fields = ("node", "operator", "seconds", "ran_reference")
    return {name: getattr(timing, name) for name in fields}


def _marked(timing: "Timing") -> str:
    return timing.operator + " *" * timing.ran_reference


def print_profile(timings: Sequence["Timing"]) -> None:
    total = sum(timing.seconds for timing in timings)

    def figures(seconds: float) -> tuple[str, str]:
        return f"{seconds * 1e3:.3f}", f"{seconds / (total or 1):.1%}"

    groups: dict[str, list[float]] = {}
    for timing in timings:
        groups.setdefault(_marked(timing), []).append(timing.seconds)
    operators = Table("operator", "steps", "ms", "share", box=None, pad_edge=False)
    for name, seconds in sorted(groups.items(), key=lambda group: -sum(group[1])):
        operators.add_row(name, str(len(seconds)), *figures(sum(seconds)))
    nodes = Table("slowest nodes", "operator", "ms", "share", box=None, pad_edge=False)
    for timing in sorted(timings, key=lambda timing: -timing.seconds)[:_SLOWEST_SHOWN]:
        nodes.add_row(printable(timing.node), _marked(timing), *figures(timing.seconds))
    legend = "; * ran its reference in NumPy" * any(timing.ran_reference for timing in timings)
    summary = f"{len(timings)} steps in {total * 1e3:.3f} ms{legend}\n"
    out.print(operators, "", nodes, "", summary, sep="\n")
