"""What holds for every operator, on cases drawn by its sampler."""

import doctest
from itertools import product

import numpy as np
import pytest

import gelite
from gelite.core.call import resolve
from gelite.core.declaration.registry import operators
from gelite.core.declaration.schema import python_name
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.eager.functions import function_of
from gelite.verify.samples import SAMPLERS, Draw
from tests.kernels import each_sampler_and_dtype, expecting_kernel, run_afresh
from tests.support import as_tuple, assert_matches_reference, copied, run_sample, with_updates

STREAM_NODES = {"TimeBatch", "AutoBatch"}  # not functions of tensors

OPERATORS = operators(fused=True)
each_operator = pytest.mark.parametrize("operator", OPERATORS, ids=lambda op: op.label)
each_sampler = pytest.mark.parametrize("label", sorted(SAMPLERS))


def draw(label, seed, dtype=None, **kind):
    sampler = SAMPLERS[label]
    return sampler.draw(Draw(seed, sampler.dtypes[0] if dtype is None else dtype, **kind))


def input_names(label):
    return [python_name(port.name) for port in SAMPLERS[label].operator.schema.inputs]


def assert_identical(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        assert actual.tobytes() == wanted.tobytes()


@each_operator
def test_has_a_page_and_a_sampler(operator):
    assert operator.doc
    assert operator.label in SAMPLERS or operator.name in STREAM_NODES


@pytest.mark.parametrize(
    "operator", [op for op in OPERATORS if ">>>" in op.doc], ids=lambda op: op.label
)
def test_example_on_the_page_runs(operator):
    names = {"np": np, "ops": gelite.ops, "gelite": gelite}
    test = doctest.DocTestParser().get_doctest(operator.doc, names, operator.label, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


@each_sampler_and_dtype
def test_cpu_matches_reference(label, dtype):
    kinds = [{}] * 6 + [{"special": True}] * 3 + [{"empty": True}] * 2
    cases = [draw(label, seed, dtype, **kind) for seed, kind in enumerate(kinds)]
    with expecting_kernel(label, dtype):
        for arguments in cases:
            assert_matches_reference(label, arguments, run_afresh(label, copied(arguments)))
    for arguments in cases[::2]:  # as users call it, when small tensors may go to NumPy
        assert_matches_reference(label, arguments, run_sample(label, arguments, "cpu"))


@each_sampler
def test_large_results_do_not_depend_on_the_thread_count(label, set_threads):
    for seed in range(2):
        arguments = draw(label, seed, large=True)
        set_threads(1)
        alone = run_sample(label, arguments, "cpu")
        assert_matches_reference(label, arguments, alone)
        set_threads(3)
        assert_identical(run_sample(label, arguments, "cpu"), alone)


@each_sampler
def test_strided_inputs_give_the_same_result_and_stay_unchanged(label):
    operator = SAMPLERS[label].operator
    arguments = draw(label, 0)
    strided = copied(arguments)
    frozen = {}
    for port, name in zip(operator.schema.inputs, input_names(label), strict=True):
        if isinstance(array := strided.get(name), np.ndarray) and array.ndim:
            strided[name] = np.repeat(array[..., ::-1], 2, axis=-1)[..., ::-2]
            if not port.mutable:
                strided[name].flags.writeable = False
                frozen[name] = array
    assert_matches_reference(
        label, arguments, with_updates(operator, strided, function_of(operator)(**strided))
    )
    assert_identical([strided[name] for name in frozen], frozen.values())


@each_sampler
def test_out_receives_the_result(label):
    operator = SAMPLERS[label].operator
    arguments = draw(label, 1)
    expected = run_sample(label, arguments, "cpu")
    out = tuple(np.zeros_like(result) for result in expected)
    if any(port.mutable for port in operator.schema.inputs):
        with pytest.raises(gelite.Error, match="in place"):
            function_of(operator)(**arguments, out=out)
        return
    returned = as_tuple(function_of(operator)(**arguments, out=out))
    assert all(result is array for result, array in zip(returned, out, strict=True))
    assert_identical(out, expected)


@each_sampler
def test_inference_agrees_with_the_result(label):
    operator = SAMPLERS[label].operator
    ports = operator.schema.inputs

    def spec(port, array, seed, hide):
        if isinstance(array, list | tuple):
            return tuple(spec(port, item, seed, hide) for item in array)
        if array is None:
            return None
        if port.by_value:
            return TensorSpec.of(array, keep_value=hide != "values")
        hidden = {"one dimension": [seed % max(array.ndim, 1)], "every dimension": range(99)}
        dims = [-1 if i in hidden.get(hide, ()) else dim for i, dim in enumerate(array.shape)]
        return TensorSpec(dims, array.dtype)

    for seed, hide in product(range(3), ["nothing", "one dimension", "every dimension", "values"]):
        arguments = draw(label, seed)
        inputs = [arguments.get(name) for name in input_names(label)]
        specs = tuple(spec(p, x, seed, hide) for p, x in zip(ports, inputs, strict=True))
        attrs = {name: arguments[name] for name in operator.schema.attrs if name in arguments}
        inferred = resolve(operator, specs, attrs).outputs
        results = run_sample(label, arguments, "reference")
        if any(port.dynamic for port in operator.schema.outputs) and hide == "values":
            results = results[: len(inferred)]  # even their number may be unknown
        for output, result in zip(inferred, results, strict=not operator.mutates):
            assert output.dtype == TensorSpec.of(result).dtype
            if output.shape != UNKNOWN_RANK or hide == "nothing":
                assert shapes_agree(output.shape, result.shape), hide


@each_sampler
def test_wrong_dtypes_and_missing_inputs_are_refused_by_name(label):
    operator = SAMPLERS[label].operator
    arguments = draw(label, 0)
    for port, name in zip(operator.schema.inputs, input_names(label), strict=True):
        dates = np.zeros(2, "datetime64[s]")
        with pytest.raises(gelite.Error, match=f"^{operator.name}: {port.name} must be"):
            function_of(operator)(**{**arguments, name: [dates] if port.dynamic else dates})
        if not port.optional:
            with pytest.raises(gelite.Error, match=f"^{operator.name}: input {port.name} is req"):
                function_of(operator)(**{**arguments, name: None})


@each_sampler
def test_an_input_of_another_shape_is_refused_or_computed_alike(label):
    rng = np.random.default_rng(0)
    arguments = draw(label, 2)
    for name in input_names(label):
        if not isinstance(array := arguments.get(name), np.ndarray) or array.size == 0:
            continue
        longer = tuple(dim + (i == rng.integers(array.ndim)) for i, dim in enumerate(array.shape))
        for shape in {longer, (*array.shape, 2), array.shape[1:]}:
            changed = {**arguments, name: np.resize(array, shape)}
            try:
                expected = run_sample(label, changed, "reference")
            except gelite.Error:
                with pytest.raises(gelite.Error):
                    run_sample(label, changed, "cpu")
            else:
                results = run_sample(label, changed, "cpu")
                assert [x.shape for x in results] == [x.shape for x in expected]
