"""Padding."""

from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import NUMBERS, STORED, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, dims_agree, require_one_element
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.elementwise.cast import cast
from gelite.ops.image.resampling import InterpolationMatrix
from gelite.ops.operands import as_input, constant_form, index_input, unknown_dims

_X = Input("x", STORED)
_PADDINGS = Attr("paddings", Kind.INT_ROWS)
_MODE = Attr("mode", Kind.STRING, "constant", one_of("constant", "reflect", "symmetric", "edge"))
_CONTIGUOUS = Attr("paddings_contiguous", Kind.BOOL, True)


def pad_pairs(paddings: Ints, contiguous: bool) -> list[tuple[int, int]]:
    rank = len(paddings) // 2
    halves = (paddings[::2], paddings[1::2]) if contiguous else (paddings[:rank], paddings[rank:])
    return list(zip(*halves, strict=True))


def _padded(dim: int, pair: tuple[int, int], mode: str) -> int:
    if dim == UNKNOWN:
        return UNKNOWN
    if dim + sum(min(amount, 0) for amount in pair) < 0:
        raise ArgumentError(f"paddings must crop at most the {dim} elements of an axis, got {pair}")
    widest = {"reflect": max(dim - 1, 0), "symmetric": dim, "edge": None if dim else 0}.get(mode)
    if widest is not None and max(pair) > widest:
        raise ArgumentError(
            f"paddings must be at most {widest} in mode {mode!r} on an axis of {dim}, got {pair}"
        )
    return dim + sum(pair)


def _require_pairs(paddings: TensorSpec, rank: int) -> None:
    if not dims_agree(paddings.size, 2 * rank):
        raise ArgumentError(
            f"paddings must have two entries for each of {rank} axes, got shape {paddings.shape}"
        )


def _pad_infer(
    x: TensorSpec,
    paddings: TensorSpec,
    constant_values: TensorSpec | None,
    *,
    mode: str,
    paddings_contiguous: bool,
) -> TensorSpec:
    if constant_values:
        require_one_element("constant_values", constant_values)
    _require_pairs(paddings, x.rank)
    if paddings.value is None:
        return x.with_shape(unknown_dims(x.rank))
    pairs = pad_pairs(paddings.ints(), paddings_contiguous)
    return x.with_shape([_padded(*each, mode) for each in zip(x.shape, pairs, strict=True)])


