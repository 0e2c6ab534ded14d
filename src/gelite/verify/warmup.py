"""Filling the kernel cache ahead of time, by running sample calls."""

from collections.abc import Sequence

from gelite.backends.cpu import has_kernel
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import DType, is_float
from gelite.core.settings import use_backend
from gelite.eager.functions import function_of
from gelite.verify.samples import SAMPLERS, Draw

# A kernel depends on the kind of shape and on the optional inputs, so one call would not do.
_SMALL_CALLS, _LARGE_CALLS = 12, 3


def warmable(operators: Sequence[Operator], floats: Sequence[DType]) -> list[tuple[str, DType]]:
    """The operators that have kernels, each with those of `floats` that it takes, or if it takes
    no floats at all, with its first dtype."""
    pairs = []
    for operator in operators:
        if operator.label in SAMPLERS and (has_kernel(operator) or operator.decompose):
            offered = SAMPLERS[operator.label].dtypes
            dtypes = [dtype for dtype in offered if dtype in floats]
            if not dtypes and not any(map(is_float, offered)):
                dtypes = [offered[0]]
            pairs += [(operator.label, dtype) for dtype in dtypes]
    return pairs


def warm(label: str, dtype: DType) -> None:
    sampler = SAMPLERS[label]
    with use_backend("cpu"):
        for seed in range(_SMALL_CALLS + _LARGE_CALLS):
            arguments = sampler.draw(Draw(seed, dtype, large=seed >= _SMALL_CALLS))
            function_of(sampler.operator)(**arguments)
