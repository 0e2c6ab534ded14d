"""Kernels stay inside their arrays, whatever they are given.

Inputs, outputs, temporaries and scratch space all lie against guard pages. GELITE_TEST_EXAMPLES
sets the number of cases for each operator; above the default, every dtype takes part.
"""

import os
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gelite
from gelite.backends.cpu.runtime.launch import Launch, Scratch, is_record
from gelite.core import memory
from gelite.core.dtypes import is_integer
from gelite.core.schema import python_name
from gelite.eager.dispatch import Dispatcher
from gelite.verify.samples import SAMPLERS, Draw
from tests.guarded import PLACEMENTS, guarded_copy, guarded_empty
from tests.support import as_tuple, assert_matches_reference, run_sample

QUICK = 12
EXAMPLES = int(os.environ.get("GELITE_TEST_EXAMPLES", QUICK))
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
seeds, placements = st.integers(0, 2**32), st.sampled_from(PLACEMENTS)


def dtypes_of(label):
    return st.sampled_from(SAMPLERS[label].dtypes[: 2 if EXAMPLES <= QUICK else None])


@contextmanager
def guarded_allocations(placement):
    """On one thread, a launch's scratch space can be an array like any other."""
    empty = partial(guarded_empty, placement="start" if placement == "start" else "end")
    bind, threads = Launch.bind, gelite.get_num_threads()

    def checked_empty(shape, dtype):
        memory.require_allocatable(shape, dtype)
        return np.empty(shape, dtype) if dtype.kind in "SUT" else empty(shape, dtype)

    def guarded(argument):
        if isinstance(argument, Scratch):
            return empty((argument.count,), argument.dtype)
        return argument._make(map(guarded, argument)) if is_record(argument) else argument

    def bind_guarded(launch, positions):
        return bind(replace(launch, arguments=tuple(map(guarded, launch.arguments))), positions)

    gelite.set_num_threads(1)
    try:
        with (
            mock.patch.object(memory, "empty", checked_empty),
            mock.patch.object(memory, "allocator", lambda *like: partial(checked_empty, *like)),
            mock.patch.object(Launch, "bind", bind_guarded),
        ):
            yield
    finally:
        gelite.set_num_threads(threads)


def run_guarded(label, arguments, placement, out=None, arrange=None):
    schema = SAMPLERS[label].operator.schema

    def place(port, value):
        if isinstance(value, list | tuple) and port.dynamic:
            return [place(port, item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        if arrange:
            return arrange(value)
        return guarded_copy(value, placement, writable=port.mutable)

    inputs = tuple(place(p, arguments.get(python_name(p.name))) for p in schema.inputs)
    attrs = tuple(arguments.get(name, attr.default) for name, attr in schema.attrs.items())
    with guarded_allocations(placement):
        uncached = Dispatcher(SAMPLERS[label].operator)
        return as_tuple(uncached.call(inputs, attrs, out(inputs) if out else None))


@pytest.mark.parametrize("label", sorted(SAMPLERS))
@seeded
@given(data=st.data(), seed=seeds, placement=placements, special=st.booleans())
def test_valid_calls(label, data, seed, placement, special):
    large = EXAMPLES > QUICK and seed % 8 == 0
    draw = Draw(seed, data.draw(dtypes_of(label)), special=special, large=large)
    arguments = SAMPLERS[label].draw(draw)
    assert_matches_reference(label, arguments, run_guarded(label, arguments, placement))


def _indexes_with(port, array):
    return (
        isinstance(array, np.ndarray)
        and array.size
        and is_integer(array.dtype)
        and not port.by_value
    )


@pytest.mark.parametrize("label", sorted(SAMPLERS))
def test_hostile_integers_are_refused_or_computed_alike(label):
    sampler = SAMPLERS[label]
    for seed in range(EXAMPLES // 4):
        arguments = sampler.draw(Draw(seed, sampler.dtypes[0]))
        for port in sampler.operator.schema.inputs:
            name = python_name(port.name)
            if not _indexes_with(port, array := arguments.get(name)):
                continue
            limits = ml_dtypes.iinfo(array.dtype)
            for value in {limits.min, limits.max, max(limits.min, -1), min(limits.max, 4096)}:
                hostile = {**arguments, name: array.copy()}
                hostile[name].flat[-(seed % 2)] = value
                try:
                    run_sample(label, hostile, "reference")
                except gelite.Error:
                    with pytest.raises(gelite.Error):
                        run_guarded(label, hostile, "end")
                else:
                    assert_matches_reference(label, hostile, run_guarded(label, hostile, "end"))


@pytest.mark.parametrize("label", sorted(SAMPLERS))
def test_out_on_top_of_an_input_and_reversed_strides(label):
    sampler = SAMPLERS[label]
    arguments = sampler.draw(Draw(5, sampler.dtypes[0]))

    def reversed_in_memory(array):
        return (
            np.flip(guarded_copy(np.flip(array), "start", writable=True)) if array.ndim else array
        )

    results = run_guarded(label, arguments, "start", arrange=reversed_in_memory)
    assert_matches_reference(label, arguments, results)

    def out(inputs):
        like = (results[0].shape, results[0].dtype)
        same = (x for x in inputs if isinstance(x, np.ndarray) and (x.shape, x.dtype) == like)
        return next(same, np.empty_like(results[0])), *map(np.empty_like, results[1:])

    if not any(port.mutable for port in sampler.operator.schema.inputs):
        writable = partial(guarded_copy, placement="end", writable=True)
        assert_matches_reference(
            label, arguments, run_guarded(label, arguments, "end", out, writable)
        )
