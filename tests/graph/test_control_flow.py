"""If, Case, While, For and PartitionedCall, in files as GE writes them."""

import signal

import numpy as np
import pytest

import gelite
from gelite.formats.models import read_model
from gelite.graph.summary import summarise
from tests.graph.support import (
    argument,
    calls_made,
    const,
    data,
    holding,
    load,
    net_output,
    op,
    returning,
)

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=["cpu", "reference"])
def backend(request):
    with gelite.use_backend(request.param):
        yield


def unary(kind, position=1):
    return [argument("v", position), op("y", kind, "v:0"), returning("y:0")]


def outputs(graph, **feeds):
    return [array.tolist() for array in graph.run(feeds).values()]


def choice(folder, kind, selector, **subgraphs):
    node = holding(op("pick", kind, "s:0", "x:0"), *subgraphs)
    return load(folder, selector, data("x", (2,)), node, net_output("pick:0"), subgraphs=subgraphs)


def doubling(folder, limit=100, kind="While"):
    """Doubles x, and joins each value to a list, while the count is below the limit."""
    cond = [argument("i", 0), const("n", limit, "int32"), op("go", "Less", "i:0", "n:0")]
    body = [
        *(argument(name, at) for at, name in enumerate(["i", "x", "all", "two"])),
        const("one", 1, "int32"),
        op("next", "Add", "i:0", "one:0"),
        op("twice", "Mul", "x:0", "two:0"),
        op("joined", "ConcatD", "all:0", "twice:0", concat_dim=0, N=2),
        returning("next:0", "twice:0", "joined:0", "two:0"),
    ]
    return load(
        folder,
        data("start", (), "int32"),
        data("x", (1,)),
        const("two", 2),
        holding(op("loop", kind, "start:0", "x:0", "x:0", "two:0"), "cond", "body"),
        net_output("loop:1", "loop:2"),
        subgraphs={"body": body, "cond": [*cond, net_output("go:0")]},
    )


@pytest.mark.parametrize(
    ("cond", "taken"),
    [(True, True), (False, False), (0.0, False), (-2, True), ([False], True), ([], False)],
)
def test_a_scalar_is_true_unless_zero_and_a_tensor_unless_empty(tmp_path, cond, taken):
    cond = np.array(cond)
    graph = choice(
        tmp_path, "If", data("s", cond.shape, cond.dtype), a=unary("Neg"), b=unary("Abs")
    )
    assert outputs(graph, s=cond, x=[1, -2]) == [[-1, 2] if taken else [1, 2]]


def test_case_takes_its_last_branch_when_out_of_range(tmp_path):
    branches = {kind: unary(kind) for kind in ("Neg", "Identity", "Square")}
    graph = choice(tmp_path, "Case", data("s", (), "int32"), **branches)
    results = [outputs(graph, s=index, x=[3, 0])[0][0] for index in (0, 1, 2, 3, -1)]
    assert results == [-3, 3, 9, 9, 9]


def test_branches_may_differ_in_shape_and_one_may_not_suit_the_input(tmp_path):
    joined = [argument("v", 1), op("y", "ConcatD", "v:0", "v:0", concat_dim=0), returning("y:0")]
    unsuited = [argument("v", 1), op("y", "Squeeze", "v:0", axis=(0,)), returning("y:0")]
    graph = choice(tmp_path, "Case", data("s", (), "int32"), a=unary("Neg"), b=joined, c=unsuited)
    assert graph.outputs["output0"].shape == (-1,)
    assert [outputs(graph, s=s, x=[1, 2])[0] for s in (0, 1)] == [[-1, -2], [1, 2, 1, 2]]
    with pytest.raises(gelite.Error, match=r"node 'pick': Case: node 'y': Squeeze"):
        graph.run({"s": 2, "x": [1, 2]})


@pytest.mark.parametrize("kind", ["While", "StatelessWhile"])
def test_a_loop_tests_first_and_its_shapes_may_grow(tmp_path, kind):
    graph = doubling(tmp_path, 3, kind)
    assert [spec.shape for spec in graph.outputs.values()] == [(1,), (-1,)]
    assert outputs(graph, start=0, x=[1]) == [[8], [1, 2, 4, 8]]
    assert outputs(graph, start=3, x=[1]) == [[1], [1]]


@pytest.mark.parametrize("marked", [True, False], ids=["by parent index", "by index"])
@pytest.mark.parametrize(("bounds", "total"), [((1, 8, 3), 12), ((5, 0, -2), 9), ((2, 2, 1), 0)])
def test_for_counts(tmp_path, marked, bounds, total):
    sources = [argument("sum", 3), argument("i", 0)]
    if not marked:
        sources = [op("sum", "Data", index=1), op("i", "Data", index=0)]
    graph = load(
        tmp_path,
        *(const(name, x, "int32") for name, x in zip("abcd", (*bounds, 0), strict=True)),
        holding(op("loop", "For", "a:0", "b:0", "c:0", "d:0"), "body"),
        net_output("loop:0"),
        subgraphs={"body": [*sources, op("y", "Add", "sum:0", "i:0"), returning("y:0")]},
    )
    assert outputs(graph) == [total]


