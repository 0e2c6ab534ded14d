import os
import stat
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from ml_dtypes import bfloat16, float8_e5m2

import gelite
from gelite.formats.atomic import atomic_file, atomic_folder, write_text
from gelite.formats.tensors.tensor_files import (
    _SAFETENSORS_DTYPES,
    open_tensors,
    read_raw,
    read_tensors,
    write_tensors,
)

TENSORS = {
    "scope/weight": np.arange(12, dtype=np.float32).reshape(3, 4).T,
    "brain": np.array([1.5, -2], bfloat16),
    "file": np.array(7),
    "empty": np.zeros((0, 3), bool),
    "large": np.arange(1 << 19, dtype=np.int32),
}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_what_is_written_is_read_back(tmp_path, suffix):
    write_tensors(tmp_path / f"x{suffix}", TENSORS)
    assert_same(read_tensors(tmp_path / f"x{suffix}"), TENSORS)


def test_files_are_exchanged_with_numpy_and_safetensors(tmp_path):
    plain = {name: TENSORS[name].copy() for name in ("scope/weight", "empty", "large")}
    write_tensors(tmp_path / "ours.npz", plain)
    assert_same(dict(np.load(tmp_path / "ours.npz")), plain)
    safetensors.numpy.save_file(plain, tmp_path / "theirs.safetensors", {"format": "np"})
    assert_same(read_tensors(tmp_path / "theirs.safetensors"), plain)
    theirs = {
        "columns": TENSORS["scope/weight"],
        "brain": TENSORS["brain"],
        "text": np.array(["ab"]),
    }
    np.savez_compressed(tmp_path / "theirs.npz", **theirs, swapped=np.array([1, 2], ">i4"))
    assert_same(read_tensors(tmp_path / "theirs.npz"), theirs | {"swapped": np.int32([1, 2])})


def test_a_large_file_is_never_changed(tmp_path):
    write_tensors(tmp_path / "x.npy", {"x": TENSORS["large"]})
    array = read_tensors(tmp_path / "x.npy")["x"]
    array[:] = 0
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), TENSORS["large"])


def test_a_one_byte_type_must_be_named(tmp_path):
    write_tensors(tmp_path / "x.npy", {"x": np.array([1.5], float8_e5m2)})
    with pytest.raises(gelite.FormatError, match="which one-byte type"):
        read_tensors(tmp_path / "x.npy")
    assert open_tensors(tmp_path / "x.npy", np.dtype(float8_e5m2))["x"].load() == 1.5


def test_a_raw_file_must_have_the_right_length(tmp_path):
    write_tensors(tmp_path / "x.bin", {"x": TENSORS["scope/weight"]})
    np.testing.assert_array_equal(
        read_raw(tmp_path / "x.bin", "float", (-1, 3)), TENSORS["scope/weight"]
    )
    with pytest.raises(gelite.FormatError, match="takes 20 bytes, but the file has 48"):
        read_raw(tmp_path / "x.bin", "float32", (5,))


def test_numbers_written_as_text_are_not_taken_for_raw_bytes(tmp_path):
    np.savetxt(path := tmp_path / "x.txt", [1, 2], "%.1f")  # 8 bytes, as two float32 have
    with pytest.raises(gelite.FormatError, match="no tensors from text"):
        read_raw(path, "float32", (2,))
    np.float32([1, 2]).tofile(path)
    assert read_raw(path, "float32").tolist() == [1, 2]


def test_pickles_and_false_sizes_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", x=np.array([{}], object))
    with pytest.raises(gelite.FormatError, match=r"pickled\.npz: x: .*never loads"):
        read_tensors(tmp_path / "pickled.npz")
    with (tmp_path / "huge.npy").open("wb") as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(gelite.FormatError, match="cut short"):
        read_tensors(tmp_path / "huge.npy")


def test_an_interrupted_write_leaves_what_was_there(tmp_path):
    write_text(tmp_path / "x", "old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "x") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "folder") as draft:
        (draft / "y").write_text("new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"x": "old"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")
def test_a_write_that_runs_out_of_room_leaves_what_was_there(tmp_path):
    names = ["x.bin", "x.npy", "x.npz", "x.safetensors"]
    for name in names:
        (tmp_path / name).write_text("old")
    script = f"""
import resource, numpy
from gelite.formats.tensors.tensor_files import write_tensors
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for name in {names}:
    try:
        write_tensors(name, {{"x": numpy.ones(5000)}})
    except OSError as error:
        print(error.filename)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
        == names
    )
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == dict.fromkeys(names, "old")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and pipes")
def test_links_modes_and_pipes_survive_a_write(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_text(tmp_path / "pipe", "through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)


def test_every_dtype_that_safetensors_is_offered_survives(tmp_path):
    tensors = {x: np.ones(2, x) for x in _SAFETENSORS_DTYPES.values()}
    write_tensors(tmp_path / "all.safetensors", tensors)
    read = read_tensors(tmp_path / "all.safetensors")
    assert {x: (y.dtype.name, y.tobytes()) for x, y in read.items()} == {
        x: (x, y.tobytes()) for x, y in tensors.items()
    }


def test_views_of_one_storage_share_its_memory(tmp_path):
    torch = pytest.importorskip("torch")
    matrix = TENSORS["large"].reshape(-1, 4)
    torch.save(list(torch.from_numpy(matrix).T), tmp_path / "x.pt")
    columns = read_tensors(tmp_path / "x.pt")
    assert_same(columns, {str(at): column for at, column in enumerate(matrix.T)})
    assert np.may_share_memory(columns["0"], columns["3"])
