"""`gelite adapt`: whole models, the proof, the files and the command."""

import json
import shlex

import numpy as np
import onnx
import pytest

import gelite
from gelite import verify
from gelite.formats.onnx.definition import DEFINITIONS
from gelite.formats.onnx.definitions.activations import gelu
from gelite.formats.onnx.writing import Value
from tests.atc.support import adapted, assert_atc_takes, assert_mended, types_in
from tests.formats.onnx.support import assert_alike, parsed, peer_session, saved
from tests.formats.onnx.test_models import TINY
from tests.support import ROOT, run_command, shared

EXPORTS = """detr_dynamo diffusion_unet_dynamo23 merged_decoder qwen3_past_dynamo stft_lstm_dynamo
    t5_extended tf_masked_rnn tf_segnet yolo_nms""".split()  # noqa: SIM905
W = np.random.default_rng(0).standard_normal((40, 40), np.float32)
X = W[:3] / 9
LAYER = "g (float[N,40] x) => (float[N,40] y) { [dense] h = MatMul(x, w)  [act] y = Gelu(h) }"


@pytest.fixture
def layer(tmp_path):
    return saved(parsed(LAYER, 20, w=W), tmp_path)


@pytest.mark.parametrize("name", [*(f"adapt/{x}" for x in EXPORTS), *(f"onnx/{x}" for x in TINY)])
def test_exports_with_open_and_with_fixed_sizes(name, tmp_path):
    folder = shared(f"data/{name}")
    runs = [dict(np.load(path)) for path in sorted(folder.glob("inputs*.npz"))]
    if name != "adapt/tf_masked_rnn":  # whose loops need a length
        assert_mended(folder / "model.onnx", tmp_path, *runs, tolerance=2e-5)
    for feeds in runs:
        shapes = {name: x.shape for name, x in feeds.items()}
        assert_mended(folder / "model.onnx", tmp_path, feeds, shapes=shapes, tolerance=2e-5)


def test_names_stay_and_constants_are_folded(tmp_path):
    text = """g (float[3,40] x) => (float[3,40] y, int64[2] s) {
        t = Transpose(w)  [x] h = MatMul(x, t)  [act] a = Gelu(h)  [act] y = Neg(a)
        dead = Exp(x)  s = Shape(y)
    }"""
    _, new = adapted(parsed(text, 20, w=W), tmp_path)
    assert_atc_takes(new)
    by_name = {node.name: node for node in new.graph.node}
    assert not types_in(new) & {"Transpose", "Exp", "Shape"}
    assert list(by_name["act"].output) == ["a"] and by_name["x_1"].op_type == "MatMul"


def test_the_vendors_operators_choose_the_opset(tmp_path):
    text = """<ir_version: 9, opset_import: ["": 20, "npu": 1]>
    g (float[1,2,4,4] x) => (float[] y) <float[2] s = {1, 2}> {
        p = AdaptiveAvgPool2d<output_size = [2, 2]>(x)  m = npu.NPUMish(p)
        y = LayerNormalization(m, s)
    }"""
    done, new = adapted(onnx.parser.parse_model(text), tmp_path)
    assert done.passed and done.mending.opsets == (20, 16)
    assert_atc_takes(new)


def spoil_gelu(monkeypatch):
    def nearly(x: Value):
        return gelu(x) * 1.001

    monkeypatch.setitem(DEFINITIONS, ("", "Gelu"), nearly)


def test_a_wrong_rewrite_writes_nothing(layer, tmp_path, monkeypatch):
    verify.adapt(layer, tmp_path / "new.onnx")
    before = (tmp_path / "new.onnx").read_bytes()
    spoil_gelu(monkeypatch)
    done = verify.adapt(layer, tmp_path / "new.onnx")
    assert not (done.passed or done.files) and "'y'" in done.proof.fault
    assert (tmp_path / "new.onnx").read_bytes() == before


def test_drawn_inputs_take_both_branches_and_random_nodes_draw_alike(tmp_path, monkeypatch):
    text = """g (float[N] x, bool c) => (float[N] y) {
        n = RandomNormalLike(x)
        y = If(c) <then_branch = a () => (float[N] p) { p = Add(x, n) },
                   else_branch = b () => (float[N] q) { q = Gelu(x) }>
    }"""
    path = saved(parsed(text, 20), tmp_path)
    done, new = adapted(path, tmp_path)
    assert done.passed and not new.graph.node[0].attribute
    spoil_gelu(monkeypatch)
    assert verify.adapt(path, tmp_path / "new.onnx").proof.fault


