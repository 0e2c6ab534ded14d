"""Control flow, sequences and functions against ONNX Runtime."""

import numpy as np
import pytest

import gelite
from gelite.formats.onnx import importer
from gelite.graph.frontend import budget
from tests.formats.onnx.programs import PROGRAMS, SMALL, X
from tests.formats.onnx.support import assert_alike, own_results, parsed, peer_session, saved


@pytest.mark.answers(*(f"internal.OnnxSequence{x}" for x in ("At", "Edit", "Join", "Split")))
@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_as_loaded_and_as_saved(name, backend, tmp_path):
    model, runs = PROGRAMS[name]
    graph, peer = gelite.load(saved(model, tmp_path)), peer_session(model)
    gelite.save(graph, tmp_path / "model.air")
    for each in (graph, gelite.load(tmp_path / "model.air")):
        for feeds in runs:
            with gelite.use_backend(backend):
                results = each.run(feeds)
            assert list(results) == [x.name for x in model.graph.output]
            assert_alike(list(results.values()), peer.run(None, feeds))


def test_a_branch_is_refused_only_if_it_runs_on_shapes_that_it_cannot_take():
    text = """g (float[3,4] x, bool c) => (float[] y) {
        y = If(c) <
            then_branch = a () => (float[] p) { [thin] p = Squeeze(x, first) },
            else_branch = b () => (float[] q) { q = Neg(x) }>
    }"""
    model = parsed(text, **SMALL)
    np.testing.assert_array_equal(own_results(model, {"x": X, "c": np.False_})[0], -X)
    with pytest.raises(gelite.Error, match=r"thin.*axes of size 1"):
        own_results(model, {"x": X, "c": np.True_})


def test_a_scan_output_must_keep_its_shape():
    text = """g (int64 n) => (int64[] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool on, int64[] r) {
            on = Identity(c)
            r = Range(zero, i, one)
        }>
    }"""
    with pytest.raises(gelite.Error, match="must keep its shape"):
        own_results(parsed(text, **SMALL), {"n": np.int64(2)})


def test_sequences_that_grow_from_one_stay_apart_and_are_packed_once():
    text = """g (float[3,4] x, int64 at) => (float[] y, float[] z, float[] p, float[] q) {
        negated = Neg(x)
        stem = SequenceConstruct(x)
        left = SequenceInsert(stem, negated)
        right = SequenceInsert(stem, x)
        y = ConcatFromSequence<axis = 0>(stem)
        z = ConcatFromSequence<axis = 0>(right)
        p = SequenceAt(left, at)
        q = SequenceAt(left, at)
    }"""
    model, feeds = parsed(text), {"x": X, "at": np.array(1)}
    assert_alike(own_results(model, feeds), peer_session(model).run(None, feeds))
    assert sum(x.type == "OnnxSequenceEdit" for x in importer.import_model(model).nodes) == 2


def test_functions_that_double_at_each_level_are_refused(monkeypatch):
    monkeypatch.setattr(budget, "_SPARE_NODES", 0)
    monkeypatch.setattr(budget, "_MOST_GROWTH", 2)
    head = '<domain: "custom", opset_import: ["": 17, "custom": 1]>'
    text = "g (float[2] x) => (float[2] y) { y = custom.F30(x) }"
    text += f"{head} F0 (a) => (c) {{ c = Neg(a) }}"
    for level in range(30):
        calls = f"b = custom.F{level}(a) c = custom.F{level}(b)"
        text += f"{head} F{level + 1} (a) => (c) {{ {calls} }}"
    with pytest.raises(gelite.UnsupportedError, match="its 62 nodes expand to more than 124"):
        importer.import_model(parsed(text))
