"""Gamma-distributed values, by the method of Marsaglia and Tsang."""

import numpy as np

from gelite.core.declaration.domains import POSITIVE, output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, float16, float32, float64
from gelite.ops.operands import index_input
from gelite.ops.random.parameters import Buffer, Readers, sample_each, samples_spec
from gelite.ops.random.philox import normals, uniforms
from gelite.ops.random.stream import SEEDS, Stream

SQUEEZE = 0.0331  # accepts most candidates without a logarithm


def _gammas(alpha: Array, readers: Readers) -> Array:
    normal, uniform = Buffer(readers, normals), Buffer(readers, uniforms)
    y = np.empty_like(alpha)
    exponential = np.flatnonzero(alpha == 1)
    y[exponential] = -np.log1p(-uniform.take(exponential))

    d = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
    c = 1 / 3 / np.sqrt(d)
    pending = alpha != 1
    while (trying := np.flatnonzero(pending)).size:
        x = normal.take(trying)
        v = 1 + c[trying] * x
        trying, x, v = (each[~(v <= 0)] for each in (trying, x, v))
        u, v, square = uniform.take(trying), v * v * v, x * x
        accepted = (u < 1 - SQUEEZE * square * square) | (
            np.log(u) < 0.5 * square + d[trying] * (1 - v + np.log(v))
        )
        y[trying] = d[trying] * v
        pending[trying[accepted]] = False

    small = np.flatnonzero(alpha < 1)
    y[small] *= uniform.take(small) ** (1 / alpha[small])
    return y


@operator(
    "RandomGamma",
    inputs=[
        index_input("shape", domain=output_dims("alpha")),
        Input("alpha", (float32, float16, float64), domain=POSITIVE),
    ],
    outputs=[Output("y", like="alpha")],
    attrs=SEEDS,
    infer=lambda shape, alpha, **seeds: samples_spec(shape, alpha, alpha.dtype),
    widen=False,
    new_state=Stream,
    grade=Grade.PEER,
)
def random_gamma(shape: Array, alpha: Array, *, state: Stream, **seeds: int) -> Array:
    """TensorFlow's samples of Gamma(`alpha`, 1), with the shape `shape + alpha.shape`.

    `alpha` is not checked: 0 gives 0, inf gives inf, NaN gives NaN, and a negative one gives NaN
    or a meaningless number. The rejection test is in float64, so it can differ between backends
    for about one value in 10^15.

    >>> ops.RandomGamma([1], [0.5, 1, 3], seed=1, seed2=2)
    array([[0.01443956, 1.1293961 , 2.8400176 ]], dtype=float32)
    """
    return sample_each(_gammas, shape, alpha, state)
