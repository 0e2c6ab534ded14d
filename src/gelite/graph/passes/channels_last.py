"""Keeps images channel-last, as the kernels want them, along chains of NCHW steps.

A convolution becomes an NHWC one between two transposes. A step that follows is rewritten in the
same way, and takes its input from before the last transpose, which drops out once nothing reads it.
"""

from collections.abc import Callable, Iterable
from operator import add
from typing import Any

from gelite.core.data.layouts import permutation
from gelite.core.rules import Ints, normalize_axes
from gelite.core.tensor_spec import Shape
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.fuse.epilogue import BATCH_NORMS, is_inference_norm
from gelite.graph.passes.patterns import ANYTHING, Pattern, call, variables
from gelite.graph.passes.rules import Pass, Site, require, rule
from gelite.graph.passes.views import before_reshape, ints, order_of, reshaped, step_of, transposed
from gelite.ops.image.pools.argmax_pooling import argmax_sweeps
from gelite.ops.matmul.products import permuted
from gelite.ops.norm.batch_norm import channel_axes
from gelite.ops.shapes.padding import pad_pairs

_TO_LAST, _TO_FIRST = permutation("NCHW", "NHWC"), permutation("NHWC", "NCHW")


def _already_last(x: Value) -> Value | None:
    """The NHWC image that `x` is the transpose of, if it is."""
    transpose = x.producer("Transpose")
    return transpose.input("x") if transpose and order_of(transpose) == _TO_FIRST else None


X, LAST = variables("x last")
_FIRST = call("Transpose", LAST).where(_already_last)  # an NCHW image whose NHWC form is at hand


def _transposed(site: Site, x: Value, order: Ints) -> Value:
    if x.constant is not None:
        return site.program.derive(("transpose", order), [x], lambda array: array.transpose(order))
    return transposed(site, x, order)


def _made_last(site: Site, x: Value) -> Value:
    """`x` in NHWC. An image that comes from a sequence of tokens has its channels last already."""
    if last := _already_last(x):
        return last
    batch, channels, height, width = x.spec.shape
    swap = before_reshape(x).producer("Transpose")
    tokens = swap.input("x") if swap and order_of(swap) == (0, 2, 1) else None
    if tokens and tokens.spec.shape == (batch, height * width, channels):
        return reshaped(site, tokens, (batch, height, width, channels))
    return _transposed(site, x, _TO_LAST)


def _redone(site: Site, *inputs: Any, **changes: Any) -> Value:
    """The step's result, from the same operator on NHWC inputs."""
    y = site.add(site.step.operator, *inputs, **{**site.step.attrs, **changes})
    return transposed(site, y, _TO_FIRST)


def _last_attrs(step: Step) -> dict[str, Any]:
    """The attributes that change when an NCHW step becomes an NHWC one."""
    require(step.attrs["data_format"] == "NCHW", "its channels are last already")
    by_axis = step.attrs.keys() & {"ksize", "strides", "dilations", "output_padding"}
    return {name: permuted(step.attrs[name], _TO_LAST) for name in by_axis} | {
        "data_format": "NHWC"
    }


@rule(call("Conv2D"))
def convolution(site: Site) -> Value:
    step, attrs = site.step, _last_attrs(site.step)
    x, weights, *others = step.by_port
    layout = step.attrs["filter_format"] or "NCHW"
    if layout == "NCHW" and weights.constant is not None:  # a window is then read in memory order
        weights, layout = _transposed(site, weights, _TO_LAST), "NHWC"
    if not (step.attrs["padding"] or step.attrs["auto_pad"]):
        x, attrs["pads"] = _before_zero_padding(site, x, step.attrs["pads"])
    return _redone(site, _made_last(site, x), weights, *others, **attrs, filter_format=layout)


@rule(call("Conv2DTranspose"))
def transposed_convolution(site: Site) -> Value:
    step, attrs = site.step, _last_attrs(site.step)
    _, x, *others = step.by_port
    size = ints(site, permuted(step.output.spec.shape, _TO_LAST))
    layout = step.attrs["filter_format"] or "NCHW"
    return _redone(site, size, _made_last(site, x), *others, **attrs, filter_format=layout)


