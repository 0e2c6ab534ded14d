"""An instance's stream: continuing, resuming, splitting, sharing and entropy."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gelite
from gelite import ops
from gelite.ops.random.philox import Origin, blocks
from gelite.verify.samples import SAMPLERS, Draw
from tests.support import as_tuple

STATEFUL = [label for label, each in SAMPLERS.items() if each.operator.new_state]


def uniform(seed=1, seed2=2):
    return gelite.primitive("RandomUniform", dtype="float32", seed=seed, seed2=seed2)


def test_philox_gives_its_published_block():
    block = blocks(Origin(0, 0), np.zeros(1))
    assert block.tolist() == [[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]]


@pytest.mark.parametrize("label", STATEFUL)
def test_a_stream_continues_alike_on_either_backend_and_can_be_resumed(label):
    arguments = SAMPLERS[label].draw(Draw(0, SAMPLERS[label].dtypes[0], large=True))
    schema = gelite.schema(label)
    attrs = {name: arguments.pop(name) for name in schema.attrs if name in arguments}
    attrs |= {"training": True} if label == "Dropout" else {}
    instance, on_reference, skipped = (gelite.primitive(label, **attrs) for _ in range(3))
    first = as_tuple(instance(**arguments))[0]
    with gelite.use_backend("reference"):
        on_reference(**arguments)
    assert instance.position == on_reference.position > 0

    skipped.position = instance.position
    resumed = [skipped, pickle.loads(pickle.dumps(instance)), copy.deepcopy(instance)]
    second = as_tuple(instance(**arguments))[0]
    assert not np.array_equal(first, second)
    for each in resumed:
        assert_array_equal(as_tuple(each(**arguments))[0], second)


def test_a_function_is_always_a_first_call_and_setting_an_attribute_restarts():
    instance = uniform()
    first = instance([5])
    for _ in range(2):
        assert_array_equal(ops.RandomUniform([5], dtype="float32", seed=1, seed2=2), first)
    instance.seed = 1
    assert instance.position == 0


@pytest.mark.parametrize("start", [0, 2**32 - 40, 2**64 - 40, 2**96 - 40, 2**128 - 40])
def test_one_call_can_be_split_across_every_carry_of_the_counter(backend, start):
    whole, part = uniform(seed2=0), uniform(seed2=0)
    whole.position, part.position = start, (start + 50) % 2**128
    assert_array_equal(whole([400])[200:], part([200]))
    assert whole.position == (start + 400 * 256) % 2**128


@pytest.mark.parametrize("position", [2**32 - 3000, 2**64 - 3000])
def test_strided_readers_carry_too(position):
    for name, inputs in {"TruncatedNormal": [[99]], "RandomGamma": [[33], [0.5, 2, 7]]}.items():
        results = []
        for backend in ("cpu", "reference"):
            instance = gelite.primitive(name, seed=3)
            instance.position = position
            with gelite.use_backend(backend):
                results.append(instance(*inputs))
        np.testing.assert_allclose(*results, rtol=1e-6)


def test_the_stateless_forms_read_the_same_stream(backend):
    instance, masks = uniform(), gelite.primitive("DropOutGenMask", seed=-1, seed2=2)
    instance.position = masks.position = 77
    assert_array_equal(ops.StatelessRandomUniformV2([9], [1], [77, 2], 3), instance([9]))
    assert_array_equal(ops.StatelessDropOutGenMask([99], 0.5, -1, 5, [77, 2]), masks([99], 0.5))


def test_concurrent_calls_each_get_their_own_part_of_the_stream(backend):
    shared, alone = uniform(), uniform()
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: shared([3000]).tobytes(), range(100)))
    assert sorted(drawn) == sorted(alone([3000]).tobytes() for _ in range(100))
    assert shared.position == alone.position


def test_unseeded_instances_differ_but_a_pickle_resumes_one():
    instance = uniform(0, 0)
    assert not np.array_equal(instance([8]), uniform(0, 0)([8]))
    assert_array_equal(pickle.loads(pickle.dumps(instance))([8]), instance([8]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_draws_fresh_entropy_but_keeps_a_seeded_stream():
    script = """
import os, gelite
streams = [gelite.primitive("RandomUniform", dtype="float64", seed=seed) for seed in (0, 1)]
with gelite.use_backend("reference"):
    if child := os.fork():
        os.waitpid(child, 0)
    print(*(stream([]) for stream in streams), flush=True)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    child, parent = map(str.split, output.splitlines())
    assert child[0] != parent[0]
    assert child[1] == parent[1]


@pytest.mark.parametrize("position", [-1, 2**128, 1.0, True, None])
def test_a_bad_position_is_refused(position):
    instance = uniform()
    with pytest.raises(gelite.Error, match=r"^RandomUniform: position must"):
        instance.position = position
    assert instance.position == 0


def test_a_pickle_of_another_version_is_refused():
    saved = pickle.dumps(uniform(), protocol=0)
    newer = saved.replace(b"I1\nsVkey", b"I2\nsVkey")
    with pytest.raises(gelite.Error, match="must have version 1, got 2"):
        pickle.loads(newer)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("RandomPoisson", ([2], [1.0, np.nan])),
        ("ParameterizedTruncatedNormal", ([2, 2], [0.0, np.nan], 1.0, -1.0, 1.0)),
        ("RandomUniformInt", ([2, 2], 5, 5)),
    ],
)
def test_a_refused_call_moves_nothing_and_writes_nothing(backend, name, inputs):
    instance = gelite.primitive(name, seed=1)
    out = np.full((2, 2), 7, instance.infer(*inputs).dtype)
    with pytest.raises(gelite.Error, match="must"):
        instance(*inputs, out=out)
    assert instance.position == 0
    assert (out == 7).all()
