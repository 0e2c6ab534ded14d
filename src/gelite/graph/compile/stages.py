"""Cuts a graph where its shapes depend on its data.

Note: stages
------------
Passes and plans need every shape. So a program ends where one is not known, as after NonZero, or
where a few integers that it computes decide one, as before a Range. The nodes that are left are the
next stage. That is compiled like a graph of its own, in which the unknown sizes, and those
integers, are symbolic dimensions.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gelite.core.backend import Backend
from gelite.core.call import flatten
from gelite.core.dtypes import INDICES, Array
from gelite.core.errors import Error
from gelite.core.sizes import ShapeEnv, is_symbolic, shape_env_of
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.graph.compile.construction import Mode, Specialiser
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name

Fold: TypeAlias = Callable[[Program, Step], list[Value]]

_MOST_STAGES = 48  # each looks through all the nodes that are left
_MOST_VALUES = 8  # in a tensor that becomes symbols
_FEWEST_ALIKE = 3  # inputs whose equal sizes are taken for one size, and not for chance


@dataclass(frozen=True)
class Stage:
    """The first has the graph's `inputs`, and all nodes. A later one has tensors of earlier ones:
    as `inputs`, of which some are known `by_value`, or as `constants`."""

    inputs: Mapping[str, TensorSpec]
    number: int = 0
    nodes: Sequence[str] = ()
    results: tuple[str, ...] = ()
    by_value: tuple[str, ...] = ()
    constants: Mapping[str, Value] = field(default_factory=dict)
    waits_for_values: bool = True

    @cached_property
    def varying(self) -> list[str]:
        return [name for name, spec in self.inputs.items() if not spec.known]

    def key_of(self, arrays: Mapping[str, Array]) -> Hashable:
        """What tells one run's sizes from another's."""
        shapes = tuple([arrays[name].shape for name in self.varying])
        return (shapes, *[arrays[name].tobytes() for name in self.by_value])

    def kind_of(self, arrays: Mapping[str, Array]) -> Hashable:
        """What runs must have in common to share a program."""
        return tuple([(arrays[name].ndim, arrays[name].dtype) for name in self.varying])

    def without_values(self) -> "Stage":
        """The same, but a step that needs such a value is planned when it has it."""
        return replace(self, by_value=(), waits_for_values=False)


def first_stage(flow: Flow) -> Stage:
    return Stage(flow.inputs)


class Symbols:
    """The `specs` of a stage's inputs, with a symbol for each open size and each value."""

    def __init__(self, stage: Stage, arrays: Mapping[str, Array]) -> None:
        alike: defaultdict[Hashable, list[tuple[str, int]]] = defaultdict(list)
        for name in stage.varying:
            declared = stage.inputs[name].shape
            for axis, size in enumerate(arrays[name].shape):
                if declared == UNKNOWN_RANK or declared[axis] == UNKNOWN:
                    alike[declared, axis, size].append((name, axis))
        self._groups = [
            group
            for axes in alike.values()
            for group in ([axes] if len(axes) >= _FEWEST_ALIKE else [[each] for each in axes])
        ]
        self._by_value = stage.by_value
        symbols = iter(ShapeEnv(self.sizes_in(arrays) or ()).inputs)
        opened: dict[tuple[str, int], Any] = {}
        for group in self._groups:
            opened |= dict.fromkeys(group, next(symbols))
        self.specs = {
            name: TensorSpec.of(x).with_shape(
                opened.get((name, axis), n) for axis, n in enumerate(x.shape)
            )
            for name, x in arrays.items()
        }
        for name in stage.by_value:
            shape, dtype = arrays[name].shape, arrays[name].dtype
            values = np.array([next(symbols) for _ in range(arrays[name].size)], object)
            self.specs[name] = TensorSpec(shape, dtype, values.reshape(shape))

    def sizes_in(self, arrays: Mapping[str, Array]) -> list[int] | None:
        """The number for each symbol, or None if sizes that share one differ."""
        sizes = []
        for group in self._groups:
            size, *others = {arrays[name].shape[axis] for name, axis in group}
            if others:
                return None
            sizes.append(size)
        return [*sizes, *(x for name in self._by_value for x in arrays[name].ravel().tolist())]


