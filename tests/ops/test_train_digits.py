"""The training example."""

import runpy

import numpy as np
import pytest

from tests.support import ROOT


def test_it_learns_the_digits_and_repeats_exactly(capsys, set_threads):
    pytest.importorskip("sklearn")
    example = runpy.run_path(str(ROOT / "examples" / "train_digits.py"))
    network, accuracy = example["train"](seed=1)
    progress = capsys.readouterr().out
    assert accuracy >= 0.95
    assert len(progress.splitlines()) == example["EPOCHS"]

    set_threads(3)
    again, _ = example["train"](seed=1)
    assert capsys.readouterr().out == progress
    for name, weight in network.weights.items():
        np.testing.assert_array_equal(again.weights[name], weight)
    starts = [example["Network"](seed).weights["hidden"] for seed in (1, 2)]
    assert not np.array_equal(*starts)
