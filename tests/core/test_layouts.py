"""Device layouts, against their index formulas and the vendor compiler's own conversions."""

import numpy as np
import pytest

import gelite
from gelite.core.data import layouts
from tests.support import shared


def numbered(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def assert_placed(array, plain, device, shape, place, **options):
    """Each element sits at `place(*index)`, the rest is zero, and reading ignores the rest."""
    expected = np.zeros(shape, array.dtype)
    expected[place(*np.indices(array.shape))] = array
    blocked = layouts.to_device(array, plain, device, **options)
    np.testing.assert_array_equal(blocked, expected, strict=True)
    blocked[blocked == 0] = 99
    read = layouts.from_device(blocked, device, plain, array.shape, groups=options.get("groups", 1))
    np.testing.assert_array_equal(read, array, strict=True)


@pytest.mark.parametrize("key", ["fz_5x5x1x16", "fz_5x5x16x32", "nz_1568x20", "nz_20x1568"])
@pytest.mark.answers("TransData")
def test_the_vendor_compilers_conversions_are_reproduced(key):
    pairs = np.load(shared("data/public/layout_pairs.npz"))
    array, blocked = pairs[f"{key}.plain"].astype(np.float16), pairs[f"{key}.device"]
    plain, device = ("HWCN", "FRACTAL_Z") if key.startswith("fz") else ("ND", "FRACTAL_NZ")
    np.testing.assert_array_equal(layouts.to_device(array, plain, device), blocked, strict=True)
    np.testing.assert_array_equal(layouts.from_device(blocked, device, plain, array.shape), array)
    converted = gelite.ops.TransData(array, src_format=plain, dst_format=device)
    np.testing.assert_array_equal(converted, blocked, strict=True)


def test_images():
    def place(n, c, h, w):
        return n, c // 16, h, w, c % 16

    assert_placed(numbered(2, 19, 3, 4), "NCHW", "NC1HWC0", (2, 2, 3, 4, 16), place)
    last = numbered(2, 3, 4, 19)
    assert_placed(last, "NHWC", "NC1HWC0", (2, 2, 3, 4, 16), lambda n, h, w, c: place(n, c, h, w))
    assert_placed(numbered(19), "NHWC", "NC1HWC0", (1, 2, 1, 1, 16), lambda c: place(0, c, 0, 0))


def test_volumes_with_a_narrow_block():
    def place(n, c, d, h, w):
        return n, d, c // 8, h, w, c % 8

    assert_placed(numbered(2, 9, 3, 4, 5), "NCDHW", "NDC1HWC0", (2, 3, 2, 4, 5, 8), place, c0=8)


def test_matrices():
    def place(b, m, k):
        return b, k // 16, m // 16, m % 16, k % 16

    assert_placed(numbered(2, 17, 35), "ND", "FRACTAL_NZ", (2, 3, 2, 16, 16), place)
    vector = numbered(40, dtype=np.int8)
    assert_placed(vector, "ND", "FRACTAL_NZ", (2, 1, 16, 32), lambda k: (k // 32, 0, 0, k % 32))


@pytest.mark.parametrize(
    ("groups", "outputs", "inputs", "together", "shape"),
    [
        (1, 20, 17, 1, (12, 2, 16, 16)),
        (20, 1, 1, 16, (12, 1, 16, 16)),
        (3, 6, 10, 3, (12, 2, 16, 16)),
        (5, 8, 24, 2, (54, 1, 16, 16)),
    ],
)
def test_filters(groups, outputs, inputs, together, shape):
    def place(n, c, h, w):
        group = n // outputs
        n, c = group % together * outputs + n % outputs, group % together * inputs + c
        block = group // together * -(-together * inputs // 16) + c // 16
        return (block * 2 + h) * 3 + w, n // 16, n % 16, c % 16

    array = numbered(groups * outputs, inputs, 2, 3)
    assert_placed(array, "NCHW", "FRACTAL_Z", shape, place, groups=groups)


def test_unknown_dimensions_stay_unknown():
    assert layouts.device_shape((-1, 7, 7, 3), "NHWC", "NC1HWC0", 16) == (-1, 1, 7, 7, 16)
    assert layouts.device_shape((-1, 20), "ND", "FRACTAL_NZ", 16) == (2, -1, 16, 16)


def test_an_integer_format_is_taken_apart():
    assert layouts.unpack_format(29) == ("FRACTAL_NZ", 1, None)
    assert layouts.unpack_format(0x05002004) == ("FRACTAL_Z", 32, 16)
    assert layouts.unpack_format(200).name == "FORMAT_200"


def test_refusals():
    with pytest.raises(gelite.Error, match="no conversion between NCHW and FRACTAL_ZZ"):
        layouts.to_device(numbered(1, 1, 1, 1), "NCHW", "FRACTAL_ZZ")
    with pytest.raises(gelite.Error, match="must have rank 4, got rank 3"):
        layouts.to_device(numbered(1, 1, 1), "NCHW", "NC1HWC0")
    with pytest.raises(gelite.Error, match="groups must divide the 5 filters"):
        layouts.to_device(numbered(5, 1, 1, 1), "NCHW", "FRACTAL_Z", groups=2)
    with pytest.raises(gelite.Error, match=r"must have shape \(2, 1, 16, 16\) in FRACTAL_NZ"):
        layouts.from_device(numbered(1, 1, 16, 16), "FRACTAL_NZ", "ND", (4, 17))
