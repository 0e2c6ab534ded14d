"""Kernels stay inside their arrays, whatever they are given.

Inputs, outputs, temporaries and scratch space all lie against guard pages. GELITE_TEST_EXAMPLES
sets the number of cases for each operator; above the default, large ones take part.
"""

import os
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite.backends.cpu.runtime.launch import Launch, Scratch, is_record
from gelite.core.data import memory
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import is_integer
from gelite.verify.samples import SAMPLERS, Draw
from tests.guarded import PLACEMENTS, guarded_copy, guarded_empty
from tests.kernels import each_sampler_and_dtype, expecting_kernel, forcing_kernels, run_afresh
from tests.support import assert_matches_reference, run_sample

QUICK = 8
EXAMPLES = int(os.environ.get("GELITE_TEST_EXAMPLES", QUICK))


@contextmanager
def guarded_allocations(placement):
    """On one thread, a launch's scratch space can be an array like any other."""
    empty = partial(guarded_empty, placement="start" if placement == "start" else "end")
    encoded, threads = Launch.encoded, gelite.get_num_threads()

    def checked_empty(shape, dtype):
        memory.require_allocatable(shape, dtype)
        return np.empty(shape, dtype) if dtype.kind in "SUT" else empty(shape, dtype)

    def guarded(argument):
        if isinstance(argument, Scratch):
            return empty((argument.count,), argument.dtype)
        return argument._make(map(guarded, argument)) if is_record(argument) else argument

    def encoded_guarded(launch, positions):
        return encoded(replace(launch, arguments=tuple(map(guarded, launch.arguments))), positions)

    gelite.set_num_threads(1)
    try:
        with (
            forcing_kernels(),
            mock.patch.object(memory, "empty", checked_empty),
            mock.patch.object(memory, "allocator", lambda *like: partial(checked_empty, *like)),
            mock.patch.object(Launch, "encoded", encoded_guarded),
        ):
            yield
    finally:
        gelite.set_num_threads(threads)


def run_guarded(label, arguments, placement, out=None, arrange=None):
    ports = {python_name(port.name): port for port in SAMPLERS[label].operator.schema.inputs}

    def place(port, value):
        if isinstance(value, list | tuple) and port.dynamic:
            return [place(port, item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        if arrange:
            return arrange(value)
        return guarded_copy(value, placement, writable=port.mutable)

    inputs = {name: place(port, arguments.get(name)) for name, port in ports.items()}
    with guarded_allocations(placement):
        return run_afresh(label, arguments | inputs, out(inputs.values()) if out else None)


@each_sampler_and_dtype
def test_valid_calls(label, dtype):
    with expecting_kernel(label, dtype):
        for seed in range(100, 100 + EXAMPLES):
            large = EXAMPLES > QUICK and seed % 8 == 0
            arguments = SAMPLERS[label].draw(Draw(seed, dtype, special=seed % 4 == 1, large=large))
            results = run_guarded(label, arguments, PLACEMENTS[seed % len(PLACEMENTS)])
            assert_matches_reference(label, arguments, results)


def _indexes_with(port, array):
    return (
        isinstance(array, np.ndarray)
        and array.size
        and is_integer(array.dtype)
        and not port.by_value
    )


@pytest.mark.parametrize("label", sorted(SAMPLERS))
def test_hostile_integers_are_refused_or_computed_alike(label, monkeypatch):
    monkeypatch.setattr(memory, "_PHYSICAL_BYTES", 1 << 30)  # some integers are a result's size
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
