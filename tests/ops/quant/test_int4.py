"""Bitcast, and int4 in files."""

import json

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import int4
from gelite.formats.ge import writer
from gelite.formats.tensors.stored import pieces
from gelite.formats.tensors.tensor_files import open_only, open_raw, read_raw, write_tensors
from tests.support import run_command

VALUES = np.array([1, 2, 3, 4, 5, 6, 7, -8, -1], int4).reshape(3, 3)
PACKED = bytes.fromhex("214365870f")


@pytest.mark.answers("Bitcast")
def test_bitcast_is_a_view_of_the_bytes(backend):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32).T
    for name, shape in [("int32", (4, 6)), ("uint8", (4, 6, 4)), ("int16", (4, 6, 2))]:
        expected = torch.tensor(x).contiguous().view(getattr(torch, name)).numpy()
        np.testing.assert_array_equal(
            ops.Bitcast(x, type=name, keep_dim=True), expected, strict=True
        )
        y = ops.Bitcast(x, type=name)
        np.testing.assert_array_equal(y, expected.reshape(shape), strict=True)
        np.testing.assert_array_equal(ops.Bitcast(y, type="float32"), x, strict=True)
    words = x.view(np.int32)
    y = ops.Bitcast(words, type="int4")
    np.testing.assert_array_equal(
        y.astype(int), (words[..., None] << np.int32(range(28, -1, -4))) >> 28
    )
    np.testing.assert_array_equal(ops.Bitcast(y, type="int32"), words, strict=True)
    with pytest.raises(gelite.Error, match="last axis of x must have 8 elements"):
        ops.Bitcast(VALUES, type="int32")


def test_raw_files_hold_two_to_a_byte(tmp_path):
    write_tensors(path := tmp_path / "x.bin", {"x": VALUES})
    assert path.read_bytes() == PACKED
    for shape in [(3, 3), (-1, 3)]:
        assert read_raw(path, "int4", shape).tolist() == VALUES.tolist()
    assert [x.tolist() for x in pieces(open_raw(path, "int4", (3, 3)), 3)] == VALUES.tolist()
    VALUES.tofile(path)
    with pytest.raises(gelite.Error, match="takes 5 bytes, but the file has 9; int4 is packed"):
        read_raw(path, "int4", (3, 3))


def test_npy_files_hold_what_numpy_saves(tmp_path):
    write_tensors(path := tmp_path / "x.npy", {"x": VALUES})
    assert (
        np.load(path).view(int4).tolist()
        == open_only(path, int4).load().tolist()
        == VALUES.tolist()
    )


@pytest.mark.parametrize("external", [False, True])
def test_constants_in_graph_files(tmp_path, external, monkeypatch):
    if external:
        monkeypatch.setattr(writer, "_SMALLEST_EXTERNAL", 0)
        monkeypatch.setattr(writer, "LARGEST_EMBEDDED_TOTAL", 0)
    builder = gelite.GraphBuilder()
    y = ops.AscendAntiQuantV2(builder.constant(VALUES), builder.input("scale", (1,), "float32"))
    gelite.save(builder.build(y), tmp_path / "m.air")
    holders = [x for x in tmp_path.rglob("*") if x.is_file() and PACKED in x.read_bytes()]
    assert [x.name != "m.air" for x in holders] == [external]
    y = gelite.load(tmp_path / "m.air").run({"scale": np.float32([2])})["output0"]
    np.testing.assert_array_equal(y, 2 * VALUES.astype(int))


def test_golden_data(tmp_path):
    (tmp_path / "x.bin").write_bytes(PACKED)
    x = {"name": "x", "format": "ND", "type": "int4", "shape": [3, 3], "value": "x.bin"}
    case = {"op": "Transpose", "case_name": "t", "output_desc": [x | {"value": None}]}
    perm = {"name": "perm", "format": "ND", "type": "int32", "shape": [2], "value": [1, 0]}
    (tmp_path / "cases.json").write_text(json.dumps([case | {"input_desc": [x, perm]}]))
    done = run_command("golden", tmp_path / "cases.json", "--out", tmp_path / "golden")
    assert done.returncode == 0, done.stdout + done.stderr
    (expected,) = tmp_path.glob("golden/*/golden_0*")
    assert expected.read_bytes() == bytes.fromhex("412785630f")
    result = tmp_path / "results" / expected.parent.name / "output_0.bin"
    result.parent.mkdir(parents=True)
    for content, status in [(expected.read_bytes(), 0), (PACKED, 1)]:
        result.write_bytes(content)
        done = run_command("compare", tmp_path / "results", tmp_path / "golden")
        assert done.returncode == status, done.stdout + done.stderr
