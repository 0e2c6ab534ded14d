"""Dumps of ONNX models, with the kernels named as atc names them."""

import json

import numpy as np
import pytest

import gelite
from gelite.formats.models import read_model
from gelite.verify import compare_dump
from gelite.verify.dumps.kernel_names import Spellings
from tests.support import run_command, shared
from tests.verify.device import stored, write_kernel
from tests.verify.onnx_models import onnx_file

RNG = np.random.default_rng(0)
X, W, B = (np.float16(RNG.standard_normal(x)) for x in ((4, 16), (16, 16), (4, 16)))
BODY = """
    ["/fc/Gemm"] h = Gemm (x, w, b)
    ["/act/Sigmoid"] gate = Sigmoid (h)
    ["/act/Mul"] a = Mul (h, gate)
    first, second = Split <axis = 1> (a)
    y = Sub (first, second)
"""
KERNELS = {  # the name, and what the compiled model says it holds
    "product": ("PartitionedCall_/fc/Gemm_MatMulV2_7", ["/fc/Gemm"]),
    "sum": ("PartitionedCall_/fc/Gemm_Add_8", ["/fc/Gemm"]),
    "swish": ("/act/Sigmoid/act/Mul", ["/act/Sigmoid", "/act/Mul"]),
    "split": ("Split_0", []),
    "difference": ("Sub_1", []),
}


@pytest.fixture
def model(tmp_path):
    signature = "(float[N, 16] x) => (float[N, 8] y)"
    return onnx_file(tmp_path, signature, BODY, w=np.float32(W), b=np.float32(B))


def dump(folder, wrong=None, suffix="", names=None):
    """NumPy plays the device; the kernel `wrong` makes its last result 5% too large."""
    steps = iter(range(99))

    def kernel(key, inputs, *outputs):
        results = [np.float16(x) for x in outputs]
        results[-1] *= 1.05 if key == wrong else 1
        name = (names or {}).get(key, KERNELS[key][0]) + suffix
        tensors = ([stored(x, "FRACTAL_NZ") for x in side] for side in (inputs, results))
        write_kernel(folder / "dump", "Kernel", name, *tensors, next(steps))
        return results if len(results) > 1 else results[0]

    product = kernel("product", [X, W], np.float32(X) @ W)
    h = kernel("sum", [product, B], product + B)
    a = kernel("swish", [h], h / (1 + np.exp(-np.float32(h))))
    first, second = kernel("split", [a], a[:, :8], a[:, 8:])
    kernel("difference", [first, second], first - second)
    return folder / "dump"


@pytest.mark.parametrize("suffix", ["", "_ascend_mbatch_batch_1"])
@pytest.mark.parametrize(
    ("wrong", "node"),
    [(None, None), ("product", "/fc/Gemm"), ("swish", "/act/Mul"), ("split", "Split_0")],
)
def test_a_wrong_kernel_is_named_by_its_onnx_node(tmp_path, model, wrong, node, suffix):
    found = compare_dump(dump(tmp_path, wrong, suffix), model)
    assert found.at_fault == ([node] if node else [])
    assert (found.passed, found.notes) == (not wrong, [])
    assert [(x.node, x.output, x.type, x.covers) for x in found.nodes[:4]] == [
        ("/fc/Gemm", 0, "Gemm", ("/fc/Gemm",)),
        ("/act/Mul", 0, "Mul", ("/act/Sigmoid", "/act/Mul")),
        ("Split_0", 0, "Split", ("Split_0",)),
        ("Split_0", 1, "Split", ("Split_0",)),
    ]


def test_the_compiled_model_maps_kernels_whose_names_say_nothing(tmp_path, model):
    names = {key: f"kernel{number}" for number, key in enumerate(KERNELS) if KERNELS[key][1]}
    ops, previous = [{"name": "x", "type": "Data"}], "x"
    for key, (name, merged) in KERNELS.items():
        attr = {"key": "_datadump_original_op_names", "value": {"list": {"s": merged}}}
        name = names.get(key, name)
        ops.append({"name": name, "type": "Fused", "input": [f"{previous}:0"], "attr": [attr]})
        previous = name
    (tmp_path / "om.json").write_text(json.dumps({"graph": [{"name": "g", "op": ops}]}))
    folder = dump(tmp_path, "swish", names=names)
    assert compare_dump(folder, model, fusion_map=tmp_path / "om.json").at_fault == ["/act/Mul"]
    assert "match no node" in compare_dump(folder, model, {"x": np.float32(X)}).notes[0]


def test_an_expansion_that_ends_in_a_fused_kernel_raises_no_alarm(tmp_path, model):
    joined = KERNELS["sum"][0] + KERNELS["swish"][0]
    folder = dump(tmp_path, names={"swish": joined})
    next(folder.glob("*Add_8.*")).unlink()
    found = compare_dump(folder, model)
    assert found.passed
    assert found.nodes[0].covers == ("/fc/Gemm", "/act/Sigmoid", "/act/Mul")


def test_the_names_of_a_real_compiled_model():
    compiled = read_model(shared("data/public/om/nms_model.json"))
    names = Spellings(["Gather_1", "Gather_1221", "Concat_1211", "Slice_1218", "const_data_2"])
    for node in compiled.nodes:
        if merged := node.attrs.get("_datadump_original_op_names"):
            assert tuple(member.node for member in names.members(node.name)) == merged


def test_a_transposition_after_a_kernel_holds_its_result(tmp_path):
    model = onnx_file(tmp_path, "(float[4, 16] x) => (float[4, 16] y)", "[N_1] y = Neg (x)")
    steps = {
        "_Input0_TransposeBefore": (X, X.T),
        "": (X.T, -X.T),
        "_Output0TransposeAfter": (-X.T, -X),
    }
    for step, (suffix, (x, y)) in enumerate(steps.items()):
        write_kernel(tmp_path / "dump", "K", f"N_1{suffix}", [stored(x)], [stored(y)], step)
    found = compare_dump(tmp_path / "dump", model, {"x": np.float32(X)})
    assert (found.passed, found.notes) == (True, [])


def test_a_run_dumps_the_outputs_of_onnx_nodes_under_their_names(tmp_path, model):
    np.savez(tmp_path / "x.npz", x=np.float32(X))
    options = ["-i", tmp_path / "x.npz", "--backend", "reference", "--dump", tmp_path / "dump"]
    assert run_command("run", model, *options).returncode == 0
    names = {path.name.rsplit(".", 2)[0] for path in (tmp_path / "dump").iterdir()}
    assert names == {
        "x.0",
        "w.0",
        "b.0",
        "_fc_Gemm.0",
        "_act_Sigmoid.0",
        "_act_Mul.0",
        "Split_0.0",
        "Split_0.1",
        "Sub_1.0",
    }
    gelite.save(gelite.load(model), tmp_path / "model.air")
    assert compare_dump(tmp_path / "dump", tmp_path / "model.air").nodes[3].type == "Gemm"
