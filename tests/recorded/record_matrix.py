"""Record what PyTorch and TensorFlow answer for products, convolutions and pools.

    python -m tests.recorded.record_matrix

Each case pairs our call with a peer's. The tests import the table and run only our side.
"""

from functools import partial

import numpy as np

from gelite import ops
from tests.support import RECORDED, as_tuple

PATH = RECORDED / "matrix.npz"
CASES = {}

_random = np.random.RandomState(0)  # whose stream NumPy never changes


def _normal(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def case(library, peer, name, *inputs, **attrs):
    """`peer` gets the module `library` and the inputs; PyTorch gets floats as float64."""
    number = sum(key.startswith(f"{name}-") for key in CASES)
    CASES[f"{name}-{number}"] = (partial(getattr(ops, name), *inputs, **attrs), library, peer)


like_torch, like_tensorflow = partial(case, "torch"), partial(case, "tensorflow")

# fmt: off
like_torch(lambda t, a, b, c: t.addmm(c, a.T, b), "MatMul",
           _normal(5, 3), _normal(5, 4), _normal(4), transpose_x1=True)
like_torch(lambda t, a, b, c: t.nn.functional.linear(a, b, c), "MatMulV2",
           _normal(3, 5), _normal(4, 5), _normal(4), transpose_x2=True)
like_torch(lambda t, a, b: a @ b.mT, "BatchMatMul",
           _normal(2, 1, 3, 5), _normal(3, 4, 5), adj_x2=True)
like_torch(lambda t, a, b, c: a.mT @ b + c, "BatchMatMulV2",
           _normal(2, 5, 3), _normal(5, 4), _normal(4), adj_x1=True)
like_torch(lambda t, a, b, c: t.einsum("kbm,nbk->mnb", a, b) + c[:, None], "TransposeBatchMatMul",
           _normal(5, 2, 3), _normal(4, 2, 5), _normal(4),
           perm_x1=[1, 2, 0], perm_x2=[1, 2, 0], perm_y=[1, 2, 0])

FIRST, LAST = _normal(2, 4, 7, 6), _normal(2, 7, 6, 4)
OIHW, HWIO = _normal(6, 2, 3, 2), _normal(3, 2, 4, 3)
TORCH_WINDOW = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
WINDOW = {"strides": [1, 1, 2, 1], "pads": [1, 1, 2, 2], "dilations": [1, 1, 1, 2], "groups": 2,
          "data_format": "NCHW"}
UNEVEN, TF_PADS = {"strides": [1, 2, 3, 1], "pads": [0, 2, 1, 0]}, [[0, 0], [0, 2], [1, 0], [0, 0]]

like_torch(lambda t, x, w, b: t.conv2d(x, w, b, **TORCH_WINDOW), "Conv2D",
           FIRST, OIHW, _normal(6), **WINDOW)
like_torch(lambda t, x, w: t.conv2d(x, w, groups=4), "Conv2D", FIRST, _normal(4, 1, 3, 3),
           strides=[1] * 4, pads=[0] * 4, groups=4, data_format="NCHW")
like_torch(lambda t, x, w: t.conv2d(x.movedim(3, 1), w, **TORCH_WINDOW).movedim(1, 3), "Conv2D",
           LAST, OIHW, strides=[1, 2, 1, 1], pads=[1, 1, 2, 2], dilations=[1, 1, 2, 1], groups=2,
           filter_format="NCHW")
like_tensorflow(lambda tf, x, w: tf.nn.conv2d(x, w, [2, 3], TF_PADS), "Conv2D",
                LAST, HWIO, **UNEVEN)

GRAD_FIRST, GRAD_LAST = _normal(2, 6, 4, 8), _normal(2, 4, 2, 3)
like_torch(lambda t, w, g: t.nn.grad.conv2d_input(FIRST.shape, w, g, **TORCH_WINDOW),
           "Conv2DBackpropInputD", OIHW, GRAD_FIRST, input_size=FIRST.shape, **WINDOW)
like_torch(lambda t, x, g: t.nn.grad.conv2d_weight(x, OIHW.shape, g, **TORCH_WINDOW),
           "Conv2DBackpropFilterD", FIRST, GRAD_FIRST, filter_size=OIHW.shape, **WINDOW)
like_tensorflow(lambda tf, *x: tf.compat.v1.nn.conv2d_backprop_input(*x, [1, 2, 3, 1], TF_PADS),
                "Conv2DBackpropInput", np.int32(LAST.shape), HWIO, GRAD_LAST, **UNEVEN)
like_tensorflow(lambda tf, *x: tf.compat.v1.nn.conv2d_backprop_filter(*x, [1, 2, 3, 1], TF_PADS),
                "Conv2DBackpropFilter", LAST, np.int32(HWIO.shape), GRAD_LAST, **UNEVEN)

for padding in ("SAME", "VALID"):
    window = {"ksize": [1, 4, 3, 1], "strides": [1, 2, 2, 1], "padding": padding}
    like_tensorflow(lambda tf, x, w=window: tf.nn.max_pool2d(x, **w), "MaxPool", LAST, **window)
    like_tensorflow(lambda tf, x, w=window: tf.nn.avg_pool2d(x, **w), "AvgPool", LAST, **window)

POOL = {"ksize": [1, 1, 2, 3], "strides": [1, 1, 2, 2], "pads": [1, 1, 1, 1]}
TORCH_POOL = ((2, 3), 2, 1)
for ceil in (False, True):  # which adds a column, and a row that is dropped for starting outside
    like_torch(lambda t, x, c=ceil: t.max_pool2d(x, *TORCH_POOL, 1, c), "MaxPoolV3",
               FIRST, **POOL, ceil_mode=ceil)
    for exclusive, divisor in ((True, 0), (False, 0), (True, 5)):
        options = (ceil, not exclusive, divisor or None)
        like_torch(lambda t, x, o=options: t.nn.functional.avg_pool2d(x, *TORCH_POOL, *o),
                   "AvgPoolV2", FIRST, **POOL, ceil_mode=ceil, exclusive=exclusive,
                   divisor_override=divisor)
like_torch(lambda t, x: x.mean((2, 3), True), "AvgPoolV2", FIRST, **POOL, global_pooling=True)

TIED = FIRST.round()
TIED[0, 0, 2:4, 1:4], TIED[0, 1] = np.nan, -np.inf
ARGMAX = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "pads": [1, 1, 0, 1],
          "dilation": [1, 1, 2, 1], "ceil_mode": True}
