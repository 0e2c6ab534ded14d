"""`gelite inspect`."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from gelite.cli import app
from tests.graph.support import const, data, net_output, op, write
from tests.support import shared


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
