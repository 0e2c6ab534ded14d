"""Runs quantised layers by constant weights on integer kernels, with what follows as an epilogue.

A layer is a product of int8, or one of two dequantised tensors. Until this pass, folding leaves
quantised weights narrow. A matrix product becomes a convolution of 1x1 over one row of pixels.
"""

from typing import Any

import numpy as np

from gelite.core.data.layouts import permutation
from gelite.core.dtypes import Array, float32, int8, int32, uint8
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.chains import is_tame, other_input
from gelite.graph.passes.fuse.quantisers import (
    before_sign_change,
    dequantisation_after,
    dequantised,
    quantisation_after,
)
from gelite.graph.passes.patterns import call, variables
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule
from gelite.graph.passes.simplify.folding import fold_constants
from gelite.graph.passes.views import after_reshapes, reshaped, transposed
from gelite.ops.image.convolutions.convolution import convolution
from gelite.ops.matmul.fused import ACTIVATIONS
from gelite.ops.matmul.products import permuted
from gelite.ops.shapes.padding import pad_pairs

_LONGEST_SUM = 2**31 // (255 * 128)  # that an int32 is sure to hold
_TO_LAST, _TO_FIRST = permutation("NCHW", "NHWC"), permutation("NHWC", "NCHW")
_PRODUCTS = ("Conv2D", "BatchMatMulV2")

X, WEIGHTS = variables("x weights")


