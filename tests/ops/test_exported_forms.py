"""The dtypes, attributes and port names that exports send, beyond the prototypes."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gelite
from gelite import ops
from gelite.core.declaration.registry import operators
from gelite.core.dtypes import ALL, bfloat16, float16, float32, int32, int64
from tests.graph.support import const, data, load, net_output, op
from tests.support import shared

pytestmark = pytest.mark.usefixtures("backend")

FAMILIES = ("elementwise", "reductions", "shapes", "indexing", "image", "norm")
ROW = {"strides": (1, 1, 1, 1), "data_format": "NCHW"}
IMAGE, TAPS = np.float32([[[[1, 2, 3]]]]), np.float32([[[[1, 10]]]])


def assert_exactly(actual, values, dtype):
    assert_array_equal(actual, np.array(values, dtype), strict=True)


def test_integer_divisions():
    x1, x2 = np.int32([-7, 7, -7, 7]), np.int32([2, -2, -2, 2])
    assert_exactly(ops.Div(x1, x2), [-4, -4, 3, 3], int32)
    assert_exactly(ops.TruncateDiv(x1, x2), [-3, -3, 3, 3], int32)
    assert_exactly(ops.Mod(x1, x2), [-1, 1, -1, 1], int32)


def test_an_integer_scalar_widens_only_another_scalar():
    assert_exactly(ops.Sub(np.int32([5]), np.int64(1)), [4], int32)
    assert_exactly(ops.Add(np.int32(5), np.int64(1)), 6, int64)
    assert_exactly(ops.Mul(np.int32([3]), np.float32(0.5)), [1.5], float32)


def test_mixed_dtypes():
    assert_exactly(ops.Pack([np.int32(1), np.int64(2**40)]), [1, 2**40], int64)
    assert_exactly(ops.Pack([np.float32(0.5), np.int64(2)]), [0.5, 2], float32)
    assert_exactly(ops.PadV3(np.int64([7]), [1, 0], np.float32([-100])), [-100, 7], int64)
    assert_exactly(ops.Exp(np.int64([0])), [1], float32)
    assert_exactly(ops.Sqrt(np.array([True])), [1], float32)
    parameters = np.float16([[2], [1], [1], [4]])
    assert_exactly(ops.BNInfer(np.float16([[5]]), *parameters, epsilon=0), [[5]], float16)


def test_the_mean_of_large_integers_does_not_wrap_around():
    for value in (1_700_000_000_000_000_000, -(2**63), 2**63 - 1):
        assert_exactly(ops.ReduceMean(np.full(6, value, int64), [0]), value, int64)
    assert_exactly(ops.ReduceMean(np.int8([[-3, -4], [3, 4]]), [1]), [-3, 3], np.int8)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"padding": "SAME"}, [21, 32, 3]),
        ({"auto_pad": "SAME_UPPER"}, [21, 32, 3]),
        ({"auto_pad": "SAME_LOWER"}, [10, 21, 32]),
        ({"padding": "VALID"}, [21, 32]),
    ],
)
def test_a_rule_of_padding_overrides_pads_in_a_graph(rule, expected, tmp_path):
    node = op("y", "Conv2D", "x:0", "w:0", pads=(-1,) * 4, **ROW, **rule)
    graph = load(tmp_path, data("x", IMAGE.shape), const("w", TAPS), node, net_output("y:0"))
    assert graph.run({"x": IMAGE})["output0"].ravel().tolist() == expected


def test_groups_follow_from_the_channels():
    x, weights = np.float32([1, 2]).reshape(1, 2, 1, 1), np.float32([3, 5]).reshape(2, 1, 1, 1)
    assert ops.Conv2D(x, weights, **ROW).ravel().tolist() == [3, 10]


@pytest.mark.parametrize(("stride", "dilation", "added"), [(2, 1, 1), (3, 2, 2), (1, 3, 2)])
def test_a_transposed_convolution_works_out_its_size(stride, dilation, added):
    torch = pytest.importorskip("torch")
    x, weights = np.random.default_rng(0).standard_normal((2, 4, 4, 3, 3), float32)
    expected = torch.conv_transpose2d(
        *map(torch.from_numpy, (x, weights)), None, stride, 1, added, 2, dilation
    )
    attrs = {"strides": [1, 1, stride, stride], "dilations": [1, 1, dilation, dilation]}
    attrs |= {"pads": [1] * 4, "output_padding": [0, 0, added, added], "groups": 2}
    for size in ([0] * 4, list(expected.shape)):
        y = ops.Conv2DTranspose(size, x, weights, data_format="NCHW", **attrs)
        assert_allclose(y, expected.numpy(), atol=1e-5, strict=True)


def test_a_zero_in_a_shape_copies_only_if_allowzero_is_off():
    assert ops.Reshape(np.zeros((2, 3, 4)), [0, -1], allowzero=0).shape == (2, 12)
    assert ops.Reshape(np.zeros((3, 0)), [0, 5]).shape == (0, 5)


def test_corners_of_the_hard_gradients():
    ones, x = np.ones(4, float32), np.float32([-3, -2.999, 2.999, 3])
    assert_allclose(ops.HardSigmoidGrad(ones, x), [0, 1 / 6, 1 / 6, 0], rtol=1e-6)
    assert ops.HardSwishGrad(ones, x)[[0, 3]].tolist() == [0, 1]


def test_foreach_forms_that_no_sample_draws():
    x = [np.float32([-1.75, 2.5])]
    assert_exactly(ops.ForeachRoundOffNumber(x, np.int8([7]))[0], [-0.75, 0.5], float32)
    assert_exactly(ops.ForeachNorm(x, np.float32(np.inf))[0], 2.5, float32)
    assert_exactly(ops.ForeachMulScalar([np.int32([3])], np.float32(0.5))[0], [1.5], float32)
    assert_exactly(ops.ForeachAddScalar([np.ones(1, bfloat16)], np.float32(2))[0], [3], bfloat16)


@pytest.mark.parametrize("stems", [("x", "x1", "x2"), ("x1", "x2", "x3"), ("a", "b", "c")])
def test_the_lists_of_a_foreach_node_are_found_under_any_names(stems, tmp_path):
    count = 12  # so that x10 is both x[10] and x1[0]
    constants = [const(f"c{i}", [i + 1]) for i in range(3 * count + 1)]
    node = op("y", "ForeachAddcdivScalar", *(f"{each.name}:0" for each in constants))
    for name in (*(f"{stem}{i}" for stem in stems for i in range(count)), "scalar"):
        node.input_desc.add(name=name)
    graph = load(tmp_path, *constants, node, net_output(*(f"y:{i}" for i in range(count))))
    i = np.arange(1, count + 1)
    assert_allclose(np.concatenate([*graph.run().values()]), i + 37 * (i + 12) / (i + 24), 1e-6)


def test_a_scatter_whose_updates_are_its_data(tmp_path):
    x = np.arange(8192, dtype=float32)
    order = const("order", x[::-1], "int64")
    nodes = op("own", "Neg", "x:0"), op("y", "ScatterElements", "own:0", "order:0", "own:0")
    graph = load(
        tmp_path, data("x", x.shape), order, *nodes, op("z", "Neg", "y:0"), net_output("z:0")
    )
    assert_array_equal(graph.run({"x": x})["output0"], x[::-1])


def test_every_dtype_of_a_signature_is_taken():
    names = {"float": "float32", "double": "float64", "bf16": "bfloat16"}
    lines = shared("spec/signatures.txt").read_text().splitlines()
    inputs = {line.partition("(")[0]: re.split(r"[;)]", line)[0] for line in lines}
    refused = {
        (operator.name, port.name, dtype)
        for operator in operators()
        if operator.label in inputs and operator.family in FAMILIES
        for port in operator.schema.inputs
        for listed in re.findall(rf"[( ]{port.name}[?*]?: ([\w|]+)", inputs[operator.label])
        for dtype in (names.get(name, name) for name in listed.split("|"))
        if dtype in [each.name for each in ALL if each not in port.dtypes]
    }
    bit_mask = ("MaxPoolGradWithArgmaxV1", "argmax", "uint16")  # which is private to the device
    undefined = {("AsinGrad", port, name) for port in ("y", "dy") for name in ("int32", "int64")}
    assert refused == {bit_mask, *undefined}


@pytest.mark.parametrize(
    ("name", "expected"), [("Add", 4 + 1j), ("Sub", 2 + 3j), ("Mul", 5 - 1j), ("Div", 0.5 + 2.5j)]
)
def test_arithmetic_on_complex32(name, expected):
    a, b = (ops.Cast(np.complex64([x]), dst_type="complex32") for x in (3 + 2j, 1 - 1j))
    y = ops.Muls(getattr(ops, name)(a, b), value=2.0)
    assert y.dtype == a.dtype
    assert ops.Cast(y, dst_type="complex64").tolist() == [2 * expected]


X = np.zeros((2, 3), float32)
REFUSALS = [
    ("IndexByTensor", (X, [[2]]), {}, r"indices0 must lie in \[-2, 2\), got 2"),
    ("IndexByTensor", (X, [[0]]), {"indices_mask": [1, 1]}, "indices_mask must give each"),
    ("IndexByTensor", (X, [[0, 1], [0, 1, 2]]), {}, "indices0 and indices1 must broadcast"),
    ("GatherNd", (X, [[0, -1]]), {}, r"indices\[..., 1\] must lie in .* negative_index_support"),
    ("GatherElements", (X, np.full((2, 999), 3)), {"dim": 1}, "index must lie in"),
    ("ScatterElements", (X, [[3]], [[1.0]]), {"axis": 1}, r"indices must lie in \[-3, 3\)"),
    ("ScatterElements", (X, [[0, 0]], [[1.0]]), {}, "indices must be no larger than updates"),
    ("InplaceIndexAdd", (X, [0], X), {"axis": 0}, r"updates must have shape \(1, 3\)"),
    ("EmbeddingDenseGrad", (X, [0, 4]), {"num_weights": 4}, r"indices must lie in \[0, 4\)"),
    ("EmbeddingBag", (X, [0, 1], [0, 3]), {}, "offsets must rise from 0 to at most 2"),
    ("AsStrided", (X, [2, 2], [3, 2], 1), {}, "size, stride .* stay within 6 elements"),
    ("GLU", (X,), {}, "x must have an even size along axis 1"),
    ("GroupNorm", (X, X[0], X[0]), {"num_groups": 2}, "num_groups must divide the 3 channels"),
    ("GridSampler2D", (IMAGE, IMAGE), {}, r"grid must have shape \(1, -1, -1, 2\)"),
    ("ReverseV2", (X, [1, -1]), {}, "axis must name each axis once"),
    ("Reshape", (X, [2, 3, 0]), {"allowzero": 0}, "shape may have a 0 only where"),
    ("Unpack", (X,), {"num": 100_001}, r"num must lie in \[0, 100000\]"),
    ("Conv2D", (IMAGE, TAPS), {**ROW, "padding": "FULL"}, "padding must be 'SAME' or"),
    ("Conv2D", (IMAGE, TAPS), {**ROW, "padding": "SAME", "auto_pad": "VALID"}, ".* must agree"),
    ("Conv2DTranspose", ([1, 1, 1, 9], IMAGE, TAPS), ROW, "x must have shape"),
    ("BitwiseAnd", (np.uint64([1]), np.int64([1])), {}, "x1 and x2 must fit one integer type"),
    ("ForeachMulList", ([X], [X, X]), {}, "x2 must hold as many tensors as x1, 1, got 2"),
    ("ForeachMulScalarList", ([X], [1.0, 2.0]), {}, "scalars must have a number for each"),
    ("ForeachRoundOffNumber", ([X], 6), {}, "roundMode must be 2, 3, 4, 5 or 7, got 6"),
]


@pytest.mark.parametrize(("name", "inputs", "attrs", "message"), REFUSALS)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: {message}"):
        getattr(ops, name)(*inputs, **attrs)


def test_corners_that_follow_the_vendors_kernels(backend):
    assert ops.Muls(np.int32([10, 100, 16777217]), value=0.7).tolist() == [7, 70, 11744051]
    assert ops.Muls(np.int32([16777217]), value=1.0).tolist() == [16777216]
    for shift in (ops.LeftShift, ops.RightShift):
        assert shift(np.int32([100, -100]), np.int32([-1, -50])).tolist() == [100, -100]
    for size in (4, 1 << 16):
        assert ops.LpNormV2(np.zeros(size, np.float16), epsilon=1e-12) == np.float16(1e-7)
        assert ops.LpNormV2(np.zeros(size, np.float16), epsilon=0.0) == 0


def test_a_vector_of_slopes_lies_along_the_channels(backend):
    x, slopes = -np.ones((1, 2, 1, 2), np.float32), np.float32([2, 3])
    assert ops.PRelu(x, slopes).ravel().tolist() == [-2, -2, -3, -3]
    assert ops.PRelu(x, slopes, data_format="NHWC").ravel().tolist() == [-2, -3, -2, -3]


def test_a_float_bias_is_refused_for_an_int32_result():
    codes = np.ones((2, 2), np.int8)
    with pytest.raises(gelite.Error, match="bias must be int32 for an int32 result"):
        ops.QuantBatchMatmulV3(codes, codes, [1.0], None, np.ones(2, np.float32), dtype=3)
