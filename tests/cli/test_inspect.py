"""`gelite inspect`."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import gelite
from gelite.cli import app
from tests.graph.support import const, data, forget_custom_operators, net_output, op, write
from tests.support import shared
from tests.verify.onnx_models import onnx_file


def inspect(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture
def broken(tmp_path):
    nodes = [data("x", (-1, 3)), const("w", [1, 2, 3]), const("short", [1, 2])]
    nodes += [op('a"\\<&', "Add", "x:0", "w:0"), op("bad", "Add", "x:0", "short:0")]
    nodes += [op("f", "Foo", "x:0"), op("g", "Foo", "f:0"), op("dead", "Neg", "x:0")]
    return write(tmp_path, *nodes, net_output('a"\\<&:0', "bad:0", "g:0"))


def test_the_summary_lists_every_problem(broken):
    found = json.loads(inspect(broken, "--json"))
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": [-1, 3]}]
    assert [output["shape"] for output in found["outputs"]] == [[-1, 3], None, None]
    assert (found["nodes"], found["dead_nodes"], found["runnable"]) == (9, 1, False)
    assert (found["parameters"], found["parameter_bytes"]) == (5, 20)
    assert found["operators"]["Foo"] == 2
    assert [problem["node"] for problem in found["problems"]] == ["f", "g", "bad"]
    text = inspect(broken)
    assert "nodes 'f', 'g': gelite has no operator Foo" in text
    assert "node 'bad': Add: x1 and x2 must broadcast" in text


def test_a_departure_of_atc_is_named_by_its_onnx_node(tmp_path):
    body = """
        ["/up/Resize"] large = Resize (x, "", twice)
        ["/down/Resize"] y = Resize (large, "", half)
    """
    scales = {"twice": np.float32([1, 1, 2, 2]), "half": np.float32([1, 1, 0.5, 0.5])}
    model = onnx_file(tmp_path, "(float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y)", body, **scales)
    found = json.loads(inspect(model, "--atc", "--json"))["atc"]
    assert [(x["node"], x["kind"]) for x in found] == [("/down/Resize", "differs")]


def test_drawings(broken, tmp_path):
    inspect(broken, "--draw", tmp_path / "graph.dot")
    assert (tmp_path / "graph.dot").read_text().count("->") == 8
    if not shutil.which("dot"):
        pytest.skip("an SVG needs Graphviz")
    inspect(broken, "--draw", tmp_path / "graph.svg")
    texts = set(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    assert {'a"\\<&', "constant float32[3]", " float32[?, 3]"} <= texts


@pytest.mark.parametrize(
    ("file", "nodes", "reason"),
    [
        ("ge_text/ge_proto_00001_AfterInsertEventNodes.txt", 467, "weights were stripped"),
        ("om/vae_no_kernels.om", 46, "compiled .om model"),
        ("om/nms_model.json", 19, "compiled model in JSON form"),
    ],
)
def test_files_that_ge_wrote(file, nodes, reason):
    found = json.loads(inspect(shared(f"data/public/{file}"), "--json"))
    assert found["nodes"] == nodes
    assert reason in found["problems"][0]["reason"]


def exported(message, name, meta):
    """The node as torchair marks the one that stands for a PyTorch node."""
    desc = message.output_desc.add()
    desc.attr["_fx_tensor_name"].s = f"{name}.OUTPUT.0".encode()
    desc.attr["_meta"].s = f"Tensor(dtype=torch.{meta[0]}, shape=torch.Size({meta[1]}))".encode()
    return message


@pytest.fixture
def two_obstacles(tmp_path):
    mystery = op("m", "Mystery", "x:0", "", "x:0", gain=0.5, dims=(1, 2), **{"lambda": 3})
    nodes = [data("x", (2, 3)), exported(mystery, "odd-aten.odd.default", ("int64", [2, 3]))]
    nodes += [op("s", "SoftmaxV2", "m:0"), op("n", "Neg", "s:0", colour="red")]
    exported(nodes[-1], "soft_1-aten._softmax.default", ("float32", [2, 3]))
    return write(tmp_path, *nodes, net_output("n:0"))


def test_the_check_goes_on_behind_a_missing_operator(two_obstacles):
    found = json.loads(inspect(two_obstacles, "--json"))
    assert [(x["node"], x["pytorch_node"]) for x in found["problems"]] == [
        ("m", "odd (aten.odd)"),
        ("s", "soft_1 (aten._softmax)"),
    ]
    assert "got int64" in found["problems"][1]["reason"]
    assert found["ignored_attributes"] == {"Neg": ["colour"]}
    (mystery,) = found["missing_operators"]
    assert [port["optional"] for port in mystery["inputs"]] == [False, True, False]
    assert mystery["outputs"][0]["tensors"] == [{"dtype": "int64", "shape": [2, 3]}]
    assert mystery["attributes"] == {"gain": "0.5", "dims": "(1, 2)", "lambda": "3"}
    text = inspect(two_obstacles)
    assert "Mystery is missing" in text
    assert "from PyTorch's odd (aten.odd)" in text


def test_a_plugin_skeleton_needs_only_its_arithmetic(two_obstacles, tmp_path):
    plugin = tmp_path / "plugin.py"
    inspect(two_obstacles, "--write-plugin", plugin)
    with pytest.raises(gelite.Error, match="the file exists"):
        inspect(two_obstacles, "--write-plugin", plugin)
    body = "return x1 * gain + x3 * lambda_ + sum(dims)"
    plugin.write_text(re.sub("raise NotImplementedError.*", body, plugin.read_text()))
    try:
        gelite.load_plugin(plugin)
        results = gelite.load(two_obstacles).run({"x": np.ones((2, 3), "f4")}, ["m"])
    finally:
        forget_custom_operators()
    assert (results["m"] == 6.5).all()


def test_a_malformed_edge_beside_a_missing_operator_is_a_problem_of_its_own(tmp_path):
    path = write(tmp_path, data("x", (1,)), op("y", "Foo", "x:0"), net_output("y:0", "x:k"))
    assert "'x:k' is dangling" in inspect(path)
