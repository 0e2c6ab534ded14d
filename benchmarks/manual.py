"""The figures of the manual: every case in a data file, and from that a summary and a chart."""

import csv
import importlib.metadata
import platform
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from benchmarks.case import FROZEN_GRAPHS, MODELS, ONNX_MODELS, SAMPLED
from benchmarks.cases import all_cases
from benchmarks.report import PEERS, Result, duration, summary

_COLUMNS = ("group", "operator", "dtype", "label", "ratio", "gelite", *PEERS, "bytes", "of_copy")
_START, _END = "<!-- measured -->", "<!-- end of measured -->"


def update(results: Sequence[Result], docs: Path, threads: int) -> None:
    """Cases that were not run keep their rows."""
    data, page = docs / "performance.csv", docs / "performance.md"
    known = {result.name: result for result in (*_read(data), *results)}
    results = [known[name] for name in all_cases() if name in known]
    _write(data, results)
    before, _, rest = page.read_text().partition(_START)
    measured = [_START, _setting(threads), "", *summary(results), "", *_models(results), _END]
    page.write_text(before + "\n".join(measured) + rest.partition(_END)[2])
    _draw(results, docs / "images" / "performance.png")


def _read(path: Path) -> Iterator[Result]:
    for row in csv.DictReader(path.read_text().splitlines() if path.exists() else ()):
        peers = {name: float(row[name]) for name in PEERS if row[name]}
        share = float(row["of_copy"]) if row["of_copy"] else None
        names = (row[column] for column in _COLUMNS[:4])
        yield Result(*names, float(row["gelite"]), peers, int(row["bytes"]), share)


def _write(path: Path, results: Sequence[Result]) -> None:
    def short(number: float | None) -> str:
        return f"{number:.4g}" if number else ""

    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for x in results:
            times = [x.ratio if x.peers else None, x.seconds, *map(x.peers.get, PEERS)]
            names = [x.group, x.operator, x.dtype, x.label]
            writer.writerow([*names, *map(short, times), x.bytes_moved, short(x.share_of_copy)])


def _models(results: Sequence[Result]) -> Iterator[str]:
    peers = ("onnxruntime", "openvino", "torch", "tensorflow")
    yield f"| Model | gelite | {' | '.join(PEERS[name] for name in peers)} | Ratio |"
    yield "|---" * (len(peers) + 3) + "|"
    for x in (result for result in results if result.group in (MODELS, ONNX_MODELS, FROZEN_GRAPHS)):
        times = " | ".join(duration(x.peers[name]) if name in x.peers else "" for name in peers)
        yield f"| {x.operator}, {x.label} | {duration(x.seconds)} | {times} | {x.ratio:.2f}x |"


def _setting(threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    distributions = importlib.metadata.packages_distributions()
    versions = ", ".join(
        f"{title} {importlib.metadata.version(distributions[name][0])}"
        for name, title in PEERS.items()
        if name in distributions
    )
    processor = model[1] if model else platform.machine()
    return f"{processor}, {threads} threads; Python {platform.python_version()}, {versions}."


def _draw(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    ordered = [result for result in results if result.peers and result.group != SAMPLED]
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
