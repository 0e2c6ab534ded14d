"""Keeps images channel-last, as the kernels want them, along chains of NCHW steps.

A convolution becomes an NHWC one between two transposes. A step that follows is rewritten in the
same way, and takes its input from before the last transpose, which drops out once nothing reads it.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import add
from typing import Any

from gelite.core.layouts import permutation
from gelite.core.rules import Ints, normalize_axes
from gelite.core.tensor_spec import Shape
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.epilogue import BATCH_NORMS, is_inference_norm
from gelite.graph.passes.views import before_reshape, ints, order_of, reshaped, transposed
from gelite.ops.image.argmax_pooling import argmax_sweeps
from gelite.ops.matmul.products import permuted
from gelite.ops.norm.batch_norm import channel_axes
from gelite.ops.shapes.padding import pad_pairs

_TO_LAST, _TO_FIRST = permutation("NCHW", "NHWC"), permutation("NHWC", "NCHW")


def put_channels_last(program: Program) -> None:
    for step in program.steps():
        rewrite = _REWRITES.get(step.operator.label, _elementwise)
        if step.outputs and step.output.spec.rank == 3 and step.operator.broadcasts:
            _along_sequence(program, step)
        elif last := rewrite(program, step):
            program.replace(step.output, _transposed(program, last, _TO_FIRST, step))


def _transposed(program: Program, x: Value, order: Ints, like: Step) -> Value:
    if x.constant is not None:
        return program.derive(("transpose", order), [x], lambda array: array.transpose(order))
    return transposed(program, x, order, like)


def _already_last(x: Value) -> Value | None:
    transpose = x.producer("Transpose")
    return transpose.input("x") if transpose and order_of(transpose) == _TO_FIRST else None


def _made_last(program: Program, x: Value, like: Step) -> Value:
    """An image that comes from a sequence of tokens has its channels last already."""
    batch, channels, height, width = x.spec.shape
    swap = before_reshape(x).producer("Transpose")
    tokens = swap.input("x") if swap and order_of(swap) == (0, 2, 1) else None
    if tokens and tokens.spec.shape == (batch, height * width, channels):
        return reshaped(program, tokens, (batch, height, width, channels), like)
    return _transposed(program, x, _TO_LAST, like)


def _last_attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    by_axis = attrs.keys() & {"ksize", "strides", "dilations", "output_padding"}
    moved = {name: permuted(attrs[name], _TO_LAST) for name in by_axis}
    return {**attrs, **moved, "data_format": "NHWC"}


def _convolution(program: Program, step: Step) -> Value | None:
    if step.attrs["data_format"] != "NCHW":
        return None
    x, weights, *others = step.by_port
    layout = step.attrs["filter_format"] or "NCHW"
    if layout == "NCHW" and weights.constant is not None:  # a window is then read in memory order
        weights, layout = _transposed(program, weights, _TO_LAST, step), "NHWC"
    attrs = {**_last_attrs(step.attrs), "filter_format": layout}
    if not (attrs["padding"] or attrs["auto_pad"]):
        x, attrs["pads"] = _before_zero_padding(program, x, attrs["pads"])
    x = _already_last(x) or _made_last(program, x, step)
    return program.add(step.operator, [x, weights, *others], attrs, like=step).output


def _transposed_convolution(program: Program, step: Step) -> Value | None:
    _, x, weights, *others = step.by_port
    if step.attrs["data_format"] != "NCHW" or step.late:
        return None
    attrs = {**_last_attrs(step.attrs), "filter_format": step.attrs["filter_format"] or "NCHW"}
    size = ints(program, permuted(step.output.spec.shape, _TO_LAST))
    x = _already_last(x) or _made_last(program, x, step)
    return program.add(step.operator, [size, x, weights, *others], attrs, like=step).output


def _before_zero_padding(program: Program, x: Value, pads: Ints) -> tuple[Value, Ints]:
    """Exports of TensorFlow's padding have it as a step. A convolution can add it itself."""
    last = _already_last(x)
    pad = (last or x).producer("PadV3")
    if not pad or pad.attrs["mode"] != "constant" or pad.input("paddings").constant is None:
        return x, pads  # an attribute cannot hold amounts that follow from open sizes
    source, _, filler = pad.by_port
    amounts = _pad_amounts(pad, _TO_FIRST if last else range(4))
    zeros = not filler or (filler.constant is not None and not filler.constant.any())
    if not zeros or any(amounts[:4]) or min(amounts) < 0:
        return x, pads
    if last:
        source = _transposed(program, source, _TO_FIRST, pad)
    return source, tuple(map(add, pads, amounts[4:]))


def _pad_amounts(pad: Step, axes: Iterable[int]) -> Ints:
    """Before and after each of `axes` in turn."""
    pairs = pad_pairs(pad.input("paddings").spec.ints(), pad.attrs["paddings_contiguous"])
    return tuple(amount for axis in axes for amount in pairs[axis])


def _pad(program: Program, step: Step) -> Value | None:
    x, _, filler = step.by_port
    if not (last := _already_last(x)):
        return None
    amounts = ints(program, _pad_amounts(step, _TO_LAST))
    attrs = {**step.attrs, "paddings_contiguous": True}
    return program.add(step.operator, [last, amounts, filler], attrs, like=step).output


def _resize(program: Program, step: Step) -> Value | None:
    x, size = step.by_port
    if not (last := _already_last(x)) or step.attrs["data_format"] != "NCHW":
        return None
    return program.add(step.operator, [last, size], _last_attrs(step.attrs), like=step).output


