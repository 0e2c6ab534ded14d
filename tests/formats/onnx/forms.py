"""Random nodes, in the forms and opsets that ONNX's own cases leave out."""

import numpy as np

from gelite.core.dtypes import float32, int8, int32, int64, uint8
from tests.formats.onnx.support import MICROSOFT, Case, Const, ints

FORMS = {}


def form(function):
    FORMS[function.__name__] = function
    return function


def some(draw, count, low, high):
    return [draw.integer(low, high) for _ in range(count)]


def image(draw, rank, channels=2):
    return draw.tensor((2, channels, *some(draw, rank, 5, 9)))


def placement(draw, rank, *, dilated=True):
    attrs = {"strides": some(draw, rank, 1, 3)}
    if auto_pad := draw.choice(None, None, "SAME_UPPER", "SAME_LOWER", "VALID"):
        return {**attrs, "auto_pad": auto_pad}
    attrs["pads"] = some(draw, 2 * rank, 0, 1)
    return {**attrs, "dilations": some(draw, rank, 1, 2)} if dilated else attrs


def bytes_(draw, shape, dtype):
    return draw.integers(shape, np.iinfo(dtype).min, np.iinfo(dtype).max, dtype)


def scale(draw, shape=()):
    return Const(draw.uniform(shape, 0.01, 0.03))


def stored(draw, shape, dtype):
    """A quantised input, with its scale and zero point."""
    return [bytes_(draw, shape, dtype), scale(draw), Const(bytes_(draw, (), dtype))]


def stored_weights(draw, shape, dtype):
    """Signed ones get 7 bits, as ONNX Runtime's sums of larger products saturate without VNNI."""
    weights, *parameters = stored(draw, shape, dtype)
    return [Const(weights >> 1 if dtype == int8 else weights), *parameters]


