"""Every lowering, against answers that were recorded from TensorFlow."""

from collections import defaultdict

import numpy as np
import pytest

import gelite
from gelite.core.system.families import import_all
from gelite.formats.tensorflow.lowering import LOWERINGS
from gelite.formats.tensorflow.schema import GraphDef
from tests.support import RECORDED

CASES = defaultdict(dict)
for _key, _array in np.load(RECORDED / "tensorflow_graphs.npz").items():
    CASES[_key.partition("/")[0]][_key.partition("/")[2]] = _array


def graph_def(name):
    return GraphDef.FromString(CASES[name]["graph"].tobytes())


def check(name, proto, tmp_path, backends=("reference", "cpu"), *, saved=False):
    feeds, expected = ({k: x for k, x in CASES[name].items() if k[0] == side} for side in "xy")
    (path := tmp_path / "model.pb").write_bytes(proto.SerializeToString())
    for backend in backends:
        graph = gelite.load(path, inputs=list(feeds), outputs=list(expected))
        if saved:
            gelite.save(graph, tmp_path / "model.air")
            graph = gelite.load(tmp_path / "model.air")
        with gelite.use_backend(backend):
            results = graph.run(feeds)
        for key, wanted in expected.items():
            if wanted.dtype.kind in "fc":
                np.testing.assert_allclose(results[key], wanted, 2e-5, 2e-5, strict=True)
            else:
                np.testing.assert_array_equal(results[key], wanted, strict=True)


@pytest.mark.answers("internal.ListRead", "internal.ListWrite")
@pytest.mark.parametrize("name", CASES)
def test_tensorflows_answer(name, tmp_path):
    check(name, graph_def(name), tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_the_same_when_saved(name, tmp_path):
    check(name, graph_def(name), tmp_path, ["reference"], saved=True)


# These need what their page says.
NEED_SIZES = ("AvgPool3D_0",)
NEED_RANKS = (
    "ReverseSequence_2",
    "ReverseSequence_3",
    "SegmentMean",
    "SparseSegmentSqrtN",
)


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_the_same_with_inputs_of_unknown_shape(name, ranked, tmp_path):
    proto = graph_def(name)
    for node in (x for x in proto.node if x.op == "Placeholder"):
        for dim in node.attr["shape"].shape.dim:
            dim.size = -1
        if not ranked:
            del node.attr["shape"]
    if name in NEED_SIZES or (name.startswith(NEED_RANKS) and not ranked):
        with pytest.raises(gelite.Error):
            check(name, proto, tmp_path, ["reference"])
    else:
        check(name, proto, tmp_path, ["reference"])


def test_every_lowering_has_a_case():
    import_all("gelite.formats.tensorflow.lowerings")
    protos = list(map(graph_def, CASES))
    nodes = [x for proto in protos for x in proto.node]
    nodes += (x for proto in protos for each in proto.library.function for x in each.node_def)
    seen = {LOWERINGS.get(node.op) for node in nodes}
    too_old_to_record = {"TopK"}
    assert {name for name, x in LOWERINGS.items() if x not in seen} == too_old_to_record
