"""Sums, means and extremes over axes, and running sums. Integers wrap around on overflow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import BASIC, NUMBERS, REALS, Array, DTypes, bool_, is_integer
from gelite.core.rules import Ints, normalize_axes, normalize_axis, require_one_element
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.declaration import COMPLEX_ORDER
from gelite.ops.operands import as_input, constant_form, index_input, int_list, unknown_dims

_Y = Output("y", like="x")
_KEEP_DIMS = Attr("keep_dims", Kind.BOOL, False)
_TRUTHS = (bool_, *REALS)
_NOOP = "noop_with_empty_axes"


def named_axes(axes: Ints, rank: int, name: str = "axes") -> Ints:
    """`axes` counted from 0, where none means all. A scalar accepts 0 and -1."""
    return (normalize_axes(axes, rank or 1, name) or tuple(range(rank)))[:rank]


def reduced_axes(axes: TensorSpec, rank: int, noop_with_empty_axes: bool) -> Ints:
    """`named_axes` of an input."""
    listed = int_list("axes", axes)
    return () if noop_with_empty_axes and not listed else named_axes(listed, rank)


def reduced(x: TensorSpec, gone: Ints, keep_dims: bool) -> TensorSpec:
    dims = enumerate(x.shape)
    return x.with_shape(1 if i in gone else dim for i, dim in dims if keep_dims or i not in gone)


def reduce_infer(
    x: TensorSpec, axes: TensorSpec, *, keep_dims: bool, noop_with_empty_axes: bool
) -> TensorSpec:
    if axes.value is None and keep_dims:
        return x.with_shape(unknown_dims(x.rank))
    return reduced(x, reduced_axes(axes, x.rank, noop_with_empty_axes), keep_dims)


def _truth_infer(x: TensorSpec, axes: TensorSpec, **attrs: bool) -> TensorSpec:
    return reduce_infer(x, axes, **attrs).with_dtype(bool_)


def _reduction(
    name: str, doc: str, formula: Callable[..., Any], dtypes: DTypes, *d_attrs: Attr
) -> None:
    """Declare `name` and its D form. `formula` takes an array, a tuple of axes and `keepdims`."""

    def reference(x: Array, axes: Array, *, keep_dims: bool, noop_with_empty_axes: bool) -> Any:
        gone = reduced_axes(TensorSpec.of(axes, keep_value=True), x.ndim, noop_with_empty_axes)
        return formula(x, gone, keepdims=keep_dims)

    def translate(x: TensorSpec, *, axes: Ints, **attrs: bool) -> Any:
        return [x, as_input("axes", axes)], {_NOOP: False, **attrs}

    reference.__doc__ = (
        f"{doc}\n\nWith `keep_dims`, the reduced axes stay, with size 1. Empty `axes` leave `x` "
        f"as it is, or\nwithout `{_NOOP}` mean every axis."
    )
    translate.__doc__ = f"{name}, with `axes` given by attribute. By default, `[]` is every axis."
    x, y = Input("x", dtypes), Output("y", (bool_,)) if dtypes is _TRUTHS else _Y
    operator(
        name,
        inputs=[x, index_input("axes")],
        outputs=[y],
        attrs=[_KEEP_DIMS, Attr(_NOOP, Kind.BOOL, True)],
        infer=_truth_infer if dtypes is _TRUTHS else reduce_infer,
        choices=[COMPLEX_ORDER] * (formula in (_max, _min)),
        grade=Grade.PEER,
    )(reference)
    attrs = [Attr("axes", Kind.INTS), _KEEP_DIMS, *d_attrs]
    variant(f"{name}D", of=name, inputs=[x], attrs=attrs)(translate)


def _mean(x: Array, axes: Ints, *, keepdims: bool) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    if not is_integer(x.dtype):
        return x.sum(axes, keepdims=keepdims) / count
    # Quotients and remainders are summed apart, as the plain sum could wrap around.
    parts = np.divmod(x.astype(f"{x.dtype.kind}8"), max(count, 1))
    quotient, remainder = (part.sum(axes, keepdims=keepdims) for part in parts)
    carried, left = np.divmod(remainder, max(count, 1))
    floor = quotient + carried
    return floor + ((floor < 0) & (left > 0))


def _max(x: Array, axes: Ints, *, keepdims: bool) -> Any:
    lowest = np.iinfo(x.dtype).min if is_integer(x.dtype) else -np.inf
    return x.max(axes, keepdims=keepdims, initial=lowest)


def _min(x: Array, axes: Ints, *, keepdims: bool) -> Any:
    highest = np.iinfo(x.dtype).max if is_integer(x.dtype) else np.inf
    return x.min(axes, keepdims=keepdims, initial=highest)


_reduction("ReduceSum", "The sum of `x` over `axes`.", np.sum, BASIC)
_reduction("ReduceProd", "The product of `x` over `axes`.", np.prod, BASIC)
_reduction(
    "ReduceMean",
    "The mean of `x` over `axes`: NaN for no floats, and rounded towards zero for integers.",
    _mean,
    NUMBERS,
    Attr(_NOOP, Kind.BOOL, False),
)
_reduction(
    "ReduceMax",
    "The maximum of `x` over `axes`: NaN if there is one, and the lowest value for no elements.",
    _max,
    NUMBERS,
)
_reduction(
    "ReduceMin",
    "The minimum of `x` over `axes`: NaN if there is one, and the highest value for no elements.",
    _min,
    NUMBERS,
)
_reduction("ReduceAll", "Whether all of `x` is true over `axes`.", np.all, _TRUTHS)
_reduction("ReduceAny", "Whether any of `x` is true over `axes`.", np.any, _TRUTHS)


def _scan_infer(x: TensorSpec, axis: TensorSpec, **_: bool) -> TensorSpec:
    require_one_element("axis", axis)
    if axis.value is not None:
        normalize_axis(axis.ints()[0], x.rank)
    return x.with_shape(x.shape)


def _scanned(ufunc: np.ufunc, x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
    y = np.full(x.shape, ufunc.identity, x.dtype)
    terms, totals = (np.moveaxis(each, axis.item(), 0)[:: -1 if reverse else 1] for each in (x, y))
    if exclusive:
        terms, totals = terms[:-1], totals[1:]
    ufunc.accumulate(terms, 0, x.dtype, totals)
    return y


_SCAN: dict[str, Any] = {
    "inputs": [Input("x", NUMBERS), index_input("axis")],
    "outputs": [_Y],
    "attrs": [Attr("exclusive", Kind.BOOL, False), Attr("reverse", Kind.BOOL, False)],
    "infer": _scan_infer,
}


@operator("Cumsum", **_SCAN, grade=Grade.PEER)
def cumsum(x: Array, axis: Array, **attrs: bool) -> Array:
    """Running sums along `axis`, from its end if `reverse`, without the element if `exclusive`.

    >>> ops.Cumsum([1, 2, 3], 0, exclusive=True, reverse=True)
    array([5, 3, 0], dtype=int32)
    """
    return _scanned(np.add, x, axis, **attrs)


constant_form("CumsumD", Attr("axis", Kind.INT), of="Cumsum")


@operator("Cumprod", **_SCAN, grade=Grade.PEER)
def cumprod(x: Array, axis: Array, **attrs: bool) -> Array:
    """Running products, with the arguments of Cumsum. With `exclusive`, the first is 1."""
    return _scanned(np.multiply, x, axis, **attrs)
