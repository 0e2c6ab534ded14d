"""Turns `--input`, `--shape` and `--random` into the feeds of a graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gelite.atc.aipp import stages_for
from gelite.cli.options import parse_shape
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, blaming
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.formats.destinations import PathLike
from gelite.formats.tensors.tensor_files import is_raw, open_tensors, read_raw
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.problems import some_of
from gelite.graph.run.feeds import accept_feeds
from gelite.verify.adapting.trials import drawn


def gather_feeds(
    graph: Graph,
    inputs: Sequence[str] | None,
    shapes: Sequence[str] | None = None,
    *,
    random: bool = False,
    seed: int = 0,
    aipp: PathLike | None = None,
) -> dict[str, Array]:
    """The graph's inputs. Tensors that name variables set them, and any others are passed over."""
    variables = flow_of(graph).variables
    stages = stages_for(aipp, graph) if aipp else {}
    specs = {**graph.inputs, **variables} | {name: x.source for name, x in stages.items()}
    shaped = dict(_shaped(text, specs) for text in shapes or ())
    specs |= shaped
    found: dict[str, Array] = {}
    for text in inputs or ():
        tensors = _read(text, specs)
        if twice := [name for name in tensors if name in found]:
            raise ArgumentError(f"{text}: {some_of(twice)} is supplied by an earlier --input too")
        found |= tensors
    for name, spec in shaped.items():
        if name in found and not shapes_agree(found[name].shape, spec.shape):
            raise ArgumentError(
                f"--shape gives {name!r} {spec.shape}, its file {found[name].shape}"
            )
    if random:
        generator = np.random.default_rng(seed)
        for name in graph.inputs:
            if name not in found:
                with blaming(f"input {name!r}"):
                    if not specs[name].known:
                        raise ArgumentError(f"it {_needs_shape(name, specs[name])}")
                    found[name] = drawn(generator, specs[name], 256 if name in stages else 2)
    found |= {name: stage.apply(found[name]) for name, stage in stages.items() if name in found}
    graph.variables.update({name: found.pop(name) for name in variables if name in found})
    try:
        return accept_feeds(graph.inputs, found)
    except ArgumentError as error:
        hint = "; use --input or --random" * (len(found) < len(graph.inputs))
        raise ArgumentError(f"{error}{hint}") from None


def _shaped(text: str, specs: Mapping[str, TensorSpec]) -> tuple[str, TensorSpec]:
    name, shape = parse_shape(text)
    if not name or UNKNOWN in shape:
        raise ArgumentError(f"--shape must look like name=1,128, got {text!r}")
    if name not in specs:
        raise _no_such_input(f"--shape {text}", [name], specs)
    declared = specs[name]
    if declared.shape != UNKNOWN_RANK and not shapes_agree(declared.shape, shape):
        raise ArgumentError(f"--shape {text}: input {name!r} must have shape {declared.shape}")
    return name, declared.with_shape(shape)


def _read(text: str, specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
    name, equals, file = text.partition("=")
    if equals and (name in specs or not Path(text).exists()):
        if name not in specs:
            raise _no_such_input(f"--input {text}", [name], specs)
        return {name: _read_one(Path(file).expanduser(), name, specs[name])}
    if Path(text).suffix.lower() == ".bin" and is_raw(text):
        raise ArgumentError(f"{text}: say which input a raw file is for, as in name={text}")
    stored = open_tensors(text)
    if Path(text).suffix.lower() == ".npy" and len(specs) == 1:
        stored = dict(zip(specs, stored.values(), strict=False))
    if stored.keys().isdisjoint(specs) and (stored or specs):
        raise _no_such_input(text, list(stored), specs)
    return {name: tensor.load() for name, tensor in stored.items() if name in specs}


def _read_one(path: Path, name: str, spec: TensorSpec) -> Array:
    if is_raw(path):
        if spec.shape == UNKNOWN_RANK or spec.shape.count(UNKNOWN) > 1:
            raise ArgumentError(f"{path}: input {name!r} {_needs_shape(name, spec)}")
        return read_raw(path, spec.dtype, spec.shape)
    stored = open_tensors(path, spec.dtype)
    if name not in stored and len(stored) != 1:
        raise ArgumentError(f"{path}: it must hold one tensor, or one called {name!r}")
    return (stored.get(name) or next(iter(stored.values()))).load()


def _needs_shape(name: str, spec: TensorSpec) -> str:
    return (
        f"is declared with the dynamic shape {spec.shape}; give the sizes with --shape {name}=..."
    )


def _no_such_input(place: str, names: list[str], specs: Mapping[str, TensorSpec]) -> ArgumentError:
    return ArgumentError(
        f"{place}: the graph has no input {some_of(names) or 'in this empty file'}; "
        f"its inputs are: {some_of(list(specs), 10) or 'none'}"
    )
