"""The error of a detector's outputs, judged by its detections.

After a suppression or a choice of the best rows, rounding may swap rows whose scores nearly tie, or
move one across the threshold. So the rows of all such outputs are joined into one table and paired,
whatever their order. The pairs are measured like any output, and the rest count as changed.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import reduce

import numpy as np

from gelite.core.dtypes import Array, float64, is_float
from gelite.verify.judge.parts import Deviation, deviation

_MOST_ROWS = 4096
_NARROW = 8  # columns of an output that holds boxes, scores or labels, and no mask or feature
_NEAR = 0.05  # of a column's size: how far apart the values of one detection may lie
_BORDERLINE = 0.02  # of the lowest score that was kept


def as_detections(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> Deviation | None:
    """The deviation of these outputs together, for the axis of rows that suits them best."""
    candidates = {
        (axis, got, wanted)
        for name, array in expected.items()
        if actual[name].ndim == array.ndim
        for axis, (got, wanted) in enumerate(zip(actual[name].shape, array.shape, strict=True))
        if max(got, wanted) <= _MOST_ROWS and (got != wanted or wanted > 1) and axis < 3
    }
    found = (_along(actual, expected, *candidate) for candidate in sorted(candidates))
    return min((x for x in found if x is not None), key=lambda x: x.error, default=None)


def _along(
    actual: Mapping[str, Array], expected: Mapping[str, Array], axis: int, got: int, wanted: int
) -> Deviation | None:
    def row_axis(name: str) -> int | None:
        pairs = list(zip(actual[name].shape, expected[name].shape, strict=False))
        axes = [at for at, pair in enumerate(pairs) if pair == (got, wanted)]
        return axis if axis in axes else next(iter(axes), None)

    axes = {name: at for name in expected if (at := row_axis(name)) is not None}
    leading = {expected[name].shape[0] if at else 1 for name, at in axes.items()}
    batch = leading.pop() if len(leading) == 1 and axis == 1 else 1
    tables = [[_rows(side[x], at, batch) for x, at in axes.items()] for side in (actual, expected)]
    alike = all(a.shape[2] == b.shape[2] for a, b in zip(*tables, strict=True))
    if not (alike and any(x.shape[2] <= _NARROW for x in tables[1])):
        return None
    images = (_paired(*([x[at] for x in side] for side in tables)) for at in range(batch))
    # An integer for each image is the count of its rows, which have been judged.
    rest = (x for x in expected if x not in axes)
    others = [x for x in rest if is_float(expected[x].dtype) or expected[x].size > batch]
    return reduce(Deviation.joined, [*images, *(deviation(actual[x], expected[x]) for x in others)])


def _rows(array: Array, axis: int, batch: int) -> Array:
    """As (images, rows, columns)."""
    rows = np.moveaxis(array, axis, 1 if batch > 1 else 0)
    columns = int(np.prod(rows.shape[2 if batch > 1 else 1 :]))
    return rows.reshape(batch, array.shape[axis], columns)


def _paired(actual: list[Array], expected: list[Array]) -> Deviation:
    got, wanted = (
        np.hstack([x.astype(float64) for x in side if x.shape[1] <= _NARROW])
        for side in (actual, expected)
    )
    if np.isfinite(wanted).all() and not np.isfinite(got).all():
        return Deviation(np.inf, remark="only one side has NaN or inf")
    ours, theirs = _pairs(got, wanted)
    pairs = (deviation(a[ours], b[theirs]) for a, b in zip(actual, expected, strict=True))
    distance = max(each.distance for each in pairs)
    weights = _weights(got, wanted, ours, theirs)
    changed = sum(np.delete(x, kept).sum() for x, kept in zip(weights, (ours, theirs), strict=True))
    lost, added = len(wanted) - len(theirs), len(got) - len(ours)
    remark = f"of {len(wanted)} detections, {lost} are lost and {added} added"
    if not (lost or added):
        remark = "" if (ours == theirs).all() else "these are the same rows in another order"
    return Deviation(distance, float(changed), float(sum(x.sum() for x in weights)), remark)


def _pairs(got: Array, wanted: Array) -> tuple[Array, Array]:
    """The rows of each side that stand for one detection, the closest pairs being made first."""
    costs = np.zeros((len(got), len(wanted)), np.float32)
    for one, other in zip(got.T, np.nan_to_num(wanted).T, strict=True):
        is_label = (other == np.rint(other)).all() and (one == np.rint(one)).all()
        size = 1 if is_label else np.abs(other).max(initial=0) or 1
        np.maximum(costs, np.abs(np.subtract.outer(np.nan_to_num(one), other)) / size, out=costs)
    near = np.argwhere(costs <= _NEAR)
    order = np.lexsort((np.abs(near[:, 0] - near[:, 1]), costs[*near.T]))
    paired: dict[int, int] = {}
    taken = set()
    for ours, theirs in near[order].tolist():
        if ours not in paired and theirs not in taken:
            paired[ours] = theirs
            taken.add(theirs)
        if len(paired) == min(costs.shape):
            break
    return np.array([*paired], np.intp), np.array([*paired.values()], np.intp)


def _weights(got: Array, wanted: Array, *paired: Collection[int]) -> tuple[Array, Array]:
    """What each row counts for: its score, or nothing if it lies unpaired at the threshold."""
    column = next(_score_columns(wanted), None)
    if column is None:
        return np.ones(len(got)), np.ones(len(wanted))
    scores = [np.abs(np.nan_to_num(table[:, column])) for table in (got, wanted)]
    weights = []
    for own, other, kept in zip(scores, scores[::-1], paired, strict=True):
        # The other side has left out only what is weaker than its own weakest row.
        weakest = other[other > 0].min(initial=np.inf)
        unpaired = ~np.isin(np.arange(len(own)), list(kept))
        at_threshold = unpaired & (own <= weakest * (1 + _BORDERLINE))
        close = own <= own[own > 0].min(initial=np.inf) * (1 + _BORDERLINE)
        weights.append(np.where(at_threshold & close & (weakest < np.inf), 0, own))
    return weights[0], weights[1]


def _score_columns(table: Array) -> Iterator[int]:
    """Those in [0, 1] that are not whole, the ones that fall from row to row first."""
    fractions = [
        index
        for index, column in enumerate(table.T)
        if ((column >= 0) & (column <= 1)).all() and (column != np.rint(column)).any()
    ]
    yield from (index for index in fractions if (np.diff(table[:, index]) <= 0).all())
    yield from fractions if len(fractions) == 1 else ()
