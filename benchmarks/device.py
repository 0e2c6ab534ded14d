"""What simulated runs and audits cost, in exact runs: `python -m benchmarks.device [NAME ...]`."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import gelite
from benchmarks.cases.graphs.simulated import SHAPES, SOC, model_file, sample
from gelite import verify

_WARM_RUNS, _ROUNDS, _MORE_SAMPLES = 10, 15, 8


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _row(name: str) -> str:
    graph = gelite.load(model_file(name))
    samples = [{"x": sample(name, seed)} for seed in range(1 + _MORE_SAMPLES)]
    runs = [partial(x.run, samples[0]) for x in (graph, gelite.atc.simulate(graph, soc=SOC))]
    times = [list(map(_seconds, runs)) for _ in range(_WARM_RUNS + _ROUNDS)]
    exact, simulated = np.quantile(times[_WARM_RUNS:], 0.25, axis=0)
    audit = partial(verify.audit, graph, soc=SOC, tolerance=0.5)  # one that random weights pass
    one, many, table = (
        min(_seconds(run) for _ in range(2))
        for run in (
            partial(audit, samples[0]),
            partial(audit, samples),
            lambda: audit(samples[0]).nodes,
        )
    )
    costs = one, (many - one) / _MORE_SAMPLES, table - one
    cells = " | ".join(f"{cost / exact:.1f}" for cost in costs)
    return f"| {name} | {exact * 1000:.1f} ms | {simulated / exact:.2f} | {cells} |"


if __name__ == "__main__":
    print("| Model | Exact run | Simulated run | Audit | Each further sample | Table of nodes |")
    print("|---|---|---|---|---|---|")
    for model in sys.argv[1:] or SHAPES:
        print(_row(model), flush=True)
