"""How far one tensor is from another. Both are read in pieces, so their size does not matter."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from gelite.core.dtypes import Array, DType, computable, float_info, is_complex, is_float
from gelite.formats.tensors.stored import StoredTensor, pieces, same_bytes
from gelite.verify.judge.magnitudes import peak

Tensor: TypeAlias = Array | StoredTensor

# Bin 0 of a histogram counts exact elements, and bin i those with an absolute error of at most
# 10 ** DECADES[i - 1]. The last bin also takes all that is larger.
DECADES = range(-10, 5)
WORST_SHOWN = 5

_PIECE = 1 << 15  # the temporaries of a piece stay in the processor's cache
_SMALLEST_DIVISOR = float(np.finfo(np.float64).eps)  # of a relative error, as in msprobe
_KL_FLOOR = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    actual: float
    expected: float


@dataclass(frozen=True)
class Measurement:
    """`metrics` cover the elements that are finite on both sides; `unmatched` counts the NaNs and
    infinities that only one side has. `shares` is the part of the elements failing each test."""

    elements: int
    finite: int
    unmatched: int
    different: int
    metrics: dict[str, float]
    shares: dict[str, float]
    histogram: list[int]
    worst: list[Element]


@dataclass(frozen=True)
class Extent:
    """The range of a tensor's finite values. Sums are kept in units of `scale`, so that squares
    of float64 neither overflow nor vanish."""

    low: float
    high: float
    root_mean_square: float = 0.0

    @staticmethod
    def of(tensor: Tensor) -> "Extent":
        low, high, count, mean = math.inf, -math.inf, 0, 0.0
        for piece in reals(tensor):
            values = piece.astype(np.float64)
            if not np.isfinite(values.sum()):
                values = values[np.isfinite(values)]
            if values.size:
                low, high = values.min(initial=low), values.max(initial=high)
                unit, count = max(-low, high) or 1.0, count + values.size
                values /= unit
                own = unit * math.sqrt(_dot(values, values) / count)
                mean = math.hypot(mean * math.sqrt(1 - values.size / count), own)
        return Extent(float(low), float(high), mean) if count else Extent(0.0, 0.0)

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    @property
    def scale(self) -> float:
        return self.peak or 1.0

    def spread(self, values: Array) -> Array:
        """`values` moved onto [0, 1], in units of `width`."""
        return values / self.scale - self.low / self.scale

    @property
    def width(self) -> float:
        return self.high / self.scale - self.low / self.scale or 1.0


@dataclass(frozen=True)
class Piece:
    """Finite elements of both tensors in float64, to be judged at the precision of `dtype`.
    The expected ones were stored as `expected_dtype`, and `extent` is that of all of them."""

    actual: Array
    expected: Array
    error: Array
    dtype: DType
    expected_dtype: DType
    extent: Extent

    @cached_property
    def magnitude(self) -> Array:
        return np.asarray(np.abs(self.expected))

    @cached_property
    def ulps(self) -> Array:
        """The error in units of the last place of each expected value."""
        if not is_float(self.dtype):
            return self.error
        info = float_info(self.dtype)
        _, exponent = np.frexp(np.maximum(self.magnitude, float(info.smallest_normal)))
        return np.asarray(np.ldexp(self.error, info.nmant + 1 - exponent))


ElementTest: TypeAlias = Callable[[Piece], Array]


def measure(
    actual: Tensor, expected: Tensor, dtype: DType, tests: Mapping[str, ElementTest]
) -> Measurement:
    """Compare numeric tensors of one size. A complex element counts as two real ones."""
    if same_bytes(actual, expected):
        return _without_error(expected, tests)
    shape = (*expected.shape, 2) if is_complex(expected.dtype) else expected.shape
    counts: Counter[str] = Counter()
    failures = dict.fromkeys(tests, 0)
    histogram = np.zeros(len(DECADES) + 1, np.int64)
    worst: list[tuple[float, int, float, float]] = []
    with np.errstate(all="ignore"):
        extent = Extent.of(expected)
        sums = _Sums(Extent.of(actual), extent)
        for got, wanted in zip(reals(actual), reals(expected), strict=True):
            a, g = got.astype(np.float64), wanted.astype(np.float64)
            error = np.abs(a - g)
            if not is_float(dtype):  # float64 cannot tell large integers apart
                error = np.where(error < 2**53, _gap(got, wanted), error)
            finite = np.isfinite(a) & np.isfinite(g)
            if finite.all():
                piece = Piece(a, g, error, dtype, expected.dtype, extent)
            else:
                unmatched = ~(finite | (a == g) | (np.isnan(a) & np.isnan(g)))
                counts["unmatched"] += int(unmatched.sum())
                error = np.where(finite, error, np.where(unmatched, np.inf, 0))
                piece = Piece(a[finite], g[finite], error[finite], dtype, expected.dtype, extent)
            _note_worst(worst, error, got, wanted, counts["elements"])
            counts["elements"] += a.size
            histogram += _histogram(error)
            sums.add(piece)
            for name, test in tests.items():
                failures[name] += int(np.count_nonzero(test(piece)))
        metrics = sums.metrics(scalar=counts["elements"] == 1)
    return Measurement(
        elements=counts["elements"],
        finite=sums.count,
        unmatched=counts["unmatched"],
        different=int(histogram[1:].sum()),
        metrics=metrics,
        shares={name: count / max(sums.count, 1) for name, count in failures.items()},
        histogram=histogram.tolist(),
        worst=[Element(tuple(map(int, np.unravel_index(i, shape))), a, g) for _, i, a, g in worst],
    )


def rough_measurement(actual: Array, expected: Array) -> Measurement | None:
    """The main metrics of two float32 arrays, many times faster; None if a value is not finite."""
    a, g = actual.ravel(), expected.ravel()
    sums, largest, different = np.zeros(4), 0.0, 0
    with np.errstate(all="ignore"):
        for start in range(0, g.size, _PIECE):
            got, wanted = a[start : start + _PIECE], g[start : start + _PIECE]
            error = got - wanted
            pairs = (error, error), (wanted, wanted), (got, got), (got, wanted)
            sums += [np.einsum("i,i", *pair) for pair in pairs]
            largest = max(largest, float(error.max()), -float(error.min()))
            different += int(np.count_nonzero(error != 0))
    squared, gg, aa, ag = sums.tolist()
    if not (np.isfinite(sums).all() and min(gg, aa) > g.size * 1e-30):
        return None
    metrics = {
        "CosineSimilarity": min(ag / math.sqrt(aa * gg), 1.0),
        "MaxAbsoluteError": largest,
        "RelativeEuclideanDistance": math.sqrt(squared / gg),
    }
    return Measurement(g.size, g.size, 0, different, metrics, {}, [], [])


def _without_error(tensor: Tensor, tests: Mapping[str, ElementTest]) -> Measurement:
    """Equal tensors, as most weights in a dump are, leave only their deviation to find."""
    elements = finite = 0
    mean = deviation = 0.0
    with np.errstate(all="ignore"):
        for piece in reals(tensor):
            values, scale = piece.astype(np.float64), 1.0
            elements += values.size
            if piece.itemsize == 8:  # only its squares can leave the range
                scale = peak(values) or 1.0
                values /= scale
            if not np.isfinite(total := values.sum()):
                values = values[np.isfinite(values)]
                total = values.sum()
            if values.size:
                values -= total / values.size
                finite += values.size
                share, shift = values.size / finite, float(total) / values.size * scale - mean
                deviation = math.hypot(
                    deviation * math.sqrt(1 - share),
                    math.sqrt(_dot(values, values) / finite) * scale,
                    shift * math.sqrt(share * (1 - share)),
                )
                mean += shift * share
        metrics = _Sums(Extent(0, 0), Extent(0, 0)).metrics(scalar=False)
    metrics["StandardDeviation"] = metrics["ExpectedStandardDeviation"] = deviation
    return Measurement(
        elements=elements,
        finite=finite,
        unmatched=0,
        different=0,
        metrics=metrics,
        shares=dict.fromkeys(tests, 0.0),
        histogram=[elements, *[0] * len(DECADES)],
        worst=[],
    )


def _gap(one: Array, other: Array) -> Array:
    """The distance between integers, which is exact if it is below 2 ** 63."""
    difference = one.astype(np.int64) - other.astype(np.int64)
    return np.asarray(np.abs(difference.astype(np.float64)))


def reals(tensor: Tensor) -> Iterator[Array]:
    """The elements, a piece at a time."""
    for piece in pieces(tensor, _PIECE):
        yield (
            piece.astype(np.complex128).view(np.float64)
            if is_complex(piece.dtype)
            else computable(piece)
        )


def _histogram(error: Array) -> Array:
    decades = np.clip(np.ceil(np.log10(error[error > 0])), DECADES[0], DECADES[-1])
    bins = np.bincount(decades.astype(np.intp) - DECADES[0] + 1, minlength=len(DECADES) + 1)
    bins[0] = error.size - decades.size
    return bins


def _note_worst(
    worst: list[tuple[float, int, float, float]], error: Array, got: Array, wanted: Array, at: int
) -> None:
    threshold = -worst[-1][0] if len(worst) == WORST_SHOWN else 0
    places = np.flatnonzero(error > threshold)
    if places.size > WORST_SHOWN:
        places = places[error[places] >= np.partition(error[places], -WORST_SHOWN)[-WORST_SHOWN]]
    for place in places[np.argsort(-error[places], kind="stable")[:WORST_SHOWN]].tolist():
        worst.append((-error[place], at + place, got[place].item(), wanted[place].item()))
    worst[:] = sorted(worst)[:WORST_SHOWN]


class _Sums:
    def __init__(self, actual: Extent, expected: Extent) -> None:
        self.count = 0
        self._actual, self._expected = actual, expected
        self._scale = max(actual.scale, expected.scale)
        self._totals: defaultdict[str, np.float64] = defaultdict(np.float64)
        self._peaks: defaultdict[str, float] = defaultdict(float)

    def add(self, piece: Piece) -> None:
        a, g = piece.actual / self._actual.scale, piece.expected / self._expected.scale
        error = piece.error / self._scale
        nonzero = piece.magnitude > _SMALLEST_DIVISOR
        relative = np.divide(piece.error, piece.magnitude, out=np.zeros_like(a), where=nonzero)
        softened = piece.error / (piece.magnitude + 1e-7)
        p, q = self._actual.spread(piece.actual), self._expected.spread(piece.expected)
        terms = {"p": p.sum(), "q": q.sum(), "pp": _dot(p, p), "qq": _dot(q, q)}
        p = np.maximum(p / self._actual.width, _KL_FLOOR)
        q = np.maximum(q / self._expected.width, _KL_FLOOR)
        terms |= {
            "aa": _dot(a, a),
            "gg": _dot(g, g),
            "ag": _dot(a, g),
            "error": error.sum(),
            "squared": _dot(error, error),
            "relative": relative.sum(),
            "softened": softened.sum(),
            "mass_p": p.sum(),
            "mass_q": q.sum(),
            "surprise": _dot(p, np.log(p / q)),
        }
        for name, term in terms.items():
            self._totals[name] += term
        peaks = {"error": piece.error, "relative": relative, "softened": softened}
        for name, values in (peaks | {"ulps": piece.ulps}).items():
            self._peaks[name] = float(values.max(initial=self._peaks[name]))
        self.count += a.size

    def metrics(self, *, scalar: bool) -> dict[str, float]:
        """Under the names of the vendor's reports, followed by our own."""
        total, largest, count = self._totals, self._peaks, max(self.count, 1)
        same = largest["error"] == 0
        distance = np.sqrt(total["squared"] / total["gg"]) * (self._scale / self._expected.scale)
        cosine = np.clip(total["ag"] / np.sqrt(total["aa"] * total["gg"]), -1, 1)
        divergence = total["surprise"] / total["mass_p"] + np.log(total["mass_q"] / total["mass_p"])

        def deviation(side: str) -> float:
            return math.sqrt(max(total[side * 2] / count - (total[side] / count) ** 2, 0))

        metrics = {
            "CosineSimilarity": 1 if same or scalar else cosine,
            "MaxAbsoluteError": largest["error"],
            "MeanAbsoluteError": total["error"] / count * self._scale,
            "RootMeanSquareError": np.sqrt(total["squared"] / count) * self._scale,
            "MaxRelativeError": largest["relative"],
            "MeanRelativeError": total["relative"] / count,
            "AccumulatedRelativeError": total["relative"],
            "RelativeEuclideanDistance": 0 if same else distance,
            "KullbackLeiblerDivergence": 0 if same else max(float(divergence), 0),
            "StandardDeviation": deviation("p") * self._actual.scale,
            "ExpectedStandardDeviation": deviation("q") * self._expected.scale,
            "MaxUlpError": largest["ulps"],
            "MERE": total["softened"] / count,
            "MARE": largest["softened"],
        }
        return {name: float(value) for name, value in metrics.items()}


def _dot(left: Array, right: Array) -> np.float64:
    return np.float64(np.einsum("i,i", left, right))  # BLAS would wake its threads for every piece
