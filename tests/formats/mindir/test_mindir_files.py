"""Whole MindIR files, and what is refused in them."""

import shutil

import numpy as np
import pytest

import gelite
from gelite.formats.mindir.schema import ModelProto
from gelite.verify.dumps.kernel_names import Spellings
from tests.formats.mindir.test_mindir_primitives import CASES, arrays
from tests.support import shared


@pytest.mark.parametrize("folder", ["mindir", "public/mindir"])
def test_the_shared_models(folder, backend):
    paths = sorted(shared(f"data/{folder}").glob("*/*.mindir"))
    assert len(paths) > 2
    for path in paths:
        graph, tolerance = gelite.load(path), 1e-3 if "loop" in path.parent.name else 1e-4
        given, expected = (np.load(path.with_name(f"{x}.npz")) for x in ("inputs", "expected"))
        results = graph.run({name: given[f"input_{at}"] for at, name in enumerate(graph.inputs)})
        assert len(results) == len(expected)
        for at, y in enumerate(results.values()):
            limit = tolerance * (y.dtype.kind == "f")
            np.testing.assert_allclose(y, expected[f"output_{at}"], limit, limit, strict=True)


def changed(name, change, tmp_path):
    proto = ModelProto.FromString(CASES[name]["graph"].tobytes())
    change(proto)
    (path := tmp_path / "model" / "m.mindir").parent.mkdir(exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


@pytest.mark.parametrize("location", ["data_0", "../data_0"])
def test_split_weights_stay_in_the_models_folder(location, tmp_path):
    def split(proto):
        weight = proto.graph.parameter[0]
        (tmp_path / "data_0").write_bytes(bytes(64) + weight.raw_data)
        weight.external_data.location, weight.external_data.offset = location, 64
        weight.external_data.length, weight.raw_data = len(weight.raw_data), b""

    path = changed("dense_2_10", split, tmp_path)
    if location == "data_0":
        shutil.move(tmp_path / "data_0", path.parent)
    else:
        with pytest.raises(gelite.Error, match="outside the model's folder"):
            gelite.load(path)
    graph = gelite.load(path, allow_outside_paths=location != "data_0")
    (y,) = graph.run(dict(zip(graph.inputs, arrays("dense_2_10", "x"), strict=True))).values()
    np.testing.assert_allclose(y, *arrays("dense_2_10", "y"), atol=1e-5)


def renamed(old, new):
    def change(proto):
        next(x for x in proto.primitives if x.op_type == old).op_type = new

    return change


def call_before_the_end(proto):
    """The body of a loop does more work after its call of the header."""
    header = next(x for x in proto.functions if "↵" in x.name)
    body = next(x for x in proto.functions if "↻" in x.name)
    assert header.node and body.node
    body.node.add(op_type="MakeTuple", input=[body.output[0].name], output=["more"])
    body.output[0].name = "more"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dense_2_10", renamed("MatMul", "Mystery"), "MatMul-op0': Mystery: .* plugin"),
        ("dense_2_10", renamed("BiasAdd", "ReduceSum"), "BiasAdd-op0"),
        ("lrn_2_0", renamed("LRN", "Flatten"), "but the file says"),
        ("no_turn_2_10", call_before_the_end, "calls itself in a way that is no loop"),
        (
            "dense_2_10",
            lambda x: setattr(x.graph.parameter[0], "compression_type", 1),
            "compressed",
        ),
        ("dense_2_10", lambda x: x.graph.parameter[0].dims.append(1 << 40), "takes .* bytes, got"),
        ("dense_2_10", lambda x: x.graph.parameter.add(name="ACL_om_data"), "compiled"),
        ("dense_2_10", lambda x: setattr(x, "little_endian", False), "big-endian"),
    ],
)
def test_refusals(name, change, message, tmp_path):
    with pytest.raises(gelite.Error, match=message):
        gelite.load(changed(name, change, tmp_path))


def test_a_cut_leaves_out_what_is_unsupported(tmp_path):
    path = changed("dense_2_10", renamed("BiasAdd", "Mystery"), tmp_path)
    product = next(
        x.domain
        for x in ModelProto.FromString(path.read_bytes()).graph.node
        if "MatMul" in x.domain
    )
    assert gelite.load(path, outputs=[product]).outputs[product].shape == (6, 5)


def test_a_kernel_finds_its_node_under_another_number_unless_that_is_ambiguous():
    names = Spellings(["Default/a/Conv2D-op7", "Default/Add-op1", "Default/Add-op2"])
    assert names.find("Default_a_Conv2D-op0") == "Default/a/Conv2D-op7"
    assert names.find("Default_Add-op2") == "Default/Add-op2"
    assert names.find("Default_Add-op9") is None
