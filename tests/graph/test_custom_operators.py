"""Operators that users add."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.declaration import registry
from tests.graph.support import const, data, floats, load, net_output, op

HEADER = """
REG_OP(Sift)
    .INPUT(x, "T")
    .OPTIONAL_INPUT(limit, "T")
    .OUTPUT(y, "T")
    .OUTPUT(kept, TensorType({DT_INT64}))
    .ATTR(factor, Float, 0.5f)
    .DATATYPE(T, TensorType({DT_FLOAT, DT_FLOAT16}))
    .OP_END_FACTORY_REG(Sift)
"""


def test_a_header_and_a_function_make_a_graph_run(tmp_path, backend):
    nodes = [data("x", (-1,)), const("limit", 1), op("s", "Sift", "x:0", "limit:0", factor=3.0)]
    nodes += [op("y", "Neg", "s:0"), net_output("y:0", "s:1")]
    with pytest.raises(gelite.UnsupportedError, match="node 's': gelite has no operator Sift"):
        load(tmp_path, *nodes)
    (tmp_path / "ops.h").write_text(HEADER)

    @gelite.custom_operator(gelite.read_prototypes(tmp_path / "ops.h")["Sift"])
    def sift(x, limit, *, factor):
        (kept,) = np.nonzero(x > (0 if limit is None else limit))
        return x[kept] * factor, kept

    graph = load(tmp_path, *nodes)
    assert [x.tolist() for x in graph.run({"x": [0, 2, 5]}).values()] == [[-6, -15], [1, 2]]
    assert [x.tolist() for x in graph.run({"x": [9, 0, 0]}).values()] == [[-27], [0]]
    assert ops.Sift(np.float16([-1, 4])).y.tolist() == [2]
    with pytest.raises(gelite.Error, match="Sift: x must be float32 or float16, got int32"):
        ops.Sift(np.int32([1]))


def test_a_python_declaration_with_a_shape_rule(tmp_path):
    @gelite.custom_operator(
        "Repeat",
        inputs={"parts*": "float32", "count": ["int32", "int64"]},
        attrs={"gain": float, "skip": [0]},
        by_value=["count"],
        infer=lambda parts, count, **_: parts[0].with_shape([len(parts) * count.ints()[0]]),
    )
    def repeat(parts, count, *, gain, skip):
        return np.repeat(parts, count) * gain + sum(skip)

    builder = gelite.GraphBuilder()
    y = ops.Repeat([builder.input("x", (), "float32"), 5], 2, gain=2, skip=[3, 4])
    assert y.shape == (4,)
    gelite.save(builder.build(y), tmp_path / "model.air")
    assert gelite.load(tmp_path / "model.air").run({"x": 1})["output0"].tolist() == [9, 9, 17, 17]


def test_a_stateful_function_runs_every_time():
    calls = iter(range(9))
    gelite.custom_operator("Tick", stateful=True)(lambda x: x + next(calls))
    builder = gelite.GraphBuilder()
    zero = builder.constant(floats(0))
    graph = builder.build(ops.Tick(zero), ops.Tick(zero))
    assert [x.item() for _ in range(2) for x in graph.run().values()] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("function", "infer", "message"),
    [
        (lambda x: 1 / 0, None, "raised ZeroDivisionError"),
        (lambda x: x.sort(), None, "read-only"),
        (lambda x: None, None, "must return arrays, got NoneType"),
        (lambda x: (x, x), None, "must return 1 arrays, got 2"),
        (lambda x: x[:1], lambda x: x, r"must have the inferred shape \(2,\), got \(1,\)"),
        (lambda x: x, lambda x: x.shape, "infer must return a TensorSpec for each output"),
    ],
)
def test_a_faulty_function_is_reported_with_its_node(tmp_path, function, infer, message):
    gelite.custom_operator("Mine", infer=infer)(function)
    graph = load(tmp_path, data("x", (2,)), op("n", "Mine", "x:0"), net_output("n:0"))
    with pytest.raises(gelite.Error, match=f"node 'n': Mine: .*{message}"):
        graph.run({"x": [2, 1]})


def test_only_custom_operators_can_be_defined_again():
    for function, wanted in [(np.negative, -2), (np.square, 4)]:
        gelite.custom_operator("Mine")(function)
        assert ops.Mine(floats(2)) == wanted
    with pytest.raises(gelite.Error, match="Softmax is built in"):
        gelite.custom_operator("Softmax")(np.square)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"inputs": None}, "inputs must be a list of names"),
        ({"outputs": [1]}, "outputs must be a list of names"),
        ({"attrs": ["alpha"]}, "attrs must map names"),
        ({"attrs": {3: 1}}, "a name must be an identifier"),
        ({"by_value": "axes"}, r"by_value must name inputs, got \['axes'\]"),
        ({"infer": (2, 3)}, "infer must be a function"),
        ({}, "only a function can be decorated"),
    ],
)
def test_a_faulty_declaration_is_refused(declaration, message):
    with pytest.raises(gelite.Error, match=f"^Mine: {message}"):
        gelite.custom_operator("Mine", **declaration)(None)


def test_a_run_relies_only_on_what_a_rule_says_of_known_sizes():
    gelite.custom_operator("Positive", infer=lambda x: x.with_shape([-1]))(lambda x: x[x > 0])
    gelite.custom_operator("Fickle", infer=lambda x: x if x.known else x.with_shape([99]))(np.abs)
    builder = gelite.GraphBuilder()
    graph = builder.build(
        ops.Softmax(ops.Fickle(ops.Positive(builder.input("x", (2,), "float32"))))
    )
    assert graph.run({"x": [1, 1]})["output0"].tolist() == [0.5, 0.5]


def test_a_function_without_a_rule_chooses_its_dtype_and_its_count_of_outputs(tmp_path):
    gelite.custom_operator("Above")(lambda x: x > 0)
    gelite.custom_operator("Rows", outputs=["y*"])(lambda x: tuple(x))
    nodes = [data("x", (2, 2)), op("r", "Rows", "x:0"), op("a", "Above", "r:1")]
    graph = load(tmp_path, *nodes, op("n", "LogicalNot", "a:0"), net_output("r:0", "n:0"))
    results = graph.run({"x": [[1, 2], [-3, 4]]})
    assert [x.tolist() for x in results.values()] == [[1, 2], [True, False]]


def test_a_plugin_replaces_a_built_in_operator(tmp_path, backend):
    gelite.custom_operator("Relu", replace=True)(lambda x: np.minimum(x, 0))
    nodes = [data("x", (1, 2)), const("w", [[1, 0], [0, 1]]), op("p", "MatMul", "x:0", "w:0")]
    graph = load(tmp_path, *nodes, op("r", "Relu", "p:0"), net_output("r:0"))
    assert graph.outputs["output0"].shape == (1, 2)
    assert graph.run({"x": [[-1, 2]]})["output0"].tolist() == [[-1, 0]]
    assert ops.Relu(floats(-1, 2)).tolist() == [-1, 0]


@pytest.mark.parametrize("passes", [False, True])
def test_a_rule_sees_known_sizes_behind_the_arithmetic_of_shapes(tmp_path, passes):
    seen = set()
    gelite.custom_operator("Mine", infer=lambda x: seen.add(x.shape) or x)(np.negative)
    nodes = [data("x", (6,)), data("like", (2, 3)), op("s", "Shape", "like:0")]
    nodes += [op("r", "Reshape", "x:0", "s:0"), op("m", "Mine", "r:0"), net_output("m:0")]
    graph = load(tmp_path, *nodes)
    graph.run({"x": np.ones(6, "f4"), "like": np.ones((2, 3), "f4")}, passes=passes)
    assert (seen, graph.outputs["output0"].shape) == ({(2, 3)}, (2, 3))


def test_a_function_may_keep_its_input():
    kept = []
    gelite.custom_operator("Keep", infer=lambda x: x, stateful=True)(lambda x: kept.append(x) or x)
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.Keep(ops.Softmax(builder.input("x", (64, 512), "float32"))))
    graph.run({"x": np.zeros((64, 512), "f4")})
    graph.run({"x": np.eye(64, 512, dtype="f4")})
    assert (kept[0] == 1 / 512).all()


def test_a_newer_built_in_operator_gives_way_to_a_plugin():
    gelite.custom_operator("Sinc", infer=lambda x: x)(lambda x: x + 1)
    try:
        assert gelite.ops.Sinc([1.0]) == 2
    finally:
        registry.unregister("replacement.Sinc")
        vars(gelite.ops).pop("Sinc")
