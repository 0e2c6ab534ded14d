"""The vendor's own answers for single operators, from the files in `../shared/data`."""

import json

import numpy as np
import pytest

import gelite
from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import as_dtype, is_float
from gelite.eager.functions import function_of
from tests.support import ROOT, as_tuple, shared

DATA = ROOT.parent / "shared" / "data"
PATTERNS = [
    "vectors/*.npz",
    "catalogue/*.npz",
    "atc/AdaptiveAvgPool2d__*.npz",
    "atc/AscendDequant__*.npz",
    "atc/BatchMultiClassNonMaxSuppression__*.npz",
    "atc/DeformableConv2D__*.npz",
    "atc/RoiAlignRotated__*.npz",
    "atc/Yolo__*.npz",
]
NAMES = sorted(path.relative_to(DATA).as_posix() for x in PATTERNS for path in DATA.glob(x))


def by_port(arrays, side):
    """`in.x` is the input `x`, and `in.x.0` and `in.x.1` are a list."""
    ports = {}
    for key, array in arrays.items():
        own_side, port, *index = key.split(".")
        if own_side == side:
            ports.setdefault(port, {})[int(index[0]) if index else None] = array
    return {
        port: found[None] if None in found else [found[index] for index in sorted(found)]
        for port, found in ports.items()
    }


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", NAMES or ["absent.npz"])
def test_operator_gives_the_vendors_answer(name, backend):
    stored = dict(np.load(shared(f"data/{name}")))
    attrs, meta = (json.loads(stored.pop(key).item()) for key in ("attrs", "meta"))
    arrays = {
        key: x.astype(as_dtype(meta["dtypes"].get(key, x.dtype))) for key, x in stored.items()
    }
    operator = lookup(name.partition("/")[2].partition("__")[0])
    arguments = {python_name(key): x for key, x in (by_port(arrays, "in") | attrs).items()}
    with gelite.use_backend(backend):
        returned = as_tuple(function_of(operator)(**arguments))
    ports = [port.name for port in operator.schema.returned]
    results = dict(zip(ports, [returned] if len(ports) == 1 else returned, strict=True))
    expected = by_port(arrays, "out")
    assert expected
    for port, wanted in expected.items():
        wanted = wanted if isinstance(wanted, list) else [wanted]
        for actual, answer in zip(as_tuple(results[port]), wanted, strict=True):
            assert (actual.shape, actual.dtype) == (answer.shape, answer.dtype), port
            if is_float(answer.dtype):
                wide = (x.astype(np.float64) for x in (actual, answer))
                np.testing.assert_allclose(*wide, meta["rtol"], meta["atol"], err_msg=port)
            else:
                np.testing.assert_array_equal(actual, answer, port)
