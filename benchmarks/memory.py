"""The peak memory of a process that loads a model and runs it: `python -m benchmarks.memory`.

The budget is twice the weights plus 300 MB. Pages of the mapped weights file count, and so does
the compiler if the kernel cache is empty.
"""

import multiprocessing
import resource
import sys
from pathlib import Path

from benchmarks.cases.graphs.models import GRAPHS, REPOSITORIES, feeds_of, load_graph, weights_file

_MB = 1e6
_ALLOWANCE = 300 * _MB


def _peak_bytes(name: str, weights: str) -> int:
    graph, feeds = load_graph(name, weights), feeds_of(name)
    for _ in range(3):
        graph.run(feeds)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main() -> int:
    if not GRAPHS.is_dir():
        print(f"the models' graphs are needed, in {GRAPHS}", file=sys.stderr)
        return 2
    print("| Model | Weights, MB | Peak, MB | Budget, MB |\n|---|---:|---:|---:|")
    over_budget = False
    for name in REPOSITORIES:
        weights = weights_file(name)
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peak = fresh.apply(_peak_bytes, (name, weights))
        size = Path(weights).stat().st_size
        budget = 2 * size + _ALLOWANCE
        print(f"| {name} | {size / _MB:.0f} | {peak / _MB:.0f} | {budget / _MB:.0f} |")
        over_budget |= peak > budget
    return int(over_budget)


if __name__ == "__main__":
    sys.exit(main())
