"""What a model holds, and what keeps it from running."""

from collections import Counter
from dataclasses import dataclass

from gelite.core.tensor_spec import element_count
from gelite.graph.compile.inference import infer_specs
from gelite.graph.custom.missing import Interface, missing_interfaces
from gelite.graph.graph import trace_flow
from gelite.graph.model import ir
from gelite.graph.model.flow import Flow, input_order
from gelite.graph.model.ir import Descriptor, Model, Node
from gelite.graph.model.problems import Problem
from gelite.graph.model.undeclared import ignored_attrs


@dataclass(frozen=True)
class Summary:
    """`tensors` has what gelite infers, or else what the file says if that can be trusted."""

    model: Model
    tensors: dict[str, Descriptor]
    inputs: list[str]
    operators: Counter[str]
    dead_nodes: list[str]
    parameters: int
    parameter_bytes: int
    problems: list[Problem]
    missing: list[Interface]
    ignored_attrs: dict[str, list[str]]  # by operator


def summarise(model: Model) -> Summary:
    flow = trace_flow(model)
    tensors = _declared(model)
    problems = flow.problems()
    if not model.obstacles:
        specs, broken = infer_specs(flow)
        tensors |= {name: Descriptor(spec.shape, spec.dtype) for name, spec in specs.items()}
        problems += broken
    weights = [
        desc
        for node in model.nodes
        if node.type in ir.CONSTANT_TYPES | ir.VARIABLE_TYPES
        and (desc := tensors.get(ir.tensor_name(node.name)))
    ]
    sizes = [(max(element_count(x.shape), 0), x.dtype.itemsize if x.dtype else 0) for x in weights]
    needed = flow.needed()
    return Summary(
        model,
        tensors,
        input_order(model.nodes),
        Counter(node.type for node in model.nodes),
        [node.name for node in model.nodes if node.name not in needed],
        sum(count for count, _ in sizes),
        sum(count * itemsize for count, itemsize in sizes),
        problems,
        missing_interfaces(flow, tensors),
        {} if model.obstacles else _ignored_attrs(flow),
    )


def _ignored_attrs(flow: Flow) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for each in flow.with_nested():
        for operation in each.operations.values():
            if not operation.operator.holds_subgraphs:
                ignored = ignored_attrs(operation.node, operation.operator)
                found.setdefault(operation.node.type, set()).update(ignored)
    return {name: sorted(attrs) for name, attrs in sorted(found.items()) if attrs}


def _declared(model: Model) -> dict[str, Descriptor]:
    tensors: dict[str, Descriptor] = {}
    for node in model.nodes:
        if model.obstacles or _is_source(node):  # the compiler fills in every descriptor
            tensors |= {ir.tensor_name(node.name, i): x for i, x in enumerate(node.output_descs)}
    for node in model.nodes:
        if node.type == "NetOutput":
            for tensor, desc in zip(node.inputs, node.input_descs, strict=False):
                if tensor:
                    tensors.setdefault(tensor, desc)
    return tensors


def _is_source(node: Node) -> bool:
    return node.type in ir.INPUT_TYPES | ir.CONSTANT_TYPES | ir.VARIABLE_TYPES


def tensor_text(desc: Descriptor | None) -> str:
    """`float32[4, ?]`."""
    if desc is None:
        return "?"
    dims = ("..." if dim == -2 else "?" if dim == -1 else str(dim) for dim in desc.shape)
    return f"{desc.dtype.name if desc.dtype else '?'}[{', '.join(dims)}]"
