"""The nodes that an audit judges: those of the model's file, each of which rounds once."""

from collections.abc import Mapping
from dataclasses import dataclass

from gelite.core.dtypes import DType, is_float
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name
from gelite.graph.model.origins import FileNodes


@dataclass(frozen=True)
class Unit:
    """`ge_types` are those that GE may give it, and `reads` the tensors from outside it.
    One that is `folded` follows from constants and shapes, so a compiler computes it beforehand."""

    name: str
    type: str
    ge_types: list[str]
    parts: tuple[str, ...]
    reads: tuple[str, ...]
    folded: bool
    first_float_producer: str | None
    first_float_dtype: DType | None


def units_of(flow: Flow, file_nodes: FileNodes, dtypes: Mapping[str, DType]) -> dict[str, Unit]:
    """Those that the outputs need, in running order. `dtypes` has that of each tensor."""
    needed, settled = flow.needed(), set(flow.constants)
    for name in (node.name for node in flow.order if node.name in flow.operations):
        operator = flow.operations[name].operator
        from_constants = settled.issuperset(map(producer_name, flow.reads(name)))
        if operator.shape_only or (from_constants and not operator.new_state):
            settled.add(name)
    units = {}
    for origin in file_nodes.nodes.values():
        if parts := tuple(name for name in origin.parts if name in needed):
            tensors = dict.fromkeys(tensor for name in parts for tensor in flow.reads(name))
            reads = tuple(
                tensor for tensor in tensors if file_nodes.producer(tensor) != origin.name
            )
            first = next((tensor for tensor in reads if is_float(dtypes[tensor])), None)
            units[origin.name] = Unit(
                name=origin.name,
                type=origin.type,
                ge_types=list(origin.ge_types),
                parts=parts,
                reads=reads,
                folded=settled.issuperset(parts),
                first_float_producer=file_nodes.producer(first) if first else None,
                first_float_dtype=dtypes[first] if first else None,
            )
    return units
