"""Results as terminal lines, and as the table and chart of the manual."""

import importlib.metadata
import platform
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from benchmarks.case import TARGETS

_CAP = 10.0  # no case counts for more in a mean
_PACKAGES = {
    "torch": "PyTorch",
    "tensorflow": "TensorFlow",
    "onnxruntime": "ONNX Runtime",
    "numpy": "NumPy",
    "faiss": "faiss",
    "cv2": "OpenCV",
}


@dataclass(frozen=True)
class Result:
    group: str
    operator: str
    dtype: str
    label: str
    seconds: float
    peers: dict[str, float]
    bytes_moved: int
    share_of_copy: float | None

    @property
    def name(self) -> str:
        return f"{self.operator} {self.dtype} {self.label}"

    @property
    def ratio(self) -> float:
        """The fastest peer's time over ours."""
        return min(self.peers.values(), default=float("nan")) / self.seconds


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.4g} ms"


def _peers(result: Result) -> str:
    fastest_first = sorted(result.peers.items(), key=lambda item: item[1])
    return ", ".join(f"{_PACKAGES[name]} {_duration(time)}" for name, time in fastest_first)


def _bandwidth(result: Result) -> str:
    share = f" ({result.share_of_copy:.0%})" if result.share_of_copy else ""
    return f"{result.bytes_moved / result.seconds / 1e9:.0f}{share}"


def line(result: Result) -> str:
    return (
        f"{result.name:<58}{_duration(result.seconds):>10}{result.ratio:>7.2f}x"
        f"{_bandwidth(result):>11} GB/s  {_peers(result)}"
    )


def _groups(results: Sequence[Result]) -> Iterator[tuple[str, list[Result]]]:
    for group in dict.fromkeys(result.group for result in results):
        yield group, [result for result in results if result.group == group and result.peers]


def _mean(results: Sequence[Result]) -> float:
    return statistics.geometric_mean(min(result.ratio, _CAP) for result in results)


def summary(results: Sequence[Result]) -> Iterator[str]:
    yield ""
    yield "| Group | Cases | Geometric mean | Target | Below 1.0x | Worst |"
    yield "|---|---|---|---|---|---|"
    for group, members in _groups(results):
        if members:
            worst = min(members, key=lambda result: result.ratio)
            target = f"{TARGETS[group]:g}x" if group in TARGETS else ""
            losses = sum(result.ratio < 1 for result in members)
            yield (
                f"| {group} | {len(members)} | {_mean(members):.2f}x | {target} | {losses} "
                f"| {worst.ratio:.2f}x, {worst.name} |"
            )


def _tables(results: Sequence[Result]) -> Iterator[str]:
    for group, members in _groups(results):
        yield f"\n### {group[0].upper()}{group[1:]}\n"
        yield "| Case | gelite | Ratio | GB/s (of a copy) | Peers |\n|---|---|---|---|---|"
        for r in members:
            cells = r.name, _duration(r.seconds), f"{r.ratio:.2f}x", _bandwidth(r), _peers(r)
            yield f"| {' | '.join(cells)} |"


def _setting(results: Sequence[Result], threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    distributions = importlib.metadata.packages_distributions()
    versions = ", ".join(
        f"{title} {importlib.metadata.version(distributions[name][0])}"
        for name, title in _PACKAGES.items()
        if any(name in result.peers for result in results)
    )
    processor = model[1] if model else platform.machine()
    return f"{processor}, {threads} threads; Python {platform.python_version()}, {versions}."


def write_docs(results: Sequence[Result], docs: Path, threads: int) -> None:
    """Replace what stands between the two markers in performance.md, and draw the chart."""
    page = docs / "performance.md"
    start, end = "<!-- measured -->", "<!-- end of measured -->"
    before, _, rest = page.read_text().partition(start)
    chart = "\n![Each case's ratio to its fastest peer, by operator](images/performance.png)"
    measured = [start, _setting(results, threads), *summary(results), chart, *_tables(results), end]
    page.write_text(before + "\n".join(measured) + rest.partition(end)[2])
    _draw(results, docs / "images" / "performance.png")


def _draw(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    ordered = [result for _, members in _groups(results) for result in members]
    ordered.sort(key=lambda result: (result.group, result.operator))
    rows = {name: list(members) for name, members in groupby(ordered, lambda r: r.operator)}
    figure = Figure(figsize=(8, 1 + 0.19 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for is_half, colour, label in (
        (False, "#1f6feb", "32 bits and more"),
        (True, "#e8833a", "16 bits"),
    ):
        points = [
            (min(result.ratio, 64), row)
            for row, members in enumerate(rows.values())
            for result in members
            if ("16" in result.dtype) == is_half
        ]
        axes.scatter(
            [x for x, _ in points], [y for _, y in points], 16, colour, alpha=0.7, label=label
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}x")
    axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
    axes.set_ylim(len(rows), -1)
    axes.set_xlabel("the fastest peer's time over gelite's (shown up to 64x)")
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right", fontsize=8)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)
