"""Whole frozen graphs, and the files that are none."""

import json
import shlex
import zipfile
from io import BytesIO

import numpy as np
import pytest
from google.protobuf import text_format

import gelite
from gelite.formats.models import read_model
from gelite.formats.tensors.dump_kernels import DumpedKernel, DumpTensor
from gelite.graph.graph import flow_of
from gelite.verify.dumps.matching import Matching
from tests.formats.tensorflow.test_tensorflow_operators import CASES, graph_def
from tests.support import run_command, shared

FLOAT = 'attr { key: "dtype" value { type: DT_FLOAT } }'
X = f'node {{ name: "x" op: "Placeholder" {FLOAT} }}\n'


def node(name, type, *inputs, more=""):
    edges = " ".join(f"input: {x!r}" for x in inputs)
    return f'node {{ name: "{name}" op: "{type}" {edges} {more} }}\n'


def const(name, dtype, shape, values=""):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    tensor = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ {dims} }} {values} }}"
    return node(name, "Const", more=f'attr {{ key: "value" value {{ {tensor} }} }}')


def written(tmp_path, *nodes, encoding="utf-8"):
    (path := tmp_path / "model.pbtxt").write_text("".join(nodes), encoding)
    return path


def check_answers(path, feeds, expected):
    graph = gelite.load(path, inputs=list(feeds), outputs=list(expected))
    for backend in ("reference", "cpu"):
        with gelite.use_backend(backend):
            for name, y in graph.run(dict(feeds)).items():
                tolerance = 1e-4 * (y.dtype.kind == "f")
                np.testing.assert_allclose(y, expected[name], tolerance, tolerance, strict=True)


@pytest.mark.parametrize("folder", ["tensorflow", "public/tensorflow"])
def test_the_shared_models(folder):
    paths = sorted(shared(f"data/{folder}").glob("*/expected.npz"))
    assert len(paths) > 7
    for path in paths:
        check_answers(
            path.with_name("model.pb"), np.load(path.with_name("inputs.npz")), np.load(path)
        )


def test_the_graphs_of_deeplearning4j(tmp_path):
    archive = zipfile.ZipFile(shared("data/public/tensorflow/dl4j.zip"))
    folders = [x.removesuffix("model.pb") for x in archive.namelist() if x.endswith("model.pb")]
    assert len(folders) == 614
    for folder in folders:
        (tmp_path / "model.pb").write_bytes(archive.read(f"{folder}model.pb"))
        arrays = (
            np.load(BytesIO(archive.read(f"{folder}{x}.npz"))) for x in ("inputs", "expected")
        )
        check_answers(tmp_path / "model.pb", *arrays)


def test_a_simulated_310_is_as_close_to_the_real_one_as_tensorflow():
    folder = shared("data/public/tensorflow/vae")
    feeds, real = dict(np.load(folder / "inputs.npz")), np.load(folder / "device.npz")
    graph = gelite.atc.simulate(
        gelite.load(folder / "model.pb", inputs=list(feeds)), soc="Ascend310"
    )
    (name,) = real
    simulated, exact = graph.run(feeds)[name], np.load(folder / "expected.npz")[name]
    assert 1e-6 < np.abs(simulated - exact).mean() < 1e-3
    # The device drew other noise, which is nearly all of either distance.
    assert np.abs(simulated - real[name]).mean() < np.abs(exact - real[name]).mean() + 1e-5


