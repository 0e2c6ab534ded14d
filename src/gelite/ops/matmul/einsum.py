"""Sums of products by Einstein's convention."""

import re
from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    REALS,
    float32,
    int32,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import broadcast_shape, dims_agree
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import require_count

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

# The labels of a tensor's axes. Those that an ellipsis covers are "-1", "-2", ... from its end.
_Labels = list[str]


def _labels(term: str, rank: int | None, spare: int = 0) -> _Labels:
    """`spare` axes go to the ellipsis if `rank` is None."""
    found = _TERM.fullmatch(term)
    if not found:
        raise ArgumentError(f"equation must have terms of letters and one '...', got {term!r}")
    before, dots, after = found.groups("")
    if rank is not None:
        spare = rank - len(before + after)
        if spare < 0 or (spare and not dots):
            raise ArgumentError(f"the term {term!r} must have a letter for each of {rank} axes")
    return [*before, *map(str, range(-spare if dots else 0, 0)), *after]


def _parsed(equation: str, ranks: Sequence[int]) -> tuple[list[_Labels], _Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(written := left.split(",")) != len(ranks):
        raise ArgumentError(f"equation must have {len(ranks)} terms, got {equation!r}")
    terms = list(map(_labels, written, ranks))
    counts = Counter(label for term in terms for label in term)
    letters = sorted(label for label in counts if label.isalpha())
    implied = "..." + "".join(label for label in letters if counts[label] == 1)
    result = _labels(right if arrow else implied, None, len(counts) - len(letters))
    if len(set(result)) < len(result) or not counts.keys() >= set(result):
        raise ArgumentError(f"the result must name distinct axes of the terms, got {equation!r}")
    return terms, result


def _sizes(terms: Sequence[_Labels], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            if not dims_agree(size, shape[term.index(label)]):
                raise ArgumentError(f"the axes {label} of a term must be equal, got shape {shape}")
            met = {f"axis {label}": (sizes.get(label, 1),), "its namesake": (size,)}
            (sizes[label],) = broadcast_shape(**met)
    return sizes


def _einsum_infer(x: Sequence[TensorSpec], *, equation: str, N: int | None) -> TensorSpec:
    require_count(x, N)
    terms, result = _parsed(equation, [each.rank for each in x])
    sizes = _sizes(terms, [each.shape for each in x])
    return x[0].with_shape(sizes[label] for label in result)


class _Factor(NamedTuple):
    x: Traced
    labels: _Labels

    def grouped(self, *groups: _Labels) -> Traced:
        """Transposed and reshaped, to have one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        x = self.x if order == sorted(order) else op.Transpose(self.x, order)
        size = dict(zip(self.labels, self.x.shape, strict=True))
        reshaped: Traced = op.Reshape(x, [prod(map(size.__getitem__, each)) for each in groups])
        return reshaped

    def diagonal(self) -> "_Factor":
        """With each label once."""
        label = next((each for each in self.labels if self.labels.count(each) > 1), None)
        if label is None:
            return self
        first = self.labels.index(label)
        pair = [first, self.labels.index(label, first + 1)]
        others = [axis for axis in range(self.x.rank) if axis not in pair]
        side = self.x.shape[first]
        shape = [*(self.x.shape[axis] for axis in others), side * side]
        lines = op.Reshape(op.Transpose(self.x, [*others, *pair]), shape)
        picked = op.StridedSliceV2(lines, [0], [side * side], [-1], [side + 1])
        return _Factor(picked, [*(self.labels[axis] for axis in others), label]).diagonal()

    def summed(self, kept: Sequence[str]) -> "_Factor":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        x = op.ReduceSum(self.x, axes) if axes else self.x
        return _Factor(x, [label for label in self.labels if label in kept])


def _contracted(a: _Factor, b: _Factor, kept: _Labels, sizes: dict[str, int]) -> _Factor:
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label in b.labels and label not in kept]
    rows, columns = ([x for x in f.labels if x not in (*batch, *inner)] for f in (a, b))
    singly = [[label] for label in batch]
    has_kernel = a.x.dtype in (float32, int32)
    y = op(
        "BatchMatMulV2" if has_kernel else "internal.OnnxMatMul",
        a.grouped(*singly, rows, inner),
        b.grouped(*singly, inner, columns),
    )
    labels = [*batch, *rows, *columns]
    return _Factor(op.Reshape(y, [sizes[label] for label in labels]), labels)


@composed(
    "Einsum",
    inputs=[Input("x", REALS, dynamic=True)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("equation", Kind.STRING), Attr("N", Kind.INT, None)],
    infer=_einsum_infer,
    choices=["Terms are multiplied from left to right, and axes of size 1 broadcast."],
    grade=Grade.PEER,
)
def einsum(x: Sequence[Traced], *, equation: str, N: int | None) -> Traced:
    """The product of the `x`, summed over the axes that the result of `equation` does not name.

    Without `->`, the result has the axes of `...`, and then in sorted order the letters that come
    once. A letter that a term repeats takes its diagonal.

    >>> ops.Einsum([np.float32([[1, 2], [3, 4]]), np.float32([1, 10])], equation="ij,j->i")
    array([21., 43.], dtype=float32)
    """
    terms, result = _parsed(equation, [each.rank for each in x])
    sizes = _sizes(terms, [each.shape for each in x])
    factors = []
    for factor in (each.diagonal() for each in map(_Factor, x, terms)):
        dims = zip(factor.labels, factor.x.shape, strict=True)
        factors.append(factor.summed([label for label, size in dims if size == sizes[label]]))
    total, *rest = factors
    for position, factor in enumerate(rest, 1):
        kept = [*result, *(label for later in rest[position:] for label in later.labels)]
        total = _contracted(total, factor, kept, sizes)
    return total.summed(result).grouped(*([label] for label in result))
