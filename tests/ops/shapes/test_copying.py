"""Strided copies whose innermost axes are all short."""

from unittest import mock

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.kernels.shapes import copying
from tests.guarded import guarded_copy
from tests.kernels import run_afresh


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("label", "shape", "argument", "oracle"),
    [
        ("Tile", (701, 3, 2, 4), {"multiples": [1, 2, 1, 2]}, lambda x: np.tile(x, (1, 2, 1, 2))),
        ("Tile", (1500, 3), {"multiples": [2, 3]}, lambda x: np.tile(x, (2, 3))),
        ("ReverseV2", (301, 7, 3, 3), {"axis": [0, 2]}, lambda x: x[::-1, :, ::-1]),
    ],
)
def test_small_planes_are_copied_by_table(label, shape, argument, oracle, dtype):
    x = guarded_copy(np.arange(np.prod(shape)).reshape(shape).astype(dtype), "end", writable=False)
    with mock.patch.object(copying, "_copy_small_planes", wraps=copying._copy_small_planes) as copy:
        (y,) = run_afresh(label, {"x": x, **argument})
    assert copy.called
    np.testing.assert_array_equal(y, oracle(x))


def test_small_planes_of_an_open_size():
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.Tile(builder.input("x", (500, -1, 2, 3), "int32"), [1, 2, 1, 2]))
    for size in (2, 3, 40, 90, 4):
        x = np.arange(3000 * size, dtype=np.int32).reshape(500, size, 2, 3)
        np.testing.assert_array_equal(graph.run({"x": x})["output0"], np.tile(x, (1, 2, 1, 2)))
