"""The search for a few nodes that, kept in float32, make an audit pass."""

from collections.abc import Callable, Collection, Mapping, Sequence

MAX_TRIALS = 100


def smallest_remedy(
    makers: Mapping[str, Sequence[str]],
    out_of_range: list[str],
    by_loss: list[str],
    suffices: Callable[[frozenset[str]], bool],
) -> list[str] | None:
    """A few nodes to keep, for which `suffices` has been seen to hold; None if not even all do.

    It starts from the nodes that leave the range, adds the lossiest ones and what feeds them
    until that is enough, and then drops what turns out not to be needed. `makers` has,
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
        kept |= dict.fromkeys(_with_ancestors(makers, by_loss[: 2**step], depth=step + 1))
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


def _with_ancestors(makers: Mapping[str, Sequence[str]], nodes: list[str], depth: int) -> list[str]:
    """A kept node gains nothing from inputs that their producers have rounded already."""
    found, frontier = dict.fromkeys(nodes), nodes
    for _ in range(depth):
        producers = (maker for name in frontier for maker in makers[name])
        frontier = [x for x in dict.fromkeys(producers) if x in makers and x not in found]
        found |= dict.fromkeys(frontier)
    return list(found)
