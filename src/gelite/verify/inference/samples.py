"""The samples of an audit, each of which is read only when it is needed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gelite.atc.aipp import stages_for
from gelite.atc.device import Device
from gelite.core.data.arrays import as_array
from gelite.core.dtypes import float16, uint8
from gelite.core.errors import ArgumentError, FormatError
from gelite.formats.tensors.tensor_files import open_tensors
from gelite.graph.graph import Graph
from gelite.verify.arguments import Feeds, as_feeds
from gelite.verify.inference.input_files import (
    Batcher,
    Files,
    Paths,
    as_paths,
    files_in,
    list_samples,
)
from gelite.verify.inference.shapes import sized

InputSet: TypeAlias = Paths
_ARCHIVES = (".npz", ".safetensors")


class Sample(NamedTuple):
    name: str
    load: Callable[[], Mapping[str, Any]]


def samples_of(
    graph: Graph,
    feeds: Feeds | Sequence[Feeds],
    input_set: InputSet | None,
    device: Device,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> list[Sample]:
    """What is given as the compiled model takes it, in uint8 or float16, is made to fit `graph`."""
    stages = stages_for(device.aipp, graph) if device.aipp else {}
    halves = {
        x: graph.inputs[x].with_dtype(float16) for x in device.float16_inputs if x in graph.inputs
    }
    if isinstance(feeds, Sequence) and not isinstance(feeds, str):
        samples = [Sample(f"sample {at}", partial(as_feeds, x)) for at, x in enumerate(feeds)]
    elif feeds is None and input_set:
        samples = []
    else:
        samples = [Sample("", partial(as_feeds, feeds))]
    if input_set:
        specs = {**graph.inputs, **halves, **{name: stage.source for name, stage in stages.items()}}
        samples += _in_archives(graph, as_paths(input_set)) or _in_folders(
            sized(specs, shapes), input_set
        )
    if not samples:
        raise ArgumentError("there is no sample to audit")

    def preprocessed(sample: Sample) -> dict[str, Any]:
        given = dict(sample.load())
        images = (x for x in stages if x in given and as_array(x, given[x]).dtype == uint8)
        for name in (x for x in halves if x in given and as_array(x, given[x]).dtype == float16):
            given[name] = as_array(name, given[name]).astype(graph.inputs[name].dtype)
        return given | {name: stages[name].apply(given[name]) for name in images}

    return [Sample(x.name, partial(preprocessed, x)) for x in samples]


def _in_archives(graph: Graph, paths: list[str]) -> list[Sample]:
    def read(path: str) -> dict[str, Any]:
        return {name: x.load() for name, x in open_tensors(path).items() if name in graph.inputs}

    files = [
        x for path in paths for x in (files_in(path, _ARCHIVES) if Path(path).is_dir() else [path])
    ]
    return [Sample(x, partial(read, x)) for x in files if x.lower().endswith(_ARCHIVES)]


def _in_folders(specs: Mapping[str, Any], input_set: InputSet) -> list[Sample]:
    listed = list_samples(input_set, list(specs))
    batcher = Batcher.of(specs, listed)
    batcher.require_readable(listed[0])

    def read(group: Sequence[Files]) -> dict[str, Any]:
        batch = batcher.read(group)
        if batch.errors:
            raise FormatError(next(iter(batch.errors.values())))
        return batch.feeds

    return [Sample(group[0][0], partial(read, group)) for group in batcher.groups(listed)]
