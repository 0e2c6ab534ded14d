"""`inspect --atc`: each rule speaks of a node that differs, and is silent on its harmless twin."""

import numpy as np
import onnx.parser
import pytest

from gelite.atc.onnx.findings import atc_findings
from gelite.formats.weight_files import WeightFiles
from tests.formats.onnx.programs import PROGRAMS, SMALL
from tests.formats.onnx.support import Case, Const, ints, parsed, saved
from tests.support import ROOT, run_command

IMAGE, MATRIX = np.ones((1, 4, 4, 4), np.float32), np.ones((4, 4), np.float32)
WHOLE = np.ones(4, np.int64)
AS_PYTORCH = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
WINDOW = {"kernel_shape": [2, 2]}


def findings(model, every_import=False):
    used = {"", *(node.domain for node in model.graph.node)}
    for at in reversed(range(len(model.opset_import))):
        if not (every_import or model.opset_import[at].domain in used):
            del model.opset_import[at]
    return atc_findings(model, WeightFiles(ROOT, False))


def resize(*scales, opset=13, **attrs):
    return Case("Resize", opset, [IMAGE, None, Const(np.float32(scales))], attrs)


def on_image(kind, opset=13, outputs=1, **attrs):
    return Case(kind, opset, [IMAGE], attrs, outputs)


def upsample(factor, mode):
    return Case("Upsample", 9, [IMAGE, Const(np.float32([1, 1, factor, 1]))], {"mode": mode})


def lstm(**attrs):
    weights = Const(np.ones((1, 16, 4), np.float32))
    return Case("LSTM", 14, [IMAGE[0], weights, weights], {"hidden_size": 4, **attrs})


def one_hot(*indices):
    return Case("OneHot", 11, [ints(*indices), ints(3), Const(np.float32([0, 1]))])


def changed(case, **attrs):
    return case._replace(attrs=case.attrs | attrs), case


