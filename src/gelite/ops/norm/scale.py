"""Caffe's Scale layer, in its two signatures."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis, require_one_element, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.norm.batch_norm import BLENDING, BLENDING_CHOICE

_AXIS = Attr("axis", Kind.INT, 1)


def scaled_axes(rank: int, axis: int, count: int) -> tuple[int, int]:
    """The first axis that the factors span, and the one after their last."""
    first = normalize_axis(axis, rank)
    return first, rank if count == -1 else first + count


def _require_lined_up(
    x: TensorSpec, axis: int, count: int, count_name: str, **parameters: TensorSpec | None
) -> None:
    first, end = scaled_axes(x.rank, axis, count)
    if end > x.rank:
        raise ArgumentError(
            f"{count_name} must be at most {x.rank - first} for axis {axis} of shape {x.shape}, "
            f"got {count}"
        )
    for name, spec in parameters.items():
        if spec and count == 0:
            require_one_element(name, spec)
        elif spec:
            require_shape(name, spec, x.shape[first:end], f"axes {first} to {end - 1} of x")


def _scale_infer(
    x: TensorSpec,
    w: TensorSpec | None,
    b: TensorSpec | None,
    *,
    bias_term: bool,
    axis: int,
    num_axis: int,
    **_: float,
) -> TensorSpec:
    if bias_term and b is None:
        raise ArgumentError("b is required when bias_term is true")
    if b and not bias_term:
        raise ArgumentError(f"b must be absent when bias_term is false, got shape {b.shape}")
    _require_lined_up(x, axis, num_axis, "num_axis", w=w, b=b)
    return x.with_shape(x.shape)


@operator(
    "Scale",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("w", like="x", optional=True),
        Input("b", like="x", optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("bias_term", Kind.BOOL, False),
        _AXIS,
        Attr("num_axis", Kind.INT, 1, at_least(-1)),
        *BLENDING,
    ],
    infer=_scale_infer,
    grade=Grade.DECIDED,
    choices=[
        "The axes follow the rules that the vendor gives for the later Scale.",
        "A missing `w` is 1, and `b` must be given exactly when `bias_term` is true.",
        BLENDING_CHOICE,
    ],
)
def scale(
    x: Array, w: Array | None, b: Array | None, *, axis: int, num_axis: int, alpha: float, **_: Any
) -> Array:
    """`alpha * (x * w + b)`, where `w` and `b` span `num_axis` axes of `x`, from `axis` on.

    With `num_axis=-1` they reach to the last axis, and with 0 they have one element.

    >>> ops.Scale([[1.0, 2.0], [3.0, 4.0]], [10, 100], axis=0)
    array([[ 10.,  20.],
           [300., 400.]], dtype=float32)
    """
    first, end = scaled_axes(x.ndim, axis, num_axis)
    aligned = x.shape[first:end] + (1,) * (x.ndim - end)
    y = x if w is None else x * w.reshape(aligned)
    return alpha * (y if b is None else y + b.reshape(aligned))


@variant(
    "Scale",
    of="Scale",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("scale", like="x"),
        Input("bias", like="x", optional=True),
    ],
    attrs=[
        _AXIS,
        Attr("num_axes", Kind.INT, 1, at_least(-1)),
        Attr("scale_from_blob", Kind.BOOL, True),
    ],
    grade=Grade.CONFIRMED,
    generation=Generation.LATER,
)
def _scale_later(
    x: TensorSpec,
    scale: TensorSpec,
    bias: TensorSpec | None,
    *,
    axis: int,
    num_axes: int,
    scale_from_blob: bool,
) -> Any:
    """Scale as later releases declare it: `x * scale + bias` over `num_axes` axes from `axis`.

    Without `scale_from_blob`, the rank of `scale` takes the place of `num_axes`, and a `scale` of
    one element is a scalar.
    """
    if not scale_from_blob:
        dims = scale.shape + (bias.shape if bias else ())
        num_axes = 0 if set(dims) <= {1, UNKNOWN} else scale.rank
    count_name = "num_axes" if scale_from_blob else "the rank of scale"
    _require_lined_up(x, axis, num_axes, count_name, scale=scale, bias=bias)
    return [x, scale, bias], {"bias_term": bias is not None, "axis": axis, "num_axis": num_axes}
