"""Nothing writes over a file that it reads, or puts one format into a file named as another."""

import shutil

import numpy as np
import onnx
import pytest

import gelite
from gelite import verify
from tests.formats.onnx.support import parsed
from tests.support import run_command


@pytest.fixture
def folder(tmp_path):
    model = parsed(
        "g (float[2, 64] x) => (float[2, 64] y) { y = MatMul(x, w) }", w=np.eye(64, dtype="f4")
    )
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    shutil.copy(tmp_path / "model.onnx", tmp_path / "nameless")
    np.savez(tmp_path / "in.npz", x=np.ones((2, 64), "f4"))
    np.savez(tmp_path / "expected.npz", y=np.ones((2, 64), "f4"))
    np.ones((2, 64), "f4").tofile(tmp_path / "x.bin")
    (tmp_path / "link.npz").symlink_to("in.npz")
    (tmp_path / "keep.cfg").write_text("MatMul_0\n")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "run model.onnx --input in.npz --output weights.bin",
        "run model.onnx --input in.npz --output link.npz",
        "run model.onnx --input x=x.bin --output ./x.bin",
        "run model.onnx --input in.npz --expect expected.npz --output expected.npz",
        "audit nameless --input in.npz --csv report.csv --html nameless",
        "audit model.onnx --input in.npz --keep-dtype keep.cfg --write-keep-dtype keep.cfg",
        "audit model.onnx --input in.npz --write-keep-dtype other.onnx",
        "audit model.onnx --input in.npz --csv report.html",
        "compare x.bin x.bin --dtype float32 --csv x.bin",
    ],
)
def test_commands(folder, command):
    before = contents(folder)
    done = run_command(*command.split(), cwd=folder)
    assert done.returncode == 2
    assert "is an input" in done.stderr or "this name is for" in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["model.onnx", "new.pb", "new.npz", "new.txt", "NEW.OM"])
def test_a_graph_is_not_saved_under_the_name_of_another_format(folder, name):
    before = contents(folder)
    with pytest.raises(gelite.ArgumentError, match=r"not for a GE graph; end it in \.air"):
        gelite.save(gelite.load(folder / "model.onnx"), folder / name)
    assert contents(folder) == before


def test_a_report_remembers_what_was_read_for_it(folder):
    report, before = verify.audit(folder / "nameless", folder / "in.npz"), contents(folder)
    for write in (report.write_csv, report.write_html, report.write_keep_dtype):
        for name in ("nameless", "weights.bin"):
            with pytest.raises(gelite.ArgumentError, match="is an input"):
                write(folder / name)
    assert contents(folder) == before
    for _ in range(2):
        report.write_html(folder / "report.html")
