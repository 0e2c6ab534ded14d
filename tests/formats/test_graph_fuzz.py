"""Damaged graphs give a result or a gelite.Error, and nothing else."""

import os
import random
import re
import struct
from contextlib import suppress

import numpy as np
import pytest
from google.protobuf import text_format

import gelite
from gelite.formats.ge.schema import ModelDef
from gelite.formats.ge.values import write_attr
from gelite.formats.graphviz import write_drawing
from gelite.formats.models import read_model
from gelite.graph.summary import summarise
from tests.graph.support import const, data, example, net_output, op, write

ROUNDS = int(os.environ.get("GELITE_FUZZ_ROUNDS", "60"))  # more for a longer run
WORDS = ["", "-1", "0", "99999999999999999999", "{", "}", "(", '"', "\\", "null", "[]", "é", "/*"]
NUMBERS = [0, 1, -1, -2, 3, 33, 2**31, 2**62, -(2**63)]
VALUES = [
    *NUMBERS,
    0.5,
    float("nan"),
    True,
    "",
    "x",
    (),
    (0, 0),
    (-9,),
    ("a",),
    ((1,),),
    np.ones(2),
]
TYPES = ["Data", "Const", "FileConstant", "Variable", "Assign", "NetOutput", "FrameworkOp", "Pack"]
ATTRS = [
    "index",
    "value",
    "location",
    "shape",
    "dtype",
    "offset",
    "_input_name_key",
    "_input_name_value",
]
JSON = """{"graph": [{"op": [{"name": "a", "type": "Data", "input": [""], "attr": [{"key": "k",
"value": {"list": {"s": ["x"], "val_type": "VT_LIST_STRING"}}}, {"key": "n", "value": null}],
"output_desc": [{"dtype": "DT_FLOAT", "shape": {"dim": [1, 2]}}]}]}]}"""


def mutated_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content))
        content[at : at + rng.choice([1, 1, 1, 0, 9])] = rng.randbytes(rng.choice([1, 1, 1, 0, 4]))
    return bytes(content)


def mutated_text(text, rng):
    tokens = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice([WORDS, tokens]))
    return "".join(tokens).encode()


def mutated_message(content, rng):
    model = ModelDef.FromString(content)
    nodes = model.graph[0].op
    node, other = rng.choice(nodes), rng.choice(nodes)
    descs = [
        *node.output_desc,
        *(x.t.desc for _, x in sorted(node.attr.items()) if x.HasField("t")),
    ]
    match rng.randrange(6):
        case 0:
            node.type = rng.choice([other.type, *TYPES])
        case 1 | 2:
            at = rng.randint(0, len(node.input))
            edge = rng.choice(["", f"{other.name}:0", f"{other.name}:{rng.choice(NUMBERS)}"])
            node.input[:] = [*node.input[:at], edge, *node.input[at + 1 :]]
        case 3:
            write_attr(node.attr[rng.choice([*sorted(node.attr), *ATTRS])], rng.choice(VALUES))
        case 4 if descs:
            rng.choice(descs).shape.dim[:] = rng.choices(NUMBERS, k=rng.choice([0, 1, 2, 70]))
        case 5 if descs:
            rng.choice(descs).dtype = rng.randrange(45)
    return model.SerializeToString()


def as_om(graph, change=bytes):
    return b"IMOD" + bytes(252) + change(struct.pack("<4I", 1, 0, 0, len(graph))) + graph


def exercise(path, feeds):
    with suppress(gelite.Error), gelite.use_backend("reference"):
        write_drawing(path.with_suffix(".dot"), summarise(read_model(path)))
        graph = gelite.load(path)
        gelite.save(graph, path.with_suffix(".air"))
        graph.run(feeds)
        return True
    return False


@pytest.fixture
def small(tmp_path):
    nodes = [data("x", (-1, 2), index=0), data("v", (2,), type="Variable"), const("c", [1, 2])]
    nodes += [op("set", "Assign", "v:0", "c:0"), op("sum", "Add", "x:0", "set:0", "c:-1")]
    nodes += [op("parts", "Unpack", "sum:0", num=2, axis=1), net_output("parts:1")]
    return write(tmp_path, *nodes).read_bytes()


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("form", ["bytes", "message", "mlp", "text", "json", "om"])
def test_mutated_graphs(form, small, tmp_path):
    rng, path, feeds = random.Random(form), tmp_path / "model", {"x": [[1, 2]]}
    if form == "mlp":
        model, feeds, _ = example("mlp")
        small = model.read_bytes()
    text = text_format.MessageToString(ModelDef.FromString(small))
    mutate = {
        "bytes": lambda: mutated_bytes(small, rng),
        "text": lambda: mutated_text(text, rng),
        "json": lambda: mutated_text(JSON, rng),
        "om": lambda: as_om(small, lambda table: mutated_bytes(table, rng)),
    }.get(form, lambda: mutated_message(small, rng))
    outcomes = set()
    for _ in range(ROUNDS // 2 if form == "mlp" else ROUNDS):
        path.write_bytes(mutate())
        outcomes.add(exercise(path, feeds))
    assert outcomes == ({False} if form in ("json", "om") else {False, True})
