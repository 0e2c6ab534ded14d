"""Plans that are one NumPy call, with its arguments worked out in advance.

They serve views, and tensors too small to repay the compilation of a kernel.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any, TypeAlias

import numpy as np

from gelite.core.call import Call
from gelite.core.dtypes import Array
from gelite.core.plan import Binder, Plan, Tensors

_Maker: TypeAlias = Callable[[Call], Callable[..., Array] | None]

IMPLEMENTATIONS: dict[str, Callable[[Call], Plan | None]] = {}
NUMPY_ONLY: set[Callable[[Call], Plan | None]] = set()  # those among them that have no kernel

# NumPy gets through fewer elements than this in a few microseconds.
FEW_ELEMENTS = 4096

# Tests turn this on, to reach the kernels with small tensors.
kernels_at_any_size = False
_kernels_wanted = ContextVar("kernels_wanted", default=False)


def is_small(size: int, below: int = FEW_ELEMENTS) -> bool:
    """Whether NumPy should take a job of `size` elements. All such thresholds are tested here."""
    return not kernels_wanted() and size < below


def kernels_wanted() -> bool:
    return kernels_at_any_size or _kernels_wanted.get()


@contextmanager
def wanting_kernels(wanted: bool) -> Iterator[None]:
    token = _kernels_wanted.set(wanted)
    try:
        yield
    finally:
        _kernels_wanted.reset(token)


class _DirectPlan(Plan):
    def __init__(self, call: Call, function: Callable[..., Array]) -> None:
        super().__init__(call)
        self._function = function

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        return (self._function(*inputs),)

    def binder(self) -> Binder | None:
        held = (cell.cell_contents for cell in getattr(self._function, "__closure__", ()) or ())
        plain = inspect.isfunction(self._function) and all(map(_is_size_free, held))
        return (lambda at: self) if plain else None


def _is_size_free(value: Any) -> bool:
    """Whether something that a plan's function holds is sure to be the same at all sizes."""
    if isinstance(value, tuple | list):
        return all(map(_is_size_free, value))
    if isinstance(value, slice):
        return _is_size_free((value.start, value.stop, value.step))
    return value is None or value is ... or isinstance(value, int | float | np.ufunc | np.dtype)


def direct_plan(call: Call, function: Callable[..., Array]) -> Plan:
    return _DirectPlan(call, function)


def _quiet_context() -> Context:
    context = Context()
    context.run(np.seterr, all="ignore")
    return context


# NumPy keeps its handling of overflow in a context variable. Running in a copy of this context
# silences it at a fraction of the cost of `np.errstate`.
_quiet = _quiet_context().copy


def quietly(function: Callable[..., Array], *arguments: Any) -> Array:
    return _quiet().run(function, *arguments)


def ufunc_plan(call: Call, ufunc: np.ufunc) -> Plan:
    """A plan that is `ufunc` on the inputs, with NumPy's warnings off."""
    if call.outputs[0].rank == 0:
        return _DirectPlan(call, lambda *x: np.asarray(_quiet().run(ufunc, *x)))

    def unary(x: Array) -> Any:
        return _quiet().run(ufunc, x, order="C")

    def binary(x1: Array, x2: Array) -> Any:
        return _quiet().run(ufunc, x1, x2, order="C")

    function: Callable[..., Array] = unary if ufunc.nin == 1 else binary
    plan = _DirectPlan(call, function)
    plan.bare = function
    return plan


def directly(*labels: str) -> Callable[[_Maker], _Maker]:
    """Serve the calls that the operator's planner, if it has one by now, leaves to the reference.

    The decorated function turns a call into a function from its inputs to its output, or None.
    """

    def implement(label: str, make: _Maker) -> None:
        with_kernels = IMPLEMENTATIONS.get(label)

        def plan(call: Call) -> Plan | None:
            if with_kernels and (planned := with_kernels(call)):
                return planned
            function = make(call)
            return _DirectPlan(call, function) if function else None

        IMPLEMENTATIONS[label] = plan
        if with_kernels is None:
            NUMPY_ONLY.add(plan)

    def register(make: _Maker) -> _Maker:
        for label in labels:
            implement(label, make)
        return make

    return register
