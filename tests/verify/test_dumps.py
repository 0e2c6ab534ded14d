import json

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.formats.models import read_model
from gelite.formats.tensors.dump_kernels import DumpedKernel, DumpTensor
from gelite.graph.graph import trace_flow
from gelite.graph.model.ir import Model, Node
from gelite.verify import compare_dump, convert_dump, replay
from gelite.verify.dumps.findings import finding_for
from gelite.verify.dumps.matching import Matching
from gelite.verify.judge.comparison import judge
from gelite.verify.judge.rules import parse_rule
from tests.support import ROOT, shared
from tests.verify.device import START, VIEWS, run_on_device, stored, with_attrs, write_kernel

BERT = ROOT / "examples" / "bert"
RNG = np.random.default_rng(0)
IMAGE = RNG.standard_normal((2, 20, 3, 5)).astype(np.float32)


@pytest.fixture(scope="module")
def bert():
    return gelite.load(BERT / "model.air"), dict(np.load(BERT / "inputs.npz"))


@pytest.fixture(scope="module")
def chain():
    """x -> Tanh -> Mul by 3 -> Sigmoid, and the value of each tensor."""
    builder = gelite.GraphBuilder()
    x = builder.input("x", IMAGE.shape, "float32")
    graph = builder.build(ops.Sigmoid(ops.Mul(ops.Tanh(x), 3.0)))
    tanh = np.tanh(IMAGE)
    return graph, {"x": IMAGE, "Tanh": tanh, "Mul": 3 * tanh, "Sigmoid": sigmoid(3 * tanh)}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hunt(bert, folder, **device):
    run_on_device(*bert, folder, **device)
    return compare_dump(folder, *bert)


def row(result, node):
    return next(each for each in result.nodes if each.node == node)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_sound_device_is_not_blamed(bert, tmp_path, dtype):
    result = hunt(bert, tmp_path, dtype=dtype)
    assert result.passed
    assert len(result.nodes) > 50
    assert {node.status for node in result.nodes} == {"pass"}


@pytest.mark.parametrize("model", ["resnet", "kv_cache", "gpt2", "train_attention", "train_cnn"])
def test_a_sound_device_is_not_blamed_in_other_models(tmp_path, model):
    folder = shared(f"data/graphs/{model}")
    result = hunt(
        (gelite.load(folder / "model.air"), dict(np.load(folder / "inputs.npz"))), tmp_path
    )
    assert result.at_fault == []
    assert result.passed


@pytest.mark.parametrize(("dtype", "epsilon"), [("float32", 1e-3), ("float16", 1e-2)])
def test_a_wrong_epsilon_is_blamed_on_its_layer_norm_alone(bert, tmp_path, dtype, epsilon):
    result = hunt(
        bert, tmp_path, dtype=dtype, faults={"LayerNormV4_1": with_attrs(epsilon=epsilon)}
    )
    assert result.at_fault == ["LayerNormV4_1"]
    assert "first node at fault is LayerNormV4_1" in repr(result)
    later = row(result, "Add_9")
    assert later.accumulated.distance > 5 * later.own.distance


def test_an_epsilon_within_the_tolerance_still_stands_out(bert, tmp_path):
    faults = {"LayerNormV4_1": with_attrs(epsilon=1e-5)}
    result = hunt(bert, tmp_path, dtype="float32", faults=faults)
    assert result.passed
    assert max(result.nodes, key=lambda node: node.own.distance).node == "LayerNormV4_1"


def test_an_overflow_is_blamed_where_it_happens(tmp_path):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (4, 64), "float32")
    squares = ops.Square(ops.Mul(x, 200.0))
    graph = builder.build(
        ops.SoftmaxV2(ops.RealDiv(squares, ops.ReduceMean(squares, [1], keep_dims=True)))
    )
    result = hunt((graph, {"x": RNG.standard_normal((4, 64), np.float32)}), tmp_path)
    assert result.at_fault == ["Square"]
    assert "overflow" in row(result, "Square").remarks[0]
    assert row(result, "SoftmaxV2").accumulated.measurement.unmatched


