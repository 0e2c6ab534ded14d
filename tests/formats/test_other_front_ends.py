"""Every command takes frozen graphs and MindIR files, and survives nonsense in them."""

import math
import random
from contextlib import suppress

import numpy as np
import pytest

import gelite
from gelite import verify
from gelite.atc.device import Device
from gelite.atc.simulation import Simulation
from gelite.cli.inspect_files import source_file
from gelite.formats.mindir.lowering import LOWERINGS as PRIMITIVES
from gelite.formats.mindir.schema import ModelProto
from gelite.formats.models import read_model
from gelite.formats.tensorflow.lowering import LOWERINGS as OPERATORS
from gelite.formats.tensorflow.schema import GraphDef
from gelite.graph.model.cutting import Cut
from gelite.graph.summary import summarise
from tests.formats.mindir.test_mindir_primitives import CASES as MINDIR
from tests.formats.tensorflow.test_tensorflow_operators import CASES as FROZEN
from tests.formats.test_field_fuzz import messages_in, with_a_field_changed
from tests.formats.test_graph_fuzz import ROUNDS, mutated_bytes
from tests.support import run_command
from tests.verify.device import run_on_device

MODELS = {
    "pb": (
        FROZEN["convolution_block"],
        "convolution",
        ["convolution", "BiasAdd", "FusedBatchNormV3"],
    ),
    "mindir": (
        MINDIR["convolution_block_2_10"],
        "Default/0-Conv2d/Conv2D-op0",
        ["Conv2D-op0", "BiasAdd-op0", "BatchNorm-op0"],
    ),
}


@pytest.fixture(params=MODELS)
def model(request, tmp_path):
    """The file, its feeds, the name of its convolution, and what atc fuses with that."""
    case, *names = MODELS[request.param]
    (path := tmp_path / f"model.{request.param}").write_bytes(case["graph"].tobytes())
    feeds = dict.fromkeys(gelite.load(path).inputs, case["x0"])
    np.savez(tmp_path / "inputs.npz", **feeds)
    return path, feeds, *names


def test_the_device_fuses_a_convolution_with_its_bias_and_norm(model):
    path, _, name, fused = model
    kernels = Simulation(gelite.load(path), Device.of({"soc": "Ascend310P3"})).main.kernels
    (kernel,) = (x for x in kernels if x.name == name)
    assert [x.name.rpartition("/")[2] for x in kernel.members] == fused


def test_the_commands(model, tmp_path):
    path, feeds, name, _ = model
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples" / "a.npy", *feeds.values())
    for words in (
        ("inspect", path, "--atc"),
        ("run", path, "--input", "inputs.npz", "--soc", "Ascend310"),
        ("audit", path, "--input", "inputs.npz", "--soc", "Ascend310"),
        ("infer", "--model", path, "--input", "samples", "--output", "results"),
        ("extract", path, "--input", "inputs.npz", "--node", name, "--out", "part"),
        ("run", "part/model.air", "--input", "part/inputs.npz", "--expect", "part/expected.npz"),
    ):
        done = run_command(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_dump_goes_by_the_files_names(model, is_sound, tmp_path):
    path, feeds, name, _ = model
    faults = {} if is_sound else {name: lambda operation, inputs, outputs: [outputs[0] * 1.1]}
    run_on_device(gelite.load(path), feeds, tmp_path / "dump", faults=faults)
    assert verify.compare_dump(tmp_path / "dump", path, feeds).at_fault[:1] == [name] * (
        not is_sound
    )


def rewired(original, rng):
    """With an edge or the type of a node changed."""
    proto = type(original).FromString(original.SerializeToString())
    nodes = [x for x in messages_in(proto) if x.DESCRIPTOR.name in ("NodeDef", "Node")]
    node = rng.choice(nodes)
    if rng.random() < 0.6:
        at, names = rng.randint(0, len(node.input)), [x for each in nodes for x in each.input]
        node.input[at : at + rng.randint(0, 1)] = rng.sample(names, rng.randint(0, 1))
    elif isinstance(proto, GraphDef):
        node.op = rng.choice([*sorted(OPERATORS), *(x.op for x in nodes)])
    else:
        rng.choice(proto.primitives).op_type = rng.choice(
            [*sorted(PRIMITIVES), *(x.op_type for x in proto.primitives)]
        )
    return proto.SerializeToString()


def exercise(path):
    with suppress(gelite.Error):
        summarise(read_model(path))
        source_file(path, Cut.of(None, None), {}, atc=True, allow_outside_paths=False)
        graph = gelite.load(path)
        gelite.save(graph, path.with_suffix(".air"))
        shapes = {name: [2 if n < 0 else n for n in x.shape] for name, x in graph.inputs.items()}
        may_not_end = any(x.type in ("While", "OnnxLoop") for x in read_model(path).nodes)
        if not may_not_end and all(math.prod(filter(None, x)) < 1 << 20 for x in shapes.values()):
            with gelite.use_backend("reference"):
                graph.run(
                    {name: np.ones(shapes[name], x.dtype) for name, x in graph.inputs.items()}
                )
        return True
    return False


SOURCES = [
    *(
        (GraphDef, FROZEN[x])
        for x in (
            "arrays_True",
            "arrays_False",
            "branches_True_True",
            "calls_1",
            "convolution_block",
            "BlockLSTM",
        )
    ),
    *(
        (ModelProto, MINDIR[x])
        for x in (
            "early_exits_2_0",
            "nested_loops_2_10",
            "counter_2_10",
            "choice_2_10",
            "sizes_2_10",
            "lstm_2_0",
            "in_place_2_10",
        )
    ),
]


@pytest.mark.parametrize("number", range(len(SOURCES)))
def test_a_mutated_file_gives_a_result_or_a_refusal(number, tmp_path):
    kind, case = SOURCES[number]
    rng, original, outcomes = random.Random(number), kind.FromString(case["graph"].tobytes()), set()
    for _ in range(ROUNDS):
        content = rng.choice([with_a_field_changed, rewired])(original, rng)
        (tmp_path / "model").write_bytes(
            mutated_bytes(content, rng) if rng.random() < 0.2 else content
        )
        outcomes.add(exercise(tmp_path / "model"))
    assert outcomes == {True, False}
