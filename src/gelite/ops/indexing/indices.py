"""The rules for tensors of indices, which gathering and scattering share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.domains import ANY, Bounds, Situation, whole
from gelite.core.dtypes import Array, DType
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_min_rank, require_rank
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec
from gelite.ops.operands import with_dim

FROM_END = "A negative index counts from the end."
_FEW = 64
_LONG = 1024


def require_indices(
    name: str, indices: Any, size: int, *, from_end: bool = True, hint: str = ""
) -> None:
    """`hint` ends the refusal of an index that only lacks `from_end`."""
    is_long = isinstance(indices, np.ndarray) and indices.size > _LONG and indices.dtype.isnative
    if is_long and int(indices.view(f"u{indices.itemsize}").max()) < min(size, 2**31):
        return  # as negative ones are huge without their sign, one pass settles the usual case
    low = -size if from_end else 0
    if not isinstance(indices, np.ndarray):
        indices = indices.cpu().numpy()  # labels on a device: one wait for it, and no kernel
    few = indices.ravel().tolist() if indices.size <= _FEW else None  # NumPy's calls cost more
    listed = [indices.min().item(), indices.max().item()] if few is None else few
    for extreme in (min(listed), max(listed)) if listed else ():
        if not low <= extreme < size:
            ending = hint if -size <= extreme < 0 else ""
            raise ArgumentError(f"{name} must lie in [{low}, {size}), got {extreme}{ending}")


def require_indexable(name: str, sizes: Shape, dtype: DType) -> None:
    """`dtype` must hold every position along axes of these `sizes`."""
    if any(size - 1 > np.iinfo(dtype).max for size in sizes):
        raise ArgumentError(f"{name} must have axes that {dtype.name} can index, got sizes {sizes}")


def require_inside(
    name: str, spec: TensorSpec, outer_name: str, outer: TensorSpec, but: int | None = None
) -> None:
    """`spec` has the rank of `outer`, and on every axis but one is no larger."""
    require_rank(name, spec, outer.rank)
    limits = outer.shape if but is None else with_dim(outer.shape, but, UNKNOWN)
    if any(
        limit != UNKNOWN and size > limit for size, limit in zip(spec.shape, limits, strict=True)
    ):
        exception = "" if but is None else f" except on axis {but},"
        raise ArgumentError(
            f"{name} must be no larger than {outer_name}, {outer.shape},{exception} "
            f"got {spec.shape}"
        )


def covered(x: Array, shape: Shape, but: int | None = None) -> Array:
    """The corner of `x` that has `shape`, except that the axis `but` stays whole."""
    ranges = [slice(size) for size in shape]
    if but is not None:
        ranges[but] = slice(None)
    return x[tuple(ranges)]


def point_rank(indices: TensorSpec, x: TensorSpec) -> int:
    """How many coordinates in `x` lie along the last axis of `indices`."""
    require_min_rank("indices", indices, 1)
    if indices.shape[-1] == UNKNOWN:
        raise NotKnownYet
    if indices.shape[-1] > x.rank:
        raise ArgumentError(
            f"indices must end in at most {x.rank} coordinates, got shape {indices.shape}"
        )
    return int(indices.shape[-1])


def require_points(indices: Any, shape: Shape, **negatives: Any) -> None:
    for axis in range(indices.shape[-1]):
        require_indices(f"indices[..., {axis}]", indices[..., axis], shape[axis], **negatives)


def points_into(port: str) -> Callable[[Situation], Bounds]:
    """The domain of such coordinates."""

    def bounds(s: Situation) -> Bounds:
        sizes = (s.dim(port, axis) for axis in range(s.shape[-1] if s.shape else 0))
        return replace(whole(0, min(sizes, default=1) - 1), edge=ANY)

    return bounds