@pytest.mark.parametrize("with_map", [True, False])
def test_the_kernels_of_a_real_compiled_model_find_their_nodes(with_map, tmp_path):
    compiled = read_model(shared("data/public/om/vae_no_kernels.om"))
    flow = flow_of(gelite.load(shared("data/public/tensorflow/vae/model.pb")))
    nodes = [
        x for x in compiled.nodes if x.output_descs and x.type not in ("Const", "Data", "NetOutput")
    ]
    kernels = [
        DumpedKernel(tmp_path, x.type, x.name, 0, (), (DumpTensor("unread"),)) for x in nodes
    ]
    matching = Matching(flow, kernels, compiled if with_map else None)
    found = {x.kernel.name: name for name, x in matching.tensors.items()}
    assert not matching.unmatched
    for each in (x for x in nodes if not x.name.startswith("trans_")):
        origin = each.output_descs[0].attrs.get("_datadump_origin_name") or each.name
        hides_its_bias = not with_map and each.name.endswith(("/Conv2D", "/MatMul"))
        assert found[each.name] == f"{each.name if hides_its_bias else origin}:0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_means_the_same_as_binary(encoding, tmp_path):
    text = text_format.MessageToString(graph_def("loops_True_4")).replace("\n", "\r\n")
    feeds, expected = ({k: x for k, x in CASES["loops_True_4"].items() if k[0] == s} for s in "xy")
    check_answers(written(tmp_path, "# a comment\n", text, encoding=encoding), feeds, expected)


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("FLOAT", "float_val: 1 float_val: 2", np.float32([1, 2, 2])),
        ("INT8", "int_val: -3", np.int8([-3] * 3)),
        ("HALF", "half_val: 15360", np.float16([1] * 3)),
        ("BOOL", "", np.zeros(3, bool)),
        ("COMPLEX64", "scomplex_val: 1 scomplex_val: 2", np.complex64([1 + 2j] * 3)),
        ("UINT64", f"uint64_val: {2**64 - 1} uint64_val: 1", np.uint64([2**64 - 1, 1, 1])),
        ("UINT8", r'tensor_content: "\001\002\377"', np.uint8([1, 2, 255])),
    ],
)
def test_the_encodings_of_constants(dtype, values, expected, tmp_path):
    graph = gelite.load(
        written(tmp_path, const("c", dtype, [3], values), node("y", "Identity", "c"))
    )
    np.testing.assert_array_equal(graph.run()["y:0"], expected, strict=True)


def test_a_few_bytes_that_declare_gigabytes_matter_only_if_they_are_needed(tmp_path):
    huge = const("c", "FLOAT", [1 << 15, 1 << 15], "float_val: 1")
    path = written(tmp_path, X, huge, node("y", "Neg", "x"), node("z", "Neg", "c"))
    assert gelite.load(path, outputs="y").run({"x": [2]})["y"] == -2
    with pytest.raises(gelite.Error, match=r"node 'c': .* at most 1 GiB"):
        gelite.load(path)


def test_all_that_is_unsupported_is_named_at_once(tmp_path):
    path = written(
        tmp_path,
        X,
        node("odd", "Relu", "x", more='attr { key: "cap" value { f: 2 } }'),
        node("picture", "DecodeJpeg", "odd"),
        node("w", "VariableV2"),
        node("y", "Mystery", "picture", "w"),
    )
    with pytest.raises(gelite.Error) as caught:
        gelite.load(path)
    for text in (
        "'odd'",
        "'cap'",
        "'picture'",
        "--in-nodes",
        "'w'",
        "convert_variables",
        "'y'",
        "plugin",
    ):
        assert text in str(caught.value)


def test_a_plugin_defines_an_operator(tmp_path):
    @gelite.custom_operator("TimesFactor", attrs={"factor": float}, infer=lambda x, **_: x)
    def times(x, *, factor):
        return x * factor

    path = written(
        tmp_path, X, node("y", "TimesFactor", "x", more='attr { key: "factor" value { f: 2 } }')
    )
    assert gelite.load(path).run({"x": [3]})["y:0"] == 6


