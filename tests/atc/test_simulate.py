"""`simulate`, against values worked by hand and against ONNX Runtime rounded node by node."""

import pickle
import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import gelite
from gelite import ops
from gelite.atc import simulate
from tests.support import ROOT
from tests.verify.onnx_models import onnx_file
from tools.onnx_cases import node_cases

OLD, NEW = "Ascend310P3", "Ascend910B3"
VECTOR = "(float[N] x) => (float[N] y)"
ROW = "(float[1, N] x) => (float[1, M] y)"
RNG = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return np.float32(RNG.normal(size=shape) * scale)


@pytest.fixture
def run(tmp_path, backend):
    def simulated(signature, body, x, weights=None, opset=17, **flags):
        arrays = {name: np.asarray(value, "f4") for name, value in (weights or {}).items()}
        graph = simulate(onnx_file(tmp_path, signature, body, opset, **arrays), **flags)
        return graph.run({"x": np.asarray(x, graph.inputs["x"].dtype)})["y"].ravel().tolist()

    return simulated


@pytest.mark.answers("internal.DeviceRound")
@pytest.mark.parametrize("repeats", [1, 5000])
def test_rounding_and_overflow_by_chip(run, repeats):
    x = [2049, 2051, 1 + 2**-11, 2**-25, 3 * 2**-25, 65519, 65520, -np.inf, np.nan] * repeats
    rounded = [2048, 2052, 1, 0, 2**-23, 65504]
    assert run(VECTOR, "y = Abs(x)", x, soc=OLD) == [*rounded, 65504, 65504, 0] * repeats
    ieee = run(VECTOR, "y = Abs(x)", x, soc=NEW)
    np.testing.assert_array_equal(ieee, [*rounded, np.inf, np.inf, np.nan] * repeats)


@pytest.mark.parametrize(
    ("soc", "saturates"),
    [
        ("Ascend910B", True),
        ("Ascend910B1", False),
        ("Ascend310B4", True),
        ("Ascend910_9391", False),
    ],
)
def test_the_names_of_chips(run, soc, saturates):
    assert run(VECTOR, "y = Mul(x, x)", [300], soc=soc) == [65504 if saturates else np.inf]


def test_a_bias_is_added_before_the_one_rounding(run):
    body, weights = "p = MatMul(x, w)  s = Add(p, b)  y = Relu(s)", {"w": [[256]], "b": [-60000]}
    assert run(ROW, body, [[300]], weights, soc=NEW) == [16800]
    shared = "p = MatMul(x, w)  s = Add(p, b)  y = Min(s, p)"
    assert run(ROW, shared, [[300]], weights, soc=NEW) == [np.inf]


def test_a_product_writes_float32_for_an_output_or_a_float32_reader(run):
    weights = {"w": [[257]]}
    assert run(ROW, "y = MatMul(x, w)", [[301]], weights) == [77357]
    assert run(ROW, "y = MatMul(x, w)", [[301]], weights, output_type="FP16") == [np.inf]
    body = "p = MatMul(x, w)  [n] y = Neg(p)"
    assert run(ROW, body, [[301]], weights) == [-np.inf]
    assert run(ROW, body, [[301]], weights, keep_dtype=["n"]) == [-77357]


IMAGE = "(float[1, 1, 1, N] x) => (float[1, 1, 1, N] y)"
NORM = {"g": [1], "b": [2], "m": [400], "v": [1e6]}


@pytest.mark.parametrize("bias", ["c = Conv(x, w, k)", "d = Conv(x, w)  c = Add(d, k)"])
def test_a_batch_norm_is_folded_into_its_convolution(run, bias):
    body = f"{bias}  y = BatchNormalization<epsilon = 0.0>(c, g, b, m, v)"
    weights = {"w": [[[[500]]]], "k": [1400], **NORM}
    assert run(IMAGE, body, [[[[1000]]]], weights, soc=NEW) == [1000 * 0.5 + 1 + 2]


@pytest.mark.parametrize("type", ["float", "float16"])
def test_a_batch_norm_is_folded_into_a_convolution_along_one_axis(tmp_path, backend, type):
    weights = {"w": [[[500]]], "g": [1], "b": [2], "m": [0], "v": [10_000]}
    arrays = {name: np.array(x, "f2" if "16" in type else "f4") for name, x in weights.items()}
    body = "c = Conv(x, w)  y = BatchNormalization<epsilon = 0.0>(c, g, b, m, v)"
    model = onnx_file(tmp_path, f"({type}[1, 1, N] x) => ({type}[] y)", body, **arrays)
    assert simulate(model, soc=NEW).run({"x": [[[200]]]})["y"].item() == 1002


