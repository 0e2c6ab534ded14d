"""How large an error the precision of a kernel explains."""

from dataclasses import replace

import numpy as np

from gelite.core.dtypes import Array, DType, float32, float_info, is_float
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import Rule, lenient
from gelite.verify.judge.magnitudes import peak
from gelite.verify.judge.vendor_rules import tolerance_of

_SPIKE = 8  # how far one element may exceed the tolerance, measured against the largest value
_SMALLEST_MASK = 256
_MASK_GAP = 16  # the least ratio between a mask's values and the others


def judge_own(
    actual: Array, expected: Array, precision: DType | None, rule: Rule | None = None
) -> Verdict:
    """A `rule` replaces the built-in limits."""
    if rule or precision is None or not is_float(actual.dtype):
        return judge("", actual, expected, rule or lenient, precision)
    if actual.shape != expected.shape or (mask := _mask_of(expected)) is None:
        return _within_limits(actual, expected, precision)
    verdict = _within_limits(_only(mask, actual), _only(mask, expected), precision)
    if verdict.passed:
        return _within_limits(_only(~mask, actual), _only(~mask, expected), precision)
    return verdict


def _within_limits(actual: Array, expected: Array, precision: DType) -> Verdict:
    verdict = judge("", actual, expected, lenient, precision)
    if not verdict.passed or not verdict.distance:
        return verdict
    limit = max(tolerance_of(precision), 2 * float(float_info(precision).eps))
    if verdict.distance > limit:
        fault = f"its own error is {verdict.distance:.3g}, and {precision} explains {limit:.2g}"
    elif (largest := verdict.metrics["MaxAbsoluteError"]) > _SPIKE * limit * peak(expected):
        fault = f"single elements are off by up to {largest:.3g}"
    else:
        return verdict
    return replace(verdict, faults=(fault,))


def _mask_of(expected: Array) -> Array | None:
    """The elements that an attention mask has set. They would drown any error in the others."""
    if not is_float(expected.dtype):
        return None
    values = expected if expected.itemsize >= 4 else expected.astype(float32)
    mask = np.asarray(values <= -_SMALLEST_MASK)
    if not mask.any() or mask.all():
        return None
    return mask if peak(values[~mask]) * _MASK_GAP < -float(values[mask].max()) else None


def _only(mask: Array, array: Array) -> Array:
    return np.where(mask, array, np.zeros((), array.dtype))
