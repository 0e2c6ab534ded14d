"""Graphs that cannot run say why, and name the node."""

import numpy as np
import pytest

import gelite
from tests.graph.support import const, data, load, net_output, op


def short_constant():
    node = const("y", [1, 2, 3])
    node.attr["value"].t.data = bytes(8)
    return node


def with_subgraph():
    node = op("y", "Mystery", "x:0")
    node.subgraph_name.append("then_branch")
    return node


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([op("y", "Neg", "gone:0")], "node 'y': its edge from 'gone:0' is dangling"),
        ([op("y", "Neg", "x")], "node 'y': its edge from 'x' is dangling"),
        ([op("y", "Neg", "x:0", "gone:-1")], "node 'y': its edge from 'gone' is dangling"),
        ([op("z", "Neg", "x:0")], "node 'NetOutput': its edge from 'y:0' is dangling"),
        ([op("y", "Neg", "x:1")], "node 'x': there is one output, but output 1 is read"),
        (
            [op("y", "Neg", "z:0"), op("z", "Neg", "y:0")],
            "depends on itself, in a cycle of 'y', 'z'",
        ),
        ([op("y", "Neg", "x:0"), op("y", "Abs", "x:0")], "node 'y': each node needs a name of its"),
        ([short_constant()], r"node 'y': a float32 constant of shape \(3,\) takes 12 bytes, got 8"),
        ([op("y", "Const")], "node 'y': .* weights were stripped; .*DUMP_GE_GRAPH=1"),
        ([op("y", "ConstPlaceHolder")], "node 'y': .*give its value among the weights"),
        ([op("y", "Add", "x:0", "")], "node 'y': Add: input x2 is required"),
        ([op("y", "Neg", "x:0", "x:0")], "node 'y': Neg: there are 1 inputs, got 2"),
        ([op("y", "Muls", "x:0")], "node 'y': Muls: attribute value is required"),
        ([op("y", "Muls", "x:0", value="2")], "node 'y': Muls: value must be a number"),
        ([op("y", "NoOp")], "node 'y': NoOp has no output"),
        ([op("y", "Switch", "x:0")], "node 'y': Switch is control flow in the style of Tensor"),
        ([op("y", "While", "x:0")], "node 'y': While must name its cond and body, got 0"),
        ([with_subgraph()], "node 'y': gelite cannot run the subgraphs of a 'Mystery' node"),
        ([op("y", "Abs", "x:0", _datadump_original_op_names=("a", "b"))], "dumped after fusion"),
    ],
)
def test_refused_when_loaded(tmp_path, nodes, message):
    with pytest.raises(gelite.Error, match=f"(?s)model.air: .*{message}"):
        load(tmp_path, data("x", (1,)), *nodes, net_output("y:0"))


def test_everything_is_said_at_once(tmp_path):
    nodes = [op("a", "Foo", "x:0"), op("b", "Foo", "a:0"), op("c", "Bar", "b:0"), short_constant()]
    with pytest.raises(gelite.Error) as refusal:
        load(tmp_path, data("x", (1,)), *nodes, net_output("c:0", "y:0"))
    heading, *reasons = str(refusal.value).splitlines()
    assert heading.endswith("3 things keep the graph from running:")
    assert [line.split(":")[0].strip() for line in reasons] == [
        "nodes 'a', 'b'",
        "node 'c'",
        "node 'y'",
    ]


@pytest.mark.parametrize("passes", [True, False])
def test_a_dead_node_is_in_the_way_only_if_it_is_fetched(tmp_path, passes):
    dead = [op("dead", "Foo", "x:0"), op("behind", "Neg", "dead:0")]
    graph = load(tmp_path, data("x", (1,)), *dead, net_output("x:0"))
    assert graph.run({"x": [1]}, passes=passes)["output0"].tolist() == [1]
    with pytest.raises(gelite.Error, match="node 'dead': gelite has no operator Foo"):
        graph.run({"x": [1]}, ["behind:0"], passes=passes)


def test_a_shape_that_breaks_a_rule_names_the_node(tmp_path):
    nodes = [data("x", (-1,)), const("c", [1, 2]), op("sum", "Add", "x:0", "c:0")]
    with pytest.raises(gelite.Error, match=r"node 'sum': Add: .* got \(3,\) and \(2,\)"):
        load(tmp_path, *nodes, net_output("sum:0")).run({"x": [1, 2, 3]})


def test_a_result_too_large_for_the_machine(tmp_path):
    nodes = [
        const("dims", [2**20] * 3, "int64"),
        const("one", 1),
        op("y", "Fill", "dims:0", "one:0"),
    ]
    with pytest.raises(gelite.OutOfMemoryError, match="node 'y'"):
        load(tmp_path, *nodes, net_output("y:0")).run()


def test_a_shape_that_no_tensor_can_have(tmp_path):
    nodes = [const("dims", [2**30] * 3, "int64"), const("one", 1)]
    nodes += [op("all", "Fill", "dims:0", "one:0"), op("y", "Shape", "all:0")]
    with pytest.raises(gelite.Error, match=r"node 'y': .*no tensor can have the shape"):
        load(tmp_path, *nodes, net_output("y:0")).run()


def test_missing_constants_can_be_given_as_weights(tmp_path):
    weights = {"y": np.float32([3])}
    graph = load(tmp_path, op("y", "Const"), net_output("y:0"), weights=weights)
    assert graph.run()["output0"].tolist() == [3]


POOL = {"ksize": (1, 2, 2, 1), "strides": (1, 2, 2, 1), "pads": (1, 0, 0, 1)}


@pytest.mark.parametrize(
    ("kind", "attrs", "harmless", "harmful"),
    [
        ("MaxPoolWithArgmaxV1", POOL, {"padding": "VALID"}, {"padding": "SAME"}),
        ("MaxPoolWithArgmaxV1", POOL, {"auto_pad": "NOTSET"}, {"auto_pad": "SAME_LOWER"}),
        ("MaxPoolWithArgmaxV1", POOL, {"data_format": "NCHW"}, {"data_format": "NHWC"}),
        ("AdaptiveAvgPool2d", {"output_size": (2, 2)}, {"colour": 1}, {"data_format": "NC1HWC0"}),
    ],
)
def test_an_undeclared_attribute_is_refused_if_it_would_change_the_result(
    tmp_path, kind, attrs, harmless, harmful
):
    def loaded(extra):
        node = op("n", kind, "x:0", **attrs, **extra)
        return load(tmp_path, data("x", (1, 1, 5, 5)), node, net_output("n:0"))

    assert loaded(harmless).outputs["output0"].shape == (1, 1, 2, 2)
    with pytest.raises(gelite.UnsupportedError, match=f"node 'n': {kind}: {next(iter(harmful))}="):
        loaded(harmful)
