"""The vendor's rules for deciding whether float results are close enough."""

from collections.abc import Callable, Iterator
from operator import attrgetter

import numpy as np

from gelite.core import dtypes
from gelite.core.dtypes import Array, DType, float_info
from gelite.verify.judge.criterion import Caution, Criterion, at_most, not_below, percent, too_many
from gelite.verify.judge.metrics import Measurement, Piece

# The tolerance and the cap on absolute error. float64 has no entry and is judged as float32.
_LIMITS = {
    dtypes.float32: (2.0**-13, 0.01),
    dtypes.float16: (2.0**-10, 0.1),
    dtypes.bfloat16: (2.0**-7, 0.1),
    dtypes.float8_e4m3fn: (2.0**-3, 1.0),
    dtypes.float8_e5m2: (2.0**-2, 1.0),
}
_CAP_IN_ULPS = 32
_KIT_LIMITS: dict[DType, tuple[float, ...]] = {
    dtypes.float32: (2.0**-10, 2.0**-16),
    dtypes.float16: (2.0**-9,),
    dtypes.bfloat16: (2.0**-6,),
}


def tolerance_of(dtype: DType) -> float:
    return _LIMITS.get(dtype, _LIMITS[dtypes.float32])[0]


def mixed(
    dtype: DType,
    rtol: float | None = None,
    atol: float | None = None,
    share: float = 0.01,
    cap: float | None = None,
) -> Criterion:
    """The open operator standard's. `atol` defaults to `rtol`."""
    tolerance, usual_cap = _LIMITS.get(dtype, _LIMITS[dtypes.float32])
    slope = tolerance if rtol is None else rtol
    offset, limit = slope if atol is None else atol, usual_cap if cap is None else cap

    def outside(piece: Piece) -> Array:
        return piece.error > offset + slope * piece.magnitude

    def over_cap(piece: Piece) -> Array:
        # Among large values one rounding exceeds the cap, so the cap in ulp stands in there.
        return (piece.error > limit) & (outside(piece) | (piece.ulps > _CAP_IN_ULPS))

    def objections(found: Measurement) -> Iterator[str]:
        yield from too_many(
            found, "outside", share, f"are off by over {offset:.3g} + {slope:.3g} |g|"
        )
        yield from too_many(found, "over_cap", 0, f"are off by over the cap of {limit}")

    return Criterion(objections, {"outside": outside, "over_cap": over_cap})


def mixed_kit(dtype: DType) -> Criterion:
    """`mixed` with the older table that ops-test-kit has."""
    return mixed(dtype, *_KIT_LIMITS.get(dtypes.float32 if dtype.itemsize > 2 else dtype, ()))


def stat_rel_err(dtype: DType) -> Criterion:
    if dtype.itemsize == 1:
        return at_most(0.001, lambda piece: piece.ulps > 1, "are off by over 1 ulp")
    tolerance = tolerance_of(dtype)

    def objections(found: Measurement) -> Iterator[str]:
        yield from not_below(found, "MERE", tolerance)
        yield from not_below(found, "MARE", 10 * tolerance)

    return Criterion(objections)


def close(
    dtype: DType, rtol: float | None = None, share: float | None = None, atol: float = 1e-8
) -> Criterion:
    usual = 1e-3 if dtype.itemsize == 2 else 1e-4
    slope = usual if rtol is None else rtol
    return at_most(
        usual if share is None else share,
        lambda piece: piece.error > atol + slope * piece.magnitude,
        f"are off by over {atol:g} + {slope:g} |g|",
    )


def cosine(dtype: DType, least: float = 0.99) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        if not (value := found.metrics["CosineSimilarity"]) >= least:
            yield f"CosineSimilarity is {value:.6g} and must be at least {least}"

    return Criterion(objections)


def double(
    limit: float, dtype: DType, *, divisor: Callable[[Piece], Array] = attrgetter("magnitude")
) -> Criterion:
    name = f"double {limit:g}"

    def objections(found: Measurement) -> Iterator[str]:
        if (share := found.shares[name]) >= limit:
            yield (
                f"{percent(share)} of the elements have a relative error above "
                f"{percent(limit)}; under {percent(limit)} may"
            )

    return Criterion(objections, {name: lambda piece: piece.error > limit * divisor(piece)})


def msopst(dtype: DType, threshold: float = 0.01, share: float = 0.05) -> Criterion:
    floor = 2.0**-14 / threshold if threshold else 0.0

    def error(piece: Piece) -> Array:
        size = np.maximum(np.maximum(np.abs(piece.actual), piece.magnitude), floor)
        return np.where(piece.error < threshold, piece.error, piece.error / (size + 1e-9))

    def gross(piece: Piece) -> Array:
        errors = error(piece)
        return (errors > threshold) & (errors >= 0.1)

    def objections(found: Measurement) -> Iterator[str]:
        yield from too_many(found, "outside", share, f"have an error above {threshold:g}")
        yield from too_many(found, "gross", 0, "have an error of 0.1 or more")

    return Criterion(objections, {"outside": lambda each: error(each) > threshold, "gross": gross})


def msprobe_precheck(dtype: DType) -> Criterion:
    limits = (1e-2, 1e-3) if dtype.itemsize <= 2 else (1e-3, 1e-4)

    def softened(piece: Piece) -> Array:
        golden = piece.expected_dtype
        eps = 2.0**-8 if golden == dtypes.bfloat16 else float(float_info(golden).eps)
        return piece.magnitude + eps

    required, wished = (double(limit, dtype, divisor=softened) for limit in limits)

    def objections(found: Measurement) -> Iterator[str]:
        yield from _cosine_above(found, 0.99)
        if found.metrics["MaxAbsoluteError"] >= 0.001:
            yield from list(required.objections(found)) or map(Caution, wished.objections(found))

    return Criterion(objections, {**required.tests, **wished.tests})


def msprobe_tensor(dtype: DType) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        error = found.metrics["MaxAbsoluteError"]
        yield from cosine(dtype, 0.99 if error > 0.001 else 0.9).objections(found)
        if error > 1:
            yield f"MaxAbsoluteError is {error:.3g} and must be at most 1"

    return Criterion(objections)


def msprobe_model(dtype: DType) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        yield from _cosine_above(found, 0.99)
        yield from not_below(found, "RelativeEuclideanDistance", 0.05)
        yield from not_below(found, "KullbackLeiblerDivergence", 0.005)
        yield from not_below(found, "RootMeanSquareError", 1)
        yield from not_below(found, "MeanRelativeError", 1)

    return Criterion(objections)


def _cosine_above(found: Measurement, limit: float) -> Iterator[str]:
    if not (value := found.metrics["CosineSimilarity"]) > limit:
        yield f"CosineSimilarity is {value:.6g} and must be above {limit}"
