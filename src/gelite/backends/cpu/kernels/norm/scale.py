"""Scale, on the kernel that it shares with the batch norms."""

from typing import Any

from gelite.backends.cpu.kernels.norm.channels import Segments, transform
from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.ops.norm.scale import scaled_axes


@plans("Scale")
def _scale(
    x: Operand,
    w: Operand | None,
    b: Operand | None,
    y: Operand,
    *,
    axis: int,
    num_axis: int,
    alpha: float,
    **_: Any,
) -> Actions:
    segments = Segments.of(x.shape, tuple(range(*scaled_axes(x.rank, axis, num_axis))))
    return transform(segments, x, y, None, w, b, alpha)
