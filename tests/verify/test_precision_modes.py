"""`audit` as atc would compile a model: its modes, lists, files and chips."""

import json

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.verify import audit
from tests.support import run_command
from tests.verify.onnx_models import onnx_file

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((4, 16), np.float32), RNG.standard_normal((16, 16), np.float32)
VECTORS = "(float[4, 16] x) => (float[4, 16] y)"
NORM = """
    ["/fc/Gemm"] h = Gemm <alpha = 100.0> (x, w, b)
    ["/norm/Mul"] squares = Mul (h, h)
    ["/norm/ReduceMean"] mean = ReduceMean <axes = [1]> (squares)
    ["/norm/Sqrt"] root = Sqrt (mean)
    ["/norm/Div"] normed = Div (h, root)
    y = Tanh (normed)
"""
CHAIN = """
    [before] a = Relu (x)
    [product] b = MatMul (a, w)
    [follower] c = Abs (b)
    [black] d = Log (c)
    [after] y = Neg (d)
"""


@pytest.fixture(autouse=True)
def without_compiling():
    with gelite.use_backend("reference"):
        yield


@pytest.fixture
def norm(tmp_path):
    return onnx_file(tmp_path, VECTORS, NORM, w=W, b=X)


def precisions(model, **options):
    return [
        node.precision.removeprefix("float") for node in audit(model, {"x": X}, **options).nodes
    ]


def test_an_overflow_is_named_by_its_onnx_node(norm):
    found = audit(norm, {"x": X})
    assert (found.mode, found.passed, found.out_of_range) == ("force_fp16", False, ["/norm/Mul"])
    assert [(node.node, node.type) for node in found.nodes][::5] == [
        ("/fc/Gemm", "Gemm"),
        ("Tanh_0", "Tanh"),
    ]
    assert found.nodes[1].remarks[0].startswith("squares reaches")


def test_the_file_that_is_written_makes_the_audit_pass(norm, tmp_path):
    np.savez(tmp_path / "x.npz", x=X)
    command = ["audit", norm, "-i", tmp_path / "x.npz", "--backend", "reference", "--json"]
    command += ["--precision-mode", "force_fp16", "--soc", "Ascend310P3"]
    first = run_command(*command, "--write-keep-dtype", tmp_path / "keep.cfg")
    assert first.returncode == 1
    assert (tmp_path / "keep.cfg").read_text() == "/norm/Mul\n/norm/ReduceMean\n/norm/Sqrt\n"
    second = run_command(*command, "--keep-dtype", tmp_path / "keep.cfg")
    assert second.returncode == 0
    assert json.loads(second.stdout)["error"] == json.loads(first.stdout)["error_with_keep"]


def test_keep_dtype_takes_ge_types_and_tells_of_lines_that_match_nothing(norm, tmp_path):
    text = "OpType::Mul\r\n\r\nOpType::ReduceMean\r\n/norm/Sqrt\r\nOpType::RealDiv\r\n# no comment"
    (tmp_path / "keep.cfg").write_text(text, "utf-8-sig")
    found = audit(norm, {"x": X}, keep_dtype=tmp_path / "keep.cfg")
    assert found.passed
    assert found.kept == ("/norm/Mul", "/norm/ReduceMean", "/norm/Sqrt", "/norm/Div")
    assert "# no comment" in found.notes[0]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("fp16", ["16"] * 5),
        ("allow_fp32_to_fp16", ["32", "16 in", "32", "32", "32"]),
        ("must_keep_origin_dtype", ["32"] * 5),
        ("force_fp32", ["32", "16 in", "32", "32", "32"]),
        ("allow_mix_precision", ["32", "16", "16", "32", "32"]),
        ("mixed_bfloat16", ["32", "bfloat16", "bfloat16", "32", "32"]),
    ],
)
def test_each_mode_lowers_its_own_nodes(tmp_path, mode, expected):
    assert precisions(onnx_file(tmp_path, VECTORS, CHAIN, w=W), precision_mode=mode) == expected


def test_cube_inputs_alone_are_rounded_in_a_ge_graph():
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.MatMul(builder.input("x", X.shape, "float32"), W))
    found = audit(graph, {"x": X}, precision_mode="cube_fp16in_fp32out")
    exact, rounded = (X.astype(t).astype(float) @ W.astype(t) for t in (np.float32, np.float16))
    distance = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
    assert found.error == pytest.approx(distance, rel=1e-3)
    assert audit(graph, {"x": X}, precision_mode="origin").error == 0


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"black-list": {"to-remove": ["Log"]}}, ["32", "16", "16", "16", "16"]),
        ({"black-list": {"to-add": ["BatchMatMulV2"]}}, ["32"] * 5),
        ({"white-list": {"to-add": ["Relu", "Neg"]}}, ["16", "16", "16", "32", "16"]),
    ],
)
def test_a_mixlist_changes_the_lists(tmp_path, changes, expected):
    (tmp_path / "mix.json").write_text(json.dumps(changes))
    options = {"precision_mode": "mixed_float16", "modify_mixlist": tmp_path / "mix.json"}
    assert precisions(onnx_file(tmp_path, VECTORS, CHAIN, w=W), **options) == expected


