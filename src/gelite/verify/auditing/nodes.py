"""Each kernel at the device's precision: on its own, and after all the kernels before it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gelite.atc.kernels import Kernel, KernelGraph
from gelite.atc.modes import Treatment
from gelite.atc.rewriting import Rewritten, rounded_array
from gelite.atc.simulation import Simulation
from gelite.core.call import flatten, resolve, specs_of
from gelite.core.dtypes import HALVES, Array, float32, is_float, round_to
from gelite.core.errors import Error
from gelite.graph.control.operation import ControlOperation
from gelite.graph.control.semantics import evaluate
from gelite.graph.control.subgraph import Subgraph
from gelite.graph.graph import accept_variables, trace_flow
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.problems import some_of
from gelite.graph.run.walk import run_operation
from gelite.ops.elementwise.rounding import HF32
from gelite.verify.auditing.ranges import Ranges, Status
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.magnitudes import peak
from gelite.verify.judge.metrics import rough_measurement

_FULLY_MEASURED = 1 << 13  # elements; a larger tensor gets the main metrics, unless it is flagged
_ALWAYS_AUDITED_CALLS = 16  # of a loop's body; after those, each power of two


@dataclass(frozen=True)
class AuditedNode:
    """`own` is the error of this node alone on rounded inputs, and `accumulated` that in a run
    with every node lowered. Both are of its worst output. `largest` is its greatest value,
    `precision` what it computes in, and `fused` the other nodes of its kernel."""

    node: str
    type: str
    status: Status
    own: Verdict
    accumulated: Verdict
    largest: float
    remarks: tuple[str, ...]
    precision: str = ""
    fused: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"own": self.own.measured(), "accumulated": self.accumulated.measured()}


@dataclass(frozen=True)
class _Version:
    """A rewritten graph that runs a kernel at a time, on tensors under their original names."""

    rewritten: Rewritten
    flow: Flow

    def run(
        self,
        kernel: Kernel,
        inputs: Mapping[str, Array],
        wanted: Sequence[str],
        run: Any = run_operation,
    ) -> dict[str, Array]:
        names, flow = self.rewritten.tensors, self.flow
        values = {names[tensor]: array for tensor, array in inputs.items()}
        for name in self.rewritten.operations[kernel]:
            operation = flow.operations[name]
            given = [
                x and (values[x] if x in values else flow.constants[producer_name(x)])
                for x in flatten(operation.inputs)
            ]
            values |= {tensor_name(name, at): y for at, y in enumerate(run(operation, given))}
        return {
            x: values[names[x]] if names[x] in values else flow.constants[producer_name(names[x])]
            for x in wanted
        }


def _versions(graphs: Mapping[str, Rewritten]) -> dict[str, _Version]:
    main = trace_flow(graphs[""].model)
    flows = {flow.model.name: flow for flow in main.with_nested()} | {"": main}
    return {name: _Version(each, flows[name]) for name, each in graphs.items() if name in flows}


class NodeAuditor:
    """Runs the exact graph and the simulated one side by side, subgraphs included."""

    def __init__(self, simulation: Simulation, tolerance: float) -> None:
        self._simulation, self._tolerance = simulation, tolerance
        self._treatments = simulation.treatments()
        self._exact = _versions(simulation.by_kernel(None))
        self._lowered = _versions(simulation.by_kernel(self._treatments))
        self._rows: dict[Kernel, AuditedNode] = {}
        self._calls: Counter[str] = Counter()

    def audit(self, feeds: Mapping[str, Array]) -> list[AuditedNode]:
        """The rows of all calls so far, each from the one in which its node fared worst."""
        graph = self._simulation.main
        variables = accept_variables(graph.flow, self._simulation.original.variables)
        self._calls.clear()
        self._walk("", graph, {**feeds, **variables}, audited=True)
        return list(self._rows.values())

    def _walk(
        self, name: str, graph: KernelGraph, sources: Mapping[str, Array], *, audited: bool
    ) -> dict[str, Array]:
        """The exact values of the graph's outputs."""
        exact = {tensor_name(x): array for x, array in {**graph.flow.constants, **sources}.items()}
        lowered: dict[str, Array] | str = dict(exact)  # or why that run has stopped
        readers = Counter([*graph.flow.outputs, *(x for each in graph.kernels for x in each.reads)])
        ranges = Ranges(graph, self._simulation.device.clips_weights, self._tolerance)
        for kernel, writes in graph.writes().items():
            inputs = {x: exact[x] for x in kernel.reads}
            results = self._exact[name].run(kernel, inputs, writes, self._run_entering_subgraphs)
            exact |= results
            if audited:
                lowered = self._advance(name, kernel, lowered, writes)
                self._note(kernel, self._row(name, kernel, ranges, inputs, results, lowered))
            readers.subtract(kernel.reads)
            for tensor in (x for x in kernel.reads if not readers[x]):
                del exact[tensor]
                if isinstance(lowered, dict):
                    lowered.pop(tensor, None)
        return exact

    def _row(
        self,
        name: str,
        kernel: Kernel,
        ranges: Ranges,
        inputs: Mapping[str, Array],
        results: Mapping[str, Array],
        lowered: Mapping[str, Array] | str,
    ) -> AuditedNode:
        treatment, alone = self._treatments[kernel], results
        loses = any(treatment) or kernel.body
        if loses and not ranges.inherited(kernel, treatment):
            alone = self._alone(name, kernel, inputs, list(results))
        own = _worst(alone, results)
        largest = max(map(peak, results.values()), default=0.0)
        status, remarks = ranges.status(kernel, treatment, inputs, results, own, largest)
        fully = status in (Status.OVERFLOW, Status.UNDERFLOW, Status.LOSSY)
        own = _worst(alone, results, fully=True) if fully else own
        others = tuple(x.name for x in kernel.members if x.ge_types and x.name != kernel.name)
        if others:
            remarks += (f"atc fuses it with {some_of(others)} as {kernel.ge_type}",)
        precision = _precision(treatment, [*inputs.values(), *results.values()])
        total = _worst(lowered, results, fully=fully)
        return AuditedNode(
            kernel.name, kernel.type, status, own, total, largest, remarks, precision, others
        )

    def _alone(
        self, name: str, kernel: Kernel, inputs: Mapping[str, Array], writes: list[str]
    ) -> Any:
        """The kernel's results from exact inputs, or why there are none."""
        rounding = self._treatments[kernel].inputs
        given = dict(inputs)
        for tensor in kernel.reads:  # the graph rounds only what no earlier kernel has
            is_source = producer_name(tensor) not in self._exact[name].flow.operations
            if rounding and rounding != HF32 and not (is_source or tensor in kernel.unrounded):
                given[tensor] = rounded_array(inputs[tensor], rounding)
        try:
            return self._lowered[name].run(kernel, given, writes)
        except Error as error:
            return str(error)

    def _advance(
        self, name: str, kernel: Kernel, lowered: dict[str, Array] | str, writes: list[str]
    ) -> dict[str, Array] | str:
        if isinstance(lowered, dict):
            try:
                lowered |= self._lowered[name].run(
                    kernel, {x: lowered[x] for x in kernel.reads}, writes
                )
            except Error as error:
                return f"the run stopped: {error}"
        return lowered

    def _run_entering_subgraphs(self, operation: Any, inputs: Sequence[Any]) -> Sequence[Array]:
        if not isinstance(operation, ControlOperation):
            return run_operation(operation, inputs)
        controls = len(operation.form.controls)
        by_port = (*inputs[:controls], tuple(inputs[controls:]))
        call = resolve(operation.operator, specs_of(operation.operator.schema, by_port), {})
        bodies = [partial(self._enter, each) for each in operation.subgraphs]
        return evaluate(operation.form, bodies, inputs, call.outputs)

    def _enter(self, subgraph: Subgraph | None, arguments: Sequence[Array]) -> list[Array]:
        assert subgraph is not None  # the exact run has taken the same way
        name, graph = subgraph.name, self._simulation.main.subgraphs[subgraph.name]
        self._calls[name] += 1
        audited = self._calls[name] <= _ALWAYS_AUDITED_CALLS or self._calls[name].bit_count() == 1
        sources = {data: arguments[position] for data, position in subgraph.positions.items()}
        values = self._walk(name, graph, sources, audited=audited)
        dtypes = (graph.dtype(x) if graph.dtype(x) in HALVES else None for x in graph.flow.outputs)
        pairs = zip(graph.flow.outputs, dtypes, strict=True)
        return [values[x] if dtype is None else round_to(values[x], dtype) for x, dtype in pairs]

    def _note(self, kernel: Kernel, row: AuditedNode) -> None:
        def badness(each: AuditedNode) -> tuple[bool, bool, float]:
            fresh = each.status in (Status.OVERFLOW, Status.UNDERFLOW)
            return fresh, each.status is not Status.OK, each.own.distance

        self._rows[kernel] = max(self._rows.get(kernel, row), row, key=badness)


def _worst(
    results: Mapping[str, Array] | str, expected: Mapping[str, Array], *, fully: bool = False
) -> Verdict:
    if isinstance(results, str):
        return Verdict("", (results,))
    verdicts = (_measured(name, results[name], array, fully) for name, array in expected.items())
    return max(verdicts, key=lambda verdict: verdict.distance, default=Verdict(""))


def _measured(name: str, actual: Array, expected: Array, fully: bool) -> Verdict:
    alike = actual.shape == expected.shape and actual.dtype == expected.dtype == float32
    roughly = alike and not fully and expected.size > _FULLY_MEASURED
    if roughly and (found := rough_measurement(actual, expected)):
        return Verdict(name, dtype="float32", shape=expected.shape, measurement=found)
    return judge(name, actual, expected, lenient)


def _precision(treatment: Treatment, arrays: list[Array]) -> str:
    if treatment.outputs:
        return treatment.outputs.precision
    if treatment.inputs:
        return "hf32" if treatment.inputs == HF32 else f"{treatment.inputs.precision} in"
    dtypes = [x.dtype for x in arrays if is_float(x.dtype)] or [x.dtype for x in arrays[-1:]]
    return dtypes[0].name if dtypes else ""
