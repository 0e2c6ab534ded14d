"""The reference backend: each operator's own formula in NumPy, in float64, rounded once."""

from dataclasses import replace

from gelite.core.backend import Backend, ComposedPlan
from gelite.core.call import Call
from gelite.core.declaration.composition import composition_of
from gelite.core.dtypes import Array, float32, float64
from gelite.core.plan import FunctionPlan, Plan, widened
from gelite.core.tensor_spec import TensorSpec


class ReferenceBackend(Backend):
    name = "reference"
    # These leave every node's arithmetic alone, so none can change a bit of a result.
    passes = frozenset({"dead_nodes", "constant_folding", "common_subexpressions", "buffer_reuse"})

    def implement(self, call: Call) -> Plan:
        if call.operator.reference:
            return FunctionPlan.of_reference(call)
        if call.operator.widen:
            return ComposedPlan(call, _Unrounded(), wide=True)
        return ComposedPlan(call, self)


class _Unrounded(ReferenceBackend):
    """For the parts of a composition: float64 stands in for float32."""

    def implement(self, call: Call) -> Plan:
        operator = call.operator
        if operator.reference is None:
            return ComposedPlan(_with_wide_outputs(call), self, composition_of(call), wide=True)
        prepare = widened if operator.widen else _single_to_double
        plan = FunctionPlan(_with_wide_outputs(call), operator.reference, prepare)
        plan.runs_reference = True
        return plan


def _with_wide_outputs(call: Call) -> Call:
    def wide(spec: TensorSpec) -> TensorSpec:
        return spec.with_dtype(float64) if spec.dtype == float32 else spec

    return replace(call, outputs=tuple(map(wide, call.outputs)))


def _single_to_double(array: Array) -> Array:
    return array.astype(float64) if array.dtype == float32 else array
