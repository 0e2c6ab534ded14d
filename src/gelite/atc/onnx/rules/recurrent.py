"""Recurrent layers, of whose attributes atc reads only the size and the direction."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from gelite.atc.onnx.nodes import SeenNode, Verdict, differs, rule, stand_in
from gelite.atc.onnx.rules.control import require_short
from gelite.core.tensor_spec import NotKnownYet
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.idioms import (
    moved,
    plus,
    size_of,
    sliced,
    stacked,
    vector,
)
from gelite.formats.onnx.writing import (
    Value,
    constant,
    emit,
)
from gelite.ops.recurrent import ACTIVATIONS, GRU, LSTM, RNN

_USUAL = {"LSTM": LSTM.activations, "GRU": GRU.activations, "RNN": RNN.activations}
_SPELLINGS = """Affine Elu HardSigmoid LeakyRelu Relu ScaledTanh Sigmoid Softplus Softsign Tanh
    ThresholdedRelu"""
_TYPES = {type.lower(): type for type in _SPELLINGS.split()}
_NODES_A_STEP = 20
_LAID_OUT = (0, 5, 6)  # the inputs that `layout` bears on

Activation: TypeAlias = Callable[[Value], Value]
State: TypeAlias = list[Value]


@rule("LSTM", "GRU")
def _recurrent(node: SeenNode) -> Iterator[Verdict]:
    attrs, usual = node.attrs, _USUAL[node.type]
    unroll = "Unroll the layer, if its length is fixed.", partial(_unrolled, node)
    if attrs.get("layout"):
        yield differs(
            "atc drops layout=1", "Use layout=0 between Transposes.", partial(_time_first, node)
        )
    if tuple(name.lower() for name in attrs.get("activations", usual)) not in (usual, 2 * usual):
        yield differs("atc drops activations", *unroll)
    if "clip" in attrs:
        yield differs("atc drops clip", *unroll)
    if attrs.get("input_forget"):
        yield differs("atc drops input_forget", *unroll)
    if attrs.get("linear_before_reset"):
        reason = "atc drops linear_before_reset, and which form its kernel computes is unpublished"
        yield differs(reason, *unroll)


def _time_first(node: SeenNode) -> Results:
    swapped = {at: moved(x, 0, 1) for at in _LAID_OUT if (x := node.given(at))}
    y, *states = node.again(swapped, layout=None)
    return [
        emit.Transpose(y, perm=[2, 0, 1, 3]),
        *(emit.Transpose(x, perm=[1, 0, 2]) for x in states),
    ]


def _activations(node: SeenNode, directions: int) -> list[Activation]:
    """Each takes the next alpha and beta, if it has such parameters."""
    lists = {x: iter(node.attrs.get(f"activation_{x}", ())) for x in ("alpha", "beta")}

    def activation(name: str) -> Activation:
        type = _TYPES[name.lower()]
        defaults = zip(lists, ACTIVATIONS[name.lower()][1], strict=False)
        given = {x: next(lists[x], usual) for x, usual in defaults}
        if type == "Affine":
            return lambda x: x * given["alpha"] + given["beta"]
        if type == "ScaledTanh":
            return lambda x: emit.Tanh(x * given["beta"]) * given["alpha"]
        return partial(emit, type, **given)

    return list(map(activation, node.attrs.get("activations", _USUAL[node.type] * directions)))


class _Cell:
    """One direction of a layer. A step takes the part of the gates' sums that `x` gives."""

    def __init__(self, node: SeenNode, direction: int, activations: Sequence[Activation]) -> None:
        def own(at: int) -> Value | None:
            x = node.given(at)
            return x and emit.Gather(x, direction)

        self.attrs, self.activations = node.attrs, activations
        weights, self.recurrence = (
            moved(emit.Gather(node.operand(at), direction), 0, 1) for at in (1, 2)
        )
        self.size, width = self.recurrence.shape
        biases, self.peepholes = own(3), own(7)
        self.sums = plus(node.x @ weights, biases and sliced(biases, 0, width))
        self.bias = biases and sliced(biases, width)
        zeros = emit.Expand(constant(0, node.x.dtype), vector([size_of(node.x, 1), self.size]))
        self.start = [own(at) or zeros for at in (5, 6)[: 1 + (node.type == "LSTM")]]

    def rnn(self, sums: Value, h: Value) -> State:
        return [self._gate(0, plus(sums + h @ self.recurrence, self.bias))]

    def gru(self, sums: Value, h: Value) -> State:
        *gates, new = self._split(sums, 3)
        *old_gates, old = self._split(plus(h @ self.recurrence, self.bias), 3)
        update, reset = (self._gate(0, a + b) for a, b in zip(gates, old_gates, strict=True))
        if self.attrs.get("linear_before_reset"):
            old *= reset
        else:
            old = (reset * h) @ sliced(self.recurrence, 2 * self.size, axis=1)
            old = plus(old, self.bias and sliced(self.bias, 2 * self.size))
        return [(1.0 - update) * self._gate(1, new + old) + update * h]

    def lstm(self, sums: Value, h: Value, c: Value) -> State:
        def gate(at: int, cell: Value) -> Value:
            seen = self.peepholes and self._split(self.peepholes, 3)[at] * cell
            return self._gate(0, plus(parts[at], seen))

        parts = self._split(plus(sums + h @ self.recurrence, self.bias), 4)
        admit = gate(0, c)
        keep = 1.0 - admit if self.attrs.get("input_forget") else gate(2, c)
        c = keep * c + admit * self._gate(1, parts[3])
        return [gate(1, c) * self.activations[2](c), c]

    def _gate(self, activation: int, x: Value) -> Value:
        bound = self.attrs.get("clip")
        return self.activations[activation](x if bound is None else emit.Clip(x, -bound, bound))

    def _split(self, x: Value, count: int) -> list[Value]:
        return emit.outputs(count, "Split", x, [self.size] * count, axis=-1)


@stand_in("RNN")
def _unrolled(node: SeenNode) -> Results:
    if node.attrs.get("layout"):
        return _time_first(node)
    if (steps := node.x.dims[0]) <= 0:
        raise NotKnownYet("the length of the sequence")
    way = node.attrs.get("direction", "forward")
    reversals = [False, True] if way == "bidirectional" else [way == "reverse"]
    require_short(steps * len(reversals), _NODES_A_STEP)
    functions, lengths = _activations(node, len(reversals)), node.given(4)
    outputs, finals = [], []
    for direction, reverse in enumerate(reversals):
        cell = _Cell(node, direction, functions[direction * len(_USUAL[node.type]) :])
        state, rows = cell.start, {}
        for step in range(steps)[:: -1 if reverse else 1]:
            new = getattr(cell, node.type.lower())(emit.Gather(cell.sums, step), *state)
            rows[step] = new[0]
            if lengths:
                live = emit.Unsqueeze(lengths > step, [1])
                rows[step] = emit.Where(live, new[0], 0.0)
                new = [emit.Where(live, *pair) for pair in zip(new, state, strict=True)]
            state = new
        outputs.append(stacked([rows[step] for step in range(steps)]))
        finals.append(state)
    return [stacked(outputs, 1), *map(stacked, zip(*finals, strict=True))]
