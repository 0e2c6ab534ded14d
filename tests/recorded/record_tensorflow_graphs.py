"""Record small frozen graphs with TensorFlow's answers. It needs TensorFlow:

python -m tests.recorded.record_tensorflow_graphs

A case is a function of some inputs, which is traced as TensorFlow 1 would, with control flow in
frames or in functions.
"""

import inspect
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2

v1, raw = tf.compat.v1, tf.raw_ops
rng = np.random.default_rng(0)
CASES = {}


def floats(*shape, low=None, dtype=np.float32):
    drawn = rng.normal(size=shape) if low is None else rng.uniform(low, low + 0.9, shape)
    return np.asarray(drawn, dtype)


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def case(name, function, *inputs, frames=False):
    CASES[name] = function, inputs, frames


def calls(name, *inputs, **attrs):
    """One operator, whose first inputs are fed. Lists and numbers are constants."""
    fed = [x for x in inputs if isinstance(x, np.ndarray | np.generic)]
    ports = inspect.signature(getattr(raw, name)).parameters

    def function(*tensors):
        rest = iter(tensors)
        given = [next(rest) if isinstance(x, np.ndarray | np.generic) else x for x in inputs]
        return getattr(raw, name)(**dict(zip(ports, given, strict=False)), **attrs)

    case(f"{name}_{sum(x.startswith(f'{name}_') for x in CASES)}", function, *fed)


def each(names, *inputs, **attrs):
    for name in names.split():
        calls(name, *inputs, **attrs)


X, Y, IMAGE, VOLUME = floats(3, 4), floats(4), floats(2, 7, 6, 4), floats(1, 5, 6, 7, 2)
A, B = ints([7, -7, 9, -1], [0, 12, -13, 5]), ints(2, 2, -4, 3)
SQUARES, WAVE = floats(2, 3, 3), (floats(2, 8) + 1j * floats(2, 8)).astype(np.complex64)
CORNERS = floats(12, 2, low=0.0) / 2
BOXES, SCORES = np.hstack([CORNERS, CORNERS + 0.4]), floats(12, low=0.0)


def arithmetic():
    each(
        """Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan L2Loss
        LeakyRelu LogSoftmax Neg OnesLike Reciprocal Relu Relu6 Rint Round Selu Sigmoid Sign Sin
        Sinh Softmax Softplus Softsign Square Tan Tanh ZerosLike""",
        X,
    )
    each("Acos Asin Atanh Erfinv Log Log1p Rsqrt Sqrt", floats(3, 4, low=0.05))
    calls("Acosh", floats(3, low=1.1))
    binary = """Add AddV2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum
        Minimum Mod Mul NotEqual SquaredDifference Sub TruncateMod"""
    each(f"{binary} Atan2 RealDiv BiasAdd BiasAddV1", X, Y)
    each(f"{binary} TruncateDiv BitwiseAnd BitwiseOr BitwiseXor", A, B)
    each("DivNoNan MulNoNan", X, np.float32([0, 1, 2, 0]))
    each("Xdivy Xlogy Pow", np.float32([0, 0, 2, 3]), np.float32([0, 1, 2, 5]))
    each("LeftShift RightShift", A, abs(B))
    each("Invert PopulationCount", A)
    each("LogicalAnd LogicalOr", X > 0, Y > 0)
    calls("LogicalNot", X > 0)
    calls("ApproximateEqual", X, X + 0.1 * Y, tolerance=0.05)
    calls("ClipByValue", X, -0.5, 0.3)
    calls("Cast", 5 * X, DstT=tf.int32)
    calls("Bitcast", X, type=tf.int32)
    calls("Bucketize", np.float32([-1, 0, 0.5, 1, 9]), boundaries=[0.0, 1.0, 2.0])
    calls("Complex", X, X + 1)
    each("Real Imag ComplexAbs FFT FFT2D", WAVE)
    case(
        "sums",
        lambda x: [tf.add_n([x, x, 2 * x]), raw.AccumulateNV2(inputs=[x, x], shape=[3, 4])],
        X,
    )
    for axes in ([], [0], [-1, 0]):
        each("Sum Mean Max Min Prod", X, ints(*axes), keep_dims=len(axes) == 1)
        each("All Any", X > -1, ints(*axes))
    calls("Mean", A, 1)
    each("ArgMax ArgMin", X, -1, output_type=tf.int32)
    each("Cumsum Cumprod", X, 1, exclusive=True, reverse=True)
    for dtype in (np.float32, np.float64, np.int32):
        calls("MatMul", (3 * X).astype(dtype), (3 * X).astype(dtype), transpose_a=True)
        each("BatchMatMul BatchMatMulV2", *[(3 * SQUARES).astype(dtype)] * 2, adj_y=True)
    calls("BatchMatMulV3", SQUARES, SQUARES[0], Tout=tf.float32)
    calls("MatrixDeterminant", SQUARES)
    case(
        "einsum", lambda x, y: raw.Einsum(inputs=[x, y], equation="bij,bkj->bik"), SQUARES, SQUARES
    )
    calls("SparseTensorDenseMatMul", ints([0, 1], [1, 2], dtype=np.int64), Y[:2], [2, 3], X)
    calls("SoftmaxCrossEntropyWithLogits", X, np.float32(np.eye(3, 4)))
    calls("SparseSoftmaxCrossEntropyWithLogits", X, ints(0, 3, 1))
    calls("FakeQuantWithMinMaxArgs", IMAGE, min=-1.3, max=0.9, num_bits=4, narrow_range=True)
    calls("FakeQuantWithMinMaxVars", IMAGE, 0.2, 1.7)
    calls("FakeQuantWithMinMaxVars", IMAGE, 0.0, 0.0)
    calls("FakeQuantWithMinMaxVarsPerChannel", IMAGE, -abs(Y), abs(X[0]), num_bits=6)
    seeds = {"seed": 3, "seed2": 5}
    each("RandomUniform RandomStandardNormal TruncatedNormal", [2, 3], dtype=tf.float32, **seeds)
    calls("RandomUniformInt", [2, 3], -4, 9, **seeds)
    calls("RandomShuffle", X, **seeds)
    calls("Multinomial", X, 5, output_dtype=tf.int32, **seeds)


