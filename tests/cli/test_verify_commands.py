import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import gelite
from gelite import ops
from gelite.cli import app
from tests.support import ROOT, run_command
from tests.verify.device import run_on_device, with_attrs

EXAMPLES = ROOT / "examples"
PLUGIN = EXAMPLES / "custom_op" / "softcap.py"


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_golden_reports_a_bad_case_and_exits_with_2(tmp_path):
    cases = [EXAMPLES / "cases" / "singleop.json", EXAMPLES / "custom_op" / "cases.csv"]
    result = run_command("golden", *cases, "--out", tmp_path)
    assert result.returncode == 2
    assert "cases.csv: line 2: unknown operator 'soft_cap'" in result.stderr
    assert "2 written, 2 bad" in result.stdout
    result = run_command("golden", *cases, "--out", tmp_path, "--plugin", PLUGIN, "--json")
    assert result.returncode == 0
    assert [case["op"] for case in json.loads(result.stdout)["cases"]][2:] == ["SoftCap"] * 2


def test_compare_exits_with_its_verdict_and_writes_reports(tmp_path):
    a, b = tmp_path / "a.bin", tmp_path / "b.bin"
    np.float16([1, 2, 3, 4]).tofile(a)
    np.float16([1, 2, 3, np.inf]).tofile(b)
    assert invoke("compare", a, a, "--dtype", "half").exit_code == 0
    files = ["--csv", tmp_path / "r.csv", "--html", tmp_path / "r.html"]
    result = invoke("compare", a, b, "--dtype", "half", "--shape", "2x2", "--json", *files)
    assert result.exit_code == 1
    worst = json.loads(result.stdout)["tensors"][0]["worst"]
    assert worst == [{"index": [1, 1], "actual": 4, "expected": "inf"}]
    assert all("FAIL" in path.read_text("utf-8") for path in files[1::2])


def test_a_dump_is_compared_and_converted(tmp_path):
    model, inputs = EXAMPLES / "bert" / "model.air", EXAMPLES / "bert" / "inputs.npz"
    faults = {"LayerNormV4_1": with_attrs(epsilon=0.1)}
    run_on_device(gelite.load(model), dict(np.load(inputs)), tmp_path / "dump", faults=faults)
    result = invoke("compare", tmp_path / "dump", model, "--input", inputs)
    assert result.exit_code == 1
    assert "the first node at fault is LayerNormV4_1" in result.stdout
    result = invoke("compare", tmp_path / "dump", model, "--input", inputs, "--json")
    assert json.loads(result.stdout)["at_fault"] == ["LayerNormV4_1"]
    result = invoke("convert", tmp_path / "dump", "--out", tmp_path / "npy", "--json")
    assert len(json.loads(result.stdout)["written"]) == len(list((tmp_path / "npy").iterdir())) > 50


def test_a_plugin_serves_audit_and_the_dump_comparison(tmp_path):
    script = f"""
import gelite, numpy
from tests.verify.device import run_on_device, with_attrs
gelite.load_plugin({str(PLUGIN)!r})
builder = gelite.GraphBuilder()
graph = builder.build(gelite.ops.SoftCap(builder.input("x", (4, 8), "float32"), cap=2.0))
gelite.save(graph, {str(tmp_path / "model.air")!r})
from pathlib import Path
feeds = {{"x": numpy.arange(32, dtype="float32").reshape(4, 8)}}
faults = {{"SoftCap": with_attrs(cap=3.0)}}
run_on_device(graph, feeds, Path({str(tmp_path / "dump")!r}), faults=faults)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
    result = run_command("compare", tmp_path / "dump", tmp_path / "model.air", "--plugin", PLUGIN)
    assert "the first node at fault is SoftCap" in result.stdout
    arguments = ["--random", "--backend", "reference", "--plugin", PLUGIN]
    assert "PASS" in run_command("audit", tmp_path / "model.air", *arguments).stdout


def test_audit_names_the_overflow_and_its_remedy(tmp_path):
    builder = gelite.GraphBuilder()
    x = ops.Mul(builder.input("x", (100,), "float32"), 1000.0)
    gelite.save(builder.build(ops.Sqrt(ops.Square(x))), tmp_path / "model.air")
    command = ["audit", tmp_path / "model.air", "--random", "--backend", "reference"]
    result = invoke(*command, "--html", tmp_path / "audit.html")
    assert result.exit_code == 1
    assert "Keep 2 nodes in float32: 'Square', 'Sqrt'" in result.stdout
    assert json.loads(invoke(*command, "--json").stdout)["out_of_range"] == ["Square"]
    assert invoke(*command, "--keep", "Square", "--keep", "Sqrt").exit_code == 0
    assert invoke(*command, "--precision", "bfloat16").exit_code == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_ends_golden_in_the_middle_of_a_case(tmp_path, jobs):
    (tmp_path / "slow.py").write_text(
        "import gelite, pathlib, time\n"
        "@gelite.custom_operator('Slow')\n"
        "def slow(x):\n"
        "    pathlib.Path('started').touch()\n"
        "    time.sleep(600)\n"
    )
    (tmp_path / "c.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes\na,Slow,4,half"
    )
    command = [sys.executable, "-m", "gelite", "golden", "c.csv", "--out", "out", f"-j{jobs}"]
    process = subprocess.Popen(
        [*command, "--plugin", "slow.py"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while not (tmp_path / "started").exists() and process.poll() is None:
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["manifest.json"]
