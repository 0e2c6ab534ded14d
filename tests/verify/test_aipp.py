"""Static AIPP, against values worked by hand."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.verify import apply_aipp, compare_dump
from tests.support import run_command, shared
from tests.verify.device import stored, write_kernel


def graph_of(*shape):
    builder = gelite.GraphBuilder()
    return builder.build(ops.Neg(builder.input("image", shape, "float32")))


def config(folder, format="RGB888_U8", **fields):
    lines = "\n".join(f"  {key}: {value}  # 注释" for key, value in fields.items())
    text = f"aipp_op {{\n  aipp_mode: static\n  input_format: {format}\n{lines}\n}}\n"
    (folder / "aipp.cfg").write_text(text, "gbk")
    return folder / "aipp.cfg"


def converted(path, shape, image):
    return apply_aipp(path, graph_of(*shape), {"image": np.uint8(image)})["image"]


def test_colours_are_swapped_and_each_step_of_normalising_rounds(tmp_path):
    path = config(
        tmp_path, rbuv_swap_switch="true", mean_chn_0=100, min_chn_1=0.3, var_reci_chn_1=0.1
    )
    green = np.float16(np.float16(200 - np.float16(0.3)) * np.float16(0.1))
    assert converted(path, (1, 3, 1, 1), [1, 200, 30]).ravel().tolist() == [-70, green, 1]


def test_the_unused_byte_is_dropped(tmp_path):
    for first, kept in {"true": [2, 3, 4], "false": [1, 2, 3]}.items():
        path = config(tmp_path, "XRGB8888_U8", ax_swap_switch=first)
        assert converted(path, (1, 3, 1, 1), [1, 2, 3, 4]).ravel().tolist() == kept


def test_cropping_and_padding_which_is_not_normalised(tmp_path):
    sizes = {"src_image_size_h": 3, "src_image_size_w": 4, "load_start_pos_h": 1}
    crop = {"crop": "true", "load_start_pos_w": 2, "crop_size_w": 2, "crop_size_h": 2}
    padding = {"padding": "true", "left_padding_size": 1, "padding_value": 9}
    path = config(tmp_path, "YUV400_U8", mean_chn_0=5, **sizes, **crop, **padding)
    assert converted(path, (1, 1, 2, 3), np.arange(12))[0, 0].tolist() == [[9, 1, 2], [9, 5, 6]]


def test_rgb_becomes_yuv_with_the_output_bias(tmp_path):
    matrix = {f"matrix_r{i}c{j}": 77 * (i == j) for i in range(3) for j in range(3)}
    path = config(tmp_path, csc_switch="true", **matrix)
    assert converted(path, (1, 2, 2, 3), [5, 10, 255] * 4)[0, 0, 0].tolist() == [18, 131, 205]


def test_the_vendors_sample_turns_yuv_into_rgb():
    image = np.full((336, 224), 100)
    image[224:] = 128
    image[225, 2:4] = 90, 200  # U and V of the block at row 2, column 2
    y = converted(shared("data/public/aipp/resnet50_yuv.cfg"), (1, 3, 224, 224), image)[0]
    assert y[:, 0, 0].tolist() == [100 - 123, 100 - 117, 100 - 104]
    assert y[:, 2, 2].tolist() == y[:, 3, 3].tolist() == [201 - 123, 62 - 117, 33 - 104]
    with pytest.raises(gelite.UnsupportedError, match="dynamic"):
        converted(shared("data/public/aipp/dynamic.cfg"), (1, 3, 224, 224), image)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mean_chn0": 1}, "line 4.*mean_chn0"),
        ({"resize": "true"}, "does not model resize"),
        ({"src_image_size_h": 8, "src_image_size_w": 8}, "gives the height 8, and input 'image'"),
        ({"crop": "true"}, "need src_image_size"),
        ({"related_input_rank": 1}, "has no input 1"),
        ({}, r"uint8 of shape \[1, 2, 5, 3\], got uint8 of shape \[1, 3, 2, 5\]"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, fields, message):
    with pytest.raises(gelite.Error, match=message):
        converted(config(tmp_path, **fields), (1, 3, 2, 5), np.zeros((1, 3, 2, 5)))


IMAGE = np.arange(30, dtype=np.uint8).reshape(1, 2, 5, 3)


def test_run_and_audit_take_the_bytes_of_an_image(tmp_path):
    gelite.save(graph_of(-1, 3, 2, 5), tmp_path / "model.air")
    IMAGE.tofile(tmp_path / "image.bin")
    options = ["model.air", "-i", "image=image.bin", "--aipp", config(tmp_path, var_reci_chn_0=1e4)]
    assert run_command("run", *options, "--output", "y.npy", cwd=tmp_path).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[0, 1], -1.0 * IMAGE[0, ..., 1])
    assert run_command("audit", *options, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(("mean", "at_fault"), [(None, []), (7, []), (9, ["image_huawei_aipp"])])
def test_the_aipp_kernel_of_a_dump_gives_the_input_and_is_judged(tmp_path, mean, at_fault):
    x = np.float16(IMAGE.transpose(0, 3, 1, 2)) - np.float16([7, 0, 0]).reshape(3, 1, 1)
    folder, blocked = tmp_path / "dump", stored(x, "NC1HWC0")
    write_kernel(folder, "Aipp", "image_huawei_aipp", [stored(IMAGE, "NHWC")], [blocked])
    write_kernel(folder, "Neg", "Neg", [], [stored(-x)], 1)
    aipp = mean and config(tmp_path, mean_chn_0=mean)
    found = compare_dump(folder, graph_of(1, 3, 2, 5), aipp=aipp)
    assert (found.at_fault, found.passed) == (at_fault, not at_fault)