def test_a_wrong_layout_is_blamed_and_recognised(bert, tmp_path):
    def transposed(operation, inputs, outputs):
        return [outputs[0].T.reshape(outputs[0].shape)]

    result = hunt(bert, tmp_path, faults={"MatMulV2_4": transposed})
    assert result.at_fault == ["MatMulV2_4"]
    assert "wrong layout" in row(result, "MatMulV2_4").remarks[0]
    assert row(result, "Tanh").accumulated.distance > 0.01


def test_two_faults_are_both_found_in_order(bert, tmp_path):
    def spike(operation, inputs, outputs):
        wrong = outputs[0].copy()
        wrong.flat[7] += 0.004
        return [wrong]

    faults = {"Gelu": spike, "LayerNormV4": with_attrs(epsilon=0.1)}
    assert hunt(bert, tmp_path, dtype="float32", faults=faults).at_fault == ["LayerNormV4", "Gelu"]


def test_a_fault_in_a_node_that_was_not_dumped_shows_as_a_bad_input(bert, tmp_path):
    faults = {"LayerNormV4_2": with_attrs(epsilon=0.1)}
    result = hunt(bert, tmp_path, faults=faults, skip=(*VIEWS, "LayerNormV4_2"))
    assert result.at_fault == ["GatherV2_2"]
    assert row(result, "GatherV2_2").status == "BAD INPUT"
    assert "wrong LayerNormV4_2:0" in row(result, "GatherV2_2").remarks[0]


def test_cancelling_terms_are_not_mistaken_for_a_fault(tmp_path):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (500,), "float32")
    graph = builder.build(ops.Sub(ops.Add(x, 100.25), 100.25))
    feeds = {"x": RNG.standard_normal(500, np.float32)}
    result = hunt((graph, feeds), tmp_path, skip=("Add",))
    assert result.passed
    assert row(result, "Sub").own.distance > 0.01
    assert "rounding the inputs" in row(result, "Sub").remarks[0]


@pytest.mark.parametrize("wrong", [None, "Tanh_20"])
def test_a_dump_of_few_nodes_does_not_run_the_graph_again_for_each(tmp_path, monkeypatch, wrong):
    builder = gelite.GraphBuilder()
    x = builder.input("x", IMAGE.shape, "float32")
    for _ in range(30):
        x = ops.Add(x, ops.Tanh(x))
    graph, feeds, runs = builder.build(x), {"x": IMAGE}, []
    faults = {wrong: lambda _, __, outputs: [outputs[0] * 1.1]}
    run_on_device(graph, feeds, tmp_path, faults=faults, skip=("Add",))
    run = replay.run_operation
    monkeypatch.setattr(replay, "run_operation", lambda *x: runs.append(x) or run(*x))
    result = compare_dump(tmp_path, graph, feeds)
    assert result.at_fault == ([wrong] if wrong else [])
    assert result.nodes[-1].covers == ("Add_28", "Tanh_29")  # the earlier rows have the others
    assert 59 <= len(runs) < (200 if wrong else 60)


def test_a_rule_replaces_the_limit_on_a_nodes_own_error(chain, tmp_path):
    graph, values = chain
    write_kernel(tmp_path, "Tanh", "Tanh", [stored(IMAGE)], [stored(values["Tanh"] * 1.001)])
    assert compare_dump(tmp_path, graph).at_fault == ["Tanh"]
    assert compare_dump(tmp_path, graph, rule="double-hundredth").at_fault == []


def test_a_conversion_that_the_compiler_added_can_be_at_fault(chain, tmp_path):
    graph, values = chain
    blocked = stored(values["Tanh"], "NC1HWC0")
    scrambled = values["Tanh"].transpose(0, 2, 3, 1).reshape(IMAGE.shape)
    write_kernel(tmp_path, "Tanh", "Tanh", [stored(IMAGE, "NC1HWC0")], [blocked], 0)
    write_kernel(tmp_path, "TransData", "trans_TransData_1", [blocked], [stored(scrambled)], 1)
    result = stored(sigmoid(3 * scrambled), origin=("Sigmoid", 0))
    write_kernel(tmp_path, "Mul", "fused", [stored(scrambled)], [result], 2)
    found = compare_dump(tmp_path, graph)
    assert [(x.node, x.status) for x in found.nodes] == [
        ("Tanh", "pass"),
        ("trans_TransData_1", "FAULT"),
        ("Sigmoid", "pass"),
    ]


