"""Dumps that look wrong and are not, and faults that must still show in them."""

import json

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.data.layouts import to_device
from gelite.verify import compare_dump, convert_dump
from tests.graph.support import data, net_output, op, write
from tests.support import shared
from tests.verify.device import START, run_on_device, stored, write_kernel

RNG = np.random.default_rng(0)
SCORES = {"x": RNG.standard_normal((4, 8, 8), np.float32)}
IMAGE = RNG.standard_normal((6, 40, 3, 5), np.float32)
DEVICES = pytest.mark.parametrize("saturates", [False, True], ids=["inf", "saturating"])


def attention(mask_value):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (4, 8, 8), "float32")
    mask = ops.Identity(builder.constant(np.triu(np.full((8, 8), mask_value, np.float32), 1)))
    return builder.build(ops.Tanh(ops.SoftmaxV2(ops.Mul(ops.Add(x, mask), 0.125))))


def tanh_of(shape):
    builder = gelite.GraphBuilder()
    return builder.build(ops.Tanh(builder.input("x", shape, "float32")))


@DEVICES
@pytest.mark.parametrize("model", ["llama", "gpt2"])
def test_the_mask_of_a_language_model_raises_no_alarm(tmp_path, model, saturates):
    folder = shared(f"data/graphs/{model}")
    graph, feeds = gelite.load(folder / "model.air"), dict(np.load(folder / "inputs.npz"))
    result = compare_dump(run_on_device(graph, feeds, tmp_path, saturates=saturates), graph, feeds)
    assert result.passed
    assert {node.status for node in result.nodes} == {"pass"}


@DEVICES
@pytest.mark.parametrize("mask", [-1e4, -1e5, -1e9, -np.inf])
@pytest.mark.parametrize("wrong", [None, "Add", "Mul", "SoftmaxV2"])
def test_a_mask_neither_is_a_fault_nor_hides_one(tmp_path, mask, wrong, saturates):
    def off_where_unmasked(operation, inputs, outputs):
        return [np.where(outputs[0] > -100, outputs[0] * np.float32(1.02), outputs[0])]

    graph = attention(mask)
    run_on_device(graph, SCORES, tmp_path, faults={wrong: off_where_unmasked}, saturates=saturates)
    result = compare_dump(tmp_path, graph, SCORES)
    assert result.at_fault == ([wrong] if wrong else [])
    assert result.passed is (wrong is None)
    if mask == -1e9 and not wrong:
        assert "without harm" in result.notes[0]


@DEVICES
def test_an_overflow_that_reaches_an_output_is_a_fault(tmp_path, saturates):
    builder = gelite.GraphBuilder()
    squares = ops.Square(ops.Mul(builder.input("x", (4, 8, 8), "float32"), 200.0))
    graph = builder.build(ops.Rsqrt(ops.ReduceMean(ops.Mul(squares, 2.0), [2])))
    run_on_device(graph, SCORES, tmp_path, saturates=saturates)
    assert compare_dump(tmp_path, graph, SCORES).at_fault == ["Square"]


@DEVICES
def test_a_mask_that_is_multiplied_by_zero_does_harm_only_as_inf(tmp_path, saturates):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (4, 8, 8), "float32")
    padding = ops.Identity(builder.constant(np.float32([0] * 6 + [1] * 2)))
    mask = ops.Mul(padding, -1e9)
    graph = builder.build(ops.SoftmaxV2(ops.Add(x, mask)))
    run_on_device(graph, SCORES, tmp_path, saturates=saturates)
    assert compare_dump(tmp_path, graph, SCORES).at_fault == ([] if saturates else ["Mul"])


@pytest.mark.parametrize(
    ("shape", "plain", "full"),
    [
        ((20, 3), "NCHW", (1, 20, 3, 1)),
        ((3, 20), "NCHW", (3, 20, 1, 1)),
        ((20, 3, 5), "NCHW", (1, 20, 3, 5)),
        ((3, 5), "NHWC", (1, 3, 5, 1)),
        ((3, 5, 20), "NHWC", (1, 3, 5, 20)),
    ],
)
def test_nc1hwc0_of_a_low_rank_is_read_as_its_stored_shape_implies(tmp_path, shape, plain, full):
    def blocked(array):
        return to_device(array.reshape(full), plain, "NC1HWC0"), "NC1HWC0", shape, None, 0

    x = RNG.standard_normal(shape, np.float32)
    write_kernel(tmp_path, "Tanh", "Tanh", [blocked(x)], [blocked(np.tanh(x))])
    assert compare_dump(tmp_path, tanh_of(shape), {"x": x}).passed


def write_slices(folder, result, axis, format, automatic):
    """Three slices, which finish out of order."""
    bounds = [16, 32] if axis else [1, 4]
    cuts = [3 if each == axis else 1 for each in range(4 + (format != "ND"))]
    described = {"slice_instance_num": 3, "outputCutList": [cuts], "threadMode": int(automatic)}
    parts = zip(np.split(IMAGE, bounds, axis), np.split(result, bounds, axis), strict=True)
    paths = []
    for number, (x, y) in enumerate(parts):
        name, thread = ("Tanh", number) if automatic else (f"Tanh_lxslice{number}", 0)
        file = f"Tanh.{name}.7.5.{START - number}.4.{9 + number}.{thread}.0"
        tensors = [stored(x, format)], [stored(y, format)]
        paths.append(write_kernel(folder, "Tanh", name, *tensors, 0, file, json.dumps(described)))
    return paths


