"""What `infer` did, and ais_bench's summary file of it."""

import json
import os
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gelite.formats.atomic import atomic_file


@dataclass
class Inference:
    """`folder` has the results, and `summary` is the path of ais_bench's summary.

    `runs` has the input files, the result files and the milliseconds of each run, by its number.
    `resumed` of them were done before. `errors` says why a sample has no result, by its first file.
    """

    folder: str | None
    summary: str | None
    batch_size: int
    notes: tuple[str, ...] = ()
    runs: dict[int, tuple[list[str], list[str], float]] = field(default_factory=dict, repr=False)
    errors: dict[str, str] = field(default_factory=dict)
    samples: int = 0
    resumed: int = 0

    def timings(self) -> dict[str, Any]:
        """Under ais_bench's names. They are this machine's, and nothing is copied to a device."""
        times = [self.runs[number][2] for number in sorted(self.runs)]
        mean = float(np.mean(times)) if times else 0.0
        return {
            "NPU_compute_time": _statistics(times),
            "H2D_latency": _statistics([0.0] * len(times)),
            "D2H_latency": _statistics([0.0] * len(times)),
            "throughput": 1000 * self.batch_size / mean if mean else 0.0,
            "npu_compute_time_list": times,
        }

    def to_json(self) -> dict[str, Any]:
        counts = {"samples": self.samples, "runs": len(self.runs), "resumed": self.resumed}
        paths = {"folder": self.folder, "summary": self.summary}
        return {"version": 1, **paths, **counts, "errors": self.errors, "notes": self.notes}

    def write_summary(self) -> None:
        assert self.summary is not None
        runs = (self.runs[number] for number in sorted(self.runs))
        files = {str(at): {"infiles": x, "outfiles": y} for at, (x, y, _) in enumerate(runs)}
        document = {"filesinfo": files, "args": sys.argv, "pid": os.getpid(), **self.timings()}
        with atomic_file(self.summary) as stream:
            for piece in json.JSONEncoder().iterencode(document | {"gelite": self.to_json()}):
                stream.write(piece.encode())


def _statistics(times: list[float]) -> dict[str, float]:
    values = times or [0.0]
    found: dict[str, Any] = {"min": min(values), "max": max(values), "mean": np.mean(values)}
    found |= {"median": np.median(values), "percentile(99%)": np.percentile(values, 99)}
    return {name: float(value) for name, value in found.items()} | {"count": len(times)}
