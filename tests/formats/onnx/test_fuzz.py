"""A damaged ONNX file gives a result or a `gelite.Error`."""

import math
import os
import random
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, numpy_helper

import gelite
from gelite import verify
from gelite.cli.inspect_files import source_file
from gelite.core.dtypes import float32
from gelite.formats.models import read_model
from gelite.formats.onnx.structure import all_nodes
from gelite.graph.model.cutting import Cut
from gelite.graph.summary import summarise
from gelite.verify.samples import Draw
from tests.formats.onnx.forms import FORMS
from tests.formats.onnx.programs import PROGRAMS

EXAMPLES = int(os.environ.get("GELITE_TEST_EXAMPLES", 25))
LARGEST_FEED = 1 << 20
NUMBERS = [0, 1, 2, 3, 7, -1, -2, -9, 2**40, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 1e-30, 1e30, float("inf"), float("nan")]
WORDS = ["", "max", "nearest", "SAME_LOWER", "reverse", "x0", "...->"]
TYPES = sorted(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain)


def change_list(items, choices, rng):
    at = rng.randrange(len(items) + 1)
    items[at : at + rng.randint(0, 1)] = rng.choices(choices, k=rng.randint(0, 1))


def change_attribute(node, rng):
    if onnx.defs.has(node.op_type) and (known := onnx.defs.get_schema(node.op_type).attributes):
        name = rng.choice(sorted(known))
        if name not in [x.name for x in node.attribute]:
            node.attribute.add(name=name, type=known[name].type.value)
    if node.attribute:
        attribute = rng.choice(node.attribute)
        attribute.i, attribute.f = rng.choice(NUMBERS), rng.choice(REALS)
        attribute.s = rng.choice(WORDS).encode()
        change_list(attribute.ints, NUMBERS, rng)
        change_list(attribute.floats, REALS, rng)
        if rng.random() < 0.1:
            attribute.type = rng.choice(AttributeProto.AttributeType.values())


def change_constant(tensor, rng):
    array = numpy_helper.to_array(tensor).copy()
    if array.size and rng.random() < 0.5:
        value = np.array(rng.choice(REALS if array.dtype.kind == "f" else NUMBERS))
        with np.errstate(all="ignore"):
            array.flat[rng.randrange(array.size)] = value.astype(array.dtype)
    else:
        array = rng.choice([array[None], array.ravel(), array.ravel()[:0], array.T, array > 0])
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def mutated(original, rng):
    model = onnx.ModelProto.FromString(original.SerializeToString())
    graph, nodes = model.graph, list(all_nodes(model.graph))
    names = ["", *(x for node in nodes for x in (*node.input, *node.output))]
    node, kind = rng.choice(nodes), rng.randrange(10)
    if kind == 0:
        content = bytearray(model.SerializeToString())
        content[rng.randrange(min(len(content), 400))] = rng.randrange(256)
        return bytes(content[: rng.choice([None, rng.randrange(len(content))])])
    if kind == 1:
        change_list(rng.choice([node.input, node.input, node.output]), names, rng)
    elif kind == 2:
        node.op_type = rng.choice(TYPES)
    elif kind == 3:
        model.opset_import[0].version = rng.randrange(32)
    elif kind == 4:
        declared = rng.choice(graph.input).type.tensor_type
        declared.elem_type = rng.choice([declared.elem_type, rng.randrange(26)])
        del declared.shape.dim[: rng.randint(0, 1)]
        for dim in declared.shape.dim[: rng.randint(0, 3)][-1:]:
            dim.dim_value = rng.choice([0, 1, -1])
    elif kind in (5, 6) and graph.initializer:
        change_constant(rng.choice(graph.initializer), rng)
    else:
        change_attribute(node, rng)
    return model.SerializeToString()


def exercise(path, feeds):
    with suppress(gelite.Error):
        summarise(read_model(path))
        source_file(path, Cut.of(None, None), {}, atc=True, allow_outside_paths=False)
    with suppress(gelite.Error):
        graph = gelite.load(path)
        fitted = {}
        for name, spec in graph.inputs.items():
            given = feeds.get(name, np.ones(1))
            shape = given.shape if spec.shape == (-2,) else [2 if n < 0 else n for n in spec.shape]
            if math.prod(filter(None, shape)) > LARGEST_FEED:
                return False
            with np.errstate(all="ignore"):
                fitted[name] = np.resize(given, shape).astype(float32).astype(spec.dtype)
        graph.run(fitted)
        gelite.save(graph, path.with_suffix(".air"))
        verify.adapt(path, path.with_name("adapted.onnx"), fitted)
        return True
    return False


def original(name, seed):
    if name in PROGRAMS:
        return PROGRAMS[name][0], PROGRAMS[name][1][0]
    case = FORMS[name](Draw(seed, float32))
    return case.model(["sizes", "ranks", "nothing"][seed % 3]), case.feeds


@pytest.mark.parametrize("name", [*FORMS, *PROGRAMS])
def test_mutants(name, tmp_path):
    for seed in range(EXAMPLES):
        model, feeds = original(name, seed)
        (path := tmp_path / "model.onnx").write_bytes(
            mutated(model, random.Random(f"{name}{seed}"))
        )
        with gelite.use_backend("reference"):
            exercise(path, feeds)