def shapes():
    each("Identity Snapshot StopGradient PreventGradient DeepCopy Shape Size Rank Where Diag", X)
    calls("Size", X, out_type=tf.int64)
    each("CheckNumerics CheckNumericsV2", X, message="m")
    each("EnsureShape PlaceholderWithDefault", X, shape=[3, None])
    case("print", lambda x: raw.Print(input=x, data=[x], first_n=0), X)
    case("lists", lambda x, y: [*tf.identity_n([x, y]), *tf.shape_n([x, y])], X, Y)
    case(
        "joins",
        lambda x: [
            tf.stack([x, -x], 1),
            tf.concat([x, -x], -1),
            raw.Concat(concat_dim=0, values=[x, x]),
        ],
        X,
    )
    each("BroadcastArgs BroadcastGradientArgs", ints(2, 1, 3), ints(4, 1))
    each("Reshape", X, [2, -1])
    each("Transpose ConjugateTranspose", X, [1, 0])
    calls("BroadcastTo", Y, [2, 4])
    calls("Tile", X, [2, 3])
    calls("ExpandDims", X, -1)
    calls("Squeeze", X[None, :, None], axis=[0])
    calls("Fill", ints(2, 3), 1.5)
    calls("Range", np.float32(1), 4.0, 0.7)
    calls("LinSpace", np.float32(1), 4.0, 5)
    calls("OneHot", ints(0, 2, -1, 7), 3, 2.0, -1.0, axis=0)
    calls("Split", 1, X, num_split=2)
    calls("SplitV", X, [1, -1], 1, num_split=2)
    calls("Unpack", X, num=4, axis=-1)
    calls("Slice", X, [1, 0], [-1, 2])
    calls(
        "StridedSlice",
        IMAGE,
        [0, 0, -1, 1],
        [0, 0, 0, 2],
        [1, 1, -2, 1],
        ellipsis_mask=1,
        new_axis_mask=2,
        end_mask=4,
        shrink_axis_mask=8,
    )
    calls("Pad", X, [[1, 0], [0, 2]])
    calls("PadV2", X, [[1, 0], [0, 2]], 3.0)
    calls("MirrorPad", X, [[1, 2], [0, 2]], mode="SYMMETRIC")
    calls("ReverseV2", X, [-1])
    calls("Reverse", X, [True, False])
    calls("Roll", X, [1, -2], [0, 1])
    for axes in ((0, 1), (0, 2), (2, 0), (1, 3)):
        lengths = rng.integers(1, 3, IMAGE.shape[axes[0]])
        calls("ReverseSequence", IMAGE, lengths, batch_dim=axes[0], seq_dim=axes[1])
    calls("InvertPermutation", ints(2, 0, 3, 1))
    calls("MatrixBandPart", X, 1, -1)
    calls("MatrixBandPart", SQUARES, 0, 1)
    calls("MatrixDiag", X)
    each("MatrixDiagV2 MatrixDiagV3", X, 0, -1, -1, 2.0)
    calls("MatrixSetDiag", SQUARES, X[:2, :3])
    calls("DiagPart", SQUARES[0])
    each("SpaceToDepth DepthToSpace", IMAGE[:, :6], block_size=2)
    calls("SpaceToBatch", IMAGE, [[1, 0], [0, 2]], block_size=2)
    calls("SpaceToBatchND", IMAGE, [2, 3], [[1, 0], [0, 0]])
    calls("BatchToSpace", floats(4, 2, 3, 2), [[1, 0], [0, 2]], block_size=2)
    calls("BatchToSpaceND", floats(6, 2, 3, 2), [2, 3], [[1, 0], [0, 2]])