def _before_zero_padding(site: Site, x: Value, pads: Ints) -> tuple[Value, Ints]:
    """The input and the pads of a convolution that does the work of a Pad before it, if it can."""
    last = _already_last(x)
    pad = (last or x).producer("PadV3")
    if not pad or pad.attrs["mode"] != "constant" or pad.input("paddings").constant is None:
        return x, pads  # an attribute cannot hold amounts that follow from symbolic dimensions
    source, _, filler = pad.by_port
    amounts = _pad_amounts(pad, _TO_FIRST if last else range(4))
    zeros = not filler or (filler.constant is not None and not filler.constant.any())
    if not zeros or any(amounts[:4]) or min(amounts) < 0:
        return x, pads
    if last:
        source = _transposed(site._replace(step=pad), source, _TO_FIRST)
    return source, tuple(map(add, pads, amounts[4:]))


def _pad_amounts(pad: Step, axes: Iterable[int]) -> Ints:
    """The amounts before and after each of `axes` in turn."""
    pairs = pad_pairs(pad.input("paddings").spec.ints(), pad.attrs["paddings_contiguous"])
    return tuple(amount for axis in axes for amount in pairs[axis])


@rule(call("PadV3", _FIRST))
def pad(site: Site, last: Value) -> Value:
    amounts, filler = ints(site, _pad_amounts(site.step, _TO_LAST)), site.step.by_port[2]
    return _redone(site, last, amounts, filler, paddings_contiguous=True)


@rule(call("MaxPoolV3 AvgPoolV2 ResizeBilinearV2 ResizeNearestNeighborV2", _FIRST))
def pool_or_resize(site: Site, last: Value) -> Value:
    return _redone(site, last, *site.step.by_port[1:], **_last_attrs(site.step))


@rule(call("MaxPoolWithArgmaxV1", _FIRST))
def pool_without_argmax(site: Site, last: Value) -> Value:
    step = site.step
    require(not step.outputs[1].uses, "its second output is read")
    require(max(step.attrs["dilation"]) == 1, "the window is dilated")
    rows, columns = argmax_sweeps(step.input("x").spec.shape, **step.attrs)
    attrs = {name: step.attrs[name] for name in ("ksize", "strides", "ceil_mode")}
    pads = rows.before, rows.after, columns.before, columns.after
    y = site.add("MaxPoolV3", last, **attrs, pads=pads, data_format="NHWC")
    return transposed(site, y, _TO_FIRST)


@rule(call(" ".join(BATCH_NORMS), _FIRST))
def batch_norm(site: Site, last: Value) -> Value:
    step = site.step
    require(is_inference_norm(step), "it computes statistics")
    require(channel_axes(4, step.attrs["data_format"]) == (1,), "its channels are last already")
    return _redone(site, last, *step.by_port[1:], data_format="NHWC")


@rule(call("ConcatV2", _FIRST))
def concatenation(site: Site) -> Value:
    parts, axis = site.step.by_port
    last = tuple(map(_already_last, parts))
    require(None not in last, "some part is only there in NCHW")
    return _redone(site, last, ints(site, (_TO_FIRST[axis.spec.ints()[0]],)))


@rule(call("StridedSliceV2", _FIRST))
def image_slice(site: Site, last: Value) -> Value:
    _, begin, end, axes, strides = site.step.by_port
    moved = [_TO_FIRST[axis] for axis in require(axes, "it names no axes").spec.ints()]
    return _redone(site, last, begin, end, ints(site, tuple(moved)), strides)


@rule(call("SplitV", _FIRST) | call("Split", ANYTHING, _FIRST))
def image_split(site: Site, last: Value) -> Value:
    step = site.step
    axis = step.input("split_dim").spec.ints()[0]
    sizes = tuple(part.spec.shape[axis] for part in step.outputs)
    inputs = last, ints(site, sizes), ints(site, (_TO_FIRST[axis],))
    split = site.program.add("SplitV", inputs, {"num_split": len(sizes)}, like=step)
    first, *others = (transposed(site, part, _TO_FIRST) for part in split.outputs)
    for old, new in zip(step.outputs[1:], others, strict=True):
        site.program.replace(old, new)
    return first