@pytest.mark.parametrize("style", ["NetOutput", "_Retval"])
def test_outputs_go_where_their_index_says(tmp_path, style):
    ends = [returning("neg:0", "v:0", positions=(1, 0))]
    if style == "_Retval":
        ends = [op("r", style, "neg:0", retval_index=1), op("q", style, "v:0", retval_index=0)]
    graph = load(
        tmp_path,
        data("x", (1,)),
        holding(op("call", "PartitionedCall", "x:0"), "f"),
        net_output("call:0", "call:1"),
        subgraphs={"f": [argument("v", 0), op("neg", "Neg", "v:0"), *ends]},
    )
    x = np.float32([3])
    same, negated = graph.run({"x": x}).values()
    assert (same.tolist(), negated.tolist(), np.shares_memory(same, x)) == ([3], [-3], False)


def calling(name):
    return [argument("v", 0), holding(op("y", "PartitionedCall", "v:0"), name), returning("y:0")]


def call_of(folder, **subgraphs):
    node = holding(op("call", "StatefulPartitionedCall", "x:0"), "f")
    return load(folder, data("x", (-1,)), node, net_output("call:0"), subgraphs=subgraphs)


def test_nested_subgraphs_are_saved_with_their_constants(tmp_path):
    inner = [argument("v", 0), const("c", 5), op("y", "Add", "v:0", "c:0"), returning("y:0")]
    gelite.save(call_of(tmp_path, g=inner, f=calling("g")), tmp_path / "saved.air")
    assert outputs(gelite.load(tmp_path / "saved.air"), x=[1, 2]) == [[6, 7]]


def test_random_nodes_in_a_subgraph_go_on_from_run_to_run(tmp_path):
    draw = op("y", "RandomUniform", "shape:0", dtype=np.dtype("float32"), seed=7)
    body = [argument("v", 0), op("shape", "Shape", "v:0"), draw, returning("y:0")]
    graph, twin = call_of(tmp_path, f=body), call_of(tmp_path, f=body)
    first, second, longer = (outputs(graph, x=[0] * size)[0] for size in (2, 2, 3))
    assert len({first[0], second[0], longer[0]}) == 3
    assert outputs(twin, x=[0, 0]) == [first]


@pytest.mark.parametrize(
    ("subgraphs", "message"),
    [
        ({}, "node 'call': the model has no subgraph 'f'"),
        ({"f": calling("g"), "g": calling("f")}, "a subgraph calls itself"),
        ({"f" * n: calling("f" * (n + 1)) for n in range(1, 99)}, "may nest 32 deep"),
        ({"f": unary("Neg", 1)}, "'v' stands for input 1, but the node has 1 inputs"),
        ({"f": [argument("v", 0), returning("v:0", positions=[1])]}, "each once, got \\[1\\]"),
        ({"f": [data("v", (), type="Variable"), returning("v:0")]}, "in the main graph only"),
        (
            {"f": calling("g"), "g": unary("Mystery", 0)},
            "node 'y': in subgraph 'g': gelite has no operator Mystery",
        ),
    ],
)
def test_refusals(tmp_path, subgraphs, message):
    with pytest.raises(gelite.Error, match=message):
        call_of(tmp_path, **subgraphs)


def test_a_loop_must_keep_its_dtypes(tmp_path):
    body = [argument("v", 0), op("y", "Cast", "v:0", dst_type=3), returning("y:0")]
    loop = holding(op("loop", "While", "x:0"), "cond", "body")
    subgraphs = {"cond": unary("Neg", 0), "body": body}
    graph = load(tmp_path, data("x", ()), loop, net_output("loop:0"), subgraphs=subgraphs)
    with pytest.raises(gelite.Error, match="value 0 must stay float32, but the body returns int32"):
        graph.run({"x": 1})


def nested_loops(folder, depth):
    """Each starts from a constant and makes it longer, so its body is inferred twice."""

    def loop(level):
        return [const("c", [1]), holding(op("loop", "While", "c:0"), "cond", f"body{level}")]

    joined = [argument("v", 0), op("y", "ConcatD", "v:0", "loop:0", concat_dim=0), returning("y:0")]
    bodies = {f"body{level}": [*loop(level + 1), *joined] for level in range(depth - 1)}
    bodies[f"body{depth - 1}"] = [const("loop", [1]), *joined]
    subgraphs = {**bodies, "cond": unary("Neg", 0)}
    return load(folder, *loop(0), net_output("loop:0"), subgraphs=subgraphs)


def shift_register(folder, length):
    """An unknown size takes `length` iterations to reach the last value."""
    body = [argument(f"v{i}", i) for i in range(length)]
    body.append(op("y", "ConcatD", "v0:0", "v0:0", concat_dim=0))
    body.append(returning("y:0", *(f"v{i}:0" for i in range(length - 1))))
    loop = holding(op("loop", "While", *["x:0"] * length), "cond", "body")
    subgraphs = {"cond": unary("Neg", 0), "body": body}
    end = net_output(f"loop:{length - 1}")
    return load(folder, data("x", (1,)), loop, end, subgraphs=subgraphs)


@pytest.mark.parametrize(("make", "size"), [(nested_loops, 4), (shift_register, 40)])
def test_the_work_of_inferring_loops_grows_more_slowly_than_the_square(tmp_path, make, size):
    def infer(graph):
        assert not graph.outputs["output0"].known

    few, many = (calls_made(infer, make(tmp_path, n)) for n in (size, 4 * size))
    assert many < 10 * few


def test_an_endless_loop_can_be_inspected_and_interrupted(tmp_path):
    loop = holding(op("loop", "While", "one:0"), "cond", "body")
    subgraphs = {"cond": unary("Abs", 0), "body": unary("Neg", 0)}
    graph = load(tmp_path, const("one", 1), loop, net_output("loop:0"), subgraphs=subgraphs)
    assert not summarise(read_model(tmp_path / "model.air")).problems
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            graph.run()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