def indexing():
    rows, points, ids = ints(2, 0, 2), ints([0, 1], [2, 3]), ints(0, 0, 2)
    calls("Gather", X, rows)
    calls("GatherV2", X, rows[:, None], 1, batch_dims=1)
    calls("GatherNd", X, points)
    calls("ScatterNd", points, Y[:2], [3, 4])
    each(
        "TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin TensorScatterUpdate",
        X,
        points,
        Y[:2],
    )
    each("InplaceAdd InplaceSub", floats(3, 4), ints(2, 0), X[:2])
    calls("Select", ints(1, 0, 1) > 0, X, -X)
    calls("SelectV2", Y > 0, X, 2.0)
    calls("TopKV2", X, 2)
    calls("InTopKV2", X, rows, 2)
    each("LowerBound UpperBound", np.sort(A), A)
    each("Unique UniqueWithCounts", ints(5, 1, 5, 7, 1, 5), out_idx=tf.int64)
    calls("Bincount", ints(1, 1, 7, 0), 3, Y)
    each("UnsortedSegmentSum UnsortedSegmentMin UnsortedSegmentMax", X, ints(2, -1, 2), 4)
    calls("UnsortedSegmentMax", A, ints(1, 1), 2)
    each("SegmentSum SegmentMean", X, ids)
    each("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", X, rows, ids)
    calls("SparseToDense", points, [3, 4], Y[:2], 9.0)
    calls("DynamicPartition", X, rows, num_partitions=3)
    for name in ("DynamicStitch", "ParallelDynamicStitch"):
        stitch = partial(getattr(raw, name), indices=[[3, 0, 1], 2])
        case(name, lambda x, y, stitch=stitch: stitch(data=[x, y]), X, Y)
    calls("NonMaxSuppression", BOXES, SCORES, 5, iou_threshold=0.3)
    calls("NonMaxSuppressionV2", BOXES, SCORES, 5, 0.3)
    calls("NonMaxSuppressionV3", BOXES, SCORES, 5, 0.3, 0.4)
    calls("NonMaxSuppressionV4", BOXES, SCORES, 11, 0.3, 0.4, pad_to_max_output_size=True)
    calls("NonMaxSuppressionV5", BOXES, SCORES, 11, 0.3, 0.4, 0.0)
    calls(
        "CombinedNonMaxSuppression", BOXES[None, :, None], floats(1, 12, 2, low=0.0), 3, 5, 0.3, 0.2
    )


def fused(name, **attrs):
    """An operator that only TensorFlow's optimiser writes."""

    def function(x, weights):
        values = {"T": {"type": 1}, "num_args": {"i": 1}, **attrs}
        values["fused_ops"] = {"list": {"s": [b"BiasAdd", b"Relu"]}}
        messages = {key: attr_value_pb2.AttrValue(**x) for key, x in values.items()}
        inputs = [x, weights, tf.constant(Y)]
        return (
            v1.get_default_graph()
            .create_op(name, inputs, [tf.float32], name="y", attrs=messages)
            .outputs
        )

    return function


