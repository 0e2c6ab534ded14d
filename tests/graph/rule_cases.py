"""For each rule of the passes, a graph that it rewrites, and near misses of that graph.

A near miss changes one argument of the function that builds the graph. It names the reason that
the rule must give, or None if the pattern itself must not match. Two keys are not
arguments: `without` names a pass to leave out, and `a_part_matches` lets a smaller match stand.
"""

import numpy as np

import gelite
from gelite import ops
from gelite.core.declaration.registry import lookup
from gelite.ops.elementwise.rounding import DEVICE_ROUND

CASES = {}


class Inputs:
    """Makes the inputs of a graph, and keeps random data for them."""

    def __init__(self):
        self.builder, self.feeds = gelite.GraphBuilder(), {}
        self.rng = np.random.default_rng(0)

    def __call__(self, *shape, dtype="float32", declared=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.array(*shape, dtype=dtype)
        return self.builder.input(name, declared or shape, dtype)

    def array(self, *shape, dtype="float32"):
        values = self.rng.normal(size=shape)
        return np.asarray(
            values > 0 if dtype == "bool" else values * (3 if "int" in dtype else 1), dtype
        )

    def image(self, channels=4, size=6):
        """An NCHW image whose NHWC form is at hand."""
        return ops.Transpose(self(1, size, size, channels), [0, 3, 1, 2])


def case(*misses, also=()):
    """`also` are other arguments with which the rule applies."""

    def register(build):
        CASES[build.__name__] = build, [{}, *also], misses
        return build

    return register


NOT_FLOAT32, EMPTY, NO_KERNEL = (
    "it is not in float32",
    "the tensor is empty",
    "the kernel lacks the dtype",
)
NOTHING, LAST_ALREADY = "there is nothing to move into it", "its channels are last already"


@case(
    ({"factor": 2.0}, "it changes the values"),
    ({"shape": (2, 3)}, "it changes the shape or the dtype"),
)
def copy(t, factor=1.0, shape=()):
    return ops.Mul(t(3), np.full(shape, factor, "f4"))


@case(({"rows": 0}, EMPTY), ({"view": lambda x: ops.Reshape(x, [-1])}, "it is one Reshape already"))
def one_reshape(t, rows=2, view=lambda x: ops.Unsqueeze(x, axes=[0])):
    return view(t(rows, 3))


@case(({"first": lambda x: x}, "it is one Transpose already"))
def one_transpose(t, first=lambda x: ops.Transpose(x, [0, 2, 1])):
    return ops.Transpose(first(t(2, 3, 4)), [1, 0, 2])


@case(({"other": (3,)}, "no other input has the full shape"))
def implicit_broadcast(t, other=(2, 3)):
    return ops.Add(ops.BroadcastTo(t(3), [2, 3]), t(*other))


def mean(x, axes=(-1,), keep_dims=True):
    return ops.ReduceMean(x, list(axes), keep_dims=keep_dims)


def over_root(x, variance):
    return ops.RealDiv(x, ops.Sqrt(variance))


@case(
    ({"dtype": "float16"}, NOT_FLOAT32),
    ({"shape": (0, 4, 4)}, EMPTY),
    ({"keep_dims": False}, "the mean drops its axes"),
    ({"mean_axes": (-2,), "a_part_matches": True}, "the means are over other axes"),
    ({"epsilon": -0.01}, "epsilon is not one number of 0 or more"),
    ({"epsilon": [0.1, 0.2, 0.3, 0.4]}, "epsilon is not one number of 0 or more"),
    (
        {"divide": lambda x, v: ops.Mul(x, ops.Pow(v, np.full([1] * 4, -0.5, "f4")))},
        "a constant changes the shape or the dtype",
    ),
    ({"axes": (0,), "mean_axes": (0,)}, "the axes are neither the last ones nor the channels"),
    (
        {"mean_axes": None, "declared": (4, 4, -1), "gamma": None},
        "there is no gamma, and its size varies",
    ),
    ({"power": 4}, None),
    ({"divide": lambda x, v: ops.Mul(x, ops.Pow(v, -1.0))}, None),
    ({"divide": lambda x, v: ops.Mul(x, ops.RealDiv(2.0, ops.Sqrt(v)))}, None),
    ({"divide": lambda x, v: over_root(ops.Abs(x), v)}, None),
    also=[
        {"mean_axes": None},
        {"axes": (1,), "mean_axes": (1,), "gamma": (4, 1)},
        {"gamma": (4, 1)},
        {"gamma": (4, 4)},
        {"divide": lambda x, v: ops.Mul(ops.Rsqrt(v), x)},
        {"divide": lambda x, v: ops.Mul(x, ops.Pow(v, -0.5))},
        {"divide": lambda x, v: ops.Mul(x, ops.RealDiv(1.0, ops.Sqrt(v)))},
    ],
)
def norm(
    t, dtype="float32", shape=(4, 4, 4), declared=None, axes=(-1,), mean_axes=(-1,), keep_dims=True,
    epsilon=0.1, power=2, divide=over_root, gamma=(4,),
):  # fmt: skip
    x = t(*shape, dtype=dtype, declared=declared)
    centred = ops.Sub(x, mean(x, mean_axes)) if mean_axes else x
    y = divide(centred, ops.Add(mean(ops.Pow(centred, power), axes, keep_dims), epsilon))
    return (
        ops.Add(ops.Mul(y, t.array(*gamma, dtype=dtype)), t.array(4, dtype=dtype)) if gamma else y
    )


@case(
    ({"beta": (4, 1)}, "gamma or beta does not fit"),
    ({"gamma": (4, 1)}, "gamma or beta does not fit"),
)
def norm_as_batch_norm(t, gamma=(4,), beta=(4,)):
    centre = mean(x := t(4, 4))
    factor = ops.Rsqrt(ops.Add(mean(ops.SquaredDifference(x, centre)), 0.1))
    factor = ops.Mul(factor, t.array(*gamma))
    return ops.Add(ops.Mul(x, factor), ops.Sub(t.array(*beta), ops.Mul(centre, factor)))


def hard_swish(x, alpha=1 / 6, beta=0.5):
    return ops.Mul(x, ops.HardSigmoid(x, alpha=alpha, beta=beta))


@case(
    ({"dtype": "float16"}, NOT_FLOAT32),
    ({"formula": lambda x: hard_swish(x, alpha=0.1667)}, "HardSigmoid has other constants"),
    ({"formula": lambda x: hard_swish(x, beta=0.501)}, "HardSigmoid has other constants"),
    ({"scale": 0.7072}, "the argument of the gate is another polynomial"),
    ({"half": 0.5001}, "the steps after the gate compute something else"),
    ({"one": 1.0001}, "the steps after the gate compute something else"),
    (
        {"formula": lambda x: ops.RealDiv(x, ops.Sigmoid(x))},
        "the steps after the gate compute something else",
    ),
    also=[{"formula": hard_swish}, {"formula": lambda x: ops.Mul(ops.Sigmoid(x), x)}],
)
def gated_activation(t, dtype="float32", formula=None, scale=0.5**0.5, one=1.0, half=0.5):
    x = t(4, 8, dtype=dtype)
    if formula:
        return formula(x)
    return ops.Mul(ops.Mul(x, ops.Add(ops.Erf(ops.Mul(x, scale)), one)), half)


@case(({"factor": [0.5, 2, 3]}, "no factor is scaled or reshaped after a transpose"))
def scale_before_transposing(t, factor=0.5):
    return ops.BatchMatMulV2(t(2, 3, 4), ops.Mul(ops.Transpose(t(2, 3, 4), [0, 2, 1]), factor))


@case(({"dtype": "float16"}, NOT_FLOAT32), ({"constant": True}, "constants are never merged"))
def join_masks(t, dtype="float32", constant=False):
    scores = ops.BatchMatMulV2(t(2, 3, 4, dtype=dtype), t(2, 4, 3, dtype=dtype))
    first = (t.array if constant else t)(3, 3, dtype=dtype)
    return ops.Softmax(ops.Add(ops.Add(scores, first), t.array(3, dtype=dtype)))


@case(
    ({"dtype": "float16"}, NOT_FLOAT32),
    ({"adj_x1": True}, "the product mixes its rows"),
    ({"bias": np.ones(3, "f4")}, "the product mixes its rows"),
    ({"mask": (3, 3)}, "the condition is not one for each row"),
    ({"fill": 0.5}, "the rows are not set to 0"),
)
def clear_rows_afterwards(t, dtype="float32", adj_x1=False, bias=None, mask=(3, 1), fill=0.0):
    weights = ops.SelectV2(t(*mask, dtype="bool"), fill, ops.Softmax(t(2, 3, 3, dtype=dtype)))
    return ops.BatchMatMulV2(weights, t(2, 3, 3, dtype=dtype), bias, adj_x1=adj_x1)


def nan_as(fill):
    return lambda x: ops.SelectV2(ops.IsNan(y := ops.Softmax(x)), fill, y)


def device_round(x):
    return x._builder._call(lookup(DEVICE_ROUND), (x,), {"rounding": "float16"})[0]


def softmax_in(wide, narrow):
    return lambda x: ops.Cast(ops.Softmax(ops.Cast(x, dst_type=wide)), dst_type=narrow)


@case(
    ({"dtype": "int32", "softmax": ops.Abs}, NO_KERNEL),
    ({"bias": np.ones(4, "f4")}, "the first product has a bias, or broadcasts its queries"),
    ({"queries": (1, 4, 4)}, "the first product has a bias, or broadcasts its queries"),
    ({"mask": lambda t, x: ops.Reshape(x, [4, 2, 4])}, "a reshape changes the score matrices"),
    ({"mask": lambda t, x: ops.Add(x, t(4, dtype="float16"))}, "a mask has another dtype"),
    ({"mask": lambda t, x: ops.Add(x, t(4, 1))}, "a mask lacks an entry for each key"),
    (
        {"mask": lambda t, x: ops.SelectV2(t(4, dtype="bool"), x, t(4))},
        "masked scores are not set to one number",
    ),
    ({"softmax": ops.Sigmoid}, "no softmax alone reads the scores"),
    ({"softmax": lambda x: ops.Softmax(x, axis=[1])}, "the softmax is not over the keys"),
    ({"softmax": softmax_in("float16", "float32")}, "the softmax has another precision"),
    (
        {"dtype": "float16", "softmax": lambda x: ops.Softmax(ops.Cast(x, dst_type="float32"))},
        "the weights are not rounded to the dtype of the scores",
    ),
    ({"softmax": lambda x: ops.Abs(ops.Softmax(x))}, "no product alone reads the weights"),
    ({"adj_x1": True}, "the weights are read by columns"),
    ({"mask": lambda t, x: device_round(x)}, "its steps have different roundings"),
    ({"softmax": nan_as(0.5)}, "no product alone reads the weights"),
    ({"second_bias": np.ones(4, "f4")}, "the second product has a bias, or broadcasts its weights"),
    also=[
        {"dtype": "float16", "softmax": softmax_in("float32", "float16")},
        {"mask": lambda t, x: ops.SelectV2(t(4, 4, dtype="bool"), x, -9.0)},
        {"mask": lambda t, x: ops.SelectV2(t(4, 4, dtype="bool"), -9.0, x)},
        {"mask": lambda t, x: ops.Add(ops.RealDiv(x, 3.0), t(4))},
        {"softmax": nan_as(0.0)},
    ],
)
def attention(
    t, dtype="float32", queries=(2, 4, 4), bias=None, mask=lambda t, x: x, softmax=ops.Softmax,
    adj_x1=False, second_bias=None,
):  # fmt: skip
    scores = ops.BatchMatMulV2(t(*queries, dtype=dtype), t(2, 4, 4, dtype=dtype), bias)
    weights = softmax(mask(t, scores))
    return ops.BatchMatMulV2(weights, t(4, 4, dtype=weights.dtype.name), second_bias, adj_x1=adj_x1)


@case(
    ({"dtype": "int32"}, NO_KERNEL),
    ({"rows": 0}, EMPTY),
    ({"then": lambda t, y: ops.Abs(y)}, NOTHING),
    ({"then": lambda t, y: ops.Sub(t.array(4), y)}, NOTHING),
    ({"then": lambda t, y: ops.Add(y, t.array(4, 1))}, NOTHING),
    ({"then": lambda t, y: ops.RealDiv(t.array(4), y)}, NOTHING),
    ({"then": lambda t, y: ops.RealDiv(y, np.float32([1, 2, 1e-35, 4]))}, NOTHING),
    ({"then": lambda t, y: ops.Swish(y, scale=2.0)}, NOTHING),
    ({"dtype": "float16", "then": lambda t, y: ops.RealDiv(y, 3.0)}, NOTHING),
    also=[
        {"then": lambda t, y: ops.Sub(y, t.array(4))},
        {"then": lambda t, y: ops.RealDiv(y, t.array(4))},
        {"then": lambda t, y: ops.Add(ops.Mul(y, t.array(4)), t(4, 4))},
    ],
)
def product_with_epilogue(t, dtype="float32", rows=4, then=lambda t, y: ops.Relu(y)):
    return then(t, ops.BatchMatMulV2(t(rows, 3, dtype=dtype), t(3, 4, dtype=dtype)))


def convolve(x, weights, data_format="NHWC", stride=1, pad=1):
    strides = [1, stride, stride, 1] if data_format == "NHWC" else [1, 1, stride, stride]
    return ops.Conv2D(x, weights, strides=strides, pads=[pad] * 4, data_format=data_format)


@case(
    ({"data_format": "NCHW", "without": "channels_last"}, "the channels are not last"),
    ({"dtype": "int8"}, NO_KERNEL),
    ({"batch": 0}, EMPTY),
    ({"then": ops.Abs}, NOTHING),
)
def convolution_with_epilogue(t, dtype="float32", batch=1, data_format="NHWC", then=ops.Relu):
    return then(
        convolve(t(batch, 3, 3, 3, dtype=dtype), t.array(3, 3, 3, 3, dtype=dtype), data_format)
    )


@case(
    ({"dtype": "float16"}, NOT_FLOAT32),
    ({"constant": False}, "the filter is not a constant"),
    ({"data_format": "NCHW", "without": "channels_last"}, "the channels are not last"),
    ({"stride": 2, "size": 24}, "the window is not a plain 3x3 one"),
    ({"channels": 47}, "there are too few channels"),
    ({"size": 11}, "there are too few pixels"),
    ({"first": 1e31}, "a weight is huge or not finite"),
    ({"size": 18, "channels": 15}, "there are too few channels"),
    also=[{"size": 18, "channels": 16}],
)
def winograd(
    t, dtype="float32", constant=True, data_format="NHWC", stride=1, channels=48, size=12, first=1.0
):
    shapes = (1, size, size, channels), (3, 3, channels, 48)
    if data_format == "NCHW":
        shapes = (1, channels, size, size), (48, channels, 3, 3)
    weights = t.array(*shapes[1], dtype=dtype)
    weights.flat[0] = first
    weights = weights if constant else t(*shapes[1])
    return convolve(t(*shapes[0], dtype=dtype), weights, data_format, stride)


@case(
    ({"dtype": "float16"}, NOT_FLOAT32),
    ({"both": True}, "its second output is read"),
    ({"gamma": 2.0}, NOTHING),
    ({"weight": (3, 1)}, NOTHING),
)
def rms_norm_with_neighbours(t, dtype="float32", both=False, gamma=1.0, weight=(4,)):
    y, rstd = ops.RmsNorm(t(3, 4, dtype=dtype), np.full(4, gamma, dtype))
    return ops.Mul(y, t(*weight, dtype=dtype)), *[rstd] * both


@case(
    ({"dtype": "float64"}, NO_KERNEL),
    ({"table": (2, 3, 8)}, "the tensor is empty, or is broadcast"),
    ({"middle": 2}, "the parts are not halves of the last axis"),
    ({"swapped": True}, "the parts are not the two halves of x"),
    ({"table": (3, 1)}, "a table has another dtype or width"),
    ({"negate": ops.Abs}, None),
)
def rotary(t, dtype="float32", table=(3, 8), middle=4, swapped=False, negate=ops.Neg):
    x = t(3, 8, dtype=dtype)
    first, second = ops.SplitV(x, [middle, -1], -1, num_split=2)[:: -1 if swapped else 1]
    turned = ops.ConcatV2([negate(second), first], -1, N=2)
    return ops.Add(ops.Mul(x, t(*table, dtype=dtype)), ops.Mul(turned, t(3, 8, dtype=dtype)))


def from_tokens(x, shape):
    return ops.Reshape(ops.Transpose(ops.Reshape(x, shape), [0, 2, 1]), x.shape)


def padded(fill=0.0, mode="constant", amounts=(0, 0, 0, 0, 1, 2, 2, 1)):
    return lambda x: ops.PadV3(x, list(amounts), fill, mode=mode)


@case(
    ({"data_format": "NHWC"}, LAST_ALREADY),
    also=[
        {"before": lambda x: from_tokens(x, (1, 9, 3))},
        {"before": lambda x: from_tokens(x, (1, 3, 9))},
        {"before": padded()},
        {"before": padded(fill=5.0)},
        {"before": padded(mode="reflect")},
        {"before": padded(amounts=(1, 0, 0, 0, 1, 1, 1, 1))},
        {"before": padded(amounts=(0, 0, 0, 0, -1, 1, 1, 1))},
    ],
)
def convolution(t, data_format="NCHW", before=lambda x: x):
    return convolve(before(t(1, 3, 3, 3)), t.array(3, 3, 3, 3), data_format)


@case(({"data_format": "NHWC"}, LAST_ALREADY))
def transposed_convolution(t, data_format="NCHW"):
    window = {"strides": [1] * 4, "pads": [1] * 4, "data_format": data_format}
    return ops.Conv2DTranspose([1, 3, 3, 3], t(1, 3, 3, 3), t.array(3, 3, 3, 3), **window)


@case(({"image": lambda t: ops.Transpose(t(1, 6, 6, 4), [0, 3, 2, 1])}, None))
def pad(t, image=Inputs.image):
    return padded(fill=5.0, amounts=(0, 0, 1, 0, 1, 2, 3, 4))(image(t))


@case(({"data_format": "NHWC"}, LAST_ALREADY))
def pool_or_resize(t, data_format="NCHW"):
    ksize = [1, 1, 2, 3] if data_format == "NCHW" else [1, 2, 3, 1]
    return ops.MaxPoolV3(t.image(), ksize=ksize, strides=ksize, data_format=data_format)


@case(({"both": True}, "its second output is read"), ({"dilation": 2}, "the window is dilated"))
def pool_without_argmax(t, both=False, dilation=1):
    window = {"ksize": [1, 2, 3, 1], "strides": [1, 1, 2, 1], "pads": [1, 1, 0, 1]}
    results = ops.MaxPoolWithArgmaxV1(t.image(), **window, dilation=[1, dilation, 1, 1])
    return results if both else results[0]


@case(({"is_training": True}, "it computes statistics"), ({"data_format": "NHWC"}, LAST_ALREADY))
def batch_norm(t, **changes):
    statistics = (abs(t.array(6)) for _ in range(2 if changes.get("is_training") else 4))
    attrs = {"is_training": False, "data_format": "NCHW", **changes}
    return ops.BatchNorm(t.image(channels=6), *statistics, **attrs)[0]


@case(({"second": lambda t: t(1, 4, 6, 6)}, "some part is only there in NCHW"), also=[{"axis": -1}])
def concatenation(t, second=Inputs.image, axis=1):
    return ops.ConcatV2([t.image(), second(t)], axis, N=2)


@case(({"axes": (1, 2)}, "it is not over H and W"))
def image_mean(t, axes=(2, 3)):
    return mean(t.image(), axes)


@case(({"shape": (6, 6)}, "an input would need a transpose"), also=[{"shape": (6,)}])
def elementwise(t, shape=(4, 1, 1)):
    return ops.Sub(t.image(), t(*shape))


@case(({"shape": (1, 6, 4)}, "a reshape has mixed the axes of the image"))
def elementwise_along_sequence(t, shape=(1, 4, 6)):
    return ops.Abs(ops.Reshape(ops.Transpose(t(1, 1, 6, 4), [0, 3, 1, 2]), shape))


@case(({"shape": (3, 2)}, "it changes the shape or the dtype"))
def cancelling_reshapes(t, shape=(2, 3), without="no_ops"):
    return ops.Reshape(ops.Reshape(t(2, 3), [6]), shape)


@case(({"order": (0, 3, 2, 1)}, "it has another order"))
def cancelling_transposes(t, order=(0, 2, 3, 1), without="no_ops"):
    return ops.Transpose(t.image(), order)


@case(
    ({"order": (1, 0, 2)}, "it has another order"),
    ({"shape": (1, 24, 6)}, "the reshape joins other axes"),
)
def image_as_tokens(t, order=(0, 2, 1), shape=(1, 4, 36)):
    return ops.Transpose(ops.Reshape(t.image(), shape), order)


@case(({"axes": None}, "it names no axes"))
def image_slice(t, axes=(1,)):
    return ops.StridedSliceV2(t.image(), [-1], [0], axes, [-2])


@case(also=[{"split": lambda x: ops.Split(-1, x, num_split=3)}])
def image_split(t, split=lambda x: ops.SplitV(x, [1, -1], 1, num_split=2)):
    return split(t.image())


def dequantise(q, scale=0.25, zero=3.0):
    return ops.Mul(ops.Sub(ops.Cast(q, dst_type="float32"), zero), np.float32(scale))


def quantise(x, scale=4.0, zero=3.0, dtype="int8"):
    return ops.Cast(ops.Add(ops.Round(ops.RealDiv(x, scale)), zero), dst_type=dtype)


def round_trip(x):
    return dequantise(quantise(x), 4.0)


@case(
    ({"constant": False}, "the weights are not a constant"),
    ({"batch": 0}, EMPTY),
    ({"groups": 2}, "the kernel lacks the form"),
    ({"scale": np.full((4, 1, 1), 0.5)}, "a scale varies along the sum"),
    ({"zero": 127.0}, "the weights or their sums outgrow their type"),
    also=[
        {"scale": np.reshape([1, 2, 0.5, 4], (4, 1, 1, 1))},
        {"then": lambda t, y: quantise(ops.Relu(y))},
        {"then": lambda t, y: round_trip(ops.Relu6(y))},
        {"then": lambda t, y: ops.Add(y, t(1, 4, 5, 5))},
        {
            "then": lambda t, y: quantise(
                ops.Add(round_trip(y), dequantise(t(1, 4, 5, 5, dtype="int8"))), dtype="uint8"
            )
        },
    ],
)
def dequantised_product(t, constant=True, batch=1, groups=1, scale=0.5, zero=1.0, then=None):
    make = t.array if constant else t
    weights = make(4, 4 // groups, 3, 3, dtype="int8")
    weights = dequantise(t.builder.constant(weights) if constant else weights, scale, zero)
    y = convolve(dequantise(t(batch, 4, 5, 5, dtype="int8")), weights, "NCHW")
    return then(t, y) if then else y


@case(({"scaled": False}, "no scale follows"), also=[{"padded": True}])
def integer_product(t, scaled=True, padded=False):
    if padded:
        x = ops.PadV3(t(1, 3, 5, 5, dtype="int8"), [0, 0, 0, 0, 1, 2, 0, 1], np.int8(7))
        sums = convolve(x, t.array(7, 3, 3, 3, dtype="int8"), "NCHW", pad=0)
    else:
        sums = ops.BatchMatMulV2(t(2, 3, 5, dtype="int8"), t.array(5, 4, dtype="int8"))
    channels = (7, 1, 1) if padded else (4,)
    wide = ops.Cast(ops.Add(sums, t.array(*channels, dtype="int32")), dst_type="float32")
    return ops.Gelu(ops.Mul(wide, t(*channels))) if scaled else wide


@case(
    ({"stride": 2}, "the window is not a plain channel-last one"),
    ({"crop": 3}, "the two blocks do not fit together"),
    ({"signal": 2}, "the signals are not images of one row"),
    also=[{"signal": 1}, {"crop": 0}],
)
def dilation(t, stride=1, crop=1, signal=0):
    axes = 1 if signal else 2
    x = ops.SpaceToBatchND(t(2, *[9] * axes, 4), [2] * axes, [[2, 3]] * axes)
    x = ops.ExpandDims(x, signal) if signal else x
    taps = {0: (3, 3), 1: (1, 3), 2: (3, 1)}[signal]
    y = ops.Conv2D(x, t.array(*taps, 4, 5), strides=[1, stride, stride, 1])
    y = ops.Squeeze(y, axis=[signal]) if signal else y
    return ops.BatchToSpaceND(y, [2] * axes, [[crop // 3 * 3, crop]] * axes)


@case(
    ({"filler": 1.0}, "the border is not zeros"),
    ({"batch": 1}, "it does more than surround the images"),
    ({"left": -1}, "it does more than surround the images"),
    ({"computed": True}, "the amounts are not constants"),
    ({"rule": "SAME"}, "its own padding varies"),
)
def padding(t, filler=0.0, batch=0, left=2, rule=None, computed=False):
    amounts = np.int32([batch, 0, 0, 1, left, 1, 0, 0])
    x = t(1, 6, 7, 4, declared=(1, 6, -1, 4))
    if computed:
        amounts = ops.Mul(amounts, ops.GatherV2(ops.Shape(x), 2, 0))
    x = ops.PadV3(x, amounts, np.float32(filler))
    return ops.Conv2D(x, t.array(3, 3, 4, 5), strides=[1, 2, 2, 1], padding=rule)
