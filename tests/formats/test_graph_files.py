"""Reading and writing graph files."""

import json
import struct
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import gelite
from gelite.formats.ge import writer as graph_writer
from gelite.formats.ge.schema import ModelDef
from gelite.formats.models import read_model
from tests.graph.support import assert_matches, const, example, floats, load, net_output, op, write

MODEL, FEEDS, EXPECTED = example("mlp")
MESSAGE = ModelDef.FromString(MODEL.read_bytes())
TEXT = text_format.MessageToString(MESSAGE)


@pytest.mark.parametrize(
    "content",
    [
        MESSAGE.graph[0].SerializeToString(),
        TEXT.encode(),
        text_format.MessageToString(MESSAGE.graph[0]).encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("  op {", '  # a { comment\n  op {\n stream_id: -1 new { s: "}" }').encode(),
    ],
    ids=["binary GraphDef", "ModelDef", "GraphDef", "Windows", "UTF-16", "unknown fields"],
)
def test_every_form_is_told_by_its_content(content, tmp_path):
    (tmp_path / "misnamed.om").write_bytes(content)
    assert_matches(gelite.load(tmp_path / "misnamed.om").run(FEEDS), EXPECTED)


def test_bytes_that_were_encoded_by_hand(tmp_path):
    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    descriptor = b"\x10\x07" + field(3, b"\x08\x02")  # DT_INT32 on the wire, one unpacked dim
    tensor = field(1, descriptor) + field(2, struct.pack("<2i", 7, -1))
    attr = field(1, b"value") + field(2, field(12, tensor))
    node = field(1, b"c") + field(2, b"Const") + field(10, attr)
    (tmp_path / "model").write_bytes(field(7, field(5, b"c:0") + field(6, node)))
    result = gelite.load(tmp_path / "model").run()["output0"]
    assert (result.dtype, result.tolist()) == (np.int32, [7, -1])


def test_a_tensor_in_a_text_file_takes_little_memory(tmp_path):
    weight = np.random.default_rng(0).random(100_000, np.float32)
    node = const("w", weight)
    node.attr["notes"].list.s[:] = [b"short", b"long" * 2000]
    path = write(tmp_path, node, net_output("w:0"), text=True)
    tracemalloc.start()
    try:
        node, _ = read_model(path).nodes
        assert tracemalloc.get_traced_memory()[1] < 8 * path.stat().st_size
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(node.value, weight)
    assert node.attrs["notes"] == ("short", "long" * 2000)


def om_file(entry, padding):
    graph = MODEL.read_bytes()
    table = struct.pack(entry, 1, 0, 3) + struct.pack(entry, 0, 3, len(graph))
    return b"IMOD".ljust(256, b"\0") + struct.pack("<I", 2) + padding + table + b"www" + graph


@pytest.mark.parametrize("content", [om_file("<III", b""), om_file("<I4xQQ", bytes(4))], ids="48")
def test_the_graph_of_a_compiled_model_can_be_read(content, tmp_path):
    (tmp_path / "model.om").write_bytes(content)
    assert len(read_model(tmp_path / "model.om").nodes) == 32


JSON = {"graph": [{"op": [{"name": "a", "attr": [{"key": "k", "value": None}]}]}]}
UNRUNNABLE = {
    "is empty": b"",
    "cut short or damaged": MODEL.read_bytes()[:3000],
    "cut short: 5 blocks are still open": TEXT[: TEXT.index("data:")].encode(),
    r"text is damaged: \d+:\d+": TEXT.replace("dim: 24", "dim: many").encode(),
    "nested at most 100 deep": b"graph {\n" + b"a {" * 100_000,
    "JSON is damaged": b'{"graph": ' + b"[" * 100_000,
    "has no nodes": b"graph { }",
    "compiled .om model, which only an NPU can run; supply the .air": om_file("<III", b""),
    "compiled .om model, but it is cut short": om_file("<III", b"")[:999],
    "compiled model in JSON form": json.dumps(JSON).encode(),
    'no "graph"': b'{"op": "Add"}',
    r"dynamo.pbtxt.*supply the .air": b'node {\n name: "a"\n op: "Const"\n}',
    "ONNX-style picture.*ge_proto": b"ir_version: 6\ngraph {\n node {\n }\n}",
    "the ONNX model has no graph": b"\x08\x08\x12\x07pytorch",
    "a zip archive": (MODEL.parent / "inputs.npz").read_bytes(),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "it is no graph": b"Dear reader,\n",
}


@pytest.mark.parametrize("message", UNRUNNABLE)
def test_other_files_are_named_for_what_they_are(message, tmp_path):
    (tmp_path / "file").write_bytes(UNRUNNABLE[message])
    with pytest.raises(gelite.Error, match=f"file: .*{message}"):
        gelite.load(tmp_path / "file")


