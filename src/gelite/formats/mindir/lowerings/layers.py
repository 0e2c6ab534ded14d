"""Products, norms, losses and the recurrent layer."""

from typing import Any

from gelite.core.errors import UnsupportedError
from gelite.core.tracing import Traced, op
from gelite.formats.mindir.lowering import (
    Choice,
    Number,
    Sizes,
    chosen,
    ints,
    layout_of,
    lowering,
    sizes,
)
from gelite.graph.frontend.products import matrix_product
from gelite.graph.frontend.sizes import concatenated, flat, reshaped, rounding_once

_NCDHW = 12  # among the formats
_REDUCTIONS = ("sum", "mean", "none")
_ONNX_GATES = (0, 3, 1, 2)  # i, o, f and g, among MindSpore's i, f, g and o


@lowering("MatMul", "Mm")
def matmul(a: Traced, b: Traced, transpose_a: bool = False, transpose_b: bool = False) -> Traced:
    return matrix_product("MatMulV2", a, b, transpose_a, transpose_b)


@lowering("BatchMatMul", "BatchMatMulExt")
def batch_matmul(
    a: Traced, b: Traced, transpose_a: bool = False, transpose_b: bool = False
) -> Traced:
    return matrix_product("BatchMatMulV2", a, b, transpose_a, transpose_b)


@lowering("MatMulExt")
def numpy_matmul(a: Traced, b: Traced) -> Traced:
    rows, columns = (
        a if a.rank > 1 else op.ExpandDims(a, 0),
        b if b.rank > 1 else op.ExpandDims(b, -1),
    )
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1]
    y = batch_matmul(rows, columns)
    return op.Squeeze(y, axis=added) if added else y


@lowering("Dense")
def dense(x: Traced, weights: Traced, bias: Traced | None = None) -> Traced:
    y = numpy_matmul(x, op.Transpose(weights, (1, 0)) if weights.rank > 1 else weights)
    return y if bias is None else y + bias


@lowering("BiasAdd")
def add_bias(x: Traced, bias: Traced, format: Choice = "NCHW") -> Traced:
    return op.BiasAdd(
        x, bias, data_format="NCHW" if format in ("NCDHW", _NCDHW) else layout_of(format)
    )


@lowering("Softmax")
def softmax(x: Traced, axis: Sizes = -1) -> Traced:
    return op.SoftmaxV2(x, axes=ints(axis))


@lowering("LogSoftmax")
def log_softmax(x: Traced, axis: Sizes = -1) -> Traced:
    return op.LogSoftmaxV2(x, axes=ints(axis))


@lowering("BatchNorm")
def batch_norm(
    x: Traced,
    scale: Traced,
    offset: Traced,
    mean: Traced,
    variance: Traced,
    is_training: bool = False,
    epsilon: Number = 1e-5,
    momentum: Number = 0.1,
    format: Choice = "NCHW",
) -> Any:
    """For inference."""
    if is_training:
        raise UnsupportedError("it is in training mode; call set_train(False) before the export")
    y = op.BNInfer(x, scale, offset, mean, variance, epsilon=epsilon, data_format=layout_of(format))
    return (y,)


@lowering("LayerNorm")
def layer_norm(
    x: Traced,
    gamma: Traced,
    beta: Traced,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: Number = 1e-7,
) -> Any:
    axes = {"begin_norm_axis": begin_norm_axis, "begin_params_axis": begin_params_axis}
    return op.outputs("LayerNorm", x, gamma, beta, epsilon=epsilon, **axes)


@lowering("GroupNorm")
def group_norm(x: Traced, groups: int, gamma: Traced, beta: Traced, epsilon: Number = 1e-5) -> Any:
    return (op.GroupNorm(x, gamma, beta, num_groups=groups, eps=epsilon, data_format="NCHW"),)


@lowering("LRN")
def local_response(
    x: Traced,
    depth_radius: int = 5,
    bias: Number = 1.0,
    alpha: Number = 1.0,
    beta: Number = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Traced:
    return op.LRN(
        x, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, norm_region=norm_region
    )


@lowering("L2Normalize")
def normalise(x: Traced, axis: Sizes = 0, epsilon: Number = 1e-4) -> Traced:
    def work(wide: Traced) -> Traced:
        return wide / op.Sqrt(
            op.Maximum(op.ReduceSum(wide * wide, sizes(axis), keep_dims=True), epsilon)
        )

    return rounding_once(work, [x])  # type: ignore[no-any-return]


@lowering("SoftmaxCrossEntropyWithLogits")
def dense_loss(logits: Traced, labels: Traced) -> Any:
    return op.outputs("SoftmaxCrossEntropyWithLogits", logits, labels)


@lowering("SparseSoftmaxCrossEntropyWithLogits")
def sparse_loss(logits: Traced, labels: Traced, is_grad: bool = False) -> Traced:
    """Not its gradient."""
    if is_grad:
        raise UnsupportedError("is_grad must be false")
    return op.ReduceMean(op.SparseSoftmaxCrossEntropyWithLogits(logits, labels), [0])


@lowering("SigmoidCrossEntropyWithLogits")
def sigmoid_loss(logits: Traced, labels: Traced) -> Traced:
    return op.SigmoidCrossEntropyWithLogits(logits, labels)


@lowering("BinaryCrossEntropy")
def binary_loss(
    x: Traced, labels: Traced, weights: Traced | None = None, reduction: Choice = "mean"
) -> Traced:
    return op.BinaryCrossEntropy(
        x, labels, weights, reduction=chosen("reduction", reduction, _REDUCTIONS)
    )


@lowering("BCEWithLogitsLoss")
def binary_loss_of_logits(
    x: Traced,
    labels: Traced,
    weights: Traced | None = None,
    positive: Traced | None = None,
    reduction: Choice = "mean",
) -> Traced:
    return op.SigmoidCrossEntropyWithLogitsV2(
        x, labels, weights, positive, reduction=chosen("reduction", reduction, _REDUCTIONS)
    )


@lowering("SmoothL1Loss")
def smooth_loss(
    x: Traced, labels: Traced, beta: Number = 1.0, reduction: Choice = "none"
) -> Traced:
    return op.SmoothL1LossV2(
        x, labels, sigma=beta, reduction=chosen("reduction", reduction, _REDUCTIONS)
    )


@lowering("LSTM")
def lstm(
    x: Traced,
    h: Traced,
    c: Traced,
    weights: Traced,
    input_size: int,
    hidden_size: int,
    num_layers: int = 1,
    has_bias: bool = True,
    bidirectional: bool = False,
    proj_size: int = 0,
) -> Any:
    """One layer in one direction, as `nn.LSTM` exports each."""
    if num_layers != 1 or bidirectional or proj_size:
        raise UnsupportedError("it must be one layer in one direction, without a projection")
    widths = [input_size, hidden_size, *[1] * has_bias]
    lengths = [4 * hidden_size * width for width in widths]
    w, r, *bias = (
        reshaped(op.GatherV2(reshaped(part, [4, -1]), _ONNX_GATES, 0), [1, 4 * hidden_size, -1])
        for part in op.outputs("SplitV", flat(weights), lengths, 0, num_split=len(lengths))
    )
    b = reshaped(concatenated([*bias, op.ZerosLike(*bias)], 1), [1, -1]) if bias else None
    y, *states = op.outputs("CommonLSTM", x, w, r, b, None, h, c, hidden_size=hidden_size)
    return op.Squeeze(y, axis=[1]), *states
