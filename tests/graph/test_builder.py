"""Graphs built in Python."""

import doctest

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.data.arguments import accept_inputs
from gelite.core.declaration.schema import python_name
from gelite.eager.functions import function_of
from gelite.graph.model.binding import RUN_OPTIONS
from gelite.verify.samples import SAMPLERS, Draw
from tests.graph.support import floats
from tests.support import assert_close, run_sample, with_updates


def test_symbolic_tensors_know_their_shapes():
    builder = gelite.GraphBuilder()
    x = builder.input("x", (-1, 4), "float16")
    y, mean, _ = ops.LayerNorm(x, [1] * 4, [0] * 4, begin_norm_axis=-1, begin_params_axis=-1)
    assert (y.name, y.shape, y.dtype) == ("LayerNorm:0", (-1, 4), np.float16)
    assert (mean.name, mean.shape) == ("LayerNorm:1", (-1, 1))
    assert gelite.primitive("Softmax")(y).name == "Softmax:0"


def test_arrays_are_copied_when_they_become_constants():
    builder, weight = gelite.GraphBuilder(), floats(2)
    graph = builder.build(ops.Mul(builder.input("x", (1,), "float32"), weight))
    weight[0] = 100
    assert graph.run({"x": [3]})["output0"].tolist() == [6]


def test_mistakes_are_refused_where_they_are_made():
    builder = gelite.GraphBuilder()
    x = builder.input("x", (2, 3), "float32")
    other = gelite.GraphBuilder().input("x", (2, 3), "float32")
    for mistake, message in [
        (lambda: ops.Add(x, floats(1, 2)), "Add: x1 and x2 must broadcast"),
        (lambda: ops.Add(x, other), "x2 must be a tensor of this builder"),
        (lambda: ops.Neg(x, out=x), "out cannot be given"),
        (lambda: ops.Dropout(x, training=True), "training comes from the options of Graph.run"),
        (lambda: builder.input("x", (), "int8"), "a string that no node has yet, got 'x'"),
        (lambda: builder.constant([1]), "dtype is required"),
        (lambda: builder.assign(x, floats(1)), r"value must have shape \(2, 3\)"),
        (lambda: builder.build(floats(1)), "an output must be a tensor of this builder"),
        (lambda: bool(x), "Python cannot branch"),
    ]:
        with pytest.raises(gelite.Error, match=message):
            mistake()
    assert builder.build(ops.Neg(x)).run({"x": np.ones((2, 3), np.float32)})["output0"].sum() == -6


@pytest.mark.parametrize("label", sorted(x for x in SAMPLERS if not x.startswith("fused.")))
def test_every_operator_means_the_same_in_a_saved_graph(label, tmp_path):
    sampler = SAMPLERS[label]
    arguments = sampler.draw(Draw(0, sampler.dtypes[0]))
    for name in RUN_OPTIONS:
        if (attr := sampler.operator.schema.attrs.get(name)) and attr.from_context:
            arguments.pop(name, None)
    builder, feeds = gelite.GraphBuilder(), {}

    def fed(value):
        if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
            return [fed(item) for item in value]
        name = f"input{len(feeds)}"
        feeds[name] = value
        return builder.input(name, value.shape, value.dtype)

    ports = sampler.operator.schema.inputs
    by_port = [arguments.get(python_name(port.name)) for port in ports]
    arrays = accept_inputs(sampler.operator.schema, by_port)
    inputs = {
        python_name(p.name): fed(x) for p, x in zip(ports, arrays, strict=True) if x is not None
    }
    returned = function_of(sampler.operator)(**{**arguments, **inputs})
    outputs = [
        ops.Identity(x) if inputs else builder.constant(x)  # Identity reads after any update
        for x in with_updates(sampler.operator, inputs, returned)
    ]
    gelite.save(builder.build(outputs), tmp_path / "model.air")
    with gelite.use_backend("reference"):
        results = gelite.load(tmp_path / "model.air").run(feeds)
    expected = run_sample(label, arguments, "reference")
    for actual, wanted in zip(results.values(), expected, strict=True):
        assert_close(actual, wanted, ulps=0)


@pytest.mark.parametrize("name", ["GraphBuilder", "custom_operator"])
def test_the_example_in_the_docstring_runs(name):
    names = {"ops": ops, name: getattr(gelite, name)}
    test = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, 0)
    assert test.examples
    assert doctest.DocTestRunner().run(test).failed == 0
