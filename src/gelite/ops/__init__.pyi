# Generated from the registry by `make generate`; edit the declarations instead.
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

_In: TypeAlias = Any  # an array, a number or a list, or a PyTorch or symbolic tensor
_Out: TypeAlias = NDArray[Any] | Any  # an array, unless the inputs are of another kind
from gelite.ops import later as later, legacy as legacy

def Abs(x: _In, *, out: Any = ...) -> _Out:
    """`|x|`."""

def Add(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 + x2`. The inputs broadcast."""

def AddN(x: Sequence[_In], *, N: int | None = ..., out: Any = ...) -> _Out:
    """The sum of the `N` tensors in `x`."""

def AddV2(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """Add under TensorFlow's later name."""

def Adds(x: _In, *, value: float, out: Any = ...) -> _Out:
    """`x + value`."""

class _ApplyAdamWOutputs(NamedTuple):
    var: _Out
    m: _Out
    v: _Out

def ApplyAdamW(var: _In, m: _In, v: _In, beta1_power: _In, beta2_power: _In, lr: _In, weight_decay: _In, beta1: _In, beta2: _In, epsilon: _In, grad: _In, max_grad_norm: _In = ..., *, amsgrad: bool = ..., maximize: bool = ..., out: Any = ...) -> _ApplyAdamWOutputs:
    """One step of AdamW, which updates `var`, `m` and `v` in place."""

def ArgMaxD(x: _In, *, dimension: int, dtype: Any = ..., out: Any = ...) -> _Out:
    """ArgMaxV2, with `dimension` given by attribute."""

def ArgMaxV2(x: _In, dimension: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """The position along `dimension` of the first maximum, or of the first NaN."""

def ArgMin(x: _In, dimension: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """The position along `dimension` of the first minimum, or of the first NaN."""

def AutoBatch(x: Sequence[_In], *, batch_size: int, timeout: int = ..., padding: bool = ..., slide_stride: int = ..., out: Any = ...) -> tuple[_Out, ...]:
    """A stream node that stacks every `batch_size` steps on a new first axis."""

def AvgPool(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """TensorFlow's `avg_pool2d`: the mean of the real cells, with SAME or VALID `padding`."""

def AvgPoolUpdate(x1: _In, x2: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., ceil_mode: bool = ..., exclusive: bool = ..., out: Any = ...) -> _Out:
    """The window sums `x1`, each divided by the number of real cells under its window."""

def AvgPoolV2(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., global_pooling: bool = ..., ceil_mode: bool = ..., exclusive: bool = ..., divisor_override: int = ..., out: Any = ...) -> _Out:
    """The mean of each window, for windows as in MaxPoolV3."""

def Axpy(x1: _In, x2: _In, *, alpha: float, out: Any = ...) -> _Out:
    """`x1 + x2 * alpha`. The inputs broadcast."""

def AxpyV2(x1: _In, x2: _In, alpha: _In, *, out: Any = ...) -> _Out:
    """`x1 + x2 * alpha`. The inputs broadcast. Different dtypes are promoted, as in PyTorch."""

def BNInfer(x: _In, scale: _In, offset: _In, mean: _In, variance: _In, *, epsilon: float, data_format: str = ..., out: Any = ...) -> _Out:
    """`scale * (x - mean) / sqrt(variance + epsilon) + offset`, with one of each for a channel."""

def BatchMatMul(x1: _In, x2: _In, *, adj_x1: bool = ..., adj_x2: bool = ..., out: Any = ...) -> _Out:
    """`x1 @ x2` over the last two axes, which `adj_x1` and `adj_x2` swap first."""

def BatchMatMulV2(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, adj_x1: bool = ..., adj_x2: bool = ..., offset_x: int = ..., out: Any = ...) -> _Out:
    """`x1 @ x2 + bias` over the last two axes, which `adj_x1` and `adj_x2` swap first."""

class _BatchNormOutputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out
    reserve_space_1: _Out
    reserve_space_2: _Out
    reserve_space_3: _Out

def BatchNorm(x: _In, scale: _In, offset: _In, mean: _In = ..., variance: _In = ..., *, epsilon: float = ..., data_format: str = ..., is_training: bool = ..., exponential_avg_factor: float = ..., out: Any = ...) -> _BatchNormOutputs:
    """FusedBatchNormV2 with a sixth output, one element that means nothing."""

def BiasAdd(x: _In, bias: _In, *, data_format: str = ..., out: Any = ...) -> _Out:
    """`x` plus one `bias` for each channel: the last axis, or axis 1 if `data_format` is NC..."""

def BinaryCrossEntropy(x: _In, y: _In, weight: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """`-(y * log(x) + (1 - y) * log(1 - x)) * weight`, or its mean or sum."""

def BinaryCrossEntropyGrad(x: _In, y: _In, grad_output: _In, weight: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """`grad_output * (x - y) / max(x * (1 - x), 1e-12) * weight`, over `size(x)` for the mean."""

def BroadcastTo(x: _In, shape: _In, *, out: Any = ...) -> _Out:
    """`x` broadcast to `shape`, in which -1 keeps the dimension that `x` has."""

def BroadcastToD(x: _In, *, shape: int | Sequence[int], out: Any = ...) -> _Out:
    """BroadcastTo, with `shape` given by attribute."""

def Cast(x: _In, *, dst_type: Any, truncate: bool = ..., out: Any = ...) -> _Out:
    """`x` in the dtype `dst_type`, given by name or by its `ge::DataType` number."""

def Ceil(x: _In, *, out: Any = ...) -> _Out:
    """`x` rounded up to a whole number."""

def ClipByValue(x: _In, clip_value_min: _In, clip_value_max: _In, *, out: Any = ...) -> _Out:
    """`max(min(x, clip_value_max), clip_value_min)`. The inputs broadcast."""

def ClipByValueV2(x: _In, clip_value_min: _In, clip_value_max: _In, *, out: Any = ...) -> _Out:
    """`min(max(x, clip_value_min), clip_value_max)`. The inputs broadcast."""

def Concat(concat_dim: _In, x: Sequence[_In], *, N: int = ..., out: Any = ...) -> _Out:
    """ConcatV2 with the axis first."""

def ConcatD(x: Sequence[_In], *, concat_dim: int, N: int = ..., out: Any = ...) -> _Out:
    """ConcatV2, with `concat_dim` given by attribute."""

def ConcatV2(x: Sequence[_In], concat_dim: _In, *, N: int = ..., out: Any = ...) -> _Out:
    """The `N` tensors in `x`, joined along their axis `concat_dim`."""

def ConcatV2D(x: Sequence[_In], *, concat_dim: int, N: int = ..., out: Any = ...) -> _Out:
    """ConcatV2, with `concat_dim` given by attribute."""

def ConfusionSoftmaxGrad(grad: _In, x: _In, *, out: Any = ...) -> _Out:
    """`grad - sum(grad * x)` over the last axis: SoftmaxGrad without its final product with `x`."""

def Conv2D(x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int], dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """The cross-correlation of the images `x`, padded with zeros, with `filter`, plus `bias`."""

def Conv2DBackpropFilter(x: _In, filter_size: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int], dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """The gradient of Conv2D's `filter`, of shape `filter_size`, from that of its output."""

def Conv2DBackpropFilterD(x: _In, out_backprop: _In, *, filter_size: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv2DBackpropFilter, with `filter_size` given by attribute and a float32 result."""

def Conv2DBackpropInput(input_size: _In, filter: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int], dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """The gradient of Conv2D's `x`, of shape `input_size`, from that of its output."""

def Conv2DBackpropInputD(filter: _In, out_backprop: _In, *, input_size: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv2DBackpropInput, with `input_size` given by attribute. int8 gives int32."""

def Cos(x: _In, *, out: Any = ...) -> _Out:
    """The cosine of `x`, which is in radians."""

def Cumsum(x: _In, axis: _In, *, exclusive: bool = ..., reverse: bool = ..., out: Any = ...) -> _Out:
    """Running sums along `axis`, from its end if `reverse`, without the element if `exclusive`."""

def CumsumD(x: _In, *, axis: int, exclusive: bool = ..., reverse: bool = ..., out: Any = ...) -> _Out:
    """Cumsum, with `axis` given by attribute."""

def Div(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 / x2`. The inputs broadcast."""

def DropOutDoMask(x: _In, mask: _In, keep_prob: _In, *, out: Any = ...) -> _Out:
    """`x * (1 / keep_prob)` where the bit of DropOutGenMask's `mask` is 1, and +0 elsewhere."""

def DropOutDoMaskV3(x: _In, mask: _In, keep_prob: _In, *, out: Any = ...) -> _Out:
    """DropOutDoMask for a mask with a byte for each element, which is kept unless the byte is 0."""

def DropOutDoMaskV3D(x: _In, mask: _In, *, keep_prob: float, out: Any = ...) -> _Out:
    """DropOutDoMaskV3, with `keep_prob` given by attribute."""

def DropOutGenMask(shape: _In, prob: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """A bit for each element of a tensor of `shape`: 1, to keep it, with probability `prob`."""

def DropOutGenMaskV3(shape: _In, prob: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """DropOutGenMask with a byte, 0 or 1, for each bit. DropOutDoMaskV3 applies the result."""

def Dropout(x: _In, *, dropout_ratio: float = ..., scale_train: bool = ..., alpha: float = ..., beta: float = ..., training: bool = ..., seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """`x` unchanged, as GE removes this operator from an inference graph; Caffe's in training."""

def Equal(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 == x2`. The inputs broadcast."""

def Erf(x: _In, *, out: Any = ...) -> _Out:
    """The error function of `x`."""

def Exp(x: _In, *, base: float = ..., scale: float = ..., shift: float = ..., out: Any = ...) -> _Out:
    """`base ** (scale * x + shift)`, where a `base` of -1 stands for e."""

def ExpandDims(x: _In, axis: _In, *, out: Any = ...) -> _Out:
    """`x` with a new axis of size 1, at the position `axis` of the result."""

def Fill(dims: _In, value: _In, *, out: Any = ...) -> _Out:
    """A tensor of shape `dims` that is `value` everywhere. A scalar `dims` makes a vector."""

def FillD(value: _In, *, dims: int | Sequence[int], out: Any = ...) -> _Out:
    """Fill, with `dims` given by attribute."""

def Flatten(x: _In, *, axis: int = ..., out: Any = ...) -> _Out:
    """`x` as a matrix: the axes before `axis` make the rows, and the others the columns."""

def FlattenV2(x: _In, *, axis: int = ..., end_axis: int = ..., out: Any = ...) -> _Out:
    """`x` with the axes from `axis` to `end_axis`, both included, merged into one."""

def Floor(x: _In, *, out: Any = ...) -> _Out:
    """`x` rounded down to a whole number."""

def FloorDiv(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The exact quotient `x1 / x2`, rounded down, as by Python's `//`. The inputs broadcast."""

def FloorMod(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The remainder of FloorDiv, which has the sign of `x2`. The inputs broadcast."""

class _FusedBatchNormV2Outputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out
    reserve_space_1: _Out
    reserve_space_2: _Out

def FusedBatchNormV2(x: _In, scale: _In, offset: _In, mean: _In = ..., variance: _In = ..., *, epsilon: float = ..., data_format: str = ..., is_training: bool = ..., exponential_avg_factor: float = ..., out: Any = ...) -> _FusedBatchNormV2Outputs:
    """`y = scale * (x - mu) / sqrt(v + epsilon) + offset`, with one of each for a channel."""

def Gather(x: _In, indices: _In, *, validate_indices: bool = ..., batch_dims: int = ..., is_preprocessed: bool = ..., negative_index_support: bool = ..., out: Any = ...) -> _Out:
    """GatherV2 along the first axis after the `batch_dims`."""

def GatherElements(x: _In, index: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """One element of `x` for each of `index`: with `dim=1`, `y[i, j] = x[i, index[i, j]]`."""

def GatherV2(x: _In, indices: _In, axis: _In, *, batch_dims: int = ..., is_preprocessed: bool = ..., negative_index_support: bool = ..., out: Any = ...) -> _Out:
    """The slices of `x` at `indices` along `axis`, which the axes of `indices` replace."""

def GatherV2D(x: _In, indices: _In, *, axis: int, out: Any = ...) -> _Out:
    """GatherV2, with `axis` given by attribute."""

def Gelu(x: _In, *, out: Any = ...) -> _Out:
    """GELU in its tanh form: `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 * x**3)))`."""

def GeluGrad(dy: _In, x: _In, y: _In, *, out: Any = ...) -> _Out:
    """`dy` times the derivative of Gelu at `x`. Gelu's output `y` is not read. The inputs broadcast."""

def Greater(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 > x2`. The inputs broadcast."""

def GreaterEqual(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 >= x2`. The inputs broadcast."""

def HardSigmoid(input_x: _In, *, alpha: float = ..., beta: float = ..., out: Any = ...) -> _Out:
    """`alpha * input_x + beta`, clipped to [0, 1]."""

def HardSwish(x: _In, *, out: Any = ...) -> _Out:
    """`x * Relu6(x + 3) / 6`."""

def Identity(x: _In, *, out: Any = ...) -> _Out:
    """`x` unchanged."""

def InTopKV2(predictions: _In, targets: _In, k: _In, *, out: Any = ...) -> _Out:
    """For each row of `predictions`, whether fewer than `k` classes beat the row's target."""

def LRN(x: _In, *, depth_radius: int = ..., bias: float = ..., alpha: float = ..., beta: float = ..., norm_region: str = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """`x / (bias + alpha * W(x**2))**beta`, where W sums the channels within `depth_radius`."""

def LRNGrad(grads: _In, x: _In, y: _In, *, depth_radius: int = ..., bias: float = ..., alpha: float = ..., beta: float = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """`grads * n**-beta - 2 * alpha * beta * x * W(grads * y / n)`: the gradient of LRN."""

class _LayerNormOutputs(NamedTuple):
    y: _Out
    mean: _Out
    variance: _Out

def LayerNorm(x: _In, gamma: _In, beta: _In, *, begin_norm_axis: int = ..., begin_params_axis: int = ..., epsilon: float = ..., out: Any = ...) -> _LayerNormOutputs:
    """`gamma * (x - mean) / sqrt(variance + epsilon) + beta`, from `begin_norm_axis` on."""

class _LayerNormBetaGammaBackpropOutputs(NamedTuple):
    pd_gamma: _Out
    pd_beta: _Out

def LayerNormBetaGammaBackprop(dy: _In, x: _In, variance: _In, mean: _In, *, shape_gamma: int | Sequence[int], out: Any = ...) -> _LayerNormBetaGammaBackpropOutputs:
    """The last two outputs of LayerNormGrad, for a `gamma` of `shape_gamma`, always in float32."""

class _LayerNormGradOutputs(NamedTuple):
    pd_x: _Out
    pd_gamma: _Out
    pd_beta: _Out

def LayerNormGrad(dy: _In, x: _In, variance: _In, mean: _In, gamma: _In, *, out: Any = ...) -> _LayerNormGradOutputs:
    """The gradients of LayerNorm with respect to `x`, `gamma` and `beta`."""

class _LayerNormGradV3Outputs(NamedTuple):
    pd_x: _Out
    pd_gamma: _Out
    pd_beta: _Out

def LayerNormGradV3(dy: _In, x: _In, rstd: _In, mean: _In, gamma: _In, *, out: Any = ...) -> _LayerNormGradV3Outputs:
    """LayerNormGrad from the `rstd` of LayerNormV3 or V4, in place of the variance."""

class _LayerNormV3Outputs(NamedTuple):
    y: _Out
    mean: _Out
    rstd: _Out

def LayerNormV3(x: _In, gamma: _In, beta: _In, *, begin_norm_axis: int = ..., begin_params_axis: int = ..., epsilon: float = ..., out: Any = ...) -> _LayerNormV3Outputs:
    """LayerNorm with `rstd = 1 / sqrt(variance + epsilon)` as its third output."""

class _LayerNormV4Outputs(NamedTuple):
    y: _Out
    mean: _Out
    rstd: _Out

def LayerNormV4(x: _In, normalized_shape: _In, gamma: _In = ..., beta: _In = ..., *, epsilon: float = ..., out: Any = ...) -> _LayerNormV4Outputs:
    """LayerNormV3 over the last axes, which have `normalized_shape`, as PyTorch exports it."""

def LayerNormXBackprop(dy: _In, x: _In, variance: _In, mean: _In, gamma: _In, *, out: Any = ...) -> _Out:
    """The first output of LayerNormGrad."""

def LeakyRelu(x: _In, *, negative_slope: float = ..., out: Any = ...) -> _Out:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

def Less(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 < x2`. The inputs broadcast."""

def LessEqual(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 <= x2`. The inputs broadcast."""

def LinSpace(start: _In, stop: _In, num: _In, *, out: Any = ...) -> _Out:
    """`num` evenly spaced values: `start + i * (stop - start) / (num - 1)`."""

def LinSpaceD(assist: _In, start: _In, stop: _In, num: _In, *, out: Any = ...) -> _Out:
    """`assist * (stop - start) / (num - 1) + start`, where `assist` normally holds 0, 1, 2..."""

def Log(x: _In, *, base: float = ..., scale: float = ..., shift: float = ..., out: Any = ...) -> _Out:
    """The logarithm of `scale * x + shift` to `base`, where -1 stands for e."""

def LogSoftmax(logits: _In, *, axis: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`s - log(sum(exp(s)))` over `axis`, where `s = logits - max(logits)`."""

def LogSoftmaxGrad(grad: _In, x: _In, *, axis: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`grad - exp(x) * sum(grad)` over `axis`, where `x` is the output of LogSoftmax."""

def LogSoftmaxV2(logits: _In, *, axes: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """LogSoftmax under its later name, with `axes` for `axis`."""

def LogicalAnd(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 and x2`. The inputs broadcast."""

def LogicalNot(x: _In, *, out: Any = ...) -> _Out:
    """`not x`."""

def LogicalOr(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 or x2`. The inputs broadcast."""

def MaskedFill(x: _In, mask: _In, value: _In, *, out: Any = ...) -> _Out:
    """`value` where `mask` holds, and `x` elsewhere. The inputs broadcast."""

def MatMul(x1: _In, x2: _In, bias: _In = ..., *, transpose_x1: bool = ..., transpose_x2: bool = ..., out: Any = ...) -> _Out:
    """`x1 @ x2 + bias` for two matrices, either of which may be transposed first."""

def MatMulV2(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, transpose_x1: bool = ..., transpose_x2: bool = ..., offset_x: int = ..., out: Any = ...) -> _Out:
    """MatMul, which also takes int8 and int4."""

def MaxPool(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """TensorFlow's `max_pool2d`: MaxPoolV3 with SAME or VALID `padding`."""

def MaxPoolGradWithArgmaxV1(x: _In, grad: _In, argmax: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dtype: int = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., out: Any = ...) -> _Out:
    """The gradient of MaxPoolWithArgmaxV1's `x`: each `grad` is added to the cell that won."""

def MaxPoolV3(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., global_pooling: bool = ..., ceil_mode: bool = ..., out: Any = ...) -> _Out:
    """The largest real cell of each window, or NaN if one is."""

class _MaxPoolWithArgmaxV1Outputs(NamedTuple):
    y: _Out
    argmax: _Out

def MaxPoolWithArgmaxV1(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dtype: int = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., out: Any = ...) -> _MaxPoolWithArgmaxV1Outputs:
    """PyTorch's `max_pool2d` with indices: of equal cells the first wins, and of NaNs the last."""

def Maximum(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The larger of `x1` and `x2`; NaN if either is. The inputs broadcast."""

def Minimum(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The lesser of `x1` and `x2`; NaN if either is. The inputs broadcast."""

def MseLoss(predict: _In, label: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`(predict - label) ** 2`, or its mean or sum. The inputs broadcast."""

def MseLossGrad(predict: _In, label: _In, dout: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`2 * (predict - label) * dout`, divided by the number of elements for the mean."""

def Mul(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 * x2`. The inputs broadcast. Different dtypes are promoted, as in PyTorch."""

def Muls(x: _In, *, value: float, out: Any = ...) -> _Out:
    """`x * value`."""

def MultiMerge(input_proposal: _In, *, k_num: int, largest: bool = ..., out: Any = ...) -> _Out:
    """The middle stage of a top k: merge every four channels of SegmentSort's records into one."""

def Multinomial(logits: _In, num_samples: _In, *, dtype: Any = ..., seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """For each row of `logits`, `num_samples` classes drawn from its softmax, with replacement."""

class _NLLLossOutputs(NamedTuple):
    y: _Out
    total_weight: _Out

def NLLLoss(x: _In, target: _In, weight: _In = ..., *, reduction: str = ..., ignore_index: int = ..., out: Any = ...) -> _NLLLossOutputs:
    """`-weight[target] * x[target]` for each row of log-probabilities, or their mean or sum."""

def NLLLossGrad(x: _In, y_grad: _In, target: _In, weight: _In, total_weight: _In, *, reduction: str = ..., ignore_index: int = ..., out: Any = ...) -> _Out:
    """The gradient of NLLLoss: `-weight[target] * y_grad` at each row's target, and 0 elsewhere."""

def Neg(x: _In, *, out: Any = ...) -> _Out:
    """`-x`."""

def NotEqual(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 != x2`. The inputs broadcast."""

def OneHot(x: _In, depth: _In, on_value: _In, off_value: _In, *, axis: int = ..., out: Any = ...) -> _Out:
    """For each index in `x`, `depth` values along `axis`: `on_value` there, `off_value` elsewhere."""

def OneHotD(x: _In, on_value: _In, off_value: _In, *, depth: int, axis: int = ..., out: Any = ...) -> _Out:
    """OneHot, with `depth` given by attribute."""

def OnesLike(x: _In, *, out: Any = ...) -> _Out:
    """Ones, with the shape and dtype of `x`."""

def Pack(x: Sequence[_In], *, axis: int = ..., N: int = ..., out: Any = ...) -> _Out:
    """The `N` tensors in `x`, which have one shape, stacked along the new axis `axis`."""

def Pad(x: _In, paddings: _In, *, out: Any = ...) -> _Out:
    """`x` with a border of zeros: `paddings[i]` holds the amounts before and after axis `i`."""

def PadD(x: _In, *, paddings: int | Sequence[int] | Sequence[int | Sequence[int]], out: Any = ...) -> _Out:
    """Pad, with `paddings` given by attribute."""

def PadV3(x: _In, paddings: _In, constant_values: _In = ..., *, mode: str = ..., paddings_contiguous: bool = ..., out: Any = ...) -> _Out:
    """`x` with a border of `constant_values` (by default 0), of its mirror image, or of its edge."""

def PadV3D(x: _In, *, paddings: int | Sequence[int] | Sequence[int | Sequence[int]], constant_values: int = ..., mode: str = ..., paddings_contiguous: bool = ..., out: Any = ...) -> _Out:
    """PadV3, with `paddings` and `constant_values` given by attribute."""

def ParameterizedTruncatedNormal(shape: _In, means: _In, stdevs: _In, min: _In, max: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Normal values of the given `means` and `stdevs`, limited to [`min`, `max`]."""

def Pow(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 ** x2`. The inputs broadcast. Different dtypes are promoted, as in PyTorch."""

class _RandomChoiceWithMaskOutputs(NamedTuple):
    y: _Out
    mask: _Out

def RandomChoiceWithMask(x: _In, *, count: int = ..., seed: int = ..., seed2: int = ..., out: Any = ...) -> _RandomChoiceWithMaskOutputs:
    """The coordinates of `count` distinct true elements of `x`, or of all if `count` is 0."""

def RandomGamma(shape: _In, alpha: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """TensorFlow's samples of Gamma(`alpha`, 1), with the shape `shape + alpha.shape`."""

def RandomGammaGrad(alpha: _In, sample: _In, *, out: Any = ...) -> _Out:
    """How a sample of RandomGamma moves with `alpha`: `-(dF/dalpha) / (dF/dsample)`."""

def RandomPoisson(shape: _In, rate: _In, *, dtype: Any = ..., seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """TensorFlow's Poisson counts, with the shape `shape + rate.shape`."""

def RandomShuffle(x: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """`x` with its first axis in a random order, the same as TensorFlow's."""

def RandomStandardNormal(shape: _In, *, dtype: Any, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Normal values of mean 0 and variance 1: TensorFlow's, but for the last bits."""

def RandomUniform(shape: _In, *, dtype: Any, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Uniform values in [0, 1), the same as TensorFlow's bit for bit."""

def RandomUniformInt(shape: _In, min: _In, max: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Integers in [`min`, `max`), the same as TensorFlow's."""

def Range(start: _In, limit: _In, delta: _In, *, out: Any = ...) -> _Out:
    """`start`, `start + delta`, and so on, stopping short of `limit`, in the widest input dtype."""

def RangeD(x: _In, *, start: float, limit: float, delta: float, out: Any = ...) -> _Out:
    """Range by attributes: `start + x * delta`, where `x` holds 0, 1, 2... for each element."""

def RealDiv(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 / x2`. The inputs broadcast."""

def Reciprocal(x: _In, *, out: Any = ...) -> _Out:
    """`1 / x`."""

def ReduceAll(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """Whether all of `x` is true over `axes`."""

def ReduceAllD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceAll, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceAny(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """Whether any of `x` is true over `axes`."""

def ReduceAnyD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceAny, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceMax(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The maximum of `x` over `axes`: NaN if there is one, and the lowest value for no elements."""

def ReduceMaxD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceMax, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceMean(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The mean of `x` over `axes`: NaN for no floats, and rounded towards zero for integers."""

def ReduceMeanD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """ReduceMean, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceMin(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The minimum of `x` over `axes`: NaN if there is one, and the highest value for no elements."""

def ReduceMinD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceMin, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceProd(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The product of `x` over `axes`."""

def ReduceProdD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceProd, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceSum(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The sum of `x` over `axes`."""

def ReduceSumD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceSum, with `axes` given by attribute. By default, `[]` is every axis."""

def Relu(x: _In, *, out: Any = ...) -> _Out:
    """`max(x, 0)`."""

def Relu6(x: _In, *, out: Any = ...) -> _Out:
    """`min(max(x, 0), 6)`."""

def Relu6D(x: _In, *, scale: float = ..., out: Any = ...) -> _Out:
    """`min(max(x, 0), 6 * scale)`."""

def ReluGrad(gradients: _In, features: _In, *, out: Any = ...) -> _Out:
    """`gradients` where `features`, the input or output of Relu, is positive; 0 elsewhere. The inputs broadcast."""

def Reshape(x: _In, shape: _In, *, axis: int = ..., num_axes: int = ..., out: Any = ...) -> _Out:
    """`x` with the dimensions `shape`, of which one may be -1 for whatever remains."""

def ResizeBilinearV2(x: _In, size: _In, *, align_corners: bool = ..., half_pixel_centers: bool = ..., dtype: Any = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The images `x` at the height and width `size`, interpolated linearly, in `dtype`."""

def ResizeBilinearV2D(x: _In, *, size: int | Sequence[int], align_corners: bool = ..., half_pixel_centers: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """ResizeBilinearV2, with `size` given by attribute."""

def ResizeNearestNeighborV2(x: _In, size: _In, *, align_corners: bool = ..., half_pixel_centers: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The images `x` at the height and width `size`, each pixel copied from an old one."""

def ResizeNearestNeighborV2D(x: _In, *, size: int | Sequence[int], align_corners: bool = ..., half_pixel_centers: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """ResizeNearestNeighborV2, with `size` given by attribute."""

class _RmsNormOutputs(NamedTuple):
    y: _Out
    rstd: _Out

def RmsNorm(x: _In, gamma: _In, *, epsilon: float = ..., out: Any = ...) -> _RmsNormOutputs:
    """`x * rstd * gamma`, with `rstd = 1 / sqrt(mean(x**2) + epsilon)` over the axes of `gamma`."""

class _RotatedNMSOutputs(NamedTuple):
    selected_detections: _Out
    keep_indices: _Out

def RotatedNMS(boxes: _In, scores: _In, labels: _In, *, iou_threshold: float, is_angle: bool = ..., out: Any = ...) -> _RotatedNMSOutputs:
    """Keep each box, best score first, unless its IoU with a kept one exceeds `iou_threshold`."""

def Rsqrt(x: _In, *, out: Any = ...) -> _Out:
    """`1 / sqrt(x)`."""

def Scale(x: _In, w: _In = ..., b: _In = ..., *, bias_term: bool = ..., axis: int = ..., num_axis: int = ..., alpha: float = ..., beta: float = ..., out: Any = ...) -> _Out:
    """`alpha * (x * w + b)`, where `w` and `b` span `num_axis` axes of `x`, from `axis` on."""

class _ScanSQCodesOutputs(NamedTuple):
    actual_count: _Out
    sq_distance: _Out
    grouped_extreme_distance: _Out
    sq_ivf: _Out
    sq_index: _Out

def ScanSQCodes(ivf: _In, query: _In, bucket_list: _In, bucket_limits: _In, bucket_offsets: _In, vmin: _In, vdiff: _In, *, total_limit: int, group_size: int = ..., extreme_mode: int = ..., out: Any = ...) -> _ScanSQCodesOutputs:
    """Squared distances from `query` to the 8-bit vectors in some buckets of an inverted file."""

def SegmentSort(input_data: _In, input_index: _In, *, k_num: int, largest: bool = ..., out: Any = ...) -> _Out:
    """The first stage of a top k: cut a vector into segments, and sort the best `k_num` of each."""

def Select(condition: _In, x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1` where `condition` holds, and `x2` elsewhere."""

def SelectV2(condition: _In, then: _In, else_: _In, *, out: Any = ...) -> _Out:
    """`then` where `condition` holds, and `else` elsewhere. In Python that input is `else_`. The inputs broadcast."""

def Shape(x: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """The dimensions of `x`, as a vector."""

def ShuffleChannel(x: _In, *, group: int = ..., out: Any = ...) -> _Out:
    """Cut the channels into `group` runs, and take one channel from each run in turn."""

def Sigmoid(x: _In, *, out: Any = ...) -> _Out:
    """`1 / (1 + exp(-x))`."""

def SigmoidCrossEntropyWithLogits(predict: _In, target: _In, *, out: Any = ...) -> _Out:
    """`max(p, 0) - p * t + log(1 + exp(-|p|))`, for logits `p` and targets `t` of one shape."""

def SigmoidCrossEntropyWithLogitsGrad(predict: _In, target: _In, dout: _In, *, out: Any = ...) -> _Out:
    """`(sigmoid(predict) - target) * dout`, for three tensors of one shape."""

def SigmoidGrad(y: _In, dy: _In, *, complex_conj: bool = ..., out: Any = ...) -> _Out:
    """`dy * y * (1 - y)`, for Sigmoid's output `y`. The inputs broadcast."""

def Sin(x: _In, *, out: Any = ...) -> _Out:
    """The sine of `x`, which is in radians."""

class _SingleMergeOutputs(NamedTuple):
    output_data: _Out
    output_index: _Out

def SingleMerge(input_proposal: _In, *, k_num: int, largest: bool = ..., out: Any = ...) -> _SingleMergeOutputs:
    """The last stage of a top k: the best `k_num` values of up to four channels, and their indices."""

def Slice(x: _In, offsets: _In, size: _In, *, out: Any = ...) -> _Out:
    """The block of `x` that starts at `offsets` and has the shape `size`; -1 reaches the end."""

def SliceD(x: _In, *, offsets: int | Sequence[int], size: int | Sequence[int], out: Any = ...) -> _Out:
    """Slice, with `offsets` and `size` given by attribute."""

def SmoothL1Loss(predict: _In, label: _In, *, sigma: float = ..., out: Any = ...) -> _Out:
    """`d**2 / (2 * sigma)` where `|d| < sigma`, else `|d| - sigma / 2`, for `d = predict - label`."""

def SmoothL1LossGrad(predict: _In, label: _In, dout: _In, *, sigma: float = ..., out: Any = ...) -> _Out:
    """`clip(predict - label, -sigma, sigma) / sigma * dout`, for three tensors of one shape."""

def Softmax(x: _In, *, axis: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`exp(x - max(x)) / sum(exp(x - max(x)))` over `axis`."""

class _SoftmaxCrossEntropyWithLogitsOutputs(NamedTuple):
    loss: _Out
    backprop: _Out

def SoftmaxCrossEntropyWithLogits(features: _In, labels: _In, *, out: Any = ...) -> _SoftmaxCrossEntropyWithLogitsOutputs:
    """`loss = -sum(labels * log_softmax(features))` and `backprop = softmax(features) - labels`."""

def SoftmaxGrad(softmax: _In, grad_softmax: _In, *, axes: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`g*p - sum(g*p) * p` over `axes`, for Softmax's output `p` and its gradient `g`."""

def SoftmaxGradExt(grad: _In, x1: _In, x2: _In, *, axis: int | Sequence[int] = ..., keep_dims: bool = ..., out: Any = ...) -> _Out:
    """SoftmaxGrad of the output `x1` and its gradient `grad`, times `x2`, which broadcasts."""

def SoftmaxV2(x: _In, *, axes: int | Sequence[int] = ..., half_to_float: bool = ..., out: Any = ...) -> _Out:
    """Softmax under its later name, with `axes` for `axis`."""

def Softplus(x: _In, *, out: Any = ...) -> _Out:
    """`log(1 + exp(x))`."""

class _SparseSoftmaxCrossEntropyWithLogitsOutputs(NamedTuple):
    loss: _Out
    backprop: _Out

def SparseSoftmaxCrossEntropyWithLogits(features: _In, labels: _In, *, out: Any = ...) -> _SparseSoftmaxCrossEntropyWithLogitsOutputs:
    """`loss = -log_softmax(features)[label]` and its gradient, `softmax(features) - onehot(label)`."""

class _SparseSoftmaxCrossEntropyWithLogitsCCEOutputs(NamedTuple):
    out: _Out
    non: _Out

def SparseSoftmaxCrossEntropyWithLogitsCCE(features: _In, labels: _In, *, cross_entropy_is_grad: bool = ..., cross_entropy_mode: int = ..., softmax_cross_entropy_lossscale_div_batch: float = ..., out: Any = ...) -> _SparseSoftmaxCrossEntropyWithLogitsCCEOutputs:
    """Either the softmax cross-entropy of `[N, C]` features, or its gradient."""

def Split(split_dim: _In, x: _In, *, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """`x` cut along `split_dim` into `num_split` equal parts."""

def SplitD(x: _In, *, split_dim: int, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """Split, with `split_dim` given by attribute."""

def SplitV(x: _In, size_splits: _In, split_dim: _In, *, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """`x` cut along `split_dim` into parts of `size_splits`, where one -1 takes what remains."""

def SplitVD(x: _In, *, size_splits: int | Sequence[int], split_dim: int, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """SplitV, with `size_splits` and `split_dim` given by attribute."""

def Sqrt(x: _In, *, out: Any = ...) -> _Out:
    """The square root of `x`."""

def Square(x: _In, *, out: Any = ...) -> _Out:
    """`x * x`."""

def SquaredDifference(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`(x1 - x2) ** 2`. The inputs broadcast."""

def Squeeze(x: _In, *, axis: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`x` without the axes in `axis`, which have size 1; by default, without all such axes."""

def StatelessDropOutGenMask(shape: _In, prob: _In, seed: _In, seed1: _In, offset: _In = ..., *, out: Any = ...) -> _Out:
    """DropOutGenMask with `seed` as the key, and `offset` as the counter, low half first."""

def StatelessRandomNormalV2(shape: _In, key: _In, counter: _In, alg: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """RandomStandardNormal at a given `key` and `counter`; see StatelessRandomUniformV2."""

def StatelessRandomUniformV2(shape: _In, key: _In, counter: _In, alg: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """RandomUniform at a given `key` and `counter`, whose low half comes first."""

def StridedSlice(x: _In, begin: _In, end: _In, strides: _In, *, begin_mask: int = ..., end_mask: int = ..., ellipsis_mask: int = ..., new_axis_mask: int = ..., shrink_axis_mask: int = ..., out: Any = ...) -> _Out:
    """`x[begin[0]:end[0]:strides[0], ...]`, where bit `i` of a mask changes entry `i`."""

def StridedSliceD(x: _In, *, begin: int | Sequence[int], end: int | Sequence[int], strides: int | Sequence[int], begin_mask: int = ..., end_mask: int = ..., ellipsis_mask: int = ..., new_axis_mask: int = ..., shrink_axis_mask: int = ..., out: Any = ...) -> _Out:
    """StridedSlice, with `begin` and `end` and `strides` given by attribute."""

def StridedSliceV2(x: _In, begin: _In, end: _In, axes: _In = ..., strides: _In = ..., *, begin_mask: int = ..., end_mask: int = ..., ellipsis_mask: int = ..., new_axis_mask: int = ..., shrink_axis_mask: int = ..., out: Any = ...) -> _Out:
    """`x` cut to `begin[i]:end[i]:strides[i]` along each `axes[i]`, as Python would slice it."""

def Sub(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 - x2`. The inputs broadcast."""

def Swish(x: _In, *, scale: float = ..., out: Any = ...) -> _Out:
    """`x * sigmoid(scale * x)`, which is SiLU when `scale` is 1."""

def Sxpy(x1: _In, x2: _In, alpha: _In = ..., *, out: Any = ...) -> _Out:
    """`x1 - x2 * alpha`, where `alpha` is 1 if absent. The inputs broadcast. Different dtypes are promoted, as in PyTorch."""

def Tanh(x: _In, *, out: Any = ...) -> _Out:
    """The hyperbolic tangent of `x`."""

def TanhGrad(y: _In, dy: _In, *, complex_conj: bool = ..., out: Any = ...) -> _Out:
    """`dy * (1 - y * y)`, for Tanh's output `y`. The inputs broadcast."""

def TensorMove(x: _In, *, out: Any = ...) -> _Out:
    """A copy of `x`, which a later update of `x` in place does not reach."""

def Tile(x: _In, multiples: _In, *, out: Any = ...) -> _Out:
    """`x` repeated `multiples[i]` times along axis `i`."""

def TileD(x: _In, *, multiples: int | Sequence[int], out: Any = ...) -> _Out:
    """Tile, with `multiples` given by attribute."""

def TimeBatch(x: Sequence[_In], *, window: int, batch_dim: int = ..., drop_remainder: bool = ..., out: Any = ...) -> tuple[_Out, ...]:
    """A stream node that joins steps until their `start` and `end` cover `window` milliseconds."""

class _TopKOutputs(NamedTuple):
    values: _Out
    indices: _Out

def TopK(x: _In, k: _In, *, sorted: bool = ..., largest: bool = ..., dim: int = ..., out: Any = ...) -> _TopKOutputs:
    """TopKV2 under its earlier name."""

class _TopKDOutputs(NamedTuple):
    values: _Out
    indices: _Out

def TopKD(x: _In, assist_seq: _In, *, k: int, sorted: bool = ..., dim: int = ..., largest: bool = ..., out: Any = ...) -> _TopKDOutputs:
    """TopKV2, with `k` given by attribute. `assist_seq`, the device's index table, is not read."""

class _TopKV2Outputs(NamedTuple):
    values: _Out
    indices: _Out

def TopKV2(x: _In, k: _In, *, sorted: bool = ..., dim: int = ..., largest: bool = ..., out: Any = ...) -> _TopKV2Outputs:
    """The `k` largest elements along `dim`, or without `largest` the smallest, and their positions."""

def TransData(src: _In, *, src_format: str, dst_format: str, src_subformat: int = ..., dst_subformat: int = ..., groups: int = ..., dst_shape: int | Sequence[int] | None = ..., out: Any = ...) -> _Out:
    """`src` in another format: between plain ones, or to or from a blocked format of the device."""

def Transpose(x: _In, perm: _In, *, out: Any = ...) -> _Out:
    """`x` with its axes reordered: axis `i` of `y` is axis `perm[i]` of `x`."""

def TransposeBatchMatMul(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, perm_x1: int | Sequence[int] = ..., perm_x2: int | Sequence[int] = ..., perm_y: int | Sequence[int] = ..., offset_x: int = ..., out: Any = ...) -> _Out:
    """`transpose(transpose(x1, perm_x1) @ transpose(x2, perm_x2) + bias, perm_y)`."""

def TransposeD(x: _In, *, perm: int | Sequence[int], out: Any = ...) -> _Out:
    """Transpose, with `perm` given by attribute."""

def Tril(x: _In, *, diagonal: int = ..., out: Any = ...) -> _Out:
    """The matrices in `x`, with zeros above `diagonal`: 0 is the main one, and 1 the next up."""

def Triu(x: _In, *, diagonal: int = ..., out: Any = ...) -> _Out:
    """The matrices in `x`, with zeros below `diagonal`: 0 is the main one, and 1 the next up."""

def TruncatedNormal(shape: _In, *, seed: int = ..., seed2: int = ..., dtype: Any = ..., out: Any = ...) -> _Out:
    """Standard normal values, drawn again where the magnitude is 2 or more, as in TensorFlow."""

def Unpack(x: _In, *, num: int, axis: int = ..., out: Any = ...) -> tuple[_Out, ...]:
    """The `num` slices of `x` along `axis`, each without that axis: the inverse of Pack."""

def Unsqueeze(x: _In, *, axes: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`x` with new axes of size 1, at the positions `axes` of the result."""

def ZerosLike(x: _In, *, out: Any = ...) -> _Out:
    """Zeros, with the shape and dtype of `x`."""
