"""Record small MindIR files with MindSpore's answers. It needs MindSpore, and nothing of gelite:

python tests/recorded/record_mindir.py

Run it under each release that is to be covered. A case that a release cannot run is left out.
"""

import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

rng = np.random.default_rng(0)
mint = getattr(ms, "mint", None)
CASES = {}


def floats(*shape, low=None):
    drawn = rng.normal(size=shape) if low is None else rng.uniform(low, low + 0.9, shape)
    return np.asarray(drawn, np.float32)


X, Y, IMAGE, UNIT = floats(3, 4), floats(4), floats(2, 4, 7, 6), floats(3, 4, low=0.05)
VOLUME, CUBE, ROWS = floats(1, 2, 5, 6, 4), floats(2, 3, 4), np.int32([2, 0, 2])
A, B = np.int32([[7, -7, 9, -1], [0, 12, -13, 5]]), np.int32([2, 2, -4, 3])


def case(*inputs, dynamic=False):
    """With `dynamic`, the first axis of the first input is left open."""

    def add(function):
        CASES[function.__name__] = function, inputs, dynamic
        return function

    return add


def layer(name, make, *inputs):
    CASES[name] = make, inputs, None


@case(X)
def functions(x):
    return (
        ops.abs(x), ops.neg(x), ops.exp(x), ops.expm1(x), ops.sin(x), ops.cos(x), ops.tan(x),
        ops.sinh(x), ops.cosh(x), ops.tanh(x), ops.atan(x), ops.asinh(x), ops.erf(x), ops.erfc(x),
        ops.floor(x), ops.ceil(x), ops.round(x), ops.trunc(x), ops.sign(x), ops.square(x),
        ops.isfinite(x), ops.isinf(x), ops.isnan(x), ops.Rint()(x), ops.stop_gradient(x) + 1,
    )  # fmt: skip


@case(UNIT)
def partial_functions(x):
    return (
        ops.log(x), ops.log1p(x), ops.sqrt(x), ops.rsqrt(x), ops.Reciprocal()(x), ops.asin(x),
        ops.acos(x), ops.atanh(x), ops.acosh(x + 1), ops.erfinv(x), ops.Inv()(x), ops.log2(x),
        ops.log10(x),
    )  # fmt: skip


@case(X, Y)
def activations(x, y):
    return (
        ops.relu(x), ops.relu6(5 * x), ops.sigmoid(x), ops.silu(x), ops.HSwish()(x), ops.elu(x),
        ops.HSigmoid()(x), ops.GeLU()(x), ops.FastGeLU()(x), ops.gelu(x), ops.selu(x), ops.mish(x),
        ops.Softplus()(x), ops.softsign(x), ops.celu(x, 2.0), ops.prelu(x, y), ops.softmax(x, 0),
        ops.log_softmax(x), ops.leaky_relu(x), ops.hardtanh(x), ops.hardshrink(x),
        ops.SoftShrink()(x), ops.logsigmoid(x),
    )  # fmt: skip


@case(X, Y)
def arithmetic(x, y):
    return (
        x + y, x - y, x * y, x / y, x // y, x % y, ops.abs(x) ** y, 2 - x, x * 3, x / 4, x**2,
        ops.maximum(x, y), ops.minimum(x, y), ops.atan2(x, y), ops.SquaredDifference()(x, y),
        ops.RealDiv()(x, y), ops.DivNoNan()(x, y), ops.Mod()(x, y), ops.addn([x, x, x]),
        ops.clip_by_value(x, -0.5, 0.3), ops.clamp(x, min=0.1), ops.lerp(x, -x, 0.3),
        ops.nan_to_num(x / 0), ops.xlogy(x, ops.abs(x)), ops.addcmul(x, x, x, Tensor(0.5)),
    )  # fmt: skip


@case(A, B)
def integers(a, b):
    return (
        a + b, a * b, a // b, a % b, a * 2, a + 1.5, a.astype(ms.float32) / b, a & b, a | b, a ^ b,
        a.sum(), a.astype(ms.int64), a.astype(ms.bool_), ops.TruncateDiv()(a, b),
    )  # fmt: skip


