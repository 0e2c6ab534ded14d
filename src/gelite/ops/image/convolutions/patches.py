"""Sliding windows that are no convolution and no pooling: Im2col, and greyscale dilation."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import BASIC, REALS, Array, complex32, int32, is_integer
from gelite.core.rules import Ints, like_first, normalize_axis, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.onnx_windows import sweeps
from gelite.ops.image.windows import (
    FOUR_PADS,
    FOUR_STEPS,
    IMAGE_FORMAT,
    Sweep,
    entries,
    places_of,
    reordered,
    spatial,
    tap_slices,
)
from gelite.ops.parts import reshaped
from gelite.ops.ports import alike, choice, outputs_like

_PADDING = {"SAME": "SAME_UPPER", "VALID": "VALID", "CALCULATED": "NOTSET"}


def _sweeps(
    image: Shape,
    taps: Ints,
    strides: Ints,
    rates: Ints,
    padding_mode: str,
    pads: Ints,
    ceil_mode: bool = False,
) -> list[Sweep]:
    """`pads` are top, bottom, left and right."""
    explicit = padding_mode == "CALCULATED"
    return sweeps(
        image,
        taps,
        strides=strides,
        dilations=rates,
        pads=pads[::2] + pads[1::2] if explicit else (),
        auto_pad=_PADDING[padding_mode],
        ceil_mode=ceil_mode and explicit,
    )


@composed(
    "Im2col",
    inputs=[Input("x", (*BASIC, complex32))],
    outputs=outputs_like("y", "x"),
    attrs=[
        Attr("ksizes", Kind.INTS, check=entries(1, 2, least=1)),
        *(Attr(name, Kind.INTS, (1,), entries(1, 2, least=1)) for name in ("strides", "dilations")),
        choice("padding_mode", "CALCULATED", "SAME", "VALID"),
        Attr("pads", Kind.INTS, (0,), entries(1, 2, 4, least=0)),
        Attr("data_format", Kind.STRING, "NCHW", IMAGE_FORMAT, from_context=True),
    ],
    widen=False,
    grade=Grade.CONFIRMED,
)
def _image_to_columns(
    x: Traced,
    *,
    ksizes: Ints,
    strides: Ints,
    dilations: Ints,
    padding_mode: str,
    pads: Ints,
    data_format: str,
) -> Traced:
    """The window at each place, as channels that run over (channel, row, column).

    `pads` are top, bottom, left and right. A list of one entry serves every axis.
    """
    require_rank("x", x.spec, 4)
    batch, channels, *image = reordered(x.shape, data_format, "NCHW")
    ksizes, strides, dilations = ((each * 2)[:2] for each in (ksizes, strides, dilations))
    pads = tuple(np.repeat(pads, 4 // len(pads)).tolist())
    rows, columns = _sweeps(tuple(image), ksizes, strides, dilations, padding_mode, pads)
    pairs = ((0, 0), (0, 0), (rows.before, rows.after), (columns.before, columns.after))
    x = op.PadV3(x, reordered(pairs, "NCHW", data_format)) if any(map(any, pairs)) else x
    n, c, h, w = reordered(
        tuple(math.prod(x.shape[i + 1 :]) for i in range(4)), data_format, "NCHW"
    )
    window = [(channels, c), (rows.taps, h * rows.dilation), (columns.taps, w * columns.dilation)]
    places = [(rows.places, h * rows.stride), (columns.places, w * columns.stride)]
    sizes, steps = zip(
        (batch, n), *(window + places if data_format == "NCHW" else places + window), strict=True
    )
    dims = (batch, channels * rows.taps * columns.taps, rows.places, columns.places)
    return reshaped(op.AsStrided(x, sizes, steps, [0]), *reordered(dims, "NCHW", data_format))


_DILATION_ATTRS = [
    *(Attr(name, Kind.INTS, check=FOUR_STEPS) for name in ("strides", "rates")),
    choice("padding_mode", "SAME", "VALID", "CALCULATED"),
    Attr("pads", Kind.INTS, (0, 0, 0, 0), FOUR_PADS),
    Attr("ceil_mode", Kind.BOOL, False),
    choice("data_format", "NHWC", "NCHW"),
]


def _dilation_sweeps(
    x: Shape, filter: Shape, *, strides: Ints, rates: Ints, data_format: str, **padding: Any
) -> list[Sweep]:
    steps = spatial("strides", strides, data_format), spatial("rates", rates, data_format)
    return _sweeps(
        reordered(x, data_format, "HW"), reordered(filter, data_format[1:], "HW"), *steps, **padding
    )


def _dilation_infer(x: TensorSpec, filter: TensorSpec, **attrs: Any) -> TensorSpec:
    require_rank("x", x, 4)
    data_format = attrs["data_format"]
    batch, channels = reordered(x.shape, data_format, "NC")
    require_shape(
        "filter", filter, reordered((UNKNOWN, UNKNOWN, channels), "HWC", data_format[1:]), "x"
    )
    places = places_of(_dilation_sweeps(x.shape, filter.shape, **attrs))
    return x.with_shape(reordered((batch, channels, *places), "NCHW", data_format))


def _dilated(x: Array, filter: Array, with_taps: bool, **attrs: Any) -> tuple[Array, Array]:
    """With the channels last: the maxima, and the number of the first tap that gave each."""
    along = _dilation_sweeps(x.shape, filter.shape, **attrs)
    if attrs["data_format"] == "NCHW":
        x, filter = np.moveaxis(x, 1, -1), np.moveaxis(filter, 0, -1)
    lowest = np.iinfo(x.dtype).min if is_integer(x.dtype) else -np.inf
    best = np.full((len(x), *places_of(along), x.shape[-1]), lowest, x.dtype)
    taps = np.zeros(best.shape if with_taps else 0, int32)
    for number, (tap, places, cells) in enumerate(tap_slices(along)):
        seen, held = x[:, *cells] + filter[tap], best[:, *places]
        if with_taps:
            np.copyto(taps[:, *places], number, where=seen > held)
        np.fmax(held, seen, out=held)
    return best, taps


_NO_NAN = "NaN never wins, as in TensorFlow."


@operator(
    "Dilation2D",
    inputs=alike("x filter", REALS),
    outputs=outputs_like("y", "x"),
    attrs=_DILATION_ATTRS,
    infer=_dilation_infer,
    choices=[_NO_NAN],
    grade=Grade.PEER,
)
def _dilation(x: Array, filter: Array, **attrs: Any) -> Array:
    """For each window and channel, the largest sum of a real cell and its place in `filter`.

    `filter` is HWC, or CHW for NCHW images. `rates` are the dilations.
    """
    return np.moveaxis(_dilated(x, filter, False, **attrs)[0], -1, attrs["data_format"].index("C"))


def _filter_gradient_infer(
    x: TensorSpec, filter: TensorSpec, grad: TensorSpec, **attrs: Any
) -> TensorSpec:
    require_shape("out_backprop", grad, _dilation_infer(x, filter, **attrs).shape, "the dilation")
    return like_first(filter)


@operator(
    "Dilation2DBackpropFilter",
    inputs=alike("x filter out_backprop", REALS),
    outputs=outputs_like("y", "x"),
    attrs=_DILATION_ATTRS,
    infer=_filter_gradient_infer,
    choices=[_NO_NAN],
    grade=Grade.PEER,
)
def _dilation_gradient(x: Array, filter: Array, grad: Array, **attrs: Any) -> Array:
    """The gradient of Dilation2D's `filter`: each `out_backprop` goes to the first place that
    won."""
    _, taps = _dilated(x, filter, True, **attrs)
    channels, axis = taps.shape[-1], attrs["data_format"].index("C")
    sums = np.zeros(filter.size, grad.dtype)
    np.add.at(
        sums, (taps * channels + np.arange(channels)).ravel(), np.moveaxis(grad, axis, -1).ravel()
    )
    return np.moveaxis(sums.reshape(np.moveaxis(filter, axis - 1, -1).shape), -1, axis - 1)


@composed(
    "Crop",
    inputs=[Input("x", BASIC), Input("size", like="x", ignored=True)],
    outputs=outputs_like("y", "x"),
    attrs=[Attr("axis", Kind.INT, 2), Attr("offsets", Kind.INTS, check=entries(least=0))],
    widen=False,
    grade=Grade.CONFIRMED,
)
def _crop(x: Traced, size: Traced, *, axis: int, offsets: Ints) -> Traced:
    """Caffe's Crop: the block of `x` with the shape of `size`. It begins at 0, but from `axis` on
    at `offsets`, of which one may serve for all."""
    require_rank("size", size.spec, x.rank)
    axis = normalize_axis(axis, x.rank)
    starts = (0,) * axis + offsets * (x.rank - axis if len(offsets) == 1 else 1)
    return op.Slice(x, list(starts), size.shape)
