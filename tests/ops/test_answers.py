"""The references against the independent answers of `tests/answers`."""

import inspect

import numpy as np
import pytest

from gelite.core.dtypes import is_float, round_to
from gelite.core.families import import_all
from gelite.core.schema import python_name
from gelite.verify.samples import SAMPLERS, Draw
from tests.answers import ANSWERS, NoAnswer
from tests.support import assert_close, run_sample

torch = pytest.importorskip("torch")
import_all("tests.answers")

CASES = 12


def widened(value, arrays):
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return [widened(item, arrays) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    wide = np.float64 if is_float(value.dtype) else complex if value.dtype.kind == "c" else None
    copy = np.array(value, wide, order="C")
    return copy if arrays else torch.from_numpy(copy)


def answer_to(label, arguments):
    function, arrays = ANSWERS[label]
    schema = SAMPLERS[label].operator.schema
    attrs = schema.accept_attrs({x: arguments[x] for x in schema.attrs if x in arguments})
    given = {python_name(name): schema.attrs[name].as_stored(x) for name, x in attrs.items()}
    for name in (python_name(port.name) for port in schema.inputs):
        given[name] = widened(arguments.get(name), arrays)
    parameters = inspect.signature(function).parameters
    if all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
        given = {name: value for name, value in given.items() if name in parameters}
    with np.errstate(all="ignore"):
        returned = function(**given)
    results = returned if isinstance(returned, tuple | list) else (returned,)
    return [x.detach().resolve_conj().numpy() if torch.is_tensor(x) else x for x in results]


@pytest.mark.parametrize("label", sorted(ANSWERS))
def test_reference_gives_the_independent_answer(label):
    sampler, compared = SAMPLERS[label], 0
    for seed in range(CASES):
        arguments = sampler.draw(Draw(seed, sampler.dtypes[seed % len(sampler.dtypes)]))
        try:
            answers = answer_to(label, arguments)
        except NoAnswer:
            continue
        terms = sampler.terms(arguments) if sampler.terms else 0.0
        results = run_sample(label, arguments, "reference")
        for actual, expected in zip(results, answers, strict=True):
            if expected is not None:
                assert_close(actual, round_to(expected, actual.dtype), terms=terms)
                compared += 1
    assert compared >= CASES // 4
