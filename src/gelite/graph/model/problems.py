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
    pytorch_node: str = ""

    def inside(self, subgraph: str) -> "Problem":
        """The problem as the graph around `subgraph` reports it."""
        return self if self.subgraph is not None else replace(self, subgraph=subgraph)

    @property
    def reason(self) -> str:
        place = "" if self.subgraph is None else f"in subgraph {self.subgraph!r}: "
        return f"{place}{self.error}"


def lines(problems: Iterable[Problem]) -> list[str]:
    """A line for each reason, with the nodes that it applies to."""
    groups: dict[str, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(problem.reason, []).append(problem)
    return [_line(reason, alike) for reason, alike in groups.items()]


def _line(reason: str, alike: Sequence[Problem]) -> str:
    nodes = [problem.node for problem in alike if problem.node is not None]
    several = len(nodes) > 1
    if behind := alike[0].pytorch_node:
        reason += f" [{'the first is ' * several}from PyTorch's {behind}]"
    return f"node{'s' * several} {some_of(nodes)}: {reason}" if nodes else reason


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
