"""The many names under which rows are scattered, all on the operators of `scattering`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import (
    ANY,
    Bounds,
    Domain,
    Situation,
    index_into,
    output_dims,
    whole,
    with_edge,
)
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    BASIC,
    DEVICE_FLOATS,
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    STORED,
    Array,
    int32,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import normalize_axis, require_min_rank
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.image.pools.onnx_pooling import cells_of
from gelite.ops.image.windows import sweep
from gelite.ops.indexing.indices import FROM_END, points_into
from gelite.ops.operands import index_input, with_dim
from gelite.ops.parts import as_rows, filled, known_shape, moved, reshaped
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like

_ROWS = with_edge(index_into("var", 0))
_VAR = outputs_like("var", "var")
_LOCKING = attributes(use_locking=False)
NEW_TENSOR = "The result is a new tensor, where the device overwrites its first input."
_SLICES = "internal.ScatterSlices"


def _by_rows(name: str, reduction: str, text: str, attrs: Sequence[Attr] = _LOCKING) -> None:
    def decompose(var: Traced, indices: Traced, updates: Traced, **_: bool) -> Traced:
        require_min_rank("var", var.spec, 1)
        if updates.rank == 0:
            updates = op.BroadcastTo(updates, [*indices.shape, *var.shape[1:]])
        return op(_SLICES, var, op.ExpandDims(indices, -1), updates, reduction=reduction)

    decompose.__doc__ = (
        f"`var`, in which row `indices[i]` {text} `updates[i]`, or a scalar `updates`."
    )
    composed(
        name,
        inputs=[
            Input("var", STORED if reduction == "none" else REALS),
            Input("indices", INDICES, domain=_ROWS),
            Input("updates", like="var"),
        ],
        outputs=_VAR,
        attrs=attrs,
        widen=False,
        choices=[NEW_TENSOR, FROM_END],
        grade=Grade.PEER,
    )(decompose)


def _by_points(name: str, reduction: str, text: str) -> None:
    def translate(*inputs: TensorSpec, use_locking: bool) -> Any:
        return inputs, {"reduction": reduction}

    translate.__doc__ = f"`var`, in which the slice at each row of `indices` {text} its `updates`."
    variant(
        name,
        of=_SLICES,
        inputs=[
            Input("var", BASIC),
            Input("indices", INDICES, domain=points_into("var")),
            Input("updates", like="var"),
        ],
        outputs=_VAR,
        attrs=_LOCKING,
        choices=[NEW_TENSOR, FROM_END],
        grade=Grade.PEER,
    )(translate)


_by_rows("ScatterUpdate", "none", "becomes")
_by_rows("ScatterAdd", "add", "gains")
_by_rows("InplaceScatterAdd", "add", "gains", attrs=())
_by_rows("ScatterMax", "max", "is at least")
_by_points("ScatterNdAdd", "add", "gains")
_by_points("ScatterNdMax", "max", "is at least")
_by_points("ScatterNdMin", "min", "is at most")


def _points_in_shape(s: Situation) -> Bounds:
    sizes = s.values["shape"].tolist() if "shape" in s.values else s.output()
    return replace(whole(0, min(sizes[: s.shape[-1]], default=1) - 1), edge=ANY)


@composed(
    "ScatterNd",
    inputs=[
        Input("indices", INDICES, domain=_points_in_shape),
        Input("x", BASIC),
        index_input("shape", domain=output_dims()),
    ],
    outputs=outputs_like("y", "x"),
    widen=False,
    choices=[FROM_END],
    grade=Grade.PEER,
)
def _scatter_nd(indices: Traced, x: Traced, shape: Traced) -> Traced:
    """Zeros of `shape`, to which ScatterNdAdd has added `x`."""
    return op.ScatterNdAdd(op.Fill(shape, constant(0, x.dtype)), indices, x)


def _wrapping(name: str, sign: int) -> None:
    def decompose(x: Traced, indices: Traced, v: Traced) -> Traced:
        require_min_rank("x", x.spec, 1)
        rows = op.FloorMod(indices, max(x.shape[0], 1))
        factor = None if sign > 0 else constant(np.array(sign).astype(x.dtype), x.dtype)
        return op.InplaceIndexAdd(x, rows, v, factor, axis=0)

    decompose.__doc__ = (
        f"`x` with `v[i]` {'added to' if sign > 0 else 'taken from'} row `indices[i]`, which is "
        "counted modulo the number of rows."
    )
    composed(
        name,
        inputs=[
            Input("x", NUMBERS),
            Input("indices", (int32,), domain=lambda s: Bounds(ANY, (0, s.dim("x", 0) - 1), True)),
            Input("v", like="x"),
        ],
        outputs=outputs_like("y", "x"),
        widen=False,
        grade=Grade.CONFIRMED,
    )(decompose)


_wrapping("InplaceAdd", 1)
_wrapping("InplaceSub", -1)


def _ascending_rows(size: Callable[[Situation], int]) -> Domain:
    return lambda s: np.sort(s.rng.integers(0, max(size(s), 1), math.prod(s.shape)))


def any_order(s: Situation) -> Array:
    return s.rng.permutation(math.prod(s.shape))


@composed(
    "ScatterAddWithSorted",
    inputs=[
        *alike("var value", REALS),
        *each_of(
            "sorted_index pos?",
            INDICES,
            sorted_index=_ascending_rows(lambda s: s.dim("var", 0)),
            pos=any_order,
        ),
    ],
    outputs=_VAR,
    attrs=[choice("reduction", "add")],
    widen=False,
    choices=[NEW_TENSOR],
    grade=Grade.CONFIRMED,
)
def _add_sorted(var: Traced, value: Traced, index: Traced, pos: Traced | None, **_: str) -> Traced:
    """`var` with row `pos[i]` of `value` added to its row `sorted_index[i]`, if it has that row."""
    require_min_rank("var", var.spec, 1)
    index = reshaped(index, -1)
    value = reshaped(value, *index.shape, *var.shape[1:])
    value = op.GatherV2(value, reshaped(pos, -1), 0) if pos else value
    inside = op.LogicalAnd(index >= 0, index < var.shape[0])
    terms = op.Select(inside, value, op.ZerosLike(value))
    return (
        op.InplaceIndexAdd(var, op.SelectV2(inside, index, 0), terms, axis=0)
        if var.shape[0]
        else var
    )


@composed(
    "ScatterElementsV2",
    inputs=[
        Input("var", BASIC),
        Input("indices", INDICES, domain=with_edge(index_into("var", "axis"))),
        Input("updates", like="var"),
    ],
    outputs=_VAR,
    attrs=[
        Attr("axis", Kind.INT, 0),
        choice("reduction", "none", "add", "mul", "max", "min"),
        Attr("include_self", Kind.BOOL, True),
    ],
    widen=False,
    choices=[NEW_TENSOR, FROM_END],
    grade=Grade.PEER,
)
def _scatter_elements(
    var: Traced, indices: Traced, updates: Traced, *, axis: int, reduction: str, include_self: bool
) -> Traced:
    """ScatterElements. Without `include_self`, a reduction leaves out what `var` held."""
    if reduction != "none" and not include_self:
        neutral = {"add": op.ZerosLike, "mul": op.OnesLike}.get(reduction, op.Identity)
        var = op.ScatterElements(var, indices, neutral(updates), axis=axis)
    return op.ScatterElements(var, indices, updates, axis=axis, reduction=reduction)


@composed(
    "EmbeddingDenseGradV2",
    inputs=[
        Input("grad", DEVICE_FLOATS),
        Input("sort_indices", INDICES, domain=_ascending_rows(lambda s: s.integer("num_weights"))),
        Input("pos_idx", INDICES, domain=any_order),
    ],
    outputs=outputs_like("y", "grad"),
    attrs=attributes(num_weights=int, padding_idx=-1, scale_grad_by_freq=False),
    widen=False,
    grade=Grade.CONFIRMED,
)
def _embedding_gradient(grad: Traced, rows: Traced, pos_idx: Traced, **attrs: Any) -> Traced:
    """EmbeddingDenseGrad, for indices that were sorted: number `i` came from place `pos_idx[i]`."""
    terms = op.GatherV2(as_rows(grad), reshaped(pos_idx, -1), 0)
    return op.EmbeddingDenseGrad(terms, reshaped(rows, -1), **attrs)


@composed(
    "UnfoldGrad",
    inputs=[Input("grad_out", FLOATS), index_input("input_sizes", domain=output_dims())],
    outputs=outputs_like("grad_in", "grad_out"),
    attrs=[
        Attr("dim", Kind.INT),
        *(Attr(x, Kind.INT, check=at_least(1)) for x in ("size", "step")),
    ],
    grade=Grade.PEER,
)
def _unfold_gradient(grad: Traced, sizes: Traced, *, dim: int, size: int, step: int) -> Traced:
    """The gradient of the input of PyTorch's `unfold`, whose shape is `input_sizes`."""
    shape = known_shape("input_sizes", sizes)
    axis = normalize_axis(dim, len(shape), "dim")
    windows = sweep(shape[axis], size, step, 1, (0, 0))
    if grad.shape != (expected := (*with_dim(shape, axis, windows.places), size)):
        raise ArgumentError(f"grad_out must have shape {expected}, got {grad.shape}")
    cells = cells_of(windows).ravel()
    terms = reshaped(moved(grad, -1, axis + 1), *with_dim(shape, axis, len(cells)))
    return op.InplaceIndexAdd(filled(shape, 0, grad.dtype), cells, terms, axis=axis)
