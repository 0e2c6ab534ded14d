"""Each pass alone: what it removes, and that the results stay the same."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gelite
from gelite import ops
from gelite.graph.passes import PASS_NAMES
from tests.graph.support import floats, operators_run

X = floats([1, -2, 0.5], [-0.0, 4, 3])


def steps_with(passes, build, fetch=()):
    """The operators that run for the graph `build(x, builder)`."""
    builder = gelite.GraphBuilder()
    graph = builder.build(build(builder.input("x", (-1, 3), "float32"), builder))
    operators, results = operators_run(graph, {"x": X}, passes=passes, fetch=fetch)
    for name, wanted in graph.run({"x": X}, fetch, passes=False).items():
        np.testing.assert_allclose(results[name], wanted, rtol=1e-6, strict=True)
        np.testing.assert_array_equal(np.signbit(results[name]), np.signbit(wanted))
    return operators


def test_dead_nodes():
    def build(x, _):
        return [ops.Abs(x), ops.Neg(x)][0]

    assert steps_with(["dead_nodes"], build) == ["Abs"]
    assert sorted(steps_with([], build)) == ["Abs", "Neg"]
    assert sorted(steps_with(["dead_nodes"], build, ["Neg:0"])) == ["Abs", "Neg"]


def test_constants_and_shapes_are_folded():
    def build(x, builder):
        rows = ops.GatherV2(ops.Shape(x), 0, 0)
        flat = ops.Reshape(x, ops.Pack([ops.Mul(rows, 3)], N=1))
        return ops.Add(flat, ops.Neg(builder.constant(floats(2))))

    assert steps_with(["constant_folding"], build) == ["Reshape", "Add"]
    assert len(steps_with([], build)) == 7


def test_a_huge_result_of_small_constants_is_not_kept():
    def build(_, builder):
        return ops.ReduceSum(ops.Fill(builder.constant([2_000_000], "int32"), np.float32(1)), [0])

    assert steps_with(["constant_folding"], build) == ["Fill", "ReduceSum"]


def test_plans_share_folded_constants_and_transposes_stay_views():
    seen = []
    gelite.custom_operator("Spy", inputs=["x", "w"], infer=lambda x, w: x)(
        lambda x, w: seen.append(w) or x
    )
    builder = gelite.GraphBuilder()
    x, w = builder.input("x", (-1,), "float32"), builder.constant(np.ones((512, 256), np.float32))
    graph = builder.build([ops.Spy(x, each) for each in (w, ops.Transpose(w, [1, 0]), ops.Neg(w))])
    for size in (1, 2):
        graph.run({"x": np.zeros(size, np.float32)})
    assert np.shares_memory(seen[0], seen[1])
    assert np.shares_memory(seen[2], seen[5])


def test_variants_become_their_base():
    def build(x, _):
        return ops.PadD(ops.Softmax(x), paddings=[[1, 0], [0, 2]])

    assert steps_with(["lower_variants"], build) == ["SoftmaxV2", "PadV3"]


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: ops.Identity(ops.Cast(x, dst_type="float32")), []),
        (lambda x: ops.RealDiv(ops.Mul(1.0, ops.Sub(ops.Add(x, -0.0), 0.0)), 1.0), []),
        (lambda x: ops.Add(x, 0.0), ["Add"]),
        (lambda x: ops.Sub(0.0, x), ["Sub"]),
        (lambda x: ops.Mul(x, np.ones((2, 1, 1), np.float32)), ["Mul"]),
        (lambda x: ops.Mul(x, [1.0, 1.0, 2.0]), ["Mul"]),
        (lambda x: ops.Cast(ops.Cast(x, dst_type="int32"), dst_type="float32"), ["Cast"] * 2),
        (lambda x: ops.Reshape(ops.Flatten(ops.Unsqueeze(x, axes=[0])), [2, 3]), []),
        (lambda x: ops.Squeeze(ops.Reshape(x, [1, 6])), ["Reshape"]),
        (lambda x: ops.Transpose(ops.Transpose(x, [1, 0]), [1, 0]), []),
        (
            lambda x: ops.Transpose(ops.Transpose(ops.Pack([x] * 4, N=4), [1, 0, 2]), [0, 2, 1]),
            ["Pack", "Transpose"],
        ),
        (
            lambda x: ops.Sub(x, ops.BroadcastTo(ops.ReduceMax(x, [0]), [2, 3])),
            ["ReduceMax", "Sub"],
        ),
        (lambda x: ops.Neg(ops.BroadcastTo(x, [2, 2, 3])), ["BroadcastTo", "Neg"]),
    ],
)
def test_no_ops(build, left):
    assert steps_with(["no_ops"], lambda x, _: build(x)) == left


def test_common_subexpressions():
    def build(x, _):
        equal = [ops.Abs(ops.Mul(x, 2.0)), ops.Abs(ops.Mul(x, 2.0))]
        return [
            *equal,
            ops.Mul(x, 0.0),
            ops.Mul(x, -0.0),
            *(ops.Muls(x, value=v) for v in (2, 3, 2)),
        ]

    assert steps_with(["common_subexpressions"], build) == [
        "Mul",
        "Abs",
        *["Mul"] * 2,
        *["Muls"] * 2,
    ]


def test_elementwise_chains_are_fused_around_what_others_read():
    def build(x, _):
        shifted = ops.Add(x, 1.0)
        return ops.Neg(ops.Mul(shifted, ops.Sigmoid(shifted)))

    assert steps_with(["fuse_elementwise"], build) == ["Elementwise"]
    assert steps_with(["fuse_elementwise"], build, ["Add:0"]) == ["Add", "Elementwise"]


def test_a_small_operand_is_not_recomputed_for_each_element():
    def build(x, _):
        return ops.Mul(x, ops.Exp(ops.ReduceMax(x, [0])))

    assert steps_with(["fuse_elementwise"], build) == ["ReduceMax", "Exp", "Mul"]


def test_buffers_are_reused():
    builder = gelite.GraphBuilder()
    y = builder.input("x", (8, 1024), "float32")
    for _ in range(40):
        y = ops.Softmax(y)
    graph, x = builder.build(y), np.ones((8, 1024), np.float32)
    graph.run({"x": x}, passes=["buffer_reuse"])
    tracemalloc.start()
    try:
        graph.run({"x": x}, passes=["buffer_reuse"])
        assert tracemalloc.get_traced_memory()[1] < 1.5 * x.nbytes
    finally:
        tracemalloc.stop()


_MOVES = [
    lambda a, b: ops.Softmax(a),
    lambda a, b: ops.Transpose(a, [1, 0]),
    lambda a, b: ops.Reshape(ops.Reshape(a, [9]), [3, 3]),
    lambda a, b: ops.Identity(a),
    lambda a, b: ops.SplitV(ops.ConcatV2([a, b], 0, N=2), [3, 3], 0, num_split=2)[1],
    lambda a, b: ops.SoftmaxGrad(a, b),
    lambda a, b: ops.Unpack(ops.Softmax(ops.Pack([a, b], N=2)), num=2)[0],
]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(_MOVES), st.integers(0, 99), st.integers(0, 99)), max_size=16
    ),
    st.lists(st.integers(0, 99), min_size=1, max_size=3),
    st.sets(st.sampled_from(PASS_NAMES)),
)
def test_any_passes_on_any_wiring_of_kernels_and_views_match_eager_calls(moves, chosen, passes):
    def compute(x):
        tensors = [x]
        for move, a, b in moves:
            tensors.append(move(tensors[-1 - a % len(tensors)], tensors[b % len(tensors)]))
        return [tensors[-1 - index % len(tensors)] for index in chosen]

    builder = gelite.GraphBuilder()
    graph = builder.build(compute(builder.input("x", (3, 3), "float32")))
    for x in np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32):
        results = graph.run({"x": x}, passes={*passes, "buffer_reuse"})
        np.testing.assert_allclose(list(results.values()), compute(x), atol=1e-6)
