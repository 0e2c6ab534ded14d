"""Recurrent layers, which GE takes over from ONNX with their inputs and attributes.

x                [time, batch, inputs]
w, r             [directions, gates * hidden, inputs or hidden]
b                [directions, 2 * gates * hidden]: the bias of `w`, and then that of `r`
initial_h, y_h   [directions, batch, hidden], as are those of the cell
y                [time, directions, batch, hidden], and 0 past the end of a sequence
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.domains import whole
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_rank, require_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.activations import relu, sigmoid

_Activation: TypeAlias = Callable[[Array], Array]

# Each function, with the defaults of the alpha and beta that it takes.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "sigmoid": (sigmoid, ()),
    "tanh": (np.tanh, ()),
    "relu": (relu, ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "leakyrelu": (lambda a, x: np.where(x < 0, a * x, x), (0.01,)),
    "thresholdedrelu": (lambda a, x: np.where(x > a, x, 0), (1.0,)),
    "elu": (lambda a, x: np.where(x < 0, a * np.expm1(x), x), (1.0,)),
    "affine": (lambda a, b, x: a * x + b, (1.0, 0.0)),
    "scaledtanh": (lambda a, b, x: a * np.tanh(b * x), (1.0, 1.0)),
    "hardsigmoid": (lambda a, b, x: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
}


class Cell(NamedTuple):
    """`states` counts what passes from step to step. `activations` are the default ones."""

    gates: int
    states: int
    activations: tuple[str, ...]


LSTM = Cell(4, 2, ("sigmoid", "tanh", "tanh"))
GRU = Cell(3, 1, ("sigmoid", "tanh"))
RNN = Cell(1, 1, ("tanh",))


def activation_names(cell: Cell, activations: Sequence[str], directions: int) -> tuple[str, ...]:
    names = tuple(name.lower() for name in activations) or cell.activations * directions
    count = len(cell.activations) * directions
    names = names[:count] if cell is RNN and len(names) == 2 else names  # ONNX's default has two
    if len(names) != count or not ACTIVATIONS.keys() >= set(names):
        raise ArgumentError(
            f"activations must name {count} of {', '.join(ACTIVATIONS)}, got {list(activations)}"
        )
    return names


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[_Activation]:
    """Each takes the next alpha and beta if it has a use for them."""
    given = iter(alphas), iter(betas)
    return [
        partial(function, *map(next, given, defaults))
        for function, defaults in map(ACTIVATIONS.__getitem__, names)
    ]


def _infer(
    cell: Cell,
    x: TensorSpec,
    w: TensorSpec,
    r: TensorSpec,
    b: TensorSpec | None,
    sequence_lens: TensorSpec | None,
    initial_h: TensorSpec | None,
    initial_c: TensorSpec | None = None,
    p: TensorSpec | None = None,
    *,
    hidden_size: int,
    direction: str,
    activations: Sequence[str],
    **_: Any,
) -> tuple[TensorSpec, ...]:
    require_rank("x", x, 3)
    time, batch, inputs = x.shape
    directions, width = 1 + (direction == "bidirectional"), cell.gates * hidden_size
    activation_names(cell, activations, directions)
    state = (directions, batch, hidden_size)
    for name, spec, shape in (
        ("w", w, (directions, width, inputs)),
        ("r", r, (directions, width, hidden_size)),
        ("b", b, (directions, 2 * width)),
        ("sequence_lens", sequence_lens, (batch,)),
        ("initial_h", initial_h, state),
        ("initial_c", initial_c, state),
        ("p", p, (directions, 3 * hidden_size)),
    ):
        if spec is not None:
            require_shape(name, spec, shape, "x, direction and hidden_size")
    return x.with_shape((time, *state)), *[x.with_shape(state)] * cell.states


def _check_lengths(x: Any, w: Any, r: Any, b: Any, lengths: Any, *_: Any, **attrs: Any) -> None:
    if lengths is not None and len(outside := lengths[(lengths < 0) | (lengths > len(x))]):
        raise ArgumentError(f"sequence_lens must lie in [0, {len(x)}], got {int(outside[0])}")


def _unrolled(
    cell: Cell,
    step: Callable[..., Sequence[Array]],
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    sequence_lens: Array | None,
    *initial: Array | None,
    hidden_size: int,
    direction: str,
    clip: float,
    activations: Sequence[str],
    activation_alpha: Sequence[float],
    activation_beta: Sequence[float],
) -> tuple[Array, ...]:
    """`step` gets the direction, its activations, the input's part of the gates, the function that
    gives a state's part of some of them, and the states. It returns the next states."""
    (time, batch, _), directions, each = x.shape, len(w), len(cell.activations)
    names = activation_names(cell, activations, directions)
    functions = _activations(names, activation_alpha, activation_beta)
    limit = np.inf if clip < 0 else clip
    gating = [partial(_clipped, f, limit) if i % each < 2 else f for i, f in enumerate(functions)]
    lengths = np.full(batch, time) if sequence_lens is None else sequence_lens
    shape = (directions, batch, hidden_size)
    biases = np.zeros((directions, 2 * w.shape[1])) if b is None else b
    y = np.zeros((time, *shape))
    begun = np.broadcast_to((lengths > 0)[:, None], shape)
    states = [np.where(begun, 0.0 if each is None else each, 0.0) for each in initial]
    for d in range(directions):
        bias_w, bias_r = biases[d].reshape(2, cell.gates, 1, hidden_size)
        by_gate = r[d].reshape(cell.gates, hidden_size, hidden_size).mT
        fed = x[:, None] @ w[d].reshape(cell.gates, hidden_size, x.shape[2]).mT + bias_w
        recur = partial(_recurrence, by_gate, bias_r)
        for t in range(time)[:: -1 if d or direction == "reverse" else 1]:
            live = t < lengths
            old = [state[d, live] for state in states]
            new = step(d, gating[d * each :][:each], fed[t][:, live], recur, *old)
            for state, value in zip(states, new, strict=True):
                state[d, live] = value
            y[t, d, live] = new[0]
    return y, *states


