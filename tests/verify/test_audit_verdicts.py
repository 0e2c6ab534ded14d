"""What an audit passes and fails, and the remedies that it gives, over one sample and many."""

import json
import pickle
import re

import numpy as np
import pytest

import gelite
from gelite.verify import audit, compare, compare_outputs
from gelite.verify.judge.detections import as_detections
from gelite.verify.judge.parts import deviation
from tests.support import run_command
from tests.verify.onnx_models import onnx_file

SOC = "Ascend910B3"
RNG = np.random.default_rng(0)
VECTOR = "(float[8] x) => (float[8] y)"
TWO_ROOTS = (
    "[a] a = Mul(x, x)  [b] b = Sqrt(a)  [c] c = Mul(z, z)  [d] d = Sqrt(c)  [e] y = Add(b, d)"
)


@pytest.fixture(autouse=True)
def without_compiling():
    with gelite.use_backend("reference"):
        yield


def full(value):
    return np.full(8, value, "f4")


def test_a_branch_is_audited_and_one_that_never_ran_is_named(tmp_path):
    body = """[choice] y = If(c) <then_branch = a () => (float[8] t) {
        [square] s = Mul(x, x)  t = Sqrt(s) },
        else_branch = b () => (float[8] u) { u = Neg(x) }>"""
    model = onnx_file(tmp_path, "(float[8] x, bool c) => (float[8] y)", body)
    found = audit(model, {"x": full(1000), "c": True}, soc=SOC)
    assert found.out_of_range == ["choice_0_then_branch/square"]
    assert audit(model, {"x": full(1000), "c": True}, soc=SOC, keep=found.keep).passed
    other = audit(model, {"x": full(1000), "c": False}, soc=SOC)
    assert "no sample took the branch 'choice_0_then_branch'" in repr(other)


def test_a_float16_model_is_held_to_its_float32_meaning(tmp_path):
    model = onnx_file(
        tmp_path, "(float16[8] x) => (float16[8] y)", "[square] s = Mul(x, x)  y = Sqrt(s)"
    )
    found = audit(model, {"x": np.float16(full(600))}, soc=SOC)
    assert (found.passed, found.out_of_range, found.keep) == (False, ["square"], [])
    assert list(found.passing_modes) == ["force_fp32"]


def test_the_log_of_a_vanished_epsilon_is_marked(tmp_path):
    model = onnx_file(
        tmp_path, VECTOR, "s = Add(x, eps)  [log] y = Log(s)", eps=np.array(1e-10, "f4")
    )
    assert audit(model, {"x": np.arange(8, dtype="f4")}, soc=SOC).out_of_range == ["log"]


def test_a_remedy_leaves_headroom(tmp_path):
    model = onnx_file(tmp_path, "(float[8] x, float[8] z) => (float[8] y)", TWO_ROOTS)
    found = audit(model, {"x": full(1000), "z": full(250)}, soc=SOC)
    assert found.keep == ["a", "b", "c", "d"]
    assert audit(model, {"x": full(1000), "z": full(100)}, soc=SOC).keep == ["a", "b"]


def test_a_remedy_grows_until_the_other_samples_pass(tmp_path):
    model = onnx_file(tmp_path, "(float[8] x, float[8] z) => (float[8] y)", TWO_ROOTS)
    (tmp_path / "set").mkdir()
    for number, (x, z) in enumerate([(1, 1), (1000, 1), (2, 1000), (900, 2)]):
        np.savez(tmp_path / f"set/{number}.npz", x=full(x), z=full(z), label=0)
    found = audit(model, input_set=tmp_path / "set", soc=SOC)
    assert (found.samples, found.keep, found.unseen) == (4, ["a", "b", "c", "d"], 2)
    assert found.worst_sample.endswith("1.npz")
    assert pickle.loads(pickle.dumps(found)).out_of_range == ["a"]
    found.write_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<li>a</li><li>b</li>" in page and 'id="findings" checked' in page


def test_the_command_takes_ais_benchs_folders(tmp_path):
    model = onnx_file(tmp_path, "(float[8] x, float[8] z) => (float[8] y)", TWO_ROOTS)
    for name, values in {"x": (1, 2, 3), "z": (1, 1, 500)}.items():
        (tmp_path / name).mkdir()
        for number, value in enumerate(values):
            full(value).tofile(tmp_path / name / f"{number}.bin")
    done = run_command(
        "audit", model, "--input-set", "x,z", "--backend", "reference", "--json", cwd=tmp_path
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["samples"], report["keep"]) == (1, 3, ["c", "d"])


def test_a_norm_is_kept_whole(tmp_path):
    body = """[0] s = Pow(x, two)  [1] m = ReduceMean<axes = [-1]>(s)  [2] e = Add(m, eps)
        [3] r = Sqrt(e)  [4] n = Div(x, r)  [5] g = Mul(n, gamma)  [6] y = Tanh(g)"""
    weights = {"two": np.array(2, "f4"), "eps": np.array(1e-6, "f4"), "gamma": full(0.5)}
    model = onnx_file(tmp_path, VECTOR, re.sub(r"\[(\d)\]", r"[n\1]", body), **weights)
    assert audit(model, {"x": full(300)}, soc=SOC).keep == [f"n{k}" for k in range(6)]


