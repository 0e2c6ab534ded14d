"""Each rewrite of `adapt` gives ONNX Runtime the original's answers."""

from collections import Counter

import numpy as np
import onnx
import pytest

import gelite
from gelite.core.dtypes import float32
from gelite.verify.samples import Draw
from tests.atc.support import adapted, assert_atc_takes, assert_mended, types_in
from tests.atc.test_findings import DIFFERENT, REFUSED, findings
from tests.formats.onnx.forms import FORMS
from tests.formats.onnx.programs import PROGRAMS, SMALL, X
from tests.formats.onnx.support import Case, Const, assert_alike, ints, parsed, peer_session
from tools.onnx_cases import node_cases

RNG = np.random.default_rng(0)
WITHOUT_CURE = {"RoiAlign", "Unique"}


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_an_operator(name, tmp_path):
    """With open sizes a cure may fail, and then the node stays as it is."""
    outcomes = Counter()
    for seed in range(12):
        case = FORMS[name](Draw(seed, float32))
        expected = peer_session(case.model()).run(None, case.feeds)
        # ONNX Runtime refuses a Resize whose sizes have an open length.
        for knowledge in ("sizes", "ranks")[: 1 + (name != "resize" or "x3" not in case.feeds)]:
            done, new = adapted(case.model(knowledge), tmp_path, case.feeds)
            assert_alike(peer_session(new).run(None, case.feeds), expected, case.tolerance)
            for finding in done.unmended:
                assert finding.type in WITHOUT_CURE or "must know" in finding.remedy
            if done.passed:
                assert_atc_takes(new)
            outcomes[done.passed] += 1
    assert outcomes[True] >= outcomes[False]


@pytest.mark.parametrize("opset", [None, 11])
def test_a_node_case_of_each_operator_and_form(opset, tmp_path):
    """Those without a plugin or with a finding, and those that an opset has changed."""
    seen = set()
    for case in node_cases():
        node, (inputs, expected) = case.model.graph.node[0], case.data_sets[0]
        form = node.op_type, tuple(x.name for x in node.attribute), len(node.input)
        plain = all(getattr(x, "dtype", None) in ("float32", "int32", "int64") for x in inputs)
        if node.op_type not in CASE_TYPES or "_expanded" in case.name or form in seen or not plain:
            continue
        seen.add(form)
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        feeds = {x.name: np.asarray(y) for x, y in zip(model.graph.input, inputs, strict=True)}
        for name in [x for x in list(feeds)[1:] if feeds[x].size <= 8]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
        done, new = adapted(model, tmp_path, feeds, opset=opset)
        assert done.passed, (case.name, done.unmended)
        assert_atc_takes(new)
        assert_alike(peer_session(new).run(None, feeds), list(map(np.asarray, expected)), case.rtol)
    assert {form[0] for form in seen} == CASE_TYPES


CASE_TYPES = set(
    """AffineGrid Attention AveragePool CenterCropPad CumProd DFT Expm1 GatherND Gelu Gemm
    GroupNormalization Hardmax LayerNormalization Log1p MaxPool Mish Mod OneHot Pad RMSNormalization
    RNN ReduceL2 ReduceMean Resize RotaryEmbedding STFT Shape Softmax SpaceToDepth Split Swish
    TensorScatter""".split()  # noqa: SIM905
)


def test_a_finding_has_a_cure_just_if_it_says_so(tmp_path):
    cured = 0
    for word, case, _ in (*DIFFERENT, *REFUSED):
        model = case.model()
        (finding,) = findings(model)
        try:
            done, _ = adapted(model, tmp_path, case.feeds)
        except gelite.Error:  # its tensors do not fit together, as only its attributes matter
            continue
        assert done.passed == finding.adapt, word
        cured += done.passed
    assert cured >= 35


