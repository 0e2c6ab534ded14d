"""Small graph files, written field by field as an exporter would."""

import sys

import numpy as np
from google.protobuf import text_format

import gelite
from gelite.core.declaration import registry
from gelite.core.declaration.operator import Grade
from gelite.formats.ge.schema import WIRE_NUMBERS, GraphDef, ModelDef
from gelite.formats.ge.values import write_attr
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def op(name, type, *inputs, **attrs):
    message = GraphDef().op.add(name=name, type=type, input=inputs)
    for key, value in attrs.items():
        write_attr(message.attr[key], value)
    return message


def data(name, shape, dtype="float32", type="Data", **attrs):
    message = op(name, type, **attrs)
    desc = message.output_desc.add(dtype=WIRE_NUMBERS[np.dtype(dtype)], layout="ND")
    desc.shape.dim[:] = shape
    return message


def const(name, value, dtype="float32"):
    return op(name, "Const", value=np.array(value, dtype))


def net_output(*inputs):
    return op("NetOutput", "NetOutput", *inputs)


def holding(message, *subgraphs):
    message.subgraph_name.extend(subgraphs)
    return message


def argument(name, position):
    """A Data node of a subgraph."""
    return op(name, "Data", _parent_node_index=position)


def returning(*tensors, positions=None):
    """The NetOutput of a subgraph."""
    message = net_output(*tensors)
    for position in positions or range(len(tensors)):
        message.input_desc.add().attr["_parent_node_index"].i = position
    return message


def write(folder, *ops, text=False, subgraphs=None):
    inner = [GraphDef(name=name, op=nodes) for name, nodes in (subgraphs or {}).items()]
    model = ModelDef(graph=[GraphDef(name="test", op=ops), *inner])
    path = folder / "model.air"
    path.write_bytes(
        text_format.MessageToString(model).encode() if text else model.SerializeToString()
    )
    return path


def load(folder, *ops, subgraphs=None, **options):
    return gelite.load(write(folder, *ops, subgraphs=subgraphs), **options)


def example(name):
    """The path of a bundled model, its inputs and its expected outputs."""
    folder = EXAMPLES / name
    return folder / "model.air", *(
        dict(np.load(folder / f"{x}.npz")) for x in ("inputs", "expected")
    )


def operators_run(graph, feeds=None, **options):
    """The operator of each step of a run, and the results."""
    steps = []
    results = graph.run(feeds, observer=steps.append, **options)
    return [step.operator for step in steps], results


def calls_made(function, *arguments):
    """A measure of work that no other load on the machine changes."""
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(tally)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return count


def floats(*values):
    return np.array(values, np.float32)


def assert_matches(results, expected):
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        assert (results[name].shape, results[name].dtype) == (wanted.shape, wanted.dtype)
        rtol, atol = (1e-2, 1e-2) if wanted.dtype == np.float16 else (1e-4, 1e-5)
        np.testing.assert_allclose(results[name], wanted, rtol=rtol, atol=atol, err_msg=name)


def forget_custom_operators():
    for operator in registry.operators(fused=True):
        if operator.grade is Grade.CUSTOM:
            registry.unregister(operator.label)
            vars(gelite.ops).pop(operator.name, None)
