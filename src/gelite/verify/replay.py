"""Running some nodes of a graph again, on other values than the graph's own."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from gelite.core.call import flatten
from gelite.core.dtypes import Array, is_float
from gelite.core.plan import Tensors
from gelite.graph.model.binding import Operation
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import tensor_name
from gelite.graph.run.walk import run_operation

Adjust: TypeAlias = Callable[[str, Array], Array]  # gets a tensor's name and its value


class Replay:
    """Runs `nodes`, holding each result until its last reader has run, or for good if `wanted`.
    `source` supplies every other tensor."""

    def __init__(
        self,
        flow: Flow,
        nodes: Iterable[str],
        source: Callable[[str], Array],
        wanted: Iterable[str] = (),
    ) -> None:
        self._flow, self._source = flow, source
        self._readers = Counter([*wanted, *(x for name in nodes for x in flow.reads(name))])
        self._live: dict[str, Array] = {}

    def __getitem__(self, tensor: str) -> Array:
        return self._live[tensor] if tensor in self._live else self._source(tensor)

    def step(self, name: str, before: Adjust | None = None, after: Adjust | None = None) -> Tensors:
        """Run a node, with `before` applied to its float inputs and `after` to its outputs."""
        operation = self._flow.operations[name]
        inputs = [tensor and self[tensor] for tensor in flatten(operation.inputs)]
        outputs = _run_adjusted(operation, inputs, before, after)
        for index, array in enumerate(outputs):
            if self._readers[tensor_name(name, index)]:
                self._live[tensor_name(name, index)] = array
        for tensor in self._flow.reads(name):
            self._readers[tensor] -= 1
            if not self._readers[tensor]:
                self._live.pop(tensor, None)
        return outputs


def _run_adjusted(
    operation: Operation, inputs: Iterable[Any], before: Adjust | None, after: Adjust | None
) -> Tensors:
    """Inputs that fix a shape are left as they are."""
    ports = zip(operation.operator.schema.inputs, operation.inputs, strict=True)
    tensors = [(port, tensor) for port, fed in ports for tensor in flatten([fed])]
    adjusted = [
        before(tensor, x) if before and tensor and is_float(x.dtype) and not port.by_value else x
        for (port, tensor), x in zip(tensors, inputs, strict=True)
    ]
    return tuple(
        after(tensor_name(operation.node.name, index), x) if after and is_float(x.dtype) else x
        for index, x in enumerate(run_operation(operation, adjusted))
    )
