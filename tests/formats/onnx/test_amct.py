"""AMCT's deploy models, against integer arithmetic in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gelite
from gelite.atc import simulate
from gelite.verify import adapt, audit, compare_dump, extract
from tests.support import shared
from tests.verify.device import stored, write_kernel
from tests.verify.onnx_models import onnx_file

RNG = np.random.default_rng(5)


def weights_of(*shape):
    return RNG.integers(-127, 128, shape, np.int8)


def words(scales):
    return np.asarray(scales, np.float32).view(np.uint32).astype(np.uint64)


def centred(x, scale, offset, dtype=np.float32):
    steps = x.astype(dtype) * dtype(scale) + dtype(offset)
    return np.clip(np.rint(steps), -128, 127).astype(np.int64) - offset


IMAGE = RNG.normal(size=(2, 3, 6, 6)).astype(np.float32)
W1, B1 = weights_of(4, 3, 3, 3), RNG.integers(-999, 999, 4, np.int32)
W2, B2 = weights_of(5, 144), RNG.integers(-999, 999, 5, np.int32)
S1, S2 = RNG.uniform(1e-5, 9e-5, 4).astype(np.float32), np.float32([3.3e-6])
NETWORK = """
    q = AscendQuant<scale = 41.3, offset = -7.0, dst_type = "INT8">(x)
    c = Conv<pads = [1, 1, 1, 1]>(q, w1, b1)
    d = AscendDequant<dtype = 0>(c, s1)
    r = Relu(d)
    p = AscendQuant<scale = 97.1, offset = -128.0, dst_type = "INT8">(r)
    f = Flatten(p)
    g = Gemm<transB = 1>(f, w2, b2)
    y = AscendDequant<dtype = 0>(g, s2)