def _clipped(function: _Activation, limit: float, x: Array) -> Array:
    return function(np.clip(x, -limit, limit))


def _recurrence(weights: Array, bias: Array, h: Array, gates: Any = slice(None)) -> Any:
    return h @ weights[gates] + bias[gates]


def _declaration(cell: Cell, *attrs: Attr) -> dict[str, Any]:
    states = ("h", "c")[: cell.states]
    optional = [*(f"initial_{state}" for state in states), *["p"] * (cell is LSTM)]
    lengths = Input(
        "sequence_lens", (int32,), optional=True, domain=lambda s: whole(0, s.dim("x", 0))
    )
    return {
        "inputs": [
            Input("x", FLOATS),
            *(Input(name, like="x", optional=name == "b") for name in "wrb"),
            lengths,
            *(Input(name, like="x", optional=True) for name in optional),
        ],
        "outputs": [Output(name, like="x") for name in ("y", *(f"y_{x}" for x in states))],
        "attrs": [
            Attr("activation_alpha", Kind.FLOATS, ()),
            Attr("activation_beta", Kind.FLOATS, ()),
            Attr("activations", Kind.STRINGS, ()),
            Attr("clip", Kind.FLOAT, -1.0),
            Attr(
                "direction", Kind.STRING, "forward", one_of("forward", "reverse", "bidirectional")
            ),
            Attr("hidden_size", Kind.INT, check=at_least(1)),
            *attrs,
        ],
        "infer": partial(_infer, cell),
        "check": _check_lengths,
        "choices": [
            "`clip` bounds the sums of the gates, unless it is negative, and not the cell.",
            "A sequence of length 0 ends in states of 0.",
        ],
        "grade": Grade.ONNX,
    }


@operator("CommonLSTM", **_declaration(LSTM, Attr("input_forget", Kind.INT, 0, one_of(0, 1))))
def lstm(*inputs: Any, input_forget: int, **attrs: Any) -> Any:
    """ONNX's LSTM over `x`, which is [time, batch, inputs], with gates in the order i, o, f, c.

    `c = f * c + i * tanh(...)` and `h = o * tanh(c)`. Each gate is the sigmoid of its part of
    `x @ w.T + h @ r.T`, both halves of `b`, and the peephole `p * c`. With `input_forget`,
    `f = 1 - i`. `y` is [time, directions, batch, hidden], and 0 past `sequence_lens`.
    """
    *others, p = inputs

    def step(d: int, functions: Any, fed: Array, recur: Any, h: Array, c: Array) -> Any:
        (gate, squash, emit), (i, o, f, new) = functions, fed + recur(h)
        peep = (lambda k, c: 0) if p is None else (lambda k, c: p[d].reshape(3, -1)[k] * c)
        i = gate(i + peep(0, c))
        c = (1 - i if input_forget else gate(f + peep(2, c))) * c + i * squash(new)
        return gate(o + peep(1, c)) * emit(c), c

    return _unrolled(LSTM, step, *others, **attrs)


@operator("CommonGRU", **_declaration(GRU, Attr("linear_before_reset", Kind.INT, 0)))
def gru(*inputs: Any, linear_before_reset: int, **attrs: Any) -> Any:
    """ONNX's GRU, laid out as CommonLSTM is, with gates in the order z, r, h.

    `h = (1 - z) * tanh(...) + z * h`. Inside the tanh, the reset gate multiplies `h` or, with
    `linear_before_reset` as in PyTorch, its product with the weights plus their bias.
    """

    def step(d: int, functions: Any, fed: Array, recur: Any, h: Array) -> Any:
        gate, squash = functions
        update, reset = gate(fed[:2] + recur(h, slice(2)))
        kept = reset * recur(h, 2) if linear_before_reset else recur(reset * h, 2)
        return [(1 - update) * squash(fed[2] + kept) + update * h]

    return _unrolled(GRU, step, *inputs, **attrs)


@operator("OnnxRNN", **_declaration(RNN), generation=Generation.INTERNAL)
def rnn(*inputs: Any, **attrs: Any) -> Any:
    """ONNX's RNN, laid out as CommonLSTM is: `h = tanh(x @ w.T + h @ r.T + both biases)`."""

    def step(d: int, functions: Any, fed: Array, recur: Any, h: Array) -> Any:
        return functions[0](fed + recur(h))

    return _unrolled(RNN, step, *inputs, **attrs)
