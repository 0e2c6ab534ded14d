"""The CPU backend: Numba kernels with explicit vectors, on a team of threads.

A family's kernels are under its name in `kernels`, each imported when first needed.
`runtime.planning` says how to attach them to an operator, `runtime.launch` how to launch one,
`simd` how to write one.

Note: what is not taken from Numba
----------------------------------
Numba compiles the kernels, but neither its threads nor its cache are used. Its OpenMP layer stalls
when threads share a core and does not survive a fork, its other layer aborts on concurrent calls,
and its cache does not notice a change in another file. Nothing uses `fastmath`, which would drop
the handling of NaN.

Note: small tensors in graphs
-----------------------------
NumPy serves a small call as fast as a kernel, and compiles nothing. But it ends a launch chain. So
a graph that keeps running gets kernels for those steps whose results are exact either way. Where
the bits could differ, the first run must choose as the later ones do: it takes kernels for float32
arithmetic, which come compiled, and NumPy for the rest.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from gelite.backends.cpu.runtime.direct import (
    IMPLEMENTATIONS,
    NUMPY_ONLY,
    direct_plan,
    is_small,
    wanting_kernels,
)
from gelite.backends.cpu.runtime.parallel_compile import planning_only
from gelite.core.backend import Backend, Chain, ComposedPlan, Placed, Use
from gelite.core.call import Call, flatten
from gelite.core.declaration.composition import composition_of
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import float32
from gelite.core.plan import FunctionPlan, Plan
from gelite.core.sizes import is_symbolic
from gelite.core.system.families import import_for
from gelite.ops.elementwise.fused import with_chains_fused

_FEW_NUMBERS = 256


class CpuBackend(Backend):
    name = "cpu"
    passes = None

    def __init__(self, use: Use = Use.ALONE) -> None:
        self._use = use

    def planning_for(self, use: Use) -> Backend:
        return CpuBackend(use)

    def implement(self, call: Call) -> Plan:
        """Kernels if there are any, or else the composition, or else the reference."""
        with wanting_kernels(self._wants_kernels(call)):
            if planned := kernel_plan(call):
                return planned
        if call.operator.decompose is None:
            return FunctionPlan.of_reference(call)
        composition = with_chains_fused(composition_of(call), lambda n: n > 0 and not is_small(n))
        return ComposedPlan(call, self, composition)

    def _wants_kernels(self, call: Call) -> bool:
        """Whether a small call gets a kernel too; see the note above."""
        operator, dtypes = call.operator, {spec.dtype for spec in call.outputs}
        if operator.label == "fused.Elementwise":
            size = call.outputs[0].size  # for a few numbers, the kernels of its links will do
            return self._use is Use.CHAINED and (is_symbolic(size) or size > _FEW_NUMBERS)
        if (
            operator.moves
            or all(dtype.kind in "biu" for dtype in dtypes)
            or operator.name == "Cast"
        ):
            return self._use is Use.CHAINED
        usual = operator.formula is not None or operator.family == "reductions"
        return self._use is not Use.ALONE and usual and dtypes == {float32}

    def planning(self) -> AbstractContextManager[None]:
        return planning_only()

    def chained(self, parts: Sequence[Placed]) -> Chain:
        from gelite.backends.cpu.runtime.launch_chains import chained

        return chained(parts)

    def composes(self, operator: Operator) -> bool:
        return operator.decompose is not None and implementation_of(operator) is None


def kernel_plan(call: Call) -> Plan | None:
    """A plan of the operator's own, or None if it has none for this call."""
    if call.operator.view:
        shape = call.outputs[0].shape
        return direct_plan(call, lambda array, *_: array.reshape(shape))
    ports = zip(call.operator.schema.inputs, call.inputs, strict=True)
    given = ((port, x) for port, fed in ports for x in flatten([fed]))
    read = (x for port, x in given if not (port.ignored or port.is_placeholder(x)))
    always_empty = sum(port.empty for port in call.operator.schema.outputs)
    if sum(spec.size == 0 for spec in (*read, *call.outputs) if spec) > always_empty:
        return None
    implementation = implementation_of(call.operator)
    return implementation(call) if implementation else None


def has_kernel(operator: Operator) -> bool:
    """Whether it has compiled code of its own, or of the operator that it is a variant of."""
    if operator.base:
        return has_kernel(operator.base)
    implementation = implementation_of(operator)
    return not (operator.view or implementation is None or implementation in NUMPY_ONLY)


def implementation_of(operator: Operator) -> Callable[[Call], Plan | None] | None:
    import_for(f"{__name__}.kernels", operator.label)
    if operator.formula and operator.label not in IMPLEMENTATIONS:
        from gelite.backends.cpu.kernels.elementwise.planners import plan_formula

        return plan_formula
    return IMPLEMENTATIONS.get(operator.label)
