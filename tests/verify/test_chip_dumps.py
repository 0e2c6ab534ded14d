"""What a sound device does differently is no fault, and what was not checked is no PASS."""

import numpy as np
import pytest

from gelite.verify import compare_dump, convert_dump
from tests.verify.device import stored, write_kernel
from tests.verify.onnx_models import onnx_file

RNG = np.random.default_rng(0)
X, W, B = (np.float32(RNG.normal(size=shape)) for shape in ((8, 32), (32, 32), (32,)))
IMAGE, MATRIX = np.float32(RNG.normal(size=(1, 32, 4, 4))), "(float[8, 32] x) => (float[8, 32] y)"


def convolved(image, weights):
    return np.einsum("oc,nchw->nohw", weights, image)


def digits(x, count):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2**count), exponent - count)


def convolutions(folder, body):
    return onnx_file(
        folder, "(float[1, 32, 4, 4] x) => (float[] y)", body, w=W.reshape(32, 32, 1, 1)
    )


@pytest.mark.parametrize(
    ("kept", "flags", "sound"),
    [
        (12, {}, True),
        (11, {}, True),
        (7, {}, False),
        (12, {"soc": "Ascend910B3", "precision_mode": "origin"}, True),
        (9, {"soc": "Ascend910B3", "precision_mode": "origin"}, False),
        (11, {"soc": "Ascend910B3", "precision_mode": "origin", "allow_hf32": False}, False),
    ],
)
def test_a_float32_convolution_may_read_fewer_digits(tmp_path, kept, flags, sound):
    model = convolutions(tmp_path, "[c] y = Conv(x, w)")
    write_kernel(
        tmp_path / "dump",
        "Conv2D",
        "c",
        [],
        [stored(convolved(digits(IMAGE, kept), digits(W, kept)))],
    )
    assert compare_dump(tmp_path / "dump", model, {"x": IMAGE}, **flags).passed == sound


@pytest.mark.parametrize("factor", [1, 1.1])
def test_a_stride_may_move_to_an_earlier_convolution(tmp_path, factor):
    model = convolutions(tmp_path, "[a] h = Conv(x, w)  [b] y = Conv<strides = [2, 2]>(h, w)")
    hidden = convolved(IMAGE, W)[..., ::2, ::2]
    for step, (name, y) in enumerate({"a": hidden * factor, "b": convolved(hidden, W)}.items()):
        write_kernel(
            tmp_path / "dump", "Conv2D", name, [], [stored(np.float16(y), "NC1HWC0")], step
        )
    assert compare_dump(tmp_path / "dump", model, {"x": IMAGE}).at_fault == ["a"] * (factor != 1)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_converted_product_may_hold_its_bias(tmp_path, factor):
    model = onnx_file(tmp_path, MATRIX, "[p] h = MatMul(x, w)  [s] y = Add(h, b)", w=W, b=B)
    result = stored(np.float16(X @ W + factor * B), origin=("s", 0))
    write_kernel(tmp_path / "dump", "MatMulV2", "p", [], [result])
    convert_dump(tmp_path / "dump", tmp_path / "npy")
    assert compare_dump(tmp_path / "npy", model, {"x": X}).passed == (factor == 1)


@pytest.mark.parametrize("sound", [True, False])
def test_a_converted_transdata_names_no_layout(tmp_path, sound):
    model = onnx_file(tmp_path, "(float[1, 32, 4, 4] x) => (float[] y)", "[n] y = Neg(x)")
    plain = np.float16(-IMAGE)
    blocked, folder = stored(plain, "NC1HWC0")[0], tmp_path / "dump"
    folder.mkdir()
    np.save(folder / "Neg.n.1.1.1700000000000001.output.0.npy", blocked)
    for side, array in {
        "input": blocked,
        "output": plain if sound else blocked.reshape(plain.shape),
    }.items():
        np.save(folder / f"TransData.trans_TransData_2.2.1.1700000000000002.{side}.0.npy", array)
    assert compare_dump(folder, model, {"x": IMAGE}).passed == sound


def test_no_pass_without_the_outputs_or_with_most_kernels_unmatched(tmp_path):
    model = onnx_file(tmp_path, MATRIX, "[a] h = Tanh(x)  [b] n = Neg(h)  y = Flatten(n)")

    def with_kernel(name, array):
        write_kernel(tmp_path / "dump", "Op", name, [], [stored(array)])
        return compare_dump(tmp_path / "dump", model, {"x": X})

    partial = with_kernel("a", np.tanh(X))
    assert (partial.passed, partial.at_fault, partial.coverage.unchecked) == (False, [], ("y",))
    assert "Covered: 2 of 2 dumped kernels, and 1 of 1 output" in repr(
        with_kernel("b", -np.tanh(X))
    )
    assert [with_kernel(f"other{k}", X).passed for k in range(3)] == [True, True, False]