@form
def conv(draw):
    rank, group = draw.integer(1, 3), draw.choice(1, 2, 4)
    weights = Const(draw.tensor((4, 4 // group, *some(draw, rank, 1, 3))))
    inputs = [image(draw, rank, 4), weights, draw.choice(None, Const(draw.tensor([4])))]
    return Case("Conv", draw.choice(7, 11, 22), inputs, {"group": group, **placement(draw, rank)})


@form
def conv_transpose(draw):
    rank, group = draw.integer(1, 3), draw.choice(1, 2)
    x, taps, attrs = image(draw, rank, 4), some(draw, rank, 3, 4), placement(draw, rank)
    if draw.flag():
        attrs["output_padding"] = [draw.integer(0, stride - 1) for stride in attrs["strides"]]
    elif draw.flag():
        strides = attrs["strides"]
        sizes = [n * s + draw.integer(-1, 0) for n, s in zip(x.shape[2:], strides, strict=True)]
        attrs = {"strides": strides, "output_shape": sizes}
    inputs = [x, Const(draw.tensor((4, 3, *taps))), Const(draw.tensor([3 * group]))]
    return Case("ConvTranspose", draw.choice(11, 22), inputs, {"group": group, **attrs})


@form
def pool(draw):
    kind, rank = draw.choice("MaxPool", "AveragePool", "LpPool"), draw.choice(1, 2, 2, 3)
    opset = draw.choice(7, 11, 19)
    modern = opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[kind]
    attrs = {"kernel_shape": some(draw, rank, 3, 3), **placement(draw, rank, dilated=modern)}
    if modern and "pads" in attrs:
        attrs["ceil_mode"] = draw.integer(0, 1)
    if kind == "AveragePool" and not attrs.get("ceil_mode"):
        attrs["count_include_pad"] = draw.integer(0, 1)
    indices = kind == "MaxPool" and opset > 7 and draw.flag()
    attrs |= {"storage_order": draw.integer(0, 1)} if indices else {}
    return Case(kind, opset, [image(draw, rank)], attrs, 1 + indices)


@form
def unpool(draw):
    x = image(draw, 2)
    indices = draw.rng.permutation(4 * x.size)[: x.size].reshape(x.shape)
    return Case("MaxUnpool", 11, [x, indices], {"kernel_shape": [2, 2], "strides": [2, 2]})


@form
def global_pool(draw):
    kind = draw.choice("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    return Case(kind, 7, [image(draw, draw.integer(1, 3))])


@form
def resize(draw):
    opset, mode = draw.choice(11, 13, 19), draw.choice("nearest", "linear", "cubic")
    transformations = "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
    attrs = {"mode": mode, "coordinate_transformation_mode": draw.choice(*transformations)}
    if mode == "nearest":
        roundings = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        attrs["nearest_mode"] = draw.choice(*roundings)
    if mode == "cubic":
        attrs |= {"cubic_coeff_a": draw.choice(-0.5, -0.75), "exclude_outside": draw.integer(0, 1)}
    absent = Const(np.zeros(0, float32)) if opset == 11 else None
    if draw.flag():
        given = [Const(np.float32([1, 1, draw.choice(0.5, 2, 1.7), draw.choice(0.6, 2, 3)]))]
    else:
        sizes = np.int64([2, 2, *some(draw, 2, 2, 16)])
        given = [absent, draw.choice(sizes, Const(sizes))]
    return Case("Resize", opset, [image(draw, 2), absent, *given], attrs)


@form
def upsample(draw):
    kind, opset = draw.choice(("Upsample", 7), ("Upsample", 9), ("Resize", 10))
    factors = [1.0, 1.0, draw.choice(2.0, 1.5), draw.choice(3.0, 0.6 if opset == 10 else 1.0)]
    attrs = {"mode": draw.choice("nearest", "linear")}
    if opset == 7:
        return Case(kind, opset, [image(draw, 2)], {**attrs, "scales": factors})
    return Case(kind, opset, [image(draw, 2), Const(np.float32(factors))], attrs)


@form
def grid_sample(draw):
    attrs = {
        "mode": draw.choice("bilinear", "nearest", "bicubic"),
        "padding_mode": draw.choice("zeros", "border", "reflection"),
        "align_corners": draw.integer(0, 1),
    }
    reach = 0.95 if attrs["mode"] == "bicubic" else 1.3
    return Case(
        "GridSample", 16, [image(draw, 2), draw.uniform((2, 3, 4, 2), -reach, reach)], attrs
    )


@form
def regions(draw):
    rois = np.sort(draw.uniform((5, 2, 2), -1, 18), 1).reshape(5, 4)
    images, x = draw.integers([5], 0, 1, int64), image(draw, 2)
    if draw.integer(0, 2) == 0:
        attrs = {"pooled_shape": [2, 3], "spatial_scale": 0.5}
        return Case("MaxRoiPool", 7, [x, np.column_stack([images.astype(float32), rois])], attrs)
    attrs = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    attrs |= {"sampling_ratio": draw.integer(0, 2), "mode": draw.choice("avg", "max")}
    return Case("RoiAlign", draw.choice(10, 16), [x, rois, images], attrs)


@form
def suppression(draw):
    limits = [ints(draw.integer(0, 9)), Const(np.float32([0.3])), Const(np.float32([0.1]))]
    inputs = [draw.uniform((2, 40, 4), 0, 4), draw.tensor((2, 3, 40)), *limits]
    attrs = {"center_point_box": draw.integer(0, 1)}
    return Case("NonMaxSuppression", draw.choice(10, 11), inputs[: draw.integer(3, 5)], attrs)


@form
def recurrent(draw):
    kind, gates = draw.choice(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction = draw.choice("forward", "reverse", "bidirectional")
    directions, hidden, batch = 1 + (direction == "bidirectional"), draw.size(33), draw.size(9)
    weights = [Const(draw.tensor((directions, gates * hidden, n), scale=0.2)) for n in (3, hidden)]
    optional = [
        Const(draw.tensor((directions, 2 * gates * hidden))),
        draw.integers([batch], 1, 4, int32),
        *(draw.tensor((directions, batch, hidden)) for _ in range(1 + (kind == "LSTM"))),
    ]
    attrs = {"direction": direction, "hidden_size": hidden}
    if kind == "GRU":
        attrs["linear_before_reset"] = draw.integer(0, 1)
    if draw.integer(0, 2) == 0:
        first = "Relu" if kind == "RNN" else "HardSigmoid"
        attrs["activations"] = [first, "Softsign", "Tanh"][: max(gates - 1, 1)] * directions
        if kind != "RNN":
            attrs |= {"activation_alpha": [0.3] * directions, "activation_beta": [0.4] * directions}
            attrs["clip"] = 1.5
        if kind == "LSTM":
            attrs["input_forget"] = draw.integer(0, 1)
            optional.append(Const(draw.tensor((directions, 3 * hidden))))
    inputs = [draw.tensor((4, batch, 3)), *weights, *(draw.choice(x, x, None) for x in optional)]
    return Case(kind, draw.choice(7, 14), inputs, attrs, 2 + (kind == "LSTM"))


@form
def normalisation(draw):
    x = image(draw, draw.integer(1, 3), 4)
    channel, last = ([Const(draw.uniform([n], 0.5, 2)) for _ in range(4)] for n in (4, x.shape[-1]))
    tail = [Const(draw.tensor(x.shape[2:]))]
    return draw.choice(
        Case("BatchNormalization", draw.choice(7, 9, 15), [x, *channel], {"epsilon": 0.01}),
        Case("InstanceNormalization", 7, [x, *channel[:2]]),
        Case("GroupNormalization", 21, [x, *channel[:2]], {"num_groups": 2}),
        Case("LayerNormalization", draw.choice(12, 17), [x, *last[: draw.integer(1, 2)]], {}, 3),
        Case("LayerNormalization", 17, [x, *tail], {"axis": 2}),
        Case("RMSNormalization", 23, [x, last[0]]),
        Case("SimplifiedLayerNormalization", 14, [x, last[0]], {"epsilon": 0.1}),
        Case("LpNormalization", 7, [x], {"p": draw.integer(1, 2), "axis": 1}),
        Case("MeanVarianceNormalization", 9, [x], {"axes": [0, 2]}, tolerance=1e-4),
        Case("LRN", 7, [image(draw, 2, 6)], {"size": 3, "alpha": 0.5}),
    )


@form
def softmax(draw):
    kind, attrs = draw.choice("Softmax", "LogSoftmax", "Hardmax"), {"axis": draw.integer(0, 2)}
    return Case(kind, draw.choice(7, 11, 13), [image(draw, 1)], draw.choice({}, attrs))


@form
def reduction(draw):
    name = draw.choice("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare")
    attrs = {"keepdims": draw.integer(0, 1), **draw.choice({}, {"axes": [2, 0]}, {"axes": [1]})}
    return Case(f"Reduce{name}", draw.choice(7, 11), [image(draw, 1)], attrs)


@form
def attributes_that_became_inputs(draw):
    x, mode = image(draw, 2), draw.choice("constant", "reflect", "edge")
    return draw.choice(
        Case("Clip", 7, [x], draw.choice({"min": -0.5}, {"max": 0.5}, {"min": 0.0, "max": 6.0})),
        Case("Pad", 7, [x], {"pads": [0, 0, 1, 2, 0, 0, 2, -1], "mode": mode, "value": 3.0}),
        Case(
            "Slice",
            7,
            [x],
            {"starts": [1, -4], "ends": [99, -1], **draw.choice({}, {"axes": [3, 2]})},
        ),
        Case(
            "Split", draw.choice(7, 11), [x], {"axis": 1, **draw.choice({}, {"split": [1, 1]})}, 2
        ),
        Case("Squeeze", draw.choice(7, 11), [x[:1, :, :1]], draw.choice({}, {"axes": [2]})),
        Case("Unsqueeze", draw.choice(7, 11), [x], {"axes": [4, 0]}),
        Case("TopK", 7, [x], {"k": 2, "axis": 2}, 2),
        Case("Dropout", draw.choice(7, 10), [x], {"ratio": 0.3}),
        Case("DFT", 17, [x[..., :2]], {"axis": 2, "inverse": draw.integer(0, 1)}),
    )


@form
def rearrangement(draw):
    x = draw.tensor((2, 8, 4, 6))
    bounds = [ints(draw.integer(-9, 9)) for _ in range(2)]
    return draw.choice(
        Case("Slice", 10, [x, *bounds, ints(-1), ints(draw.choice(-2, -1, 1, 3))]),
        Case("Reshape", 7, [x, draw.choice(ints(0, -1, 0), np.int64([0, 0, -1]))]),
        Case("Flatten", 7, [x], {"axis": draw.integer(0, 4)}),
        Case("Transpose", 7, [x]),
        Case("DepthToSpace", 11, [x], {"blocksize": 2, "mode": draw.choice("DCR", "CRD")}),
        Case("SpaceToDepth", 7, [x], {"blocksize": 2}),
        Case("Expand", 8, [x[:, :1], ints(3, 1, 5, 1, 1)]),
        Case("Gather", 7, [x, np.int64([[-1], [2]])], {"axis": -1}),
        Case("Scatter", 9, [x, draw.integers((1, 8, 4, 6), 0, 1, int64), -x[:1]]),
        Case("OneHot", 11, [np.int64([1, -2, 7]), ints(3), Const(np.float32([2, 5]))]),
        Case(
            "Unique", 11, [np.round(x[0, :, :2, 0])], {"axis": 0, "sorted": draw.integer(0, 1)}, 4
        ),
        Case("Compress", 9, [x, np.array([False, True, True])], {"axis": 2}),
    )


@form
def products(draw):
    dtype = draw.choice(float32, float32, np.dtype(float), int64)
    shapes = draw.choice([(4,), (2, 4, 3)], [(2, 3, 4), (4,)], [(2, 1, 3, 4), (5, 4, 2)])
    flips = {"transA": draw.integer(0, 1), "transB": draw.integer(0, 1), "alpha": 0.5, "beta": 2.0}
    return draw.choice(
        Case("MatMul", 9, [draw.tensor(shape, dtype) for shape in shapes]),
        Case("Gemm", 7, [*draw.tensor((2, 4, 4)), draw.tensor(draw.broadcastable((4, 4)))], flips),
    )


@form
def quantisation(draw):
    dtype, x = draw.choice(int8, uint8), image(draw, 2, 3)
    shape = draw.choice((), (3,))
    parameters = [scale(draw, shape), Const(bytes_(draw, shape, dtype))]
    return draw.choice(
        Case("QuantizeLinear", 13, [x, *parameters]),
        Case("DequantizeLinear", 13, [bytes_(draw, x.shape, dtype), *parameters]),
        Case("DynamicQuantizeLinear", 11, [draw.choice(x, np.abs(x), 0 * x)], {}, 3),
    )


@form
def quantised_product(draw):
    left, right = draw.choice((uint8, uint8), (uint8, int8), (int8, int8))
    a, shape = stored(draw, (2, 5, 40), left), draw.choice((), (7,))
    b = [
        stored_weights(draw, (40, 7), right)[0],
        scale(draw, shape),
        Const(bytes_(draw, shape, right)),
    ]
    if draw.flag():
        return Case("MatMulInteger", 10, [a[0], b[0], a[2].value, b[2]][: draw.integer(2, 4)])
    return Case("QLinearMatMul", 10, [*a, *b, Const(np.float32(0.5)), a[2]], tolerance=1)


@form
def quantised_convolution(draw):
    rank, group, dtype = draw.integer(1, 2), draw.choice(1, 2), draw.choice(uint8, int8)
    x, attrs = stored(draw, image(draw, rank, 4).shape, uint8), placement(draw, rank)
    w, _, zero = stored_weights(draw, (6, 4 // group, *[3] * rank), dtype)
    attrs["group"] = group
    if draw.flag():
        return Case("ConvInteger", 10, [x[0], w, x[2].value, zero][: draw.integer(2, 4)], attrs)
    bias = Const(draw.integers([6], -9999, 9999, int32))
    inputs = [*x, w, scale(draw, [6]), zero, Const(np.float32(0.5)), x[2], bias]
    return Case("QLinearConv", 10, inputs, attrs, tolerance=1)


@form
def fused_by_onnx_runtime(draw):
    x, vectors = draw.tensor((2, 5, 32)), [Const(draw.tensor([32])) for _ in range(3)]
    clip = {"activation": "Clip", "activation_params": [0.0, 1.0]}
    leak = {"activation": "LeakyRelu", "activation_alpha": 0.2, "transB": 1}
    packed = [
        Const(bytes_(draw, (6, 2, 8), uint8)),
        scale(draw, [12]),
        Const(bytes_(draw, [6], uint8)),
    ]
    case = draw.choice(
        Case("FusedConv", 17, [image(draw, 2), Const(draw.tensor((3, 2, 3, 3)))], clip),
        Case("FusedGemm", 17, [x[0], x[1]], leak),
        Case("FusedMatMul", 17, [x, -x], {"alpha": 0.5, draw.choice("transA", "transB"): 1}),
        Case(draw.choice("Gelu", "QuickGelu"), 17, [x]),
        Case(draw.choice("BiasGelu", "FastGelu"), 17, [x, vectors[0]]),
        Case("SkipLayerNormalization", 17, [x, x[::-1], *vectors]),
        Case("SkipSimplifiedLayerNormalization", 17, [x, x[::-1], *vectors[:2]]),
        Case(
            "MatMulNBits",
            17,
            [x, *packed[: draw.integer(2, 3)]],
            {"K": 32, "N": 6, "block_size": 16, "bits": 4},
        ),
    )
    return case._replace(type=f"{MICROSOFT}::{case.type}")


@form
def quantised_by_onnx_runtime(draw):
    dtype = draw.choice(uint8, int8)
    x, other, (_, *y) = (stored(draw, (2, 3, 4, 4), dtype) for _ in range(3))
    a, (b, b_scale, b_zero) = stored(draw, (5, 9), uint8), stored_weights(draw, (9, 4), dtype)
    bias, shares = (
        draw.tensor([4]),
        [Const(np.float32(1 / 256)), Const(dtype.type(np.iinfo(dtype).min))],
    )
    case = draw.choice(
        Case(draw.choice("QLinearAdd", "QLinearMul"), 17, [*x, *other, *y], tolerance=1),
        Case(draw.choice("QLinearSigmoid", "QLinearLeakyRelu"), 17, [*x, *y], tolerance=1),
        Case("QLinearWhere", 17, [x[0] > 9, *x, *other, *y], tolerance=1),
        Case("QLinearConcat", 17, [*y, *x, *other], {"axis": 1}, tolerance=1),
        Case("QLinearSoftmax", 17, [*x, *shares], {"opset": 13, "axis": -1}, tolerance=1),
        Case(
            "QLinearGlobalAveragePool",
            17,
            [*x, *y],
            {"channels_last": draw.integer(0, 1)},
            tolerance=1,
        ),
        Case("QLinearAveragePool", 17, [*x, *y], {"kernel_shape": [2, 2]}, tolerance=1),
        Case(
            "QGemm",
            17,
            [*a, b, b_scale, b_zero, Const(np.int32(bias * 999))],
            {"alpha": 0.5},
        ),
        Case("MatMulIntegerToFloat", 17, [a[0], b, a[1], b_scale, a[2], b_zero, bias]),
        Case("DynamicQuantizeMatMul", 17, [draw.tensor((5, 9)), b, b_scale, b_zero, bias]),
    )
    return case._replace(type=f"{MICROSOFT}::{case.type}")
