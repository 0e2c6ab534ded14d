"""ApplyAdamW, against PyTorch's fused optimiser."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, SPECIAL, Case, Prepared, label_of, normal
from gelite import ops

LR, DECAY, BETAS, EPSILON = 2**-6, 2**-7, (0.875, 1 - 2**-7), 2**-13  # exact in float16


def _inputs(shape: tuple[int, ...], dtype: str) -> tuple[np.ndarray, ...]:
    return normal(shape, dtype), normal(shape, dtype, 1)


def _ours(var: np.ndarray, grad: np.ndarray) -> Callable[[], Any]:
    scalars = (np.array(x, var.dtype) for x in (1, 1, LR, DECAY, *BETAS, EPSILON))
    return partial(ops.ApplyAdamW, var, np.zeros_like(var), np.zeros_like(var), *scalars, grad)


def _torch(torch: Any, var: Any, grad: Any) -> Callable[[], Any]:
    var.grad = grad
    optimiser = torch.optim.AdamW([var], LR, BETAS, EPSILON, DECAY, fused=True)

    def step() -> Any:
        optimiser.step()
        return var

    return step


def cases() -> Iterator[Case]:
    for dtype, shape in product(DTYPES, [(1024, 1024), (4096, 4096)]):
        inputs, peers = partial(_inputs, shape, dtype), {"torch": Prepared(_torch)}
        yield Case(SPECIAL, "ApplyAdamW", label_of(shape), dtype, inputs, Prepared(_ours), peers)
