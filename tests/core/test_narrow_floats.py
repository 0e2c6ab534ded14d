"""The narrow floats, against values worked by hand from their definitions."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import NARROW_FLOATS, as_dtype, name_of


def codes(values, dtype):
    return ops.Cast(np.float32(values), dst_type=dtype).view(np.uint8).tolist()


def values_of(numbers, dtype):
    return ops.Cast(np.uint8(numbers).view(as_dtype(dtype)), dst_type="float32")


def test_hifloat8():
    known = {
        0: 0,
        1: 2**-22,
        7: 2**-16,
        0x08: 1,
        0x0F: 1.875,
        0x10: 2,
        0x18: 0.5,
        0x28: 8,
        0x30: 0.25,
        0x40: 16,
        0x60: 256,
        0x6E: 32768,
        0x6F: np.inf,
        0x7E: 2**-15,
        0x88: -1,
        0x80: np.nan,
    }
    np.testing.assert_array_equal(values_of(list(known), "hifloat8"), list(known.values()))
    assert codes(values_of(range(256), "hifloat8"), "hifloat8") == list(range(256))
    ties = [1.0625, -1.0625, 1.0624, 2**-23, -(2**-24), 40959, 40960]
    assert codes(ties, "hifloat8") == [0x09, 0x89, 0x08, 1, 0, 0x6E, 0x6F]


def test_float4():
    assert codes([0.125, 0.375, -1.1, 9, np.inf, np.nan], "float4_e1m2") == [0, 2, 12, 7, 7, 0]
    assert codes([0.25, 0.75, 5, -9, np.nan], "float4_e2m1") == [0, 2, 6, 15, 0]


def test_e8m0_rounds_down():
    assert codes([1, 1.5, 3, 2.0**-127, 0, -1, np.inf], "float8_e8m0") == [
        127,
        127,
        128,
        0,
        255,
        255,
        255,
    ]


def test_complex32_is_two_halves():
    y = ops.Cast(np.complex64([1 + 2.5j]), dst_type="complex32")
    assert y.view(np.float16).tolist() == [1, 2.5]
    assert ops.Cast(y, dst_type="complex64").tolist() == [1 + 2.5j]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=name_of)
def test_they_move_like_any_other(dtype, backend):
    numbers = np.random.default_rng(0).integers(0, 16, (90, 70), np.uint8)
    moves = [
        lambda x: ops.Pad(x, [[1, 0], [0, 2]]),
        lambda x: ops.PadV2(x, [[1, 0], [0, 2]], x[0, :1]),
        lambda x: ops.MirrorPad(x, [[1, 0], [0, 2]], mode="REFLECT"),
        lambda x: ops.ScatterNdUpdate(x, [[3], [1]], x[:2]),
        lambda x: ops.ScatterUpdate(x, [3, 1], x[:2]),
        lambda x: ops.Scatter(x, [1] * 90, x[:, :5], reduce="update", axis=1),
        lambda x: ops.StridedSliceV3(x, [1], [9], [1], [2]),
        lambda x: ops.TransData(x, src_format="ND", dst_format="FRACTAL_NZ"),
        ops.ZerosLike,
    ]
    with gelite.use_backend(backend):
        for number, move in enumerate(moves):
            y = move(numbers.view(dtype))
            assert y.dtype == dtype and (y.view(np.uint8) == move(numbers)).all(), number
