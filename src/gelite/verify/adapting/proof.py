"""Runs a model and its rewrite on the same inputs, and compares them."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper

from gelite.atc.onnx.folding import RANDOM
from gelite.core.dtypes import (
    Array,
    bfloat16,
    float16,
    float32,
    is_float,
)
from gelite.core.errors import ArgumentError, Error, UnsupportedError
from gelite.core.settings import use_backend
from gelite.formats.onnx.importer import import_model
from gelite.formats.onnx.structure import (
    all_nodes,
    downstream,
    in_order,
    needed_nodes,
    replace_nodes,
    subgraphs,
)
from gelite.formats.weight_files import WeightFiles
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.binding import MissingOperator
from gelite.verify.adapting.trials import trial_feeds
from gelite.verify.judge.parts import deviation

# The relative error that an output may have, by the narrowest floats in the model.
_TOLERANCES = {bfloat16: 0.05, float16: 0.01, float32: 1e-4}
_TRIALS, _WEAK_TRIALS = 2, 4


class Sample(NamedTuple):
    """`results` are the original model's."""

    feeds: Mapping[str, Any]
    results: Mapping[str, Array]


class Proof(NamedTuple):
    """`error` is the largest relative one. `fault` says where the models differ, if they do.

    `empty` has the outputs that held nothing but NaN and inf, or nothing at all, in every run.
    """

    runs: int
    error: float
    fault: str | None = None
    empty: tuple[str, ...] = ()


def unrunnable_nodes(model: ModelProto, files: WeightFiles) -> tuple[list[NodeProto], list[str]]:
    """The nodes of the main graph that gelite cannot run, with all that follow them; and the names
    of the first. A model that is damaged is refused."""
    imported = import_model(model, files)
    faulty = [
        x for graph in (imported, *imported.subgraphs.values()) for x in graph.nodes if x.fault
    ]
    if not all(
        x.origin and isinstance(x.fault, MissingOperator | UnsupportedError) for x in faulty
    ):
        Graph(imported)
    names, nodes = {x.origin.node for x in faulty if x.origin}, in_order(model.graph.node)

    def is_refused(node: NodeProto) -> bool:
        inner = (f"/{x.name}" for graph in subgraphs(node) for x in all_nodes(graph))
        endings = tuple(inner)
        return node.name in names or any(name.endswith(endings) for name in names)

    first = list(filter(is_refused, nodes)) if names else []
    unknown = downstream(nodes, (name for node in first for name in node.output if name))
    return [x for x in nodes if not unknown.isdisjoint(x.output)], [x.name for x in first]


def runnable_part(model: ModelProto, files: WeightFiles, outputs: Sequence[str]) -> Graph:
    """The graph that computes `outputs`. Random nodes are seeded by their names, so that two forms
    of a model draw alike."""
    graph = model.graph
    nodes, ports = list(graph.node), list(graph.output)
    replace_nodes(graph, needed_nodes(nodes, outputs))
    for node in (x for x in all_nodes(graph) if x.op_type in RANDOM and x.op_type != "Dropout"):
        if not any(x.name == "seed" for x in node.attribute):
            seed = float(zlib.crc32(node.name.encode()) % 2**20 + 1)
            node.attribute.append(helper.make_attribute("seed", seed))
    graph.ClearField("output")
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    try:
        return Graph(import_model(model, files))
    finally:
        replace_nodes(graph, nodes)
        graph.ClearField("output")
        graph.output.extend(ports)


def samples_for(graph: Graph, given: Mapping[str, Any], seed: int) -> list[Sample]:
    """`given`, completed by drawn inputs on which the model runs and says something."""
    if given.keys() >= graph.inputs.keys():
        return [Sample(given, _run(graph, given))]
    missing = {name: spec for name, spec in graph.inputs.items() if name not in given}
    found: list[Sample] = []
    weak: list[Sample] = []
    failure = None
    for feeds in ({**each, **given} for each in trial_feeds(missing, seed)):
        try:
            sample = Sample(feeds, _run(graph, feeds))
        except Error as error:
            failure = failure or error
            continue
        (found if all(map(_says_something, sample.results.values())) else weak).append(sample)
        if len(found) == _TRIALS or len(weak) == _WEAK_TRIALS:
            break
    if not (found or weak):
        raise ArgumentError(
            f"the model does not run on drawn inputs; give some with --input: {failure}"
        )
    return found or weak[:_TRIALS]


def _says_something(result: Array) -> bool:
    return bool(np.isfinite(result).any()) if is_float(result.dtype) else result.size > 0


def _run(graph: Graph, feeds: Mapping[str, Any], fetch: Iterable[str] = ()) -> dict[str, Array]:
    # The reference rounds each node alike in both models, where the cpu's fusions would differ.
    with use_backend("reference"):
        return Graph(flow_of(graph).model).run(feeds, fetch)  # with new random streams


def prove(original: Graph, adapted: Graph, samples: Sequence[Sample]) -> Proof:
    dtypes = {desc.dtype for node in flow_of(original).model.nodes for desc in node.output_descs}
    tolerance = next(limit for dtype, limit in _TOLERANCES.items() if dtype in dtypes | {float32})
    worst = 0.0
    for feeds, expected in samples:
        try:
            errors = _errors(_run(adapted, feeds), expected)
        except Error as failure:
            return Proof(len(samples), math.inf, f"the new model fails: {failure}")
        if (error := max(errors.values())) > tolerance:
            name = max(errors, key=errors.__getitem__)
            where = _first_difference(original, adapted, feeds, tolerance)
            return Proof(len(samples), error, f"{name!r} is off by {error:.3g}{where}")
        worst = max(worst, error)
    names = samples[0].results
    empty = (x for x in names if not any(_says_something(each.results[x]) for each in samples))
    return Proof(len(samples), worst, empty=tuple(empty))


def _errors(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> dict[str, float]:
    def error(got: Array, wanted: Array) -> float:
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return math.inf
        found = deviation(got, wanted)
        return math.inf if found.changed else found.distance

    return {name: error(actual[name], wanted) for name, wanted in expected.items()}


def _first_difference(
    original: Graph, adapted: Graph, feeds: Mapping[str, Any], tolerance: float
) -> str:
    flows = flow_of(original), flow_of(adapted)
    shared = [name for name in flows[0].model.aliases if name in flows[1].model.aliases]
    errors = _errors(_run(adapted, feeds, shared), _run(original, feeds, shared))
    first = next((name for name in shared if errors[name] > tolerance), None)
    return f"; the first tensor that differs is {first!r}" if first else ""
