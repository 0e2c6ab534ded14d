"""Adapts a model, and holds the file to ONNX's checker, to atc's plugins and to ONNX Runtime."""

import onnx

from gelite import verify
from gelite.atc.onnx.plugins import opsets_with_plugin
from gelite.formats.onnx.structure import all_nodes
from tests.formats.onnx.support import assert_alike, peer_session, saved


def adapted(model, folder, feeds=None, **options):
    """The adaptation, and its model. `model` is a message or a path."""
    path = saved(model, folder) if isinstance(model, onnx.ModelProto) else model
    done = verify.adapt(path, folder / "adapted.onnx", feeds, **options)
    assert not done.proof.fault
    return done, onnx.load(folder / "adapted.onnx")


def types_in(model):
    return {node.op_type for node in all_nodes(model.graph)}


def assert_atc_takes(model):
    (opset,) = model.opset_import
    assert not (opset.domain or model.functions)
    assert all(opset.version in opsets_with_plugin("", type) for type in types_in(model))
    assert len({node.name for node in model.graph.node}) == len(model.graph.node)


def assert_mended(model, folder, *runs, tolerance=1e-5, **options):
    """The first of `runs` is the proof's, and ONNX Runtime runs both models on all."""
    done, new = adapted(model, folder, runs[0], **options)
    assert done.passed, done.unmended
    assert_atc_takes(new)
    for feeds in runs:
        expected = peer_session(model).run(None, feeds)
        assert_alike(peer_session(new).run(None, feeds), expected, tolerance)
    return done, new