"""


@pytest.fixture
def network(tmp_path):
    weights = {"w1": W1, "b1": B1, "s1": words(S1), "w2": W2, "b2": B2, "s2": words(S2)}
    return onnx_file(tmp_path, "(float[N, 3, 6, 6] x) => (float[N, 5] y)", NETWORK, 11, **weights)


def network_in_numpy(steps=np.float32, bits=0xFFFFFFFF):
    first, second = ((x.view(np.uint32) & np.uint32(bits)).view(np.float32) for x in (S1, S2))
    padded = np.pad(centred(IMAGE, 41.3, -7, steps), [(0, 0), (0, 0), (1, 1), (1, 1)])
    sums = np.einsum("nchwij,ocij->nohw", sliding_window_view(padded, (3, 3), (2, 3)), W1)
    hidden = np.maximum((sums + B1[:, None, None]).astype(np.float32) * first[:, None, None], 0)
    return (centred(hidden, 97.1, -128, steps).reshape(2, -1) @ W2.T + B2) * second


def test_a_network_with_offsets(network, backend):
    y = gelite.load(network).run({"x": IMAGE})["y"]
    np.testing.assert_allclose(y, network_in_numpy(), rtol=1e-6)


@pytest.mark.parametrize(
    ("soc", "steps"),
    [("Ascend310P3", np.float16), ("Ascend910B3", np.float16), ("Ascend950PR_9599", np.float32)],
)
def test_each_chip_quantises_in_its_own_way(network, backend, soc, steps):
    y = simulate(network, soc=soc, precision_mode="origin").run({"x": IMAGE})["y"]
    np.testing.assert_allclose(y, network_in_numpy(steps, 0xFFFFE000), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"soc": "Ascend310P3"}])
def test_small_scales_survive_float16(network, options):
    assert 0 < audit(network, {"x": IMAGE}, **options).error < 0.01


@pytest.mark.parametrize(
    ("name", "soc"), [("float16", "Ascend910B3"), ("float32_950", "Ascend950PR_9599")]
)
def test_the_vendors_quantised_values(tmp_path, backend, name, soc):
    stored = np.load(shared(f"data/atc/AscendQuant__steps_in_{name}.npz"))
    body = "y = AscendQuant<scale = 42.37, offset = -128.0>(x)"
    model = onnx_file(tmp_path, "(float[4, 128] x) => (int8[4, 128] y)", body, 11)
    y = simulate(model, soc=soc, precision_mode="origin").run({"x": stored["in.x"]})["y"]
    np.testing.assert_array_equal(y, stored["out.y"])


def layer(folder, body, x, **weights):
    """`body` leads from `q`, which stands for `4 * x`, to `c`."""
    body = f"q = AscendQuant<scale = 4.0, offset = -9.0>(x)\n{body}\ny = AscendDequant(c, s)"
    signature = f"(float{list(np.shape(x))} x) => (float[] y)"
    model = onnx_file(folder, signature, body, 11, **{"s": words([0.25]), **weights})
    return gelite.load(model).run({"x": np.float32(x)})["y"].tolist()


@pytest.mark.parametrize(
    ("body", "x", "weights", "expected"),
    [
        ("m = MatMul(q, w)\nc = Add(m, b)", [[[1, 2]]], [[3], [5]], [[[15]]]),
        ("t = Transpose(q)\nc = MatMul(q, t)", [[1, 2]], [], [[20]]),
        ("c = Gemm<transA = 1>(q, w, b)", [[1], [2]], [[3], [5]], [[15]]),
        ("c = ConvTranspose<strides = [2]>(q, w, b)", [[[1, 2]]], [[[3]]], [[[5, 2, 8]]]),
        ("c = AveragePool<kernel_shape = [2]>(q)", [[[1, 2.25]]], [], [[[1.625]]]),
        ("p = Pad(q, n)\nc = AveragePool<kernel_shape = [2]>(p)", [[[1]]], [], [[[0.5]]]),
    ],
)
def test_layers_by_hand(tmp_path, backend, body, x, weights, expected):
    constants = {"w": np.int8(weights), "b": np.int32([8]), "n": np.int64([0, 0, 1, 0, 0, 0])}
    assert layer(tmp_path, body, x, **constants) == expected


def test_antiquant_takes_the_offset_off(tmp_path):
    body = "y = AscendAntiQuant<scale = 0.5, offset = -3.0>(x)"
    model = onnx_file(tmp_path, "(int8[2] x) => (float[2] y)", body, 11)
    assert gelite.load(model).run({"x": np.int8([-3, 5])})["y"].tolist() == [0, 4]


@pytest.mark.parametrize(
    ("body", "weights", "message"),
    [
        ("c = Gemm<alpha = 2.0>(q, w)", {}, "alpha and beta must be 1"),
        ("c = Gemm(q, w, b)", {"b": np.float32([1])}, "must be int32"),
        ("c = Gemm(q, w)", {"s": words([1, 2])}, "channels"),
        ("c = Gemm(q, w)", {"s": words([1]) + 2**32}, "offsets of the weights"),
        ("i = Cast<to = 3>(x)\nc = Gemm(i, w)", {}, "needs one AscendQuant"),
    ],
)
def test_what_has_no_known_meaning_is_refused(tmp_path, body, weights, message):
    with pytest.raises(gelite.Error, match=message):
        layer(tmp_path, body, [[1, 2]], w=np.int8([[3], [5]]), **weights)


def test_an_extracted_layer_keeps_its_quantiser(network, tmp_path):
    part = gelite.load(extract(network, "Gemm_6", {"x": IMAGE}, tmp_path / "part"))
    inputs, expected = (np.load(tmp_path / f"part/{x}.npz") for x in ("inputs", "expected"))
    assert list(part.inputs) == ["r"]
    sums = centred(inputs["r"], 97.1, -128).reshape(2, -1) @ W2.T + B2
    np.testing.assert_array_equal(expected["g"], sums)


@pytest.mark.parametrize("factor", [1, 1.1])
def test_a_dump_of_an_int8_model(network, tmp_path, factor):
    y = np.float32(network_in_numpy(np.float16, 0xFFFFE000) * factor)
    write_kernel(tmp_path / "dump", "AscendDequant", "AscendDequant_7", [], [stored(y)])
    found = compare_dump(tmp_path / "dump", network, {"x": IMAGE}, soc="Ascend310P3")
    assert found.passed == (factor == 1)


def test_adapt_leaves_a_deploy_model_as_it_is(network, tmp_path):
    done = adapt(network, tmp_path / "new.onnx")
    assert not done.unmended
    assert done.passed and done.nodes == (8, 8) and done.mending.opsets == (11, 11)