def test_saving_loses_nothing(tmp_path):
    message = ModelDef.FromString(MODEL.read_bytes() + b"\xa0\x06\x2a")  # an unknown field, 100
    message.attr["note"].func.attr["inner"].bt = b"\xff"
    message.graph[0].op[0].MergeFromString(b"\xa8\x06\x07")
    message.graph.add(name="subgraph").op.append(op("inner", "Data"))
    (tmp_path / "a.air").write_bytes(message.SerializeToString())
    gelite.save(gelite.load(tmp_path / "a.air"), tmp_path / "b.air")
    assert (tmp_path / "b.air").read_bytes() == message.SerializeToString(deterministic=True)


def test_weights_are_saved_as_constants(tmp_path):
    builder = gelite.GraphBuilder()
    w, x = (builder.input(name, (1,), "float32") for name in "wx")
    gelite.save(builder.build(gelite.ops.Sub(x, w)), tmp_path / "a.air")
    gelite.save(gelite.load(tmp_path / "a.air", {"w": floats(1)}), tmp_path / "a.air")
    assert gelite.load(tmp_path / "a.air").run({"x": [5]})["output0"].tolist() == [4]
    assert read_model(tmp_path / "a.air").nodes[1].attrs["index"] == 0


def test_a_model_too_large_for_protobuf_gets_weight_files(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_writer, "LARGEST_EMBEDDED_TOTAL", 1000)
    weight = np.arange(300_000, dtype=np.float32)
    graph = load(tmp_path, const("w", weight), net_output("w:0"))
    for _ in range(2):  # the second time, over the files that it is mapped from
        gelite.save(graph, tmp_path / "model.air")
        graph = gelite.load(tmp_path / "model.air")
    assert (tmp_path / "model.air").stat().st_size < 1000
    assert not read_model(tmp_path / "model.air").nodes[0].value.flags.owndata
    np.testing.assert_array_equal(graph.run()["output0"], weight)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    builder = gelite.GraphBuilder()
    (tmp_path / "model.air").write_bytes(b"old")
    with pytest.raises(gelite.Error, match=r"node 'Const': .* constants of str"):
        gelite.save(builder.build(builder.constant(np.array(["a"]))), tmp_path / "model.air")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.fixture
def external(tmp_path):
    """Loads a FileConstant of two floats from a model in a folder that has `w.bin`."""
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "w.bin").write_bytes(floats(1, 2).tobytes())
    (folder / "all.bin").write_bytes(b"x" + floats(3, 4, 5).tobytes())
    (tmp_path / "other.bin").write_bytes(floats(8, 9).tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "other.bin")

    def value(allow=False, **attrs):
        path = write(
            folder, op("w", "FileConstant", shape=(2,), dtype=0, **attrs), net_output("w:0")
        )
        return gelite.load(path, allow_outside_paths=allow).run()["output0"].tolist()

    return value


def test_file_constants_are_found(external):
    assert external(file_path="w.bin") == [1, 2]
    assert external(file_path="/where/it/was/exported/w.bin") == [1, 2]
    assert external(file_path="C:\\export\\w.bin") == [1, 2]
    assert external(location="all.bin", offset=1, length=8, file_path="w.bin") == [3, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weight_files_are_not_held_open(tmp_path):
    names = [f"w{index}" for index in range(8)]
    for index, name in enumerate(names):
        np.full(1 << 18, index, np.float32).tofile(tmp_path / name)
    nodes = [op(x, "FileConstant", shape=(1 << 18,), dtype=0, file_path=x) for x in names]
    graph = gelite.load(write(tmp_path, *nodes, net_output(*(f"{x}:0" for x in names))))
    assert [x[-1] for x in graph.run().values()] == list(range(8))
    assert not [x for x in Path("/proc/self/fd").iterdir() if x.resolve().parent == tmp_path]


def test_weight_files_outside_the_folder_need_leave(external, tmp_path):
    for path in ("../other.bin", str(tmp_path / "other.bin"), "link.bin"):
        with pytest.raises(gelite.Error, match=r"node 'w': .* outside the model's folder"):
            external(file_path=path)
        assert external(allow=True, file_path=path) == [8, 9]


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"file_path": "gone.bin"}, "'gone.bin' is not in"),
        ({"file_path": "a\0b"}, "is not in"),
        ({"file_path": "all.bin"}, "takes 8 bytes, got 13"),
        ({"location": "all.bin", "offset": 9}, "ends at byte 17, but the file has 13"),
        ({"location": "all.bin", "offset": -1}, "must count bytes"),
        ({"file_id": "w"}, "give its value among the weights"),
    ],
)
def test_bad_file_constants(external, attrs, message):
    with pytest.raises(gelite.Error, match=f"node 'w': .*{message}"):
        external(**attrs)