def convolution_block(x):
    y = tf.nn.bias_add(tf.nn.conv2d(x, floats(3, 3, 4, 4), 1, "SAME", name="convolution"), Y)
    return tf.nn.relu(v1.nn.fused_batch_norm(y, Y, X[0], X[1], abs(X[2]), is_training=False)[0])


def images():
    case("convolution_block", convolution_block, IMAGE)
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}
    ones, steps = [1, 1, 1, 1], [1, 2, 2, 1]
    for window in ({"padding": "SAME"}, {"padding": "VALID"}, explicit):
        calls("Conv2D", IMAGE, floats(3, 2, 4, 5), strides=steps, **window)
        calls("DepthwiseConv2dNative", IMAGE, floats(3, 3, 4, 2).tolist(), strides=steps, **window)
        calls("MaxPool", IMAGE, ksize=[1, 3, 3, 1], strides=steps, **window)
    calls("Conv2D", IMAGE, floats(2, 2, 2, 6).tolist(), strides=ones, padding="VALID")
    calls("Conv2D", IMAGE, floats(3, 3, 4, 2), strides=ones, dilations=steps, padding="SAME")
    for padding in ("SAME", "VALID"):
        window = {"strides": steps, "padding": padding}
        calls("AvgPool", IMAGE, ksize=[1, 3, 2, 1], **window)
        calls("MaxPoolV2", IMAGE, [1, 3, 2, 1], steps, padding=padding)
        calls("MaxPoolWithArgmax", IMAGE, ksize=[1, 3, 2, 1], **window)
        calls("Dilation2D", IMAGE, floats(2, 3, 4), rates=ones, **window)
        calls("ExtractImagePatches", IMAGE, ksizes=[1, 3, 2, 1], rates=[1, 1, 2, 1], **window)
        shape = [2, 14, 12, 3] if padding == "SAME" else [2, 15, 13, 3]
        calls("Conv2DBackpropInput", shape, floats(3, 3, 3, 4), IMAGE, **window)
        solid = {"strides": [1, 2, 1, 3, 1], "padding": padding}
        each("MaxPool3D AvgPool3D", VOLUME, ksize=[1, 2, 3, 3, 1], **solid)
        calls("Conv3D", VOLUME, floats(2, 3, 2, 2, 3), **solid)
    calls(
        "Conv3DBackpropInputV2",
        [1, 10, 6, 7, 3],
        floats(3, 1, 2, 3, 2),
        VOLUME,
        strides=[1, 2, 1, 1, 1],
        padding="SAME",
    )
    statistics = Y, X[0], X[1], abs(X[2])
    for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
        for training, factor in ((False, 1.0), (True, 1.0), (True, 0.25)):
            norm = partial(getattr(raw, name), is_training=training, exponential_avg_factor=factor)
            case(
                f"{name}_{training}_{factor}",
                lambda x, a, b, m, v, norm=norm: norm(x=x, scale=a, offset=b, mean=m, variance=v)[
                    :3
                ],
                IMAGE,
                *statistics,
            )
    calls("LRN", IMAGE, depth_radius=1, alpha=0.3)
    for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        for size in ([11, 4], [1, 13]):
            each("ResizeBilinear ResizeNearestNeighbor ResizeBicubic", IMAGE[:1], size, **mode)
    calls("ResizeArea", IMAGE, [3, 11])
    calls("ResizeArea", IMAGE, [4, 2], align_corners=True)
    calls("CropAndResize", IMAGE, BOXES[:3], ints(1, 0, 1), [3, 2])
    calls("AdjustSaturation", floats(2, 2, 3, low=0.0), 0.6)
    case("fused_product", fused("_FusedMatMul"), X, floats(4, 4))
    window = {
        "strides": {"list": {"i": ones}},
        "padding": {"s": b"SAME"},
        "num_host_args": {"i": 0},
    }
    case(
        "fused_convolution",
        fused("_FusedConv2D", TArgs={"list": {"type": [1]}}, **window),
        IMAGE,
        floats(3, 3, 4, 4),
    )


def recurrent():
    states, peepholes = (floats(3, 2), floats(3, 2)), (floats(2), floats(2), floats(2))
    weights = floats(6, 8), *peepholes, floats(8)
    calls("LSTMBlockCell", X, *states, *weights, use_peephole=True, cell_clip=0.4)
    calls("GRUBlockCell", X, states[0], floats(6, 4), floats(6, 2), floats(4), floats(2))
    for name in ("BlockLSTM", "BlockLSTMV2"):
        ports = "seq_len_max x cs_prev h_prev w wci wcf wco b".split()  # noqa: SIM905

        def layer(*inputs, name=name, ports=ports):
            results = getattr(raw, name)(**dict(zip(ports, inputs, strict=True)))
            return results.cs, results.h

        case(name, layer, np.int64(3), floats(4, 3, 4), *states, *weights)


