"""Finds the steps after a product or a convolution that its kernel can do on the way out."""

from typing import Any

import numpy as np

from gelite.core.dtypes import Array, float32, float64
from gelite.core.tensor_spec import Shape
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.matmul_operands import after_reshapes, reshaped
from gelite.ops.matmul.fused import ACTIVATIONS
from gelite.ops.norm.batch_norm import channel_axes

BATCH_NORMS = ("BNInfer", "BatchNorm", "FusedBatchNormV2")
_LARGEST_FACTOR = 1e30  # so that folding constants cannot overflow where the steps would not


def other_input(step: Step, value: Value) -> Value:
    """The input of a binary step that is not `value`."""
    first, second = step.by_port
    return second if first is value else first  # type: ignore[no-any-return]


def constant_factor(step: Step, value: Value) -> Array | None:
    """The constant that `step` multiplies `value` by, if that is what it does."""
    label = step.operator.label
    if step.output.spec != value.spec:
        return None
    if label == "Muls":
        return np.array(step.attrs["value"], float64)
    if label == "Mul" or (label in ("RealDiv", "Div") and step.inputs[0] is value):
        constant = other_input(step, value).constant
        if constant is not None:
            with np.errstate(all="ignore"):
                wide = constant.astype(float64)
                return np.asarray(wide if label == "Mul" else 1 / wide)
    return None


def is_tame(*constants: Any) -> bool:
    return all((np.abs(x) < _LARGEST_FACTOR).all() for x in constants)


def is_inference_norm(step: Step) -> bool:
    """Whether `step` is a batch normalisation by given statistics, of which only `y` is read."""
    return (
        step.matches(BATCH_NORMS)
        and not step.attrs.get("is_training")
        and not any(output.uses for output in step.outputs[1:])
    )


class Tail:
    """`end` equals `activation(sums * scale + bias + residual)`, but for a reshape."""

    def __init__(self, program: Program, sums: Value, bias: Value | None) -> None:
        self._program = program
        self._channels = sums.spec.shape[-1]
        self.end = sums
        self._scale: Any = 1.0
        self._shift: Any = 0.0
        self._bias = bias  # one that is known only at run time
        self._residual: Value | None = None
        self.activation: str | None = None
        if bias and bias.constant is not None:
            self._shift, self._bias = bias.constant.astype(float64), None
        while self._take_affine():
            pass
        self._take_residual()
        if step := after_reshapes(self.end).only_consumer(*ACTIVATIONS):
            self.end, self.activation = step.output, step.operator.label

    def inputs(self, shape: Shape, like: Step) -> list[Value | None]:
        """The scale, bias and residual of a fused step whose result has `shape`."""

        def vector(values: Any, neutral: float) -> Value | None:
            full = np.full(self._channels, values, float32)
            return None if (full == neutral).all() else self._program.constant(full)

        residual = self._residual and reshaped(self._program, self._residual, shape, like)
        return [vector(self._scale, 1), self._bias or vector(self._shift, 0), residual]

    def replace_by(self, fused: Step) -> None:
        result = reshaped(self._program, fused.output, self.end.spec.shape, fused)
        self._program.replace(self.end, result)

    def _fits_channels(self, shape: Shape, value: Value) -> bool:
        size = np.prod(shape)
        return bool(size == 1 or size == shape[-1] == value.spec.shape[-1] == self._channels)

    def _take_affine(self) -> bool:
        value = after_reshapes(self.end)
        step = value.only_consumer()
        if self._bias or not step or not step.outputs or step.output.spec != value.spec:
            return False
        affine = self._affine(step, value)
        if affine is None or not all(self._fits_channels(np.shape(x), value) for x in affine):
            return False
        factor, term = map(np.ravel, affine)
        with np.errstate(all="ignore"):
            scale, shift = self._scale * factor, self._shift * factor + term
        if not is_tame(scale, shift):
            return False
        self._scale, self._shift, self.end = scale, shift, step.output
        return True

    @staticmethod
    def _affine(step: Step, value: Value) -> tuple[Any, Any] | None:
        """`(a, b)`, if `step` computes `value * a + b` with constants."""
        if (factor := constant_factor(step, value)) is not None:
            return factor, 0.0
        if step.matches(["Add"]) and (term := other_input(step, value).constant) is not None:
            return 1.0, np.asarray(term, float64)
        if not is_inference_norm(step) or step.inputs[0] is not value:
            return None
        rank, constants = value.spec.rank, [x.constant for x in step.inputs[1:] if x]
        if rank > 4 or channel_axes(rank, step.attrs["data_format"]) != (rank - 1,):
            return None
        known = [x.astype(float64) for x in constants if x is not None]
        if len(known) < 4:
            return None
        scale, offset, mean, variance = known
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + step.attrs["epsilon"])
            return factor, offset - mean * factor

    def _take_residual(self) -> None:
        value = after_reshapes(self.end)
        step = value.only_consumer("Add")
        if not step or step.output.spec != value.spec:
            return
        term = other_input(step, value)
        is_bias = term.spec.shape == value.spec.shape[-1:] == (self._channels,)
        if term.spec == value.spec:
            self._residual, self.end = term, step.output
        elif is_bias and not self._bias and not np.any(self._shift):
            self._bias, self.end = term, step.output
            self._take_residual()
