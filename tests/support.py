"""Helpers that tests share."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite.core.dtypes import NARROW_FLOATS, computable, int4, int8, is_float
from gelite.eager.functions import function_of
from gelite.verify.samples import SAMPLERS
from gelite.verify.samples.draw import largest

ROOT = Path(__file__).parent.parent
RECORDED = ROOT / "tests" / "recorded"
ULPS = 4


def shared(relative):
    """A path in the folder of sample files beside the checkout; skips the test without it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
    return path


def run_command(*arguments, **options):
    """Run `gelite` in a process of its own."""
    command = [sys.executable, "-m", "gelite", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def error_in_ulps(actual, expected, terms=0.0):
    """The largest error, in units in the last place of the largest expected value or term."""
    info = ml_dtypes.finfo(expected.dtype)
    scale = max(largest(expected), terms, float(info.smallest_normal))
    ulp = 2.0 ** np.floor(np.log2(scale)) * float(info.eps)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    finite = np.isfinite(expected)
    return np.abs(actual[finite] - expected[finite]).max(initial=0) / ulp


def assert_same_levels(actual, expected, near_ties):
    """Equal, but with `near_ties` one in a thousand may lie on a neighbouring level."""
    got, wanted = (computable(x).astype(np.float64) for x in (actual, expected))
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    assert differs.sum() <= near_ties * (1 + got.size // 1000), (got[differs], wanted[differs])
    if differs.any():
        codes = np.arange(256, dtype=np.uint8).view(expected.dtype)
        ladder = np.unique(computable(codes).astype(np.float64))
        steps = np.searchsorted(ladder, got[differs]) - np.searchsorted(ladder, wanted[differs])
        assert (np.abs(steps) == 1).all()


def assert_close(actual, expected, ulps=ULPS, terms=0.0, near_ties=False):
    """Same shape and dtype, NaN and inf in the same places, and floats within `ulps` of scale."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype in NARROW_FLOATS or (near_ties and expected.dtype in (int8, int4)):
        assert_same_levels(actual, expected, near_ties)
        return
    if not (is_float(expected.dtype) or expected.dtype.kind == "c"):
        np.testing.assert_array_equal(actual, expected)
        return
    if expected.dtype.kind != "c":
        got, wanted = actual.astype(np.float64), expected.astype(np.float64)
        special = ~(np.isfinite(got) & np.isfinite(wanted))
        np.testing.assert_array_equal(got[special], wanted[special])
    assert error_in_ulps(actual, expected, terms) <= ulps


def copied(arguments):
    """The arguments with their arrays copied, for operators that update inputs in place."""

    def copy(value):
        if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
            return [item.copy() for item in value]
        return value.copy() if isinstance(value, np.ndarray) else value

    return {name: copy(value) for name, value in arguments.items()}


def with_updates(operator, arguments, returned):
    """The results, and then the inputs that were updated in place without being returned."""
    hidden = (arguments.get(port.name) for port in operator.schema.outputs if port.hidden)
    updated = (x for each in hidden for x in (each if isinstance(each, list) else [each]))
    results = () if returned is None else as_tuple(returned)
    return (*results, *(x for x in updated if x is not None))


def run_sample(label, arguments, backend):
    with gelite.use_backend(backend):
        operator, arguments = SAMPLERS[label].operator, copied(arguments)
        return with_updates(operator, arguments, function_of(operator)(**arguments))


def assert_matches_reference(label, arguments, results):
    sampler = SAMPLERS[label]
    terms = sampler.terms(arguments) if sampler.terms else 0.0
    for actual, expected in zip(results, run_sample(label, arguments, "reference"), strict=True):
        assert_close(actual, expected, terms=terms, near_ties=sampler.near_ties)