def branches(x, flag):
    first = tf.cond(flag, lambda: (x + 1, tf.ones(2)), lambda: (2 * x, tf.zeros(2)))
    noise = tf.cond(flag, lambda: tf.cond(tf.reduce_sum(x) > 99, lambda: x, lambda: -x), lambda: x)
    return *first, tf.cond(flag, lambda: first[0] * noise, lambda: first[0] - noise)


def nested_loops(x, count):
    def outer(i, total, unread):
        inner = tf.while_loop(lambda j, y: j < i, lambda j, y: (j + 1, tf.tanh(y + x)), [0, total])
        return i + 1, tf.cond(i % 2 > 0, lambda: inner[1], lambda: -inner[1]), unread * 2

    return tf.while_loop(lambda i, *_: i < count, outer, [0, x, x])[:2]


def arrays(x, count):
    rows = tf.TensorArray(tf.float32, 3).unstack(x)
    growing = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)

    def step(i, items):
        return i + 1, items.write(i, rows.read(i)[: i + 1])

    items = tf.while_loop(lambda i, _: i < count, step, [0, growing])[1]
    mixed = tf.TensorArray(tf.float32, 4, element_shape=[4]).scatter([2, 0, 3], x)
    return items.concat(), items.size(), mixed.gather([3, 1, 0]), tf.scan(lambda a, b: a * b, x)


def list_operators(x):
    like = {"element_shape": [4], "element_dtype": tf.float32}
    items = raw.EmptyTensorList(max_num_elements=-1, **like)
    items = raw.TensorListPushBack(input_handle=items, tensor=x[1])
    items = raw.TensorListResize(input_handle=items, size=3)
    other = raw.TensorListScatterV2(tensor=x, indices=[4, 0, 1], element_shape=[4], num_elements=-1)
    return [raw.TensorListStack(input_handle=each, **like) for each in (items, other)]


def with_calls(x, index):
    @tf.function
    def pair(y):
        return tf.math.top_k(y, 2).indices, tf.split(y, 2, 1)[1]

    chosen = tf.switch_case(index, [lambda: x, lambda: -x, lambda: x * x])
    return *pair(chosen), tf.function(lambda y: y + tf.random.uniform([1], 1, 1))(x)


def control():
    for frames in (False, True):
        for flag in (False, True):
            case(f"branches_{frames}_{flag}", branches, X, np.bool_(flag), frames=frames)
        for count in (0, 4):
            case(f"loops_{frames}_{count}", nested_loops, X, np.int32(count), frames=frames)
        case(f"arrays_{frames}", arrays, X, np.int32(3), frames=frames)
    case(
        "pieces",
        lambda x: tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2]).read(1),
        X,
        frames=True,
    )
    case("list_operators", list_operators, X)
    for index in (1, 7):
        case(f"calls_{index}", with_calls, X, np.int32(index))


def record(function, inputs, frames):
    v1.disable_control_flow_v2() if frames else v1.enable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        fed = [v1.placeholder(x.dtype, x.shape, f"x{at}") for at, x in enumerate(inputs)]
        results = tf.nest.flatten(function(*fed))
        outputs = [tf.identity(y, f"y{at}") for at, y in enumerate(results)]
    content = graph.as_graph_def().SerializeToString(deterministic=True)
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with v1.Session(graph=graph, config=config) as session:
        expected = session.run(outputs, {x: y.copy() for x, y in zip(fed, inputs, strict=True)})
    return {
        "graph": np.frombuffer(content, np.uint8),
        **{f"x{at}": x for at, x in enumerate(inputs)},
        **{f"y{at}": y for at, y in enumerate(expected)},
    }


if __name__ == "__main__":
    for family in (arithmetic, shapes, indexing, images, recurrent, control):
        family()
    recorded = {f"{name}/{key}": x for name in CASES for key, x in record(*CASES[name]).items()}
    np.savez_compressed(Path(__file__).with_name("tensorflow_graphs.npz"), **recorded)