@case(X, Y)
def comparisons(x, y):
    a, b = x > y, x <= 0.3
    return (
        a, b, x < y, x >= y, x == y, x != y, ops.logical_and(a, b), ops.logical_or(a, b), ~a,
        ops.logical_xor(a, b), ops.select(a, x, -x), ops.where(a, x, y), x.masked_fill(a, 2.0),
        a.all(), a.any(0), ops.masked_select(x, a), ops.nonzero(a),
    )  # fmt: skip


@case(CUBE)
def reductions(x):
    return (
        x.sum(), x.sum(1), x.mean((0, 2), True), ops.amax(x, 1), ops.amin(x), ops.prod(x, 2),
        ops.ReduceSum(True)(x), ops.max(x, 1), ops.min(x, -1, True), x.argmax(1), x.argmin(2),
        ops.cumsum(x, 1), ops.cumprod(x, 2), ops.topk(x, 2), ops.sort(x, 1, True),
        ops.logsumexp(x, 1), ops.L2Normalize(1)(x), x.var(1), x.std(2), x.max(), x.min(),
    )  # fmt: skip


@case(CUBE, X, Y)
def products(x, w, b):
    return (
        ops.matmul(x, w.T), ops.matmul(w, b), ops.bmm(x, x.swapaxes(1, 2)), ops.bias_add(w, b),
        ops.MatMul(True)(w, w), ops.BatchMatMul(False, True)(x, x),
    )  # fmt: skip


@case(CUBE)
def shapes(x):
    return (
        x.reshape(-1, 4), x.transpose(2, 0, 1), x.expand_dims(1), x[:1].squeeze(0), x.flatten(),
        ops.flatten(x), ops.concat([x, -x], 1), ops.stack([x, -x], -1), ops.split(x, 2, 2),
        ops.split(x, [1, 2], 1), ops.unstack(x, 1), ops.tile(x, (2, 1, 3)), ops.chunk(x, 2, 0),
        ops.broadcast_to(x[:, :1], (2, 5, -1)), ops.slice(x, (0, 1, 0), (-1, 2, 3)), x[1, ::-2],
        x[..., None, 1:], ops.flip(x, (0, 2)), ops.zeros_like(x), ops.ones_like(x), ops.tril(x),
        ops.triu(x, 1), ops.repeat_interleave(x, 2, 1), x.narrow(2, 1, 2), x.view(6, 4),
    )  # fmt: skip


@case(IMAGE)
def paddings(x):
    return (
        ops.pad(x, (1, 2)), ops.pad(x, (1, 0, 2, 1), value=3.0),
        ops.pad(x, (1, 2, 2, 1), "reflect"),
        ops.pad(x, (1, 2, 2, 1), "replicate"), ops.Pad(((0, 0), (1, 0), (0, 2), (1, 1)))(x),
        ops.MirrorPad("SYMMETRIC")(x, Tensor([[0, 0], [0, 0], [1, 2], [2, 0]])),
        ops.DepthToSpace(2)(x), ops.SpaceToDepth(2)(x[:, :, :6]), ops.pixel_shuffle(x, 2),
    )  # fmt: skip


@case(X, ROWS)
def indexing(x, rows):
    points = ops.stack([rows[:2], rows[:2]], 1)
    return (
        ops.gather(x, rows, 1), x[rows], ops.gather_elements(x, 1, rows[:, None]),
        ops.gather_nd(x, points),
        ops.one_hot(rows, 4, Tensor(2.0, ms.float32), Tensor(0.0, ms.float32)),
        ops.scatter_nd(points, x[0, :2], (3, 4)), ops.tensor_scatter_add(x, points, x[0, :2]),
        ops.TensorScatterUpdate()(x, points, x[0, :2]), ops.unsorted_segment_sum(x, rows, 4),
        ops.tensor_scatter_elements(x, rows[:, None], x[:, :1], 1), ops.index_select(x, 0, rows),
    )  # fmt: skip


