"""The elementwise, transposing, gathering and reducing kernels, at sizes that reach them."""

import math
from itertools import cycle, permutations

import numpy as np
import pytest

import gelite
from gelite import TensorSpec, ops
from gelite.backends import cpu
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS
from gelite.core.call import resolve
from gelite.core.declaration.registry import lookup, operators
from gelite.core.dtypes import HALVES, bfloat16, bool_, float16, float32
from gelite.eager.functions import function_of
from gelite.ops.elementwise.fused import link_of
from tests.support import assert_close

# Below -10 the slope of Gelu underflows in float32, and infinity times it is NaN, as in PyTorch.
ODD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2, 3, -3, 0.5, -2.5, 7, 1e-3, -9, 20]


def normal(*shape, dtype=float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


def call_of(label, *inputs, **attrs):
    def spec(x):
        return tuple(map(spec, x)) if isinstance(x, list) else TensorSpec.of(x, keep_value=True)

    return resolve(lookup(label), tuple(map(spec, inputs)), attrs)


def has_kernel(call):
    plan = cpu.kernel_plan(call)
    return plan is not None and plan.fills_outputs


def both_backends(label, *inputs, **attrs):
    """The kernel's result, then the reference's."""
    assert has_kernel(call_of(label, *inputs, **attrs))
    function = function_of(lookup(label))
    with gelite.use_backend("reference"):
        expected = function(*inputs, **attrs)
    return function(*inputs, **attrs), expected


def worst_ulps(actual, expected, floor=0.0):
    """The largest error, each in ulp of its own element, or of `floor` if that is larger."""
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    ulps = np.spacing(np.maximum(np.abs(expected), floor, dtype=np.float32))[finite]
    return np.max(np.abs(actual[finite].astype(float) - expected[finite]) / ulps)


@pytest.mark.parametrize(
    "name",
    [
        each.label
        for each in operators()
        if each.formula
        and each.label not in ("AddN", "Cast", "RangeD")
        and float32 in each.schema.inputs[-1].dtypes
    ],
)
def test_each_formula_on_every_combination_of_odd_values(name):
    schema = lookup(name).schema
    grids = np.meshgrid(*[np.float32(ODD)] * 3)
    inputs = [
        grid > 0 if port.dtypes == (bool_,) else grid
        for port, grid in zip(schema.inputs, cycle(grids))
    ]
    if (
        name == "MishGrad"
    ):  # its last input lies in [0, 1]; elsewhere the formula's two terms cancel
        inputs[-1] = np.tanh(np.abs(inputs[-1]))
    attrs = {key: 0.5 for key, attr in schema.attrs.items() if attr.required}
    actual, expected = both_backends(name, *inputs, **attrs)
    assert worst_ulps(actual.astype(float32), expected.astype(float32), floor=1.0) <= 4


@pytest.mark.parametrize(
    ("name", "bound", "low", "high"),
    [
        ("Erf", 2, 1e-40, 10),
        ("Sin", 3, 1e-40, 3e38),
        ("Cos", 3, 1e-40, 3e38),
        ("Sigmoid", 3, 1e-9, 87),
    ],
)
def test_stated_accuracy(name, bound, low, high):
    near_zeros = np.arange(1, 50) * math.pi / 2
    x = np.concatenate([np.geomspace(low, high, 30_000), np.linspace(0, 9, 30_000), near_zeros])
    assert worst_ulps(*both_backends(name, np.float32([x, -x]))) <= bound


def test_accuracy_of_gelu_and_pow():
    x = np.linspace(-12, 12, 50_000, dtype=np.float32)
    assert worst_ulps(*both_backends("Gelu", x), floor=np.abs(x)) <= 2
    exponents = np.float32([[2], [3], [-0.37], [31], [30.5]])
    assert worst_ulps(*both_backends("Pow", x, exponents)) <= 1.5


@pytest.mark.parametrize("dtype", [float32, *HALVES], ids=str)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((FEW_ELEMENTS + 1,), ()),
        ((70, 1), (1, 65)),
        ((3000, 3), (3,)),
        ((2, 17, 1, 33), (9, 1)),
        ((5, 1, 7, 1, 15), (1, 6, 1, 31, 15)),
        ((3, 1, 40_000), (3, 2, 1)),
    ],
)
def test_broadcasting(first, second, dtype):
    x1, x2 = normal(*first, dtype=dtype), normal(*second, dtype=dtype, seed=1)
    np.testing.assert_array_equal(*both_backends("Sub", x1, x2), strict=True)
    np.testing.assert_array_equal(*both_backends("Sub", x2, x1), strict=True)