def test_weights_stay_external(tmp_path):
    (tmp_path / "old").mkdir()
    path = tmp_path / "old/model.onnx"
    model = parsed(LAYER, 20, w=W, unused=W[0])
    onnx.save(model, path, save_as_external_data=True, location="new.onnx.data", size_threshold=0)
    with pytest.raises(gelite.Error, match="is an input"):
        verify.adapt(path, tmp_path / "old/new.onnx")
    assert sorted(x.name for x in path.parent.iterdir()) == ["model.onnx", "new.onnx.data"]
    done = verify.adapt(path, tmp_path / "new.onnx")
    assert [x.stat().st_size < W.nbytes for x in done.files] == [True, False]
    assert_alike(*(peer_session(x).run(None, {"x": X}) for x in (done.files[0], path)))


def test_an_unknown_node_is_named_and_the_rest_is_mended(tmp_path):
    text = "g (float[4] x) => (float[4] y) { a = Gelu(x)  [odd] b = custom.Odd(a)  y = Gelu(b) }"
    done = run_command("adapt", saved(parsed(text, 20), tmp_path), "--out", tmp_path / "new.onnx")
    assert done.returncode == 1 and "Not compared: all from 'odd'" in done.stdout
    assert "Odd node 'odd': no plugin" in done.stdout
    new = onnx.load(tmp_path / "new.onnx")
    assert "Gelu" not in types_in(new) and [x.name for x in new.graph.output] == ["y"]


def test_a_node_that_holds_the_opset_up_is_named_alone(tmp_path):
    text = """g (float[1,1,2,2,2] x, float[1,1,1,1,3] grid) => (float[] y) {
        [sample] a = GridSample(x, grid)  y = Relu(a)
    }"""
    done, _ = adapted(parsed(text, 20), tmp_path)
    assert done.mending.opsets == (20, 20) and {x.node for x in done.unmended} == {"sample"}


def test_the_command(tmp_path):
    name, keep = "it's $(x).onnx", tmp_path / "keep list.cfg"
    text = (
        'g (float[N,40] "in:0") => (float[N,40] y) { [dense] h = MatMul("in:0", w)  y = Gelu(h) }'
    )
    keep.write_text("dense\n")
    done = run_command(
        *("adapt", saved(parsed(text, 20, w=W), tmp_path), "--out", name, "--shape", "in:0=2,40"),
        *("--soc", "ascend310p3", "--precision-mode", "mixed_float16", "--keep-dtype", keep),
        *("--output-type", "y:FP16", "--no-weight-clip"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert shlex.split(done.stdout.splitlines()[-1]) == [
        *("atc", "--framework=5", f"--model={name}", "--output=it's $(x)"),
        *("--soc_version=Ascend310P3", "--input_format=ND", "--input_shape=in:0:2,40"),
        *("--precision_mode_v2=mixed_float16", f"--keep_dtype={keep}", "--is_weight_clip=0"),
        *("--out_nodes=Gelu_0:0", "--output_type=Gelu_0:0:FP16"),
    ]


@pytest.mark.parametrize(("soc", "shape"), [("Ascend910B3", "-1,40"), ("Ascend310B4", "3,40")])
def test_open_sizes_in_the_command(layer, tmp_path, soc, shape):
    np.savez(tmp_path / "x.npz", x=X)
    arguments = "--out", tmp_path / "new.onnx", "--input", tmp_path / "x.npz", "--json"
    document = json.loads(run_command("adapt", layer, "--soc", soc, *arguments).stdout)
    assert document["passed"] and f"--input_shape=x:{shape}" in document["command"]


def test_a_cut(layer, tmp_path):
    _, new = adapted(layer, tmp_path, outputs="h")
    assert types_in(new) == {"MatMul"}
    assert "Gelu" not in run_command("inspect", layer, "--atc", "--out-nodes", "h").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"z": [1]}}, "no input 'z'"),
        ({"shapes": {"x": [1, 2]}}, "must have shape"),
        ({"shapes": {"x": [1, 40]}, "feeds": {"x": X}}, "shape"),
        ({"opset": 19}, "from 11 to 18"),
        ({"soc": "Pentium"}, "soc must be"),
        ({"keep_dtype": ["dense"]}, "must be a file"),
        ({"out": "model.onnx"}, "is an input"),
        ({"out": "new.om"}, "another kind"),
        ({"model": ROOT / "examples/mlp/model.air"}, "only an ONNX"),
    ],
)
def test_bad_requests_write_nothing(layer, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    before = layer.read_bytes()
    with pytest.raises(gelite.Error, match=message):
        verify.adapt(**{"model": layer, "out": "new.onnx", **options})
    assert list(tmp_path.iterdir()) == [layer] and layer.read_bytes() == before
