"""The draws of exports from PyTorch, against their distributions."""

from collections import Counter

import numpy as np
import pytest

import gelite
from gelite import ops

pytestmark = pytest.mark.usefixtures("backend")

DRAWS = 6000
SPREAD = 4 * 0.5 / DRAWS**0.5  # four standard deviations of any share


@pytest.mark.answers("StatelessBernoulli")
def test_bernoulli_is_one_as_often_as_asked():
    y = ops.StatelessBernoulli([DRAWS, 4], [0.0, 0.25, 0.9, 1.0], 7, 0)
    assert y[:, 0].max() == 0 and y[:, 3].min() == 1
    np.testing.assert_allclose(y.mean(0), [0, 0.25, 0.9, 1], atol=SPREAD)
    uniform = ops.StatelessRandomUniformV2([9], [7], [5, 0], 1)
    np.testing.assert_array_equal(ops.StatelessBernoulli([9], 0.5, 7, 5), uniform < 0.5)


@pytest.mark.answers("StatelessRandperm")
def test_every_permutation_is_as_likely():
    counts = Counter(tuple(ops.StatelessRandperm(3, seed, 0).tolist()) for seed in range(600))
    assert {*map(frozenset, counts)} == {frozenset({0, 1, 2})}
    assert len(counts) == 6 and min(counts.values()) > 60


@pytest.mark.answers("MultinomialWithReplacement")
def test_classes_are_drawn_by_their_weights():
    weights = np.float32([0, 1, 0, 3, 4, 0])
    drawn = ops.MultinomialWithReplacement(weights, 1, 2, numsamples=DRAWS, replacement=True)
    assert set(drawn.tolist()) == {1, 3, 4}
    np.testing.assert_allclose(np.bincount(drawn, minlength=6) / DRAWS, weights / 8, atol=SPREAD)

    rows = ops.MultinomialWithReplacement(np.tile(weights, (DRAWS, 1)), 1, 2, numsamples=3)
    assert (np.sort(rows) == [1, 3, 4]).all()
    assert (rows == [4, 3, 1]).all(1).mean() == pytest.approx(4 / 8 * 3 / 4, abs=SPREAD)


@pytest.mark.parametrize(
    ("name", "first", "attrs", "message"),
    [
        ("StatelessBernoulli", ([2], 1.5), {}, r"prob must lie in \[0, 1\], got 1.5"),
        ("StatelessRandperm", (300,), {"dtype": "uint8"}, r"n must lie in \[0, 256\]"),
        ("MultinomialWithReplacement", ([1.0, -1.0],), {"numsamples": 1}, "x must be finite"),
        ("MultinomialWithReplacement", ([1.0, 0.0],), {"numsamples": 2}, "x must have 2 or more"),
    ],
)
def test_refusals(name, first, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: {message}"):
        getattr(ops, name)(*first, 1, 0, **attrs)
