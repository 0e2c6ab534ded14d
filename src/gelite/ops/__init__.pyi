# Generated from the registry by `make generate`; edit the declarations instead.
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

_In: TypeAlias = Any  # an array, a number or a list, or a PyTorch or symbolic tensor
_Out: TypeAlias = NDArray[Any] | Any  # an array, unless the inputs are of another kind
from gelite.ops import later as later, legacy as legacy

def Abs(x: _In, *, out: Any = ...) -> _Out:
    """`|x|`. complex64 gives float32."""

def Acos(x: _In, *, out: Any = ...) -> _Out:
    """The angle in [0, pi] whose cosine is `x`. Integers give float32."""

def Acosh(x: _In, *, out: Any = ...) -> _Out:
    """The inverse of Cosh. Integers give float32."""

def AdaCast(x: _In, *, pixel: int = ..., out: Any = ...) -> _Out:
    """`x` times the float32 reciprocal of `pixel`, as float16 and at most 65504."""

def AdaLayerNorm(x: _In, scale: _In, shift: _In, weight: _In = ..., bias: _In = ..., *, epsilon: float = ..., out: Any = ...) -> _Out:
    """The layer norm of `x` [B..., S, H] over its last axis, times `1 + scale`, plus `shift`."""

class _AdamApplyOneOutputs(NamedTuple):
    output0: _Out
    output1: _Out
    output2: _Out

def AdamApplyOne(input0: _In, input1: _In, input2: _In, input3: _In, input4: _In, mul0_x: _In, mul1_x: _In, mul2_x: _In, mul3_x: _In, add2_y: _In, *, out: Any = ...) -> _AdamApplyOneOutputs:
    """A step of Adam without bias correction. All inputs broadcast."""

class _AdamApplyOneWithDecayOutputs(NamedTuple):
    output0: _Out
    output1: _Out
    output2: _Out

def AdamApplyOneWithDecay(input0: _In, input1: _In, input2: _In, input3: _In, input4: _In, mul0_x: _In, mul1_x: _In, mul2_x: _In, mul3_x: _In, mul4_x: _In, add2_y: _In, *, out: Any = ...) -> _AdamApplyOneWithDecayOutputs:
    """A step of Adam without bias correction. All inputs broadcast."""

class _AdamApplyOneWithDecayAssignOutputs(NamedTuple):
    input1: _Out
    input2: _Out
    input3: _Out

def AdamApplyOneWithDecayAssign(input0: _In, input1: _In, input2: _In, input3: _In, input4: _In, mul0_x: _In, mul1_x: _In, mul2_x: _In, mul3_x: _In, mul4_x: _In, add2_y: _In, *, out: Any = ...) -> _AdamApplyOneWithDecayAssignOutputs:
    """A step of Adam without bias correction. All inputs broadcast."""

def AdaptiveAvgPool2d(x: _In, *, output_size: int | Sequence[int], out: Any = ...) -> _Out:
    """The means of NCHW or CHW images over `output_size` bins along H and W."""

def AdaptiveAvgPool2dGrad(input_grad: _In, *, orig_input_shape: int | Sequence[int], out: Any = ...) -> _Out:
    """The gradient of AdaptiveAvgPool2d's `x`, of shape `orig_input_shape`, from its output's."""

def AdaptiveAvgPool3d(x: _In, *, output_size: int | Sequence[int], data_format: str = ..., out: Any = ...) -> _Out:
    """AdaptiveAvgPool2d for volumes. The batch axis may be left out."""

