"""Passes change no bit on `reference`, and no 16-bit rounding or overflow on `cpu`."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import bfloat16, float16, float32
from tests.graph.support import operators_run
from tests.kernels import forcing_kernels

WIDTH = 2  # a sum of two products is the same in any order, so even `cpu` must agree bit for bit
POINTWISE = {"strides": [1, 1, 1, 1], "pads": [0, 0, 0, 0]}


class RandomGraph:
    """Tensors of shape (1, rows, WIDTH, WIDTH), with values that round, cancel and overflow."""

    def __init__(self, seed, dtype, *, exact, open_rows=False):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        builder = gelite.GraphBuilder()
        shape = (1, -1 if open_rows else 3, WIDTH, WIDTH)
        self.tensors = [builder.input(name, shape, dtype) for name in "ab"]
        steps = self.exact_steps() if exact else self.exact_steps() + self.other_steps()
        for _ in range(self.rng.integers(3, 12)):
            start = self.tensors[-1] if self.rng.random() < 0.85 else self.earlier()
            self.tensors.append(self.choice(steps)(start))
        self.graph = builder.build(self.tensors[-1], *[self.earlier()] * (seed % 4 == 0))

    def choice(self, items):
        return items[self.rng.integers(len(items))]

    def earlier(self):
        return self.choice(self.tensors)

    def numbers(self, *shape):
        huge = 2e4 if self.dtype == float16 else 2.0**70
        scale = self.choice([1, 1, 1, 100, 1e-3, huge])
        return (self.rng.uniform(-3, 3, shape) * scale).astype(self.dtype)

    def operand(self):
        return self.choice([self.numbers(), self.numbers(WIDTH), self.earlier()])

    def feeds(self, rows=3):
        return {name: self.numbers(1, rows, WIDTH, WIDTH) for name in "ab"}

    def exact_steps(self):
        def bias():
            return self.choice([None, self.numbers(WIDTH)])

        products = [
            lambda x: ops.BatchMatMulV2(x, self.numbers(WIDTH, WIDTH), bias()),
            lambda x: ops.BatchMatMul(x, self.earlier(), adj_x2=True),
            lambda x: ops.Conv2D(x, self.numbers(1, 1, WIDTH, WIDTH), bias(), **POINTWISE),
        ]
        binary = [ops.Add, ops.Add, ops.Add, ops.Sub, ops.Mul, ops.Mul, ops.RealDiv]
        return [
            *products * 2,
            *(lambda x, op=op: op(x, self.operand()) for op in binary),
            lambda x: ops.Sub(self.operand(), x),
            lambda x: ops.Muls(x, value=self.choice([0.125, 1.0, -3.0])),
            lambda x: ops.Add(x, np.zeros((), self.dtype)),
            lambda x: ops.Cast(ops.Cast(x, dst_type=float16), dst_type=self.dtype),
            lambda x: ops.Cast(ops.Neg(ops.Cast(x, dst_type=float32)), dst_type=self.dtype),
            lambda x: ops.Transpose(x, [0, 1, 3, 2]),
            lambda x: ops.Reshape(ops.Reshape(x, [-1, WIDTH]), [1, -1, WIDTH, WIDTH]),
            ops.Relu,
            ops.Relu6,
        ]

    def other_steps(self):
        def norm(x):
            statistics = (abs(self.numbers(WIDTH)).astype(float32) for _ in range(4))
            return ops.BNInfer(x, *statistics, epsilon=1e-3, data_format="NHWC")

        def attention(x):
            scores = ops.Muls(ops.BatchMatMul(x, self.earlier(), adj_x2=True), value=0.3)
            return ops.BatchMatMul(ops.Softmax(ops.Add(scores, self.numbers(WIDTH))), x)

        def centred(x):
            return ops.Sub(x, ops.ReduceMean(x, [-1], keep_dims=True))

        return [norm, norm, attention, attention, centred, ops.Gelu, ops.Swish, ops.Tanh]


def assert_same_bits(graph, feeds):
    """Returns the operators that ran with the passes. NaNs may differ in sign."""
    fused, results = operators_run(graph, feeds)
    for name, written in graph.run(feeds, passes=False).items():
        got, wanted = results[name].astype(float), written.astype(float)
        np.testing.assert_array_equal(got, wanted, strict=True)
    return fused


@pytest.mark.parametrize("dtype", [float32, float16, bfloat16], ids=str)
def test_no_pass_changes_a_bit_of_the_reference(dtype):
    with gelite.use_backend("reference"):
        for seed in range(60):
            drawn = RandomGraph(seed, dtype, exact=False, open_rows=seed % 2)
            assert_same_bits(drawn.graph, drawn.feeds())


@pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
def test_fusion_keeps_every_rounding_and_overflow(dtype):
    saved = overflows = 0
    for seed in range(150):
        drawn = RandomGraph(seed, dtype, exact=True, open_rows=seed % 2)
        for rows in (3, 5)[: 1 + seed % 2]:
            feeds = drawn.feeds(rows)
            fused = assert_same_bits(drawn.graph, feeds)
        plain, results = operators_run(drawn.graph, feeds, passes=["dead_nodes"])
        saved += len(plain) - len(fused)
        overflows += np.isinf(results["output0"].astype(float)).any()
    assert saved > 150
    assert overflows > 10


def test_generated_kernels_keep_them_too():
    with forcing_kernels():
        for seed in range(4):
            drawn = RandomGraph(seed, float16, exact=True)
            _, results = operators_run(drawn.graph, feeds := drawn.feeds())
            with gelite.use_backend("reference"):
                np.testing.assert_array_equal(results["output0"], drawn.graph.run(feeds)["output0"])


def test_a_sum_that_overflows_on_the_way_stays_infinite():
    builder, large = gelite.GraphBuilder(), np.float16(60000)
    product = ops.MatMul(builder.input("x", (1, 1), float16), np.float16([[1]]))
    graph = builder.build(ops.Add(ops.Add(product, large), -large))
    assert graph.run({"x": [[60000]]})["output0"] == np.inf
