"""GroupedMatmul. The kernels read the groups when they run, so one plan serves every routing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.matmul.blocks import RowGroups, Target, stored
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.gemv import MOST_ROWS
from gelite.backends.cpu.kernels.matmul.pieces import multiply_pieces, multiply_rows, plain
from gelite.backends.cpu.kernels.matmul.products import Matrices, word_factors
from gelite.backends.cpu.kernels.matmul.words import multiply_words, terms_per_word
from gelite.backends.cpu.kernels.quant.products import scaled, staged_scaling
from gelite.backends.cpu.kernels.quant.weights import float_rows, multiply_codes, staged_codes
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.direct import IMPLEMENTATIONS
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plan_steps, temporary
from gelite.backends.cpu.simd import Pointer, spans
from gelite.core.call import Call, flatten, resolve
from gelite.core.dtypes import Array, float32, int4, int8, int64, uint8
from gelite.core.plan import FunctionPlan, Plan
from gelite.ops.matmul.products import matrix_order
from gelite.ops.quant.grouped import (
    Expert,
    group_size,
    is_cut,
    is_stacked,
    listed_experts,
    row_ends,
)


@kernel
def _find_ends(
    start: int,
    stop: int,
    group_list: Pointer,
    ends: Pointer,
    count: int,
    are_counts: int,
    y: Pointer,
    rows: int,
    row_bytes: int,
) -> None:
    """It also clears the rows that no group has."""
    ends[0] = 0
    for index in range(count):
        ends[index + 1] = group_list[index] + ends[index] * are_counts
    for at in spans(ends[count] * row_bytes, rows * row_bytes):
        y[at] = 0


def _product(
    a: Matrices,
    expert: Expert[Operand],
    transposed: bool,
    groups: RowGroups,
    y: Operand,
    first_row: int,
    tokens: tuple[Operand | None, int],
) -> Actions:
    """The rows of `a` with a stack of experts, or with one, go into `y` from `first_row` on."""
    weight, (rows, depth), columns = expert.weight, a.shape, y.shape[-1]
    batch, stacked = weight.shape[:-2], weight.rank == 3
    origins = offsets(batch, (0,) * stacked)
    origins = origins + first_row * columns if first_row else origins
    target = Target(y, origins, offsets((rows,), (columns,)))
    b = Matrices.of(weight, matrix_order(weight.rank, transposed)).in_place()
    ending: Any
    if a.operand.dtype == int8:
        scaling = yield from staged_scaling(expert.scale, None, expert.bias, tokens[0], stacked)
        ending = scaled(target, scaling._replace(first_token=tokens[1]), 0, rows)
    else:
        ending = stored(target, (yield from Finish(expert.bias).staged()), columns)
    is_thin = groups.are_thin(rows, MOST_ROWS)
    if scale := expert.antiquant_scale:
        layout = (depth, group_size(scale.shape[stacked:], depth, transposed), transposed)
        codes = yield from staged_codes(weight, scale, expert.antiquant_offset, *layout)
        yield from multiply_codes(a, batch, codes, ending, groups)
    elif weight.dtype == int8 or (terms_per_word(weight.dtype) and not is_thin):
        a, tiny, b = yield from word_factors(a, b)
        yield from multiply_words(a.as_left(batch), tiny, b.as_right(batch), depth, ending, groups)
    else:
        b = (yield from b.copied()) if min(b.strides[-2:]) > 1 else b
        left, factor = (yield from float_rows(a)).as_left(batch), plain(b.as_right(batch), depth)
        if is_thin:
            yield multiply_rows(left, factor, ending, float32, groups)
        else:
            yield from multiply_pieces(left, factor, ending, float32, groups)


def _grouped(x: Sequence[Operand], *operands: Any, **attrs: Any) -> Actions:
    group_list, token_scale, *ys = operands[len(Expert._fields) :]
    experts, transposed = listed_experts(operands[: len(Expert._fields)]), attrs["transpose_weight"]
    stacked = is_stacked(experts)
    count = experts[0].weight.shape[0] if stacked else len(experts)
    lefts = [
        Matrices.of(each, (1, 0))
        if attrs["transpose_x"]
        else Matrices.of(each.view((each.size // each.shape[-1], each.shape[-1])), ())
        for each in x
    ]
    if is_cut(x, attrs["group_type"]):
        (a,), (y,), ends = lefts, ys, temporary((count + 1,), int64)
        yield _find_ends.over(1)(
            *(group_list, ends, count, attrs["group_list_type"]),
            *(y.view(dtype=uint8), y.shape[0], y.shape[1] * y.dtype.itemsize),
        )
        for index, expert in enumerate(experts):
            groups = RowGroups(ends, index, count if stacked else 1)
            yield from _product(a, expert, transposed, groups, y, 0, (token_scale, 0))
        return
    done = 0
    for index, a in enumerate(lefts):
        # Of a stack of experts, all but one get no rows.
        groups = RowGroups((np.arange(count + 1) > index) * a.shape[0], 0, count * stacked)
        y, first_row = (ys[0], done) if attrs["split_item"] >= 2 else (ys[index], 0)
        expert = experts[0 if stacked else index]
        yield from _product(a, expert, transposed, groups, y, first_row, (token_scale, done))
        done += a.shape[0]


def _plan(call: Call) -> Plan | None:
    if flatten(call.inputs)[0].dtype == int4:
        return None
    if all(spec.known for spec in call.outputs):
        return plan_steps(call, _grouped)
    # The data decides the shapes of the results, so they are cut from the joined one.
    if len({spec.shape[1] for spec in call.outputs}) != 1:
        return None
    joined = plan_steps(
        resolve(call.operator, call.inputs, {**call.attrs, "split_item": 3}), _grouped
    )
    assert joined is not None

    def split(*inputs: Any, **attrs: Any) -> list[Array]:
        (y,) = joined.run(flatten(inputs))
        return np.split(y, row_ends(inputs[0], inputs[-2], **attrs))[:-1]

    return FunctionPlan(call, split)


IMPLEMENTATIONS["GroupedMatmul"] = _plan