def test_a_mask_survives_by_weight_clipping_or_saturation(tmp_path):
    body = """
        [low] lowest = Neg (highest)
        [mask] masked = Mul (hidden, lowest)
        scores = Add (x, masked)
        y = Softmax (scores)
    """
    signature = "(float[4, 16] x, float[16] hidden) => (float[4, 16] y)"
    model = onnx_file(tmp_path, signature, body, highest=np.array(3e38, np.float32))
    feeds = {"x": X, "hidden": np.float32(np.arange(16) > 9)}
    clipped = audit(model, feeds)
    assert (clipped.passed, clipped.out_of_range, clipped.nodes[1].status) == (True, [], "clipped")
    assert audit(model, feeds, weight_clip=False).error == np.inf  # 0 times inf
    assert audit(model, feeds, weight_clip=False, soc="Ascend910A").passed


def test_an_overflow_gives_inf_or_the_largest_value_by_chip(tmp_path):
    body = "a = Mul (x, big)\n y = Mul (a, big)"
    model = onnx_file(tmp_path, VECTORS, body, big=np.array(1e3, np.float32))
    assert audit(model, {"x": X}, soc="Ascend910B3").error == np.inf
    exact = X.astype(float) * 1e6
    distance = np.linalg.norm(exact.clip(-65504, 65504) - exact) / np.linalg.norm(exact)
    assert audit(model, {"x": X}, soc="Ascend310").error == pytest.approx(distance, rel=1e-4)


def test_a_kept_convolution_is_as_exact_as_its_chip_allows(tmp_path):
    signature = "(float[1, 4, 4, 4] x) => (float[1, 4, 4, 4] y)"
    model = onnx_file(tmp_path, signature, "[c] y = Conv (x, w)", w=W[0].reshape(4, 4, 1, 1))
    plain, hf32, half = (
        audit(model, {"x": X.reshape(1, 4, 4, 4)}, keep=["c"], soc=soc).error
        for soc in (None, "Ascend910B1", "Ascend310P3")
    )
    assert plain == 0
    assert 5e-5 < hf32 < 2e-4 < half < 6e-4


@pytest.mark.parametrize(
    ("options", "mixlist", "message"),
    [
        ({"precision_mode": "fast"}, None, "must be one of force_fp16"),
        ({"precision_mode": "cube_hif8"}, None, "in hifloat8"),
        ({"soc": "Kirin"}, None, "soc must be"),
        ({"precision_mode": "mixed_bfloat16", "soc": "Ascend310P3"}, None, "has no bfloat16"),
        ({"precision_mode": "fp16"}, "{}", "for the mixed modes"),
        ({}, '{"blacklist": {}}', "got 'blacklist'"),
        ({}, '{"black-list": {}, "black-list": {}}', "given twice"),
        ({}, '{"black-list": {"to-add": ["A"]}, "white-list": {"to-add": ["A"]}}', "A is added to"),
        ({}, '{"black-list": {"to-remove": ["A"]}, "white-list": {"to-remove": ["A"]}}', "both"),
        ({}, '{"black-list": {"to-add": ["A"], "to-remove": ["A"]}}', "added to and removed"),
        ({}, '{"gray-list": {"to-remove": ["A"]}}', "add it to another"),
        ({"keep_dtype": ["OpType::add"]}, None, "names no GE type"),
        ({"keep_dtype": ["OpType::Add  # sums"]}, None, "names no GE type"),
    ],
)
def test_bad_options_are_refused(norm, tmp_path, options, mixlist, message):
    if mixlist:
        (tmp_path / "mix.json").write_text(mixlist)
        options = options | {"modify_mixlist": tmp_path / "mix.json"}
    with pytest.raises(gelite.Error, match=message):
        audit(norm, {"x": X}, **options)


def test_a_type_of_a_mixlist_that_matches_nothing_is_told(norm, tmp_path):
    (tmp_path / "mix.json").write_text('{"black-list": {"to-add": ["Mul", "Div"]}}')
    options = {"precision_mode": "mixed_float16", "modify_mixlist": tmp_path / "mix.json"}
    assert audit(norm, {"x": X}, **options).notes[0].endswith("match no node: 'Div'.")
