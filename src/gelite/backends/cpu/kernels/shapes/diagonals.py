"""Diagonals, which NumPy reads and writes by their strides as fast as a kernel could."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.direct import directly, quietly
from gelite.core.call import Call, flatten
from gelite.core.data import memory
from gelite.core.dtypes import Array, float32, float64


@directly("DiagV2")
def _diagonal(call: Call) -> Callable[[Array], Array] | None:
    offset = call.attrs["diagonal"]
    return (lambda x: x.diagonal(offset).copy()) if call.outputs[0].rank == 1 else None


@directly("DiagPart")
def _tensor_diagonal(call: Call) -> Callable[[Array], Array]:
    (y,) = call.outputs
    return lambda x: x.reshape(-1)[:: y.size + 1].copy().reshape(y.shape)


@directly("Trace")
def _trace(call: Call) -> Callable[[Array], Array] | None:
    dtype = call.outputs[0].dtype
    if dtype not in (float32, float64):
        return None
    return lambda x: quietly(lambda: np.array(np.add.reduce(x.diagonal(), 0, float64), dtype))


@directly("MatrixSetDiagV2")
def _set_main_diagonal(call: Call) -> Callable[..., Array] | None:
    x, _, k = flatten(call.inputs)
    rows, columns = x.shape[-2:]

    def with_diagonal(matrices: Array, diagonal: Array, _: Any) -> Array:
        y = memory.empty(x.shape, x.dtype)
        np.copyto(y, matrices)
        y.reshape(*x.shape[:-2], -1)[..., : columns * min(rows, columns) : columns + 1] = diagonal
        return y

    return None if any(k.ints()) else with_diagonal
