"""`inputs=` and `outputs=`: a model is cut before anything in it is refused."""

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.support import ROOT, run_command
from tests.verify.onnx_models import onnx_file


def values(graph, feeds):
    return {name: array.tolist() for name, array in graph.run(feeds).items()}


def test_an_onnx_model_is_cut_by_tensors_or_by_nodes(tmp_path):
    body = "a = Unheard(x)  [split] b, c = Split(a)  d = Add(b, z)  e = Mul(d, c)  y = Unheard(e)"
    path = onnx_file(tmp_path, "(float[4] x, float[2] z) => (float[] y)", body)
    graph = gelite.load(path, inputs=["a"], outputs="e; split:1;Add_1")
    assert list(graph.inputs) == ["a", "z"]
    expected = {"e": [33, 88], "split:1": [3, 4], "Add_1": [11, 22]}
    assert values(graph, {"a": [1, 2, 3, 4], "z": [10, 20]}) == expected
    one_of_two = gelite.load(path, inputs="a;split:1", outputs="e")
    assert values(one_of_two, {"a": [1, 2, 3, 4], "split:1": [0, 1], "z": [1, 1]}) == {"e": [0, 3]}
    with pytest.raises(gelite.Error, match="no tensor or node 'split:2'"):
        gelite.load(path, outputs="split:2")


def test_no_value_is_folded_past_a_cut(tmp_path):
    path = onnx_file(
        tmp_path,
        "(float[2, 3] x) => (int64[] y)",
        "s = Shape(x)  y = Gather(s, k)",
        k=np.array([1]),
    )
    assert values(gelite.load(path, inputs="s"), {"s": [7, 9]}) == {"y": [9]}


def test_a_ge_graph_is_cut_and_saved(tmp_path):
    builder = gelite.GraphBuilder()
    x, z = (builder.input(name, (2,), "float32") for name in "xz")
    gelite.save(builder.build(ops.Exp(ops.Add(ops.Neg(x), z))), tmp_path / "m.air")
    graph = gelite.load(tmp_path / "m.air", inputs=["Neg:0"], outputs=["Add"])
    gelite.save(graph, tmp_path / "cut.air")
    for each in (graph, gelite.load(tmp_path / "cut.air")):
        assert list(each.inputs) == ["Neg:0", "z"]
        assert values(each, {"Neg:0": [1, 2], "z": [10, 20]}) == {"Add": [11, 22]}
    assert list(gelite.load(tmp_path / "m.air", inputs="Add").outputs) == ["output0"]


def test_the_two_halves_of_an_export_give_the_whole(tmp_path):
    folder, middle = ROOT / "examples/mlp", tmp_path / "middle.npz"
    run = ["run", folder / "model.air", "--backend", "reference", "--input"]
    run_command(*run, folder / "inputs.npz", "--out-nodes", "Relu:0", "--output", middle)
    done = run_command(*run, middle, "--in-nodes", "Relu:0", "--expect", folder / "expected.npz")
    assert done.returncode == 0, done.stderr