def test_inputs_and_outputs_go_by_the_names_given(tmp_path):
    default = node("flag", "PlaceholderWithDefault", "one", more=FLOAT)
    nodes = X, const("one", "FLOAT", [], "float_val: 1"), default, node("y", "Mul", "x", "flag")
    path = written(tmp_path, *nodes, node("log", "ScalarSummary", "one", "one"))
    assert gelite.load(path).run({"x": [3]}) == {"y:0": 3}
    assert gelite.load(path, inputs="flag:0", outputs="y").run({"x": [3], "flag:0": 2}) == {"y": 6}
    with pytest.raises(gelite.Error, match="no tensor 'flog'; did you mean"):
        gelite.load(path, inputs="flog")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ((X, X), "a name of its own"),
        ((X, node("y", "Neg", "nowhere")), "no node 'nowhere'"),
        (
            (X, node("a", "Add", "x", "b"), node("b", "Neg", "a"), node("y", "Neg", "b")),
            "its own result",
        ),
        ((X, node("m", "Merge", "x", "x"), node("y", "Neg", "m")), "no branch or loop"),
        ((X, node("set", "Assign", "x", "x"), node("y", "Neg", "x", "^set")), "changes state"),
        ((X, node("y", "Neg", "x:1")), "Placeholder"),
        (
            (X, node("y", "Unpack", "x", more='attr { key: "num" value { i: 2000000000 } }')),
            "at most 65536",
        ),
        ((X,), "--out-nodes"),
    ],
)
def test_broken_graphs(nodes, message, tmp_path):
    with pytest.raises(gelite.Error, match=message):
        gelite.load(written(tmp_path, *nodes))


def test_a_tensor_inside_a_loop_is_no_output(tmp_path):
    (tmp_path / "m.pb").write_bytes(graph_def("loops_True_4").SerializeToString())
    with pytest.raises(gelite.Error, match="inside the loop"):
        gelite.load(tmp_path / "m.pb", outputs="while/Merge")


def test_a_chain_deeper_than_pythons_stack(tmp_path):
    chain = [node(f"n{i}", "Neg", f"n{i - 1}" if i else "x") for i in range(3001)]
    assert gelite.load(written(tmp_path, X, *reversed(chain))).run({"x": [1]})["n3000:0"] == -1


@pytest.mark.parametrize(
    ("name", "kinds", "words"),
    [
        ("loops_True_4", {"warning"}, "lower_control_flow"),
        ("loops_False_4", {"refused"}, "func2graph"),
        ("Abs_0", set(), ""),
    ],
)
def test_what_atc_will_say_and_its_command(name, kinds, words, tmp_path):
    (path := tmp_path / "my model.pb").write_bytes(graph_def(name).SerializeToString())
    output = "y0" if name == "Abs_0" else "y1"
    report = json.loads(
        run_command("inspect", path, "--atc", "--json", "--out-nodes", output).stdout
    )
    assert {x["kind"] for x in report["atc"]} == kinds
    assert all(words in x["remedy"] for x in report["atc"])
    command = shlex.split(report["command"])
    assert command[:3] == ["atc", "--framework=3", f"--model={path}"]
    assert (
        command[-2].startswith("--input_shape=x0:3,4") and command[-1] == f"--out_nodes={output}:0"
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("saved_model.pb", b"\x08\x01\x12\x90\x03\n\x80\x01\x12\x70", "SavedModel.*freeze"),
        ("model.meta", b"\n\x90\x03\x12\x80\x01\n\x10", r"\.meta file.*freeze"),
        ("checkpoint", b'model_checkpoint_path: "m"', "checkpoint.*freeze"),
        ("m.data-00000-of-00001", b"\1\2\3", "checkpoint.*freeze"),
        ("m.index", b"\0\0\6\x08", "checkpoint.*freeze"),
        ("m", b"\x1c\0\0\0TFL3", "TFLite"),
        ("m", b"\x1c\0\0\0MSL2", "MindSpore Lite"),
        ("m.mindir", (0x7F3A5ED9).to_bytes(4, "little") + b"\1", "encrypted"),
        ("m.ckpt", b"\n\x20\n\x01w\x12\x1b\x08\x02", "checkpoint"),
        ("m", b"\n\x07AlexNet\xa2\x06\x30\n\x04data", "Caffe.*dropped"),
        ("m.prototxt", b'name: "LeNet"\nlayer {\n  name: "data"\n}', "Caffe.*dropped"),
    ],
)
def test_a_sound_file_of_another_kind_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(gelite.Error, match=message):
        gelite.load(tmp_path / name)
    if name == "saved_model.pb":
        with pytest.raises(gelite.Error, match=message):
            gelite.load(tmp_path)
