"""MindSpore's primitives and control flow, against answers recorded from two releases."""

from collections import defaultdict

import numpy as np
import pytest

import gelite
from tests.support import RECORDED

CASES = defaultdict(dict)
for _path in sorted(RECORDED.glob("mindir_*.npz")):
    for _key, _array in np.load(_path).items():
        _name, _, _part = _key.partition("/")
        CASES[_name + _path.stem.removeprefix("mindir")][_part] = _array


def written(name, tmp_path):
    (path := tmp_path / "model.mindir").write_bytes(CASES[name]["graph"].tobytes())
    return path


def arrays(name, side):
    return [x for key, x in CASES[name].items() if key[0] == side]


@pytest.mark.parametrize("way", ["reference", "cpu", "saved"])
@pytest.mark.parametrize("name", CASES)
def test_mindspores_answer(name, way, tmp_path):
    graph = gelite.load(written(name, tmp_path))
    if way == "saved":
        gelite.save(graph, tmp_path / "model.air")
        graph = gelite.load(tmp_path / "model.air")
    with gelite.use_backend("cpu" if way == "cpu" else "reference"):
        results = graph.run(dict(zip(graph.inputs, arrays(name, "x"), strict=True)))
    for (key, actual), wanted in zip(results.items(), arrays(name, "y"), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, 1e-4, 1e-4, err_msg=key, strict=True)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=key, strict=True)


@pytest.mark.parametrize("name", ["counter_2_0", "counter_2_10"])
def test_an_assigned_parameter_keeps_its_value_for_the_next_run(name, tmp_path):
    graph, (x,) = gelite.load(written(name, tmp_path)), arrays(name, "x")
    start, step = graph.variables["total"].copy(), x[0] - x[1]
    for count in range(3):
        before, after = graph.run(dict.fromkeys(graph.inputs, x)).values()
        np.testing.assert_allclose(before, (start + count * step) * x, atol=1e-5)
        np.testing.assert_allclose(after, start + (count + 1) * step + x, atol=1e-5)