@pytest.mark.parametrize("size", [(5, 7), (9, 4), (1, 3)])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "ceil"])
@pytest.mark.parametrize(
    "rule", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_nearest_cells_at_any_size(tmp_path, size, rounding, rule):
    attrs = {"nearest_mode": rounding, "coordinate_transformation_mode": rule}
    scales = Const(np.float32([1, 1, 1.5, 0.75]))
    model = Case("Resize", 13, [normal(1, 2, 8, 8), None, scales], attrs).model("ranks")
    _, new = assert_mended(model, tmp_path, {"x0": normal(1, 2, 8, 8)}, {"x0": normal(2, 1, *size)})
    assert ("Resize" in types_in(new)) == (
        (rule, rounding) == ("align_corners", "round_prefer_ceil")
    )


@pytest.mark.parametrize(("group", "offset_group", "masked"), [(1, 1, False), (2, 2, True)])
def test_a_deformable_convolution(tmp_path, group, offset_group, masked):
    inputs = [normal(2, 4, 6, 7), Const(normal(6, 4 // group, 3, 2))]
    inputs += [2 * normal(2, 12 * offset_group, 3, 6), Const(normal(6))]
    inputs += [normal(2, 6 * offset_group, 3, 6)] * masked
    attrs = {"strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    case = Case("DeformConv", 19, inputs, attrs | {"group": group, "offset_group": offset_group})
    assert_mended(case.model(), tmp_path, case.feeds)


def with_count(name, count):
    """A program whose input `n` is a constant, and the rest of its first feeds."""
    model, (feeds, *_) = PROGRAMS[name]
    fixed = onnx.ModelProto.FromString(model.SerializeToString())
    given = {"n": np.int64(count), "c": np.True_}
    fixed.graph.initializer.extend(
        onnx.numpy_helper.from_array(given[x], x) for x in given if x in feeds
    )
    for at in reversed([at for at, x in enumerate(fixed.graph.input) if x.name in given]):
        del fixed.graph.input[at]
    return fixed, {"x": feeds["x"]}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", [x for x in PROGRAMS if x.startswith("a loop")])
def test_a_loop_of_known_length_is_unrolled(tmp_path, name, count):
    model, feeds = with_count(name, count)
    assert_mended(model, tmp_path, feeds)


@pytest.mark.parametrize("name", [x for x in PROGRAMS if not x.startswith("a loop")])
def test_programs_with_fixed_shapes(tmp_path, name):
    model, (feeds, *_) = PROGRAMS[name]
    done, new = adapted(model, tmp_path, feeds, shapes={x: np.shape(y) for x, y in feeds.items()})
    assert_alike(peer_session(new).run(None, feeds), peer_session(model).run(None, feeds))
    assert done.passed, done.unmended


WHILE = """g (float[3,4] x) => (float[3,4] y) {{
    yes = Less(zero, one)
    k, y = Loop("", yes, one, x) <body = b (int64 i, bool c, int64 n, float[3,4] v)
        => (bool on, int64 m, float[3,4] w) {{
        m = Add(n, n)
        w = Mul(v, half)
        {}
    }}>
}}"""


def test_a_loop_that_counts_for_itself(tmp_path):
    model = parsed(WHILE.format("on = Less(m, many)"), many=np.int64(20), **SMALL)
    _, new = assert_mended(model, tmp_path, {"x": X})
    assert [node.op_type for node in new.graph.node] == ["Mul"] * 5


def test_a_loop_that_follows_its_data_stays(tmp_path):
    model = parsed(
        WHILE.format("top = ReduceMax<keepdims = 0>(w)  on = Greater(top, half)"), **SMALL
    )
    done, new = adapted(model, tmp_path, {"x": X})
    assert [(x.type, "iterations" in x.remedy) for x in done.unmended] == [("Loop", True)]
    assert_alike(
        peer_session(new).run(None, {"x": 9 * X}), peer_session(model).run(None, {"x": 9 * X})
    )


def test_top_indices_are_cast_and_stay_so(tmp_path):
    text = """g (float[3,4] x) => (int64[3,2] y, int64[3,2] i) {
        v, i = TopK(x, two)  y = Add(i, one)
    }"""
    _, new = assert_mended(parsed(text, two=np.int64([2]), **SMALL), tmp_path, {"x": X})
    readers = {x: node.op_type for node in new.graph.node for x in node.input}
    assert readers[new.graph.node[0].output[1]] == "Cast"


@pytest.mark.parametrize(("boxes", "limit"), [(30, 30), (800, None)])
def test_suppression_gets_five_inputs_and_drops_unused_rows(tmp_path, boxes, limit):
    corners = np.cumsum(np.abs(normal(1, boxes, 4)), axis=2)
    inputs = [corners, normal(1, 2, boxes) - 1e6, ints(2**63 - 1), Const(np.float32([0.5]))]
    case = Case("NonMaxSuppression", 11, inputs)
    done, new = adapted(case.model(), tmp_path, case.feeds)
    assert_alike(*(peer_session(x).run(None, case.feeds) for x in (new, case.model())))
    assert len(new.graph.node[0].input) == 5 and new.graph.node[-1].op_type == "Compress"
    assert ["700" in x.reason for x in done.unmended] == ([] if limit else [True])


def test_a_fixed_size_is_followed_beside_an_open_batch(tmp_path):
    text = """g (float[N,12] x) => (float[?,7,2] y) {
        s = Shape<end = 1>(x)
        shape = Concat<axis = 0>(s, rest)
        r = Reshape(x, shape)
        y = DFT<onesided = 1>(r)
    }"""
    model = parsed(text, rest=np.int64([12, 1]))
    assert_mended(model, tmp_path, {"x": normal(2, 12)}, {"x": normal(5, 12)})
