import json
import os

from tests.support import ROOT, run_command

MLP = ROOT / "examples" / "mlp"


def test_a_run_after_warmup_compiles_nothing(tmp_path):
    env = {**os.environ, "GELITE_CACHE_DIR": str(tmp_path), "GELITE_SHIPPED_KERNELS": "0"}
    arguments = "Softmax", "--dtype", "float32", "--model", MLP / "model.air", "--json"
    warmed = run_command("warmup", *arguments, env=env)
    assert "compiling" in warmed.stderr
    assert json.loads(warmed.stdout)["kernels"] == len(list(tmp_path.iterdir()))
    assert list(tmp_path.glob("softmax_columns*"))
    ran = run_command("run", MLP / "model.air", "--input", MLP / "inputs.npz", env=env)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_warmup_refuses_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    done = run_command("warmup", env={**os.environ, "GELITE_CACHE_DIR": str(tmp_path / "file")})
    assert done.returncode == 2
    assert "set GELITE_CACHE_DIR" in done.stderr


def test_ops_lists_shows_and_suggests():
    listed = {(x["name"], x["generation"]) for x in json.loads(run_command("ops", "--json").stdout)}
    assert {("Softmax", "main"), ("FusedBatchNormV2", "legacy")} <= listed
    assert "depth_radius: Int; default 5; must be at least 0" in run_command("ops", "LRN").stdout
    unknown = run_command("ops", "Softmx")
    assert unknown.returncode == 2
    assert "did you mean Softmax" in unknown.stderr