def test_each_of_many_bad_conversions_is_put_after_its_own_node(tmp_path):
    builder = gelite.GraphBuilder()
    x, value = builder.input("x", IMAGE.shape, "float32"), IMAGE
    for step in range(8):
        x, result = ops.Add(x, 1.0), value + 1
        name, value = "Add" + f"_{step}" * bool(step), result[::-1]
        write_kernel(tmp_path, "Add", name, [], [stored(result)], 2 * step)
        tensors = [stored(result)], [stored(value)]
        write_kernel(tmp_path, "TransData", f"trans_TransData_{step}", *tensors, 2 * step + 1)
    found = compare_dump(tmp_path, builder.build(x), {"x": IMAGE})
    assert [(x.type, x.status) for x in found.nodes] == [
        ("Add", "pass"),
        ("TransData", "FAULT"),
    ] * 8


@pytest.mark.parametrize("told_by", ["header", "fusion map", "joined name"])
@pytest.mark.parametrize("error", [0, 0.01])
def test_a_fused_kernel_is_mapped_to_its_nodes(chain, tmp_path, told_by, error):
    graph, values = chain
    name = "TanhMulSigmoid" if told_by == "joined name" else "Tanh"
    output = stored(
        values["Sigmoid"] + error, "NC1HWC0", origin=told_by == "header" and ("Sigmoid", 0)
    )
    write_kernel(tmp_path / "dump", "Tanh", name, [stored(IMAGE)], [output])
    merged = {"list": {"s": ["Sigmoid", "Tanh", "Mul"]}}
    node = {"name": name, "attr": [{"key": "_datadump_original_op_names", "value": merged}]}
    (tmp_path / "om.json").write_text(json.dumps({"graph": [{"op": [node]}]}))
    fusion_map = tmp_path / "om.json" if told_by == "fusion map" else None
    result = compare_dump(tmp_path / "dump", graph, {"x": IMAGE}, fusion_map=fusion_map)
    assert [(x.node, x.covers) for x in result.nodes] == [("Sigmoid", ("Tanh", "Mul", "Sigmoid"))]
    assert result.at_fault == ["Sigmoid"] * bool(error)


def test_the_fusion_map_of_a_real_compiled_model(tmp_path):
    compiled = read_model(shared("data/public/om/vae_no_kernels.om"))
    names = ["recognition/d_h1/Conv2D", "recognition/d_h1/add", "mul"]
    flow = trace_flow(Model("vae", tuple(Node(name, "Add") for name in names), ()))
    kernels = [
        DumpedKernel(tmp_path, type, name, 0, (), (DumpTensor("unread"),))
        for type, name in [
            ("Cast", "trans_Cast_0"),
            ("Conv2D", "recognition_d_h1_Conv2D"),
            ("MatMulV2", "recognition/w_stddev/MatMulmul"),
        ]
    ]
    matching = Matching(flow, kernels, compiled)
    assert list(matching.tensors) == ["recognition/d_h1/add:0", "mul:0"]
    assert matching.inserted == kernels[:1]


def test_inputs_come_from_the_dump_unless_it_lacks_them(chain, tmp_path):
    graph, values = chain
    write_kernel(
        tmp_path, "Sigmoid", "Sigmoid", [stored(values["Mul"])], [stored(values["Sigmoid"])]
    )
    with pytest.raises(gelite.Error, match="lacks the inputs 'x'"):
        compare_dump(tmp_path, graph)
    write_kernel(tmp_path, "Tanh", "Tanh", [stored(IMAGE, "NC1HWC0")], [stored(values["Tanh"])])
    assert compare_dump(tmp_path, graph).passed


def test_comparing_nothing_fails(chain, tmp_path):
    write_kernel(tmp_path, "Relu", "of_another_model", [], [stored(IMAGE)])
    result = compare_dump(tmp_path, chain[0], {"x": IMAGE})
    assert not result.passed
    assert "of_another_model" in result.notes[0]


