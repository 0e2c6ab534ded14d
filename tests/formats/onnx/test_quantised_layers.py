"""Quantised layers run on the integer kernels, and give what integer arithmetic does."""

import numpy as np
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper, save

import gelite


def saved(folder, nodes, feeds, constants, dtype=np.float32):
    def described(name, dtype, shape=None):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    graph = helper.make_graph(
        nodes,
        "layers",
        [described(name, x.dtype, [None, *x.shape[1:]]) for name, x in feeds.items()],
        [described("y", np.dtype(dtype))],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=9), folder / "model.onnx")
    return str(folder / "model.onnx")


def run(path, feeds):
    steps = []
    return gelite.load(path).run(feeds, observer=steps.append)["y"], [x.operator for x in steps]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_residual_block_in_qdq_form(tmp_path, dtype):
    """The scales are powers of two, so that every step is exact, ties included."""
    rng, low = np.random.default_rng(0), np.iinfo(dtype).min
    x = rng.integers(low, low + 256, (2, 18, 9, 7), dtype)
    zeros = {name: dtype(low + zero) for name, zero in zip("xaby", (99, 0, 131, 5), strict=True)}
    scales = {"x": 2.0**-4, "a": 2.0**-2, "b": 2.0**-1, "y": 2.0**-1}
    constants = {f"{name}_zero": zero for name, zero in zeros.items()}
    constants |= {f"{name}_scale": np.float32(scale) for name, scale in scales.items()}
    for name, shape in (("v", (24, 18, 3, 3)), ("w", (18, 24, 1, 1))):
        constants[name] = rng.integers(-127, 128, shape, np.int8)
        constants[f"{name}_scale"] = np.float32(2.0 ** rng.integers(-8, -5, shape[0]))
        constants[f"{name}_bias"] = np.float32(rng.integers(-9, 9, shape[0]))

    def step(kind, source, target, by):
        return helper.make_node(f"{kind}Linear", [source, f"{by}_scale", f"{by}_zero"], [target])

    nodes = [
        *(helper.make_node("DequantizeLinear", [w, f"{w}_scale"], [w * 2], axis=0) for w in "vw"),
        step("Dequantize", "x", "xx", "x"),
        helper.make_node("Conv", ["xx", "vv", "v_bias"], ["first"], pads=[1, 1, 1, 1]),
        step("Quantize", "first", "a", "a"),
        step("Dequantize", "a", "aa", "a"),
        helper.make_node("Conv", ["aa", "ww", "w_bias"], ["second"]),
        step("Quantize", "second", "b", "b"),
        step("Dequantize", "b", "bb", "b"),
        helper.make_node("Add", ["bb", "xx"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["rectified"]),
        step("Quantize", "rectified", "y", "y"),
    ]

    def real(q, name):
        return (q.astype(float) - zeros[name]) * scales[name]

    def stored(value, name):
        return np.clip(np.rint(value / scales[name]) + zeros[name], low, low + 255)

    def convolved(image, name, pad):
        weights = constants[name] * constants[f"{name}_scale"][:, None, None, None].astype(float)
        padded = np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        windows = sliding_window_view(padded, weights.shape[2:], (2, 3))
        return (
            np.einsum("nchwij,ocij->nohw", windows, weights)
            + constants[f"{name}_bias"][:, None, None]
        )

    a = stored(convolved(real(x, "x"), "v", 1), "a")
    b = stored(convolved(real(a, "a"), "w", 0), "b")
    wanted = stored(np.maximum(real(b, "b") + real(x, "x"), 0), "y")
    y, steps = run(saved(tmp_path, nodes, {"x": x}, constants, dtype), {"x": x})
    assert len(np.unique(wanted)) > 100
    np.testing.assert_array_equal(y, wanted)
    assert [name for name in steps if name != "Transpose"] == ["IntegerConv2D"] * 2


@pytest.mark.answers("internal.BlockMatMul")
@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize(
    ("bits", "depth", "block", "zeros"),
    [(4, 576, 32, None), (4, 200, 64, "uint8"), (4, 96, 16, "float32"), (8, 300, 256, "uint8")],
)
def test_packed_weights_against_onnx_runtime(tmp_path, backend, rows, bits, depth, block, zeros):
    rng, columns, blocks = np.random.default_rng(0), 70, -(-depth // block)
    constants = {
        "codes": rng.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8),
        "scales": np.float32(rng.uniform(-1, 1, columns * blocks)),
    }
    if zeros == "uint8":
        constants["zeros"] = rng.integers(0, 256, columns * -(-blocks * bits // 8), np.uint8)
    elif zeros:
        constants["zeros"] = np.float32(rng.uniform(0, 15, columns * blocks))
    attrs = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    node = helper.make_node(
        "MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", **attrs
    )
    feeds = {"x": rng.standard_normal((1, rows, depth), np.float32)}
    path = saved(tmp_path, [node], feeds, constants)
    (wanted,) = onnxruntime.InferenceSession(path).run(None, feeds)
    y, steps = run(path, feeds)
    assert "BlockMatMul" in steps
    np.testing.assert_allclose(y, wanted, atol=3e-6 * np.abs(wanted).max(), rtol=0)
