"""Control flow, sequences and functions against ONNX Runtime."""

import numpy as np
import pytest

import gelite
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
