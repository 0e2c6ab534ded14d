"""Activations that have parameters, and the softmax family."""

from gelite.core.dtypes import float32, is_float
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import as_tensor, shape_of, size_of, widened


@lowering("LeakyRelu")
def leaky_relu(node: OnnxNode, x: Traced, *, alpha: float = 0.01) -> Traced:
    return op.LeakyRelu(x, negative_slope=alpha)


@lowering("PRelu")
def parametric_relu(node: OnnxNode, x: Traced, slope: Traced) -> Traced:
    return op.SelectV2(x < 0, x * slope, x)  # GE's PRelu lines a vector up with the channels


@lowering("ThresholdedRelu")
def thresholded_relu(node: OnnxNode, x: Traced, *, alpha: float = 1.0) -> Traced:
    return op.SelectV2(widened(x) > alpha, x, 0)


@lowering("Elu")
def elu(node: OnnxNode, x: Traced, *, alpha: float = 1.0) -> Traced:
    return op.Elu(x, alpha=alpha)


@lowering("Selu")
def selu(
    node: OnnxNode,
    x: Traced,
    *,
    alpha: float = 1.6732632423543772,
    gamma: float = 1.0507009873554805,
) -> Traced:
    return op.Elu(x, alpha=alpha, scale=gamma)


@lowering("Celu")
def celu(node: OnnxNode, x: Traced, *, alpha: float = 1.0) -> Traced:
    return op.Celu(x, alpha1=alpha, alpha2=alpha)


@lowering("HardSigmoid")
def hard_sigmoid(node: OnnxNode, x: Traced, *, alpha: float = 0.2, beta: float = 0.5) -> Traced:
    return op.HardSigmoid(x, alpha=alpha, beta=beta)


@lowering("Swish")
def swish(node: OnnxNode, x: Traced, *, alpha: float = 1.0) -> Traced:
    return op.Swish(x, scale=alpha)


@lowering("Gelu")
def gelu(node: OnnxNode, x: Traced, *, approximate: str = "none") -> Traced:
    if approximate not in ("none", "tanh"):
        raise ArgumentError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return op.Gelu(x) if approximate == "tanh" else op.GeluV2(x, approximate="none")


@lowering("Shrink")
def shrink(node: OnnxNode, x: Traced, *, lambd: float = 0.5, bias: float = 0.0) -> Traced:
    wide = widened(x) if is_float(x.dtype) else x.astype(float32)
    shrunk = op.SelectV2(wide < -lambd, wide + bias, op.SelectV2(wide > lambd, wide - bias, 0))
    return shrunk.astype(x.dtype)


def _hardmax(x: Traced, axis: int) -> Traced:
    depth = as_tensor(size_of(x, axis))
    return op.OneHot(op.ArgMaxV2(x, axis), depth, constant(1, x.dtype), 0, axis=axis)


@lowering("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: OnnxNode, x: Traced, *, axis: int | None = None) -> Traced:
    def along(rows: Traced, axis: int) -> Traced:
        if node.type == "Hardmax":
            return _hardmax(rows, axis)
        return op(f"{node.type}V2", rows, axes=[axis])

    if node.opset >= 13:
        return along(x, -1 if axis is None else axis)
    # Before that, all the axes from `axis` on are taken together.
    first = 1 if axis is None else axis
    if first == -1 or (x.ranked and normalize_axis(first, x.rank) == x.rank - 1):
        return along(x, first)
    return op.Reshape(along(op.Flatten(x, axis=first), 1), shape_of(x))
