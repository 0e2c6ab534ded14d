"""`extract`, and the commands that `audit` and `compare` offer."""

import shlex

import numpy as np
import onnx
import onnxruntime
import pytest

import gelite
from gelite.verify import extract
from tests.support import run_command
from tests.verify.device import stored, write_kernel
from tests.verify.onnx_models import onnx_file

X, NAME = np.float32([[1, 2049]]), "it's; a $(node)"


@pytest.fixture
def model(tmp_path):
    body = f"""[abs] a = Abs(x)  t = Transpose(w)  p = MatMul(a, t)
        ["{NAME}"] s = Mul(p, p)  y = Sqrt(s)"""
    path = onnx_file(tmp_path, "(float[N, 2] x) => (float[N, 2] y)", body, w=np.eye(2, dtype="f4"))
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0, location="w.bin")
    np.savez(tmp_path / "x.npz", x=X)
    return path


def arrays(path):
    return {name: array.tolist() for name, array in np.load(path).items()}


def test_nodes_keep_their_names_and_constants(model, tmp_path):
    written = extract(model, ["MatMul_1", NAME], {"x": X}, tmp_path / "out")
    assert [x.name for x in onnx.load(written).graph.node] == ["Transpose_0", "MatMul_1", NAME]
    assert arrays(tmp_path / "out/inputs.npz") == {"a": X.tolist()}
    p, s = onnxruntime.InferenceSession(written).run(None, {"a": X})
    assert arrays(tmp_path / "out/expected.npz") == {"p": p.tolist(), "s": s.tolist()}
    with pytest.raises(gelite.Error, match="it exists"):
        extract(model, "abs", {"x": X}, tmp_path / "out")
    with pytest.raises(gelite.Error, match="no node 'none'"):
        extract(model, "none", {"x": X}, tmp_path / "other")


def follow_offer(folder, *command):
    done = run_command(*command, "--input", "x.npz", cwd=folder)
    _, *offered = shlex.split(done.stdout.splitlines()[-1])
    followed = run_command(*offered, cwd=folder)
    assert (done.returncode, followed.returncode) == (1, 0), followed.stderr
    return arrays(folder / "extracted/inputs.npz")


def test_the_audit_offers_the_simulated_inputs(model, tmp_path):
    assert follow_offer(tmp_path, "audit", model, "--backend", "reference") == {"p": [[1, 2048]]}


def test_a_comparison_offers_the_dumped_inputs(model, tmp_path):
    write_kernel(tmp_path / "dump", "MatMul", "MatMul_1", [], [stored(np.float16(X))], 0)
    write_kernel(tmp_path / "dump", "Mul", NAME, [], [stored(X)], 1)
    assert follow_offer(tmp_path, "compare", "dump", model) == {"p": [[1, 2048]]}
