"""A message that still parses, with nonsense in any of its fields, gives a result or a refusal."""

import json
import random
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import gelite
from gelite.formats.ge.schema import ModelDef
from gelite.formats.models import read_model
from gelite.formats.tensors.dump_kernels import _DumpData
from gelite.graph.summary import summarise
from gelite.verify import convert_dump
from tests.formats import test_graph_fuzz
from tests.formats.onnx import test_fuzz
from tests.formats.onnx.programs import PROGRAMS
from tests.formats.onnx.support import saved
from tests.formats.test_graph_fuzz import NUMBERS, ROUNDS, mutated_bytes, mutated_text
from tests.verify.device import START, stored, write_kernel

WORDS = ["", "x", "-1", "1e3", "9" * 30, "a\0b", ".", "x:0", "location", "offset", "custom"]
SOURCES = ["functions with attributes", "nested branches"]


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            children = (value[key] for key in sorted(value) if not isinstance(value[key], str))
            yield from (x for child in children for x in messages_in(child))
        elif field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(child)


def with_a_field_changed(original, rng):
    changed = type(original).FromString(original.SerializeToString())
    message = rng.choice(list(messages_in(changed)))
    field = rng.choice([x for x, _ in message.ListFields()] * 9 + list(message.DESCRIPTOR.fields))
    old = getattr(message, field.name)
    if field.type == field.TYPE_BYTES:
        new = mutated_text(old.decode("latin-1"), rng) if old and type(old) is bytes else b"\xff"
    else:
        new = rng.choice(WORDS if field.type == field.TYPE_STRING else NUMBERS)
    with suppress(ValueError, TypeError):  # the field cannot hold it
        if field.message_type or rng.random() < 0.2:
            message.ClearField(field.name)
        elif hasattr(old, "append"):
            at = rng.randint(0, len(old))
            old[:] = [*old[:at], new, *old[at + 1 :]]
        else:
            setattr(message, field.name, new)
    return changed.SerializeToString()


def with_weights_of_every_kind(name, folder):
    """The path of a model, and its feeds."""
    model, (feeds, *_) = PROGRAMS[name]
    model = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, size_threshold=0)
    parts = map(numpy_helper.from_array, (np.float32([1, 2]), np.int64([[0, 1], [1, 0]])), "si")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    return saved(model, folder), feeds


@pytest.mark.parametrize("name", SOURCES)
def test_onnx_models_with_external_data(name, tmp_path):
    path, feeds = with_weights_of_every_kind(name, tmp_path)
    rng, model, outcomes = random.Random(name), onnx.load(path, load_external_data=False), set()
    for _ in range(ROUNDS):
        content = with_a_field_changed(model, rng)
        path.write_bytes(mutated_bytes(content, rng) if rng.random() < 0.2 else content)
        with gelite.use_backend("reference"):
            outcomes.add(test_fuzz.exercise(path, feeds))
    assert outcomes == {False, True}


@pytest.mark.parametrize("name", SOURCES[1:])
def test_ge_models_with_subgraphs(name, tmp_path):
    source, feeds = with_weights_of_every_kind(name, tmp_path)
    gelite.save(gelite.load(source), path := tmp_path / "model")
    rng, model, outcomes = random.Random(name), ModelDef.FromString(path.read_bytes()), set()
    for _ in range(ROUNDS):
        content = with_a_field_changed(model, rng)
        path.write_bytes(content)
        outcomes.add(test_graph_fuzz.exercise(path, feeds))
        path.write_bytes(test_graph_fuzz.as_om(content))
        with suppress(gelite.Error):
            summarise(read_model(path))
    assert outcomes == {False, True}


def test_dumps_with_slices_and_a_table_of_names(tmp_path):
    rng, folder, counts = random.Random(0), tmp_path / "dump", set()
    tensors = [stored(np.ones((1, 16, 1, 2), np.float16), "NC1HWC0", origin=("Tanh", 0))]
    slicing = json.dumps({"slice_instance_num": 2, "outputCutList": [[1, 2]], "threadMode": 1})
    first, second = (f"Tanh.Tanh.7.5.{START}.4.9.{thread}.0" for thread in (0, 1))
    write_kernel(folder, "Tanh", "Tanh", tensors, tensors, file="123", attribute=slicing)
    path = write_kernel(folder, "Tanh", "Tanh", tensors, tensors, file=first, attribute=slicing)
    np.save(folder / f"{START}.npy", np.ones(6))
    table = f"123,{second}\n{START}.npy,Neg.Neg.8.5.{START}.output.0.2x3.npy\n"
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    for _ in range(ROUNDS):
        header = with_a_field_changed(_DumpData.FromString(content[8:end]), rng)
        path.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
        names = mutated_text(table, rng) if rng.random() < 0.3 else table.encode()
        (folder / "mapping.csv").write_bytes(names)
        with suppress(gelite.Error):
            counts.add(len(convert_dump(folder, tmp_path / "out", inputs=True).written))
    assert len(counts) > 1
