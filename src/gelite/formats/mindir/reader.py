"""Reads MindIR files."""

from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.system.families import import_all
from gelite.core.tracing import Traced
from gelite.formats.contents import Contents
from gelite.formats.mindir import cells, values
from gelite.formats.mindir.cells import Cell
from gelite.formats.mindir.importer import Import, Position
from gelite.formats.mindir.operators import FORMAT
from gelite.formats.mindir.program import Program
from gelite.formats.mindir.schema import ModelProto
from gelite.formats.protobuf import require_parsable_size
from gelite.formats.weight_files import WeightFiles
from gelite.graph.frontend.budget import Budget
from gelite.graph.frontend.tracer import GraphTracer
from gelite.graph.frontend.translation import SourceNode, Translation
from gelite.graph.model.ir import Model


def read_proto(path: Path) -> Any:
    require_parsable_size(path)
    try:
        proto = ModelProto.FromString(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise FormatError("the MindIR file is cut short or damaged") from None
    if not proto.HasField("graph"):
        raise FormatError("the MindIR file has no graph")
    if proto.HasField("little_endian") and not proto.little_endian:
        raise UnsupportedError("it was written on a big-endian machine; export it on another")
    if any("ACL_om_data" in each.name for each in proto.graph.parameter):
        raise UnsupportedError(
            "this MindIR file holds a model that converter_lite has compiled, which only an NPU "
            "can run; supply the file that it was converted from"
        )
    return proto


def contents_of(proto: Any) -> Contents:
    program = Program(proto)
    nodes = (node for graph in program.graphs.values() for node in graph.node)
    operators = Counter(program.type_of(node) or "call" for node in nodes)
    return Contents(f"{proto.producer_name} {proto.model_version}".strip(), None, operators, 0)


def read_mindir(path: Path, files: WeightFiles) -> Model:
    """A parameter is a constant unless the program writes to it, which only a first import
    tells."""
    import_all("gelite.formats.mindir.lowerings")
    proto = read_proto(path)
    model, written = _imported(proto, path.stem, files, ())
    return _imported(proto, path.stem, files, written)[0] if written else model


def _imported(
    proto: Any, name: str, files: WeightFiles, variables: Collection[str]
) -> tuple[Model, set[str]]:
    program, translation = Program(proto), Translation(FORMAT, "MindIR model")
    budget = Budget(sum(len(graph.node) for graph in program.graphs.values()))
    state = Import(program, files, translation, budget)
    with translation.recording(), budget.enforced():
        arguments = _inputs(proto.graph, translation)
        stored = _add_parameters(state, variables)
        _add_constants(state)
        result = state.run(proto.graph.name, arguments, Position())
        outputs = _outputs(translation, result)
        for key in variables:
            if state.shared[key].is_spoiled:
                raise UnsupportedError(
                    f"a branch or a loop writes to the parameter {_short(key)!r}"
                )
            translation.assign(stored[key], state.shared[key].tensor)
    written = {key for key in stored if state.shared[key].is_written}
    return translation.model(name, outputs, state.named), written


def _short(name: str) -> str:
    return name.rpartition(":")[2] or name


def _inputs(graph: Any, translation: Translation) -> list[Any]:
    def declare(info: Any, index: int, tracer: GraphTracer) -> Traced:
        if len(info.tensor) != 1:
            raise UnsupportedError("an input must be one tensor, and no tuple or number")
        return tracer.input(values.spec_of(info.tensor[0]), index=index)

    fed = [
        x
        for x in graph.input
        if not (x.denotation.endswith("MonadType") or values.is_token(x.attr_info))
    ]
    tensors = {
        x.name: translation.source(_short(x.name), partial(declare, x, at))
        for at, x in enumerate(fed)
    }
    return [Cell(tensors[x.name]) if x.name in tensors else values.Token.STATE for x in graph.input]


def _add_parameters(state: Import, variables: Collection[str]) -> dict[str, Traced]:
    def declare(proto: Any, tracer: GraphTracer) -> Traced:
        array = values.read_tensor(proto, state.files)
        return tracer.variable(array) if proto.name in variables else tracer.constant(array)

    stored = {}
    for proto in (x for graph in state.program.graphs.values() for x in graph.parameter):
        name = proto.ref_key or _short(proto.name)
        tensor = stored[proto.name] = state.translation.source(name, partial(declare, proto))
        if proto.name in variables:  # all later nodes read this copy, so the write can follow it
            source = SourceNode(f"{name}/Load", "Load", [tensor], 1, ("Identity",))
            (tensor,) = state.translation.node(source, partial(list, [tensor]))
        state.shared[proto.name] = Cell(tensor)
    return stored


def _add_constants(state: Import) -> None:
    def held(name: str, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return Cell(state.translation.source(name, lambda tracer: tracer.constant(value)))

    for node in (x for graph in state.program.graphs.values() for x in graph.node):
        if node.op_type == "Constant":
            value = values.read_attributes(node.attribute, state.files).get("value")
            state.shared[node.output[0]] = cells.mapped(partial(held, node.output[0]), value)


def _outputs(translation: Translation, result: Any) -> dict[str, Traced]:
    leaves = [x for x in cells.leaves(result) if x is not None and x is not values.Token.STATE]
    if not leaves or not all(isinstance(x, Cell | int | float) for x in leaves):
        raise UnsupportedError("the model must return tensors or numbers")
    tensors = (
        x.read()
        if isinstance(x, Cell)
        else translation.source("Const", partial(GraphTracer.constant, value=x))
        for x in leaves
    )
    return {f"output{at}": x for at, x in enumerate(tensors)}
