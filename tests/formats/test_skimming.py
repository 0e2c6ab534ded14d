"""Large weights are read from where they lie in an ONNX file."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import gelite

RNG = np.random.default_rng(0)
WEIGHTS = {
    "floats": RNG.standard_normal((100, 101), np.float32),
    "small": np.float32([1, 2]),
    "bytes": RNG.integers(-128, 128, 40_001, np.int8),
    "integers": RNG.integers(0, 2**40, 5000),
}


def content():
    nodes = [helper.make_node("Identity", [name], [f"{name}_out"]) for name in WEIGHTS]
    outputs = [
        helper.make_tensor_value_info(x.output[0], TensorProto.UNDEFINED, None) for x in nodes
    ]
    stored = [numpy_helper.from_array(x, name) for name, x in WEIGHTS.items()]
    stored[0].doc_string = "a field after the data"
    graph = helper.make_graph(nodes, "weights", [], outputs, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def test_the_graph_keeps_its_weights_when_the_file_changes(tmp_path):
    (tmp_path / "blob").write_bytes(content())
    (link := tmp_path / "elsewhere" / "model.onnx").parent.mkdir()
    link.symlink_to(tmp_path / "blob")
    graph = gelite.load(link)
    (tmp_path / "blob").write_bytes(b"")
    for actual, wanted in zip(graph.run().values(), WEIGHTS.values(), strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("length", [9, 300, 40_000, 90_000, -30])
def test_a_file_that_is_cut_short_is_refused(tmp_path, length):
    (tmp_path / "model.onnx").write_bytes(content()[:length])
    with pytest.raises(gelite.FormatError, match="cut short"):
        gelite.load(tmp_path / "model.onnx")
