"""Writes a device's roundings into a graph.

Note: the simulated graph
-------------------------
Every 16-bit tensor is widened, and held in float32. A kernel is its own nodes, with a DeviceRound
on each input and output that it narrows, so whatever happens inside it keeps float32's precision.
A rounding is left out where the values have that precision already, as after a Transpose or a Relu.
The passes then move most of the others into the epilogues of their neighbours.

An operator that exists only in 16 bits keeps them, between casts.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gelite.atc.kernels import Kernel, KernelGraph
from gelite.atc.modes import Treatment
from gelite.core.call import map_inputs, resolve
from gelite.core.declaration.attributes import Kind
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import HALVES, Array, DType, float32, is_float
from gelite.core.errors import Error
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.graph.compile.evaluation import LARGEST_SHAPE_ARITHMETIC
from gelite.graph.frontend.names import Names
from gelite.graph.frontend.tracer import Draft, GraphTracer, edge
from gelite.graph.graph import backend_for_graphs
from gelite.graph.model import ir
from gelite.graph.model.ir import Descriptor, Model, Node, Origin, producer_name, tensor_name
from gelite.ops.elementwise.rounding import DEVICE_ROUND, HF32, Rounding

_UNKNOWN = TensorSpec(UNKNOWN_RANK, float32)
# Each element of a result is one of an input, but for its sign, or is 0 or 6.
_SELECTING = frozenset(
    """Abs Maximum MaxPool MaxPool3D MaxPoolV3 Minimum Neg ReduceMax ReduceMin Relu Relu6 SelectV2
    ResizeNearestNeighborV2 ClipByValue PadV3 Fill GatherV2 GatherElements""".split()  # noqa: SIM905
)


class Port(NamedTuple):
    """An input as it is fed, and a function from that to what the model reads."""

    spec: TensorSpec
    prepare: Callable[[Traced], Traced] = lambda x: x


@dataclass(frozen=True)
class Settings:
    """`inputs` are those that are fed in another form, and `outputs` has other dtypes by position.

    With a `headroom` above 1, results overflow as if the range were that many times smaller.
    `weights` keeps what has been computed from constants, for the next rewrite of the same model.
    """

    treatments: Mapping[Kernel, Treatment]
    widens: bool = True
    fuses: bool = True
    saturates: bool = False
    clips_weights: bool = False
    headroom: float = 1
    inputs: Mapping[str, Port] = field(default_factory=dict)
    outputs: Mapping[int, DType] = field(default_factory=dict)
    weights: dict[tuple[int, Rounding | None], tuple[Array, Array]] = field(default_factory=dict)


class Rewritten(NamedTuple):
    """`tensors` has the new name of each tensor, and `operations` the new nodes of each kernel."""

    model: Model
    tensors: dict[str, str]
    operations: dict[Kernel, list[str]]


def rewritten(graph: KernelGraph, settings: Settings) -> dict[str, Rewritten]:
    """Each subgraph by its name, and the main graph under the empty one."""
    inner = replace(settings, inputs={}, outputs={})
    found = {name: _Rewrite(each, inner).run() for name, each in graph.subgraphs.items()}
    main = _Rewrite(graph, settings).run()
    subgraphs = {**graph.flow.model.subgraphs, **{name: x.model for name, x in found.items()}}
    return found | {"": main._replace(model=replace(main.model, subgraphs=subgraphs))}


class _Rewrite:
    def __init__(self, graph: KernelGraph, settings: Settings) -> None:
        self._graph, self._flow, self._settings = graph, graph.flow, settings
        self._tracer, self._names = GraphTracer(nested=True), Names()
        self._tensors: dict[str, Traced] = {}
        self._precision: dict[Traced, DType] = {}  # of those that need no rounding to it
        self._folded: set[Traced] = set()
        self._constants: dict[tuple[Traced, Rounding | None], Traced] = {}
        self._treatment = Treatment()
        for name in self._flow.nodes:
            self._names.claim(name)

    def run(self) -> Rewritten:
        flow, operations = self._flow, {}
        ends = [
            x for x in flow.order if x.type in ir.SCHEDULING_TYPES and x.name in self._graph.needed
        ]
        with self._tracer.recording():
            for node in flow.model.nodes:
                if node.type in ir.INPUT_TYPES | ir.VARIABLE_TYPES or node.name in flow.constants:
                    self._add_source(node)
            for kernel, writes in self._graph.writes().items():
                first = len(self._tracer.drafts)
                self._add_kernel(kernel, writes)
                last = flow.nodes[kernel.parts[-1]]
                operations[kernel] = self._adopt(first, kernel.name, last)
            first = len(self._tracer.drafts)
            dtypes = self._settings.outputs
            outputs = [self._as_dtype(x, dtypes.get(i)) for i, x in enumerate(flow.outputs)]
            self._adopt(first, "output")
            returned = dict(zip(flow.model.outputs, outputs, strict=True))
            for node in ends:
                self._tracer.add(node.detached(), [returned.get(x or "") for x in node.inputs], [])
        tensors = {name: edge(x) for name, x in self._tensors.items()}
        return Rewritten(self._model(tensors, tuple(map(edge, outputs))), tensors, operations)

    def unrounded(self, tensor: str) -> Traced:
        x = self._tensors[tensor]
        if x.dtype not in HALVES:
            return x
        wide = self._weight(x, None) if _is_constant(x) else op.Cast(x, dst_type=float32)
        self._precision[wide] = x.dtype
        self._folded.update([wide] * (x in self._folded))
        return wide

    def rounded(self, tensor: Traced) -> Traced:
        return self._rounded(tensor, self._treatment.inputs, clips=self._settings.clips_weights)

    def _rounded(self, x: Traced, rounding: Rounding | None, *, clips: bool = False) -> Traced:
        if rounding is None or not (is_float(x.dtype) or not x.ranked):
            return x
        precision = self._precision.get(x)
        if precision == rounding.dtype or (precision is not None and rounding == HF32):
            return x
        is_weight = self._is_weight(x)
        if is_weight and clips and rounding != HF32 and is_float(x.dtype):
            if _is_constant(x) and not np.isnan(x.spec.value).any():  # type: ignore[arg-type]
                rounding = rounding._replace(saturates=True)
            else:
                x = op.ClipByValue(x, -rounding.largest, rounding.largest)
        scale = self._settings.headroom
        if _is_constant(x):
            y = self._weight(x, rounding)
        elif scale != 1 and not is_weight and rounding != HF32 and is_float(x.dtype):
            y = op(DEVICE_ROUND, x * scale, rounding=rounding.name) * (1 / scale)
        else:
            y = op(DEVICE_ROUND, x, rounding=rounding.name)
        self._precision[y] = rounding.dtype
        return y

    def _is_weight(self, x: Traced) -> bool:
        draft: Draft = x.producer
        if x in self._folded or _is_constant(x):
            return True
        is_new = not draft.node.name and draft.operator is not None  # as in the body of a fusion
        return is_new and all(self._is_weight(each) for each in draft.inputs if each)

    def _weight(self, x: Traced, rounding: Rounding | None) -> Traced:
        """A constant, widened or rounded now: folding would do that in NumPy, for each rewrite."""
        array, known = x.spec.value, self._settings.weights
        assert array is not None
        if (id(array), rounding) not in known:
            known[id(array), rounding] = array, rounded_array(array, rounding)  # which keeps the id
        if (x, rounding) not in self._constants:
            self._constants[x, rounding] = constant(known[id(array), rounding][1])
        return self._constants[x, rounding]

    def _as_dtype(self, tensor: str, dtype: DType | None = None) -> Traced:
        """A tensor in `dtype`, by default the one that the model gives it."""
        x, declared = self._tensors[tensor], self._graph.dtype(tensor)
        dtype = declared if dtype is None else dtype
        if dtype is None or dtype == x.dtype:
            return x
        if dtype in HALVES and self._settings.saturates:
            x = self._rounded(x, Rounding(dtype, saturates=True))
        return op.Cast(x, dst_type=dtype)

    def _add_source(self, node: Node) -> None:
        tensor, first = tensor_name(node.name), len(self._tracer.drafts)
        spec = self._graph.specs[tensor]
        if node.type in ir.CONSTANT_TYPES:
            spec = TensorSpec.of(self._flow.constants[node.name], keep_value=True)
        if port := self._settings.inputs.get(node.name):
            spec, desc = port.spec, Descriptor(port.spec.shape, port.spec.dtype, name="y")
            node = replace(node.detached(), output_descs=(desc,))
        (x,) = self._tracer.add(node, (), [spec])
        self._tensors[tensor] = port.prepare(x) if port else x
        self._adopt(first, node.name)

    def _add_kernel(self, kernel: Kernel, writes: list[str]) -> None:
        self._treatment = treatment = self._settings.treatments.get(kernel, Treatment())
        if kernel.body and self._settings.fuses:
            result = kernel.body(self)
            name, spec = kernel.parts[-1], result.spec
            node = Node(name, "Identity", origin=self._flow.nodes[name].origin)
            after = (x for part in kernel.parts for x in self._flow.nodes[part].after)
            node = replace(node, after=tuple(x for x in after if x not in kernel.parts))
            (self._tensors[tensor_name(name)],) = self._tracer.add(node, [result], [spec])
        else:
            received: dict[str, Traced] = {}
            for part in kernel.parts:
                self._add_part(part, kernel, received)
        for tensor in self._graph.floats(writes):
            y = self._tensors[tensor]
            self._folded.update([y] * kernel.folded)
            if y.dtype not in HALVES:
                self._tensors[tensor] = y = self._rounded(y, treatment.outputs)
                self._folded.update([y] * kernel.folded)

    def _add_part(self, name: str, kernel: Kernel, received: dict[str, Traced]) -> None:
        """`received` has the tensors that the kernel has read so far."""
        wide = self._widened(name)

        def read(tensor: str) -> Traced:
            if wide is None:
                return self._as_dtype(tensor)
            if tensor not in received:
                x = self.unrounded(tensor)
                narrowed = tensor in kernel.reads and tensor not in kernel.unrounded
                is_bias = self._treatment.inputs == HF32 and x.spec.rank == 1
                received[tensor] = self.rounded(x) if narrowed and not is_bias else x
            return received[tensor]

        inputs = [read(x) if x else None for x in self._flow.versions_read(name)]
        tensors = self._graph.outputs_of(name)
        specs = [self._graph.specs.get(tensor, _UNKNOWN) for tensor in tensors]
        node = (wide or self._flow.nodes[name]).detached()
        outputs = self._tracer.add(node, inputs, list(map(_wide, specs)) if wide else specs)
        self._tensors.update(zip(tensors, outputs, strict=True))
        if wide and (precision := self._common_precision(name, inputs)) is not None:
            self._precision.update(dict.fromkeys(outputs, precision))

    def _common_precision(self, name: str, inputs: Sequence[Traced | None]) -> DType | None:
        """That of an operation's results, if it only picks among inputs of one precision."""
        operator = self._flow.operations[name].operator
        if not (operator.view or operator.moves or operator.name in _SELECTING):
            return None
        found = [
            self._precision.get(x) for x in inputs if x and is_float(x.dtype) and not _is_zero(x)
        ]
        alike = found and all(x is not None and x == found[0] for x in found)
        return found[0] if alike else None

    def _widened(self, name: str) -> Node | None:
        """The node as it computes in float32 in place of 16 bits, if it can."""
        node, step = self._flow.nodes[name], self._graph.declared.steps.get(name)
        operator = self._flow.operations[name].operator
        if operator.mutates or operator.holds_subgraphs or node.type == "Assign":
            return None
        dtypes = map(self._graph.dtype, (*self._flow.reads(name), *self._graph.outputs_of(name)))
        if not any(dtype is not None and dtype in HALVES for dtype in dtypes):
            fed_otherwise = any(producer_name(x) in self._settings.inputs for x in node.inputs if x)
            return node if self._settings.widens or not fed_otherwise else None
        depends_on_bits = (
            operator.new_state or operator.grade is Grade.CUSTOM or node.type == "Bitcast"
        )
        if not (step and self._settings.widens) or depends_on_bits:
            return None
        declared = operator.schema.attrs
        changes = {
            key: float32
            for key, value in step.attrs.items()
            if declared[key].kind is Kind.TYPE and value is not None and value in HALVES
        }
        try:
            call = resolve(operator, map_inputs(_wide, step.call.inputs), {**step.attrs, **changes})
        except Error:
            return None
        fits = [x.dtype for x in call.outputs] == [_wide(x).dtype for x in step.call.outputs]
        return node.with_attrs(**changes) if fits else None

    def _adopt(self, first: int, stem: str, like: Node | None = None) -> list[str]:
        """Name the new nodes from number `first` on. Returns the operations among all of those."""
        drafts = self._tracer.drafts[first:]
        for draft in (draft for draft in drafts if not draft.node.name):
            origin = like and (like.origin or self._own_origin(like))
            draft.update(name=self._names.claim(f"{stem}/{draft.node.type}"), origin=origin)
        return [draft.node.name for draft in drafts if draft.node.type not in ir.CONSTANT_TYPES]

    def _own_origin(self, node: Node) -> Origin:
        outputs = tuple(self._graph.outputs_of(node.name))
        return Origin("ge", node.name, node.type, (node.type,), outputs)

    def _model(self, tensors: Mapping[str, str], outputs: tuple[str, ...]) -> Model:
        """The recorded nodes, less the constants that have been replaced."""
        model, nodes = self._flow.model, self._tracer.nodes()
        used = {producer_name(x) for node in nodes for x in (*node.inputs, *outputs) if x}
        used.update(x for node in nodes for x in node.after)
        nodes = tuple(x for x in nodes if x.type not in ir.CONSTANT_TYPES or x.name in used)
        names = {node.name for node in nodes}
        moved = {old: new for old, new in tensors.items() if producer_name(new) in names}
        origins = {x.origin.node: x.origin for x in nodes if x.origin and x.origin.format == "ge"}

        def finished(node: Node) -> Node:
            origin = node.origin or origins.get(node.name)
            origin = origin and replace(
                origin, outputs=tuple(moved.get(x, "") for x in origin.outputs)
            )
            return replace(node, origin=origin, after=tuple(x for x in node.after if x in names))

        # A tensor is fetched as it leaves its kernel, by whichever of its names.
        changed = {old: new for old, new in moved.items() if old != new}
        by_node = {producer_name(x): new for x, new in changed.items() if x.endswith(":0")}
        aliases = {name: moved[x] for name, x in model.aliases.items() if x in moved}
        aliases |= {name: x for name, x in (changed | by_node).items() if name not in aliases}
        nodes = tuple(map(finished, nodes))
        return replace(
            model, nodes=nodes, outputs=outputs, aliases=aliases, source=None, subgraphs={}
        )


def _is_constant(x: Traced) -> bool:
    return x.producer.node.type in ir.CONSTANT_TYPES


def _is_zero(x: Traced) -> bool:
    return x.value is not None and x.spec.size <= 1 and not x.value.any()


def _wide(spec: TensorSpec) -> TensorSpec:
    if spec.dtype not in HALVES:
        return spec
    small = spec.value is not None and spec.size <= LARGEST_SHAPE_ARITHMETIC
    return TensorSpec(spec.shape, float32, spec.value.astype(float32) if small else None)  # type: ignore[union-attr]


def rounded_array(array: Array, rounding: Rounding | None) -> Array:
    """`array` rounded on the current backend, or without `rounding` widened to float32."""
    if array.size <= LARGEST_SHAPE_ARITHMETIC or not is_float(array.dtype):
        return rounding.apply(array) if rounding else array.astype(float32)
    label, attrs = (
        (DEVICE_ROUND, {"rounding": rounding.name}) if rounding else ("Cast", {"dst_type": float32})
    )
    call = resolve(lookup(label), (TensorSpec.of(array),), attrs)
    return backend_for_graphs().plan(call).run((np.ascontiguousarray(array),))[0]  # type: ignore[no-any-return]
