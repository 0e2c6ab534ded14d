"""The fused cells of TensorFlow 1's recurrent layers."""

from typing import Any

from gelite.core.dtypes import int64
from gelite.core.tracing import Traced, constant, op
from gelite.formats.tensorflow.lowering import Site, lowering
from gelite.graph.frontend.control import loop
from gelite.graph.frontend.sizes import concatenated, reshaped, size_of, vector


def _layer(x: Traced, h: Traced, weights: Traced, bias: Traced) -> Traced:
    return op.BiasAdd(op.MatMulV2(concatenated([x, h], 1), weights), bias)


@lowering("GRUBlockCell")
def gru_cell(x: Traced, h: Traced, w_ru: Traced, w_c: Traced, b_ru: Traced, b_c: Traced) -> Any:
    r, u = op.outputs("Split", 1, op.Sigmoid(_layer(x, h, w_ru, b_ru)), num_split=2)
    c = op.Tanh(_layer(x, h * r, w_c, b_c))
    return r, u, c, u * (h - c) + c


def _lstm_step(
    x: Traced,
    cs: Traced,
    h: Traced,
    weights: tuple[Traced, ...],
    order: str,
    forget_bias: float,
    clip: float,
    peephole: bool,
) -> tuple[Traced, ...]:
    w, wci, wcf, wco, b = weights
    gates = dict(zip(order, op.outputs("Split", 1, _layer(x, h, w, b), num_split=4), strict=True))

    def gate(sums: Traced, state: Traced, own: Traced) -> Traced:
        return op.Sigmoid(sums + state * own if peephole else sums)

    i, f, ci = (
        gate(gates["i"], cs, wci),
        gate(gates["f"] + forget_bias, cs, wcf),
        op.Tanh(gates["c"]),
    )
    cs = ci * i + cs * f
    cs = op.ClipByValue(cs, -clip, clip) if clip > 0 else cs
    o, co = gate(gates["o"], cs, wco), op.Tanh(cs)
    return i, cs, f, o, ci, co, co * o


@lowering("LSTMBlockCell")
def lstm_cell(
    x: Traced,
    cs: Traced,
    h: Traced,
    *weights: Traced,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> Any:
    return _lstm_step(x, cs, h, weights, "icfo", forget_bias, cell_clip, use_peephole)


def _lstm_layer(site: Site, inputs: tuple[Traced, ...], *settings: Any) -> list[Any]:
    steps, x, cs, h, *weights = inputs

    def iteration(prefix: str, step: Traced, carried: list[Traced]) -> Any:
        results = _lstm_step(
            op.GatherV2(x, step, 0), carried[0], carried[1], tuple(weights), *settings
        )
        return None, [results[1], results[6]], [results[position] for position in site.wanted]

    stacks = loop(site.translation, site.name, steps, None, [cs, h], iteration)[1]
    shape = vector([size_of(x, 0) - steps.astype(int64), size_of(h, 0), size_of(h, 1)])
    rest = op.Fill(shape, constant(0, x.dtype))
    return site.spread(
        [
            concatenated([reshaped(each, [-1, size_of(h, 0), size_of(h, 1)]), rest])
            for each in stacks
        ]
    )


@lowering("BlockLSTM")
def lstm(
    *inputs: Traced,
    site: Site,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> Any:
    return _lstm_layer(site, inputs, "icfo", forget_bias, cell_clip, use_peephole)


@lowering("BlockLSTMV2")
def lstm_in_newer_order(
    *inputs: Traced, site: Site, cell_clip: float = 0.0, use_peephole: bool = False
) -> Any:
    return _lstm_layer(site, inputs, "ifco", 0.0, cell_clip, use_peephole)