# A word of the reason, the node, and its twin.
DIFFERENT = [
    ("cell 0 copies cell 1, and not 0", resize(1, 1, 0.5, 0.5), resize(1, 1, 2, 2)),
    (
        "ratio of the sizes",
        resize(1, 1, 1.7, 1, **AS_PYTORCH),
        resize(1, 1, 1.5, 0.5, **AS_PYTORCH),
    ),
    ("not axis 1", resize(1, 2, 2, 2), resize(1, 1, 2, 1)),
    ("cubic_coeff_a", *changed(resize(1, 1, 2, 2, mode="cubic"), cubic_coeff_a=-0.5)),
    (
        "exclude_outside",
        *(resize(1, 1, 2, 2, mode=x, exclude_outside=1) for x in ("cubic", "linear")),
    ),
    ("antialias", *(resize(1, 1, x, x, opset=18, mode="linear", antialias=1) for x in (0.5, 2))),
    ("axes", resize(2, 2, opset=18, axes=[2, 3]), resize(1, 1, 2, 2, opset=18, axes=[0, 1, 2, 3])),
    ("half_pixel", upsample(2, "linear"), upsample(1, "linear")),
    ("copies", upsample(1.5, "nearest"), upsample(2, "nearest")),
    ("fmod", Case("Mod", 13, [WHOLE, ints(3)]), Case("Mod", 13, [WHOLE, ints(3)], {"fmod": 1})),
    ("fmod", Case("Mod", 13, [WHOLE, WHOLE]), Case("Mod", 13, [np.uint8(WHOLE)] * 2)),
    ("alpha", *(Case("Gemm", 13, [MATRIX] * n, {"alpha": 2.0}) for n in (2, 3))),
    ("start", on_image("Shape", 15, start=1), on_image("Shape", 15, start=0, end=9)),
    ("dilations", *(on_image("MaxPool", **WINDOW, dilations=[x, 1]) for x in (2, 1))),
    (
        "ceil_mode",
        *(
            Case(
                "MaxPool",
                12,
                [np.ones((1, 1, n), np.float32)],
                {"kernel_shape": [256], "strides": [2], "ceil_mode": 1},
            )
            for n in (257, 258)
        ),
    ),
    (
        "SAME_LOWER",
        *(on_image("MaxPool", kernel_shape=[x, x], auto_pad="SAME_LOWER") for x in (2, 3)),
    ),
    (
        "auto_pad",
        *(on_image("MaxPool", kernel_shape=[x, x], auto_pad="SAME_UPPER") for x in (16, 15)),
    ),
    (
        "3-D",
        *changed(
            Case("AveragePool", 11, [IMAGE[None]], {"kernel_shape": [1, 3, 3]}),
            auto_pad="SAME_UPPER",
        ),
    ),
    ("alone", on_image("LogSoftmax", 11), Case("LogSoftmax", 11, [MATRIX])),
    ("alone", on_image("Hardmax", 11, axis=2), on_image("Hardmax", 13, axis=2)),
    ("activations", lstm(activations=["Relu"] * 3), lstm(activations=["Sigmoid", "Tanh", "Tanh"])),
    ("clip", lstm(clip=1.0), lstm()),
    ("layout", lstm(layout=1), lstm(layout=0)),
    ("input_forget", lstm(input_forget=1), lstm(input_forget=0)),
    ("linear_before_reset", *changed(lstm()._replace(type="GRU"), linear_before_reset=1)),
    ("mode=max", *changed(Case("RoiAlign", 16, [IMAGE, MATRIX, WHOLE]), mode="max")),
    ("modulo", one_hot(0, 3), one_hot(-3, 2)),
    ("size=4", on_image("LRN", size=4), on_image("LRN", size=5)),
    ("float32", Case("Clip", 10, [np.float16(MATRIX)]), on_image("Clip", 10, min=0.0)),
    ("value_int", Case("Constant", 13, [], {"value_int": 1}), Case("Relu", 13, [MATRIX])),
    ("axis", on_image("Unique", axis=0), on_image("Unique")),
    ("int32", Case("TopK", 11, [MATRIX, ints(1)], {}, 2), Case("ArgMax", 11, [MATRIX])),
]
REFUSED = [
    ("Indices", on_image("MaxPool", outputs=2, **WINDOW), on_image("MaxPool", **WINDOW)),
    ("storage_order", *changed(on_image("MaxPool", **WINDOW), storage_order=1)),
    ("select_last_index", *changed(on_image("ArgMin"), select_last_index=1)),
    ("batch_dims", *changed(Case("GatherND", 13, [MATRIX, WHOLE[:, None]]), batch_dims=1)),
    (
        "mul",
        *(
            Case("ScatterND", 16, [WHOLE, WHOLE[:, None], WHOLE], {"reduction": x})
            for x in ("mul", "add")
        ),
    ),
    ("usual", on_image("Selu", alpha=2.0), on_image("Selu", alpha=1.67326319)),
    ("bound", on_image("Clip"), Case("Clip", 13, [IMAGE, None, np.float32(1)])),
    ("unequal", *(on_image("Split", 18, n, axis=1, num_outputs=n) for n in (3, 2))),
    (
        "3-D",
        *changed(Case("Conv", 11, [IMAGE[None]] * 2, {"strides": [1] * 3}), auto_pad="SAME_UPPER"),
    ),
    ("kernel_shape", *changed(Case("Conv", 11, [IMAGE] * 2), strides=[1, 1])[::-1]),
    ("wrap", *(Case("Pad", 18, [MATRIX, ints(1, 0, 0, 0)], {"mode": x}) for x in ("wrap", "edge"))),
    (
        "images",
        *(
            Case("GridSample", 16, x)
            for x in ([IMAGE[None], IMAGE[None, ..., :3]], [IMAGE, IMAGE[..., :2]])
        ),
    ),
    ("blocksize", on_image("DepthToSpace", blocksize=1), on_image("DepthToSpace", blocksize=2)),
    ("opset 19", on_image("Relu", 19), on_image("Relu", 18)),
    ("no plugin is published for Gelu", on_image("Gelu", 20), on_image("Erf")),
    ("domain", on_image("com.microsoft::Gelu"), on_image("AscendQuant")),
]