@pytest.mark.parametrize(("source", "target"), [(float16, bfloat16), (bfloat16, float16)], ids=str)
def test_cast_of_every_half_precision_value(source, target):
    every = np.arange(2**16, dtype=np.uint16).view(source)
    assert_close(*both_backends("Cast", every, dst_type=target), ulps=0)


def test_small_jobs_that_numpy_does_exactly_compile_nothing():
    small = normal(FEW_ELEMENTS - 1)
    assert not has_kernel(call_of("Add", small, small))
    assert not has_kernel(call_of("ReduceSum", small, np.array(0)))
    assert has_kernel(call_of("Softplus", normal(1)))


@pytest.mark.parametrize("rows", [2, 100])
def test_a_fused_chain_gives_the_bits_of_its_steps(rows):
    def chain(x, row, mask):
        wide = ops.Cast(ops.Sxpy(ops.Mul(x, x), row), dst_type="float32")
        chosen = ops.LogicalAnd(ops.Greater(x, row), mask)
        return ops.SelectV2(chosen, ops.Muls(wide, value=0.1), ops.AddN([wide, wide, wide]))

    feeds = {
        "x": normal(rows, 67, dtype=float16) * 300,
        "row": normal(67, dtype=float16, seed=1),
        "mask": normal(rows, 1) > 0,
    }
    expected = chain(**feeds)
    assert np.isinf(expected).any()  # so the chain must round where the steps do
    builder, steps = gelite.GraphBuilder(), []
    graph = builder.build(chain(*(builder.input(k, x.shape, x.dtype) for k, x in feeds.items())))
    actual = graph.run(feeds, observer=steps.append)["output0"]
    assert [step.operator for step in steps] == ["Elementwise"]
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_which_calls_become_links():
    x = normal(3)
    assert link_of(call_of("Swish", x, scale=1.5)).formula.constants == (1.5,)
    assert link_of(call_of("AddV2", x, x)).label == "Add"
    assert link_of(call_of("Cast", x, dst_type="float16"))
    for call in (call_of("Round", x, decimals=2), call_of("Relu6D", x), call_of("Softmax", x)):
        assert link_of(call) is None


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int8"])
def test_transpose(dtype):
    for shape in [(9, 17, 5, 70), (130, 1, 67), (3, 2000)]:
        x = (normal(*shape) * 30).astype(dtype)
        for perm in permutations(range(x.ndim)):
            np.testing.assert_array_equal(ops.Transpose(x, perm), x.transpose(perm), strict=True)
    for perm in ([1, 0, 2], [2, 1, 0]):
        assert has_kernel(call_of("Transpose", np.zeros((20, 20, 20), dtype), np.array(perm)))


@pytest.mark.parametrize(("shape", "axis"), [((50, 333), 0), ((7, 50, 33), 1), ((200, 50), 1)])
def test_gather(shape, axis):
    indices = np.random.default_rng(0).integers(-50, 50, (9, 40))
    results = both_backends(
        "GatherV2", normal(*shape), indices, np.array(axis), negative_index_support=True
    )
    np.testing.assert_array_equal(*results, strict=True)


@pytest.mark.parametrize("name", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((100, 49), [1]),
        ((2, 150_001), [1]),
        ((33, 1030), [0]),
        ((70_000, 3), [0]),
        ((5, 9, 1, 11, 13), [0, 3, 4]),
        ((5, 9, 11, 13), [0, 2]),
    ],
)
def test_reductions(name, shape, axes):
    x = normal(*shape)
    assert_close(*both_backends(name, x, np.array(axes)), ulps=1)
    x.flat[[0, 1000, -1]] = np.inf, np.nan, -np.inf
    assert_close(*both_backends(name, x, np.array(axes)), ulps=1)


def test_a_half_precision_sum_does_not_stall():
    assert ops.ReduceSum(np.ones(60_000, float16), 0) == 60_000
    assert ops.ReduceMean(np.full((70_000, 2), 300, float16), 0).tolist() == [300, 300]
