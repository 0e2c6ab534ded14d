"""Recurrent layers: one GEMM for the inputs of all time steps, and then the recurrence.

A thread takes a few sequences through all their steps in one direction, with the packed recurrent
weights in its cache.
"""

from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.elementwise.functions import relu, sigmoid
from gelite.backends.cpu.kernels.matmul.blocks import Left, Target, even_block
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.gemm import contract
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, packed
from gelite.backends.cpu.kernels.matmul.staging import sum_dtype, widened
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Pointer,
    fma,
    inline,
    multiply_tile,
    spans,
    tanh,
)
from gelite.core.dtypes import Array, float32, int32
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.sizes import opaque
from gelite.ops.recurrent import GRU, LSTM, RNN, Cell, activation_names


class _Layer(NamedTuple):
    """`fed` is [time, batch, directions, gates * hidden]. `early` has the panels of the first
    `early_gates`, and `late` those of a gate that needs the others. `rows` and `inner` are the
    tables of offsets of a block of states."""

    fed: Pointer
    bias: Pointer
    lengths: Pointer
    early: Pointer
    late: Pointer
    rows: Pointer
    inner: Pointer
    time: int
    batch: int
    hidden: int
    gates: int
    early_gates: int
    directions: int
    reverse: int
    block: int


class _States(NamedTuple):
    h: Pointer
    c: Pointer


@inline
def _multiply(
    layer: _Layer, sums: Pointer, h: Pointer, panels: Pointer, d: int, rows: int, gates: int
) -> None:
    """The rows of `sums`, which have room for every gate, become `h` times some of the weights."""
    depth, columns, stride = layer.hidden, gates * layer.hidden, _stride(layer)
    for j in range(0, columns, TILE_COLUMNS):
        panel = panels + (d * in_vectors(columns) + j) * depth
        shape = (rows, depth, in_vectors(min(TILE_COLUMNS, columns - j)))
        multiply_tile(sums + j, stride, False, h, layer.rows, layer.inner, panel, shape, panel, 0)


@inline
def _stride(layer: _Layer) -> int:
    return in_vectors(layer.gates * layer.hidden) + LANES


class _Row(NamedTuple):
    """One sequence at one step. `fed` has the input's part of the gates, and `sums` the state's."""

    fed: Pointer
    sums: Pointer
    bias: Pointer
    width: int


@inline
def _gate(row: _Row, at: Any) -> Any:
    return row.fed[at] + row.sums[at] + (row.bias[at] + row.bias[at + row.width])


@inline
def _lstm(row: _Row, h: Pointer, c: Pointer, size: int, form: int) -> None:
    for at in spans(size):
        entering = sigmoid(_gate(row, at)) * tanh(_gate(row, at + 3 * size))
        cell = fma(sigmoid(_gate(row, at + 2 * size)), c[at], entering)
        c[at], h[at] = cell, sigmoid(_gate(row, at + size)) * tanh(cell)


@inline
def _gru(row: _Row, h: Pointer, c: Pointer, size: int, resets_product: int) -> None:
    for at in spans(size):
        update, last = sigmoid(_gate(row, at)), at + 2 * size
        kept = row.sums[last] + row.bias[last + row.width]
        if resets_product:
            kept *= sigmoid(_gate(row, at + size))
        h[at] = fma(update, h[at], (1 - update) * tanh(row.fed[last] + row.bias[last] + kept))


@inline
def _rnn(row: _Row, h: Pointer, c: Pointer, size: int, rectifies: int) -> None:
    for at in spans(size):
        h[at] = relu(_gate(row, at)) if rectifies else tanh(_gate(row, at))


@inline
def _row(layer: _Layer, sums: Pointer, d: int, t: int, first: int, i: int) -> _Row:
    width = layer.gates * layer.hidden
    fed = layer.fed + ((t * layer.batch + first + i) * layer.directions + d) * width
    return _Row(fed, sums + i * _stride(layer), layer.bias + 2 * d * width, width)


