"""The GPU backend: Triton kernels on PyTorch tensors.

A family's kernels are under its name in `kernels`, imported when first needed. In `runtime`,
`planning` attaches them to an operator, `tiling` divides the work, and `language` helps write one.
"""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

from gelite.core.backend import Backend
from gelite.core.call import Call
from gelite.core.data.storage import Storage
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import DType
from gelite.core.errors import UnsupportedError
from gelite.core.plan import Plan
from gelite.core.system.families import import_all
from gelite.core.tensor_spec import Shape


@contextmanager
def requiring_extra() -> Iterator[None]:
    """Turn a failed import of PyTorch or Triton into a refusal."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton"):
            raise
        raise UnsupportedError(
            f"the gpu backend needs {error.name}, which comes with gelite's `gpu` extra"
        ) from None


class GpuBackend(Backend):
    name = "gpu"

    # The runtime is imported on first use, as it brings PyTorch and Triton with it.

    @cached_property
    def storage(self) -> Storage:
        with requiring_extra():
            from gelite.backends.gpu.runtime.storage import TENSORS
        return TENSORS

    def implement(self, call: Call) -> Plan:
        """A plan that runs kernels. The reference never stands in: that would copy to the CPU."""
        require_kernel(call.operator)
        from gelite.backends.gpu.runtime.planning import KernelPlan

        return KernelPlan(call, [self.allocator(spec.shape, spec.dtype) for spec in call.outputs])

    def allocator(self, shape: Shape, dtype: DType) -> Callable[[], Any]:
        with requiring_extra():
            from gelite.backends.gpu.runtime.storage import allocate
            from gelite.backends.torch_views import torch_dtype
        return partial(allocate, shape, torch_dtype(dtype))

    def in_place(self, plan: Plan) -> Plan:
        from gelite.backends.gpu.runtime.planning import UpdatingPlan

        return UpdatingPlan(plan)


@cache
def has_kernel(operator: Operator) -> bool:
    if operator.base:
        return has_kernel(operator.base)
    family = f"{__name__}.kernels.{operator.family}"
    if not importlib.util.find_spec(family):
        return False
    with requiring_extra():
        import_all(family)
        from gelite.backends.gpu.runtime.planning import LAUNCHERS

    return operator.label in LAUNCHERS


def require_kernel(operator: Operator) -> None:
    if not has_kernel(operator):
        raise UnsupportedError(
            "this operator has no GPU kernel; run it with CPU tensors on the cpu backend"
        )
