"""Start-up, new shapes, and two threads beside a busy core: `python -m benchmarks.startup`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np

import gelite
from benchmarks.cases.graphs.models import GRAPHS, ROOT, feeds_of, load_graph, weights_file
from benchmarks.worker import samples


def _seconds(arguments: list[str | Path], cache: str, repeats: int) -> float:
    """The best wall time of a Python process, with bytecode cached as in an installation."""
    env = {**os.environ, "GELITE_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def _run(folder: Path, *more: str) -> list[str | Path]:
    return ["-m", "gelite", "run", folder / "model.air", "--input", folder / "inputs.npz", *more]


def _slowdown_beside_a_busy_core(name: str) -> float:
    """The mean time on two threads over that on one, while another process spins."""
    graph, feeds = load_graph(name, weights_file(name)), feeds_of(name)
    graph.run(feeds)
    means = {}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for threads in (1, 2):
                gelite.set_num_threads(threads)
                means[threads] = np.mean(samples(lambda: graph.run(feeds), 2))
        finally:
            busy.kill()
    return float(means[2] / means[1])


def _new_length_over_repeat() -> tuple[float, float]:
    """The median times of `bert_dynamic` at a length that it has not seen, and on a repeat."""
    folder = GRAPHS.parent / "graphs" / "bert_dynamic"
    feeds, new, repeated = dict(np.load(folder / "inputs.npz")), [], []
    for _ in range(8):
        graph = gelite.load(folder / "model.air")
        varying = [name for name, spec in graph.inputs.items() if not spec.known]
        batch, given = feeds[varying[0]].shape
        sizes = [name for name, x in feeds.items() if x.shape == () and x == given]
        for length in (16, *range(3, 16)):
            resized = {name: np.resize(feeds[name], (batch, length)) for name in varying}
            run = partial(graph.run, feeds | resized | dict.fromkeys(sizes, np.int64(length)))
            new.append(timeit(run, number=1))
            repeated.append(np.median([timeit(run, number=1) for _ in range(5)]))
    return float(np.median(new)), float(np.median(repeated))


def main() -> None:
    print("| What | Measured |\n|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        print(f"| `import gelite` | {_seconds(['-c', 'import gelite'], cache, 4):.2f} s |")
        cold, warm = (_seconds(_run(ROOT / "examples" / "bert"), cache, n) for n in (1, 4))
        print(f"| `gelite run` on the BERT example | {warm:.2f} s |")
        print(
            f"| the same with an empty kernel cache | {cold:.1f} s, {cold / warm:.1f} times that |"
        )
    if GRAPHS.is_dir():
        new, repeat = _new_length_over_repeat()
        times = f"{new * 1e3:.2f} ms, {new / repeat:.1f} times a repeat"
        print(f"| `bert_dynamic` at a new length | {times} |")
        slowdown = _slowdown_beside_a_busy_core("minilm")
        print(f"| `minilm` beside a busy core, 2 threads' time over 1 | {slowdown:.2f} |")


if __name__ == "__main__":
    main()
