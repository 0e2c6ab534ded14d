"""One argument of a valid case is spoilt. The operator answers or refuses, and nothing else."""

from itertools import islice

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.declaration.attributes import Kind
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import is_float, is_integer
from gelite.verify.samples import SAMPLERS, Draw
from tests.support import run_sample

VALUES = {
    Kind.INT: [0, -1, 1, 7, -7, 2**62, -(2**63), 2**64 - 1],
    Kind.FLOAT: [0.0, -1.0, 1e-50, 1e50, np.nan],
    Kind.BOOL: [False, True],
    Kind.STRING: ["", "NCHW", "NHWC", "ND"],
    Kind.TYPE: ["bool", "int4", "float16", "complex64", "string"],
    Kind.INTS: [[], [-1, 0], [1]],
}


def spoilt_tensors(x):
    for shape in [(), (0,), (*x.shape, 1), x.shape[1:]]:
        yield np.resize(x, shape)
    for axis, size in enumerate(x.shape):
        for other in (0, 1, size + 1):
            yield np.resize(x, (*x.shape[:axis], other, *x.shape[axis + 1 :]))
    values = [np.nan, np.inf, -1, 0] if is_float(x.dtype) else []
    if is_integer(x.dtype):
        limits = ml_dtypes.iinfo(x.dtype)
        # A size of 2**31 would be granted, and fill the memory.
        extremes = [] if x.itemsize == 4 else [limits.min, limits.max]
        values = [0, 7, max(limits.min, -1), *extremes]
    for value in values if x.size else ():
        changed = x.copy()
        changed.flat[-1] = value
        yield changed


def spoilt_input(port, given):
    if given is None:
        tensors = [np.ones(shape, port.dtypes[0]) for shape in [(), (0,), (2,)]]
        return [[x] for x in tensors] if port.dynamic else tensors
    if not port.dynamic:
        return [None, *spoilt_tensors(np.asarray(given))]
    lasts = (x for last in given[-1:] for x in spoilt_tensors(np.asarray(last)))
    return [[], given[:-1], [*given, *given[:1]], *([*given[:-1], x] for x in lasts)]


def spoilt_attribute(attr, given):
    if not attr.kind.item:
        return VALUES.get(attr.kind, [])
    items = list(given) if isinstance(given, list | tuple) else []
    ends = VALUES.get(attr.kind.item, [])
    return [[], items[:-1], items * 2, *([*items[:-1], x] for x in ends)]


def spoilt(schema, arguments):
    for port in schema.inputs:
        name = python_name(port.name)
        yield from ({name: x} for x in spoilt_input(port, arguments.get(name)))
    for attr in schema.attrs.values():
        name = python_name(attr.name)
        yield from ({name: x} for x in spoilt_attribute(attr, arguments.get(name, attr.default)))


@pytest.mark.parametrize(
    ("seeds", "step"),
    [pytest.param(1, 11, id="some"), pytest.param(6, 1, id="all", marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("label", sorted(SAMPLERS))
@pytest.mark.filterwarnings("ignore")
def test_a_spoilt_argument_is_computed_with_or_refused_by_name(label, seeds, step):
    sampler = SAMPLERS[label]
    for seed in range(seeds):
        dtype = sampler.dtypes[-seed % len(sampler.dtypes)]
        arguments = sampler.draw(Draw(seed, dtype, empty=seed % 3 == 2))
        changes = spoilt(sampler.operator.schema, arguments)
        for change in islice(changes, len(label) % step, None, step):
            try:
                run_sample(label, arguments | change, "reference")
            except gelite.Error as error:
                assert str(error).startswith(f"{sampler.operator.name}: "), change
                assert "inferred shape" not in str(error), change


@pytest.mark.parametrize(
    ("name", "attr"), [("CeluV2", "alpha"), ("Celu", "alpha2"), ("Exp", "base"), ("Log", "base")]
)
def test_a_float_attribute_is_checked_as_float32_holds_it(name, attr):
    with pytest.raises(gelite.Error, match=f"^{name}: {attr} must .* got 1e-50"):
        getattr(ops, name)([1.0], **{attr: 1e-50})
