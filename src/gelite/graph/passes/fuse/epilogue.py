"""Finds the steps after a product or a convolution that its kernel can do on the way out."""

import numpy as np

from gelite.core.dtypes import Array, float32, float64
from gelite.core.tensor_spec import Shape
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.chains import constant_factor, is_tame, other_input, rounding_after
from gelite.graph.passes.rules import Replacement, Site
from gelite.graph.passes.views import after_reshapes, reshaped
from gelite.ops.matmul.fused import ACTIVATIONS, SIGMOID_PRODUCT
from gelite.ops.norm.batch_norm import channel_axes

_EXACT_ACTIVATIONS = ("Relu", "Relu6")
BATCH_NORMS = ("BNInfer", "BatchNorm", "FusedBatchNormV2")


def is_inference_norm(step: Step) -> bool:
    """Whether `step` is a batch normalisation by given statistics, of which only `y` is read."""
    return (
        step.matches(BATCH_NORMS)
        and not step.attrs.get("is_training")
        and not any(output.uses for output in step.outputs[1:])
    )


class Epilogue:
    """The steps after `sums` that its kernel can do; `end` is their result, but for a reshape.

    Each step keeps its own place in the epilogue, and so its rounding: constants are never merged.
    """

    def __init__(self, site: Site, sums: Value, bias: Value | None) -> None:
        self._site, self._program = site, site.program
        self._channels = sums.spec.shape[-1]
        self.end = sums
        self._bias = bias
        self._scale: Value | None = None
        self._shift: Value | None = None
        self._residual: Value | None = None
        self.activation: str | None = None
        # The epilogue rounds neither a bare sum nor a bare product, which float32 does not need.
        unrounded = sums.spec.dtype == float32
        if unrounded and not bias:
            self._bias = self._take_term()
        self.rounding, self.end = rounding_after(self.end)
        start = self.end
        if not self._take_norm():
            self._scale = self._take_factor()
            self._shift = self._take_term() if unrounded or not self._scale else None
        if not self._rounds_alike(start):
            self._scale = self._shift = None
        start = self.end
        self._take_residual()
        if not self._rounds_alike(start):
            self._residual = None
        start = self.end
        self._take_activation()
        if self.activation not in _EXACT_ACTIVATIONS and not self._rounds_alike(start):
            self.activation = None

    @property
    def attrs(self) -> dict[str, str | None]:
        return {"activation": self.activation, "rounding": self.rounding}

    def inputs(self, shape: Shape) -> list[Value | None]:
        """The bias, scale, shift and residual of a fused step whose result has `shape`."""
        residual = self._residual and reshaped(self._site, self._residual, shape)
        return [self._bias, self._scale, self._shift, residual]

    def replaced_by(self, fused: Value) -> Replacement:
        return Replacement(self.end, reshaped(self._site, fused, self.end.spec.shape))

    def _next(self, *labels: str) -> tuple[Step | None, Value]:
        """The one step that reads the result so far, if it keeps its spec, and what it reads."""
        value = after_reshapes(self.end)
        step = value.only_consumer(*labels)
        return step if step and step.outputs and step.output.spec == value.spec else None, value

    def _rounds_alike(self, start: Value) -> bool:
        """Take the rounding that must follow the steps since `start`, or else go back there."""
        if not self.rounding or self.end is start:
            return True
        rounding, end = rounding_after(self.end)
        self.end = end if rounding == self.rounding else start
        return rounding == self.rounding

    def _by_channel(self, constant: Array | None, value: Value) -> Value | None:
        if constant is None:
            return None
        along = constant.shape[-1:] == value.spec.shape[-1:] == (constant.size,)
        if constant.size != 1 and not (along and constant.size == self._channels):
            return None
        return self._program.constant(np.full(self._channels, constant.ravel(), float32))

    def _take_factor(self) -> Value | None:
        step, value = self._next("Mul", "Muls", "RealDiv", "Div")
        factor = self._by_channel(constant_factor(step, value), value) if step else None
        if step and factor:
            self.end = step.output
        return factor

    def _take_term(self) -> Value | None:
        step, value = self._next("Add", "Sub")
        if step is None or (given := other_input(step, value)).spec.dtype != value.spec.dtype:
            return None
        adds, term = step.matches(["Add"]), None
        if given.constant is not None and (adds or step.inputs[0] is value):
            term = self._by_channel(given.constant if adds else -given.constant, value)
        elif adds and given.spec.shape == value.spec.shape[-1:] == (self._channels,):
            term = given
        if term:
            self.end = step.output
        return term

    def _take_norm(self) -> bool:
        step, value = self._next(*BATCH_NORMS)
        if not step or not is_inference_norm(step) or step.inputs[0] is not value:
            return False
        rank, constants = value.spec.rank, [x.constant for x in step.inputs[1:] if x]
        if rank > 4 or channel_axes(rank, step.attrs["data_format"]) != (rank - 1,):
            return False
        known = [x.astype(float64) for x in constants if x is not None]
        if len(known) < 4 or value.spec.shape[-1] != self._channels:
            return False
        scale, offset, mean, variance = known
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + step.attrs["epsilon"])
            term = offset - mean * factor
        if not is_tame(factor, term):
            return False
        self._scale, self._shift = (self._by_channel(x, value) for x in (factor, term))
        self.end = step.output
        return True

    def _take_residual(self) -> None:
        step, value = self._next("Add")
        if step and (term := other_input(step, value)).spec == value.spec:
            self._residual, self.end = term, step.output

    def _take_activation(self) -> None:
        x = after_reshapes(self.end)
        step = x.only_consumer(*ACTIVATIONS)
        if step and step.attrs == step.operator.schema.accept_attrs({}):
            self.end, self.activation = step.output, step.operator.label
        gates = [each for each in x.consumers if each and each.matches(["Sigmoid"])]
        if self.rounding and gates and len(x.uses) == 2:
            rounding, gate = rounding_after(gates[0].output)
            product = gate.only_consumer("Mul")
            if rounding == self.rounding and product and other_input(product, gate) is x:
                self.end, self.activation = product.output, SIGMOID_PRODUCT
