"""Dropout and its masks."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gelite
from gelite import ops

SEEDS = {"seed": 1, "seed2": 2}
INF, NAN = math.inf, math.nan


def bit_mask(*first_bytes):
    return np.array([*first_bytes, *[0] * (16 - len(first_bytes))], np.uint8)


@pytest.mark.answers("DropOutGenMask", "StatelessDropOutGenMask")
def test_a_known_mask_with_its_padding(backend):
    assert_array_equal(ops.DropOutGenMask([20], 0.7, **SEEDS), bit_mask(206, 111, 14), strict=True)
    stateless = ops.StatelessDropOutGenMask([20], 0.7, SEEDS["seed"], 0, [0, SEEDS["seed2"]])
    assert_array_equal(stateless, bit_mask(206, 111, 14), strict=True)


@pytest.mark.parametrize("count", [0, 1, 16, 63, 64, 65, 128, 129, 1000])
@pytest.mark.answers(
    "DropOutGenMaskV3", "DropOutDoMask", "DropOutDoMaskV3", "DropOutDoMaskV3D", "Dropout"
)
def test_every_form_keeps_the_same_elements(backend, count):
    bits = ops.DropOutGenMask([count], 0.75, **SEEDS)
    bytes_ = ops.DropOutGenMaskV3([count], 0.75, **SEEDS)
    assert (len(bits), len(bytes_)) == (math.ceil(count / 128) * 16, math.ceil(count / 16) * 16)
    assert_array_equal(np.unpackbits(bits, bitorder="little")[: len(bytes_)], bytes_)
    assert np.unpackbits(bits).sum() == bytes_[:count].sum()

    x = np.arange(1, count + 1, dtype=np.float32)
    expected = x * bytes_[:count] * np.float32(4 / 3)
    assert_array_equal(ops.DropOutDoMask(x, bits, 0.75), expected)
    assert_array_equal(ops.DropOutDoMaskV3(x, bytes_, 0.75), expected)
    assert_array_equal(ops.DropOutDoMaskV3D(x, bytes_[:count] > 0, keep_prob=0.75), expected)
    assert_array_equal(ops.Dropout(x, dropout_ratio=0.25, training=True, **SEEDS), expected)


@pytest.mark.parametrize("prob", [0.01, 0.5, 0.9])
def test_elements_are_kept_independently_at_the_given_rate(prob):
    kept = ops.DropOutGenMaskV3([400, 500], prob, **SEEDS).astype(np.float64)
    assert abs(kept.mean() - prob) < 4 * math.sqrt(prob * (1 - prob) / kept.size)
    for lag in (1, 4, 64):
        assert abs(np.corrcoef(kept[lag:], kept[:-lag])[0, 1]) < 4 / math.sqrt(kept.size)


def test_the_test_of_a_word_is_strict_to_the_last_bit(backend):
    word = np.float32(0x3F071736 / 2**32)  # the third word of these seeds' first block
    probs = [word, np.nextafter(word, np.float32(1))]
    assert [ops.DropOutGenMaskV3([3], prob, **SEEDS)[2] for prob in probs] == [0, 1]


@pytest.mark.parametrize(("prob", "byte"), [(0, 0), (2**-24, 0), (1 - 2**-24, 255), (1, 255)])
def test_certain_probabilities(backend, prob, byte):
    assert_array_equal(ops.DropOutGenMask([3, 24], float(prob)), bit_mask(*[byte] * 9))


def test_dropped_values_are_positive_zeros_and_the_ends_ignore_the_mask(backend):
    x = np.array([1, NAN, 3, -INF, -5], np.float32)
    y = ops.DropOutDoMask(x, bit_mask(0xE5, 0xFF), 0.5)
    assert y.tobytes() == np.array([2, 0, 6, 0, 0], np.float32).tobytes()
    assert_array_equal(ops.DropOutDoMask(x, bit_mask(5), 1.0), x)
    assert_array_equal(ops.DropOutDoMask(x, bit_mask(255), 0.0), np.zeros(5))
    assert_array_equal(ops.DropOutDoMaskV3(x, [2, 0, 128, 0, 0], 0.5), y)


def test_dropout_is_the_identity_unless_training(backend):
    x = np.arange(1, 5, dtype=np.float32)
    instance = gelite.primitive("Dropout", dropout_ratio=0.9, scale_train=False, alpha=3.0)
    assert_array_equal(instance(x), x)
    assert instance.position == 0
    assert ops.Dropout(x, scale_train=False, training=True, **SEEDS).tolist() == [0, 0, 3, 4]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("DropOutGenMask", ([4], 1.5), {}, r"prob must lie in \[0, 1\], got 1.5"),
        ("DropOutGenMask", ([4], [0.5]), {}, "prob must have rank 0"),
        ("DropOutGenMask", ([2**62, 2**62], 0.5), {}, "too large to allocate"),
        ("DropOutGenMaskV3", ([4], NAN), {}, "prob must lie in"),
        ("DropOutGenMaskV3", ([-4], 0.5), {}, "no negative entry"),
        ("StatelessDropOutGenMask", ([4], 0.5, 1, 0, [1, 2, 3]), {}, "offset must have one or"),
        (
            "DropOutDoMask",
            (np.ones(129, "f"), bit_mask(), 0.5),
            {},
            r"mask must have shape \(32,\)",
        ),
        ("DropOutDoMask", ([1.0], bit_mask(), -0.1), {}, "keep_prob must lie in"),
        ("DropOutDoMask", ([1.0], bit_mask(), [0.5, 0.5]), {}, "keep_prob must have one element"),
        ("DropOutDoMaskV3", ([1.0, 2, 3], [1, 0], 0.5), {}, "mask must have the 3 elements"),
        ("DropOutDoMaskV3D", ([1.0], [1]), {"keep_prob": 2}, "keep_prob must lie in"),
        ("Dropout", ([1.0],), {"dropout_ratio": 0}, "strictly between 0 and 1"),
        ("Dropout", ([1.0],), {"dropout_ratio": 1 - 1e-9}, "strictly between 0 and 1"),
        ("Dropout", ([1.0],), {"beta": 1, "training": True}, "alpha and beta must be 1 and 0"),
    ],
)
def test_refusals(backend, name, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*inputs, **attrs)
