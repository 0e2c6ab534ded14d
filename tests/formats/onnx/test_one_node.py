"""A node is translated by itself, rounds once, and is refused if it is invalid."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import gelite
from gelite import onnx_backend
from gelite.formats.onnx import lowering
from gelite.graph.graph import flow_of
from gelite.graph.model.origins import FileNodes
from gelite.ops.shapes import onnx_sequences
from tests.formats.onnx.support import parsed, peer_session, saved
from tests.support import run_command

MS = "com.microsoft."


def run(text, feeds, opset=17, **constants):
    return onnx_backend.prepare(parsed(text, opset, **constants)).run(feeds)


def test_a_log_softmax_that_is_spelled_out_keeps_its_overflow(backend):
    text = """g (float16[1, N] x) => (float16[1, N] y) {
        top = ReduceMax<axes = [1]>(x)  shifted = Sub(x, top)  weights = Exp(shifted)
        total = ReduceSum(weights, last)  logarithm = Log(total)  y = Sub(shifted, logarithm)
    }"""
    (y,) = run(text, [np.zeros((1, 70_000), "f2")], last=[1])
    assert (y == -np.inf).all()


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Gemm<alpha = 0.125, transB = 1>(x, x)", [12800]),
        ("Gemm<transB = 1>(x, x, low)", [42400]),
        (f"{MS}FusedMatMul<alpha = 0.125, transB = 1>(x, x)", [12800]),
        (f'{MS}FusedGemm<activation = "Softsign", transB = 1>(x, x)', [1]),
        ("Mean(high, high)", [60000, 0]),
        ("Sum(high, high, low)", [60000, -60000]),
        (f"{MS}SkipLayerNormalization(high, high, ones)", [1, -1]),
        (f"{MS}SkipSimplifiedLayerNormalization(high, high, ones)", [2**0.5, 0]),
        ("MeanVarianceNormalization<axes = [1]>(high)", [1, -1]),
    ],
)
def test_no_step_inside_a_float16_node_overflows(node, expected, backend):
    constants = {
        "high": np.float16([[60000, 0]]),
        "low": np.float16([[-60000]]),
        "ones": np.ones(2, "f2"),
    }
    text = f"g (float16[1, 64] x) => (float16[] y) {{ y = {node} }}"
    (y,) = run(text, [np.full((1, 64), 40, "f2")], **constants)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y.ravel(), expected, 1e-3)


@pytest.mark.parametrize("dtype", ["float", "double"])
@pytest.mark.parametrize(
    "node",
    [
        "MeanVarianceNormalization<axes = [1, 2]>(x)",
        "GroupNormalization<num_groups = 1>(x, one, zero)",
    ],
)
def test_norms_do_not_cancel_where_the_mean_dwarfs_the_spread(node, dtype, backend):
    kind = {"float": "f4", "double": "f8"}[dtype]
    x = (np.random.default_rng(0).normal(size=(1, 2, 32)) + 3000).astype(kind)
    text = f"g ({dtype}[1, 2, 32] x) => ({dtype}[] y) {{ y = {node} }}"
    (y,) = run(text, [x], 18, one=np.ones(1, kind), zero=np.zeros(1, kind))
    np.testing.assert_allclose(y, (x - x.mean(dtype="f8")) / x.std(dtype="f8"), atol=1e-3)


@pytest.mark.parametrize("size", [(1, 3, 4, 5), (2, 1, 2, 3), (1, 2, 3, 4, 5)])
@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(size, corners, backend):
    theta = np.random.default_rng(0).normal(size=(size[0], len(size) - 2, len(size) - 1))
    node = f"y = AffineGrid<align_corners = {corners}>(theta, size)"
    text = f"g (float[N, A, B] theta) => (float[] y) {{ {node} }}"
    model, feeds = parsed(text, 20, size=size), {"theta": theta.astype("f4")}
    (expected,) = peer_session(model).run(None, feeds)
    np.testing.assert_allclose(onnx_backend.prepare(model).run(feeds)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("attrs", "below_zero"),
    [
        ('"Elu", activation_alpha = 2.0', 2 * np.expm1(-1)),
        ('"Selu", activation_alpha = 2.0, activation_gamma = 1.0', 2 * np.expm1(-1)),
        ('"ThresholdedRelu", activation_alpha = 1.5', 0),
    ],
)
def test_activations_that_the_optimiser_folds_into_a_product(attrs, below_zero):
    text = f"g (float[2, 1] x) => (float[] y) {{ y = {MS}FusedGemm<activation = {attrs}>(x, w) }}"
    (y,) = run(text, [np.float32([[-1], [2]])], w=np.ones((1, 1), "f4"))
    assert y.ravel().tolist() == pytest.approx([below_zero, 2])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("t = Neg(x)  y = Relu(t)  t = Exp(x)", "writes the tensor 't', which has a value"),
        ("y = Relu(x)  x = Neg(y)", "writes the tensor 'x'"),
        (
            "y = DequantizeLinear<axis = 1, block_size = 4>(codes, scales)",
            "a scale or zero point must have shape",
        ),
        ("y = DequantizeLinear<axis = 0>(codes, x)", "a scale or zero point must have shape"),
        (f'y = {MS}QuickGelu<alpha = "fast">(x)', "attribute alpha has the wrong type"),
        (f"y = {MS}QLinearAdd(codes)", "is required"),
    ],
)
def test_invalid_models_are_refused(body, message):
    constants = {"codes": np.ones((2, 8), "i1"), "scales": np.ones((2, 4), "f4")}
    with pytest.raises(gelite.Error, match=message):
        run(f"g (float[3] x) => (float[] y) {{ {body} }}", [np.ones(3, "f4")], 21, **constants)


@pytest.mark.parametrize("bug", [AttributeError, TypeError, KeyError])
def test_a_bug_in_a_lowering_is_not_taken_for_a_fault_of_the_model(bug, monkeypatch):
    def broken(node: lowering.OnnxNode, x: object):
        raise bug

    monkeypatch.setitem(lowering.LOWERINGS, ("custom", "Broken"), broken)
    with pytest.raises(bug):
        run("g (float[1] x) => (float[1] y) { y = custom.Broken(x) }", [np.ones(1, "f4")])


def with_uint4(body):
    model = parsed(f"g (float[2] x) => (float[] y) {{ {body} }}", 21, scale=np.float32(0.5))
    model.graph.initializer.append(helper.make_tensor("codes", TensorProto.UINT4, [3], [0, 15, 9]))
    model.graph.initializer.append(helper.make_tensor("zero", TensorProto.UINT4, [], [8]))
    return onnx_backend.prepare(model).run([np.ones(2, "f4")])[0]


def test_uint4_weights_are_read_but_never_produced():
    assert with_uint4("y = DequantizeLinear(codes, scale, zero)").tolist() == [-4, 3.5, 0.5]
    with pytest.raises(gelite.UnsupportedError, match="uint4"):
        with_uint4("y = QuantizeLinear(x, scale, zero)")


def test_an_empty_tensor_at_the_start_of_an_external_file(tmp_path):
    text = "g (float[1] x) => (float[] y) { y = Concat<axis = 0>(nothing, x, tail) }"
    model = parsed(text, nothing=np.float32([]), tail=np.float32([3]))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert gelite.load(tmp_path / "m.onnx").run({"x": [1]})["y"].tolist() == [1, 3]


def test_a_body_may_list_its_initializers_among_its_inputs():
    text = """g (int64 n, float x) => (float y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float v, float step = {2})
            => (bool d, float w) {
            d = Identity(c)  w = Add(v, step)
        }>
    }"""
    assert run(text, [np.array(3), np.float32(1)])[0] == 7


def test_a_loop_of_appends_copies_each_element_a_few_times(monkeypatch):
    text = """g (float[B] x, int64 n) => (float[] y, float[] first) {
        empty = SequenceEmpty()
        rows = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[B]) old)
            => (bool d, seq(float[B]) new) {
            d = Identity(c)  f = Cast<to = 1>(i)  item = Add(x, f)  new = SequenceInsert(old, item)
        }>
        one = SequenceInsert(rows, x)  negated = Neg(x)  other = SequenceInsert(rows, negated)
        first = ConcatFromSequence<axis = 0>(one)  y = ConcatFromSequence<axis = 0>(other)
    }"""
    sizes = []
    monkeypatch.setattr(
        onnx_sequences._Store, "__init__", lambda store, *_: sizes.append(store.size)
    )
    y, first = run(text, [np.float32([0.5]), np.array(200)])
    assert y.tolist() == [*(np.arange(200) + 0.5), -0.5]
    assert first.tolist() == [*(np.arange(200) + 0.5), 0.5]
    assert 200 < sum(sizes) < 8 * 200


def test_the_plugin_that_inspect_begins_leaves_the_operator_of_the_same_name_alone(tmp_path):
    text = "g (float[2] x) => (float[2] y) { t = custom.Neg(x)  y = Neg(t) }"
    path, plugin = saved(parsed(text), tmp_path), tmp_path / "plugin.py"
    assert run_command("inspect", path, "--write-plugin", plugin).returncode == 0
    skeleton = plugin.read_text()
    plugin.write_text(skeleton[: skeleton.index("    raise")] + "    return np.float32([5, 6])\n")
    np.savez(tmp_path / "expected.npz", y=np.float32([-5, -6]))
    done = run_command(
        "run", path, "--random", "--plugin", plugin, "--expect", tmp_path / "expected.npz"
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("stored", [False, True], ids=["imported", "saved"])
def test_origins_give_each_output_by_its_position(tmp_path, stored):
    text = """g (float[2, 4] x) => (float[] y, float[] same) {
        [norm] y, "", spread = LayerNormalization(x, scale)
        [drop] same = Dropout(y)
        [norm] again = Conv(image, image)
    }"""
    graph = gelite.load(
        saved(parsed(text, scale=np.ones(4, "f4"), image=np.ones((1, 1, 1), "f4")), tmp_path)
    )
    if stored:
        gelite.save(graph, tmp_path / "model.air")
        graph = gelite.load(tmp_path / "model.air")
    nodes = FileNodes(flow_of(graph))
    assert nodes.name_of(nodes.tensor("norm", 2)) == "spread"
    assert nodes.position(nodes.tensor("norm", 2)) == 2
    assert nodes.name_of(nodes.tensor("drop", 0)) == "same"
    described = {(x.type, x.ge_types[0]) for x in nodes.nodes.values() if x.parts}
    assert described == {
        ("LayerNormalization", "LayerNorm"),
        ("Dropout", "Dropout"),
        ("Conv", "Conv2D"),
    }


def test_a_known_size_is_gathered_beside_a_symbolic_one():
    text = "g (float[N, 3] x) => (int64[2] y) { sizes = Shape(x)  y = Gather(sizes, both) }"
    assert run(text, [np.zeros((5, 3), "f4")], both=[0, 1])[0].tolist() == [5, 3]


def test_log_sum_exp_of_infinities():
    text = "g (float[2, 2] x) => (float[2, 1] y) { y = ReduceLogSumExp<axes = [1]>(x) }"
    (y,) = run(text, [np.float32([[-np.inf, -np.inf], [np.inf, 1]])])
    assert y.ravel().tolist() == [-np.inf, np.inf]