class _Layer:
    """A product as the inputs and attributes of `fused.IntegerConv2D`. `end` is its result so far,
    with the channels on `axis`."""

    def __init__(self, site: Site) -> None:
        self._site, self._program, step = site, site.program, site.step
        self.end, self._shape = step.output, step.output.spec.shape
        self.is_first = step.attrs.get("data_format") == "NCHW"
        self._axis = 1 if self.is_first else -1
        self._channels = self._shape[self._axis]
        self.attrs: dict[str, Any] = {"strides": (1,) * 4, "filter_format": "HWCN"}
        self.bias: Value | None = None
        self.scale: Value | None = None
        self.shift: Value | None = None
        self._residual: Value | None = None
        if step.matches(["Conv2D"]):
            order = _TO_LAST if self.is_first else (0, 1, 2, 3)
            self.attrs = {
                **{name: x for name, x in step.attrs.items() if name != "offset_x"},
                **{name: permuted(step.attrs[name], order) for name in ("strides", "dilations")},
                "filter_format": step.attrs["filter_format"]
                or ("NCHW" if self.is_first else "HWCN"),
                "data_format": "NHWC",
            }

    def as_filter(self, weights: Array) -> Array:
        """Weights, or what broadcasts against them, as [N, H, W, C]."""
        step = self._site.step
        full = weights.reshape((1,) * (step.by_port[1].spec.rank - weights.ndim) + weights.shape)
        if step.matches(["Conv2D"]):
            return full.transpose(permutation(self.attrs["filter_format"], "NHWC"))
        return (full if step.attrs["adj_x2"] else full.T)[:, None, None]

    def take_term(self, dtype: Any) -> Value | None:
        """What the next step adds to each channel."""
        step, term = self._by_channel("Add")
        if not (step and term) or term.spec.dtype != dtype or term.spec.size != self._channels:
            return None
        self.end = step.output
        return term

    def take_scale(self) -> None:
        cast = after_reshapes(self.end).only_consumer("Cast")
        if cast and cast.output.spec.dtype == float32:
            self.end = cast.output
            step, self.scale = self._by_channel("Mul")
            self.end = step.output if step and self.scale else self.end

    def take_epilogue(self) -> None:
        """Quantisation turns NaN into 0, so the kernel has it only after steps that make none."""
        self.shift = self.shift or self.take_term(float32)
        given = [x.constant for x in (self.scale, self.shift) if x]
        quantises = all(x is not None and is_tame(x) for x in given)
        found = quantisation_after(after_reshapes(self.end)) if quantises else None
        trip = found and dequantisation_after(found[1], found[0])
        if self._take_residual(trip[1] if trip else self.end):
            self.attrs["sum_levels"] = trip[0] if trip else ()
            quantises &= "residual_levels" in self.attrs
        step = after_reshapes(self.end).only_consumer(*ACTIVATIONS)
        if step and step.attrs == step.operator.schema.accept_attrs({}):
            self.end, self.attrs["activation"] = step.output, step.operator.label
        if quantises and (found := quantisation_after(after_reshapes(self.end))):
            trip = dequantisation_after(found[1], found[0])
            stays_narrow = not trip or any(map(_may_read_bytes, trip[1].consumers))
            self.attrs["y_levels"], self.end = found if stays_narrow or not trip else trip

    def fused(self, x: Value, weights: Value) -> Replacement:
        site, end = self._site, self.end
        residual = self._residual and self._as_image(reshaped(site, self._residual, self._shape))
        inputs = self._as_image(x), weights, self.bias, self.scale, self.shift, residual
        attrs = {**self.attrs, "filter_format": "NHWC", "dtype": end.spec.dtype}
        y = site.add("fused.IntegerConv2D", *inputs, **attrs)
        y = transposed(site, y, _TO_FIRST) if self.is_first else y
        return Replacement(end, reshaped(site, y, end.spec.shape))

    def _as_image(self, x: Value) -> Value:
        if self._site.step.matches(["Conv2D"]):
            return transposed(self._site, x, _TO_LAST) if self.is_first else x
        width = x.spec.shape[-1]
        return reshaped(self._site, x, (1, 1, x.spec.size // width, width))

    def _by_channel(self, label: str) -> tuple[Step | None, Value | None]:
        """The next step if it is that, and its other input if that is one number or a number for
        each channel, as a vector."""
        value = after_reshapes(self.end)
        step = value.only_consumer(label)
        if not step or step.output.spec != value.spec:
            return None, None
        other, shape = other_input(step, value), value.spec.shape
        if other.spec.size != 1:
            own = (1,) * (len(shape) - other.spec.rank) + other.spec.shape
            same = shape[:2] == self._shape[:2] if self.is_first else shape[-1:] == self._shape[-1:]
            if not (same and own[self._axis] == other.spec.size == self._channels):
                return None, None
        if other.constant is not None:
            return step, self._program.constant(other.constant.ravel())
        return step, reshaped(self._site, other, (other.spec.size,))

    def _take_residual(self, value: Value) -> bool:
        value = after_reshapes(value)
        step = value.only_consumer("Add")
        if not step or (term := other_input(step, value)).spec != value.spec:
            return False
        self._residual, self.end = term, step.output
        if (found := dequantised(term)) and found.is_per_tensor:
            self._residual, self.attrs["residual_levels"] = found.q, found.levels
        return True


def _may_read_bytes(step: Step | None) -> bool:
    if step and step.matches(_PRODUCTS):
        return bool(step.attrs.get("groups", 1) == 1)
    return bool(step and step.matches(["Add", "Reshape"]))


def _layer(site: Site, x: Value, weights: Value) -> _Layer:
    step = site.step
    require(weights.constant is not None, "the weights are not a constant")
    require(step.output.spec.size and x.spec.size, "the tensor is empty")
    if step.matches(["Conv2D"]):
        window = {name: each for name, each in step.attrs.items() if name != "offset_x"}
        sizes = convolution(x.spec.shape, weights.spec.shape, **window)
        is_plain = sizes.groups == 1 or sizes.inputs // sizes.groups % 4 == 0
    else:
        is_plain = weights.spec.rank == 2 and not step.attrs["adj_x1"]
    require(is_plain, "the kernel lacks the form")
    return _Layer(site)


@rule(call(" ".join(_PRODUCTS), X.where(dequantised), WEIGHTS.where(dequantised)))
def dequantised_product(site: Site, x: Value, weights: Value) -> Replacement:
    left, right = dequantised(x), dequantised(weights)
    assert left and right
    layer, program = _layer(site, x, right.q), site.program
    zero, scale = layer.as_filter(right.zero), layer.as_filter(right.scale)
    stored = layer.as_filter(np.asarray(right.q.constant))
    require(left.is_per_tensor and scale.size == len(scale), "a scale varies along the sum")
    ends = [stored.min() - zero, stored.max() - zero] if zero.any() or stored.dtype == uint8 else []
    fits = all(((each >= -128) & (each < 128)).all() for each in ends)
    require(fits and stored[0].size < _LONGEST_SUM, "the weights or their sums outgrow their type")
    centred = program.derive(
        ("centred", stored.shape, stored.strides, zero.tobytes()),
        [right.q],
        lambda _: (stored - zero).astype(int8) if ends else stored,
    )
    layer.attrs["fill"] = fill = int(left.zero.item()) - 128 * (left.q.spec.dtype == uint8)
    if fill:
        layer.bias = program.derive(
            ("zero's share", fill), [centred], lambda w: -fill * w.sum((1, 2, 3), int32)
        )
    layer.scale, layer.shift = (
        program.constant(scale.ravel() * left.scale.ravel()),
        site.step.input("bias"),
    )
    layer.take_epilogue()
    return layer.fused(left.q, centred)


@rule(call(" ".join(_PRODUCTS), X.where(lambda x: x.spec.dtype == int8), WEIGHTS))
def integer_product(site: Site, x: Value, weights: Value) -> Replacement:
    layer, program = _layer(site, x, weights), site.program
    layer.bias, term = site.step.input("bias"), layer.take_term(int32)
    if layer.bias and term:
        layer.bias = site.add("Add", layer.bias, term)
    layer.bias = layer.bias or term
    layer.take_scale()
    require(layer.scale, "no scale follows")
    layer.take_epilogue()
    stored = layer.as_filter(np.asarray(weights.constant))
    ordered = program.derive(("filter", stored.shape, stored.strides), [weights], lambda _: stored)
    return layer.fused(before_sign_change(_before_padding(layer, x)), ordered)


def _before_padding(layer: _Layer, x: Value) -> Value:
    """The input of a Pad that the convolution can do itself."""
    pad, attrs = x.producer("PadV3"), layer.attrs
    if not (pad and layer.is_first) or any((*attrs["pads"], attrs["padding"], attrs["auto_pad"])):
        return x
    source, amounts, filler = pad.by_port
    if pad.attrs["mode"] != "constant" or any(y and y.constant is None for y in (amounts, filler)):
        return x
    sides = [
        n for pair in pad_pairs(amounts.spec.ints(), pad.attrs["paddings_contiguous"]) for n in pair
    ]
    if any(sides[:4]) or min(sides) < 0 or (filler and filler.spec.dtype != int8):
        return x
    attrs |= {"pads": tuple(sides[4:]), "fill": filler.constant.item() if filler else 0}
    return source  # type: ignore[no-any-return]


def use_integer_kernels(program: Program) -> None:
    _RULES(program)
    program.keeps_weights_narrow = False
    fold_constants(program)


_RULES = Pass(dequantised_product, integer_product)