@kernel
def _recur(
    start: int,
    stop: int,
    layer: _Layer,
    initial: _States,
    final: _States,
    y: Pointer,
    held: _States,
    sums: Pointer,
    advance: Any,
    form: int,
) -> None:
    """An item is a block of sequences in one direction. A layer without a cell uses `held.c` for
    the state after its reset, and has `h` in the place of the other two."""
    size, has_cell = layer.hidden, layer.gates == 4
    for item in range(start, stop):
        block, d = divmod(item, layer.directions)
        first = block * layer.block
        rows, origin = min(layer.block, layer.batch - first), (d * layer.batch + first) * size
        for i in range(rows):
            for at in spans(i * size, (i + 1) * size):
                held.h[at], held.c[at] = initial.h[at + origin], initial.c[at + origin]
                if layer.lengths[first + i] == 0:
                    held.h[at], held.c[at] = 0, 0
        for step in range(layer.time):
            t = layer.time - 1 - step if d or layer.reverse else step
            _multiply(layer, sums, held.h, layer.early, d, rows, layer.early_gates)
            if layer.early_gates < layer.gates:
                for i in range(rows):
                    row = _row(layer, sums, d, t, first, i)
                    for at in spans(size):
                        reset = sigmoid(_gate(row, at + size))
                        held.c[at + i * size] = reset * held.h[at + i * size]
                _multiply(layer, sums + 2 * size, held.c, layer.late, d, rows, 1)
            for i in range(rows):
                h, live = held.h + i * size, t < layer.lengths[first + i]
                if live:
                    advance(_row(layer, sums, d, t, first, i), h, held.c + i * size, size, form)
                target = y + (t * layer.directions * layer.batch * size + origin + i * size)
                for at in spans(size):
                    if live:
                        target[at] = h[at]
                    else:
                        target[at] = 0
        for at in spans(rows * size):
            final.h[at + origin] = held.h[at]
            if has_cell:
                final.c[at + origin] = held.c[at]


def _wide_or_zeros(x: Operand | None, size: int) -> Generator[Action, None, Any]:
    return np.zeros(size, float32) if x is None else (yield from widened(x))


def _panels(r: Operand, first: int, gates: int) -> Generator[Action, None, Any]:
    directions, width, hidden = r.shape
    starts = offsets((directions,), (width * hidden,)) + first * hidden * hidden
    return (yield from packed(Right(r, starts, 1, hidden, gates * hidden), hidden, float32))[0]


@opaque
def _filled(count: int, value: int) -> Array:
    return np.full(count, value, int32)


def _plan(
    cell: Cell,
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None,
    lengths: Operand | None,
    *others: Any,
    direction: str,
    clip: float,
    activations: tuple[str, ...],
    input_forget: int = 0,
    linear_before_reset: int = 0,
    **_: Any,
) -> Actions:
    (time, batch, inputs), (directions, width, hidden) = x.shape, r.shape
    names = activation_names(cell, activations, directions)
    rectifies = cell is RNN and set(names) == {"relu"}
    usual = names == cell.activations * directions
    peeps = cell is LSTM and others[2] is not None
    if clip >= 0 or input_forget or peeps or not (usual or rectifies):
        raise NoKernel
    initial, (y, *final) = others[: cell.states], others[-1 - cell.states :]
    fed, origin = temporary((time * batch, directions * width), sum_dtype(x.dtype)), offsets((), ())
    x = yield from widened(x)
    yield from contract(
        Left(x, origin, offsets((time * batch,), (inputs,)), offsets((inputs,), (1,))),
        Right(w, origin, 1, inputs, directions * width),
        Target(fed, origin, offsets((time * batch,), (directions * width,))),
        Finish(),
    )
    early_gates = cell.gates - (cell is GRU and not linear_before_reset)
    early = yield from _panels(r, 0, early_gates)
    late = early if early_gates == cell.gates else (yield from _panels(r, early_gates, 1))
    bias = yield from _wide_or_zeros(b, 2 * directions * width)
    h = yield from _wide_or_zeros(initial[0], directions * batch * hidden)
    c = (yield from _wide_or_zeros(initial[1], directions * batch * hidden)) if cell is LSTM else h
    block = even_block(batch, min(ceil_div(batch * directions, get_num_threads()), TILE_ROWS))
    layer = _Layer(
        fed=fed,
        bias=bias,
        lengths=lengths or _filled(batch, time),
        early=early,
        late=late,
        rows=offsets((TILE_ROWS,), (hidden,)),
        inner=offsets((hidden,), (1,)),
        time=time,
        batch=batch,
        hidden=hidden,
        gates=cell.gates,
        early_gates=early_gates,
        directions=directions,
        reverse=int(direction == "reverse"),
        block=block,
    )
    held = Scratch(float32, TILE_ROWS * hidden)
    sums = Scratch(float32, TILE_ROWS * (round_up(width, LANES) + LANES))
    advance = {LSTM: _lstm, GRU: _gru, RNN: _rnn}[cell]
    form = int(bool(linear_before_reset or rectifies))
    launch = _recur.over(ceil_div(batch, block) * directions, cost=time * width * hidden)
    last = _States(final[0], final[-1])
    yield launch(layer, _States(h, c), last, y, _States(held, held), sums, advance, form)


plans("CommonLSTM")(partial(_plan, LSTM))
plans("CommonGRU")(partial(_plan, GRU))
plans("internal.OnnxRNN")(partial(_plan, RNN))