def build_stage(
    flow: Flow,
    stage: Stage,
    specs: Mapping[str, TensorSpec],
    wanted: tuple[str, ...],
    backend: Backend,
    mode: Mode,
    shared: MutableMapping[bytes, Array],
    *,
    fold: Fold | None,
    dead_nodes: bool,
    cuts: bool,
    keeps_weights_narrow: bool,
) -> tuple[Program, tuple[str, ...], Stage | None]:
    """The program, the tensors of `wanted` that it gives, and the next stage, whose inputs it gives
    after those. With `dead_nodes`, it computes all else that it can too."""
    builder = Specialiser(flow, specs, backend, mode, shared, runs=True)
    builder.program.keeps_weights_narrow = keeps_weights_narrow
    if stage.number:
        builder.take_tensors(specs, stage.constants)
        nodes, needed, wanted = stage.nodes, set(stage.nodes), stage.results
    else:
        needed = flow.needed(wanted)
        nodes = [x.name for x in flow.order if dead_nodes or x.name in needed]
    cuts &= stage.number < _MOST_STAGES
    readers = Counter(
        producer_name(x) for x in (*wanted, *(y for z in nodes for y in flow.reads(z)))
    )
    waiting: dict[str, None] = {}
    for name in nodes:
        if cuts and _waits(flow, builder, name, waiting, stage.waits_for_values):
            waiting[name] = None
        elif name in needed:
            builder.add(name, fold)
            for source in map(producer_name, flow.reads(name)):
                readers[source] -= 1
                if not readers[source]:
                    builder.forget_constant(source)  # or a long chain would keep every link
        elif builder.can_add(name):
            with suppress(Error):  # nothing needs it, so it is no reason to refuse the graph
                builder.add(name)
    late = tuple(dict.fromkeys(x for x in wanted if producer_name(x) in waiting))
    results = tuple(x for x in wanted if producer_name(x) not in waiting)
    rest = _next_stage(flow, builder, stage, list(waiting), late) if waiting else None
    builder.finish([*results, *(rest.inputs if rest else ())], dead_nodes=dead_nodes)
    return builder.program, results, rest


def _waits(
    flow: Flow, builder: Specialiser, name: str, waiting: Mapping[str, None], for_values: bool
) -> bool:
    if (operation := flow.operations.get(name)) is None:
        return False
    if any(producer_name(x) in waiting for x in flow.reads(name)):
        return True
    for port, given in zip(operation.operator.schema.inputs, operation.inputs, strict=False):
        for spec in (builder.value(x).spec for x in flatten([given]) if x):
            lacks_value = for_values and port.by_value and spec.value is None and _is_short(spec)
            if lacks_value or not spec.known:
                return True
    return False


def _is_short(spec: TensorSpec) -> bool:
    is_fixed = spec.rank <= 1 and not shape_env_of(spec.shape)
    return spec.dtype in INDICES and is_fixed and 0 < spec.size <= _MOST_VALUES


def _next_stage(
    flow: Flow, builder: Specialiser, stage: Stage, nodes: list[str], results: tuple[str, ...]
) -> Stage:
    own = set(nodes)
    read = (x for name in nodes for x in flow.reads(name) if producer_name(x) not in own)
    values = {tensor: builder.value(tensor) for tensor in read}
    constants = {name: x for name, x in values.items() if x.constant is not None}
    inputs = {name: x.spec for name, x in values.items() if name not in constants}
    steering = _steering(flow, nodes)
    return Stage(
        {
            x: y.with_shape(UNKNOWN if is_symbolic(n) else n for n in y.shape)
            for x, y in inputs.items()
        },
        stage.number + 1,
        nodes,
        results,
        tuple(name for name, spec in inputs.items() if name in steering and _is_short(spec)),
        {name: Value(x.spec, key=x.key) for name, x in constants.items()},  # without their uses
    )


def _steering(flow: Flow, nodes: Sequence[str]) -> set[str]:
    """The tensors whose data may decide a shape."""
    tensors: set[str] = set()
    producers: set[str] = set()
    for name in reversed(nodes):
        operator, inputs = flow.operations[name].operator, flow.operations[name].inputs
        hands_on = name in producers and not operator.shape_only
        ports = zip(operator.schema.inputs, inputs, strict=False)
        read = set(filter(None, flatten(x for port, x in ports if hands_on or port.by_value)))
        tensors |= read
        producers.update(map(producer_name, read))
    return tensors
