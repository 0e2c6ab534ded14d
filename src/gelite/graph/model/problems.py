"""What keeps a graph from running, gathered so that one message can say all of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gelite.core.errors import Error

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Problem:
    """`node` is None for a problem of the whole graph."""

    node: str | None
    error: Error
    subgraph: str | None = None

    def inside(self, subgraph: str) -> "Problem":
        """The problem as the graph around `subgraph` reports it."""
        return self if self.subgraph is not None else replace(self, subgraph=subgraph)

    @property
    def reason(self) -> str:
        place = "" if self.subgraph is None else f"in subgraph {self.subgraph!r}: "
        return f"{place}{self.error}"


def grouped(problems: Iterable[Problem]) -> dict[str, list[str]]:
    """The nodes that each reason applies to."""
    groups: dict[str, list[str]] = {}
    for problem in problems:
        nodes = groups.setdefault(problem.reason, [])
        nodes += [] if problem.node is None else [problem.node]
    return groups


def lines(problems: Iterable[Problem]) -> list[str]:
    return [
        f"node{'s' * (len(nodes) > 1)} {some_of(nodes)}: {reason}" if nodes else reason
        for reason, nodes in grouped(problems).items()
    ]


def refuse(problems: Sequence[Problem]) -> None:
    """Raise one error, of the class of the first problem, if there are any."""
    if problems:
        found = lines(problems)
        heading = [f"{len(found)} things keep the graph from running:"] * (len(found) > 1)
        raise type(problems[0].error)("\n  ".join(heading + found))


def some_of(names: Sequence[str], shown: int = _NAMES_SHOWN) -> str:
    """`'a', 'b', 'c' and 7 more`."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest
