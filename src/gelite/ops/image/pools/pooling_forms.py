"""Further poolings, and the gradients that go back through a pooling."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Bounds, Domain, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    INDICES,
    Array,
    as_dtype,
    ge_number,
    int32,
    int64,
)
from gelite.core.rules import Ints, require_min_rank, require_rank
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.pools.pooling import TENSORFLOW_WINDOW
from gelite.ops.image.windows import entries, reordered
from gelite.ops.indexing.indices import require_indexable, require_indices
from gelite.ops.operands import index_input
from gelite.ops.parts import as_rows, moved, require_alike, require_dims, reshaped
from gelite.ops.ports import alike, attributes, choice, outputs_like, outputs_of

_X, _Y = Input("x", FLOATS), outputs_like("y", "x")


@variant("AvgPoolGrad", of="AvgPoolV2Grad", attrs=TENSORFLOW_WINDOW)
def _average_gradient(*inputs: TensorSpec, padding: str, **attrs: Any) -> Any:
    """The gradient of AvgPool's input, whose shape is `orig_input_shape`."""
    return inputs, {"padding_mode": padding, **attrs}


def _steps(s: Situation) -> Array:
    return np.array(reordered((1, 1, 2, 2), "NCHW", s.attrs.get("data_format", "NHWC")))


@composed(
    "MaxPoolV2",
    inputs=[_X, index_input("ksize", domain=_steps), index_input("strides", domain=_steps)],
    outputs=_Y,
    attrs=TENSORFLOW_WINDOW[2:],
    widen=False,
    grade=Grade.PEER,
)
def _max_pool(x: Traced, ksize: Traced, strides: Traced, **attrs: str) -> Traced:
    """MaxPool, with `ksize` and `strides` as inputs."""
    return op.MaxPool(x, ksize=ksize.ints(), strides=strides.ints(), **attrs)


def added_at(x: Traced, grad: Traced, argmax: Traced, first_axis: int) -> Traced:
    """Zeros like `x` with each `grad` added at its `argmax`, which counts from `first_axis` on."""
    require_alike(grad=grad, argmax=argmax)
    require_dims("grad", grad, *x.dims[:first_axis], *grad.dims[first_axis:])
    zeros, places = op.ZerosLike(as_rows(x, first_axis)), as_rows(argmax, first_axis)
    sums = op.ScatterElements(zeros, places, as_rows(grad, first_axis), axis=1, reduction="add")
    return reshaped(sums, *x.shape)


def _gradient_by_argmax(
    name: str,
    attrs: Sequence[Attr],
    doc: str,
    first_axis: Callable[..., int],
    pooled: Callable[..., Traced] | None,
) -> None:
    def decompose(x: Traced, grad: Traced, argmax: Traced, **given: Any) -> Traced:
        require_min_rank("x", x.spec, 3)
        if pooled:
            require_dims("grad", grad, *pooled(x, **given).dims)
        return added_at(x, grad, argmax, first_axis(**given) % x.rank)

    def cells(shape: Shape, given: Mapping[str, Any]) -> int:
        return math.prod(shape[first_axis(**given) :])

    decompose.__doc__ = (
        f"The gradient of {doc}'s `x`: each `grad` is added to the cell at its `argmax`."
    )
    composed(
        name,
        inputs=[
            *alike("x grad", DEVICE_FLOATS),
            Input("argmax", INDICES, domain=lambda s: whole(0, cells(s.shapes["x"], s.attrs) - 1)),
        ],
        outputs=_Y,
        attrs=attrs,
        check=lambda x, _, argmax, **given: require_indices(
            "argmax", argmax, cells(x.shape, given), from_end=False
        ),
        grade=Grade.PEER,
    )(decompose)


_BATCH_IN_INDEX = attributes(include_batch_in_index=False)


@composed(
    "MaxPoolWithArgmax",
    inputs=[_X],
    outputs=[*_Y, *outputs_of("argmax", *INDICES, typed_by="Targmax")],
    attrs=[
        *TENSORFLOW_WINDOW[:3],
        dtype_attr("Targmax", int64, int32),
        *_BATCH_IN_INDEX,
        TENSORFLOW_WINDOW[3],
        *attributes(nan_prop=False),
    ],
    choices=["The first of equal cells wins. Without `nan_prop`, NaN counts as minus infinity."],
    grade=Grade.PEER,
)
def _max_pool_with_argmax(
    x: Traced, *, Targmax: int, include_batch_in_index: bool, nan_prop: bool, **window: Any
) -> Any:
    """MaxPool, and where each maximum lies in its flattened image, or with `include_batch_in_index`
    in all of the flattened `x`."""
    require_rank("x", x.spec, 4)
    require_indexable("x", (math.prod(x.shape),), dtype := as_dtype(Targmax))
    last = window["data_format"] == "NHWC"
    planes = moved(x, 3, 1) if last else x
    batch, channels, *image = planes.shape
    planes = planes if nan_prop else op.SelectV2(op.IsNan(planes), -np.inf, planes)
    along = {
        name: reordered(window[name], window["data_format"], "NCHW")
        for name in ("ksize", "strides")
    }
    y, cells = op.outputs("internal.PlaneArgmax", planes, padding=window["padding"], **along)
    starts = np.arange(channels) * (1 if last else math.prod(image))
    starts = starts + np.arange(batch)[:, None] * (math.prod(x.shape[1:]) * include_batch_in_index)
    argmax = cells.astype(dtype) * (channels if last else 1) + starts[..., None, None]
    return [moved(each, 1, 3) if last else each for each in (y, argmax)]


