"""A graph is compiled once for its symbolic dimensions, and again only where a guard fails."""

import itertools
import operator
from unittest import mock

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.sizes import ShapeEnv, evaluated
from gelite.graph.run.cache import ProgramCache
from tests.graph.support import const, data, load, net_output, op
from tests.support import shared


@pytest.fixture
def compilations():
    with mock.patch.object(
        ProgramCache, "_compile", autospec=True, side_effect=ProgramCache._compile
    ) as spy:
        yield spy


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_every_comparison_leaves_a_guard(name):
    compare = getattr(operator, name)
    for first, other in itertools.product([4, 5, 6], repeat=2):
        shape_env = ShapeEnv([first])
        assert compare(shape_env.inputs[0], 5) == compare(first, 5)
        assert (shape_env.replay([other]) is not None) == (compare(first, 5) == compare(other, 5))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod"])
def test_arithmetic_replays_on_either_side(name):
    apply, shape_env = getattr(operator, name), ShapeEnv([6])
    size = shape_env.inputs[0]
    results = [x for n in (1, 23) for x in (apply(size, n), apply(n, size))]
    bindings = shape_env.replay([9])
    expected = [x for n in (1, 23) for x in (apply(9, n), apply(n, 9))]
    assert [evaluated(x, bindings) for x in results] == expected


def test_a_shape_environment_replays_arithmetic_and_holds_to_its_comparisons():
    shape_env = ShapeEnv([6, 4])
    rows, columns = shape_env.inputs
    half = rows * columns // 2 + 1
    assert rows > columns
    assert evaluated(half, shape_env.replay([9, 2])) == 10
    assert shape_env.replay([2, 9]) is None


def test_a_size_that_is_needed_as_an_int_is_pinned_unless_that_was_an_attempt():
    shape_env = ShapeEnv([6])
    with shape_env.attempt():
        range(shape_env.inputs[0])
    assert shape_env.replay([7]) is not None
    assert len(range(shape_env.inputs[0])) == 6
    assert shape_env.replay([7]) is None


def test_new_lengths_of_an_encoder_share_one_program(compilations):
    folder = shared("data/graphs/bert_dynamic")
    graph, feeds = gelite.load(folder / "model.air"), dict(np.load(folder / "inputs.npz"))
    (tokens, *others) = [x for x, spec in graph.inputs.items() if not spec.known]
    batch, length = feeds[tokens].shape
    for size in range(3, 13):
        resized = {x: np.resize(feeds[x], (batch, size)) for x in (tokens, *others)}
        scalars = {x: np.int64(size) for x, y in feeds.items() if y.shape == () and y == length}
        results = graph.run(feeds | resized | scalars)
        with gelite.use_backend("reference"):
            for name, wanted in graph.run(feeds | resized | scalars).items():
                np.testing.assert_allclose(results[name], wanted, atol=1e-5)
    assert compilations.call_count == 2  # one for each backend


def test_a_size_that_changes_what_broadcasts_gets_a_program_of_its_own(compilations):
    builder = gelite.GraphBuilder()
    a, b = (builder.input(name, (-1,), "float32") for name in "ab")
    graph = builder.build(ops.Add(a, b))
    for first, second in [(3, 3), (4, 4), (1, 4), (1, 5), (5, 5)]:
        result = graph.run({"a": np.ones(first, "f4"), "b": np.ones(second, "f4")})["output0"]
        assert result.tolist() == [2] * second
    assert compilations.call_count == 2
    with pytest.raises(gelite.Error, match=r"node 'Add': .*\(2,\) and \(3,\)"):
        graph.run({"a": np.ones(2, "f4"), "b": np.ones(3, "f4")})


def test_weights_are_folded_once(tmp_path):
    folds = []
    gelite.custom_operator("Slow", infer=lambda x: x)(lambda x: folds.append(1) or x)
    nodes = [data("x", (-1, 40)), const("w", np.eye(40), "float16"), op("s", "Slow", "w:0")]
    nodes += [op("c", "Cast", "s:0", dst_type=0), const("perm", [1, 0], "int32")]
    nodes += [op("t", "Transpose", "c:0", "perm:0"), op("y", "MatMul", "x:0", "t:0")]
    graph = load(tmp_path, *nodes, net_output("y:0"))
    for rows in range(2, 14):
        assert graph.run({"x": np.ones((rows, 40), "f4")})["output0"].sum() == rows * 40
    assert len(folds) == 1