def AdaptiveAvgPool3dGrad(y_grad: _In, x: _In, *, data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of AdaptiveAvgPool3d's `x`, of which only the shape is read."""

def AdaptiveMaxPool3DGrad(x: _In, grad: _In, argmax: _In, *, out: Any = ...) -> _Out:
    """The gradient of AdaptiveMaxPool3d's `x`: each `grad` is added to the cell at its `argmax`."""

class _AdaptiveMaxPool3dOutputs(NamedTuple):
    y: _Out
    indices: _Out

def AdaptiveMaxPool3d(x: _In, *, output_size: int | Sequence[int], indices_dtype: int = ..., out: Any = ...) -> _AdaptiveMaxPool3dOutputs:
    """The maxima of NCDHW volumes over the bins of AdaptiveAvgPool3d, and where they lie in their volume. Of equal cells the first wins, and of NaNs the last."""

def Add(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 + x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

class _AddLayerNormOutputs(NamedTuple):
    y: _Out
    mean: _Out
    rstd: _Out
    x: _Out

def AddLayerNorm(x1: _In, x2: _In, gamma: _In, beta: _In, bias: _In = ..., *, epsilon: float = ..., additional_output: bool = ..., out: Any = ...) -> _AddLayerNormOutputs:
    """LayerNormV3 of `x = x1 + x2 + bias`, over the axes of `gamma`."""

class _AddLayerNormQuantOutputs(NamedTuple):
    y1: _Out
    y2: _Out
    x: _Out
    out_scales1: _Out
    out_scales2: _Out

def AddLayerNormQuant(x1: _In, x2: _In, gamma: _In, beta: _In, bias: _In = ..., scales1: _In = ..., scales2: _In = ..., zero_points1: _In = ..., zero_points2: _In = ..., *, quant_mode: str = ..., epsilon: float = ..., additional_output: bool = ..., div_mode: bool = ..., out: Any = ...) -> _AddLayerNormQuantOutputs:
    """AddLayerNorm, quantised once or with `scales2` twice, and the sum."""

def AddN(x: Sequence[_In], *, N: int | None = ..., out: Any = ...) -> _Out:
    """The sum of the `N` tensors in `x`."""

class _AddRmsNormOutputs(NamedTuple):
    y: _Out
    rstd: _Out
    x: _Out

def AddRmsNorm(x1: _In, x2: _In, gamma: _In, *, epsilon: float = ..., out: Any = ...) -> _AddRmsNormOutputs:
    """RmsNorm of `x = x1 + x2`, which is rounded to its dtype first."""

class _AddRmsNormCastOutputs(NamedTuple):
    y1: _Out
    y2: _Out
    rstd: _Out
    x: _Out

def AddRmsNormCast(x1: _In, x2: _In, gamma: _In, *, epsilon: float = ..., out: Any = ...) -> _AddRmsNormCastOutputs:
    """AddRmsNorm, with its result also in float32."""

class _AddRmsNormDynamicQuantOutputs(NamedTuple):
    y1: _Out
    y2: _Out
    x: _Out
    scale1: _Out
    scale2: _Out

def AddRmsNormDynamicQuant(x1: _In, x2: _In, gamma: _In, smooth_scale1: _In = ..., smooth_scale2: _In = ..., beta: _In = ..., *, epsilon: float = ..., output_mask: bool | Sequence[bool] = ..., dst_type: int = ..., out: Any = ...) -> _AddRmsNormDynamicQuantOutputs:
    """AddRmsNorm plus `beta`, through DynamicQuant with each smoothing scale, and the sum."""

class _AddRmsNormQuantOutputs(NamedTuple):
    y1: _Out
    y2: _Out
    x: _Out

def AddRmsNormQuant(x1: _In, x2: _In, gamma: _In, scales1: _In, scales2: _In = ..., zero_points1: _In = ..., zero_points2: _In = ..., beta: _In = ..., *, axis: int = ..., epsilon: float = ..., div_mode: bool = ..., dst_type: int = ..., out: Any = ...) -> _AddRmsNormQuantOutputs:
    """AddRmsNorm plus `beta`, quantised as `round(t / scales + zero_points)` once or twice, and the sum. Without `div_mode`, the scales multiply."""

def AddV2(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """Add under TensorFlow's later name."""

def Addcdiv(input_data: _In, x1: _In, x2: _In, value: _In, *, out: Any = ...) -> _Out:
    """`input_data + value * x1 / x2`. The inputs broadcast."""

def Addcmul(input_data: _In, x1: _In, x2: _In, value: _In, *, out: Any = ...) -> _Out:
    """`input_data + value * x1 * x2`. The inputs broadcast."""

def Adds(x: _In, *, value: float, out: Any = ...) -> _Out:
    """`x + value`."""

def AdjacentDifference(x: _In, *, y_dtype: int = ..., out: Any = ...) -> _Out:
    """1 where an element differs from the one before it in row-major order, and otherwise 0."""

def AdjustSaturation(images: _In, scale: _In, *, out: Any = ...) -> _Out:
    """RGB images whose saturation in HSV is multiplied by `scale`, and held to [0, 1]."""

def AnchorResponseFlags(gt_bboxes: _In, *, featmap_size: int | Sequence[int], strides: int | Sequence[int], num_base_anchors: int, out: Any = ...) -> _Out:
    """1 for the anchors of each cell in which a box has its centre, row by row."""

def AngleV2(x: _In, *, out: Any = ...) -> _Out:
    """The angle of a complex number, in float32. That of a real one is pi or 0. Integers give float32."""

class _ApplyAdagradDOutputs(NamedTuple):
    var: _Out
    accum: _Out

def ApplyAdagradD(var: _In, accum: _In, lr: _In, grad: _In, *, update_slots: bool = ..., use_locking: bool = ..., out: Any = ...) -> _ApplyAdagradDOutputs:
    """`accum += grad ** 2` if `update_slots`, and then `var -= lr * grad / sqrt(accum)`."""

def ApplyAdam(var: _In, m: _In, v: _In, beta1_power: _In, beta2_power: _In, lr: _In, beta1: _In, beta2: _In, epsilon: _In, grad: _In, *, use_locking: bool = ..., use_nesterov: bool = ..., out: Any = ...) -> _Out:
    """One step of TensorFlow's Adam, in which `epsilon` comes before the bias correction."""

class _ApplyAdamDOutputs(NamedTuple):
    var: _Out
    m: _Out
    v: _Out

def ApplyAdamD(var: _In, m: _In, v: _In, beta1_power: _In, beta2_power: _In, lr: _In, beta1: _In, beta2: _In, epsilon: _In, grad: _In, *, use_locking: bool = ..., use_nesterov: bool = ..., out: Any = ...) -> _ApplyAdamDOutputs:
    """One step of TensorFlow's Adam, in which `epsilon` comes before the bias correction."""

class _ApplyAdamWOutputs(NamedTuple):
    var: _Out
    m: _Out
    v: _Out

def ApplyAdamW(var: _In, m: _In, v: _In, beta1_power: _In, beta2_power: _In, lr: _In, weight_decay: _In, beta1: _In, beta2: _In, epsilon: _In, grad: _In, max_grad_norm: _In = ..., *, amsgrad: bool = ..., maximize: bool = ..., out: Any = ...) -> _ApplyAdamWOutputs:
    """One step of AdamW, which updates `var`, `m` and `v` in place."""

def ApplyAdamWV2(var: _In, m: _In, v: _In, grad: _In, step: _In, max_grad_norm: _In = ..., *, lr: float = ..., beta1: float = ..., beta2: float = ..., weight_decay: float = ..., eps: float = ..., amsgrad: bool = ..., maximize: bool = ..., out: Any = ...) -> None:
    """Step number `step + 1` of PyTorch's AdamW."""

def ApplyFtrl(var: _In, accum: _In, linear: _In, grad: _In, lr: _In, l1: _In, l2: _In, lr_power: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """One step of FTRL-proximal. With `p = -lr_power` and `new = accum + grad ** 2`:"""

def ApplyGradientDescent(var: _In, alpha: _In, delta: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var -= alpha * delta`."""

def ApplyKerasMomentum(var: _In, accum: _In, lr: _In, grad: _In, momentum: _In, *, use_locking: bool = ..., use_nesterov: bool = ..., out: Any = ...) -> _Out:
    """`accum = accum * momentum - lr * grad`, and `var += accum`."""

def ApplyMomentum(var: _In, accum: _In, lr: _In, grad: _In, momentum: _In, *, use_nesterov: bool = ..., use_locking: bool = ..., out: Any = ...) -> _Out:
    """`accum = accum * momentum + grad`, and `var -= lr * accum`."""

class _ApplyRotaryPosEmbOutputs(NamedTuple):
    query: _Out
    key: _Out

def ApplyRotaryPosEmb(query: _In, key: _In, cos: _In, sin: _In, *, layout: int = ..., rotary_mode: str = ..., out: Any = ...) -> _ApplyRotaryPosEmbOutputs:
    """RotaryPositionEmbedding of `query` and of `key`, whose numbers of heads may differ."""

def ArgMaxD(x: _In, *, dimension: int, dtype: Any = ..., out: Any = ...) -> _Out:
    """ArgMaxV2, with `dimension` given by attribute."""

def ArgMaxV2(x: _In, dimension: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """The position along `dimension` of the first maximum, or of the first NaN."""

class _ArgMaxWithValueOutputs(NamedTuple):
    indice: _Out
    values: _Out

def ArgMaxWithValue(x: _In, *, dimension: int, keep_dims: bool = ..., indice_dtype: Any = ..., out: Any = ...) -> _ArgMaxWithValueOutputs:
    """The position that ArgMaxV2 finds along `dimension`, and then the element there."""

def ArgMin(x: _In, dimension: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """The position along `dimension` of the first minimum, or of the first NaN."""

class _ArgMinWithValueOutputs(NamedTuple):
    indice: _Out
    values: _Out

def ArgMinWithValue(x: _In, *, dimension: int, keep_dims: bool = ..., indice_dtype: Any = ..., out: Any = ...) -> _ArgMinWithValueOutputs:
    """The position that ArgMin finds along `dimension`, and then the element there."""

def AsStrided(x: _In, size: _In, stride: _In, storage_offset: _In, *, out: Any = ...) -> _Out:
    """The tensor of shape `size` with `y[i, j] = flat[storage_offset + i * stride[0] + ...]`."""

def AscendAntiQuant(x: _In, *, scale: float, offset: float, dtype: int = ..., sqrt_mode: bool = ..., out: Any = ...) -> _Out:
    """`(x + offset) * scale`, so `offset` is a negated zero point."""

def AscendAntiQuantV2(x: _In, scale: _In, offset: _In = ..., *, dst_type: int = ..., sqrt_mode: bool = ..., out: Any = ...) -> _Out:
    """AscendAntiQuant, with tensors for `scale` and `offset`."""

def AscendDequant(x: _In, deq_scale: _In, *, sqrt_mode: bool = ..., relu_flag: bool = ..., dtype: int = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """`x * deq_scale`, twice with `sqrt_mode`, and then ReLU with `relu_flag`."""

def AscendQuant(x: _In, *, scale: float, offset: float, sqrt_mode: bool = ..., round_mode: str = ..., dst_type: int = ..., out: Any = ...) -> _Out:
    """`round(x * scale + offset)` as int8 or int4. "Round" takes ties to even."""

def AscendQuantV2(x: _In, scale: _In, offset: _In = ..., *, sqrt_mode: bool = ..., round_mode: str = ..., dst_type: int = ..., axis: int = ..., out: Any = ...) -> _Out:
    """AscendQuant, with tensors for `scale` and `offset`."""

def Asin(x: _In, *, out: Any = ...) -> _Out:
    """The angle in [-pi/2, pi/2] whose sine is `x`. Integers give float32."""

def AsinGrad(y: _In, dy: _In, *, out: Any = ...) -> _Out:
    """`dy / sqrt(1 - y * y)`, where `y` is Asin's input. The inputs broadcast."""

def Asinh(x: _In, *, out: Any = ...) -> _Out:
    """The inverse of Sinh. Integers give float32."""

def AsinhGrad(y: _In, dy: _In, *, out: Any = ...) -> _Out:
    """`dy / cosh(y)`, for Asinh's output `y`. The inputs broadcast."""

def AssignAdd(ref: _In, value: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`ref += value`."""

def AssignSub(var: _In, value: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var -= value`."""

def Atan(x: _In, *, out: Any = ...) -> _Out:
    """The angle in [-pi/2, pi/2] whose tangent is `x`. Integers give float32."""

def Atan2(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The angle of the point whose coordinates are `x2` and `x1`, from -pi to pi. The inputs broadcast."""

def AtanGrad(y: _In, dy: _In, *, out: Any = ...) -> _Out:
    """`dy / (1 + y * y)`, where `y` is Atan's input. The inputs broadcast."""

def Atanh(x: _In, *, out: Any = ...) -> _Out:
    """The inverse of Tanh. Integers give float32."""

def AutoBatch(x: Sequence[_In], *, batch_size: int, timeout: int = ..., padding: bool = ..., slide_stride: int = ..., out: Any = ...) -> tuple[_Out, ...]:
    """A stream node that stacks every `batch_size` steps on a new first axis."""

def AvgPool(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """TensorFlow's `avg_pool2d`: the mean of the real cells, with SAME or VALID `padding`."""

def AvgPool3D(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], ceil_mode: bool = ..., count_include_pad: bool = ..., divisor_override: int = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The mean of each window of a batch of volumes, as PyTorch's `avg_pool3d`."""

def AvgPool3DGrad(orig_input_shape: _In, grads: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], ceil_mode: bool = ..., count_include_pad: bool = ..., divisor_override: int = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of AvgPool3D's `x`, whose shape is `orig_input_shape`."""

def AvgPoolGrad(orig_input_shape: _In, input_grad: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of AvgPool's input, whose shape is `orig_input_shape`."""

def AvgPoolUpdate(x1: _In, x2: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., ceil_mode: bool = ..., exclusive: bool = ..., out: Any = ...) -> _Out:
    """The window sums `x1`, each divided by the number of real cells under its window."""

def AvgPoolV2(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., global_pooling: bool = ..., ceil_mode: bool = ..., exclusive: bool = ..., divisor_override: int = ..., out: Any = ...) -> _Out:
    """The mean of each window, for windows as in MaxPoolV3."""

def AvgPoolV2Grad(orig_input_shape: _In, input_grad: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., global_pooling: bool = ..., ceil_mode: bool = ..., exclusive: bool = ..., divisor_override: int = ..., out: Any = ...) -> _Out:
    """The gradient of AvgPoolV2's `x`, of shape `orig_input_shape`, from that of its output."""

def Axpy(x1: _In, x2: _In, *, alpha: float, out: Any = ...) -> _Out:
    """`x1 + x2 * alpha`. The inputs broadcast."""

def AxpyV2(x1: _In, x2: _In, alpha: _In, *, out: Any = ...) -> _Out:
    """`x1 + x2 * alpha`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

class _BN3DTrainingUpdateGradOutputs(NamedTuple):
    diff_scale: _Out
    diff_offset: _Out

def BN3DTrainingUpdateGrad(grads: _In, x: _In, batch_mean: _In, batch_variance: _In, *, epsilon: float = ..., data_format: str = ..., out: Any = ...) -> _BN3DTrainingUpdateGradOutputs:
    """BNTrainingUpdateGrad under its name for volumes."""

def BNInfer(x: _In, scale: _In, offset: _In, mean: _In, variance: _In, *, epsilon: float, data_format: str = ..., out: Any = ...) -> _Out:
    """`scale * (x - mean) / sqrt(variance + epsilon) + offset`, with one of each for a channel."""

def BNInferGrad(grads: _In, scale: _In, batch_variance: _In, *, epsilon: float = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of BNInfer's `x`: `grads * scale / sqrt(batch_variance + epsilon)`."""

def BNTrainingReduceGrad(grads: _In, x: _In, diff_scale: _In, diff_offset: _In, scale: _In, batch_mean: _In, batch_variance: _In, *, epsilon: float = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """A training batch norm's gradient of `x`, given BNTrainingUpdateGrad's results."""

class _BNTrainingUpdateGradOutputs(NamedTuple):
    diff_scale: _Out
    diff_offset: _Out

def BNTrainingUpdateGrad(grads: _In, x: _In, batch_mean: _In, batch_variance: _In, *, epsilon: float = ..., data_format: str = ..., out: Any = ...) -> _BNTrainingUpdateGradOutputs:
    """A batch norm's gradients of its scale and offset."""

class _BNTrainingUpdateV2Outputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out

def BNTrainingUpdateV2(x: _In, sum: _In, square_sum: _In, scale: _In, offset: _In, *, epsilon: float, data_format: str = ..., out: Any = ...) -> _BNTrainingUpdateV2Outputs:
    """A batch norm from each channel's `sum` and `square_sum`, with its mean and biased variance."""

class _BNTrainingUpdateV3Outputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out
    reserve_1: _Out
    reserve_2: _Out

def BNTrainingUpdateV3(x: _In, sum: _In, square_sum: _In, scale: _In, offset: _In, *, epsilon: float, data_format: str = ..., out: Any = ...) -> _BNTrainingUpdateV3Outputs:
    """BNTrainingUpdateV2, but `batch_variance` is unbiased, or 0 for one value. The reserves hold the mean and the biased variance."""

def BatchMatMul(x1: _In, x2: _In, *, adj_x1: bool = ..., adj_x2: bool = ..., out: Any = ...) -> _Out:
    """`x1 @ x2` over the last two axes, which `adj_x1` and `adj_x2` swap first."""

def BatchMatMulV2(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, adj_x1: bool = ..., adj_x2: bool = ..., offset_x: int = ..., out: Any = ...) -> _Out:
    """`x1 @ x2 + bias` over the last two axes, which `adj_x1` and `adj_x2` swap first."""

def BatchMatMulV3(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, adj_x1: bool = ..., adj_x2: bool = ..., offset_x: int = ..., enable_hf32: bool = ..., out: Any = ...) -> _Out:
    """BatchMatMulV2 of floats, which `enable_hf32` rounds first."""

class _BatchMultiClassNonMaxSuppressionOutputs(NamedTuple):
    nmsed_boxes: _Out
    nmsed_scores: _Out
    nmsed_classes: _Out
    nmsed_num: _Out

def BatchMultiClassNonMaxSuppression(boxes: _In, scores: _In, *, score_threshold: float, iou_threshold: float, max_size_per_class: int, max_total_size: int, change_coordinate_frame: bool = ..., transpose_box: bool = ..., out: Any = ...) -> _BatchMultiClassNonMaxSuppressionOutputs:
    """The best detections of each image, from `boxes` [B, N, 1 or C, 4] and `scores` [B, N, C]."""

class _BatchNormOutputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out
    reserve_space_1: _Out
    reserve_space_2: _Out
    reserve_space_3: _Out

def BatchNorm(x: _In, scale: _In, offset: _In, mean: _In = ..., variance: _In = ..., *, epsilon: float = ..., data_format: str = ..., is_training: bool = ..., exponential_avg_factor: float = ..., out: Any = ...) -> _BatchNormOutputs:
    """FusedBatchNormV2 with a sixth output, one element that means nothing."""

class _BatchNormGradOutputs(NamedTuple):
    x_backprop: _Out
    scale_backprop: _Out
    offset_backprop: _Out
    reserve_space_4: _Out
    reserve_space_5: _Out

def BatchNormGrad(y_backprop: _In, x: _In, scale: _In, reserve_space_1: _In, reserve_space_2: _In, reserve_space_3: _In = ..., *, epsilon: float = ..., data_format: str = ..., is_training: bool = ..., output_mask: bool | Sequence[bool] = ..., out: Any = ...) -> _BatchNormGradOutputs:
    """The gradients of BatchNorm's `x`, `scale` and `offset`."""

class _BatchNormGradV3Outputs(NamedTuple):
    dx: _Out
    dweight: _Out
    dbias: _Out

def BatchNormGradV3(dy: _In, x: _In, weight: _In, running_mean: _In, running_var: _In, save_mean: _In, save_rstd: _In, *, is_training: bool = ..., epsilon: float = ..., data_format: str = ..., out: Any = ...) -> _BatchNormGradV3Outputs:
    """The gradients of BatchNormV3's `x`, `weight` and `bias`."""

class _BatchNormV3Outputs(NamedTuple):
    y: _Out
    running_mean: _Out
    running_var: _Out
    save_mean: _Out
    save_rstd: _Out

def BatchNormV3(x: _In, weight: _In, bias: _In, running_mean: _In, running_var: _In, *, epsilon: float = ..., momentum: float = ..., is_training: bool = ..., data_format: str = ..., out: Any = ...) -> _BatchNormV3Outputs:
    """PyTorch's batch norm: `y = weight * (x - save_mean) * save_rstd + bias`."""

def BatchToSpaceND(x: _In, block_shape: _In, crops: _In, *, out: Any = ...) -> _Out:
    """The inverse of SpaceToBatchND, whose paddings are the `crops`."""

def BernoulliMask(mask: _In, *, output_shape: int | Sequence[int], mask_aliases_out: int = ..., dtype: Any = ..., out: Any = ...) -> _Out:
    """The first bits of `mask` as zeros and ones, from the lowest place of each byte on."""

def BiasAdd(x: _In, bias: _In, *, data_format: str = ..., out: Any = ...) -> _Out:
    """`x` plus one `bias` for each channel: the last axis, or axis 1 if `data_format` is NC..."""

def BiasAddGrad(x: _In, *, data_format: str = ..., out: Any = ...) -> _Out:
    """The sum over all axes but that of the channels, which is the last or for NCHW axis 1."""

def BinaryCrossEntropy(x: _In, y: _In, weight: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """`-(y * log(x) + (1 - y) * log(1 - x)) * weight`, or its mean or sum."""

def BinaryCrossEntropyGrad(x: _In, y: _In, grad_output: _In, weight: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """`grad_output * (x - y) / max(x * (1 - x), 1e-12) * weight`, over `size(x)` for the mean."""

def Bincount(array: _In, size: _In, weights: _In, *, out: Any = ...) -> _Out:
    """For each of `size` values, the sum of its `weights`, or if those are empty its count."""

def Bitcast(x: _In, *, type: Any, keep_dim: bool = ..., out: Any = ...) -> _Out:
    """The bits of `x`, read as `type`."""

def BitwiseAnd(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 & x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def BitwiseOr(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 | x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def BitwiseXor(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 ^ x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def BlendFaceBgPartTwo(acc_face: _In, acc_mask: _In, max_mask: _In, bg_img: _In, *, epsilon: float = ..., out: Any = ...) -> _Out:
    """`acc_face / (acc_mask + epsilon) * max_mask + bg_img * (1 - max_mask)`."""

def BoundingBoxDecode(rois: _In, deltas: _In, *, means: float | Sequence[float] = ..., stds: float | Sequence[float] = ..., max_shape: int | Sequence[int], wh_ratio_clip: float = ..., out: Any = ...) -> _Out:
    """The inverse of BoundingBoxEncode, held between 0 and `max_shape`, which is (height, width)."""

def BoundingBoxEncode(anchor_box: _In, ground_truth_box: _In, *, means: float | Sequence[float] = ..., stds: float | Sequence[float] = ..., out: Any = ...) -> _Out:
    """How each true box differs from its anchor: the shift of the centre in units of the sides, and the logarithms of the sides' ratios; minus `means`, over `stds`. A side is `x2 - x1 + 1`."""

class _BroadcastGradientArgsOutputs(NamedTuple):
    y1: _Out
    y2: _Out

def BroadcastGradientArgs(x1: _In, x2: _In, *, out: Any = ...) -> _BroadcastGradientArgsOutputs:
    """For two shapes that broadcast, the axes of the result at which each has size 1 or no axis."""

def BroadcastTo(x: _In, shape: _In, *, out: Any = ...) -> _Out:
    """`x` broadcast to `shape`, in which -1 keeps the dimension that `x` has."""

def BroadcastToD(x: _In, *, shape: int | Sequence[int], out: Any = ...) -> _Out:
    """BroadcastTo, with `shape` given by attribute."""

def BucketizeV2(x: _In, boundaries: _In, *, out_int32: bool = ..., right: bool = ..., out: Any = ...) -> _Out:
    """How many of the ascending `boundaries` lie below each `x`, or with `right` not above it."""

class _CTCLossV2Outputs(NamedTuple):
    neg_log_likelihood: _Out
    log_alpha: _Out

def CTCLossV2(log_probs: _In, targets: _In, input_lengths: _In, target_lengths: _In, *, blank: int = ..., reduction: str = ..., zero_infinity: bool = ..., out: Any = ...) -> _CTCLossV2Outputs:
    """Each sample's loss, from `log_probs` [T, N, C], and the forward variables [N, T, 2 * S + 1]."""

def Cast(x: _In, *, dst_type: Any, truncate: bool = ..., out: Any = ...) -> _Out:
    """`x` in the dtype `dst_type`, given by name or by its `ge::DataType` number."""

def Cdist(x1: _In, x2: _In, *, p: float = ..., out: Any = ...) -> _Out:
    """The norm of order `p` of each row of `x1` minus each row of `x2`. The batch axes broadcast."""

def Ceil(x: _In, *, out: Any = ...) -> _Out:
    """`x` rounded up to a whole number."""

def Celu(x: _In, *, alpha1: float = ..., alpha2: float = ..., alpha3: float = ..., out: Any = ...) -> _Out:
    """`alpha3 * x` where `x` is positive, and `alpha1 * expm1(x / alpha2)` elsewhere."""

def CeluV2(x: _In, *, alpha: float = ..., out: Any = ...) -> _Out:
    """`x` where it is positive, and `alpha * expm1(x / alpha)` elsewhere."""

class _ChamferDistanceOutputs(NamedTuple):
    dist1: _Out
    dist2: _Out
    idx1: _Out
    idx2: _Out

def ChamferDistance(xyz1: _In, xyz2: _In, *, out: Any = ...) -> _ChamferDistanceOutputs:
    """For each point of either set, the squared distance to the nearest of the other, and its place."""

def CheckValid(bbox_tensor: _In, img_metas: _In, *, out: Any = ...) -> _Out:
    """1 for each box inside the image, as [N, 1]. `img_metas` begins with its height, its width and a factor for both."""

def CircularPad(x: _In, paddings: _In, *, out: Any = ...) -> _Out:
    """`x` with a border that is taken from its opposite side. A negative amount crops."""

def CircularPadGrad(x: _In, paddings: _In, *, out: Any = ...) -> _Out:
    """The gradient of CircularPad's input, from that of its output."""

def ClipByNormNoDivSum(x: _In, greater_zeros: _In, select_ones: _In, maximum_ones: _In, *, out: Any = ...) -> _Out:
    """`sqrt(x)` where `x > greater_zeros` and `x` elsewhere, but at least `maximum_ones`. For NaN, the root is that of `select_ones`. The inputs broadcast."""

def ClipByValue(x: _In, clip_value_min: _In, clip_value_max: _In, *, out: Any = ...) -> _Out:
    """`max(min(x, clip_value_max), clip_value_min)`. The inputs broadcast."""

def ClipByValueV2(x: _In, clip_value_min: _In, clip_value_max: _In, *, out: Any = ...) -> _Out:
    """`min(max(x, clip_value_min), clip_value_max)`. The inputs broadcast."""

def ClippedSwiglu(x: _In, group_index: _In = ..., *, dim: int = ..., alpha: float = ..., limit: float = ..., bias: float = ..., interleaved: bool = ..., clamp_mode: int = ..., out: Any = ...) -> _Out:
    """`a * sigmoid(alpha * a) * (b + bias)`, with `a` at most `limit` and `b` within `limit` of 0."""

def Col2im(grad_out: _In, output_size: _In, *, kernel_size: int | Sequence[int], dilation: int | Sequence[int], padding: int | Sequence[int], stride: int | Sequence[int], out: Any = ...) -> _Out:
    """PyTorch's `fold`: NCHW images of `output_size` that are the sums of the sliding blocks in `grad_out`, which is `[N, C, taps, blocks]`."""

class _CombinedNonMaxSuppressionOutputs(NamedTuple):
    nmsed_boxes: _Out
    nmsed_scores: _Out
    nmsed_classes: _Out
    valid_detections: _Out

def CombinedNonMaxSuppression(boxes: _In, scores: _In, max_output_size_per_class: _In, max_total_size: _In, iou_threshold: _In, score_threshold: _In, *, pad_per_class: bool = ..., clip_boxes: bool = ..., out: Any = ...) -> _CombinedNonMaxSuppressionOutputs:
    """NonMaxSuppressionV3 for each image and class, and then each image's best `max_total_size`."""

class _CommonGRUOutputs(NamedTuple):
    y: _Out
    y_h: _Out

def CommonGRU(x: _In, w: _In, r: _In, b: _In = ..., sequence_lens: _In = ..., initial_h: _In = ..., *, activation_alpha: float | Sequence[float] = ..., activation_beta: float | Sequence[float] = ..., activations: str | Sequence[str] = ..., clip: float = ..., direction: str = ..., hidden_size: int, linear_before_reset: int = ..., out: Any = ...) -> _CommonGRUOutputs:
    """ONNX's GRU, laid out as CommonLSTM is, with gates in the order z, r, h."""

class _CommonLSTMOutputs(NamedTuple):
    y: _Out
    y_h: _Out
    y_c: _Out

def CommonLSTM(x: _In, w: _In, r: _In, b: _In = ..., sequence_lens: _In = ..., initial_h: _In = ..., initial_c: _In = ..., p: _In = ..., *, activation_alpha: float | Sequence[float] = ..., activation_beta: float | Sequence[float] = ..., activations: str | Sequence[str] = ..., clip: float = ..., direction: str = ..., hidden_size: int, input_forget: int = ..., out: Any = ...) -> _CommonLSTMOutputs:
    """ONNX's LSTM over `x`, which is [time, batch, inputs], with gates in the order i, o, f, c."""

def Complex(real: _In, imag: _In, *, Tout: Any | None = ..., out: Any = ...) -> _Out:
    """The complex numbers with these parts, as `Tout`. The inputs broadcast."""

def Concat(concat_dim: _In, x: Sequence[_In], *, N: int = ..., out: Any = ...) -> _Out:
    """ConcatV2 with the axis first."""

def ConcatD(x: Sequence[_In], *, concat_dim: int, N: int = ..., out: Any = ...) -> _Out:
    """ConcatV2, with `concat_dim` given by attribute."""

def ConcatOffset(concat_dim: _In, x: Sequence[_In], *, N: int | None = ..., out: Any = ...) -> tuple[_Out, ...]:
    """Where tensors of the shapes `x` would begin in their concatenation along `concat_dim`."""

def ConcatV2(x: Sequence[_In], concat_dim: _In, *, N: int = ..., out: Any = ...) -> _Out:
    """The `N` tensors in `x`, joined along their axis `concat_dim`."""

def ConcatV2D(x: Sequence[_In], *, concat_dim: int, N: int = ..., out: Any = ...) -> _Out:
    """ConcatV2, with `concat_dim` given by attribute."""

def ConfusionSoftmaxGrad(grad: _In, x: _In, *, out: Any = ...) -> _Out:
    """`grad - sum(grad * x)` over the last axis: SoftmaxGrad without its final product with `x`."""

def ConfusionTransposeD(x: _In, *, perm: int | Sequence[int], shape: int | Sequence[int], transpose_first: bool, out: Any = ...) -> _Out:
    """Transpose and then Reshape, or without `transpose_first` the other way round."""

def Conv2D(x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """The cross-correlation of the images `x`, padded with zeros, with `filter`, plus `bias`."""

def Conv2DBackpropFilter(x: _In, filter_size: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """The gradient of Conv2D's `filter`, of shape `filter_size`, from that of its output."""

def Conv2DBackpropFilterD(x: _In, out_backprop: _In, *, filter_size: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """Conv2DBackpropFilter, with `filter_size` given by attribute and a float32 result."""

def Conv2DBackpropInput(input_size: _In, filter: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """The gradient of Conv2D's `x`, of shape `input_size`, from that of its output."""

def Conv2DBackpropInputD(filter: _In, out_backprop: _In, *, input_size: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """Conv2DBackpropInput, with `input_size` given by attribute. int8 gives int32."""

def Conv2DTranspose(input_size: _In, x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., output_padding: int | Sequence[int] = ..., offset_x: int = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """Conv2DBackpropInput of `x`, plus a `bias` for each channel of the result."""

def Conv2DV2(x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., pad_mode: str = ..., enable_hf32: bool = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv2D, with `pad_mode` for its `padding`. "SPECIFIC" means `pads`."""

def Conv3D(x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """Conv2D for volumes, with an axis D before H. `pads` begins with its front and back."""

def Conv3DBackpropFilter(x: _In, filter_size: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """The gradient of Conv3D's `filter`, of shape `filter_size`, from that of its output."""

def Conv3DBackpropFilterV2(x: _In, filter_size: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., enable_hf32: bool = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv3DBackpropFilter, in float32."""

def Conv3DBackpropInput(input_size: _In, filter: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """The gradient of Conv3D's `x`, of shape `input_size`, from that of its output."""

def Conv3DBackpropInputV2(input_size: _In, filter: _In, out_backprop: _In, *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., enable_hf32: bool = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv3DBackpropInput."""

def Conv3DTranspose(input_size: _In, x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., output_padding: int | Sequence[int] = ..., offset_x: int = ..., filter_format: str | None = ..., padding: str | None = ..., auto_pad: str | None = ..., out: Any = ...) -> _Out:
    """Conv3DBackpropInput of `x`, plus a `bias` for each channel of the result."""

def Conv3DTransposeV2(input_size: _In, x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., output_padding: int | Sequence[int] = ..., offset_x: int = ..., enable_hf32: bool = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv3DTranspose, also of float8."""

def Conv3DV2(x: _In, filter: _In, bias: _In = ..., scale: _In = ..., offset: _In = ..., offset_w: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., pad_mode: str = ..., enable_hf32: bool = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv2DV2 for volumes. The sums of int8 factors are multiplied by a `scale` for each channel before `bias` is added."""

def Cos(x: _In, *, out: Any = ...) -> _Out:
    """The cosine of `x`, which is in radians. Integers give float32."""

def Cosh(x: _In, *, out: Any = ...) -> _Out:
    """The hyperbolic cosine of `x`. Integers give float32."""

def Crop(x: _In, size: _In, *, axis: int = ..., offsets: int | Sequence[int], out: Any = ...) -> _Out:
    """Caffe's Crop: the block of `x` with the shape of `size`. It begins at 0, but from `axis` on at `offsets`, of which one may serve for all."""

def CropAndResize(x: _In, boxes: _In, box_index: _In, crop_size: _In, *, extrapolation_value: float = ..., method: str = ..., out: Any = ...) -> _Out:
    """Each box (y1, x1, y2, x2) of its image, sampled at `crop_size` points from corner to corner."""

def Cross(x1: _In, x2: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """The cross products of the vectors of three along `dim`. The other axes broadcast."""

class _CrossEntropyLossOutputs(NamedTuple):
    loss: _Out
    log_prob: _Out
    zloss: _Out
    lse_for_zloss: _Out

def CrossEntropyLoss(input: _In, target: _In, weight: _In = ..., *, reduction: str = ..., ignore_index: int = ..., label_smoothing: float = ..., lse_square_scale_for_zloss: float = ..., return_zloss: bool = ..., out: Any = ...) -> _CrossEntropyLossOutputs:
    """PyTorch's `cross_entropy` of logits [N, C], and their `log_softmax`. A reduced loss has the shape [1]."""

def CrossEntropyLossGrad(grad_loss: _In, log_prob: _In, target: _In, weight: _In = ..., grad_zloss: _In = ..., lse_gor_zloss: _In = ..., *, reduction: str = ..., ignore_index: int = ..., label_smoothing: float = ..., lse_square_scale_for_zloss: float = ..., out: Any = ...) -> _Out:
    """The gradient of CrossEntropyLoss's logits, from its `log_prob`."""

class _CrossEntropySumExpAndIndexLogitOutputs(NamedTuple):
    predicted_logits: _Out
    sum_exp_logits: _Out
    exp_logits: _Out
    target_offset: _Out
    target_mask: _Out

def CrossEntropySumExpAndIndexLogit(vocab_parallel_logits: _In, target: _In, global_logits_max: _In, *, vocab_start_index: int, vocab_end_index: int, out: Any = ...) -> _CrossEntropySumExpAndIndexLogitOutputs:
    """One rank's share of a cross entropy, from `z = vocab_parallel_logits - global_logits_max`."""

class _CumminOutputs(NamedTuple):
    y: _Out
    argmin: _Out

def Cummin(x: _In, *, axis: int = ..., out: Any = ...) -> _CumminOutputs:
    """The least element so far along `axis`, and its place. The last of equals wins, as does NaN."""

def Cumprod(x: _In, axis: _In, *, exclusive: bool = ..., reverse: bool = ..., out: Any = ...) -> _Out:
    """Running products, with the arguments of Cumsum. With `exclusive`, the first is 1."""

def Cumsum(x: _In, axis: _In, *, exclusive: bool = ..., reverse: bool = ..., out: Any = ...) -> _Out:
    """Running sums along `axis`, from its end if `reverse`, without the element if `exclusive`."""

def CumsumD(x: _In, *, axis: int, exclusive: bool = ..., reverse: bool = ..., out: Any = ...) -> _Out:
    """Cumsum, with `axis` given by attribute."""

def DataCompare(x1: _In, x2: _In, *, atol: float = ..., rtol: float = ..., out: Any = ...) -> _Out:
    """How often `|x1 - x2| > atol + rtol * |x2|` in float32, which never holds for NaN."""

class _DeepNormOutputs(NamedTuple):
    mean: _Out
    rstd: _Out
    y: _Out

def DeepNorm(x: _In, gx: _In, beta: _In, gamma: _In, *, alpha: float = ..., epsilon: float = ..., out: Any = ...) -> _DeepNormOutputs:
    """The layer norm of `alpha * x + gx` over the axes of `gamma`, after its statistics."""

class _DeepNormGradOutputs(NamedTuple):
    dx: _Out
    dgx: _Out
    dbeta: _Out
    dgamma: _Out

def DeepNormGrad(dy: _In, x: _In, gx: _In, gamma: _In, mean: _In, rstd: _In, *, alpha: float = ..., out: Any = ...) -> _DeepNormGradOutputs:
    """The gradients of DeepNorm's four inputs."""

def DeformableConv2D(x: _In, filter: _In, offsets: _In, bias: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int], dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., deformable_groups: int = ..., modulated: bool = ..., out: Any = ...) -> _Out:
    """A convolution whose every tap is moved, read bilinearly, and weighted by a mask."""

def DepthToSpace(x: _In, *, block_size: int, mode: str = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """Each pixel's channels spread over a square block of pixels."""

def DequantBias(x: _In, weight_scale: _In, activate_scale: _In = ..., bias: _In = ..., *, output_dtype: int, out: Any = ...) -> _Out:
    """`x` times a `weight_scale` for each column and an `activate_scale` for each row."""

class _DequantSwigluQuantOutputs(NamedTuple):
    y: _Out
    scale: _Out

def DequantSwigluQuant(x: _In, weight_scale: _In = ..., activation_scale: _In = ..., bias: _In = ..., quant_scale: _In = ..., quant_offset: _In = ..., group_index: _In = ..., *, activate_left: bool = ..., quant_mode: str = ..., dst_type: int = ..., round_mode: str = ..., activate_dim: int = ..., swiglu_mode: int = ..., clamp_limit: float = ..., glu_alpha: float = ..., glu_bias: float = ..., out: Any = ...) -> _DequantSwigluQuantOutputs:
    """A gated activation `u` between DequantBias, for an int32 `x`, and a quantiser."""

def Diag(x: _In, *, out: Any = ...) -> _Out:
    """Zeros of twice the rank, with `y[i, j, ..., i, j, ...] = x[i, j, ...]`."""

def DiagFlat(x: _In, *, diagonal: int = ..., out: Any = ...) -> _Out:
    """A square matrix of zeros with the elements of `x` on a diagonal; positive ones lie above."""

def DiagPart(x: _In, *, out: Any = ...) -> _Out:
    """The inverse of Diag: `y[i, j, ...] = x[i, j, ..., i, j, ...]`."""

def DiagV2(x: _In, *, diagonal: int = ..., out: Any = ...) -> _Out:
    """A diagonal of a matrix, or DiagFlat of a vector."""

def Dilation2D(x: _In, filter: _In, *, strides: int | Sequence[int], rates: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., ceil_mode: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """For each window and channel, the largest sum of a real cell and its place in `filter`."""

def Dilation2DBackpropFilter(x: _In, filter: _In, out_backprop: _In, *, strides: int | Sequence[int], rates: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., ceil_mode: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of Dilation2D's `filter`: each `out_backprop` goes to the first place that won."""

def Div(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 / x2`. On integers it is rounded down, unlike TensorFlow's: -7 / 2 is -4. The inputs broadcast."""

def DivNoNan(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 / x2`, but 0 where `x2` is 0. Integers are rounded towards zero. The inputs broadcast."""

def Dot(input_x: _In, input_y: _In, *, out: Any = ...) -> _Out:
    """The inner product of two vectors. Integers give int32."""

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

class _DynamicBlockMxQuantOutputs(NamedTuple):
    y: _Out
    scale1: _Out
    scale2: _Out

def DynamicBlockMxQuant(x: _In, *, round_mode: str = ..., dst_type: int = ..., scale_alg: int = ..., dst_type_max: float = ..., out: Any = ...) -> _DynamicBlockMxQuantOutputs:
    """DynamicMxQuant with one scale for each 32 by 32 block of the last two axes."""

class _DynamicBlockQuantOutputs(NamedTuple):
    y: _Out
    scale: _Out

def DynamicBlockQuant(x: _In, *, min_scale: float = ..., round_mode: str = ..., dst_type: int = ..., row_block_size: int = ..., col_block_size: int = ..., dst_type_max: float = ..., out: Any = ...) -> _DynamicBlockQuantOutputs:
    """`x` over a scale for each block of the last two axes, which brings the block's finite peak to the type's largest value. A `min_scale` other than 0 holds the scale to `1 / min_scale`."""

class _DynamicMxQuantOutputs(NamedTuple):
    y: _Out
    mxscale: _Out

def DynamicMxQuant(x: _In, *, axis: int = ..., round_mode: str = ..., dst_type: int = ..., blocksize: int = ..., scale_alg: int = ..., dst_type_max: float = ..., max_low_bound: float = ..., out: Any = ...) -> _DynamicMxQuantOutputs:
    """`x` over a power of two for each block of `blocksize` along `axis`."""

class _DynamicMxQuantWithDualAxisOutputs(NamedTuple):
    y1: _Out
    mxscale1: _Out
    y2: _Out
    mxscale2: _Out

def DynamicMxQuantWithDualAxis(x: _In, *, round_mode: str = ..., dst_type: int = ..., scale_alg: int = ..., dst_type_max: float = ..., out: Any = ...) -> _DynamicMxQuantWithDualAxisOutputs:
    """DynamicMxQuant along the last axis, and along the one before it."""

class _DynamicQuantOutputs(NamedTuple):
    y: _Out
    scale: _Out

def DynamicQuant(x: _In, smooth_scales: _In = ..., group_index: _In = ..., *, dst_type: int = ..., out: Any = ...) -> _DynamicQuantOutputs:
    """Each row of `t = x * smooth_scales` as `rint(t / scale)`, where `scale = max(abs(t)) / 127`."""

class _DynamicQuantUpdateScatterOutputs(NamedTuple):
    var: _Out
    var_scale: _Out

def DynamicQuantUpdateScatter(var: _In, var_scale: _In, indices: _In, updates: _In, smooth_scales: _In = ..., *, reduce: str, axis: int = ..., out: Any = ...) -> _DynamicQuantUpdateScatterOutputs:
    """DynamicQuant of `updates`, whose levels and scales are written as by QuantUpdateScatter."""

class _DynamicQuantUpdateScatterV2Outputs(NamedTuple):
    var: _Out
    var_scale: _Out
    var_offset: _Out

def DynamicQuantUpdateScatterV2(x: _In, indices: _In, var: _In, var_scale: _In, var_offset: _In, *, out: Any = ...) -> _DynamicQuantUpdateScatterV2Outputs:
    """The token `x[b]` as int4 with a scale and an offset, written to the caches at `[b, indices[b]]`."""

class _DynamicQuantV2Outputs(NamedTuple):
    y: _Out
    scale: _Out
    offset: _Out

def DynamicQuantV2(x: _In, smooth_scales: _In = ..., group_index: _In = ..., *, dst_type: int = ..., is_symmetrical: bool = ..., quant_mode: str = ..., dst_type_max: float = ..., out: Any = ...) -> _DynamicQuantV2Outputs:
    """DynamicQuant as `round(t / scale + offset)`, which maps the range of `t` onto that of the type."""

def DynamicStitch(indices: Sequence[_In], x: Sequence[_In], *, N: int | None = ..., out: Any = ...) -> _Out:
    """The rows of all `x`, each at its place in `indices`. The last for a place wins."""

def Einsum(x: Sequence[_In], *, equation: str, N: int | None = ..., out: Any = ...) -> _Out:
    """The product of the `x`, summed over the axes that the result of `equation` does not name."""

def Eltwise(x: Sequence[_In], *, N: int | None = ..., mode: int = ..., coeff: float | Sequence[float] = ..., out: Any = ...) -> _Out:
    """Caffe's Eltwise: in `mode` 0 the product, in 1 the sum weighted by `coeff`, in 2 the maximum."""

def Elu(x: _In, *, alpha: float = ..., scale: float = ..., input_scale: float = ..., out: Any = ...) -> _Out:
    """`scale * x` where `x` is positive, and `scale * alpha * expm1(input_scale * x)` elsewhere."""

def EluGrad(grads: _In, activations: _In, *, out: Any = ...) -> _Out:
    """`grads` times the derivative of Elu with its defaults, from its output `activations`. The inputs broadcast."""

def EluGradV2(grads: _In, activations: _In, *, alpha: float = ..., scale: float = ..., input_scale: float = ..., is_result: bool = ..., out: Any = ...) -> _Out:
    """`grads` times the derivative of Elu, from its input or, with `is_result`, from its output. The inputs broadcast."""

def Embedding(x: _In, indices: _In, *, out: Any = ...) -> _Out:
    """The rows `x[indices]`."""

class _EmbeddingBagOutputs(NamedTuple):
    y: _Out
    offset2bag: _Out
    bag_size: _Out
    max_indices: _Out

def EmbeddingBag(weight: _In, indices: _In, offsets: _In = ..., per_sample_weights: _In = ..., *, mode: str = ..., scale_grad_by_freq: bool = ..., sparse: bool = ..., include_last_offset: bool = ..., padding_idx: int = ..., out: Any = ...) -> _EmbeddingBagOutputs:
    """The sum, mean or maximum of the rows of `weight` at each bag of `indices`; 0 for no rows."""

def EmbeddingDenseGrad(grad: _In, indices: _In, *, num_weights: int, padding_idx: int = ..., scale_grad_by_freq: bool = ..., out: Any = ...) -> _Out:
    """The gradient of a table of `num_weights` rows: each row of `grad` goes to its index."""

def EmbeddingDenseGradV2(grad: _In, sort_indices: _In, pos_idx: _In, *, num_weights: int, padding_idx: int = ..., scale_grad_by_freq: bool = ..., out: Any = ...) -> _Out:
    """EmbeddingDenseGrad, for indices that were sorted: number `i` came from place `pos_idx[i]`."""

def Empty(shape: _In, *, dtype: Any = ..., init: bool = ..., out: Any = ...) -> _Out:
    """A tensor of `shape` and `dtype`, on whose contents a graph may rely only with `init`."""

def Equal(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 == x2`. The inputs broadcast."""

def Erf(x: _In, *, out: Any = ...) -> _Out:
    """The error function of `x`. Integers give float32."""

def Erfc(x: _In, *, out: Any = ...) -> _Out:
    """`1 - Erf(x)`, accurate for large `x`. Integers give float32."""

def Erfinv(input_x: _In, *, out: Any = ...) -> _Out:
    """The inverse of Erf. Integers give float32."""

def Exp(x: _In, *, base: float = ..., scale: float = ..., shift: float = ..., out: Any = ...) -> _Out:
    """`base ** (scale * x + shift)`, where a `base` of -1 stands for e. Integers give float32."""

def Expand(x: _In, shape: _In, *, out: Any = ...) -> _Out:
    """`x` broadcast together with `shape`, in which 1 and -1 keep the dimension that `x` has."""

def ExpandDims(x: _In, axis: _In, *, out: Any = ...) -> _Out:
    """`x` with a new axis of size 1, at the position `axis` of the result."""

def Expm1(x: _In, *, out: Any = ...) -> _Out:
    """`exp(x) - 1`, accurate near 0. Integers give float32."""

class _ExtendConv2DOutputs(NamedTuple):
    y0: _Out
    y1: _Out

def ExtendConv2D(x: _In, filter: _In, bias: _In = ..., offset_w: _In = ..., scale0: _In = ..., relu_weight0: _In = ..., clip_value0: _In = ..., scale1: _In = ..., relu_weight1: _In = ..., clip_value1: _In = ..., *, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., round_mode: str = ..., pad_mode: str = ..., enable_hf32: bool = ..., enable_relu0: bool = ..., enable_relu1: bool = ..., dual_output: bool = ..., dtype0: int = ..., dtype1: int = ..., filter_format: str | None = ..., out: Any = ...) -> _ExtendConv2DOutputs:
    """Conv2DV2, times a scale for each channel, through an optional Relu, in `dtype0`; and with `dual_output` again for `y1`. A dtype of -1 is that of `x`."""

def ExtractGlimpseV2(input: _In, size: _In, offsets: _In, *, centered: bool = ..., normalized: bool = ..., uniform_noise: bool = ..., noise: str = ..., out: Any = ...) -> _Out:
    """A window of `size` from each image, at its (y, x) in `offsets`."""

def Eye(*, num_rows: int, num_columns: int = ..., batch_shape: int | Sequence[int] = ..., dtype: int = ..., out: Any = ...) -> _Out:
    """Identity matrices, in a batch of `batch_shape`. They are square unless `num_columns` is set."""

def FFT(x: _In, *, out: Any = ...) -> _Out:
    """`y[k] = sum(x[j] * exp(-2 pi i j k / n))` along the last axis, unscaled."""

def FFT2D(x: _In, *, out: Any = ...) -> _Out:
    """FFT along each of the last two axes."""

class _FakeQuantAffineCachemaskOutputs(NamedTuple):
    y: _Out
    mask: _Out

def FakeQuantAffineCachemask(x: _In, scale: _In, zero_point: _In, *, axis: int, quant_min: int, quant_max: int, out: Any = ...) -> _FakeQuantAffineCachemaskOutputs:
    """`x` after a trip through the levels `rint(x / scale) + zero_point`, held to the given range, and where it did not need holding. The parameters have one element, or run along `axis`."""

def FastGelu(x: _In, *, out: Any = ...) -> _Out:
    """`x * sigmoid(1.702 * x)`."""

def FastGeluGrad(dy: _In, x: _In, *, out: Any = ...) -> _Out:
    """`dy` times the derivative of FastGelu at `x`. The inputs broadcast."""

def FatreluMul(x: _In, threshold: _In, *, out: Any = ...) -> _Out:
    """`a * b` for the halves of the last axis, where an `a` that is not above `threshold` is 0."""

def Fill(dims: _In, value: _In, *, out: Any = ...) -> _Out:
    """A tensor of shape `dims` that is `value` everywhere. A scalar `dims` makes a vector."""

def FillD(value: _In, *, dims: int | Sequence[int], out: Any = ...) -> _Out:
    """Fill, with `dims` given by attribute."""

def Fills(x: _In, *, value: float, out: Any = ...) -> _Out:
    """A tensor like `x` that is `value` everywhere, converted as by Cast."""

class _FlashAttentionScoreOutputs(NamedTuple):
    softmax_max: _Out
    softmax_sum: _Out
    softmax_out: _Out
    attention_out: _Out

def FlashAttentionScore(query: _In, key: _In, value: _In, real_shift: _In = ..., drop_mask: _In = ..., padding_mask: _In = ..., atten_mask: _In = ..., prefix: _In = ..., actual_seq_qlen: _In = ..., actual_seq_kvlen: _In = ..., q_start_idx: _In = ..., kv_start_idx: _In = ..., *, scale_value: float = ..., keep_prob: float = ..., pre_tockens: int = ..., next_tockens: int = ..., head_num: int, input_layout: str, inner_precise: int = ..., sparse_mode: int = ..., pse_type: int = ..., out: Any = ...) -> _FlashAttentionScoreOutputs:
    """The training form of FusedInferAttentionScore. The result is its fourth output."""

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

def ForeachACos(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Acos(x[i])`."""

def ForeachASin(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Asin(x[i])`."""

def ForeachATan(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Atan(x[i])`."""

def ForeachAbs(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Abs(x[i])`."""

def ForeachAddList(x1: Sequence[_In], x2: Sequence[_In], alpha: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] + alpha * x2[i]`."""

def ForeachAddScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] + scalar`."""

def ForeachAddScalarList(x: Sequence[_In], scalars: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] + scalars[i]`."""

def ForeachAddcdivList(x: Sequence[_In], x1: Sequence[_In], x2: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] + scalar[i] * x1[i] / x2[i]`."""

def ForeachAddcdivScalar(x: Sequence[_In], x1: Sequence[_In], x2: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] + scalar * x1[i] / x2[i]`."""

def ForeachAddcdivScalarList(x: Sequence[_In], x1: Sequence[_In], x2: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] + scalar[i] * x1[i] / x2[i]`."""

def ForeachAddcmulList(x: Sequence[_In], x1: Sequence[_In], x2: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] + scalar[i] * x1[i] * x2[i]`."""

def ForeachAddcmulScalar(x1: Sequence[_In], x2: Sequence[_In], x3: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] + scalar * x2[i] * x3[i]`."""

def ForeachAddcmulScalarList(x1: Sequence[_In], x2: Sequence[_In], x3: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] + scalar[i] * x2[i] * x3[i]`."""

def ForeachCopy(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """A copy of each tensor of `x`."""

def ForeachCos(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Cos(x[i])`."""

def ForeachCosh(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Cosh(x[i])`."""

def ForeachDivList(x1: Sequence[_In], x2: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] / x2[i]`."""

def ForeachDivScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] / scalar`."""

def ForeachDivScalarList(x: Sequence[_In], scalars: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] / scalars[i]`."""

def ForeachErf(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Erf(x[i])`."""

def ForeachErfc(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Erfc(x[i])`."""

def ForeachExp(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Exp(x[i])`."""

def ForeachExpm1(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Expm1(x[i])`."""

def ForeachLerpList(x1: Sequence[_In], x2: Sequence[_In], weight: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] + weight[i] * (x2[i] - x1[i])`."""

def ForeachLerpScalar(x1: Sequence[_In], x2: Sequence[_In], weight: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] + weight * (x2[i] - x1[i])`."""

def ForeachLog(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Log(x[i])`."""

def ForeachLog10(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the logarithm of `x[i]` to base 10."""

def ForeachLog1p(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Log1p(x[i])`."""

def ForeachLog2(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the logarithm of `x[i]` to base 2."""

def ForeachMaximumList(x1: Sequence[_In], x2: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the larger of `x1[i]` and `x2[i]`."""

def ForeachMaximumScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the larger of `x[i]` and `scalar`."""

def ForeachMaximumScalarList(x: Sequence[_In], scalars: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the larger of `x[i]` and `scalars[i]`."""

def ForeachMinimumList(x1: Sequence[_In], x2: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the lesser of `x1[i]` and `x2[i]`."""

def ForeachMinimumScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the lesser of `x[i]` and `scalar`."""

def ForeachMinimumScalarList(x: Sequence[_In], scalars: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the lesser of `x[i]` and `scalars[i]`."""

def ForeachMulList(x1: Sequence[_In], x2: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] * x2[i]`."""

def ForeachMulScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] * scalar`."""

def ForeachMulScalarList(x: Sequence[_In], scalars: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] * scalars[i]`."""

def ForeachNeg(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `-x[i]`."""

def ForeachNonFiniteCheckAndUnscale(scaled_grads: Sequence[_In], found_inf: _In, inv_scale: _In, *, out: Any = ...) -> None:
    """Multiplies each tensor by `inv_scale` in place. If any held inf or NaN, `found_inf` becomes 1; otherwise it stays as it is."""

def ForeachNorm(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is the norm of order `scalar` of all of `x[i]`."""

def ForeachPowList(x1: Sequence[_In], x2: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x1[i] ** x2[i]`."""

def ForeachPowScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] ** scalar`."""

def ForeachPowScalarAndTensor(scalar: _In, x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `scalar ** x[i]`."""

def ForeachPowScalarList(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] ** scalar[i]`."""

def ForeachReciprocal(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `1 / x[i]`."""

def ForeachRoundOffNumber(x: Sequence[_In], roundMode: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i]` rounded by `roundMode`: 2 down, 3 up, 4 to nearest even, 5 towards zero; or with 7, its fraction."""

def ForeachSigmoid(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Sigmoid(x[i])`."""

def ForeachSign(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Sign(x[i])`."""

def ForeachSin(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Sin(x[i])`."""

def ForeachSinh(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Sinh(x[i])`."""

def ForeachSqrt(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Sqrt(x[i])`."""

def ForeachSubList(x: Sequence[_In], x1: Sequence[_In], alpha: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] - alpha * x1[i]`."""

def ForeachSubScalar(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] - scalar`."""

def ForeachSubScalarList(x: Sequence[_In], scalar: _In, *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `x[i] - scalar[i]`."""

def ForeachTan(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Tan(x[i])`."""

def ForeachTanh(x: Sequence[_In], *, out: Any = ...) -> tuple[_Out, ...]:
    """For each `i`, `y[i]` is `Tanh(x[i])`."""

def ForeachZeroInplace(x: Sequence[_In], *, out: Any = ...) -> None:
    """Fills each tensor of `x` with 0, in place."""

class _FusedBatchNormV2Outputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out
    reserve_space_1: _Out
    reserve_space_2: _Out

def FusedBatchNormV2(x: _In, scale: _In, offset: _In, mean: _In = ..., variance: _In = ..., *, epsilon: float = ..., data_format: str = ..., is_training: bool = ..., exponential_avg_factor: float = ..., out: Any = ...) -> _FusedBatchNormV2Outputs:
    """`y = scale * (x - mu) / sqrt(v + epsilon) + offset`, with one of each for a channel."""

class _FusedCrossEntropyLossWithMaxSumOutputs(NamedTuple):
    loss: _Out
    softmax_logits: _Out

def FusedCrossEntropyLossWithMaxSum(logits_max: _In, sum_exp_logits: _In, predicted_logits: _In, input: _In = ..., weight: _In = ..., vocab_parallel_logits: _In = ..., *, label_smoothing: float = ..., out: Any = ...) -> _FusedCrossEntropyLossWithMaxSumOutputs:
    """`log(sum_exp_logits) - predicted_logits`, and the softmax of `vocab_parallel_logits` [N, V], which is `exp(vocab_parallel_logits - logits_max) / sum_exp_logits`."""

class _FusedInferAttentionScoreOutputs(NamedTuple):
    attention_out: _Out
    softmax_lse: _Out

def FusedInferAttentionScore(query: _In, key: Sequence[_In], value: Sequence[_In], pse_shift: _In = ..., atten_mask: _In = ..., actual_seq_lengths: _In = ..., actual_seq_lengths_kv: _In = ..., dequant_scale1: _In = ..., quant_scale1: _In = ..., dequant_scale2: _In = ..., quant_scale2: _In = ..., quant_offset2: _In = ..., antiquant_scale: _In = ..., antiquant_offset: _In = ..., block_table: _In = ..., query_padding_size: _In = ..., kv_padding_size: _In = ..., key_antiquant_scale: _In = ..., key_antiquant_offset: _In = ..., value_antiquant_scale: _In = ..., value_antiquant_offset: _In = ..., key_shared_prefix: _In = ..., value_shared_prefix: _In = ..., actual_shared_prefix_len: _In = ..., query_rope: _In = ..., key_rope: _In = ..., key_rope_antiquant_scale: _In = ..., dequant_scale_query: _In = ..., learnable_sink: _In = ..., q_start_idx: _In = ..., kv_start_idx: _In = ..., *, num_heads: int, scale: float = ..., pre_tokens: int = ..., next_tokens: int = ..., input_layout: str = ..., num_key_value_heads: int = ..., sparse_mode: int = ..., inner_precise: int = ..., block_size: int = ..., antiquant_mode: int = ..., softmax_lse_flag: bool = ..., key_antiquant_mode: int = ..., value_antiquant_mode: int = ..., query_quant_mode: int = ..., pse_type: int = ..., out_dtype: int = ..., out: Any = ...) -> _FusedInferAttentionScoreOutputs:
    """`softmax(scale * query @ key.T) @ value` for each head, over the keys that are visible."""

def FusedMatMul(x1: _In, x2: _In, bias: _In = ..., x3: _In = ..., *, transpose_x1: bool = ..., transpose_x2: bool = ..., enable_hf32: bool = ..., fused_op_type: str = ..., inner_precise: int = ..., out: Any = ...) -> _Out:
    """BatchMatMulV3, and then an activation, or the sum or product with `x3`."""

def FusedMulAddN(x1: _In, x2: _In, x3: _In, *, out: Any = ...) -> _Out:
    """`x1 * x3 + x2`. The device takes an `x3` of one element. The inputs broadcast."""

class _FusedMulAddNL2lossOutputs(NamedTuple):
    y1: _Out
    y2: _Out

def FusedMulAddNL2loss(x1: _In, x2: _In, x3: _In, *, out: Any = ...) -> _FusedMulAddNL2lossOutputs:
    """`x1 * x3 + x2`, where `x3` has one element, and `sum(x1 ** 2) / 2`."""

class _GIoUGradOutputs(NamedTuple):
    dbboxes: _Out
    dgtboxes: _Out

def GIoUGrad(dy: _In, bboxes: _In, gtboxes: _In, *, trans: bool = ..., is_cross: bool = ..., mode: str = ..., out: Any = ...) -> _GIoUGradOutputs:
    """The gradients of the generalised IoU of pairs of boxes, which are [4, N]."""

def GLU(x: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """The first half of `x` along `dim`, times the sigmoid of the second half."""

def GLUGrad(y_grad: _In, x: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """The gradient of GLU's input `x`, whose halves are `a` and `b`."""

def Gather(x: _In, indices: _In, *, validate_indices: bool = ..., batch_dims: int = ..., is_preprocessed: bool = ..., negative_index_support: bool = ..., out: Any = ...) -> _Out:
    """GatherV2 along the first axis after the `batch_dims`."""

def GatherElements(x: _In, index: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """One element of `x` for each of `index`: with `dim=1`, `y[i, j] = x[i, index[i, j]]`."""

def GatherNd(x: _In, indices: _In, *, negative_index_support: bool = ..., out: Any = ...) -> _Out:
    """The slices of `x` whose leading coordinates lie along the last axis of `indices`."""

def GatherV2(x: _In, indices: _In, axis: _In, *, batch_dims: int = ..., is_preprocessed: bool = ..., negative_index_support: bool = ..., out: Any = ...) -> _Out:
    """The slices of `x` at `indices` along `axis`, which the axes of `indices` replace."""

def GatherV2D(x: _In, indices: _In, *, axis: int, out: Any = ...) -> _Out:
    """GatherV2, with `axis` given by attribute."""

def Gcd(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The greatest common divisor. The inputs broadcast."""

def GeGluGradV2(dy: _In, x: _In, gelu: _In, *, dim: int = ..., approximate: int = ..., activate_left: bool = ..., out: Any = ...) -> _Out:
    """The gradient of GeGluV2's input `x`, given its second output `gelu`."""

class _GeGluV2Outputs(NamedTuple):
    y: _Out
    gelu: _Out

def GeGluV2(x: _In, *, dim: int = ..., approximate: int = ..., activate_left: bool = ..., out: Any = ...) -> _GeGluV2Outputs:
    """`a * gelu` with `gelu = GELU(b)`, for the first half `a` of `x` along `dim` and the second half `b`; `activate_left` swaps the two."""

def Gelu(x: _In, *, out: Any = ...) -> _Out:
    """GELU in its tanh form: `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 * x**3)))`."""

def GeluGrad(dy: _In, x: _In, y: _In, *, out: Any = ...) -> _Out:
    """`dy` times the derivative of Gelu at `x`. Gelu's output `y` is not read. The inputs broadcast."""

def GeluGradV2(dy: _In, x: _In, *, approximate: str = ..., out: Any = ...) -> _Out:
    """`dy` times the derivative of GeluV2 at `x`. The inputs broadcast."""

def GeluMul(x: _In, *, approximate: str = ..., out: Any = ...) -> _Out:
    """`GeluV2(a) * b`, for the first half `a` of the last axis and the second half `b`."""

class _GeluQuantOutputs(NamedTuple):
    y: _Out
    out_scale: _Out

def GeluQuant(x: _In, input_scale: _In = ..., input_offset: _In = ..., *, approximate: str = ..., quant_mode: str = ..., dst_type: int = ..., round_mode: str = ..., out: Any = ...) -> _GeluQuantOutputs:
    """`t = GeluV2(x) * input_scale`, through DynamicQuant, or if "static" as `round(t + input_offset)`."""

def GeluV2(x: _In, *, approximate: str = ..., out: Any = ...) -> _Out:
    """GELU, `x/2 * (1 + erf(x / sqrt(2)))`, or with `approximate="tanh"` that of Gelu."""

class _GemmaRmsNormOutputs(NamedTuple):
    y: _Out
    rstd: _Out

def GemmaRmsNorm(x: _In, gamma: _In, *, epsilon: float = ..., out: Any = ...) -> _GemmaRmsNormOutputs:
    """RmsNorm with `1 + gamma` for `gamma`."""

def Ger(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The outer product of two vectors."""

def GetShape(x: Sequence[_In], *, out: Any = ...) -> _Out:
    """The shapes of all the inputs, one after another."""

def GlobalLpPool(x: _In, *, p: float = ..., out: Any = ...) -> _Out:
    """The norm of order `p` over all axes after the first two, which stay with size 1."""

def Greater(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 > x2`. The inputs broadcast."""

def GreaterEqual(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 >= x2`. The inputs broadcast."""

def GridSample(x: _In, grid: _In, *, interpolation_mode: str = ..., padding_mode: str = ..., align_corners: bool = ..., channel_last: bool = ..., scheduler_mode: int = ..., out: Any = ...) -> _Out:
    """GridSampler2D or GridSampler3D, by the rank. `channel_last` describes `x`, and not `y`."""

def GridSampler2D(x: _In, grid: _In, *, interpolation_mode: str = ..., padding_mode: str = ..., align_corners: bool = ..., out: Any = ...) -> _Out:
    """The NCHW images `x`, interpolated at the points of `grid`, which is [N, H, W, 2]."""

class _GridSampler2DGradOutputs(NamedTuple):
    dx: _Out
    dgrid: _Out

def GridSampler2DGrad(grad: _In, x: _In, grid: _In, *, interpolation_mode: str = ..., padding_mode: str = ..., align_corners: bool = ..., out: Any = ...) -> _GridSampler2DGradOutputs:
    """The gradients of GridSampler2D's `x` and `grid`, from that of its output."""

def GridSampler3D(x: _In, grid: _In, *, interpolation_mode: str = ..., padding_mode: str = ..., data_format: str = ..., align_corners: bool = ..., out: Any = ...) -> _Out:
    """GridSampler2D for volumes: `grid` is [N, D, H, W, 3], and a point is (x, y, z)."""

class _GridSampler3DGradOutputs(NamedTuple):
    dx: _Out
    dgrid: _Out

def GridSampler3DGrad(grad: _In, x: _In, grid: _In, *, interpolation_mode: str = ..., padding_mode: str = ..., align_corners: bool = ..., out: Any = ...) -> _GridSampler3DGradOutputs:
    """The gradients of GridSampler3D's `x`, which is NCDHW, and of its `grid`."""

class _GridUnnormalOutputs(NamedTuple):
    diff: _Out
    position: _Out

def GridUnnormal(grid: _In, assist: _In, *, align_corners: bool = ..., out: Any = ...) -> _GridUnnormalOutputs:
    """Where GridSampler2D reads each coordinate of `grid`, on an axis whose size is in `assist`: the fraction, and the cell before it."""

class _GroupNormOutputs(NamedTuple):
    y: _Out
    mean: _Out
    variance: _Out

def GroupNorm(x: _In, gamma: _In, beta: _In, *, num_groups: int, data_format: str = ..., eps: float = ..., is_training: bool = ..., out: Any = ...) -> _GroupNormOutputs:
    """`y = gamma * (x - mean) / sqrt(variance + eps) + beta`, with a `gamma` and `beta` a channel."""

class _GroupNormGradOutputs(NamedTuple):
    dx: _Out
    dgamma: _Out
    dbeta: _Out

def GroupNormGrad(dy: _In, mean: _In, rstd: _In, x: _In, gamma: _In, *, num_groups: int, data_format: str = ..., dx_is_require: bool = ..., dgamma_is_require: bool = ..., dbeta_is_require: bool = ..., out: Any = ...) -> _GroupNormGradOutputs:
    """The gradients of GroupNormV2's `x`, `gamma` and `beta`, from `dy` and its statistics."""

class _GroupNormSiluOutputs(NamedTuple):
    y: _Out
    mean: _Out
    rstd: _Out

def GroupNormSilu(x: _In, gamma: _In = ..., beta: _In = ..., *, num_groups: int, eps: float = ..., activate_silu: bool = ..., out: Any = ...) -> _GroupNormSiluOutputs:
    """GroupNormV2 of `x` [N, C, ...], and then `y * sigmoid(y)` if `activate_silu`."""

class _GroupNormV2Outputs(NamedTuple):
    y: _Out
    mean: _Out
    rstd: _Out

def GroupNormV2(x: _In, gamma: _In, beta: _In, *, num_groups: int, data_format: str = ..., eps: float = ..., is_training: bool = ..., out: Any = ...) -> _GroupNormV2Outputs:
    """GroupNorm, with `1 / sqrt(variance + eps)` as the third output."""

def GroupedBiasAddGrad(grad_y: _In, group_idx: _In = ..., *, group_idx_type: int = ..., out: Any = ...) -> _Out:
    """The sum of each group of rows. `group_idx` holds their ends, or with type 1 their counts."""

class _GroupedDynamicBlockQuantOutputs(NamedTuple):
    y: _Out
    scale: _Out

def GroupedDynamicBlockQuant(x: _In, group_list: _In, *, min_scale: float = ..., round_mode: str = ..., dst_type: int = ..., row_block_size: int = ..., col_block_size: int = ..., group_list_type: int = ..., dst_type_max: float = ..., out: Any = ...) -> _GroupedDynamicBlockQuantOutputs:
    """DynamicBlockQuant of each group of rows. `group_list` holds their ends, or with type 1 their counts. The scales of group `g` begin at row `start // row_block_size + g`."""

class _GroupedDynamicMxQuantOutputs(NamedTuple):
    y: _Out
    mxscale: _Out

def GroupedDynamicMxQuant(x: _In, group_index: _In, *, round_mode: str = ..., dst_type: int = ..., blocksize: int = ..., scale_alg: int = ..., dst_type_max: float = ..., out: Any = ...) -> _GroupedDynamicMxQuantOutputs:
    """DynamicMxQuant down the columns of each group of rows, whose ends are `group_index`."""

def GroupedMatmul(x: Sequence[_In], weight: Sequence[_In], bias: Sequence[_In] = ..., scale: Sequence[_In] = ..., offset: Sequence[_In] = ..., antiquant_scale: Sequence[_In] = ..., antiquant_offset: Sequence[_In] = ..., group_list: _In = ..., per_token_scale: _In = ..., *, split_item: int = ..., dtype: int = ..., transpose_weight: bool = ..., transpose_x: bool = ..., group_type: int = ..., group_list_type: int = ..., act_type: int = ..., tuning_config: int | Sequence[int] = ..., out: Any = ...) -> tuple[_Out, ...]:
    """A product for each group of rows, with that group's expert's weights."""

def HardSigmoid(input_x: _In, *, alpha: float = ..., beta: float = ..., out: Any = ...) -> _Out:
    """`alpha * input_x + beta`, clipped to [0, 1]. Integers give float32."""

def HardSigmoidGrad(grads: _In, input_x: _In, *, alpha: float = ..., beta: float = ..., out: Any = ...) -> _Out:
    """`alpha * grads` where `alpha * input_x + beta` lies strictly between 0 and 1; 0 elsewhere. The inputs broadcast."""

def HardSwish(x: _In, *, out: Any = ...) -> _Out:
    """`x * Relu6(x + 3) / 6`."""

def HardSwishGrad(grad: _In, x: _In, *, out: Any = ...) -> _Out:
    """`grad` times the derivative of HardSwish at `x`, which is 0 at -3 and 1 at 3. The inputs broadcast."""

def HardtanhGrad(result: _In, grad: _In, *, min_val: float = ..., max_val: float = ..., out: Any = ...) -> _Out:
    """`grad` where `result` lies strictly between `min_val` and `max_val`; 0 elsewhere. The inputs broadcast."""

def HcomAllGather(x: _In, *, rank_size: int, group: str, fusion: int = ..., fusion_id: int = ..., out: Any = ...) -> _Out:
    """Joins every rank's `x` along axis 0. With one rank, that is a copy of `x`, whatever the attributes say."""

def HcomAllReduce(x: _In, *, reduction: str, group: str, fusion: int = ..., fusion_id: int = ..., rank_size: int | None = ..., out: Any = ...) -> _Out:
    """Reduces `x` over the ranks. With one rank, that is a copy of `x`, whatever the attributes say."""

def HcomAllToAll(x: _In, *, group: str, rank_size: int | None = ..., out: Any = ...) -> _Out:
    """Sends each rank its part of `x`. With one rank, that is a copy of `x`, whatever the attributes say."""

def HcomAllToAllV(send_data: _In, send_counts: _In, send_displacements: _In, recv_counts: _In, recv_displacements: _In, *, group: str, rank_size: int | None = ..., out: Any = ...) -> _Out:
    """Sends each rank its own count of elements. With one rank, `send_counts[0]` elements go from `send_displacements[0]` to `recv_displacements[0]`."""

def HcomBroadcast(x: Sequence[_In], *, root_rank: int, group: str, fusion: int = ..., fusion_id: int = ..., rank_size: int | None = ..., out: Any = ...) -> tuple[_Out, ...]:
    """Sends the tensors `x` of `root_rank` to every rank. With one rank, that is a copy."""

def HcomReduceScatter(x: _In, *, reduction: str, fusion: int = ..., fusion_id: int = ..., group: str, rank_size: int, out: Any = ...) -> _Out:
    """Reduces `x` over the ranks, and gives each its part of axis 0. With one rank, that is a copy of `x`, whatever the attributes say."""

def Heaviside(input: _In, values: _In, *, out: Any = ...) -> _Out:
    """1 where `input` is positive, `values` where it is 0, and 0 elsewhere, also for NaN. The inputs broadcast."""

def HistogramV2(x: _In, min: _In, max: _In, *, bins: int = ..., y_dtype: Any = ..., out: Any = ...) -> _Out:
    """How many elements fall in each of `bins` equal parts of `[min, max]`."""

def IMGWarpResize(img: _In, warp_index: _In, *, out: Any = ...) -> _Out:
    """The bilinear mix of four neighbours, by the fractions of `warp_index` [N, 2, H, W]: x, then y."""

class _INInferV2Outputs(NamedTuple):
    y: _Out
    batch_mean: _Out
    batch_variance: _Out

def INInferV2(x: _In, gamma: _In = ..., beta: _In = ..., mean: _In = ..., variance: _In = ..., *, epsilon: float = ..., data_format: str = ..., out: Any = ...) -> _INInferV2Outputs:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, and copies of the statistics."""

class _INTrainingUpdateGradOutputs(NamedTuple):
    res_gamma: _Out
    res_beta: _Out

def INTrainingUpdateGrad(dy: _In, x: _In, variance: _In, mean: _In, *, out: Any = ...) -> _INTrainingUpdateGradOutputs:
    """Each sample's share of the gradients of InstanceNorm's `gamma` and `beta`."""

def Identity(x: _In, *, out: Any = ...) -> _Out:
    """`x` unchanged."""

def Im2col(x: _In, *, ksizes: int | Sequence[int], strides: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The window at each place, as channels that run over (channel, row, column)."""

def Imag(input: _In, *, Tout: Any | None = ..., out: Any = ...) -> _Out:
    """The imaginary part of `input`, as `Tout`."""

def ImageProjectiveTransform(images: _In, transforms: _In, output_shape: _In, *, interpolation: str, fill_mode: str = ..., out: Any = ...) -> _Out:
    """The pixel (x, y) is read at `(a0 * x + a1 * y + a2, b0 * x + b1 * y + b2) / k`, where `k = c0 * x + c1 * y + 1`. A row of `transforms` holds those eight numbers."""

def InTopKV2(predictions: _In, targets: _In, k: _In, *, out: Any = ...) -> _Out:
    """For each row of `predictions`, whether fewer than `k` classes beat the row's target."""

def IncreFlashAttention(query: _In, key: Sequence[_In], value: Sequence[_In], pse_shift: _In = ..., atten_mask: _In = ..., actual_seq_lengths: _In = ..., dequant_scale1: _In = ..., quant_scale1: _In = ..., dequant_scale2: _In = ..., quant_scale2: _In = ..., quant_offset2: _In = ..., antiquant_scale: _In = ..., antiquant_offset: _In = ..., block_table: _In = ..., kv_padding_size: _In = ..., *, num_heads: int, scale_value: float = ..., input_layout: str = ..., num_key_value_heads: int = ..., block_size: int = ..., inner_precise: int = ..., out: Any = ...) -> _Out:
    """The decoding half of FusedInferAttentionScore, for one query in each sequence."""

def Index(x: _In, indexed_sizes: _In, indexed_strides: _In, indices: Sequence[_In], *, out: Any = ...) -> _Out:
    """IndexByTensor, with the input `indexed_sizes` for its mask."""

def IndexByTensor(x: _In, indices: Sequence[_In], *, indices_mask: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """NumPy's advanced indexing: axis `i` takes the next of `indices` where `indices_mask[i]` is 1."""

def IndexFill(x: _In, indices: _In, val: _In, *, dim: int, out: Any = ...) -> _Out:
    """`x` with `val` in the slices at `indices` along `dim`."""

def IndexFillD(x: _In, assist1: _In, assist2: _In, *, dim: int, out: Any = ...) -> _Out:
    """`x` where `assist1` is positive, and `assist2` elsewhere. Those tables already reflect `dim`."""

def IndexPutV2(x: _In, value: _In, indexed_sizes: _In, indexed_strides: _In, indices: Sequence[_In], *, accumulate: bool = ..., out: Any = ...) -> _Out:
    """`x` with `value`, which broadcasts, at the places that Index reads."""

def IndexPutWithSortV2(self: _In, linear_index: _In, pos_idx: _In, values: _In, *, indexed_sizes: int | Sequence[int], accumulate: bool = ..., out: Any = ...) -> _Out:
    """IndexPutV2 with sorted indices. The axes at which `indexed_sizes` is 1 count as one, and its place `linear_index[i]` gets slice `pos_idx[i]` of `values`."""

def InplaceAdd(x: _In, indices: _In, v: _In, *, out: Any = ...) -> _Out:
    """`x` with `v[i]` added to row `indices[i]`, which is counted modulo the number of rows."""

class _InplaceAddRmsNormOutputs(NamedTuple):
    x1: _Out
    rstd: _Out
    x2: _Out

def InplaceAddRmsNorm(x1: _In, x2: _In, gamma: _In, *, epsilon: float = ..., out: Any = ...) -> _InplaceAddRmsNormOutputs:
    """AddRmsNorm, whose norm is called `x1` and whose sum is called `x2`."""

class _InplaceApplyKerasMomentumOutputs(NamedTuple):
    var: _Out
    accum: _Out

def InplaceApplyKerasMomentum(var: _In, accum: _In, lr: _In, grad: _In, momentum: _In, *, use_locking: bool = ..., use_nesterov: bool = ..., out: Any = ...) -> _InplaceApplyKerasMomentumOutputs:
    """`accum = accum * momentum - lr * grad`, and `var += accum`."""

def InplaceIndexAdd(var: _In, indices: _In, updates: _In, alpha: _In = ..., *, axis: int, out: Any = ...) -> _Out:
    """`var` with `alpha` times slice `i` of `updates` along `axis` added to its slice `indices[i]`."""

def InplaceScatterAdd(var: _In, indices: _In, updates: _In, *, out: Any = ...) -> _Out:
    """`var`, in which row `indices[i]` gains `updates[i]`, or a scalar `updates`."""

def InplaceSub(x: _In, indices: _In, v: _In, *, out: Any = ...) -> _Out:
    """`x` with `v[i]` taken from row `indices[i]`, which is counted modulo the number of rows."""

class _InstanceNormOutputs(NamedTuple):
    y: _Out
    mean: _Out
    variance: _Out

def InstanceNorm(x: _In, gamma: _In, beta: _In, *, data_format: str = ..., epsilon: float = ..., out: Any = ...) -> _InstanceNormOutputs:
    """Each channel of each sample normalised by its own mean and biased variance, which are returned with the rank of `x`. In the format ND, the channels are on axis 1."""

class _InstanceNormGradOutputs(NamedTuple):
    pd_x: _Out
    pd_gamma: _Out
    pd_beta: _Out

def InstanceNormGrad(dy: _In, x: _In, variance: _In, mean: _In, gamma: _In, *, out: Any = ...) -> _InstanceNormGradOutputs:
    """The gradients of InstanceNorm's inputs, with the channels last and an epsilon of 1e-6."""

def InterleaveRope(x: _In, cos: _In, sin: _In, *, out: Any = ...) -> _Out:
    """RotaryMul of `concat(x[0::2], x[1::2])`. The result stays in that order."""

def Invert(x: _In, *, out: Any = ...) -> _Out:
    """`~x`: every bit flipped."""

def IouV2(bboxes: _In, gtboxes: _In, *, mode: str = ..., eps: float = ..., aligned: bool = ..., out: Any = ...) -> _Out:
    """The area that `gtboxes[m]` shares with `bboxes[n]`, over their union, or for "iof" over the area of the first. Each side gains `eps`. With `aligned`, only pairs count: [M, 1]."""

def IsClose(x1: _In, x2: _In, *, rtol: float = ..., atol: float = ..., equal_nan: bool = ..., out: Any = ...) -> _Out:
    """Whether `|x1 - x2| <= atol + rtol * |x2|`. An infinity is close only to itself. The inputs broadcast."""

def IsFinite(x: _In, *, out: Any = ...) -> _Out:
    """Whether `x` is neither NaN nor an infinity."""

def IsInf(x: _In, *, out: Any = ...) -> _Out:
    """Whether `x` is an infinity."""

def IsNan(x: _In, *, out: Any = ...) -> _Out:
    """Whether `x` is NaN."""

def IsNegInf(x: _In, *, out: Any = ...) -> _Out:
    """Whether `x` is minus infinity."""

def IsPosInf(x: _In, *, out: Any = ...) -> _Out:
    """Whether `x` is plus infinity."""

def KLDivV2(x: _In, target: _In, *, reduction: str = ..., log_target: bool = ..., out: Any = ...) -> _Out:
    """`target * (log(target) - x)`, which is 0 for a `target` of 0."""

def KlDivLossGrad(grad: _In, input: _In, target: _In, *, reduction: str = ..., log_target: bool = ..., out: Any = ...) -> _Out:
    """`-grad * target`: the gradient of KLDivV2's `x`, with its attributes."""

def L1LossGrad(grads: _In, predict: _In, label: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`grads` with the sign of `predict - label`, and 0 where neither is larger."""

def L2Loss(x: _In, *, out: Any = ...) -> _Out:
    """`sum(x ** 2) / 2`."""

def L2NormalizeGrad(x: _In, y: _In, dy: _In, *, dim: int | Sequence[int] = ..., eps: float = ..., out: Any = ...) -> _Out:
    """The gradient of `x`, where `y = x / max(sqrt(sum(x ** 2)), eps)` over the axes `dim`."""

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

def LayerNormGradV3(dy: _In, x: _In, rstd: _In, mean: _In, gamma: _In, *, output_mask: bool | Sequence[bool] | None = ..., out: Any = ...) -> _LayerNormGradV3Outputs:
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

def LeakyReluGrad(gradients: _In, features: _In, *, negative_slope: float = ..., out: Any = ...) -> _Out:
    """`gradients` where `features` is positive, and `negative_slope * gradients` elsewhere. The inputs broadcast."""

def LeftShift(x: _In, y: _In, *, out: Any = ...) -> _Out:
    """`x << y`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def Lerp(start: _In, end: _In, weight: _In, *, out: Any = ...) -> _Out:
    """`start + weight * (end - start)`, which is exactly `end` at a weight of 1. The inputs broadcast."""

def Less(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 < x2`. The inputs broadcast."""

def LessEqual(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 <= x2`. The inputs broadcast."""

def LinSpace(start: _In, stop: _In, num: _In, *, out: Any = ...) -> _Out:
    """`num` evenly spaced values: `start + i * (stop - start) / (num - 1)`."""

def LinSpaceD(assist: _In, start: _In, stop: _In, num: _In, *, out: Any = ...) -> _Out:
    """`assist * (stop - start) / (num - 1) + start`, where `assist` normally holds 0, 1, 2..."""

def Log(x: _In, *, base: float = ..., scale: float = ..., shift: float = ..., out: Any = ...) -> _Out:
    """The logarithm of `scale * x + shift` to `base`, where -1 stands for e. Integers give float32."""

def Log1p(x: _In, *, out: Any = ...) -> _Out:
    """`log(1 + x)`, accurate near 0. Integers give float32."""

def LogAddExp(x1: _In, x2: _In, *, base: float = ..., scale: float = ..., shift: float = ..., out: Any = ...) -> _Out:
    """`log(exp(x1) + exp(x2))`, without overflow. The inputs broadcast."""

def LogSigmoid(x: _In, *, out: Any = ...) -> _Out:
    """`log(Sigmoid(x))`."""

def LogSigmoidGrad(grads: _In, features: _In, *, out: Any = ...) -> _Out:
    """`grads * sigmoid(-features)`, for LogSigmoid's input `features`. The inputs broadcast."""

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

def Logit(x: _In, *, eps: float = ..., out: Any = ...) -> _Out:
    """`log(x / (1 - x))`. Unless `eps` is negative, `x` is first held to `[eps, 1 - eps]`."""

def LogitGrad(x: _In, dy: _In, *, eps: float = ..., out: Any = ...) -> _Out:
    """`dy / (x * (1 - x))`. It is 0 outside `[eps, 1 - eps]`, or for a negative `eps`, NaN outside `[0, 1]`. The inputs broadcast."""

def LpLoss(predict: _In, label: _In, *, p: int, reduction: str = ..., out: Any = ...) -> _Out:
    """`|predict - label|`."""

def LpNormUpdate(x: _In, *, p: int = ..., epsilon: float = ..., out: Any = ...) -> _Out:
    """The last step of a norm: `max(max(x, 0) ** (1 / p), epsilon)`."""

def LpNormV2(x: _In, *, p: float = ..., axes: int | Sequence[int] = ..., keepdim: bool = ..., epsilon: float = ..., out: Any = ...) -> _Out:
    """`sum(|x| ** p) ** (1 / p)` over `axes`, by default all."""

def MSELossV2(input: _In, target: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """MseLoss, with other names for its ports."""

def MVNV2(x: _In, *, eps: float = ..., axes: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`(x - mean) / (sqrt(variance) + eps)`, by the mean and the biased variance over `axes`."""

def MapIndex(x: _In, data_seq: _In, level_index: _In = ..., *, transpose: bool = ..., out: Any = ...) -> _Out:
    """Which row of `data_seq` is the first to equal the vector `x`, or -1."""

def MaskedFill(x: _In, mask: _In, value: _In, *, out: Any = ...) -> _Out:
    """`value` where `mask` holds, and `x` elsewhere. The inputs broadcast."""

def MaskedScale(x: _In, mask: _In, *, value: float, out: Any = ...) -> _Out:
    """`x * mask * value`."""

def MaskedScatter(x: _In, mask: _In, updates: _In, *, out: Any = ...) -> _Out:
    """`x` with the elements of `updates`, in turn, at the places where `mask` holds."""

def MaskedScatterWithPosition(x: _In, mask: _In, position: _In, updates: _In, *, out: Any = ...) -> _Out:
    """MaskedScatter. `position`, the running count of `mask`, is not read."""

def MaskedSelectV3(x: _In, mask: _In, *, out: Any = ...) -> _Out:
    """A vector of the elements of `x` at which `mask` holds. The two broadcast."""

def MatMul(x1: _In, x2: _In, bias: _In = ..., *, transpose_x1: bool = ..., transpose_x2: bool = ..., out: Any = ...) -> _Out:
    """`x1 @ x2 + bias` for two matrices, either of which may be transposed first."""

def MatMulV2(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, transpose_x1: bool = ..., transpose_x2: bool = ..., offset_x: int = ..., out: Any = ...) -> _Out:
    """MatMul, which also takes int8 and int4."""

def MatMulV3(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, transpose_x1: bool = ..., transpose_x2: bool = ..., offset_x: int = ..., opImplMode: int = ..., out: Any = ...) -> _Out:
    """MatMulV2 of floats, which an `opImplMode` of 64 first rounds to HF32."""

def MatrixDeterminant(x: _In, *, out: Any = ...) -> _Out:
    """The determinant of each matrix in the last two axes of `x`. That of an empty one is 1."""

def MatrixSetDiag(x: _In, diagonal: _In, *, out: Any = ...) -> _Out:
    """The matrices `x` with a new main diagonal."""

def MatrixSetDiagV2(input: _In, diagonal: _In, k: _In, *, out: Any = ...) -> _Out:
    """The matrices `input` with new diagonals, from `k[0]` up to `k[-1]`."""

def MaxPool(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """TensorFlow's `max_pool2d`: MaxPoolV3 with SAME or VALID `padding`."""

def MaxPool3D(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, pads: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: int = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The largest value of each window of a batch of volumes."""

def MaxPool3DGradWithArgmax(x: _In, grad: _In, argmax: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of MaxPool3DWithArgmaxV2's `x`: each `grad` is added to the cell at its `argmax`."""

class _MaxPool3DWithArgmaxV2Outputs(NamedTuple):
    y: _Out
    argmax: _Out

def MaxPool3DWithArgmaxV2(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., data_format: str = ..., dtype: int = ..., out: Any = ...) -> _MaxPool3DWithArgmaxV2Outputs:
    """PyTorch's `max_pool3d` with indices, which are `(d * H + h) * W + w`. N may be left out."""

def MaxPoolGrad(x1: _In, x2: _In, grad: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of MaxPool's input `x1`, whose output was `x2`."""

def MaxPoolGradWithArgmax(x: _In, grad: _In, argmax: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, include_batch_in_index: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of MaxPoolWithArgmax's `x`: each `grad` is added to the cell at its `argmax`."""

def MaxPoolGradWithArgmaxV1(x: _In, grad: _In, argmax: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dtype: int = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., out: Any = ...) -> _Out:
    """The gradient of MaxPoolWithArgmaxV1's `x`: each `grad` is added to the cell that won."""

def MaxPoolGradWithArgmaxV3(x: _In, grad: _In, argmax: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dtype: int = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of MaxPoolWithArgmaxV3's `x`."""

def MaxPoolV2(x: _In, ksize: _In, strides: _In, *, padding: str, data_format: str = ..., out: Any = ...) -> _Out:
    """MaxPool, with `ksize` and `strides` as inputs."""

def MaxPoolV3(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding_mode: str = ..., pads: int | Sequence[int] = ..., data_format: str = ..., global_pooling: bool = ..., ceil_mode: bool = ..., out: Any = ...) -> _Out:
    """The largest real cell of each window, or NaN if one is."""

class _MaxPoolWithArgmaxOutputs(NamedTuple):
    y: _Out
    argmax: _Out

def MaxPoolWithArgmax(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], padding: str, Targmax: int = ..., include_batch_in_index: bool = ..., data_format: str = ..., nan_prop: bool = ..., out: Any = ...) -> _MaxPoolWithArgmaxOutputs:
    """MaxPool, and where each maximum lies in its flattened image, or with `include_batch_in_index` in all of the flattened `x`."""

class _MaxPoolWithArgmaxV1Outputs(NamedTuple):
    y: _Out
    argmax: _Out

def MaxPoolWithArgmaxV1(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dtype: int = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., out: Any = ...) -> _MaxPoolWithArgmaxV1Outputs:
    """PyTorch's `max_pool2d` with indices: of equal cells the first wins, and of NaNs the last."""

class _MaxPoolWithArgmaxV3Outputs(NamedTuple):
    y: _Out
    argmax: _Out

def MaxPoolWithArgmaxV3(x: _In, *, ksize: int | Sequence[int], strides: int | Sequence[int], pads: int | Sequence[int], dtype: int = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = ..., data_format: str = ..., out: Any = ...) -> _MaxPoolWithArgmaxV3Outputs:
    """PyTorch's `max_pool2d` with indices, which count within a plane. A list is for H and W."""

def Maximum(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The larger of `x1` and `x2`; NaN if either is. The inputs broadcast."""

def Minimum(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The lesser of `x1` and `x2`; NaN if either is. The inputs broadcast."""

def MirrorPad(x: _In, paddings: _In, *, mode: str, out: Any = ...) -> _Out:
    """`x` with a border of its mirror image, which repeats the edge only in the mode SYMMETRIC."""

def Mish(x: _In, *, out: Any = ...) -> _Out:
    """`x * tanh(Softplus(x))`."""

def MishGrad(grad: _In, x: _In, tanhx: _In = ..., *, out: Any = ...) -> _Out:
    """`grad` times the derivative of Mish at `x`. `tanhx` stands for `tanh(softplus(x))`. The inputs broadcast."""

def Mod(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The remainder of TruncateDiv, which has the sign of `x1`. The inputs broadcast."""

def Modulate(x: _In, scale: _In = ..., shift: _In = ..., *, out: Any = ...) -> _Out:
    """`x * (1 + scale) + shift`, for `x` of shape [B, L, D] and the others of shape [B, D]."""

def MoeComputeExpertTokens(sorted_experts: _In, *, num_experts: int, out: Any = ...) -> _Out:
    """Entry e counts the `sorted_experts` up to e, which makes GroupedMatmul's `group_list`."""

def MoeFinalizeRouting(expanded_x: _In, x1: _In, x2: _In, bias: _In, scales: _In, expanded_row_idx: _In, expanded_expert_idx: _In, *, out: Any = ...) -> _Out:
    """MoeFinalizeRoutingV2 in mode 0."""

def MoeFinalizeRoutingV2(expanded_x: _In, expanded_row_idx: _In, x1: _In = ..., x2: _In = ..., bias: _In = ..., scales: _In = ..., expert_idx: _In = ..., *, drop_pad_mode: int = ..., out: Any = ...) -> _Out:
    """`x1 + x2` plus, over the k choices c of each of R rows r, the sum of `scales[r, c] * (expanded_x[expanded_row_idx[c * R + r]] + bias[expert_idx[r, c]])`."""

class _MoeGatingTopKOutputs(NamedTuple):
    y: _Out
    expert_idx: _Out
    y2: _Out

def MoeGatingTopK(x: _In, bias: _In = ..., *, k: int, k_group: int = ..., group_count: int = ..., group_select_mode: int = ..., renorm: int = ..., norm_type: int = ..., out_flag: bool = ..., routed_scaling_factor: float = ..., eps: float = ..., out: Any = ...) -> _MoeGatingTopKOutputs:
    """The `k` best experts of each row, from its `k_group` best groups."""

class _MoeGatingTopKSoftmaxOutputs(NamedTuple):
    y: _Out
    expert_idx: _Out
    row_idx: _Out

def MoeGatingTopKSoftmax(x: _In, finished: _In = ..., *, k: int, out: Any = ...) -> _MoeGatingTopKSoftmaxOutputs:
    """The `k` largest of `softmax(x)` in each of R rows, falling and not renormalised."""

class _MoeInitRoutingOutputs(NamedTuple):
    expanded_x: _Out
    expanded_row_idx: _Out
    expanded_expert_idx: _Out

def MoeInitRouting(x: _In, row_idx: _In, expert_idx: _In, *, active_num: int, out: Any = ...) -> _MoeInitRoutingOutputs:
    """A copy of each of R rows for each of its k experts, in the order of the experts."""

def MseLoss(predict: _In, label: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`(predict - label) ** 2`, or its mean or sum. The inputs broadcast."""

def MseLossGrad(predict: _In, label: _In, dout: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`2 * (predict - label) * dout`, divided by the number of elements for the mean."""

def Mul(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 * x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def MulNoNan(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 * x2`, but 0 where `x2` is 0. The inputs broadcast."""

def Muls(x: _In, *, value: float, out: Any = ...) -> _Out:
    """`x * value`. Integers of up to 32 bits are multiplied in float32."""

def MultiMerge(input_proposal: _In, *, k_num: int, largest: bool = ..., out: Any = ...) -> _Out:
    """The middle stage of a top k: merge every four channels of SegmentSort's records into one."""

class _MultilabelMarginLossOutputs(NamedTuple):
    y: _Out
    is_target: _Out

def MultilabelMarginLoss(x: _In, target: _In, *, reduction: str = ..., out: Any = ...) -> _MultilabelMarginLossOutputs:
    """For each row, the sum of `max(0, 1 - x[label] + x[other]) / C` over its labels and the other classes; and which classes are labels. A row of `target` lists labels up to its first -1."""

def Multinomial(logits: _In, num_samples: _In, *, dtype: Any = ..., seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """For each row of `logits`, `num_samples` classes drawn from its softmax, with replacement."""

def MultinomialWithReplacement(x: _In, seed: _In, offset: _In, *, numsamples: int, replacement: bool = ..., out: Any = ...) -> _Out:
    """`numsamples` classes for each row of `x`, drawn in proportion to its weights."""

class _NLLLossOutputs(NamedTuple):
    y: _Out
    total_weight: _Out

def NLLLoss(x: _In, target: _In, weight: _In = ..., *, reduction: str = ..., ignore_index: int = ..., out: Any = ...) -> _NLLLossOutputs:
    """`-weight[target] * x[target]` for each row of log-probabilities, or their mean or sum."""

def NLLLossGrad(x: _In, y_grad: _In, target: _In, weight: _In, total_weight: _In, *, reduction: str = ..., ignore_index: int = ..., out: Any = ...) -> _Out:
    """The gradient of NLLLoss: `-weight[target] * y_grad` at each row's target, and 0 elsewhere."""

def NanToNum(x: _In, *, nan: float, posinf: float, neginf: float, out: Any = ...) -> _Out:
    """`x` with `nan`, `posinf` and `neginf` in the place of NaN and the two infinities."""

def Neg(x: _In, *, out: Any = ...) -> _Out:
    """`-x`."""

def NonMaxSuppression(boxes: _In, scores: _In, max_output_size: _In, *, iou_threshold: float = ..., out: Any = ...) -> _Out:
    """The positions of the best boxes (y1, x1, y2, x2), best first, of which none overlaps a better one by more than `iou_threshold`."""

def NonMaxSuppressionV3(boxes: _In, scores: _In, max_output_size: _In, iou_threshold: _In, score_threshold: _In, *, offset: int = ..., out: Any = ...) -> _Out:
    """NonMaxSuppression of the boxes that score above `score_threshold`."""

def NonMaxSuppressionV6(boxes: _In, scores: _In, max_output_size: _In = ..., iou_threshold: _In = ..., score_threshold: _In = ..., *, center_point_box: int = ..., max_boxes_size: int = ..., out: Any = ...) -> _Out:
    """ONNX's NonMaxSuppression: rows of (image, class, box) for the best boxes of each image and class that score above `score_threshold`, and overlap no better one by over `iou_threshold`."""

def NonZero(x: _In, *, transpose: bool = ..., dtype: Any = ..., out: Any = ...) -> _Out:
    """The coordinates of the elements of `x` that are not zero, in row-major order."""

def NotEqual(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 != x2`. The inputs broadcast."""

def OneHot(x: _In, depth: _In, on_value: _In, off_value: _In, *, axis: int = ..., out: Any = ...) -> _Out:
    """For each index in `x`, `depth` values along `axis`: `on_value` there, `off_value` elsewhere."""

def OneHotD(x: _In, on_value: _In, off_value: _In, *, depth: int, axis: int = ..., out: Any = ...) -> _Out:
    """OneHot, with `depth` given by attribute."""

def OnesLike(x: _In, *, out: Any = ...) -> _Out:
    """Ones, with the shape and dtype of `x`."""

def PRelu(x: _In, weight: _In, *, data_format: str = ..., out: Any = ...) -> _Out:
    """`x` where it is positive, and `weight * x` elsewhere."""

class _PReluGradOutputs(NamedTuple):
    dx: _Out
    da: _Out

def PReluGrad(grads: _In, features: _In, weights: _In, *, data_format: str = ..., out: Any = ...) -> _PReluGradOutputs:
    """The gradients of PRelu's input `features` and of its `weights`."""

def Pack(x: Sequence[_In], *, axis: int = ..., N: int = ..., out: Any = ...) -> _Out:
    """The `N` tensors in `x`, which have one shape, stacked along the new axis `axis`."""

def Pad(x: _In, paddings: _In, *, out: Any = ...) -> _Out:
    """`x` with a border of zeros: `paddings[i]` holds the amounts before and after axis `i`."""

def PadD(x: _In, *, paddings: int | Sequence[int] | Sequence[int | Sequence[int]], out: Any = ...) -> _Out:
    """Pad, with `paddings` given by attribute."""

def PadV2(x: _In, paddings: _In, constant_values: _In, *, out: Any = ...) -> _Out:
    """PadV3 with a constant."""

def PadV3(x: _In, paddings: _In, constant_values: _In = ..., *, mode: str = ..., paddings_contiguous: bool = ..., out: Any = ...) -> _Out:
    """`x` with a border of `constant_values` (by default 0), of its mirror image, or of its edge."""

def PadV3D(x: _In, *, paddings: int | Sequence[int] | Sequence[int | Sequence[int]], constant_values: int = ..., mode: str = ..., paddings_contiguous: bool = ..., out: Any = ...) -> _Out:
    """PadV3, with `paddings` and `constant_values` given by attribute."""

def PadV3Grad(x: _In, paddings: _In, *, mode: str = ..., paddings_contiguous: bool = ..., out: Any = ...) -> _Out:
    """The gradient of PadV3's input, from the gradient `x` of its output."""

def PadV3GradReplicate(x: _In, paddings: _In, *, mode: str = ..., paddings_contiguous: bool = ..., out: Any = ...) -> _Out:
    """PadV3Grad in the mode "edge"."""

def PadV3GradReplication(x: _In, paddings: _In, *, out: Any = ...) -> _Out:
    """PadV3Grad in the mode "edge"."""

def ParameterizedTruncatedNormal(shape: _In, means: _In, stdevs: _In, min: _In, max: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Normal values of the given `means` and `stdevs`, limited to [`min`, `max`]."""

def Pdist(x: _In, *, p: float = ..., out: Any = ...) -> _Out:
    """Cdist of a matrix with itself, above the diagonal and row by row."""

def Permute(x: _In, *, order: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """Transpose by `order`, after which any axes that it leaves out follow as they were."""

def Polar(abs: _In, angle: _In, *, out: Any = ...) -> _Out:
    """The complex number `abs * (cos(angle) + i * sin(angle))`. The inputs broadcast."""

def PopulationCount(x: _In, *, out: Any = ...) -> _Out:
    """The number of bits that are set, in two's complement."""

def Pow(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 ** x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def Power(x: _In, *, power: float = ..., scale: float = ..., shift: float = ..., out: Any = ...) -> _Out:
    """`(x * scale + shift) ** power`."""

def PromptFlashAttention(query: _In, key: _In, value: _In, pse_shift: _In = ..., atten_mask: _In = ..., actual_seq_lengths: _In = ..., actual_seq_lengths_kv: _In = ..., deq_scale1: _In = ..., quant_scale1: _In = ..., deq_scale2: _In = ..., quant_scale2: _In = ..., quant_offset2: _In = ..., *, num_heads: int, scale_value: float = ..., pre_tokens: int = ..., next_tokens: int = ..., input_layout: str = ..., num_key_value_heads: int = ..., sparse_mode: int = ..., inner_precise: int = ..., out: Any = ...) -> _Out:
    """The prefill half of FusedInferAttentionScore, with `scale_value` for its `scale`."""

def QuantBatchMatmulV3(x1: _In, x2: _In, scale: _In, offset: _In = ..., bias: _In = ..., pertoken_scale: _In = ..., *, dtype: int, transpose_x1: bool = ..., transpose_x2: bool = ..., group_size: int = ..., out: Any = ...) -> _Out:
    """`(x1 @ x2) * scale * pertoken_scale`, from exact int32 sums. The batch axes broadcast."""

def QuantBatchMatmulV4(x1: _In, x2: _In, bias: _In = ..., x1_scale: _In = ..., x2_scale: _In = ..., y_scale: _In = ..., x1_offset: _In = ..., x2_offset: _In = ..., y_offset: _In = ..., x2_table: _In = ..., *, dtype: int, compute_type: int = ..., transpose_x1: bool = ..., transpose_x2: bool = ..., group_size: int = ..., out: Any = ...) -> _Out:
    """`x1 @ ((x2 - x2_offset) * x2_scale) * x1_scale + bias`."""

def QuantConv3D(x: _In, filter: _In, scale: _In, bias: _In = ..., offset: _In = ..., *, dtype: int, strides: int | Sequence[int], pads: int | Sequence[int] = ..., dilations: int | Sequence[int] = ..., groups: int = ..., data_format: str = ..., offset_x: int = ..., round_mode: str = ..., pad_mode: str = ..., filter_format: str | None = ..., out: Any = ...) -> _Out:
    """Conv3DV2 of narrow factors with `bias`, times a `scale` for each channel, in `dtype`."""

class _QuantMaxOutputs(NamedTuple):
    y: _Out
    amax: _Out

def QuantMax(x: _In, scale: _In, *, round_mode: str = ..., dst_type: int = ..., out: Any = ...) -> _QuantMaxOutputs:
    """`x * scale` as a float8, and the largest magnitude of `x` with the shape [1]."""

def QuantUpdateScatter(var: _In, indices: _In, updates: _In, quant_scales: _In, quant_zero_points: _In = ..., *, reduce: str, axis: int = ..., quant_axis: int = ..., reciprocal_scale: bool = ..., round_mode: str = ..., out: Any = ...) -> _Out:
    """Scatter of `round(updates / quant_scales + quant_zero_points)`, whose parameters run along `quant_axis`. With `reciprocal_scale`, the scales multiply."""

def Quantize(x: _In, scales: _In, zero_points: _In = ..., *, dtype: str, axis: int = ..., out: Any = ...) -> _Out:
    """`rint(x / scales + zero_points)`. It divides where AscendQuant multiplies."""

def ROIAlign(features: _In, rois: _In, rois_n: _In = ..., *, spatial_scale: float, pooled_height: int, pooled_width: int, sample_num: int = ..., roi_end_mode: int = ..., pool_mode: str = ..., out: Any = ...) -> _Out:
    """Each region (image, x1, y1, x2, y2) of NCHW `features`, pooled from bilinear samples."""

def ROIAlignGrad(ydiff: _In, rois: _In, rois_n: _In = ..., *, xdiff_shape: int | Sequence[int], pooled_width: int, pooled_height: int, spatial_scale: float, sample_num: int = ..., roi_end_mode: int = ..., out: Any = ...) -> _Out:
    """The gradient of ROIAlign's `features`, whose shape is `xdiff_shape`, for the mean."""

def ROIPooling(x: _In, rois: _In, roi_actual_num: _In = ..., *, pooled_h: int, pooled_w: int, spatial_scale_h: float, spatial_scale_w: float, out: Any = ...) -> _Out:
    """torchvision's `roi_pool`, with a scale for each axis: the maximum of each bin of whole cells of each region (image, x1, y1, x2, y2), or 0 for an empty bin."""

def RaggedBinCount(splits: _In, values: _In, size: _In, weights: _In, *, binary_output: bool = ..., out: Any = ...) -> _Out:
    """Bincount of each row `values[splits[i]:splits[i + 1]]`, which drops values of `size` or more."""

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

class _RandomStandardNormalV2Outputs(NamedTuple):
    y: _Out
    offset: _Out

def RandomStandardNormalV2(shape: _In, offset: _In, *, dtype: int, seed: int = ..., seed2: int = ..., out: Any = ...) -> _RandomStandardNormalV2Outputs:
    """RandomStandardNormal at the position `offset` of its stream, and the position after it."""

def RandomUniform(shape: _In, *, dtype: Any, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Uniform values in [0, 1), the same as TensorFlow's bit for bit."""

def RandomUniformInt(shape: _In, min: _In, max: _In, *, seed: int = ..., seed2: int = ..., out: Any = ...) -> _Out:
    """Integers in [`min`, `max`), the same as TensorFlow's."""

def Range(start: _In, limit: _In, delta: _In, *, is_closed: bool = ..., out: Any = ...) -> _Out:
    """`start`, `start + delta`, and so on, stopping short of `limit`, in the widest input dtype."""

def RangeD(x: _In, *, start: float, limit: float, delta: float, out: Any = ...) -> _Out:
    """Range by attributes: `start + x * delta`, where `x` holds 0, 1, 2... for each element."""

def Real(input: _In, *, Tout: Any | None = ..., out: Any = ...) -> _Out:
    """The real part of `input`, as `Tout`."""

def RealDiv(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 / x2`. The inputs broadcast. bool gives float32."""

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

def ReduceLogSumExp(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """`log(sum(exp(x)))` over `axes`, without overflow. Integers give float32."""

def ReduceMax(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The maximum of `x` over `axes`: NaN if there is one, and the lowest value for no elements."""

def ReduceMaxD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceMax, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceMean(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The mean of `x` over `axes`: NaN for no floats, and rounded towards zero for integers."""

def ReduceMeanD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """ReduceMean, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceMeanWithCast(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., dtype: Any | None = ..., out: Any = ...) -> _Out:
    """ReduceMean of `x` converted to `dtype`, by default its own."""

def ReduceMin(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The minimum of `x` over `axes`: NaN if there is one, and the highest value for no elements."""

def ReduceMinD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceMin, with `axes` given by attribute. By default, `[]` is every axis."""

def ReduceProd(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The product of `x` over `axes`."""

def ReduceProdD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceProd, with `axes` given by attribute. By default, `[]` is every axis."""

class _ReduceStdV2Outputs(NamedTuple):
    std: _Out
    mean: _Out

def ReduceStdV2(x: _In, *, dim: int | Sequence[int] = ..., correction: int = ..., keepdim: bool = ..., is_mean_out: bool = ..., out: Any = ...) -> _ReduceStdV2Outputs:
    """The root of ReduceVar's variance, and the mean."""

def ReduceStdWithMean(x: _In, mean: _In, *, dim: int | Sequence[int] = ..., unbiased: bool = ..., keepdim: bool = ..., invert: bool = ..., epsilon: float = ..., correction: int = ..., out: Any = ...) -> _Out:
    """ReduceStdV2's `std` about a given `mean`, which broadcasts to `x`."""

def ReduceSum(x: _In, axes: _In, *, keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """The sum of `x` over `axes`."""

def ReduceSumD(x: _In, *, axes: int | Sequence[int], keep_dims: bool = ..., out: Any = ...) -> _Out:
    """ReduceSum, with `axes` given by attribute. By default, `[]` is every axis."""

class _ReduceVarOutputs(NamedTuple):
    var: _Out
    mean: _Out

def ReduceVar(x: _In, *, dim: int | Sequence[int] = ..., correction: int = ..., keepdim: bool = ..., is_mean_out: bool = ..., out: Any = ...) -> _ReduceVarOutputs:
    """`sum((x - mean) ** 2) / (n - correction)` over `dim`, by default all, and the mean."""

def Relu(x: _In, *, out: Any = ...) -> _Out:
    """`max(x, 0)`."""

def Relu6(x: _In, *, out: Any = ...) -> _Out:
    """`min(max(x, 0), 6)`."""

def Relu6D(x: _In, *, scale: float = ..., out: Any = ...) -> _Out:
    """`min(max(x, 0), 6 * scale)`."""

def ReluGrad(gradients: _In, features: _In, *, out: Any = ...) -> _Out:
    """`gradients` where `features`, the input or output of Relu, is positive; 0 elsewhere. The inputs broadcast."""

def ReluGradV2(gradients: _In, mask: _In, *, out: Any = ...) -> _Out:
    """`gradients` where ReluV2's `mask` has its bit set, and 0 elsewhere."""

class _ReluV2Outputs(NamedTuple):
    y: _Out
    mask: _Out

def ReluV2(x: _In, *, out: Any = ...) -> _ReluV2Outputs:
    """`max(x, 0)`, and a bit for each `x > 0`, the first in the lowest place of a byte."""

def RepeatInterleave(x: _In, repeats: _In, *, axis: int = ..., out: Any = ...) -> _Out:
    """Each slice along `axis`, `repeats` times: one count for all, or one for each."""

def RepeatInterleaveGrad(y_grad: _In, repeats: _In, *, axis: int = ..., out: Any = ...) -> _Out:
    """The sums of the runs along `axis` whose lengths are `repeats`, or all its one element."""

def Reshape(x: _In, shape: _In, *, axis: int = ..., num_axes: int = ..., allowzero: bool | None = ..., out: Any = ...) -> _Out:
    """`x` with the dimensions `shape`, of which one may be -1 for whatever remains."""

def Resize(x: _In, roi: _In = ..., scales: _In = ..., sizes: _In = ..., *, coordinate_transformation_mode: str = ..., cubic_coeff_a: float = ..., exclude_outside: int = ..., extrapolation_value: float = ..., mode: str = ..., nearest_mode: str = ..., out: Any = ...) -> _Out:
    """ONNX's Resize of opset 13: `x` brought to `sizes`, or stretched by `scales`,"""

def ResizeBicubicV2(x: _In, size: _In, *, align_corners: bool = ..., scales: float | Sequence[float] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 2 axes, in the mode "cubic"."""

def ResizeBicubicV2Grad(grads: _In, original_image: _In, *, align_corners: bool = ..., scales: float | Sequence[float] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "cubic"."""

def ResizeBilinearV2(x: _In, size: _In, *, align_corners: bool = ..., half_pixel_centers: bool = ..., dtype: Any = ..., scales: float | Sequence[float] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The images `x` at the height and width `size`, interpolated linearly, in `dtype`."""

def ResizeBilinearV2D(x: _In, *, size: int | Sequence[int], align_corners: bool = ..., half_pixel_centers: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """ResizeBilinearV2, with `size` given by attribute."""

def ResizeBilinearV2Grad(grads: _In, original_image: _In, *, align_corners: bool = ..., half_pixel_centers: bool = ..., scales: float | Sequence[float] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "linear"."""

def ResizeLinear(x: _In, size: _In, *, align_corners: bool = ..., scale: float = ..., out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 1 axis, in the mode "linear"."""

def ResizeLinearGrad(grads: _In, original_image: _In, *, align_corners: bool = ..., scale: float = ..., out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 1 axis, in the mode "linear"."""

def ResizeNearestNeighborV2(x: _In, size: _In, *, align_corners: bool = ..., half_pixel_centers: bool = ..., scales: float | Sequence[float] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The images `x` at the height and width `size`, each pixel copied from an old one."""

def ResizeNearestNeighborV2D(x: _In, *, size: int | Sequence[int], align_corners: bool = ..., half_pixel_centers: bool = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """ResizeNearestNeighborV2, with `size` given by attribute."""

def ResizeNearestNeighborV2Grad(grads: _In, size: _In, *, align_corners: bool = ..., half_pixel_centers: bool = ..., scales: float | Sequence[float] = ..., data_format: str = ..., out: Any = ...) -> _Out:
    """The gradient of ResizeNearestNeighborV2's `x`, whose height and width are `size`."""

def ResizeUpsampleTrilinear(input: _In, *, output_size: int | Sequence[int], align_corners: bool = ..., scales_d: float, scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 3 axes, in the mode "linear"."""

def ReverseV2(x: _In, axis: _In, *, out: Any = ...) -> _Out:
    """`x` with the order of its elements reversed along each of the axes `axis`."""

def RightShift(x: _In, y: _In, *, out: Any = ...) -> _Out:
    """`x >> y`, which keeps the sign. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

class _RmsNormOutputs(NamedTuple):
    y: _Out
    rstd: _Out

def RmsNorm(x: _In, gamma: _In, *, epsilon: float = ..., out: Any = ...) -> _RmsNormOutputs:
    """`x * rstd * gamma`, with `rstd = 1 / sqrt(mean(x**2) + epsilon)` over the axes of `gamma`."""

class _RmsNormGradOutputs(NamedTuple):
    dx: _Out
    dgamma: _Out

def RmsNormGrad(dy: _In, x: _In, rstd: _In, gamma: _In, *, out: Any = ...) -> _RmsNormGradOutputs:
    """The gradients of RmsNorm. With `n = x * rstd` and `g = dy * gamma`, `dx` is `rstd * (g - n * mean(g * n))`, and `dgamma` the sum of `dy * n` over the rows."""

def RoiAlignRotated(x: _In, rois: _In, *, pooled_h: int, pooled_w: int, spatial_scale: float, sampling_ratio: int = ..., aligned: bool = ..., clockwise: bool = ..., out: Any = ...) -> _Out:
    """ROIAlign of NHWC `x`, where a column of `rois` is (image, cx, cy, w, h, radians)."""

def RoiExtractor(features: Sequence[_In], rois: _In, *, finest_scale: int = ..., roi_scale_factor: float = ..., spatial_scale: float | Sequence[float] = ..., pooled_height: int = ..., pooled_width: int = ..., sample_num: int = ..., pool_mode: str = ..., aligned: bool = ..., out: Any = ...) -> _Out:
    """mmdetection's SingleRoIExtractor: ROIAlign of each region, on the level that suits its size."""

def Roll(x: _In, *, shifts: int | Sequence[int], dims: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`x` shifted along each of `dims`, with what leaves at one end coming in at the other."""

def RotaryMul(x: _In, r1: _In, r2: _In, *, out: Any = ...) -> _Out:
    """`x * r1 + concat(-x[D/2:], x[:D/2]) * r2` along the last axis, for cosines `r1` and sines `r2`. They have the full width D, and broadcast to `x` on the other axes."""

def RotaryPositionEmbedding(x: _In, cos: _In, sin: _In, rotate: _In = ..., *, mode: int = ..., out: Any = ...) -> _Out:
    """RotaryMul in `mode` 0. In mode 1 neighbours are pairs: `x[2i]` gains `-x[2i+1] * sin`, and `x[2i+1]` gains `x[2i] * sin`. With `rotate`, it is `x * cos + (x @ rotate) * sin`."""

class _RotatedNMSOutputs(NamedTuple):
    selected_detections: _Out
    keep_indices: _Out

def RotatedNMS(boxes: _In, scores: _In, labels: _In, *, iou_threshold: float, is_angle: bool = ..., out: Any = ...) -> _RotatedNMSOutputs:
    """Keep each box, best score first, unless its IoU with a kept one exceeds `iou_threshold`."""

def Round(x: _In, *, decimals: int = ..., out: Any = ...) -> _Out:
    """`x` rounded to `decimals` places. A tie goes to the even neighbour."""

def Rsqrt(x: _In, *, out: Any = ...) -> _Out:
    """`1 / sqrt(x)`. Integers give float32."""

def RsqrtGrad(y: _In, dy: _In, *, out: Any = ...) -> _Out:
    """`-0.5 * dy * y ** 3`, for Rsqrt's output `y`. Integers are rounded towards zero. The inputs broadcast."""

def Scale(x: _In, w: _In = ..., b: _In = ..., *, bias_term: bool = ..., axis: int = ..., num_axis: int = ..., alpha: float = ..., beta: float = ..., out: Any = ...) -> _Out:
    """`alpha * (x * w + b)`, where `w` and `b` span `num_axis` axes of `x`, from `axis` on."""

def ScaleAndTranslate(images: _In, size: _In, scale: _In, translation: _In, *, kernel_type: str = ..., antialias: bool = ..., out: Any = ...) -> _Out:
    """The images enlarged by `scale` and moved by `translation`, both (y, x), in a frame of `size`."""

class _ScanSQCodesOutputs(NamedTuple):
    actual_count: _Out
    sq_distance: _Out
    grouped_extreme_distance: _Out
    sq_ivf: _Out
    sq_index: _Out

def ScanSQCodes(ivf: _In, query: _In, bucket_list: _In, bucket_limits: _In, bucket_offsets: _In, vmin: _In, vdiff: _In, *, total_limit: int, group_size: int = ..., extreme_mode: int = ..., out: Any = ...) -> _ScanSQCodesOutputs:
    """Squared distances from `query` to the 8-bit vectors in some buckets of an inverted file."""

def Scatter(var: _In, indices: _In, updates: _In, *, reduce: str, axis: int = ..., out: Any = ...) -> _Out:
    """`var` with `updates[b]` in `var[b]`, from position `indices[b]` of `axis` on."""

def ScatterAdd(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var`, in which row `indices[i]` gains `updates[i]`, or a scalar `updates`."""

def ScatterAddWithSorted(var: _In, value: _In, sorted_index: _In, pos: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """`var` with row `pos[i]` of `value` added to its row `sorted_index[i]`, if it has that row."""

def ScatterElements(data: _In, indices: _In, updates: _In, *, axis: int = ..., reduction: str = ..., out: Any = ...) -> _Out:
    """A copy of `data` in which, with `axis=1`, `y[i, indices[i, j]]` becomes `updates[i, j]`."""

def ScatterElementsV2(var: _In, indices: _In, updates: _In, *, axis: int = ..., reduction: str = ..., include_self: bool = ..., out: Any = ...) -> _Out:
    """ScatterElements. Without `include_self`, a reduction leaves out what `var` held."""

def ScatterMax(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var`, in which row `indices[i]` is at least `updates[i]`, or a scalar `updates`."""

def ScatterNd(indices: _In, x: _In, shape: _In, *, out: Any = ...) -> _Out:
    """Zeros of `shape`, to which ScatterNdAdd has added `x`."""

def ScatterNdAdd(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var`, in which the slice at each row of `indices` gains its `updates`."""

def ScatterNdMax(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var`, in which the slice at each row of `indices` is at least its `updates`."""

def ScatterNdMin(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var`, in which the slice at each row of `indices` is at most its `updates`."""

def ScatterNdUpdate(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var` with `updates[p]` at `var[tuple(indices[p])]`, for each row p of `indices`."""

def ScatterUpdate(var: _In, indices: _In, updates: _In, *, use_locking: bool = ..., out: Any = ...) -> _Out:
    """`var`, in which row `indices[i]` becomes `updates[i]`, or a scalar `updates`."""

def SearchSorted(sorted_sequence: _In, values: _In, sorter: _In = ..., *, dtype: Any = ..., right: bool = ..., out: Any = ...) -> _Out:
    """Where each of `values` would go into the ascending last axis of `sorted_sequence`."""

def SegmentSort(input_data: _In, input_index: _In, *, k_num: int, largest: bool = ..., out: Any = ...) -> _Out:
    """The first stage of a top k: cut a vector into segments, and sort the best `k_num` of each."""

def SegmentSum(x: _In, segment_ids: _In, *, out: Any = ...) -> _Out:
    """`y[i]` is the sum of the rows of `x` whose id is `i`, up to the last of the ascending ids."""

def Select(condition: _In, x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1` where `condition` holds, and `x2` elsewhere."""

def SelectV2(condition: _In, then: _In, else_: _In, *, out: Any = ...) -> _Out:
    """`then` where `condition` holds, and `else` elsewhere. In Python that input is `else_`. The inputs broadcast."""

def Selu(x: _In, *, out: Any = ...) -> _Out:
    """Elu with the self-normalising constants: `alpha` 1.6733 and `scale` 1.0507. Integers give float32."""

def SeluGrad(gradients: _In, outputs: _In, *, out: Any = ...) -> _Out:
    """`gradients` times the derivative of Selu, from its `outputs`. The inputs broadcast."""

def Shape(x: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """The dimensions of `x`, as a vector."""

def Shrink(input_x: _In, *, lambd: float = ..., bias: float = ..., out: Any = ...) -> _Out:
    """0 where `|input_x| <= lambd`, and elsewhere `input_x` moved towards 0 by `bias`."""

def ShuffleChannel(x: _In, *, group: int = ..., out: Any = ...) -> _Out:
    """Cut the channels into `group` runs, and take one channel from each run in turn."""

def Sigmoid(x: _In, *, out: Any = ...) -> _Out:
    """`1 / (1 + exp(-x))`. Integers give float32."""

def SigmoidCrossEntropyWithLogits(predict: _In, target: _In, *, out: Any = ...) -> _Out:
    """`max(p, 0) - p * t + log(1 + exp(-|p|))`, for logits `p` and targets `t` of one shape."""

def SigmoidCrossEntropyWithLogitsGrad(predict: _In, target: _In, dout: _In, *, out: Any = ...) -> _Out:
    """`(sigmoid(predict) - target) * dout`, for three tensors of one shape."""

def SigmoidCrossEntropyWithLogitsGradV2(predict: _In, target: _In, dout: _In, weight: _In = ..., pos_weight: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """The gradient of SigmoidCrossEntropyWithLogitsV2's `predict`."""

def SigmoidCrossEntropyWithLogitsV2(predict: _In, target: _In, weight: _In = ..., pos_weight: _In = ..., *, reduction: str = ..., out: Any = ...) -> _Out:
    """`-weight * (pos_weight * target * log(s) + (1 - target) * log(1 - s))`, where `s` is `sigmoid(predict)`. An absent weight is 1."""

def SigmoidGrad(y: _In, dy: _In, *, complex_conj: bool = ..., out: Any = ...) -> _Out:
    """`dy * y * (1 - y)`, for Sigmoid's output `y`, which `complex_conj` conjugates first. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def Sign(x: _In, *, out: Any = ...) -> _Out:
    """1 where `x` is positive, -1 where it is negative, and otherwise 0, even for NaN."""

def SignBitsPack(x: _In, *, size: int, out: Any = ...) -> _Out:
    """A bit for each `x < 0`, the first in the highest place of a byte, as `size` rows."""

def Signbit(x: _In, *, out: Any = ...) -> _Out:
    """Whether `x` has a minus sign, as -0.0 has."""

def SiluGrad(dy: _In, x: _In, *, out: Any = ...) -> _Out:
    """`dy` times the derivative of `x * sigmoid(x)`. The inputs broadcast."""

def Sin(x: _In, *, out: Any = ...) -> _Out:
    """The sine of `x`, which is in radians. Integers give float32."""

def Sinc(x: _In, *, out: Any = ...) -> _Out:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""

class _SingleMergeOutputs(NamedTuple):
    output_data: _Out
    output_index: _Out

def SingleMerge(input_proposal: _In, *, k_num: int, largest: bool = ..., out: Any = ...) -> _SingleMergeOutputs:
    """The last stage of a top k: the best `k_num` values of up to four channels, and their indices."""

def Sinh(x: _In, *, out: Any = ...) -> _Out:
    """The hyperbolic sine of `x`. Integers give float32."""

def Slice(x: _In, offsets: _In, size: _In, *, out: Any = ...) -> _Out:
    """The block of `x` that starts at `offsets` and has the shape `size`; -1 reaches the end."""

def SliceD(x: _In, *, offsets: int | Sequence[int], size: int | Sequence[int], out: Any = ...) -> _Out:
    """Slice, with `offsets` and `size` given by attribute."""

def SmoothL1Loss(predict: _In, label: _In, *, sigma: float = ..., out: Any = ...) -> _Out:
    """`d**2 / (2 * sigma)` where `|d| < sigma`, else `|d| - sigma / 2`, for `d = predict - label`."""

def SmoothL1LossGrad(predict: _In, label: _In, dout: _In, *, sigma: float = ..., out: Any = ...) -> _Out:
    """`clip(predict - label, -sigma, sigma) / sigma * dout`, for three tensors of one shape."""

def SmoothL1LossGradV2(predict: _In, label: _In, dout: _In, *, sigma: float = ..., reduction: str = ..., out: Any = ...) -> _Out:
    """`dout * clip((predict - label) / sigma, -1, 1)`."""

def SmoothL1LossV2(predict: _In, label: _In, *, sigma: float = ..., reduction: str = ..., out: Any = ...) -> _Out:
    """With `d = |predict - label|`: `d ** 2 / (2 * sigma)` below `sigma`, else `d - sigma / 2`."""

def SoftMarginLoss(self: _In, target: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`log(1 + exp(-target * self))`."""

def SoftMarginLossGrad(predict: _In, label: _In, dout: _In, *, reduction: str = ..., out: Any = ...) -> _Out:
    """`-dout * label * sigmoid(-label * predict)`."""

def SoftShrinkGrad(input_grad: _In, input_x: _In, *, lambd: float = ..., out: Any = ...) -> _Out:
    """0 where `|input_x| <= lambd`, and `input_grad` elsewhere. The inputs broadcast."""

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

def SoftplusV2(x: _In, *, beta: float = ..., threshold: float = ..., out: Any = ...) -> _Out:
    """`log(1 + exp(beta * x)) / beta`, but `x` itself where `beta * x > threshold`."""

def SoftplusV2Grad(input_gradients: _In, input_features: _In, *, beta: float = ..., threshold: float = ..., out: Any = ...) -> _Out:
    """`input_gradients` times the derivative of SoftplusV2 at `input_features`. The inputs broadcast."""

def Softsign(x: _In, *, out: Any = ...) -> _Out:
    """`x / (1 + |x|)`."""

def SoftsignGrad(gradients: _In, features: _In, *, out: Any = ...) -> _Out:
    """`gradients / (1 + |features|) ** 2`. The inputs broadcast."""

class _SortOutputs(NamedTuple):
    y1: _Out
    y2: _Out

def Sort(x: _In, *, axis: int = ..., descending: bool = ..., stable: bool = ..., y2_dtype: Any = ..., out: Any = ...) -> _SortOutputs:
    """The elements in order along `axis`, and the positions that they came from. NaN is largest."""

def SortedNMS(boxes: _In, sorted_scores: _In, input_indices: _In, max_output_size: _In, iou_threshold: _In, score_threshold: _In, *, offset: int = ..., out: Any = ...) -> _Out:
    """NonMaxSuppressionV3 of `boxes[input_indices]` in that order. Each side gains `offset`."""

def SpaceToBatchND(x: _In, block_shape: _In, paddings: _In, *, out: Any = ...) -> _Out:
    """The axes after the batch are padded with zeros and cut into blocks. Each cell of a block gets a batch of its own."""

def SpaceToDepth(x: _In, *, block_size: int, data_format: str = ..., out: Any = ...) -> _Out:
    """The inverse of DepthToSpace in mode DCR."""

def SparseSegmentMean(x: _In, indices: _In, segment_ids: _In, *, out: Any = ...) -> _Out:
    """`y[i]` is the mean of the rows `x[indices]` whose id is `i`, or 0. The ids are ascending."""

class _SparseSliceOutputs(NamedTuple):
    y_indices: _Out
    y_values: _Out
    y_shape: _Out

def SparseSlice(indices: _In, values: _In, shape: _In, start: _In, size: _In, *, out: Any = ...) -> _SparseSliceOutputs:
    """The block of a sparse tensor that has `size` and begins at `start`, cut off at `shape`."""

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

def SparseTensorDenseMatMul(x1_indices: _In, x1_values: _In, x1_shape: _In, x2: _In, *, adjoint_a: bool = ..., adjoint_b: bool = ..., out: Any = ...) -> _Out:
    """The product of a sparse matrix and a dense one. A flag takes a conjugate transpose."""

def SparseToDense(indices: _In, output_shape: _In, values: _In, default_value: _In, *, validate_indices: bool = ..., out: Any = ...) -> _Out:
    """A tensor of `output_shape` with `values` at `indices`, and `default_value` elsewhere."""

def Split(split_dim: _In, x: _In, *, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """`x` cut along `split_dim` into `num_split` equal parts."""

def SplitD(x: _In, *, split_dim: int, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """Split, with `split_dim` given by attribute."""

def SplitV(x: _In, size_splits: _In, split_dim: _In, *, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """`x` cut along `split_dim` into parts of `size_splits`, where one -1 takes what remains."""

def SplitVD(x: _In, *, size_splits: int | Sequence[int], split_dim: int, num_split: int, out: Any = ...) -> tuple[_Out, ...]:
    """SplitV, with `size_splits` and `split_dim` given by attribute."""

def Sqrt(x: _In, *, out: Any = ...) -> _Out:
    """The square root of `x`. Integers give float32."""

def SqrtGrad(y: _In, dy: _In, *, out: Any = ...) -> _Out:
    """`dy / (2 * y)`, for Sqrt's output `y`. The inputs broadcast."""

def Square(x: _In, *, out: Any = ...) -> _Out:
    """`x * x`."""

class _SquareSumAllOutputs(NamedTuple):
    y1: _Out
    y2: _Out

def SquareSumAll(x1: _In, x2: _In, *, out: Any = ...) -> _SquareSumAllOutputs:
    """`sum(x1 ** 2)` and `sum(x2 ** 2)`."""

def SquareSumV1(x: _In, *, axis: int | Sequence[int], keep_dims: bool = ..., noop_with_empty_axes: bool = ..., out: Any = ...) -> _Out:
    """ReduceSum of `x ** 2`. By default, an empty `axis` means all."""

def SquaredDifference(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`|x1 - x2| ** 2`. The inputs broadcast."""

def SquaredRelu(x: _In, *, out: Any = ...) -> _Out:
    """`max(x, 0) ** 2`."""

def Squeeze(x: _In, *, axis: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`x` without the axes in `axis`, which have size 1; by default, without all such axes."""

def SqueezeV3(x: _In, axes: _In = ..., *, out: Any = ...) -> _Out:
    """Squeeze, with `axes` as an input."""

def StatelessBernoulli(shape: _In, prob: _In, seed: _In, offset: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """A tensor of `shape` that is 1 with probability `prob`, which broadcasts, and otherwise 0."""

def StatelessDropOutGenMask(shape: _In, prob: _In, seed: _In, seed1: _In, offset: _In = ..., *, out: Any = ...) -> _Out:
    """DropOutGenMask with `seed` as the key, and `offset` as the counter, low half first."""

def StatelessRandomNormalV2(shape: _In, key: _In, counter: _In, alg: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """RandomStandardNormal at a given `key` and `counter`; see StatelessRandomUniformV2."""

def StatelessRandomUniformV2(shape: _In, key: _In, counter: _In, alg: _In, *, dtype: Any = ..., out: Any = ...) -> _Out:
    """RandomUniform at a given `key` and `counter`, whose low half comes first."""

def StatelessRandperm(n: _In, seed: _In, offset: _In, *, layout: int = ..., dtype: Any = ..., out: Any = ...) -> _Out:
    """The numbers from 0 up to `n`, in a random order."""

def StridedSlice(x: _In, begin: _In, end: _In, strides: _In, *, begin_mask: int = ..., end_mask: int = ..., ellipsis_mask: int = ..., new_axis_mask: int = ..., shrink_axis_mask: int = ..., out: Any = ...) -> _Out:
    """`x[begin[0]:end[0]:strides[0], ...]`, where bit `i` of a mask changes entry `i`."""

def StridedSliceAssignV2(var: _In, input_value: _In, begin: _In, end: _In, strides: _In, axes: _In = ..., *, out: Any = ...) -> _Out:
    """`var` with `input_value` in the slice `[begin:end:strides]` on `axes`."""

def StridedSliceD(x: _In, *, begin: int | Sequence[int], end: int | Sequence[int], strides: int | Sequence[int], begin_mask: int = ..., end_mask: int = ..., ellipsis_mask: int = ..., new_axis_mask: int = ..., shrink_axis_mask: int = ..., out: Any = ...) -> _Out:
    """StridedSlice, with `begin` and `end` and `strides` given by attribute."""

def StridedSliceV2(x: _In, begin: _In, end: _In, axes: _In = ..., strides: _In = ..., *, begin_mask: int = ..., end_mask: int = ..., ellipsis_mask: int = ..., new_axis_mask: int = ..., shrink_axis_mask: int = ..., out: Any = ...) -> _Out:
    """`x` cut to `begin[i]:end[i]:strides[i]` along each `axes[i]`, as Python would slice it."""

def StridedSliceV3(x: _In, begin: _In, end: _In, axes: _In = ..., strides: _In = ..., *, out: Any = ...) -> _Out:
    """ONNX's Slice: `x[begin:end:strides]` on `axes`, by default the first ones."""

def Sub(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 - x2`. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def SwiGlu(x: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """`Swish(a) * b`, for the first half `a` of `x` along `dim` and the second half `b`."""

def SwiGluGrad(y_grad: _In, x: _In, *, dim: int = ..., out: Any = ...) -> _Out:
    """The gradient of SwiGlu's input `x`."""

def SwigluGroup(x: _In, weight: _In = ..., group_index: _In = ..., *, clamp_limit: float = ..., out: Any = ...) -> _Out:
    """SwiGlu along the last axis, times a `weight` for each row."""

class _SwigluGroupQuantOutputs(NamedTuple):
    y: _Out
    y_scale: _Out
    y_origin: _Out

def SwigluGroupQuant(x: _In, weight: _In = ..., group_index: _In = ..., scale: _In = ..., *, dst_type: int = ..., quant_mode: int = ..., block_size: int = ..., round_scale: bool = ..., clamp_limit: float = ..., dst_type_max: float = ..., output_origin: bool = ..., out: Any = ...) -> _SwigluGroupQuantOutputs:
    """SwigluGroup in float32, with a scale for each block of the last axis: its peak, at least 1e-4, over the largest value of the type. `round_scale` rounds that up to a power of two."""

def Swish(x: _In, *, scale: float = ..., out: Any = ...) -> _Out:
    """`x * sigmoid(scale * x)`, which is SiLU when `scale` is 1."""

def SwishGrad(grad: _In, x: _In, y: _In, *, scale: float = ..., out: Any = ...) -> _Out:
    """`grad` times the derivative of Swish at `x`. Swish's output `y` is not read. The inputs broadcast."""

def Sxpy(x1: _In, x2: _In, alpha: _In = ..., *, out: Any = ...) -> _Out:
    """`x1 - x2 * alpha`, where `alpha` is 1 if absent. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def SyncBatchNormBackwardElemt(grad_output: _In, save_input: _In, mean: _In, invstd: _In, weight: _In, mean_dy: _In, mean_dy_xmu: _In, *, out: Any = ...) -> _Out:
    """PyTorch's `batch_norm_backward_elemt`, from sums that were divided by their count."""

class _SyncBatchNormBackwardReduceOutputs(NamedTuple):
    sum_dy_xmu: _Out
    y: _Out

def SyncBatchNormBackwardReduce(sum_dy: _In, sum_dy_dx_pad: _In, mean: _In, invert_std: _In, *, out: Any = ...) -> _SyncBatchNormBackwardReduceOutputs:
    """The rest of `batch_norm_backward_reduce`, from each channel's sums of `dy` and of `dy * x`."""

class _SyncBatchNormGatherStatsOutputs(NamedTuple):
    batch_mean: _Out
    batch_invstd: _Out
    mean: _Out
    variance: _Out

def SyncBatchNormGatherStats(total_sum: _In, total_square_sum: _In, sample_count: _In, mean: _In, variance: _In, *, momentum: float = ..., eps: float = ..., out: Any = ...) -> _SyncBatchNormGatherStatsOutputs:
    """From the sums [devices, C] of several devices: the mean, `1 / sqrt(variance + eps)`, and the running mean and unbiased variance, of which `momentum` is new."""

def Tan(x: _In, *, out: Any = ...) -> _Out:
    """The tangent of `x`, which is in radians. Integers give float32."""

def Tanh(x: _In, *, out: Any = ...) -> _Out:
    """The hyperbolic tangent of `x`. Integers give float32."""

def TanhGrad(y: _In, dy: _In, *, complex_conj: bool = ..., out: Any = ...) -> _Out:
    """`dy * (1 - y * y)`, for Tanh's output `y`, which `complex_conj` conjugates first. The inputs broadcast. Different dtypes are promoted: a float wins over an integer, and otherwise the wider type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer scalar does not widen a tensor of integers."""

def TensorEqual(input_x: _In, input_y: _In, *, out: Any = ...) -> _Out:
    """Whether two tensors have the same shape and equal elements, with the shape [1]."""

def TensorMove(x: _In, *, out: Any = ...) -> _Out:
    """A copy of `x`, which a later update of `x` in place does not reach."""

def ThreeInterpolate(features: _In, idx: _In, weight: _In, *, out: Any = ...) -> _Out:
    """For each point, the weighted sum of three rows of `features` [B, M, C]. `idx` and `weight` are [B, N, 3]."""

def ThreeInterpolateBackward(grad_x: _In, idx: _In, weight: _In, *, m: int, out: Any = ...) -> _Out:
    """The gradient of ThreeInterpolate's `features`, with the channels in the middle: from [B, C, N] to [B, C, m]."""

def ThresholdGradV2D(gradients: _In, features: _In, *, threshold: float, out: Any = ...) -> _Out:
    """0 where `features <= threshold`, and `gradients` elsewhere. The inputs broadcast."""

def ThresholdV2(x: _In, threshold: _In, value: _In = ..., *, out: Any = ...) -> _Out:
    """`value`, by default 0, where `x <= threshold`, and `x` elsewhere. The inputs broadcast."""

def Tile(x: _In, multiples: _In, *, out: Any = ...) -> _Out:
    """`x` repeated `multiples[i]` times along axis `i`."""

def TileD(x: _In, *, multiples: int | Sequence[int], out: Any = ...) -> _Out:
    """Tile, with `multiples` given by attribute."""

def TimeBatch(x: Sequence[_In], *, window: int, batch_dim: int = ..., drop_remainder: bool = ..., out: Any = ...) -> tuple[_Out, ...]:
    """A stream node that joins steps until their `start` and `end` cover `window` milliseconds."""

def ToAbsoluteBBox(normalized_boxes: _In, shape_hw: _In, *, reversed_box: bool = ..., out: Any = ...) -> _Out:
    """Boxes (y1, x1, y2, x2) times the height `shape_hw[1]` and the width `shape_hw[2]`."""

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

def TopKV2(x: _In, k: _In, *, sorted: bool = ..., dim: int = ..., largest: bool = ..., indices_dtype: int = ..., out: Any = ...) -> _TopKV2Outputs:
    """The `k` largest elements along `dim`, or without `largest` the smallest, and their positions."""

def Trace(x: _In, *, out: Any = ...) -> _Out:
    """The sum of a matrix's main diagonal. Integers give int64, or uint64 if wide and unsigned."""

def TransData(src: _In, *, src_format: str, dst_format: str, src_subformat: int = ..., dst_subformat: int = ..., groups: int = ..., dst_shape: int | Sequence[int] | None = ..., out: Any = ...) -> _Out:
    """`src` in another format: between plain ones, or to or from a blocked format of the device."""

def TransQuantParamV2(scale: _In, offset: _In = ..., *, round_mode: int = ..., out: Any = ...) -> _Out:
    """Scales and offsets, which broadcast, packed for QuantBatchMatmulV3 and its like."""

def Transpose(x: _In, perm: _In, *, out: Any = ...) -> _Out:
    """`x` with its axes reordered: axis `i` of `y` is axis `perm[i]` of `x`."""

def TransposeBatchMatMul(x1: _In, x2: _In, bias: _In = ..., offset_w: _In = ..., *, perm_x1: int | Sequence[int] = ..., perm_x2: int | Sequence[int] = ..., perm_y: int | Sequence[int] = ..., offset_x: int = ..., out: Any = ...) -> _Out:
    """`transpose(transpose(x1, perm_x1) @ transpose(x2, perm_x2) + bias, perm_y)`."""

def TransposeD(x: _In, *, perm: int | Sequence[int], out: Any = ...) -> _Out:
    """Transpose, with `perm` given by attribute."""

def Tril(x: _In, *, diagonal: int = ..., out: Any = ...) -> _Out:
    """The matrices in `x`, with zeros above `diagonal`: 0 is the main one, and 1 the next up."""

def Trilu(x: _In, k: _In = ..., *, upper: int = ..., out: Any = ...) -> _Out:
    """Triu if `upper` is 1, and otherwise Tril, from the diagonal `k`. ONNX's default is the other."""

def Triu(x: _In, *, diagonal: int = ..., out: Any = ...) -> _Out:
    """The matrices in `x`, with zeros below `diagonal`: 0 is the main one, and 1 the next up."""

def Trunc(input_x: _In, *, out: Any = ...) -> _Out:
    """`input_x` rounded towards zero to a whole number."""

def TruncateDiv(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 / x2`, rounded towards zero. The inputs broadcast."""

def TruncateMod(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """The remainder with the sign of `x1`. A zero `x2` gives NaN, or for integers all bits set. The inputs broadcast."""

def TruncatedNormal(shape: _In, *, seed: int = ..., seed2: int = ..., dtype: Any = ..., out: Any = ...) -> _Out:
    """Standard normal values, drawn again where the magnitude is 2 or more, as in TensorFlow."""

def UnfoldGrad(grad_out: _In, input_sizes: _In, *, dim: int, size: int, step: int, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `unfold`, whose shape is `input_sizes`."""

class _UniqueOutputs(NamedTuple):
    y: _Out
    idx: _Out

def Unique(x: _In, *, out_idx: Any = ..., out: Any = ...) -> _UniqueOutputs:
    """The distinct values of a vector, as they first occur, and each element's place among them."""

class _UniqueConsecutiveOutputs(NamedTuple):
    y: _Out
    idx: _Out
    count: _Out  # type: ignore[assignment]

def UniqueConsecutive(x: _In, *, return_idx: bool = ..., return_counts: bool = ..., axis: int = ..., out_idx: Any = ..., out: Any = ...) -> _UniqueConsecutiveOutputs:
    """One of each run of equal slices along `axis`, each slice's run, and each run's length."""

def Unpack(x: _In, *, num: int, axis: int = ..., out: Any = ...) -> tuple[_Out, ...]:
    """The `num` slices of `x` along `axis`, each without that axis: the inverse of Pack."""

def UnsortedSegmentMin(x: _In, segment_ids: _In, num_segments: _In, *, out: Any = ...) -> _Out:
    """`y[i]` is the minimum of the slices of `x` whose id is `i`, or the largest finite number. Slices with a negative id are dropped."""

def UnsortedSegmentSum(x: _In, segment_ids: _In, num_segments: _In, *, is_preprocessed: bool = ..., check_ids: bool = ..., out: Any = ...) -> _Out:
    """`y[i]` is the sum of the slices of `x` whose id is `i`. Slices with a negative id are dropped."""

def Unsqueeze(x: _In, *, axes: int | Sequence[int] = ..., out: Any = ...) -> _Out:
    """`x` with new axes of size 1, at the positions `axes` of the result."""

def UnsqueezeV3(x: _In, axes: _In, *, out: Any = ...) -> _Out:
    """Unsqueeze, with `axes` as an input."""

def UpsampleBicubic2d(input: _In, *, output_size: int | Sequence[int], align_corners: bool = ..., scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 2 axes, in the mode "cubic"."""

def UpsampleBicubic2dAA(x: _In, *, output_size: int | Sequence[int], align_corners: bool = ..., scales_h: float = ..., scales_w: float = ..., out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 2 axes, in the mode "antialiased cubic"."""

def UpsampleBicubic2dAAGrad(grad_output: _In, *, output_size: int | Sequence[int], input_size: int | Sequence[int], align_corners: bool = ..., scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "antialiased cubic"."""

def UpsampleBilinear2d(x: _In, size: _In, *, align_corners: bool = ..., scales: float | Sequence[float], out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 2 axes, in the mode "linear"."""

def UpsampleBilinear2dAA(input: _In, *, output_size: int | Sequence[int], align_corners: bool = ..., scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 2 axes, in the mode "antialiased linear"."""

def UpsampleBilinear2dAABackward(grad_output: _In, *, output_size: int | Sequence[int], input_size: int | Sequence[int], align_corners: bool = ..., scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "antialiased linear"."""

def UpsampleBilinear2dGrad(grad_output: _In, *, output_size: int | Sequence[int], input_size: int | Sequence[int], align_corners: bool = ..., scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "linear"."""

def UpsampleLinear1d(x: _In, size: _In, *, align_corners: bool = ..., scale: float, out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 1 axis, in the mode "linear"."""

def UpsampleNearest(x: _In, *, output_size: int | Sequence[int], scales_h: float = ..., scales_w: float = ..., exact_mode: bool = ..., out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 2 axes, in the mode "nearest"."""

def UpsampleNearest2dGrad(grad_output: _In, *, output_size: int | Sequence[int], input_size: int | Sequence[int], scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "nearest"."""

def UpsampleNearest3d(x: _In, *, output_size: int | Sequence[int] = ..., scales: float | Sequence[float] = ..., out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 3 axes, in the mode "nearest"."""

def UpsampleNearest3dGrad(grad_output: _In, *, input_size: int | Sequence[int], output_size: int | Sequence[int] = ..., scales: float | Sequence[float] = ..., out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 3 axes, in the mode "nearest"."""

def UpsampleNearestExact2dGrad(grad_output: _In, *, output_size: int | Sequence[int], input_size: int | Sequence[int], scales_h: float, scales_w: float, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 2 axes, in the mode "nearest-exact"."""

def UpsampleNearestExact3d(x: _In, *, output_size: int | Sequence[int], scale_d: float = ..., scale_h: float = ..., scale_w: float = ..., out: Any = ...) -> _Out:
    """PyTorch's `interpolate` over 3 axes, in the mode "nearest-exact"."""

def UpsampleNearestExact3dGrad(grad_output: _In, *, input_size: int | Sequence[int], output_size: int | Sequence[int] = ..., scales: float | Sequence[float] = ..., out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 3 axes, in the mode "nearest-exact"."""

def UpsampleTrilinear3dBackward(grad_output: _In, *, output_size: int | Sequence[int], input_size: int | Sequence[int], align_corners: bool = ..., scale_d: float, scale_h: float, scale_w: float, out: Any = ...) -> _Out:
    """The gradient of the input of PyTorch's `interpolate` over 3 axes, in the mode "linear"."""

def ViewCopy(dst: _In, dst_size: _In, dst_stride: _In, dst_storage_offset: _In, src: _In, src_size: _In, src_stride: _In, src_storage_offset: _In, *, out: Any = ...) -> _Out:
    """`dst`, with a view of it overwritten by a view of `src`. Both are given as in AsStrided."""

def WeightQuantBatchMatmulV2(x: _In, weight: _In, antiquant_scale: _In, antiquant_offset: _In = ..., quant_scale: _In = ..., quant_offset: _In = ..., bias: _In = ..., *, transpose_x: bool = ..., transpose_weight: bool = ..., antiquant_group_size: int = ..., dtype: int = ..., inner_precise: int = ..., out: Any = ...) -> _Out:
    """`x @ w + bias`, where `w = (weight + antiquant_offset) * antiquant_scale`."""

def Xlogy(x1: _In, x2: _In, *, out: Any = ...) -> _Out:
    """`x1 * log(x2)`, but 0 where `x1` is 0 and `x2` is not NaN. The inputs broadcast."""

class _YoloOutputs(NamedTuple):
    coord_data: _Out
    obj_prob: _Out
    classes_prob: _Out

def Yolo(x: _In, *, boxes: int = ..., coords: int = ..., classes: int = ..., yolo_version: str = ..., softmax: bool = ..., background: bool = ..., softmaxtree: bool = ..., out: Any = ...) -> _YoloOutputs:
    """Splits a YOLOv3 head, whose channels are [x, y, w, h, object, classes] by anchor."""

def ZerosLike(x: _In, *, out: Any = ...) -> _Out:
    """Zeros, with the shape and dtype of `x`."""
