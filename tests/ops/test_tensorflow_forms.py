"""Operators that PyTorch lacks, against answers that were recorded from TensorFlow."""

import json

import numpy as np
import pytest

from gelite.verify.samples.draw import SAMPLERS
from tests.support import RECORDED, assert_close, run_sample

RECORDS = np.load(RECORDED / "tensorflow_forms.npz")
CALLS = json.loads(RECORDS["calls"].item())
LABELS = sorted({name.partition("/")[0] for name in CALLS})
# TensorFlow computes in float32, and places its samples in it too.
ULPS = {"ScaleAndTranslate": 16, "AdjustSaturation": 8}


def stored(prefix):
    return {
        key.removeprefix(prefix): RECORDS[key] for key in RECORDS.files if key.startswith(prefix)
    }


@pytest.mark.answers(*LABELS)
@pytest.mark.parametrize("label", LABELS)
def test_reference_gives_tensorflows_answer(label):
    sampler = SAMPLERS[label]
    lists = {port.name for port in sampler.operator.schema.inputs if port.dynamic}
    for name in (name for name in CALLS if name.startswith(f"{label}/")):
        inputs = {
            port: list(x) if port in lists else x for port, x in stored(f"{name}/in/").items()
        }
        arguments = inputs | CALLS[name]
        terms = sampler.terms(arguments) if sampler.terms else 0.0
        results = run_sample(label, arguments, "reference")
        for actual, expected in zip(results, stored(f"{name}/out/").values(), strict=True):
            assert_close(actual, expected.astype(actual.dtype), ULPS.get(label, 4), terms)
