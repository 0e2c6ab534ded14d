"""The vendor's rules for deciding whether float results are close enough."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

import ml_dtypes
import numpy as np

from gelite.core import dtypes
from gelite.core.dtypes import Array, DType
from gelite.core.errors import ArgumentError
from gelite.verify.judge.metrics import ElementTest, Measurement, Piece

DEFAULT_RULE = "mixed"

# The tolerance and the cap on absolute error. float64 has no entry and is judged as float32.
_LIMITS = {
    dtypes.float32: (2.0**-13, 0.01),
    dtypes.float16: (2.0**-10, 0.1),
    dtypes.bfloat16: (2.0**-7, 0.1),
    dtypes.float8_e4m3fn: (2.0**-3, 1.0),
    dtypes.float8_e5m2: (2.0**-2, 1.0),
}
_CAP_IN_ULPS = 32


class Caution(str):
    """An objection that does not fail the tensor."""


@dataclass(frozen=True)
class Criterion:
    """A rule for one dtype: `tests` pick out elements, and `objections` judges the measurement."""

    objections: Callable[[Measurement], Iterator[str]]
    tests: Mapping[str, ElementTest] = field(default_factory=dict)


Rule = Callable[[DType], Criterion]


def parse_rule(text: str, limits: Mapping[str, Sequence[float | None]] | None = None) -> Rule:
    """The rule called `name` or `name:number,number`. Without numbers, it takes its `limits`."""
    name, _, numbers = text.strip().lower().replace("_", "-").partition(":")
    if name not in RULES:
        raise ArgumentError(f"the rule must be one of {', '.join(RULES)}, got {text!r}")
    parameters = inspect.signature(RULES[name]).parameters.values()
    known = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD][1:]
    try:
        values = [*map(float, numbers.split(","))] if numbers else (limits or {}).get(name, ())
    except ValueError:
        values = [math.nan]
    given = {key: value for key, value in zip(known, values, strict=False) if value is not None}
    if len(values) > len(known) or not all(0 <= value < math.inf for value in given.values()):
        takes = f"up to {len(known)} numbers from 0 up ({', '.join(known)})" if known else "nothing"
        raise ArgumentError(f"the rule {name} takes {takes} after a colon, got {text!r}")
    return partial(RULES[name], **given)


def tolerance_of(dtype: DType) -> float:
    return _LIMITS.get(dtype, _LIMITS[dtypes.float32])[0]


def exact(dtype: DType) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        if found.different > found.unmatched:
            yield f"{found.different} of {found.elements} elements differ"

    return Criterion(objections)


def lenient(dtype: DType) -> Criterion:
    """For measuring without judging."""
    return Criterion(lambda found: iter(()))


def _mixed(dtype: DType) -> Criterion:
    tolerance, cap = _LIMITS.get(dtype, _LIMITS[dtypes.float32])

    def outside(piece: Piece) -> Array:
        return piece.error > tolerance + tolerance * piece.magnitude

    def over_cap(piece: Piece) -> Array:
        # Among large values one rounding exceeds the cap, so the cap in ulp stands in there.
        return (piece.error > cap) & (outside(piece) | (piece.ulps > _CAP_IN_ULPS))

    def objections(found: Measurement) -> Iterator[str]:
        yield from _share(found, "outside", 0.01, f"are off by over {tolerance:.3g} (1 + |g|)")
        yield from _share(found, "over_cap", 0, f"are off by over the cap of {cap}")

    return Criterion(objections, {"outside": outside, "over_cap": over_cap})


def _stat_rel_err(dtype: DType) -> Criterion:
    if dtype.itemsize == 1:
        return _at_most(0.001, lambda piece: piece.ulps > 1, "are off by over 1 ulp")
    tolerance = tolerance_of(dtype)

    def objections(found: Measurement) -> Iterator[str]:
        yield from _below(found, "MERE", tolerance)
        yield from _below(found, "MARE", 10 * tolerance)

    return Criterion(objections)


def _close(
    dtype: DType, rtol: float | None = None, share: float | None = None, atol: float = 1e-8
) -> Criterion:
    usual = 1e-3 if dtype.itemsize == 2 else 1e-4
    slope = usual if rtol is None else rtol
    return _at_most(
        usual if share is None else share,
        lambda piece: piece.error > atol + slope * piece.magnitude,
        f"are off by over {atol:g} + {slope:g} |g|",
    )


def _cosine(dtype: DType, least: float = 0.99) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        if not (cosine := found.metrics["CosineSimilarity"]) >= least:
            yield f"CosineSimilarity is {cosine:.6g} and must be at least {least}"

    return Criterion(objections)


def _double(
    limit: float, dtype: DType, *, divisor: Callable[[Piece], Array] = attrgetter("magnitude")
) -> Criterion:
    name = f"double {limit:g}"

    def objections(found: Measurement) -> Iterator[str]:
        if (share := found.shares[name]) >= limit:
            yield (
                f"{_percent(share)} of the elements have a relative error above "
                f"{_percent(limit)}; under {_percent(limit)} may"
            )

    return Criterion(objections, {name: lambda piece: piece.error > limit * divisor(piece)})


def _msopst(dtype: DType, threshold: float = 0.01, share: float = 0.05) -> Criterion:
    floor = 2.0**-14 / threshold if threshold else 0.0

    def error(piece: Piece) -> Array:
        size = np.maximum(np.maximum(np.abs(piece.actual), piece.magnitude), floor)
        return np.where(piece.error < threshold, piece.error, piece.error / (size + 1e-9))

    def gross(piece: Piece) -> Array:
        errors = error(piece)
        return (errors > threshold) & (errors >= 0.1)

    def objections(found: Measurement) -> Iterator[str]:
        yield from _share(found, "outside", share, f"have an error above {threshold:g}")
        yield from _share(found, "gross", 0, "have an error of 0.1 or more")

    return Criterion(objections, {"outside": lambda each: error(each) > threshold, "gross": gross})


def _msprobe_precheck(dtype: DType) -> Criterion:
    limits = (1e-2, 1e-3) if dtype.itemsize <= 2 else (1e-3, 1e-4)

    def softened(piece: Piece) -> Array:
        golden = piece.expected_dtype
        eps = 2.0**-8 if golden == dtypes.bfloat16 else float(ml_dtypes.finfo(golden).eps)
        return piece.magnitude + eps

    required, wished = (_double(limit, dtype, divisor=softened) for limit in limits)

    def objections(found: Measurement) -> Iterator[str]:
        yield from _cosine_above(found, 0.99)
        if found.metrics["MaxAbsoluteError"] >= 0.001:
            yield from list(required.objections(found)) or map(Caution, wished.objections(found))

    return Criterion(objections, {**required.tests, **wished.tests})


def _msprobe_tensor(dtype: DType) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        error = found.metrics["MaxAbsoluteError"]
        yield from _cosine(dtype, 0.99 if error > 0.001 else 0.9).objections(found)
        if error > 1:
            yield f"MaxAbsoluteError is {error:.3g} and must be at most 1"

    return Criterion(objections)


def _msprobe_model(dtype: DType) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        yield from _cosine_above(found, 0.99)
        yield from _below(found, "RelativeEuclideanDistance", 0.05)
        yield from _below(found, "KullbackLeiblerDivergence", 0.005)
        yield from _below(found, "RootMeanSquareError", 1)
        yield from _below(found, "MeanRelativeError", 1)

    return Criterion(objections)


RULES: dict[str, Callable[..., Criterion]] = {
    "mixed": _mixed,
    "stat-rel-err": _stat_rel_err,
    "close": _close,
    "cosine": _cosine,
    "double-hundredth": partial(_double, 1e-2),
    "double-thousandth": partial(_double, 1e-3),
    "double-ten-thousandth": partial(_double, 1e-4),
    "msopst": _msopst,
    "msprobe-precheck": _msprobe_precheck,
    "msprobe-tensor": _msprobe_tensor,
    "msprobe-model": _msprobe_model,
    "exact": exact,
}


def _at_most(allowed: float, test: ElementTest, fault: str) -> Criterion:
    return Criterion(lambda found: _share(found, "outside", allowed, fault), {"outside": test})


def _share(found: Measurement, test: str, allowed: float, fault: str) -> Iterator[str]:
    if (share := found.shares[test]) > allowed:
        may = _percent(allowed) if allowed else "none"
        yield f"{_percent(share)} of the elements {fault}; {may} may"


def _below(found: Measurement, metric: str, limit: float) -> Iterator[str]:
    if not found.metrics[metric] < limit:
        yield f"{metric} is {found.metrics[metric]:.3g} and must be below {limit:.3g}"


def _cosine_above(found: Measurement, limit: float) -> Iterator[str]:
    if not (cosine := found.metrics["CosineSimilarity"]) > limit:
        yield f"CosineSimilarity is {cosine:.6g} and must be above {limit}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
