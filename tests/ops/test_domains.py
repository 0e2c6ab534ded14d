"""One description of valid inputs serves both the samplers and `gelite golden`."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from gelite.core.call import flatten
from gelite.core.declaration.domains import Bounds, Situation, settle
from gelite.core.declaration.schema import python_name
from gelite.verify.goldens.evaluation import evaluate
from gelite.verify.goldens.proposals import propose
from gelite.verify.samples import SAMPLERS, Draw
from tests.support import run_sample

PUBLIC = sorted(label for label, sampler in SAMPLERS.items() if sampler.operator.public)
WITH_DOMAINS = sorted(
    label
    for label, sampler in SAMPLERS.items()
    if any(port.domain for port in sampler.operator.schema.inputs)
)


def tensors_at(port, arguments):
    given = arguments.get(python_name(port.name))
    items = flatten([tuple(given)]) if port.dynamic and given is not None else [given]
    return [np.asarray(item) for item in items if item is not None]


@pytest.mark.parametrize("label", WITH_DOMAINS)
def test_samples_lie_in_the_declared_domains(label):
    sampler = SAMPLERS[label]
    schema = sampler.operator.schema
    for seed in range(6):
        draw = Draw(seed, sampler.dtypes[0])
        arguments = sampler.draw(draw)
        values = {p.name: x for p in schema.inputs for x in tensors_at(p, arguments)}
        shapes = {name: x.shape for name, x in values.items()}
        attrs = {name: arguments[name] for name in schema.attrs if name in arguments}
        results = run_sample(label, arguments, "reference")
        output = results[0].shape if results else None
        for port in schema.inputs:
            for tensor in tensors_at(port, arguments):
                situation = Situation(
                    tensor.shape, shapes, values, attrs, output, draw.rng, tensor.dtype
                )
                bounds = settle(port.domain, situation)
                if isinstance(bounds, Bounds) and tensor.dtype.kind != "c":
                    data = tensor.astype(np.float64)
                    data = data[~np.isin(data, bounds.also)]
                    low, high = bounds.edge or bounds.valid
                    assert not ((data < low) | (data > high)).any(), (port.name, seed, bounds)
                    assert not bounds.whole or (data == np.floor(data)).all(), (port.name, seed)


def from_shapes(case, schema):
    """The case with the data of its tensors taken away, but for those that decide shapes."""
    by_value = {port.name for port in schema.inputs if port.by_value}
    inputs = (x and (x if x.group in by_value else replace(x, value=None)) for x in case.inputs)
    return replace(case, inputs=tuple(inputs))


@pytest.mark.parametrize("label", PUBLIC)
def test_golden_accepts_its_own_cases_and_its_own_data(label):
    cases = list(islice(propose(label, 0), 3))
    assert cases
    for case in cases:
        assert evaluate(case, 0).operator == label
        evaluate(from_shapes(case, SAMPLERS[label].operator.schema), 0)