def test_a_norm_that_overflows_keeps_its_residual_stream(tmp_path):
    def norm(x, y):
        return f"""[{y}_square] {y}1 = Mul({x}, {x})  {y}2 = ReduceMean<axes = [-1]>({y}1)
            {y}3 = Add({y}2, eps)  {y}4 = Sqrt({y}3)  {y} = Div({x}, {y}4)"""

    body = f"""[first] a = Add(x, x)  {norm("a", "n")}  b = Mul(n, big)
        [second] c = Add(a, b)  {norm("c", "y")}"""
    model = onnx_file(tmp_path, VECTOR, body, eps=np.array(1e-6, "f4"), big=full(300))
    found = audit(model, {"x": full(1)}, soc=SOC)
    assert found.out_of_range == ["y_square"]
    assert {"first", "second", "n_square"} < set(found.keep)
    assert audit(model, {"x": full(50_000)}, soc=SOC, keep=found.keep).passed


def test_each_part_of_an_output_is_judged_against_itself():
    exact = np.concatenate([RNG.uniform(0, 640, (1, 4, 50)), RNG.uniform(0, 1, (1, 2, 50))], 1)
    ruined = np.where(exact < 1, 0.5, exact)
    for arranged in (lambda x: x, lambda x: x.transpose(0, 2, 1), np.ravel):
        assert deviation(arranged(ruined), arranged(exact)).error > 0.3
        assert deviation(arranged(np.float16(exact)), arranged(exact)).error < 1e-3
    probabilities = np.tile([1, 1e-6, 1e-9], (20, 1))
    assert deviation(np.float16(probabilities), probabilities).error < 1e-3


def detections(rows):
    table = np.float32(rows).reshape(-1, 6)
    return {
        "boxes": table[None, :, :4],
        "scores": table[None, :, 4],
        "labels": np.int64(table[None, :, 5]),
    }


A, B, C = [0, 0, 90, 90, 0.9, 1], [300, 300, 400, 400, 0.6, 2], [100, 200, 150, 260, 0.251, 3]


@pytest.mark.parametrize(
    ("rows", "passes"),
    [
        ([B, A, C], True),
        ([A, B], True),  # one that lay at the threshold
        ([A, C], False),
        ([A, [*B[:5], 7], C], False),
        ([A, [*B[:4], 0.3, 2], C], False),
        ([[0, 0, 150, 90, 0.9, 1], B, C], False),
        ([], False),
    ],
)
def test_a_detector_is_judged_by_its_detections(rows, passes):
    assert (as_detections(detections(rows), detections([A, B, C])).error < 0.01) == passes


def test_rows_may_swap_only_behind_a_choice(tmp_path):
    body = "scores, at = TopK(x, k)  y = Gather(boxes, at)"
    model = onnx_file(
        tmp_path,
        "(float[2] x) => (float[2] scores, float[2, 4] y)",
        body,
        k=np.array([2]),
        boxes=np.float32([A[:4], B[:4]]),
    )
    found = audit(model, {"x": np.float32([0.9, 0.90001])}, soc=SOC)
    assert found.passed and "another order" in repr(found)
    ranking = onnx_file(
        tmp_path, "(float[2] x) => (int64[2] at)", "s, at = TopK(x, k)", k=np.array([2])
    )
    assert not audit(ranking, {"x": np.float32([0.9, 0.90001])}, soc=SOC).passed


def test_a_devices_final_output_may_have_its_chips_rounding(tmp_path):
    w, x = np.float32(RNG.normal(size=(64, 64))), np.float32(RNG.normal(size=(4, 64)))
    model = onnx_file(
        tmp_path, "(float[4, 64] x) => (float[4, 64] y)", "p = MatMul(x, w)  y = Relu(p)", w=w
    )
    device = np.float32(
        np.maximum(np.float16(np.float16(x).astype("f4") @ np.float16(w).astype("f4")), 0)
    )
    exact = np.maximum(x @ w, 0)
    assert not compare(device, exact).passed
    (tmp_path / "out").mkdir()
    np.savez(tmp_path / "x.npz", x=x)
    np.save(tmp_path / "exact.npy", exact)
    for factor, status in ((1, 0), (1.02, 1)):
        (device * np.float32(factor)).tofile(tmp_path / "out/cat_0.bin")
        assert compare_outputs(tmp_path / "out", model, {"x": x}, soc=SOC).passed == (not status)
        for others in (["exact.npy"], [model, "--input", "x.npz"]):
            assert (
                run_command(
                    "compare", "out/cat_0.bin", *others, "--soc", SOC, cwd=tmp_path
                ).returncode
                == status
            )


def test_files_for_a_float16_input_hold_float16(tmp_path):
    model = onnx_file(tmp_path, VECTOR, "y = Mul(x, x)")
    (tmp_path / "x").mkdir()
    for number, value in enumerate((1, 300)):
        np.float16(full(value)).tofile(tmp_path / f"x/{number}.bin")
    found = audit(model, input_set=tmp_path / "x", input_fp16_nodes="x")
    assert (found.samples, found.nodes[0].largest) == (2, 90_000)


def test_outputs_that_are_all_nan_on_both_sides_are_no_pass(tmp_path):
    with pytest.raises(gelite.Error, match="no finite output"):
        audit(onnx_file(tmp_path, VECTOR, "y = Sqrt(x)"), {"x": full(-1)})
