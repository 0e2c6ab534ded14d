"""The table of lowerings: one function for each of TensorFlow's operators.

Note: writing a lowering
------------------------
    @lowering("LeakyRelu")
    def leaky_relu(x: Traced, *, alpha: float = 0.2) -> Traced:
        return op.LeakyRelu(x, negative_slope=alpha)

Inputs are positional. Attributes are keywords under TensorFlow's names and with its defaults. A
node that has any other is refused, but for those that repeat the types of its inputs or are only
hints. A lowering that records a subgraph asks for the keyword `site`. The rest is as for ONNX; see
`gelite.formats.onnx.lowering`.

GE's operators descend from TensorFlow's, so most need only a line in `lowerings/namesakes.py`.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from gelite.formats.tensorflow.nodes import Function
from gelite.formats.tensorflow.values import Call
from gelite.graph.frontend.lowerings import Lowerings
from gelite.graph.frontend.translation import Translation

LOWERINGS = Lowerings()
lowering = LOWERINGS.of

# The types that atc makes of those operators which it gives another name.
GE_TYPES = {
    **{name: f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any")},
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), "BatchNorm"),
    "ArgMax": "ArgMaxV2",
    "Conv3DBackpropInputV2": "Conv3DBackpropInput",
    "DepthwiseConv2dNative": "DepthwiseConv2D",
    "LogSoftmax": "LogSoftmaxV2",
    "MatMul": "MatMulV2",
    "ResizeBilinear": "ResizeBilinearV2",
    "ResizeNearestNeighbor": "ResizeNearestNeighborV2",
    "Softmax": "SoftmaxV2",
}


class Caller(Protocol):
    """What a node can ask of the graph that it stands in."""

    def function(self, call: Call) -> Function: ...

    def inline(
        self, function: Function, arguments: Sequence[Any], wanted: Sequence[int], prefix: str
    ) -> list[Any]:
        """Lower those results of a function into the graph that is being recorded."""


class Site(NamedTuple):
    """A node that is being lowered. `wanted` are the positions of the outputs that are read."""

    name: str
    wanted: Sequence[int]
    caller: Caller
    translation: Translation

    def spread(self, results: Sequence[Any], positions: Collection[int] = ()) -> list[Any]:
        """The node's outputs, from those at `positions`, by default the wanted ones."""
        known = dict(zip(positions or self.wanted, results, strict=True))
        return [known.get(position) for position in range(max(known, default=-1) + 1)]
