"""Activations that have parameters, and the softmax family."""

from gelite.core.dtypes import float32, is_float
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis
from gelite.formats.onnx.lowering import OnnxNode, Tensor, constant, ge, lowering
from gelite.formats.onnx.sizes import as_tensor, shape_of, size_of


@lowering("LeakyRelu")
def leaky_relu(node: OnnxNode, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return ge.LeakyRelu(x, negative_slope=alpha)


@lowering("PRelu")
def parametric_relu(node: OnnxNode, x: Tensor, slope: Tensor) -> Tensor:
    return ge.SelectV2(x < 0, x * slope, x)  # GE's PRelu lines a vector up with the channels


@lowering("ThresholdedRelu")
def thresholded_relu(node: OnnxNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ge.SelectV2(x > alpha, x, 0)


@lowering("Elu")
def elu(node: OnnxNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ge.Elu(x, alpha=alpha)


@lowering("Selu")
def selu(
    node: OnnxNode,
    x: Tensor,
    *,
    alpha: float = 1.6732632423543772,
    gamma: float = 1.0507009873554805,
) -> Tensor:
    return ge.Elu(x, alpha=alpha, scale=gamma)


@lowering("Celu")
def celu(node: OnnxNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ge.Celu(x, alpha1=alpha, alpha2=alpha)


@lowering("HardSigmoid")
def hard_sigmoid(node: OnnxNode, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return ge.HardSigmoid(x, alpha=alpha, beta=beta)


@lowering("Swish")
def swish(node: OnnxNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ge.Swish(x, scale=alpha)


@lowering("Gelu")
def gelu(node: OnnxNode, x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ArgumentError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return ge.Gelu(x) if approximate == "tanh" else ge.GeluV2(x, approximate="none")


@lowering("Shrink")
def shrink(node: OnnxNode, x: Tensor, *, lambd: float = 0.5, bias: float = 0.0) -> Tensor:
    wide = x if is_float(x.dtype) else x.astype(float32)
    shrunk = ge.SelectV2(wide < -lambd, wide + bias, ge.SelectV2(wide > lambd, wide - bias, 0))
    return shrunk.astype(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    depth = as_tensor(size_of(x, axis))
    return ge.OneHot(ge.ArgMaxV2(x, axis), depth, constant(1, x.dtype), 0, axis=axis)


@lowering("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: OnnxNode, x: Tensor, *, axis: int | None = None) -> Tensor:
    def along(rows: Tensor, axis: int) -> Tensor:
        if node.type == "Hardmax":
            return _hardmax(rows, axis)
        return ge(f"{node.type}V2", rows, axes=[axis])

    if node.opset >= 13:
        return along(x, -1 if axis is None else axis)
    # Before that, all the axes from `axis` on are taken together.
    first = 1 if axis is None else axis
    if first == -1 or (x.ranked and normalize_axis(first, x.rank) == x.rank - 1):
        return along(x, first)
    return ge.Reshape(along(ge.Flatten(x, axis=first), 1), shape_of(x))