@rule(call("ReduceMean", _FIRST))
def image_mean(site: Site, last: Value) -> Value:
    """A mean over H and W leaves the same memory in either layout, so the chain ends here."""
    step, axes = site.step, site.step.input("axes").spec
    require(axes.size and normalize_axes(axes.ints(), 4) == (2, 3), "it is not over H and W")
    mean = site.add(step.operator, last, ints(site, (1, 2)), **step.attrs)
    return reshaped(site, mean, step.output.spec.shape)


def _elementwise_of(rank: int, follows: Callable[[Value], object]) -> Pattern:
    def fits(y: Value) -> bool:
        step = step_of(y)
        broadcasts = step.operator.broadcasts and y.spec.rank == rank and None not in step.inputs
        return broadcasts and any(x and follows(x) for x in step.inputs)

    return ANYTHING.where(fits)


@rule(_elementwise_of(4, _already_last))
def elementwise(site: Site) -> Value:
    """Follows its inputs, if each is channel-last already or varies along one axis at most."""
    inputs = [_operand_last(site, x) for x in site.step.inputs if x]
    return _redone(site, *site.step.call.by_port(inputs))


def _operand_last(site: Site, x: Value) -> Value:
    if last := _already_last(x):
        return last
    if x.spec.size == 1:
        return x
    shape: Shape = (1,) * (4 - x.spec.rank) + x.spec.shape
    require(sum(dim != 1 for dim in shape) <= 1, "an input would need a transpose")
    if x.constant is None:
        return reshaped(site, x, permuted(shape, _TO_LAST))
    return site.program.constant(x.constant.reshape(permuted(shape, _TO_LAST)))


def _is_one_row(x: Value) -> bool:
    image = before_reshape(x)
    return bool(_already_last(image)) and image.spec.shape[2] == 1


@rule(_elementwise_of(3, _is_one_row))
def elementwise_along_sequence(site: Site) -> Value:
    """A 1-D convolution runs on an image of one row, and the steps after it can do so too."""

    def as_image(x: Value) -> Value:
        batch, channels, length = (1,) * (3 - x.spec.rank) + x.spec.shape
        shape = batch, channels, 1, length
        if x.constant is not None:
            return site.program.derive(("reshape", shape), [x], lambda array: array.reshape(shape))
        return reshaped(site, x, shape)

    step = site.step
    images = [as_image(x) for x in step.inputs if x]
    require(any(map(_already_last, images)), "a reshape has mixed the axes of the image")
    inputs = step.call.by_port([_operand_last(site, image) for image in images])
    return reshaped(site, _redone(site, *inputs), step.output.spec.shape)


@rule(call("Reshape", call("Reshape", X)))
def cancelling_reshapes(site: Site, x: Value) -> Value:
    """Those between one 1-D convolution and the next."""
    require(x.spec == site.step.output.spec, "it changes the shape or the dtype")
    return x


@rule(call("Transpose", _FIRST))
def cancelling_transposes(site: Site, last: Value) -> Value:
    """A model may put the channels last itself."""
    require(order_of(site.step) == _TO_LAST, "it has another order")
    return last


@rule(call("Transpose", call("Reshape", _FIRST).named("x")))
def image_as_tokens(site: Site, x: Value, last: Value) -> Value:
    batch, height, width, channels = last.spec.shape
    require(order_of(site.step) == (0, 2, 1), "it has another order")
    require(x.spec.shape == (batch, channels, height * width), "the reshape joins other axes")
    return reshaped(site, last, site.step.output.spec.shape)


put_channels_last = Pass(
    convolution,
    transposed_convolution,
    pad,
    pool_or_resize,
    pool_without_argmax,
    batch_norm,
    concatenation,
    image_slice,
    image_split,
    image_mean,
    elementwise,
    elementwise_along_sequence,
    cancelling_reshapes,
    cancelling_transposes,
    image_as_tokens,
)