@composed(
    "MaxPoolGrad",
    inputs=alike("x1 x2 grad", FLOATS),
    outputs=outputs_like("y", "x1"),
    attrs=TENSORFLOW_WINDOW,
    choices=["The maxima are found again in `x1`. The first of equal cells wins."],
    grade=Grade.PEER,
)
def _max_pool_gradient(x: Traced, pooled: Traced, grad: Traced, **window: Any) -> Traced:
    """The gradient of MaxPool's input `x1`, whose output was `x2`."""
    require_alike(x2=pooled, grad=grad)
    return added_at(
        x, grad, op.outputs("MaxPoolWithArgmax", x, Targmax=ge_number(int32), **window)[1], 1
    )


_gradient_by_argmax(
    "MaxPoolGradWithArgmax",
    [*TENSORFLOW_WINDOW[:3], *_BATCH_IN_INDEX, TENSORFLOW_WINDOW[3]],
    "MaxPoolWithArgmax",
    lambda include_batch_in_index=False, **_: 0 if include_batch_in_index else 1,
    op.MaxPoolWithArgmax,
)


def _torch_window(axes: int) -> list[Attr]:
    return [
        Attr("ksize", Kind.INTS, check=entries(1, axes, least=1)),
        Attr("strides", Kind.INTS, check=entries(0, 1, axes, least=1)),
        Attr("pads", Kind.INTS, check=entries(1, axes, least=0)),
        *[dtype_attr("dtype", *INDICES)] * (axes == 2),
        Attr("dilation", Kind.INTS, (1,) * axes, entries(1, axes, least=1)),
        Attr("ceil_mode", Kind.BOOL, False),
        choice("data_format", "NCHW", "NHWC")
        if axes == 2
        else choice("data_format", "NCDHW", "NDHWC"),
    ]


def channels_first(function: Callable[..., Any], data_format: str, *tensors: Traced) -> Any:
    """`function` of the tensors with their channels on axis 1, and its results as they had them."""
    if not data_format.endswith("C"):
        return function(*tensors)
    for x in tensors:
        require_rank("a tensor", x.spec, len(data_format), len(data_format) - 1)
    axis = 1 - len(data_format)
    results = function(*(moved(x, -1, axis) for x in tensors))
    return (
        moved(results, axis, -1)
        if isinstance(results, Traced)
        else [moved(y, axis, -1) for y in results]
    )


def _for_images(
    ksize: Ints, strides: Ints, pads: Ints, dilation: Ints, ceil_mode: bool
) -> dict[str, Any]:
    """As MaxPoolWithArgmaxV1 takes them."""
    lists = {"ksize": ksize, "strides": strides or ksize, "pads": pads, "dilation": dilation}
    return {"ceil_mode": ceil_mode, **{name: (1, x[0], x[-1], 1) for name, x in lists.items()}}


@composed(
    "MaxPoolWithArgmaxV3",
    inputs=[Input("x", DEVICE_FLOATS)],
    outputs=[*_Y, *outputs_of("argmax", *INDICES, typed_by="dtype")],
    attrs=_torch_window(2),
    widen=False,
    grade=Grade.PEER,
)
def _max_pool_with_indices(x: Traced, *, dtype: int, data_format: str, **window: Any) -> Any:
    """PyTorch's `max_pool2d` with indices, which count within a plane. A list is for H and W."""
    pool = partial(op.outputs, "MaxPoolWithArgmaxV1", **_for_images(**window))
    y, argmax = channels_first(pool, data_format, x)
    return y, argmax.astype(as_dtype(dtype))


def _cells_of(axes: int) -> Domain:
    def cells(s: Situation) -> Bounds:
        last = s.attrs.get("data_format", "").endswith("C")
        return whole(0, math.prod(s.shapes["x"][-axes - last :][:axes]) - 1)

    return cells


@composed(
    "MaxPoolGradWithArgmaxV3",
    inputs=[*alike("x grad", DEVICE_FLOATS), Input("argmax", INDICES, domain=_cells_of(2))],
    outputs=_Y,
    attrs=_torch_window(2),
    widen=False,
    grade=Grade.PEER,
)
def _gradient_by_indices(
    x: Traced, *inputs: Traced, dtype: int, data_format: str, **window: Any
) -> Any:
    """The gradient of MaxPoolWithArgmaxV3's `x`."""
    require_rank("x", x.spec, 3, 4)
    if data_format == "NHWC":  # only its shape is read, so nothing need move
        *outer, height, width, channels = x.shape
        x = reshaped(x, *outer, channels, height, width)
    gradient = partial(op.MaxPoolGradWithArgmaxV1, x, **_for_images(**window))
    return channels_first(gradient, data_format, *inputs)


_gradient_by_argmax(
    "MaxPool3DGradWithArgmax",
    [*_torch_window(3)[:-1], choice("data_format", "NCDHW")],
    "MaxPool3DWithArgmaxV2",
    lambda **_: -3,
    op.MaxPool3DWithArgmaxV2,
)
_gradient_by_argmax("AdaptiveMaxPool3DGrad", [], "AdaptiveMaxPool3d", lambda **_: -3, None)