def test_a_damaged_file_fails_but_the_rest_is_compared(chain, tmp_path):
    graph, values = chain
    write_kernel(tmp_path, "Tanh", "Tanh", [stored(IMAGE)], [stored(values["Tanh"])])
    path = write_kernel(tmp_path, "Mul", "Mul", [], [stored(values["Mul"])], 1)
    path.write_bytes(path.read_bytes()[:-10])
    result = compare_dump(tmp_path, graph)
    assert not result.passed
    assert [node.status for node in result.nodes] == ["pass", "UNREADABLE"]
    assert "10 bytes are missing" in result.nodes[1].remarks[0]


def test_one_run_is_found_below_the_folder_and_several_are_refused(chain, tmp_path):
    graph, values = chain
    arguments = ("Tanh", "Tanh", [stored(IMAGE)], [stored(values["Tanh"])])
    write_kernel(tmp_path / "20260101/0/model/1/0", *arguments)
    assert [node.status for node in compare_dump(tmp_path, graph).nodes] == ["pass"]
    write_kernel(tmp_path / "20260101/0/model/1/1", *arguments)
    with pytest.raises(gelite.Error, match="holds 2 runs"):
        compare_dump(tmp_path, graph)


def test_conversion_undoes_layouts_and_names_files_for_the_vendors_tool(tmp_path):
    half = IMAGE.astype(np.float16)
    inputs = [stored(half, "NC1HWC0", "NHWC", padding=6), stored(half, "FRACTAL_Z")]
    write_kernel(tmp_path / "dump", "Conv2D", "a/b.c", inputs, [stored(half, "FRACTAL_NZ")], 3)
    result = convert_dump(tmp_path / "dump", tmp_path / "out", inputs=True)
    names = [f"a_b_c.{port}.{START + 3}.npy" for port in ("0", "input0", "input1")]
    assert [path.name for path in result.written] == names
    for path in result.written:
        np.testing.assert_array_equal(np.load(path), half)
    kept = convert_dump(tmp_path / "dump", tmp_path / "kept", keep_layout=True)
    assert np.load(kept.written[0]).shape == (2, 20, 1, 1, 16, 16)


def test_a_name_from_a_dump_cannot_lead_outside_the_folder(tmp_path):
    for step, name in enumerate(["../../escape", "x" * 400]):
        write_kernel(tmp_path / "dump", "Relu", name, [], [stored(IMAGE)], file=f"{step}")
    result = convert_dump(tmp_path / "dump", tmp_path / "out")
    assert sorted(result.written) == sorted((tmp_path / "out").iterdir())
    assert len(result.written) == 2


def test_a_numbered_file_gets_its_name_from_the_mapping(chain, tmp_path):
    graph, values = chain
    write_kernel(tmp_path, "Tanh", "", [stored(IMAGE)], [stored(values["Tanh"])], file="0123")
    (tmp_path / "mapping.csv").write_bytes(f"\ufeff0123,Tanh.Tanh.1.2.{START}\r\n".encode())
    assert [node.node for node in compare_dump(tmp_path, graph).nodes] == ["Tanh"]


def test_a_converted_dump_gives_the_same_verdict(bert, tmp_path):
    run_on_device(*bert, tmp_path / "dump", faults={"LayerNormV4": with_attrs(epsilon=0.1)})
    convert_dump(tmp_path / "dump", tmp_path / "npy")
    assert compare_dump(tmp_path / "npy", *bert).at_fault == ["LayerNormV4"]


@pytest.mark.parametrize("dtype", ["float8_e5m2", "hifloat8"])
def test_a_narrow_float_that_vanished_gets_the_hint_of_an_underflow(dtype):
    expected = np.full(8, 1e-9, np.float32)
    failed = judge("", np.zeros(8, np.float32), expected, parse_rule("exact"))
    finding = finding_for(failed, ops.Cast(expected, dst_type=dtype), expected)
    assert finding.remarks[0] == "underflow: the result is at most 1e-09"
