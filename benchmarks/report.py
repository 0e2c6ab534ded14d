"""Results, and how a terminal shows them."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_CAP = 10.0  # no case counts for more in a mean
PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "tensorflow": "TensorFlow",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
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


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.4g} ms"


def _peers(result: Result) -> str:
    fastest_first = sorted(result.peers.items(), key=lambda item: item[1])
    return ", ".join(f"{PEERS[name]} {duration(time)}" for name, time in fastest_first)


def _bandwidth(result: Result) -> str:
    share = f" ({result.share_of_copy:.0%})" if result.share_of_copy else ""
    return f"{result.bytes_moved / result.seconds / 1e9:.0f}{share}"


def line(result: Result) -> str:
    return (
        f"{result.name:<58}{duration(result.seconds):>10}{result.ratio:>7.2f}x"
        f"{_bandwidth(result):>11} GB/s  {_peers(result)}"
    )


def summary(results: Sequence[Result]) -> Iterator[str]:
    yield "| Group | Cases | Geometric mean | Below 1.0x | Worst |"
    yield "|---|---|---|---|---|"
    for group in dict.fromkeys(result.group for result in results):
        if members := [result for result in results if result.group == group and result.peers]:
            worst = min(members, key=lambda result: result.ratio)
            mean = statistics.geometric_mean(min(result.ratio, _CAP) for result in members)
            losses = sum(result.ratio < 1 for result in members)
            yield (
                f"| {group} | {len(members)} | {mean:.2f}x | {losses} "
                f"| {worst.ratio:.2f}x, {worst.name} |"
            )