def test_another_batch_norm_is_folded_on_the_host(run):
    body = "y = BatchNormalization<epsilon = 0.0>(x, g, b, m, v)"
    expected = np.float16(3000 * float(np.float16(1e-3)) + float(np.float16(1.6)))
    assert run(IMAGE, body, [[[[3000]]]], NORM, soc=NEW) == [expected]


def test_a_division_by_a_constant_multiplies(run):
    assert run(VECTOR, "y = Div(x, d)", [4096], {"d": 2.0**17}) == [2**-5]


LAYER_NORM = """mean = ReduceMean<axes = [-1]>(x)  d = Sub(x, mean)  {}  s = Pow({}, two)
    v = ReduceMean<axes = [-1]>(s)  e = Add(v, eps)  r = Sqrt(e)  y = Div(d, r)"""


def test_a_layer_norm_is_one_kernel_unless_a_node_is_in_the_way(run):
    weights, x = {"two": 2, "eps": 1e-5, "one": 1}, [[-1000, 1000]]
    assert run(ROW, LAYER_NORM.format("", "d"), x, weights) == [-1, 1]
    assert run(ROW, LAYER_NORM.format("p = Pow(d, one)", "p"), x, weights) == [0, 0]


def test_gelu_takes_the_tanh_form_but_on_the_950(run):
    body = "a = Div(x, root)  e = Erf(a)  s = Add(e, one)  p = Mul(x, s)  y = Mul(p, half)"
    weights, flags = {"root": 2**0.5, "one": 1, "half": 0.5}, {"precision_mode": "origin"}
    assert run(VECTOR, body, [-2.5], weights, soc=NEW, **flags) == pytest.approx(
        [-0.01508427], 1e-4
    )
    exact = run(VECTOR, body, [-2.5], weights, soc="Ascend950PR_9599", **flags)
    assert exact == pytest.approx([-0.01552416], 1e-4)


@pytest.mark.parametrize(("exponent", "expected"), [(2, np.inf), (3, 27e6)])
def test_a_square_is_gray_and_another_power_is_black(run, exponent, expected):
    body, weights = "p = MatMul(x, w)  y = Pow(p, e)", {"w": [[1]], "e": exponent}
    result = run(ROW, body, [[300]], weights, soc=NEW, precision_mode="mixed_float16")
    assert result == pytest.approx([expected], 1e-6)


def test_hf32_keeps_twelve_digits_of_a_convolutions_inputs(run):
    x, flags = [[[[4097, 4099, 2049, 1e30]]]], {"precision_mode": "origin", "soc": "Ascend310B4"}
    body, weights = "y = Conv(x, w)", {"w": [[[[1]]]]}
    assert run(IMAGE, body, x, weights, **flags) == pytest.approx([4096, 4100, 2049, 1e30], 2e-4)
    assert run(IMAGE, body, x, weights, **flags)[:3] == [4096, 4100, 2049]
    assert run(IMAGE, body, x, weights, **flags, allow_hf32=False)[:2] == [4097, 4099]
    assert run(ROW, "y = MatMul(x, w)", [[4097]], {"w": [[1]]}, **flags) == [4097]
    assert run(ROW, "y = MatMul(x, w)", [[4097]], {"w": [[1]]}, **flags, allow_hf32=True) == [4096]


@pytest.mark.parametrize(
    ("body", "soc"),
    [
        ("y = Conv(x, w)", OLD),
        ("y = MatMul(x, w)", "Ascend310"),
        ("y = MaxPool<kernel_shape = [1, 1]>(x)", "Ascend310B1"),
    ],
)
def test_what_a_chip_cannot_build_is_refused(run, body, soc):
    with pytest.raises(gelite.UnsupportedError, match=f"cannot build .*{soc} has no float32"):
        run(IMAGE, body, [[[[1]]]], {"w": [[[[1]]]]}, soc=soc, precision_mode="origin")


def test_a_kept_node_is_lowered_if_the_chip_lacks_its_kernel(run):
    body = "[pool] y = MaxPool<kernel_shape = [1, 1]>(x)"
    assert run(IMAGE, body, [[[[2049]]]], soc="Ascend310B1", keep_dtype=["pool"]) == [2048]
    assert run(IMAGE, body, [[[[2049]]]], soc=NEW, keep_dtype=["pool"]) == [2049]


def test_a_float16_model_saturates_or_is_widened(run):
    signature, body = "(float16[N] x) => (float16[N] y)", "s = Mul(x, x)  y = Sqrt(s)"
    assert run(signature, body, [300], soc=NEW) == [np.inf]
    assert run(signature, body, [300], soc=OLD) == [255.875]
    assert run(signature, body, [300], soc=OLD, precision_mode="force_fp32") == [300]