@operator(
    "PadV3",
    inputs=[
        _X,
        index_input("paddings"),
        Input("constant_values", like="x", also=STORED, optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[_MODE, _CONTIGUOUS],
    infer=_pad_infer,
    widen=False,
    grade=Grade.PEER,
)
def pad(
    x: Array,
    paddings: Array,
    constant_values: Array | None,
    *,
    mode: str,
    paddings_contiguous: bool,
) -> Array:
    """`x` with a border of `constant_values` (by default 0), of its mirror image, or of its edge.

    `paddings` holds the amounts before and after axis 0, then axis 1, and so on; without
    `paddings_contiguous`, all those before and then all those after. A negative amount crops.
    The mode "symmetric" repeats the edge in the mirror image, and "reflect" does not.
    A constant of another dtype is converted as by Cast.

    >>> ops.PadV3([1, 2, 3], [2, -1], mode="reflect")
    array([3, 2, 1, 2], dtype=int32)
    """
    if x.ndim == 0:
        return x
    pairs = pad_pairs(tuple(paddings.ravel().tolist()), paddings_contiguous)
    options: dict[str, Any] = {"mode": mode}
    if mode == "constant":
        filler = np.zeros((), x.dtype) if constant_values is None else constant_values.reshape(())
        options["constant_values"] = cast(filler, dst_type=x.dtype, truncate=False)
    grown: Array = np.pad(x, np.maximum(pairs, 0), **options)
    return grown[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]


@variant(
    "PadV3D",
    of="PadV3",
    inputs=[_X],
    attrs=[_PADDINGS, Attr("constant_values", Kind.INT, 0), _MODE, _CONTIGUOUS],
)
def _pad_v3_d(x: TensorSpec, *, paddings: Any, constant_values: int, **attrs: Any) -> Any:
    """PadV3, with `paddings` and `constant_values` given by attribute."""
    with np.errstate(over="ignore"):
        value = as_input("constant_values", constant_values).astype(x.dtype)
    return [x, as_input("paddings", paddings), value], attrs


@variant("Pad", of="PadV3", inputs=[_X, index_input("paddings")], grade=Grade.CONFIRMED)
def _pad_v1(x: TensorSpec, paddings: TensorSpec) -> Any:
    """`x` with a border of zeros: `paddings[i]` holds the amounts before and after axis `i`."""
    return [x, paddings], {}


constant_form("PadD", _PADDINGS, of="Pad")


@variant(
    "MirrorPad",
    of="PadV3",
    inputs=[_X, index_input("paddings")],
    attrs=[Attr("mode", Kind.STRING, check=one_of("REFLECT", "SYMMETRIC"))],
)
def _mirror_pad(x: TensorSpec, paddings: TensorSpec, *, mode: str) -> Any:
    """`x` with a border of its mirror image, which repeats the edge only in the mode SYMMETRIC.

    `paddings[i]` holds the amounts before and after axis `i`.
    """
    return [x, paddings], {"mode": mode.lower()}


@opaque
def pad_sources(size: int, pair: tuple[int, int], mode: str) -> Array:
    """For each place along a padded axis, the element that it copies, or -1 for the constant."""
    if mode == "constant":
        places = np.arange(-pair[0], size + pair[1])
        return np.where((places < 0) | (places >= size), -1, places)
    grown: Array = np.pad(np.arange(size), np.maximum(pair, 0), mode)  # type: ignore[call-overload]
    return grown[max(-pair[0], 0) :][: size + sum(pair)]


def _pad_gradient_infer(
    x: TensorSpec, paddings: TensorSpec, *, mode: str, paddings_contiguous: bool
) -> TensorSpec:
    _require_pairs(paddings, x.rank)
    if paddings.value is None:
        return x.with_shape(unknown_dims(x.rank))
    shape = []
    for dim, pair in zip(x.shape, pad_pairs(paddings.ints(), paddings_contiguous), strict=True):
        if dim != UNKNOWN and dim < sum(pair):
            raise ArgumentError(f"paddings must add up to at most the size {dim}, got {pair}")
        shape.append(UNKNOWN if dim == UNKNOWN else dim - sum(pair))
        _padded(shape[-1], pair, mode)
    return x.with_shape(shape)


def unpaddings(
    shape: Shape, pairs: list[tuple[int, int]], mode: str
) -> dict[int, InterpolationMatrix]:
    """For each padded axis of PadV3Grad's input, the sums that take the padding back."""
    return {
        axis: InterpolationMatrix.copying(
            dim - sum(pair), pad_sources(dim - sum(pair), pair, mode)
        ).transposed()
        for axis, (dim, pair) in enumerate(zip(shape, pairs, strict=True))
        if any(pair)
    }


@operator(
    "PadV3Grad",
    inputs=[Input("x", NUMBERS), index_input("paddings")],
    outputs=[Output("y", like="x")],
    attrs=[replace(_MODE, default="reflect"), _CONTIGUOUS],
    infer=_pad_gradient_infer,
    grade=Grade.PEER,
)
def pad_gradient(x: Array, paddings: Array, *, mode: str, paddings_contiguous: bool) -> Array:
    """The gradient of PadV3's input, from the gradient `x` of its output.

    >>> ops.PadV3Grad([1, 10, 20, 30], [1, 0])
    array([10, 21, 30], dtype=int32)
    """
    pairs = pad_pairs(tuple(paddings.ravel().tolist()), paddings_contiguous)
    for axis, matrix in unpaddings(x.shape, pairs, mode).items():
        x = matrix.applied(x, axis)
    return x