@case(CUBE, dynamic=True)
def sizes(x):
    n, h, w = x.shape
    return (
        x.reshape(n * h, w), x.reshape((n + 2 - 2) * 12 // 6, -1), ops.TensorShape()(x), x[n - 1 :],
        ops.zeros((n, 2), ms.float32), ops.ones((n,), ms.int32), ops.fill(ms.float32, (n, 1), 2.0),
        ops.arange(0, n, 1), ops.tile(x[:1], (n, 1, 1)), x / n,
    )  # fmt: skip


@case(IMAGE)
def resizing(x):
    grid = ops.tanh(x[:, :2].transpose(0, 2, 3, 1))
    return (
        ops.interpolate(x, (9, 4)), ops.interpolate(x, (9, 4), mode="bilinear"),
        ops.interpolate(x, (3, 11), mode="bilinear", align_corners=True),
        ops.ResizeNearestNeighbor((14, 9), True)(x), ops.grid_sample(x, grid),
        ops.grid_sample(x, grid, "nearest", "border", True), ops.adaptive_avg_pool2d(x, (3, 2)),
    )  # fmt: skip


@case(CUBE, X, Y)
def like_pytorch(x, w, b):
    return (
        mint.add(x, w, alpha=2), mint.sub(x, w, alpha=2), mint.add(x, 1.5), mint.sub(x, 2),
        mint.mean(x, 1), mint.sum(x, (0, 1), True), mint.matmul(x, w.T), mint.flatten(x, 1),
        mint.permute(x, (1, 0, 2)), mint.div(x, b), mint.unsqueeze(x, 0),
    )  # fmt: skip


@case(X, Y)
def in_place(x, y):
    z = x * 2
    before = z + 1
    z += y
    z -= 0.5
    z *= x
    z *= 3
    z /= y
    z /= 2
    z -= x
    z += 1
    return before, z


@case(X)
def item_assignment(x):
    z = x * 2
    z[1:, :2] = x[:2, 2:]
    return z


@case(X, np.int32(3))
def nested_loops(x, count):
    i, total = count * 0, x
    while i < count:
        j = count * 0
        while j < i:
            total = ops.tanh(total + x)
            j += 1
        total = -total if i % 2 == 0 else total * 2
        i += 1
    return total + 1, i


@case(X, np.int32(9))
def early_exits(x, count):
    i = count * 0
    while i < count:
        i = i + 1
        if i == 2:
            continue
        x = x * 1.5
        if ops.abs(x).sum() > 40:
            break
    return x, i


@case(X, np.int32(0))
def no_turn(x, count):
    while count > 0:
        x, count = x + 1, count - 1
    return x


@case(CUBE, dynamic=True)
def counted_loop(x):
    total, i = x[0] * 0, 0
    while i < x.shape[0]:
        total = total * 2 + x[i]
        i = i + 1
    return total


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = ms.Parameter(Tensor(Y), "total", requires_grad=False)

    def construct(self, x):
        before = self.total * x
        ops.assign_add(self.total, x[0])
        ops.assign_sub(self.total, x[1])
        return before, self.total + x


class Choice(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([nn.ReLU(), nn.Dense(4, 4), nn.Tanh()])

    def construct(self, x, index):
        return self.layers[index](x)


def convolutions():
    for mode, pads in (("same", 0), ("valid", 0), ("pad", (1, 0, 2, 1))):
        window = {"pad_mode": mode, "padding": pads, "has_bias": True}
        layer(f"conv_{mode}", lambda w=window: nn.Conv2d(4, 6, (3, 2), 2, group=2, **w), IMAGE)
        layer(f"deconv_{mode}", lambda w=window: nn.Conv2dTranspose(4, 3, 3, 2, **w), IMAGE)
    for mode in ("same", "valid"):
        layer(f"max_pool_{mode}", lambda m=mode: nn.MaxPool2d(3, 2, m), IMAGE)
        layer(f"average_pool_{mode}", lambda m=mode: nn.AvgPool2d((3, 2), 2, m), IMAGE)
        layer(f"conv3d_{mode}", lambda m=mode: nn.Conv3d(2, 3, 3, (2, 1, 2), m), VOLUME)
        layer(f"max_pool3d_{mode}", lambda m=mode: nn.MaxPool3d(3, 2, m), VOLUME)
        layer(f"average_pool3d_{mode}", lambda m=mode: nn.AvgPool3d(3, 2, m), VOLUME)
    layer("max_pool_padded", lambda: nn.MaxPool2d(3, 2, "pad", 1), IMAGE)
    layer("average_pool_padded", lambda: nn.AvgPool2d(3, 2, "pad", 1), IMAGE)
    layer("deconv3d", lambda: nn.Conv3dTranspose(2, 3, 3, 2), VOLUME)
    block = nn.Conv2d(4, 6, 3, has_bias=True), nn.BatchNorm2d(6), nn.ReLU()
    layer("convolution_block", lambda: nn.SequentialCell(*block), IMAGE)
    layer("dilated", lambda: nn.Conv2d(4, 4, 3, dilation=2), IMAGE)
    layer("conv1d", lambda: nn.Conv1d(3, 2, 3, has_bias=True), CUBE)


def layers():
    layer("dense", lambda: nn.Dense(4, 5), CUBE)
    layer("embedding", lambda: nn.Embedding(5, 3), ROWS)
    layer("batch_norm", lambda: nn.BatchNorm2d(4), IMAGE)
    layer("batch_norm_1d", lambda: nn.BatchNorm1d(4), X)
    layer("layer_norm", lambda: nn.LayerNorm((4,)), CUBE)
    layer("group_norm", lambda: nn.GroupNorm(2, 4), IMAGE)
    layer("lrn", lambda: nn.LRN(1, 2.0, 0.1, 0.75), IMAGE)
    layer("dropout", lambda: nn.SequentialCell(nn.Dropout(p=0.5), nn.ReLU()), X)
    layer("lstm", lambda: nn.LSTM(4, 3, 2, bidirectional=True), CUBE)
    layer("lstm_without_bias", lambda: nn.LSTM(4, 3, has_bias=False), CUBE)
    layer("gru", lambda: nn.GRU(4, 3), CUBE)
    layer("attention", lambda: nn.MultiheadAttention(4, 2), CUBE, CUBE, CUBE)
    layer("counter", Counter, X)
    layer("choice", Choice, X, np.int32(1))
    layer("cross_entropy", nn.CrossEntropyLoss, X, ROWS)
    layer("dense_softmax_loss", nn.SoftmaxCrossEntropyWithLogits, X, UNIT)
    layer("sparse_softmax_loss", lambda: nn.SoftmaxCrossEntropyWithLogits(True, "mean"), X, ROWS)
    layer("sigmoid_loss", lambda: Calling(ops.SigmoidCrossEntropyWithLogits()), X, UNIT)
    layer("binary_loss", lambda: nn.BCELoss(reduction="sum"), UNIT, UNIT[::-1])
    layer("binary_loss_of_logits", nn.BCEWithLogitsLoss, X, UNIT)
    layer("smooth_loss", lambda: nn.SmoothL1Loss(0.5, "mean"), X, UNIT)


class Calling(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *inputs):
        return self.function(*inputs)


def flat(value):
    return (
        [x for each in value for x in flat(each)] if isinstance(value, (tuple, list)) else [value]
    )


def record(make, inputs, dynamic):
    cell = make() if dynamic is None else Calling(make)
    for each in cell.get_parameters():
        each.set_data(Tensor(floats(*each.shape, low=0.1 if "variance" in each.name else -0.4)))
    tensors = [Tensor(np.array(x)) for x in inputs]
    declared = list(tensors)
    if dynamic:
        declared[0] = Tensor(shape=(None, *inputs[0].shape[1:]), dtype=tensors[0].dtype)
    with tempfile.TemporaryDirectory() as folder:
        ms.export(cell, *declared, file_name=f"{folder}/model", file_format="MINDIR")
        content = Path(folder, "model.mindir").read_bytes()
    return {
        "graph": np.frombuffer(content, np.uint8),
        **{f"x{at}": x for at, x in enumerate(inputs)},
        **{f"y{at}": y.asnumpy() for at, y in enumerate(flat(cell(*tensors)))},
    }


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    convolutions()
    layers()
    recorded = {}
    for name, arguments in CASES.items():
        try:
            recorded.update({f"{name}/{key}": x for key, x in record(*arguments).items()})
        except Exception as error:
            print(f"{name} is left out: {' '.join(str(error).split())[:200]}")
    release = "_".join(ms.__version__.split(".")[:2])
    np.savez_compressed(Path(__file__).with_name(f"mindir_{release}.npz"), **recorded)
