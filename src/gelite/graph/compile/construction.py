"""From a flow and the specs of its feeds to a program, with every tensor's spec inferred."""

import zlib
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gelite.core.backend import Backend
from gelite.core.call import flatten, map_inputs
from gelite.core.declaration.operator import Grade, Operator
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import NotKnownYet, TensorSpec
from gelite.graph.compile.digest import digest
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.compile.symbolic import shape_env_behind
from gelite.graph.model.binding import Operation
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import output_index, producer_name, tensor_name


class Mode(NamedTuple):
    """The options of a run that operators see. Control flow hands `passes` on to its subgraphs."""

    training: bool = False
    seed: int | None = None
    passes: tuple[str, ...] | None = None


def attrs_for(operation: Operation, mode: Mode) -> Mapping[str, Any]:
    """The attributes of an operation, with those that the options of a run supply."""
    declared = operation.operator.schema.attrs
    options: dict[str, Any] = {}
    if "passes" in declared and declared["passes"].from_context:
        options["passes"] = mode.passes
    if mode.training and "training" in declared and declared["training"].from_context:
        options["training"] = True
        if mode.seed is not None:
            # Each node gets a stream of its own, and never the pair (0, 0), which asks for entropy.
            options |= {"seed": mode.seed, "seed2": zlib.crc32(operation.node.name.encode()) + 1}
    return {**operation.attrs, **{name: x for name, x in options.items() if name in declared}}


class Specialiser:
    """Builds a program node by node. `feeds` has the inputs, and the variables that are set."""

    step_type = Step

    def __init__(
        self,
        flow: Flow,
        feeds: Mapping[str, TensorSpec],
        backend: Backend,
        mode: Mode,
        shared: MutableMapping[bytes, Array] | None = None,
        *,
        runs: bool = False,
    ) -> None:
        self.program = Program(backend, shared, shape_env_behind(feeds.values()))
        self.program.constant_elements = sum(array.size for array in flow.constants.values())
        self.steps: dict[str, Step] = {}
        self._flow = flow
        self._mode = mode
        self.program.feeds = {name: Value(x.with_shape(x.shape)) for name, x in feeds.items()}
        self._sources = dict(self.program.feeds)
        self._assumed: dict[str, Value] = {}
        self._folded: dict[str, Sequence[Value]] = {}
        self._runs = runs

    def take_tensors(self, feeds: Mapping[str, TensorSpec], constants: Mapping[str, Value]) -> None:
        """Make the feeds stand for inner tensors. Those with values are constants, like the
        others."""
        known = {x: y.value for x, y in feeds.items() if y.value is not None}
        self.program.feeds = {x: y for x, y in self.program.feeds.items() if x not in known}
        self._sources = {}
        self._assumed = {name: Value(x.spec, key=x.key) for name, x in constants.items()}
        self._assumed |= {x: self.program.numbers(y, feeds[x].dtype) for x, y in known.items()}
        self._assumed |= self.program.feeds

    def finish(self, results: Sequence[str], *, dead_nodes: bool) -> None:
        """With `dead_nodes`, the program runs the steps that no result needs too."""
        for tensor in results:
            self.program.add_result(self.value(tensor))
        for step in self.steps.values():
            if step.operator.new_state or (dead_nodes and not step.active):
                self.program.keep_in_order(step)

    def can_add(self, name: str) -> bool:
        reads = self._flow.reads(name)
        return all(self.has(producer_name(x)) or x in self._assumed for x in reads)

    def add(self, name: str, fold: Callable[[Program, Step], list[Value]] | None = None) -> None:
        """Add a node, after those that it reads from. `fold` gives its outputs, if they are
        constants."""
        if name in self._flow.constants:
            key = digest(tensor_name(name))
            self._sources[name] = self.program.constant(self._flow.constants[name], key)
        elif operation := self._flow.operations.get(name):
            inputs = map_inputs(self.value, operation.inputs)
            attrs = attrs_for(operation, self._mode)
            operator = operation.operator
            if self._runs and operator.grade is Grade.CUSTOM:
                operator = _inferring_when_known(operator)
            step = self.step_type(operation.node, operator, inputs, attrs, operation.outputs_read)
            if fold and (constants := fold(self.program, step)):
                self._folded[name] = constants
                step.discard()
            else:
                self.steps[name] = step

    def forget_constant(self, name: str) -> None:
        """Let go of a folded node that no more nodes will read."""
        self._folded.pop(name, None)

    def assume(self, name: str, specs: Mapping[int, TensorSpec]) -> None:
        """Let other nodes read these outputs of one that cannot be added."""
        self._assumed |= {tensor_name(name, index): Value(spec) for index, spec in specs.items()}

    def has(self, name: str) -> bool:
        return name in self.steps or name in self._sources or name in self._folded

    def value(self, tensor: str) -> Value:
        if tensor in self._assumed:
            return self._assumed[tensor]
        name, index = producer_name(tensor), output_index(tensor)
        if not self.has(name) and name in self._flow.variables:
            raise unset_variable(name)
        outputs = self._folded.get(name, ())
        if self.has(name) and not outputs:
            outputs = self.steps[name].outputs if name in self.steps else [self._sources[name]]
        if index >= len(outputs):
            raise ArgumentError(f"node {name!r} has {len(outputs)} outputs, so no {tensor!r}")
        return outputs[index]


def _inferring_when_known(operator: Operator) -> Operator:
    """In a run every size will be known, after folding or once the data is there. A plugin's rule
    waits for that, and so need not cope with -1."""
    rule = operator.infer
    assert rule is not None

    def infer(*inputs: Any, **attrs: Any) -> Any:
        if not all(spec.known for spec in flatten(inputs) if spec):
            raise NotKnownYet
        return rule(*inputs, **attrs)

    return replace(operator, infer=infer)


def unset_variable(name: str) -> ArgumentError:
    return ArgumentError(
        f"node {name!r}: the variable is read, but graph files hold no value for it; "
        "give it one among the weights"
    )
