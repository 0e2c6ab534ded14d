"""`gelite run`."""

import csv
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import gelite
from gelite import ops
from gelite.cli import app
from tests.graph.support import EXAMPLES, data, floats, net_output, op, write
from tests.support import run_command

MLP = EXAMPLES / "mlp"
RUN_MLP = (MLP / "model.air", "--input", MLP / "inputs.npz")
PLUGIN = """
import sys, time, gelite

@gelite.custom_operator("Triple")
def triple(x):
    if x[0] < 0:
        print("waiting", flush=True)
        time.sleep(120)
    return 3 * x
"""


def run(*arguments):
    """In this process, where a refusal arrives as an exception."""
    return CliRunner().invoke(app, ["run", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def difference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [data("a", (-1, -1)), data("b", (2,)), op("a/b c.d", "Sub", "a:0", "b:0")]
    np.save("a.npy", floats([5, 7]))
    np.savez("b.npz", b=floats(1, 2), unused=floats(0))
    floats(5, 7).tofile("a.bin")
    return write(tmp_path, *nodes, op("y" * 300, "Neg", "a/b c.d:0"), net_output("y" * 300 + ":0"))


def test_exit_statuses(tmp_path):
    passed = run_command("run", *RUN_MLP, "--expect", MLP / "expected.npz")
    assert (passed.returncode, "PASS" in passed.stdout) == (0, True)
    np.savez(tmp_path / "wrong.npz", output0=np.load(MLP / "expected.npz")["output0"] + 0.1)
    failed = run(*RUN_MLP, "--expect", tmp_path / "wrong.npz", "--json")
    assert (failed.exit_code, json.loads(failed.stdout)["comparison"]["passed"]) == (1, False)
    refused = run_command("run", MLP / "model.air")
    assert refused.returncode == 2
    assert re.fullmatch(
        r"gelite: input '\w+' .* is not fed; use --input or --random\n", refused.stderr
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "--input a=a.npy --input b.npz",
        "--input a.npy b.npz --backend reference",
        "--input a=a.bin --shape a=1,2 --weights b.npz --skip-pass all",
    ],
)
def test_inputs_from_files(difference, arguments):
    assert run(difference, *arguments.split(), "--output", "out.npz").exit_code == 0
    assert np.load("out.npz")["output0"].tolist() == [[-4, -5]]


def test_random_inputs_follow_the_seed(difference):
    def drawn(seed):
        result = run(difference, "--random", "--shape", "a=3,2", "--seed", seed, "--json")
        return json.loads(result.stdout)["outputs"][0]

    assert drawn(1) == drawn(1) != drawn(2)
    assert drawn(1)["shape"] == [3, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--random", r"input 'a': .*--shape a=\.\.\."),
        ("--random --shape a=99999999,99999999", "input 'a': .* too large"),
        ("--random --shape b=3", r"input 'b' must have shape \(2,\)"),
        ("--random --shape a=two", "--shape must look like"),
        ("--input c=a.npy", "no input 'c'; its inputs are: 'a', 'b'"),
        ("--input a.bin", "say which input a raw file is for"),
        ("--input a=a.bin", r"--shape a=\.\.\."),
        ("--input a=a.bin --shape a=3,2", "takes 24 bytes, but the file has 8"),
        ("--input a.npy --shape a=3,2", "--shape gives 'a'"),
        ("--input b.npz b.npz", "'b' is supplied by an earlier --input too"),
        ("--input a.npy b.npz --skip-pass nothing", "--skip-pass takes all, dead_nodes"),
        ("--input a.npy b.npz --backend npu", "backend must be one of"),
        ("--input a.npy b.npz --dump .", "new or empty folder"),
        ("--plugin a.bin", "a.bin: the plugin failed"),
    ],
)
def test_bad_usage(difference, arguments, message):
    with pytest.raises(gelite.Error, match=message):
        run(difference, *arguments.split())


def test_dump_names_files_for_the_vendors_tool(difference, tmp_path):
    result = run(difference, "--input", "a.npy", "b.npz", "--dump", "dump", "--fetch", "b:0")
    assert "b:0" in result.stdout
    dump = tmp_path / "dump"
    (inner,) = (x for x in dump.iterdir() if re.fullmatch(r"a_b_c_d\.0\.\d{16}\.npy", x.name))
    assert np.load(inner).tolist() == [[4, 5]]
    ((short, long),) = csv.reader((dump / "mapping.csv").read_text().splitlines())
    assert long.startswith("y" * 300 + ".0.")
    assert np.load(dump / short).tolist() == [[-4, -5]]
    assert len(list(dump.iterdir())) == 5


def test_profile():
    steps = json.loads(run(*RUN_MLP, "--profile", "--json").stdout)["profile"]
    assert steps[-1]["operator"] == "LogSoftmaxV2"
    assert not steps[-1]["ran_reference"]
    assert f"{len(steps)} steps in" in run(*RUN_MLP, "--profile").stdout


def test_a_profile_marks_steps_without_a_kernel(with_plugin, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1]))
    assert "Triple *" in run_command("run", *with_plugin, "--profile").stdout


@pytest.fixture
def with_plugin(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    model = write(tmp_path, data("x", (1,)), op("y", "Triple", "x:0"), net_output("y:0"))
    return [model, "--plugin", tmp_path / "plugin.py", "--input", tmp_path / "x.npy"]


def test_a_plugin_serves_every_command(with_plugin, tmp_path):
    np.save(tmp_path / "x.npy", floats(2))
    assert json.loads(run_command("run", *with_plugin, "--json").stdout)["outputs"][0]["max"] == 6
    assert "It can run" in run_command("inspect", *with_plugin[:3]).stdout
    assert "Triple(x) -> y" in run_command("ops", "Triple", *with_plugin[1:3]).stdout


def test_ctrl_c_ends_a_run_and_leaves_nothing_behind(with_plugin, tmp_path):
    np.save(tmp_path / "x.npy", floats(-1))
    before = set(tmp_path.iterdir())
    files = ["--dump", tmp_path / "dump", "--output", tmp_path / "out.npz"]
    with subprocess.Popen(
        [sys.executable, "-m", "gelite", "run", *with_plugin, *files],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.strip()) == (130, "")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux compiles on several cores")
def test_other_processes_fill_an_empty_kernel_cache(tmp_path):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (2, 8), "float16")
    gelite.save(builder.build(ops.Neg(x), ops.Abs(x)), tmp_path / "model.air")
    np.savez(tmp_path / "x.npz", x=(given := np.arange(-8, 8, dtype="f2").reshape(2, 8)))
    np.savez(tmp_path / "y.npz", output0=-given, output1=abs(given))
    files = [tmp_path / "model.air", "--input", tmp_path / "x.npz", "--expect", tmp_path / "y.npz"]
    spy = """if True:
        import os, gelite.cli
        from gelite.backends.cpu.simd.emit import codegen
        compile_, parent = codegen._compile, os.getpid()
        def noted(*arguments):
            os.write(1, b"parent " if os.getpid() == parent else b"child ")
            return compile_(*arguments)
        codegen._compile = noted
        gelite.cli.main()"""
    env = os.environ | {"GELITE_CACHE_DIR": str(tmp_path / "cache"), "GELITE_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", spy, "run", *files], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    compilations = re.findall(rb"parent|child", done.stdout)
    assert b"child" in compilations
    assert len(compilations) == len(list((tmp_path / "cache").glob("*.kernel")))