def test_subgraphs_round_too(run):
    body = """trips = Constant<value = int64 {3}>()
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w) {
            d = Identity(c)  w = Add(v, one) }>"""
    assert run(VECTOR, body, [2046], {"one": 1}) == [2048]


def test_a_scan_rounds_the_nodes_of_its_body(run):
    body = """total, y = Scan(start, x) <num_scan_inputs = 1,
        body = b (float sum, float item) => (float next, float out) {
            next = Add(sum, item)  out = Neg(next) }>"""
    assert run(VECTOR, body, [1, 1, 1], {"start": 2046}) == [-2047, -2048, -2048]


def test_the_nodes_of_a_function_round_one_by_one(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17, "my": 1]>
    g (float[1] x) => (float[1] y) { y = my.Size(x) }
    <domain: "my", opset_import: ["": 17]> Size (a) => (b) { s = Mul(a, a)  b = Sqrt(s) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert simulate(tmp_path / "m.onnx").run({"x": [300]})["y"] == np.inf


def test_the_interface_follows_the_flags(tmp_path):
    model = onnx_file(
        tmp_path,
        "(float[2] x, float[2] z) => (float[2] y, float[2] u)",
        "[a] y = Add(x, z)  u = Neg(x)",
    )
    graph = simulate(model, input_fp16_nodes="x", output_type="a:0:FP16")
    dtypes = {name: x.dtype.name for name, x in {**graph.inputs, **graph.outputs}.items()}
    assert dtypes == {"x": "float16", "z": "float32", "y": "float16", "u": "float32"}
    for flags in (
        {"input_fp16_nodes": "w"},
        {"output_type": "b:0:FP16"},
        {"output_type": "FP7"},
        {"chip": 1},
    ):
        with pytest.raises(gelite.Error):
            simulate(model, **flags)


def test_aipp_is_a_part_of_the_graph(run, tmp_path):
    text = (
        "aipp_op { aipp_mode: static input_format: YUV400_U8 mean_chn_0: 100 var_reci_chn_0: 0.5 }"
    )
    (tmp_path / "aipp.cfg").write_text(text)
    signature = "(float[1, 1, 1, 2] x) => (float[1, 1, 1, 2] y)"
    assert run(signature, "y = Neg(x)", [[[[0], [255]]]], aipp=tmp_path / "aipp.cfg") == [50, -77.5]


def test_variables_are_read_and_written_in_order(backend):
    builder = gelite.GraphBuilder()
    total = builder.variable("total", [2047.0], "float32")
    before = ops.Neg(total)
    builder.assign(total, ops.Add(total, 1.0))
    graph = simulate(builder.build(before, ops.Neg(total)))
    assert [[x.item() for x in graph.run().values()] for _ in range(2)] == [
        [-2047, -2048],
        [-2048, -2048],
    ]


@pytest.mark.parametrize("example", ["bert/model.air", "resnet/model.onnx"])
def test_a_simulated_graph_is_saved_pickled_and_fetched_like_any_other(example, tmp_path):
    path = ROOT / "examples" / example
    graph, feeds = simulate(path, soc=OLD), dict(np.load(path.with_name("inputs.npz")))
    gelite.save(graph, tmp_path / "m.air")
    with gelite.use_backend("reference"):
        (expected,) = list(graph.run(feeds).values())[:1]
        for other in (gelite.load(tmp_path / "m.air"), pickle.loads(pickle.dumps(graph))):
            np.testing.assert_array_equal(next(iter(other.run(feeds).values())), expected)
    exact = next(iter(np.load(path.with_name("expected.npz")).values()))
    assert 1e-5 < np.linalg.norm(expected - exact) / np.linalg.norm(exact) < 5e-3


# No fusion of atc's applies here, and gelite's own passes join most of it.
NETWORK = """
    c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)  gate = Sigmoid(c1)  a1 = Mul(c1, gate)
    c2 = Conv<pads = [1, 1, 1, 1]>(a1, w2)  r2 = Add(c2, a1)  a2 = Relu(r2)
    c3 = Conv<group = 48, strides = [2, 2]>(a2, w3)  a3 = HardSwish(c3)
    q = Reshape(a3, rows)  t = Transpose<perm = [0, 2, 1]>(q)  k = Mul(t, scale)
    scores = MatMul(q, k)  masked = Add(scores, mask)  weights = Softmax(masked)
    mixed = MatMul(weights, q)  size = Softplus(mixed)  y = Log(size)
"""
WEIGHTS = {
    "w1": normal(48, 3, 3, 3, scale=0.2), "b1": normal(48), "w2": normal(48, 48, 3, 3, scale=0.05),
    "w3": normal(48, 1, 2, 2, scale=0.5), "rows": np.array([1, 48, 36]), "mask": normal(48, 48),
    "scale": np.array(0.1, "f4"),
}  # fmt: skip
CUBES = {"c1", "c2", "c3", "scores", "mixed"}
ALL = set(re.findall(r"(\w+) = [A-Z]", NETWORK))
FOLLOWERS = ALL - {"y"}


def node_by_node(path, x, lowered, narrow, unrounded=()):
    """ONNX Runtime on one node at a time. `lowered` and `unrounded` name nodes by their outputs."""
    model, values = onnx.load(path), {"x": x, **WEIGHTS}
    for node in model.graph.node:
        (name,) = node.output
        feeds = {each: values[each] for each in node.input}
        if name in lowered:
            feeds = {k: narrow(v, k) if v.dtype == np.float32 else v for k, v in feeds.items()}
        inputs = [
            onnx.helper.make_tensor_value_info(
                k, onnx.helper.np_dtype_to_tensor_dtype(v.dtype), v.shape
            )
            for k, v in feeds.items()
        ]
        graph = onnx.helper.make_graph(
            [node], "g", inputs, [onnx.helper.make_empty_tensor_value_info(name)]
        )
        single = onnx.helper.make_model(graph, ir_version=8, opset_imports=model.opset_import)
        (y,) = onnxruntime.InferenceSession(single.SerializeToString()).run(None, feeds)
        values[name] = narrow(y, name) if name in lowered and name not in unrounded else y
    return values


def through(dtype):
    return lambda x, name: x.astype(dtype).astype(np.float32)


def as_hf32(x, name):
    bits = x.view(np.uint32)
    return x if name == "b1" else ((bits + 0x7FF + (bits >> 12 & 1)) & 0xFFFFF000).view(np.float32)


@pytest.mark.parametrize(
    ("mode", "soc", "lowered", "narrow", "unrounded"),
    [
        ("force_fp16", OLD, ALL, through("f2"), ()),
        ("force_fp16", NEW, ALL, through("f2"), ()),
        ("mixed_float16", NEW, FOLLOWERS, through("f2"), ()),
        ("mixed_bfloat16", NEW, FOLLOWERS, through(ml_dtypes.bfloat16), ()),
        ("allow_fp32_to_fp16", OLD, CUBES, through("f2"), {"scores", "mixed"}),
        ("cube_fp16in_fp32out", OLD, CUBES, through("f2"), CUBES),
        ("origin", NEW, {"c1", "c2", "c3"}, as_hf32, CUBES),
        ("allow_fp32_to_bf16", NEW, {"c1", "c2", "c3"}, as_hf32, CUBES),
    ],
)
def test_each_mode_against_another_runtime(
    tmp_path, backend, mode, soc, lowered, narrow, unrounded
):
    """Sums in another order tip a few roundings, so most elements agree, and not all."""
    signature = "(float[1, 3, 12, 12] x) => (float[1, 48, 36] y)"
    path, x = (
        onnx_file(tmp_path, signature, NETWORK, **WEIGHTS),
        np.float32(np.random.default_rng(1).normal(size=(1, 3, 12, 12))),
    )
    expected, exact = (
        node_by_node(path, x, lowered, narrow, unrounded),
        node_by_node(path, x, (), None),
    )
    graph, steps = simulate(path, soc=soc, precision_mode=mode), []
    results = graph.run({"x": x}, ["a1", "a2", "a3", "mixed"], observer=steps.append)
    for name, y in results.items():
        effect = np.abs(expected[name] - exact[name]).mean()
        assert np.abs(y - expected[name]).mean() < 0.25 * effect, name
        assert np.median(np.abs(y - expected[name])) < 0.1 * effect, name
    if backend == "cpu" and lowered in (ALL, FOLLOWERS):
        assert {"Winograd", "Attention"} <= {x.operator for x in steps}
        assert [x.operator for x in steps].count("DeviceRound") == 1  # that of the input


def test_a_node_whose_definition_holds_a_branch(tmp_path):
    case = next(x for x in node_cases() if x.name.startswith("test_linear_attention_gated"))
    onnx.save(case.model, tmp_path / "m.onnx")
    (inputs, (expected, *_)), *_ = case.data_sets
    with gelite.use_backend("reference"):
        graph = simulate(tmp_path / "m.onnx")
        y, *_ = graph.run(dict(zip(graph.inputs, inputs, strict=True))).values()
    assert 1e-5 < np.linalg.norm(y - expected) / np.linalg.norm(expected) < 1e-2
