"""The references against the independent answers of `tests/answers`."""

import importlib
import inspect
from functools import cache

import numpy as np
import pytest

from gelite.core.declaration.operator import Generation
from gelite.core.declaration.registry import operators
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import computable, is_float, round_to
from gelite.core.system.families import import_all
from gelite.verify.samples import SAMPLERS, Draw
from tests.answers import ANSWERS, NoAnswer
from tests.support import ROOT, assert_close, run_sample

torch = pytest.importorskip("torch")
import_all("tests.answers")

CASES = 12
# Fused operators are held to the graphs that they replace, in tests/graph.
OPERATORS = [op for op in operators(fused=True) if op.generation is not Generation.FUSED]


def widened(value, arrays):
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return [widened(item, arrays) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    value = computable(value)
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
    for seed in range(max(CASES, len(sampler.dtypes))):
        arguments = sampler.draw(Draw(seed, sampler.dtypes[seed % len(sampler.dtypes)]))
        try:
            answers = answer_to(label, arguments)
        except NoAnswer:
            continue
        terms = sampler.terms(arguments) if sampler.terms else 0.0
        results = run_sample(label, arguments, "reference")
        for actual, expected in zip(results, answers, strict=True):
            if expected is not None:
                assert_close(
                    actual,
                    round_to(expected, actual.dtype),
                    terms=terms,
                    near_ties=sampler.near_ties,
                )
                compared += 1
    assert compared >= CASES // 4


@cache
def answered_by_marked_tests():
    """Read from the modules, since a run may have collected only some of them."""
    labels = set()
    for path in (ROOT / "tests").rglob("test_*.py"):
        if "mark." + "answers" in path.read_text():
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            tests = (x for name, x in vars(module).items() if name.startswith("test_"))
            marks = (mark for test in tests for mark in getattr(test, "pytestmark", ()))
            labels.update(label for mark in marks if mark.name == "answers" for label in mark.args)
    return labels


@pytest.mark.parametrize("family", sorted({op.family for op in OPERATORS} - {"custom"}))
def test_every_operator_has_an_answer(family):
    labels = {op.label for op in OPERATORS if op.family == family}
    missing = labels - ANSWERS.keys() - answered_by_marked_tests()
    assert not missing, f"without an independent answer: {', '.join(sorted(missing))}"