@pytest.mark.parametrize("automatic", [True, False])
@pytest.mark.parametrize(("axis", "format"), [(0, "ND"), (1, "ND"), (1, "NC1HWC0")])
def test_the_slices_of_a_kernel_are_joined(tmp_path, axis, format, automatic):
    graph, result = tanh_of(IMAGE.shape), np.tanh(IMAGE)
    write_slices(tmp_path / "sound", result, axis, format, automatic)
    assert compare_dump(tmp_path / "sound", graph).passed
    (converted,) = convert_dump(tmp_path / "sound", tmp_path / "npy").written
    np.testing.assert_array_equal(np.load(converted), result)
    result[-1, -1] = 0
    write_slices(tmp_path / "wrong", result, axis, format, automatic)
    assert compare_dump(tmp_path / "wrong", graph).at_fault == ["Tanh"]


def test_a_missing_slice_is_not_the_nodes_fault(tmp_path):
    write_slices(tmp_path, np.tanh(IMAGE), 0, "ND", automatic=True)[1].unlink()
    result = compare_dump(tmp_path, tanh_of(IMAGE.shape), {"x": IMAGE})
    assert not result.passed and not result.at_fault
    assert "3 slices, and the dump has 2" in result.nodes[0].remarks[0]


@pytest.mark.parametrize("with_shape", [False, True])
@pytest.mark.parametrize(
    ("shape", "format"),
    [
        ((8,), "ND"),
        ((1, 16, 16, 16), "NC1HWC0"),
        ((2, 20, 3, 5), "NC1HWC0"),
        ((20, 33), "FRACTAL_NZ"),
    ],
)
def test_files_from_the_vendors_converter_are_read(tmp_path, shape, format, with_shape):
    def save(side, array):
        data = stored(array, format)[0]
        dims = f".{'x'.join(map(str, data.shape))}" * with_shape
        np.save(tmp_path / f"Tanh.Tanh.7.5.{START}.{side}.0{dims}.npy", data)

    x = RNG.standard_normal(shape, np.float32)
    save("input", x)
    save("output", np.tanh(x))
    assert compare_dump(tmp_path, tanh_of(shape)).passed
    assert compare_dump(tmp_path, tanh_of(shape), {"x": x}).passed
    save("output", np.sin(x))
    assert compare_dump(tmp_path, tanh_of(shape)).at_fault == ["Tanh"]


@DEVICES
def test_an_inserted_cast_of_a_mask_raises_no_alarm(tmp_path, saturates):
    graph = attention(-1e9)
    run_on_device(graph, SCORES, tmp_path, saturates=saturates)
    mask = np.triu(np.full((8, 8), -1e9, np.float32), 1)
    half = np.triu(np.full((8, 8), -65504 if saturates else -np.inf, np.float16), 1)
    write_kernel(tmp_path, "Cast", "trans_Cast_0", [stored(mask)], [stored(half)])
    assert compare_dump(tmp_path, graph, SCORES).passed


@pytest.mark.parametrize(("gain", "at_fault"), [(1.0, []), (6e4, ["Mul"])])
def test_an_underflow_is_a_fault_only_if_it_shows(tmp_path, gain, at_fault):
    feeds = {"x": np.linspace(-1, 1, 64, dtype=np.float32)}
    builder = gelite.GraphBuilder()
    x = builder.input("x", (64,), "float32")
    graph = builder.build(ops.Add(ops.Mul(x, 1e-7), ops.RealDiv(x, gain)))
    assert (
        compare_dump(run_on_device(graph, feeds, tmp_path), graph, feeds).at_fault[:1] == at_fault
    )


@pytest.mark.parametrize("skip", [(), ("HcomAllReduce",)], ids=["dumped", "not dumped"])
def test_a_sum_over_other_ranks_is_not_blamed_and_hides_no_later_fault(tmp_path, skip):
    nodes = [data("x", (4, 8, 8)), op("Neg", "Neg", "x:0")]
    nodes += [op("HcomAllReduce", "HcomAllReduce", "Neg:0", reduction="sum", group="shards")]
    nodes += [op("Abs", "Abs", "HcomAllReduce:0"), op("Tanh", "Tanh", "Abs:0")]
    (tmp_path / "model").mkdir()
    path = write(tmp_path / "model", *nodes, net_output("Tanh:0"))
    graph, tmp_path = gelite.load(path, single_rank=True), tmp_path / "dump"
    tmp_path.mkdir()
    faults = dict.fromkeys(["HcomAllReduce", "Tanh"], lambda _, __, outputs: [outputs[0] * 2])
    run_on_device(graph, SCORES, tmp_path, faults=faults, skip=skip)
    assert compare_dump(tmp_path, path, SCORES).at_fault == ["Tanh"]
    del faults["Tanh"]
    run_on_device(graph, SCORES, tmp_path, faults=faults, skip=skip)
    assert compare_dump(tmp_path, path, SCORES).at_fault == []
