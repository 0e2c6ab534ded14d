"""Finds LayerNorm and RmsNorm where an exporter has spelled them out.

Only in float32: a 16-bit chain rounds and overflows at each step, which is what users come to see.
"""

from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array, float32
from gelite.core.rules import Ints, normalize_axes
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.chains import constant_term, divides, other_input, scalar_of
from gelite.graph.passes.views import ints, transposed
from gelite.ops.matmul.products import permuted


class _Norm(NamedTuple):
    """`x`, less `mean` if there is one, over the root of its mean square plus `epsilon`."""

    x: Value
    mean: Value | None
    axes: Ints
    epsilon: float


def recognise_norms(program: Program) -> None:
    for step in program.steps("ReduceMean"):
        axes, squares = _mean_axes(step), step.input("x")
        if not axes or squares.spec.dtype != float32 or not squares.spec.size:
            continue
        shifted = step.output.only_consumer("Add", "Adds")
        epsilon = constant_term(shifted, step.output) if shifted else None
        if (
            shifted
            and epsilon is not None
            and epsilon >= 0
            and (found := _deviation(squares, axes))
        ):
            _replace_uses(program, _Norm(*found, axes, epsilon), shifted.output)


def _mean_axes(step: Step) -> Ints:
    if not step.attrs["keep_dims"] or not step.input("axes").spec.size:
        return ()
    return normalize_axes(step.input("axes").spec.ints(), step.output.spec.rank)


def _deviation(squares: Value, axes: Ints) -> tuple[Value, Value | None] | None:
    """`x`, and the mean that is taken from it before it is squared."""

    def is_centred(step: Step) -> bool:
        x, mean = step.by_port
        source = mean.producer("ReduceMean")
        return bool(source and source.input("x") is x and _mean_axes(source) == axes)

    step = squares.producer("Square", "Mul", "Pow", "SquaredDifference")
    if not step:
        return None
    if step.matches(["SquaredDifference"]):
        return step.by_port if is_centred(step) else None
    base, *other = step.by_port
    if other and (
        scalar_of(other[0], base) != 2 if step.matches(["Pow"]) else other[0] is not base
    ):
        return None
    difference = base.producer("Sub")
    return difference.by_port if difference and is_centred(difference) else (base, None)


def _replace_uses(program: Program, norm: _Norm, variance: Value) -> None:
    root = variance.only_consumer("Sqrt")
    step = (root.output if root else variance).only_consumer()
    if not step or not step.outputs:
        return
    if root and divides(step, root.output) and _is_deviation(step.inputs[0], norm):
        _replace(program, norm, step, *_affine(step.output, norm))
        return
    if root:
        inverts = step.matches(["Reciprocal"]) or (
            divides(step, root.output) and scalar_of(step.by_port[0], variance) == 1
        )
    else:
        is_power = step.matches(["Pow"]) and scalar_of(step.by_port[1], variance) == -0.5
        inverts = is_power or step.matches(["Rsqrt"])
    product = step.output.only_consumer("Mul") if inverts else None
    if product and _is_deviation(other_input(product, step.output), norm):
        _replace(program, norm, product, *_affine(product.output, norm))
    elif product and _is_parameter(gamma := other_input(product, step.output), norm):
        _replace_as_batch_norm(program, norm, product.output, gamma)
    elif inverts:
        _replace_as_batch_norm(program, norm, step.output, None)


def _is_deviation(value: Value | None, norm: _Norm) -> bool:
    if value is None or norm.mean is None:
        return value is norm.x
    difference = value.producer("Sub")
    return bool(difference and difference.inputs == [norm.x, norm.mean])


def _is_parameter(value: Value, norm: _Norm) -> bool:
    """Whether it is a constant that varies along all the normalised axes, and only those."""
    shape, rank = value.spec.shape, norm.x.spec.rank
    if value.constant is None or value.spec.dtype != float32 or len(shape) > rank:
        return False
    wanted = tuple(dim if axis in norm.axes else 1 for axis, dim in enumerate(norm.x.spec.shape))
    return (1,) * (rank - len(shape)) + shape == wanted


def _affine(y: Value, norm: _Norm) -> tuple[Value, Value | None, Value | None]:
    """The end of the chain, its gamma and its beta."""
    parameters: list[Value | None] = [None, None]
    for index, label in enumerate(("Mul", "Add") if norm.mean else ("Mul",)):
        step = y.only_consumer(label)
        if step and _is_parameter(other_input(step, y), norm):
            parameters[index], y = other_input(step, y), step.output
    return y, parameters[0], parameters[1]


def _replace_as_batch_norm(
    program: Program, norm: _Norm, factor: Value, gamma: Value | None
) -> None:
    """TensorFlow writes `x * factor + (beta - mean * factor)`."""
    products = {
        other_input(step, factor): step.output
        for step in factor.consumers
        if step and step.matches(["Mul"])
    }
    if norm.mean is None or products.keys() != {norm.x, norm.mean}:
        return
    shift, total = products[norm.mean].only_consumer("Sub"), products[norm.x].only_consumer("Add")
    if not (shift and total) or other_input(total, products[norm.x]) is not shift.output:
        return
    if _is_parameter(beta := shift.by_port[0], norm):
        _replace(program, norm, total, total.output, gamma, beta)


def _replace(
    program: Program, norm: _Norm, like: Step, end: Value, gamma: Value | None, beta: Value | None
) -> None:
    x, rank = norm.x, norm.x.spec.rank
    if end.spec != x.spec:
        return
    shape = permuted(x.spec.shape, norm.axes)
    order = (*(axis for axis in range(rank) if axis not in norm.axes), *norm.axes)
    if order != tuple(range(rank)):
        if norm.axes != (1,):  # only channels are worth a transpose, which often cancels another
            return
        x = transposed(program, x, order, like)
    gamma, beta = (
        each
        and program.derive(
            ("parameter", rank, norm.axes), [each], lambda a: a.reshape(_own_shape(a, norm))
        )
        for each in (gamma, beta)
    )
    attrs = {"epsilon": norm.epsilon}
    if norm.mean:
        y = program.add("LayerNormV4", [x, ints(program, shape), gamma, beta], attrs, like=like)
    elif gamma or all(type(dim) is int for dim in shape):
        gamma = gamma or program.constant(np.ones(shape, float32))
        y = program.add("RmsNorm", [x, gamma], attrs, like=like)
    else:
        return
    back = tuple(map(order.index, range(rank)))
    program.replace(end, y.output if x is norm.x else transposed(program, y.output, back, like))


def _own_shape(parameter: Array, norm: _Norm) -> Ints:
    return permuted((1,) * (norm.x.spec.rank - parameter.ndim) + parameter.shape, norm.axes)
