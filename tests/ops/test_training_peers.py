"""The losses, batch norms and AdamW against the recorded answers of PyTorch and TensorFlow."""

from operator import attrgetter

import numpy as np
import pytest

from gelite import ops
from tests.recorded.record_training import CASES, FILE
from tests.support import as_tuple, assert_close


@pytest.mark.parametrize("name", CASES)
def test_matches_the_peer(name, backend):
    case = CASES[name]
    with np.load(FILE) as recorded:
        expected = [recorded[key] for key in recorded if key.startswith(f"{name}/")]
    results = as_tuple(attrgetter(case.operator)(ops)(*map(np.copy, case.inputs), **case.attrs))
    placeholders = case.operator == "BatchNorm" or case.operator.endswith("CCE")
    for actual, wanted in zip(results, expected + [np.zeros(1, "f")] * placeholders, strict=True):
        assert_close(actual, wanted)
