"""Start-up times, and two threads beside a busy core: `python -m benchmarks.startup`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gelite
from benchmarks.cases.models import GRAPHS, ROOT, feeds_of, load_graph, weights_file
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


def main() -> None:
    print("| What | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        print(f"| `import gelite` | {_seconds(['-c', 'import gelite'], cache, 4):.2f} s | |")
        warm = _seconds(_run(ROOT / "examples" / "mlp"), cache, 4)
        print(f"| `gelite run` on `mlp`, warm cache | {warm:.2f} s | under 1.5 s |")
    if GRAPHS.is_dir():
        with tempfile.TemporaryDirectory() as cache:
            cold = _seconds(_run(GRAPHS / "minilm", "--weights", weights_file("minilm")), cache, 1)
        print(f"| `gelite run` on `minilm`, empty cache | {cold:.1f} s | under 20 s |")
        slowdown = _slowdown_beside_a_busy_core("minilm")
        print(f"| `minilm` beside a busy core, 2 threads' time over 1 | {slowdown:.2f} | near 1 |")


if __name__ == "__main__":
    main()
