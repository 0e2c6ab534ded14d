"""Cases of the recurrent layers."""

from functools import partial

from gelite.core.dtypes import DEVICE_FLOATS, int32
from gelite.ops.recurrent import GRU, LSTM, RNN, Cell
from gelite.verify.samples.draw import Arguments, Draw, sampler


def _layer(cell: Cell, draw: Draw) -> Arguments:
    direction = draw.choice("forward", "reverse", "bidirectional")
    directions, time = 1 + (direction == "bidirectional"), draw.integer(1, 5)
    batch, inputs, hidden = 0 if draw.empty else draw.size(9), draw.size(33), draw.size(33)
    batch, hidden = (40, 65) if draw.large else (batch, hidden)
    width, state = cell.gates * hidden, (directions, batch, hidden)
    optional = {
        "b": draw.tensor((directions, 2 * width), scale=0.3),
        "sequence_lens": draw.integers((batch,), 0, time, int32),
        **{f"initial_{name}": draw.tensor(state) for name in "hc"[: cell.states]},
    }
    return {
        "x": draw.tensor((time, batch, inputs)),
        "w": draw.tensor((directions, width, inputs), scale=0.5 * inputs**-0.5),
        "r": draw.tensor((directions, width, hidden), scale=0.5 * hidden**-0.5),
        **{name: array for name, array in optional.items() if draw.flag()},
        "direction": direction,
        "hidden_size": hidden,
        **({"linear_before_reset": draw.integer(0, 1)} if cell is GRU else {}),
    }


for _label, _cell in {"CommonLSTM": LSTM, "CommonGRU": GRU, "internal.OnnxRNN": RNN}.items():
    # The sums inside the gates are larger than the states.
    sampler(_label, dtypes=DEVICE_FLOATS, terms=lambda _: 4.0)(partial(_layer, _cell))
