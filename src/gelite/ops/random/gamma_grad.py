"""The derivative of a gamma sample `x` with respect to its `alpha`, at a fixed quantile.

Note: three expansions
----------------------
Below the mean, differentiating the power series of the incomplete gamma function gives

    y = sum over n of  x**(n+1) / (alpha (alpha+1) ... (alpha+n)) * (digamma(alpha+n+1) - log(x)).

Above it, Legendre's continued fraction is differentiated instead, and summed as the differences of
its convergents (Steed's method), which neither overflow nor cancel.

Both take about sqrt(alpha) terms near the mean. There, with `t = log(x / alpha)`, conservation of
probability says that `g = y * alpha / x` solves

    g'(t) / alpha + (1 - exp(t)) g = -(t + log(alpha) - digamma(alpha)),

and matching powers of `1 / alpha` and of `t` gives an asymptotic expansion of fixed cost.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyval

from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, float32, float64
from gelite.core.rules import broadcast_shape

# The asymptotic expansion serves from this alpha on, where x is within a factor e of it.
LARGE_ALPHA = 20.0

# (log(z) - digamma(z) - 1/(2z)) * z**2 as a series in 1/z**2, good from z = DIGAMMA_FROM.
DIGAMMA_FROM = 10
DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12, -3617 / 8160)

_ORDERS, _DEGREES = 12, 22
_TOLERANCE = 2.0**-54


@cache
def asymptotic_coefficients() -> Array:
    """Entry (k, n) multiplies `t**n / alpha**k` in `g`."""
    length = _DEGREES + 2 * _ORDERS
    first = [Fraction(1)]  # t / (exp(t) - 1)
    for n in range(1, length):
        first.append(-sum((first[j] / math.factorial(n - j + 1) for j in range(n)), Fraction()))
    rows = [np.array(first, float64)]
    for _ in range(1, _ORDERS):
        # The next row is (g'(t) - g'(0)) / (exp(t) - 1), for the row g before it.
        slope = (rows[-1] * np.arange(len(rows[-1])))[2:]
        rows.append(np.convolve(slope, rows[0])[: len(slope)])
    return np.array([row[:_DEGREES] for row in rows])


def _log_less_digamma(alpha: Array, x: Array) -> Array:
    """`log(x) - digamma(alpha + 1)`. The shorter the shift, the less cancels."""
    shift = np.maximum(np.ceil(DIGAMMA_FROM - alpha), 1)
    z = alpha + shift
    inverse = 1 / z
    rest = inverse * (0.5 + inverse * polyval(inverse * inverse, DIGAMMA_SERIES))
    for step in range(DIGAMMA_FROM - 1, 0, -1):
        rest += (step < shift) / (alpha + step)
    difference: Array = np.log(np.maximum(x / z, math.ulp(0))) + rest
    return difference


def _by_series(alpha: Array, x: Array) -> Array:
    term, weight = x / alpha, -_log_less_digamma(alpha, x)
    y: Array = term * weight
    n = 0
    while (term * (np.abs(weight) + 1) > _TOLERANCE * np.abs(y)).any():
        n += 1
        inverse = 1 / (alpha + n)
        term, weight = term * (x * inverse), weight + inverse
        y += term * weight
    return y


def _by_fraction(alpha: Array, x: Array) -> Array:
    # A name that ends in `_slope` is the derivative of its namesake with respect to alpha.
    inverse = 1 / (x - alpha + 1)
    inverse_slope, step = inverse * inverse, x * inverse
    term = step * (inverse + (_log_less_digamma(alpha, x) + 1 / alpha))
    y: Array = term.copy()
    n = 0
    while (np.abs(term) + np.abs(step) > _TOLERANCE * np.abs(y)).any():
        n += 1
        carried = n * ((n - alpha) * inverse)
        carried_slope = n * ((n - alpha) * inverse_slope - inverse)
        inverse = 1 / (x - alpha + (2 * n + 1) - carried)
        inverse_slope = inverse * inverse * (1 + carried_slope)
        ratio, ratio_slope = carried * inverse, carried_slope * inverse + carried * inverse_slope
        term, step = term * ratio + step * ratio_slope, step * ratio
        y += term
    return y


def _by_asymptotics(alpha: Array, x: Array) -> Array:
    by_order = polyval(np.log(x / alpha), asymptotic_coefficients().T)
    y: Array = x / alpha * polyval(1 / alpha, by_order, tensor=False)
    return y


@operator(
    "RandomGammaGrad",
    inputs=[
        Input("alpha", (float32, float64), domain=POSITIVE),
        Input("sample", like="alpha", domain=POSITIVE),
    ],
    outputs=[Output("y", like="alpha")],
    infer=lambda alpha, sample: alpha.with_shape(broadcast_shape(alpha=alpha, sample=sample)),
    grade=Grade.PEER,
    choices=[
        "The result is the true derivative for every `alpha`. TensorFlow cuts its series short, "
        "which is visible from about `alpha` = 1000, and returns 0 where the density underflows.",
        "An infinite `sample` gives inf, an infinite `alpha` gives 0, and both give NaN.",
    ],
)
def random_gamma_grad(alpha: Array, sample: Array) -> Array:
    """How a sample of RandomGamma moves with `alpha`: `-(dF/dalpha) / (dF/dsample)`.

    `F` is the distribution function of Gamma(`alpha`, 1), and the inputs broadcast. A sample of 0
    gives 0; otherwise a negative sample, an `alpha` of 0 or less, or a NaN gives NaN.

    >>> ops.RandomGammaGrad([1.0, 1e5], [1.0, 1e5]).round(4)
    array([1.1736, 1.    ], dtype=float32)
    """
    alpha, x = np.broadcast_arrays(alpha, sample)
    valid = (alpha > 0) & (x > 0)
    finite = valid & (alpha < np.inf) & (x < np.inf)
    central = finite & (alpha >= LARGE_ALPHA) & (x > alpha / math.e) & (x / math.e < alpha)
    above = finite & ~central & (x > 1) & (x > alpha)
    y = np.where(x == 0, 0, np.where(valid, x / alpha, np.nan))
    for method, where in (
        (_by_asymptotics, central),
        (_by_fraction, above),
        (_by_series, finite & ~central & ~above),
    ):
        # Where 1 / alpha overflows, terms of both signs do, but the derivative is positive.
        y[where] = np.nan_to_num(
            method(alpha[where], x[where]), nan=np.inf, posinf=np.inf, neginf=np.inf
        )
    return y