TORCH_ARGMAX = ((3, 2), (2, 1), (1, 0), (1, 2), True)
like_torch(lambda t, x: t.ops.aten.max_pool2d_with_indices(x, *TORCH_ARGMAX),
           "MaxPoolWithArgmaxV1", TIED, **ARGMAX)
like_torch(lambda t, x, g, at: t.ops.aten.max_pool2d_with_indices_backward(
               g, x, *TORCH_ARGMAX, at.long()),
           "MaxPoolGradWithArgmaxV1", FIRST, _normal(2, 4, 4, 4),
           _random.randint(42, size=(2, 4, 4, 4)).astype(np.int32), **ARGMAX)

# The sum of ones under a window is its count.
like_torch(lambda t, sums, x: sums / t.nn.functional.avg_pool2d(
               t.ones_like(x), *TORCH_POOL, True, divisor_override=1),
           "AvgPoolUpdate", _normal(2, 4, 4, 4), FIRST, **POOL, data_format="NCHW", ceil_mode=True)
like_tensorflow(lambda tf, sums, x: sums / tf.nn.depthwise_conv2d(
                    tf.ones_like(x), tf.ones((4, 3, 4, 1)), [1, 2, 2, 1], "SAME"),
                "AvgPoolUpdate", _normal(2, 4, 3, 4), LAST, ksize=[1, 4, 3, 1],
                strides=[1, 2, 2, 1], padding_mode="SAME")
# fmt: on


def _record():
    import tensorflow
    import torch

    def in_torch(x):
        return torch.tensor(x, dtype=torch.float64 if x.dtype == np.float32 else None)

    libraries = {"torch": (torch, in_torch), "tensorflow": (tensorflow, tensorflow.constant)}
    answers = {}
    for name, (ours, library, peer) in CASES.items():
        module, convert = libraries[library]
        for index, result in enumerate(as_tuple(peer(module, *map(convert, ours.args)))):
            array = result.numpy()
            answers[f"{name}:{index}"] = array.astype("f4" if array.dtype.kind == "f" else "i4")
    np.savez_compressed(PATH, **answers)


if __name__ == "__main__":
    _record()
