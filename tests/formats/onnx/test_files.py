"""Loading: names, refusals, external data, plugins, and the commands."""

import json

import numpy as np
import onnx
import pytest

import gelite
from tests.formats.onnx.programs import SMALL, X
from tests.formats.onnx.support import parsed, saved
from tests.graph.support import forget_custom_operators
from tests.support import run_command

AFFINE = """g (float[N,4] x) => (float[N,4] y) {
    [scale] scaled = Mul(x, w)
    y = Relu(scaled)
}"""
W = np.float32([1, -2, 3, -4])


def test_tensors_and_nodes_keep_their_names(tmp_path):
    graph = gelite.load(saved(parsed(AFFINE, w=W), tmp_path, "any.name"))
    assert (graph.inputs["x"].shape, list(graph.outputs)) == ((-1, 4), ["y"])
    steps = []
    results = graph.run({"x": X}, fetch=["scaled"], observer=steps.append)
    np.testing.assert_array_equal(results["scaled"], X * W)
    assert [step.node for step in steps] == ["scale", "Relu_0"]
    with pytest.raises(gelite.Error, match="'x'"):
        graph.run({"x": X[:, :3]})


def test_nodes_out_of_order_and_initializers_among_the_inputs(tmp_path):
    model = parsed(AFFINE.replace("x)", "x, float[4] w)", 1), w=W)
    model.graph.node.reverse()
    results = gelite.load(saved(model, tmp_path)).run({"x": X})
    np.testing.assert_array_equal(results["y"], np.maximum(X * W, 0))


def test_all_that_is_unsupported_is_refused_at_once(tmp_path):
    text = """g (float[3,4] x, bool c) => (float[] y) {
        [odd] a = custom.Odd(x)
        [after] b = Conv(a, a)
        [typo] d = Relu<alpha = 1.0>(a)
        [unread] e = custom.Unread(x)
        [choice] y = If(c) <
            then_branch = p () => (float[] f) { [inner] f = custom.Inner(b) },
            else_branch = q () => (float[] h) { h = Identity(d) }>
    }"""
    with pytest.raises(gelite.Error) as refusal:
        gelite.load(saved(parsed(text), tmp_path))
    message = str(refusal.value)
    assert "4 things" in message and "no attribute 'alpha'" in message and "after" not in message
    assert all(f"{name}'" in message for name in ("odd", "typo", "unread", "inner"))


@pytest.mark.parametrize(("opset", "reason"), [(5, "too old"), (99, "too new")])
def test_opsets_of_unknown_meaning(opset, reason, tmp_path):
    with pytest.raises(gelite.UnsupportedError, match=reason):
        gelite.load(saved(parsed(AFFINE, opset, w=W), tmp_path))


def test_external_data_stays_inside_the_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, options = folder / "model.onnx", {"location": "weights", "size_threshold": 0}
    onnx.save(parsed(AFFINE, **SMALL, w=W), path, save_as_external_data=True, **options)
    expected = np.maximum(X * W, 0)
    np.testing.assert_array_equal(gelite.load(path).run({"x": X})["y"], expected)
    (folder / "weights").rename(tmp_path / "weights")
    with pytest.raises(gelite.Error, match="weights"):
        gelite.load(path)
    (folder / "weights").symlink_to(tmp_path / "weights")
    for location in ("weights", "../weights", str(tmp_path / "weights")):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[-1].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(gelite.Error, match="outside"):
            gelite.load(path)
        graph = gelite.load(path, allow_outside_paths=True)
        np.testing.assert_array_equal(graph.run({"x": X})["y"], expected)


CUSTOM = """g (float[N,4] x) => (float[N,4] y) {
    low, high = custom.Bounds<margin = 0.5, flip = 1>(x, x)
    y = Sub(high, low)
}"""


def test_a_plugin_supplies_another_domain(tmp_path):
    declare = gelite.custom_operator(
        "Bounds", inputs=["x*"], outputs=["low", "high"], attrs={"margin": float, "flip": False}
    )
    try:
        declare(lambda x, margin, flip: (x[0] - margin, x[1] + margin)[:: -1 if flip else 1])
        y = gelite.load(saved(parsed(CUSTOM), tmp_path)).run({"x": X})["y"]
        np.testing.assert_array_equal(y, np.full_like(X, -1))
        with pytest.raises(gelite.Error, match="extra"):
            gelite.load(saved(parsed(CUSTOM.replace("flip", "extra")), tmp_path))
    finally:
        forget_custom_operators()


def test_a_namesake_in_another_domain_is_not_taken_for_ours(tmp_path):
    with pytest.raises(gelite.UnsupportedError, match="domain 'custom'"):
        gelite.load(saved(parsed(AFFINE.replace("Relu", "custom.Relu"), w=W), tmp_path))


def test_inspect_speaks_in_the_terms_of_the_file(tmp_path):
    path = saved(parsed(CUSTOM), tmp_path)
    done = run_command("inspect", path, "--json", "--atc", "--write-plugin", tmp_path / "plugin.py")
    document = json.loads(done.stdout)
    assert document["operators"] == {"Sub": 1, "custom::Bounds": 1}
    assert (document["opsets"]["ai.onnx"], document["outputs"][0]["name"]) == (17, "y")
    # The graph as a whole is refused too, for the second opset that it imports.
    found = [(x["node"], x["kind"]) for x in document["atc"]]
    assert found == [("g", "refused"), ("Bounds_0", "refused")]
    assert "published sources" in document["atc_basis"] and not document["runnable"]
    assert "margin" in (tmp_path / "plugin.py").read_text()


def test_run_compares_by_the_names_of_the_outputs(tmp_path):
    np.savez(tmp_path / "in.npz", x=X)
    np.savez(tmp_path / "out.npz", y=np.maximum(X * W, 0))
    files = ["--input", tmp_path / "in.npz", "--expect", tmp_path / "out.npz"]
    done = run_command("run", saved(parsed(AFFINE, w=W), tmp_path), *files)
    assert done.returncode == 0, done.stdout + done.stderr