@pytest.mark.parametrize(
    ("kind", "word", "case", "twin"),
    [*(("differs", *x) for x in DIFFERENT), *(("refused", *x) for x in REFUSED)],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_rule(kind, word, case, twin):
    (finding,) = findings(case.model())
    assert (finding.kind, finding.node) == (kind, f"{finding.type}_0")
    assert word in finding.reason
    assert findings(twin.model()) == []


@pytest.mark.parametrize("knowledge", ["ranks", "nothing"])
def test_resizing_with_open_sizes(knowledge):
    to_size = Case("Resize", 13, [IMAGE, None, None, np.int64([1, 4, 9, 9])])
    for case in (
        resize(1, 1, 2, 2),
        resize(1, 1, 2, 2, **AS_PYTORCH),
        to_size._replace(attrs=AS_PYTORCH),
    ):
        assert findings(case.model(knowledge)) == []
    for case in (resize(1, 1, 0.5, 0.5), to_size):
        assert [x.kind for x in findings(case.model(knowledge))] == ["differs"]


def test_a_remainder_of_sizes_is_harmless():
    text = "g (float[N] x) => (int64 y) { s = Shape(x)  n = Gather(s, zero)  y = Mod(n, one) }"
    assert findings(parsed(text, **SMALL)) == []


def test_subgraphs_and_functions():
    text = """g (int64[2] x, bool c) => (int64[2] y) {
        y = If(c) <
            else_branch = b () => (int64[2] q) { q = Mod(x, x) },
            then_branch = a () => (int64[2] p) { p = Neg(x) }>
    }"""
    assert [x.node for x in findings(parsed(text))] == ["Mod_2"]
    assert [x.type for x in findings(PROGRAMS["a loop whose value grows"][0])] == ["Loop"]
    assert all("Inline" in x.remedy for x in findings(PROGRAMS["functions with attributes"][0]))


def test_the_command(tmp_path):
    done = run_command("inspect", saved(resize(1, 1, 0.5, 0.5).model(), tmp_path), "--atc")
    text = " ".join(done.stdout.split())
    assert done.returncode == 0
    assert "Resize node 'Resize_0'" in text and "asymmetric" in text and "published sources" in text
    done = run_command("inspect", ROOT / "examples/mlp/model.air", "--atc")
    assert done.returncode == 2 and "ONNX" in done.stderr


def reasons(body, opsets='"": 17', signature="(float[4] x) => (float[] y)", more=""):
    text = (
        f"<ir_version: 8, opset_import: [{opsets}]> g {signature} <int64[1] k = {{2}}> {{ {body} }}"
    )
    found = findings(onnx.parser.parse_model(text + more), every_import=True)
    return " ".join(f"{x.node} {x.kind}: {x.reason}" for x in found)


@pytest.mark.parametrize(
    ("type", "with_plugin", "without"),
    [
        ("LayerNormalization", 17, 11),
        ("RoiExtractor", 16, 17),
        ("HardSwish", 14, 13),
        ("ReduceL2", 17, 18),
        ("AscendQuant", 22, 23),
    ],
)
def test_a_plugin_goes_by_type_and_opset(type, with_plugin, without):
    assert not reasons(f"y = {type}(x, x)", f'"": {with_plugin}')
    assert "E19010" in reasons(f"y = {type}(x, x)", f'"": {without}')


def test_everything_is_reported_in_one_round():
    function = '<domain: "my", opset_import: ["": 20]> F (a) => (b) { [act] b = Gelu(a) }'
    found = reasons("[x] s = Shape<start = 1>(x)  y = my.F(x)", '"": 20, "my": 1', more=function)
    for part in ("E16005", "E13009", "opset 20", "drops start", "own functions", "F/act refused"):
        assert part in found


def test_top_indices_may_not_meet_int64():
    body = "v, i = TopK(x, k)  j = {}  y = Add(j, {})"
    assert "meet int64" in reasons(body.format("Unsqueeze(i, k)", "k"))
    assert not reasons(body.format("Cast<to = 7>(i)", "k"))
    assert not reasons(body.format("Identity(i)", "i"))


def test_suppression_needs_five_inputs():
    assert "five inputs" in reasons("y = NonMaxSuppression(x, x, k, x)")
    assert "five inputs" not in reasons("y = NonMaxSuppression(x, x, k, x, x)")


def test_a_condition_must_be_a_scalar():
    branch = "g () => (float[] {0}) {{ {0} = Neg(x) }}".format
    body = f"y = If(c) <then_branch = {branch('p')}, else_branch = {branch('q')}>"
    assert "no scalar" in reasons(body, signature="(float[4] x, bool[1] c) => (float[] y)")
    assert not reasons(body, signature="(float[4] x, bool c) => (float[] y)")
