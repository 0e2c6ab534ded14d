"""The search for a few nodes that, kept in float32, make an audit pass.

It works on the worst sample, and takes in another only if its choice fails there. So the rest are
a fair test of it. A choice must also pass with a smaller range, which leaves room for larger
inputs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from gelite.verify.arguments import Progress
from gelite.verify.auditing.groups import Groups
from gelite.verify.auditing.nodes import AuditedNode
from gelite.verify.auditing.ranges import HEADROOM, Status
from gelite.verify.auditing.trials import Outcome, Trials

MAX_TRIALS = 100
_MOST_SEARCHED_SAMPLES = 6


class Remedy(NamedTuple):
    """With `keep`, all samples gave `error`. The search did not use `unseen` of them."""

    keep: list[str]
    error: float
    unseen: int
    headroom: int


def find_remedy(
    trials: Trials,
    failure: Outcome,
    audit_nodes: Callable[[int], list[AuditedNode]],
    progress: Progress | None,
) -> Remedy | None:
    """`audit_nodes` gives the rows of all samples so far, after one more."""
    simulation, searched = trials.simulation, failure.worst_first[:1]
    groups, everything = Groups(simulation), frozenset(simulation.members)

    @cache
    def passes(kept: frozenset[str], headroom: int, samples: tuple[int, ...]) -> bool:
        if progress:
            progress(min(passes.cache_info().currsize, MAX_TRIALS), MAX_TRIALS)
        return trials.run(simulation.graph(kept, headroom), samples).error <= trials.tolerance

    def with_more(chosen: Collection[str]) -> frozenset[str]:
        return kept | groups.nodes(leaders, chosen)

    def suffices(headroom: int, samples: tuple[int, ...], kernels: Collection[str]) -> bool:
        return passes(with_more(kernels), headroom, samples)

    kept: frozenset[str] = frozenset()
    while len(searched) <= _MOST_SEARCHED_SAMPLES:
        samples, rows = tuple(searched), audit_nodes(searched[-1])
        headroom = next((x for x in (HEADROOM, 1) if passes(everything, x, samples)), None)
        if headroom is None:
            return None

        leaders = groups.leaders([row.node for row in rows if row.status is Status.OVERFLOW])
        suspects = [leaders[row.node] for row in rows if row.status is not Status.OK]
        lossiest = sorted(rows, key=lambda row: -row.own.distance)
        known: dict[str, list[str]] = {leaders[row.node]: [] for row in lossiest}
        for row in rows:
            known[leaders[row.node]] += (leaders[x] for x in groups.producers[row.node])
        more = _smallest(known, suspects, list(known), partial(suffices, headroom, samples))
        kept = everything if more is None else with_more(more)
        outcome = trials.run(simulation.graph(kept))
        if outcome.error <= trials.tolerance:
            keep = [name for name in simulation.members if name in kept | simulation.kept]
            return Remedy(keep, outcome.error, len(trials.samples) - len(searched), headroom)
        if not (unused := [x for x in outcome.worst_first if x not in searched]):
            break
        searched.append(unused[0])
    return None


def _smallest(
    producers: Mapping[str, Sequence[str]],
    out_of_range: list[str],
    by_loss: list[str],
    suffices: Callable[[frozenset[str]], bool],
) -> list[str] | None:
    """A few nodes to keep, for which `suffices` has been seen to hold; None if not even all do.

    It starts from the nodes that leave the range, adds the lossiest ones and what feeds them
    until that is enough, and then drops what turns out not to be needed. `producers` has,
    for each node, those that feed it.
    """
    trials = 0

    def attempt(nodes: Collection[str]) -> bool:
        nonlocal trials
        trials += 1
        return suffices(frozenset(nodes))

    kept, step = dict.fromkeys(out_of_range), 0
    while not (kept and attempt(kept)):
        if len(kept) == len(by_loss):
            return None
        kept |= dict.fromkeys(_with_ancestors(producers, by_loss[: 2**step], depth=step + 1))
        step += 1
    chosen = list(kept)[::-1]  # the least likely to matter come first
    width = len(chosen)
    while width > 1:
        width, start = (width + 1) // 2, 0
        while start < len(chosen) and trials < MAX_TRIALS:
            rest = chosen[:start] + chosen[start + width :]
            if rest and attempt(rest):
                chosen = rest
            else:
                start += width
    return chosen


def _with_ancestors(
    producers: Mapping[str, Sequence[str]], nodes: list[str], depth: int
) -> list[str]:
    """A kept node gains nothing from inputs that their producers have rounded already."""
    found, frontier = dict.fromkeys(nodes), nodes
    for _ in range(depth):
        sources = (source for name in frontier for source in producers[name])
        frontier = [x for x in dict.fromkeys(sources) if x in producers and x not in found]
        found |= dict.fromkeys(frontier)
    return list(found)
