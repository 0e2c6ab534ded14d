"""Whether a tiny result is a small number, or what rounding has left of terms that cancel.

A verdict that sees only tensors must forgive errors below `NOISE`. `golden` has the inputs too,
and can tell: nudged by one rounding, they move a true result a little and noise altogether.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.call import Call
from gelite.core.dtypes import FLOATS, Array, float32, float_info
from gelite.core.errors import Error
from gelite.core.plan import Plan, widened
from gelite.verify.judge.magnitudes import nudged, peak
from gelite.verify.judge.scaled import NOISE

_TINY = 2**10 * NOISE  # above this, what is forgiven is lost in the tolerance
_MARGIN = 8


def measure_noise(
    plan: Plan, call: Call, inputs: Sequence[Any], results: Sequence[Array]
) -> list[float | None]:
    """For each result, the error that float32 arithmetic explains, if it is below `NOISE`."""
    peaks = [*map(peak, results)]
    floats = [x.dtype for x in inputs if x is not None and x.dtype in FLOATS]
    if not floats or call.operator.stateful or not any(0 < each < _TINY for each in peaks):
        return [None] * len(results)
    rng, eps = np.random.default_rng(0), max(float(float_info(x).eps) for x in floats)
    moved = [nudged(x, eps, rng) if x is not None and x.dtype in FLOATS else x for x in inputs]
    try:
        others = plan.run(tuple(moved), None, call.new_state())
    except Error:
        return [None] * len(results)
    noises: list[float | None] = []
    for result, other, size in zip(results, others, peaks, strict=True):
        with np.errstate(all="ignore"):
            comparable = size and result.shape == other.shape
            change = peak(widened(result) - widened(other)) if comparable else size
        noise = _MARGIN * change * float(np.finfo(float32).eps) / eps
        noises.append(noise if change < size / 4 and noise < NOISE else None)
    return noises