def _pool(program: Program, step: Step) -> Value | None:
    x = _already_last(step.input("x"))
    if not x or step.attrs["data_format"] != "NCHW":
        return None
    return program.add(step.operator, [x], _last_attrs(step.attrs), like=step).output


def _pool_without_argmax(program: Program, step: Step) -> Value | None:
    x = _already_last(step.input("x"))
    if not x or step.outputs[1].uses or max(step.attrs["dilation"]) > 1:
        return None
    rows, columns = argmax_sweeps(step.input("x").spec.shape, **step.attrs)
    attrs = {name: step.attrs[name] for name in ("ksize", "strides", "ceil_mode")}
    attrs |= {"pads": (rows.before, rows.after, columns.before, columns.after)}
    return program.add("MaxPoolV3", [x], {**attrs, "data_format": "NHWC"}, like=step).output


def _batch_norm(program: Program, step: Step) -> Value | None:
    x, *others = step.by_port
    x = _already_last(x)
    if not x or not is_inference_norm(step) or channel_axes(4, step.attrs["data_format"]) != (1,):
        return None
    return program.add(step.operator, [x, *others], _last_attrs(step.attrs), like=step).output


def _concatenation(program: Program, step: Step) -> Value | None:
    parts, axis = step.by_port
    last = tuple(map(_already_last, parts))
    if None in last:
        return None
    moved = ints(program, (_TO_FIRST[axis.spec.ints()[0]],))
    return program.add(step.operator, [last, moved], step.attrs, like=step).output


def _image_mean(program: Program, step: Step) -> None:
    """A mean over H and W leaves the same memory in either layout, so the chain ends here."""
    x, axes = _already_last(step.input("x")), step.input("axes").spec
    if x and axes.size and normalize_axes(axes.ints(), 4) == (2, 3):
        mean = program.add(step.operator, [x, ints(program, (1, 2))], step.attrs, like=step)
        program.replace(step.output, reshaped(program, mean.output, step.output.spec.shape, step))


def _elementwise(program: Program, step: Step) -> Value | None:
    """Follows its inputs, if each is channel-last already or varies along one axis at most."""
    if not any(x and _already_last(x) for x in step.inputs) or not step.operator.broadcasts:
        return None
    if step.output.spec.rank != 4 or None in step.inputs:
        return None
    inputs = []
    for x in filter(None, step.inputs):
        shape: Shape = (1,) * (4 - x.spec.rank) + x.spec.shape
        if last := _already_last(x):
            inputs.append(last)
        elif x.spec.size == 1:
            inputs.append(x)
        elif sum(dim != 1 for dim in shape) > 1:
            return None
        elif x.constant is None:
            inputs.append(reshaped(program, x, permuted(shape, _TO_LAST), step))
        else:
            inputs.append(program.constant(x.constant.reshape(permuted(shape, _TO_LAST))))
    return program.add(step.operator, step.call.by_port(inputs), step.attrs, like=step).output


def _along_sequence(program: Program, step: Step) -> None:
    """A 1-D convolution runs on an image of one row, and the steps after it can do so too."""

    def lifted(x: Value) -> Value:
        batch, channels, length = (1,) * (3 - x.spec.rank) + x.spec.shape
        shape = batch, channels, 1, length
        if x.constant is not None:
            return program.derive(("reshape", shape), [x], lambda array: array.reshape(shape))
        return reshaped(program, x, shape, step)

    images = (before_reshape(x) for x in step.inputs if x)
    if None in step.inputs or not any(_already_last(x) and x.spec.shape[2] == 1 for x in images):
        return
    inputs = step.call.by_port([lifted(x) for x in step.inputs if x])
    if last := _elementwise(program, program.add(step.operator, inputs, step.attrs, like=step)):
        first = _transposed(program, last, _TO_FIRST, step)
        program.replace(step.output, reshaped(program, first, step.output.spec.shape, step))


def _reshape(program: Program, step: Step) -> None:
    """From one 1-D convolution to the next, two reshapes cancel."""
    source = before_reshape(step.input("x"))
    if source.spec == step.output.spec:
        program.replace(step.output, source)


def _transpose(program: Program, step: Step) -> None:
    """A model may put the channels last itself."""
    x, order = step.input("x"), order_of(step)
    if order == _TO_LAST and (last := _already_last(x)):
        program.replace(step.output, last)
    elif order == (0, 2, 1) and (last := _already_last(before_reshape(x))):
        batch, height, width, channels = last.spec.shape
        if x.spec.shape == (batch, channels, height * width):
            program.replace(step.output, reshaped(program, last, step.output.spec.shape, step))


_REWRITES: dict[str, Callable[[Program, Step], Value | None]] = {
    "Conv2D": _convolution,
    "Conv2DTranspose": _transposed_convolution,
    "MaxPoolV3": _pool,
    "AvgPoolV2": _pool,
    "MaxPoolWithArgmaxV1": _pool_without_argmax,
    "PadV3": _pad,
    "ResizeBilinearV2": _resize,
    "ResizeNearestNeighborV2": _resize,
    "ConcatV2": _concatenation,
    "ReduceMean": _image_mean,
    "Reshape": _reshape,
    "Transpose": _transpose,
    **dict.fromkeys(BATCH_NORMS, _batch_norm),
}
