"""`infer`: ais_bench's order, batches, names and formats; resuming; bad files; workers."""

import json
import os

import numpy as np
import pytest

import gelite
from gelite.verify import infer, workers
from tests.support import run_command
from tests.verify.onnx_models import onnx_file

NAMES = ["a2", "A10", "b1", "b02.jpg", "c"]  # in natural order


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gelite.use_backend("reference"):
        yield


@pytest.fixture
def model(tmp_path):
    """Batches of 2. The second output shows what shared a sample's batch."""
    for folder, names in {"x": NAMES, "k": "vwxyz"}.items():
        (tmp_path / folder).mkdir()
        for number, name in enumerate(names):
            array = np.float32([number, 0.5]) if folder == "x" else np.int32([number])
            array.tofile(tmp_path / folder / f"{name}.bin")
    for stray in ("notes.txt", "._a2.bin"):
        (tmp_path / "x" / stray).write_text("no sample")
    signature = "(float[2, 2] x, int32[2, 1] k) => (float[2, 2] y, int32[2, 1] other)"
    return onnx_file(
        tmp_path, signature, "y = Neg(x)  other = Gather(k, swap)", swap=np.array([1, 0])
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_command_writes_what_ais_bench_does(model, tmp_path):
    flags = "--input x,k --output out --output_dirname r --outfmt TXT --device 0 --batchsize 2"
    done = run_command("infer", "--model", model, *flags.split(), "--backend", "reference")
    assert done.returncode == 0, done.stderr
    stems, others = ["a2", "A10", "b1", "b02", "c"], [1, 0, 3, 2, 4]
    expected = {f"{x}_0.txt": f"-{at}.000000 -0.500000 \n".encode() for at, x in enumerate(stems)}
    expected |= {
        f"{x}_1.txt": f"{other} \n".encode() for x, other in zip(stems, others, strict=True)
    }
    assert contents(tmp_path / "out/r") == expected
    summary = json.loads((tmp_path / "out/r_summary.json").read_text())
    assert summary["filesinfo"]["2"] == {
        "infiles": ["x/c.bin", "k/z.bin"],
        "outfiles": ["out/r/c_0.txt", "out/r/c_1.txt"],
    }
    assert summary["NPU_compute_time"]["count"] == len(summary["npu_compute_time_list"]) == 3


def test_files_are_shared_among_the_inputs_in_runs(model, tmp_path):
    done = infer(
        model, "x/c.bin,x/b1.bin,k/v.bin,k/w.bin", "out", outfmt="npy", output_type="INT32"
    )
    assert np.load(f"{done.folder}/c_1.npy").tolist() == [[1]]
    assert np.load(f"{done.folder}/b1_0.npy").tolist() == [[-2, 0]]


def test_a_bad_file_is_named_and_the_rest_go_on(model, tmp_path):
    infer(model, "x,k", "out", output_dirname="r")
    (tmp_path / "x/a2.bin").write_bytes(b"12345")
    told = []
    done = infer(model, "x,k", "out", output_dirname="r", on_error=told.append)
    assert (list(done.errors), done.samples, len(told)) == (["x/a2.bin"], 4, 1)
    assert "x/a2.bin" in told[0]
    assert not (tmp_path / "out/r/a2_0.bin").exists()  # or an old result would be scored
    assert np.fromfile("out/r/A10_0.bin", "f4").tolist() == [-1, -0.5]


def test_resuming_repeats_only_what_is_missing_or_stale(model, tmp_path):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    def resumed(**options):
        return infer(model, "x,k", "out", output_dirname="r", **options).resumed

    with pytest.raises(KeyboardInterrupt):
        resumed(progress=interrupt)
    assert [resumed(), resumed()] == [2, 3]
    whole = contents(tmp_path / "out/r")
    (tmp_path / "out/r/b1_0.bin").write_bytes(b"x")
    os.utime("k/z.bin", ns=(1, 1))
    assert resumed() == 1
    assert contents(tmp_path / "out/r") == whole
    assert resumed(soc="Ascend310P3") == 0


def test_exact_and_simulated_results_of_open_shapes(tmp_path):
    model = onnx_file(tmp_path, "(float[B, N] x) => (float[B, N] y)", "y = Abs(x)")
    (tmp_path / "x").mkdir()
    for length in (1, 3):
        np.save(f"x/{length}.npy", np.full((1, length), 2049, "f4"))
    for flags, value in (({}, 2049), ({"soc": "Ascend310P3"}, 2048)):
        infer(model, "x", "out", output_dirname="r", **flags)
        assert np.fromfile("out/r/3_0.bin", "f4").tolist() == [value] * 3
    np.zeros(6, "f4").tofile("raw.bin")
    with pytest.raises(gelite.Error, match="--dymShape"):
        infer(model, "raw.bin")
    for given in ("raw.bin", None):
        done = infer(model, given, "out", outfmt="NPY", shapes="x:-1,3", dym_batch=2)
        assert np.load(done.runs[0][1][0]).shape == (2, 3)
    assert done.runs[0][1][0].endswith("pure_infer_data_0.npy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "x"}, "a folder for each"),
        ({"input": "x,out"}, "no .bin or .npy"),
        ({"input": "x/c.bin,x/c.bin,k/v.bin,k/w.bin"}, "same result files"),
        ({"output": ".", "output_dirname": "k"}, "holds inputs"),
        ({"output_batchsize_axis": 1}, "cannot be cut"),
        ({"outfmt": "CSV"}, "outfmt must be"),
        ({"shapes": "x:3,2"}, "has the shape"),
    ],
)
def test_bad_options_are_refused(model, tmp_path, options, message):
    (tmp_path / "out").mkdir()
    with pytest.raises(gelite.Error, match=message):
        infer(model, **{"input": "x,k", "output": "out"} | options)


def test_workers_write_the_same_bytes(model, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"input": "x,k", "output": "out", "soc": "Ascend310P3"}
    infer(model, output_dirname="here", **options)
    infer(model, output_dirname="jobs", jobs=2, **options)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        options["scheduler"] = cluster.scheduler_address
        infer(model, output_dirname="cluster", **options)

        def lose_the_worker(done, total):
            cluster.scale(0)
            cluster.sync(cluster._correct_state)

        monkeypatch.setattr(workers, "_WORKER_SECONDS", 1)
        with pytest.raises(gelite.Error, match="has no worker"):
            infer(model, output_dirname="lost", progress=lose_the_worker, **options)
    here, *others = (contents(tmp_path / "out" / name) for name in ("here", "jobs", "cluster"))
    assert others == [here, here]
