"""Finds LayerNorm and RmsNorm where an exporter has spelled them out.

Only in float32: a 16-bit chain rounds and overflows at each step, which is what users come to see.
"""

from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array, float32
from gelite.core.rules import Ints
from gelite.core.sizes import is_symbolic
from gelite.graph.compile.program import Value
from gelite.graph.passes.chains import constant_term, kept_axes, other_input
from gelite.graph.passes.patterns import Pattern, call, variables
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule
from gelite.graph.passes.views import ints, step_of, transposed
from gelite.ops.matmul.products import permuted

X, EPSILON, GAMMA, BETA = variables("x epsilon gamma beta")


def _squared(x: Pattern) -> Pattern:
    return call("Square", x) | x * x | x**2


_MEAN = call("ReduceMean", X).named("mean")
_CENTRED_SQUARES = _squared(X - _MEAN) | call("SquaredDifference", X, _MEAN)


def _shifted_mean(squares: Pattern) -> Pattern:
    variance = call("ReduceMean", squares).named("variance").unshared()
    return (variance + EPSILON | call("Adds", variance)).named("shifted").unshared()


def _root(squares: Pattern) -> Pattern:
    return call("Sqrt", _shifted_mean(squares)).unshared()


def _inverse_root(squares: Pattern) -> Pattern:
    shifted, root = _shifted_mean(squares), _root(squares)
    return call("Rsqrt", shifted) | shifted**-0.5 | call("Reciprocal", root) | 1 / root


def _normalised(x: Pattern, squares: Pattern) -> Pattern:
    return x / _root(squares) | x * _inverse_root(squares).unshared()


# `x - mean` may be one step that is read twice, or two.
SPELLED_LAYER_NORM = _normalised(X - _MEAN, _CENTRED_SQUARES)
SPELLED_RMS_NORM = _normalised(X, _squared(X))


@rule(SPELLED_LAYER_NORM | SPELLED_RMS_NORM)
def norm(site: Site, x: Value, mean: Value | None, variance: Value, shifted: Value) -> Replacement:
    found = _Norm.of(x, mean, variance, shifted)
    end, gamma, beta = _affine(site.step.output, found)
    return Replacement(end, _fused(site, found, end, gamma, beta))


_FACTOR = (_inverse_root(_CENTRED_SQUARES) * GAMMA | _inverse_root(_CENTRED_SQUARES)).named(
    "factor"
)
(_SAME_FACTOR,) = variables("factor")


@rule((X * _FACTOR).unshared() + (BETA - (_MEAN * _SAME_FACTOR).unshared()))
def norm_as_batch_norm(
    site: Site,
    x: Value,
    mean: Value,
    variance: Value,
    shifted: Value,
    gamma: Value | None,
    beta: Value,
) -> Value:
    """The way in which TensorFlow writes a LayerNorm."""
    found = _Norm.of(x, mean, variance, shifted)
    parameters = filter(None, (gamma, beta))
    require(all(_is_parameter(each, found) for each in parameters), "gamma or beta does not fit")
    return _fused(site, found, site.step.output, gamma, beta)


recognise_norms = Pass(norm, norm_as_batch_norm)


class _Norm(NamedTuple):
    """`x`, less its mean if it is `centred`, over the root of its mean square plus `epsilon`."""

    x: Value
    centred: bool
    axes: Ints
    epsilon: float

    @staticmethod
    def of(x: Value, mean: Value | None, variance: Value, shifted: Value) -> "_Norm":
        require(x.spec.dtype == float32, "it is not in float32")
        require(x.spec.size, "the tensor is empty")
        axes = require(kept_axes(step_of(variance)), "the mean drops its axes")
        require(not mean or kept_axes(step_of(mean)) == axes, "the means are over other axes")
        epsilon = constant_term(step_of(shifted), variance)
        require(epsilon is not None and epsilon >= 0, "epsilon is not one number of 0 or more")
        return _Norm(x, bool(mean), axes, epsilon or 0.0)


def _is_parameter(value: Value, norm: _Norm) -> bool:
    """Whether it is a constant that varies along all the normalised axes, and only those."""
    shape, rank = value.spec.shape, norm.x.spec.rank
    if value.constant is None or value.spec.dtype != float32 or len(shape) > rank:
        return False
    wanted = tuple(dim if axis in norm.axes else 1 for axis, dim in enumerate(norm.x.spec.shape))
    return (1,) * (rank - len(shape)) + shape == wanted


def _affine(y: Value, norm: _Norm) -> tuple[Value, Value | None, Value | None]:
    """The end of the chain that begins at `y`, and its gamma and beta."""
    parameters: list[Value | None] = [None, None]
    for index, label in enumerate(("Mul", "Add") if norm.centred else ("Mul",)):
        step = y.only_consumer(label)
        if step and _is_parameter(other_input(step, y), norm):
            parameters[index], y = other_input(step, y), step.output
    return y, parameters[0], parameters[1]


def _fused(site: Site, norm: _Norm, end: Value, gamma: Value | None, beta: Value | None) -> Value:
    x, rank, program = norm.x, norm.x.spec.rank, site.program
    require(end.spec == x.spec, "a constant changes the shape or the dtype")
    shape = permuted(x.spec.shape, norm.axes)
    order = (*(axis for axis in range(rank) if axis not in norm.axes), *norm.axes)
    if order != tuple(range(rank)):
        # Only channels are worth a transpose, which often cancels another.
        require(norm.axes == (1,), "the axes are neither the last ones nor the channels")
        x = transposed(site, x, order)
    gamma, beta = (
        each
        and program.derive(
            ("parameter", rank, norm.axes), [each], lambda a: a.reshape(_own_shape(a, norm))
        )
        for each in (gamma, beta)
    )
    if norm.centred:
        y = site.add("LayerNormV4", x, ints(site, shape), gamma, beta, epsilon=norm.epsilon)
    else:
        require(gamma or not any(map(is_symbolic, shape)), "there is no gamma, and its size varies")
        gamma = gamma or program.constant(np.ones(shape, float32))
        y = site.add("RmsNorm", x, gamma, epsilon=norm.epsilon)
    return y if x is norm.x else transposed(site, y, tuple(map(order.index, range(rank))))


def _own_shape(parameter: Array, norm: _Norm) -> Ints:
    return permuted((1,) * (norm.x.spec.rank - parameter.ndim) + parameter.shape, norm.axes)
