"""Matrix products in any dtype, of which GE's own take only the device's."""

from gelite.core.dtypes import DEVICE_FLOATS
from gelite.core.tracing import Traced, op

_FLIPS = {"MatMulV2": ("transpose_x1", "transpose_x2"), "BatchMatMulV2": ("adj_x1", "adj_x2")}


def matrix_product(label: str, a: Traced, b: Traced, flip_a: bool, flip_b: bool) -> Traced:
    if a.dtype in DEVICE_FLOATS:
        return op(label, a, b, **dict(zip(_FLIPS[label], (flip_a, flip_b), strict=True)))
    left, right = "ki" if flip_a else "ik", "jk" if flip_b else "kj"
    return op.Einsum([a, b], equation=f"...{left},...{right}->...ij")
