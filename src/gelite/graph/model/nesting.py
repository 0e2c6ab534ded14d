"""The nodes that hold subgraphs, and the faults of nesting that leave a model without a meaning.

Note: subgraphs
---------------
`Node.subgraphs` names graphs by position, and the main graph's `Model.subgraphs` holds all of
them, however deeply nested. No edge leaves its graph: what a subgraph needs from outside is an
input of the node.

type             inputs                        subgraphs   outputs
If               cond, values                  then, else  those of the branch
Case             branch_index, values          branches    those of the branch
While            values                        cond, body  the last values; body returns them all
For              start, limit, delta, values   body        the last values; body returns them all
PartitionedCall  values                        f           those of f
OnnxLoop         values                        cond, body  as While; see below

A Data node of a subgraph stands for the input of the node at position `_parent_node_index`,
which counts `cond` and its like. Without that attribute, `index` counts the values alone. In the
body of For, position 0 is the counter, which also takes `index` 0. A subgraph needs Data nodes only
for what it reads, and their descriptors are not consulted: shapes may change between iterations,
though dtypes may not. Its `Model.outputs` are in the order of the node's outputs.

OnnxLoop is gelite's own, as GE has nothing like ONNX's scan outputs. Its body may return more than
the values, and each further output of the node has those of all iterations along a new first axis.

A condition that is a scalar is true unless it is zero. Any other tensor is true unless it is empty,
so `[False]` is true.
"""

from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from gelite.core.errors import FormatError, UnsupportedError
from gelite.graph.model.ir import Model, Node, typed_attr
from gelite.graph.model.problems import Problem, some_of

PARENT_INDEX = "_parent_node_index"
MAX_DEPTH = 32
MAX_SUBGRAPH_USES = 100_000


@dataclass(frozen=True)
class Form:
    """`controls` are the inputs before the values. `roles` is None for any number of branches."""

    controls: tuple[str, ...]
    roles: tuple[str, ...] | None
    loops: bool = False
    stacks: bool = False

    @property
    def tests_first(self) -> bool:
        return self.loops and not self.controls


IF = Form(("cond",), ("then", "else"))
CASE = Form(("branch_index",), None)
WHILE = Form((), ("cond", "body"), loops=True)
FOR = Form(("start", "limit", "delta"), ("body",), loops=True)
CALL = Form((), ("f",))

FORMS = {
    **dict.fromkeys(("If", "StatelessIf", "_If"), IF),
    **dict.fromkeys(("Case", "StatelessCase"), CASE),
    **dict.fromkeys(("While", "StatelessWhile", "_While"), WHILE),
    "For": FOR,
    "OnnxLoop": replace(WHILE, stacks=True),
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall"), CALL),
}


def parent_position(form: Form, data: Node, rank: int) -> int:
    """The input of the parent that a Data node stands for; `rank` is its place among its like."""
    index = typed_attr(data.attrs, "index", rank)
    implied = index + len(form.controls)
    if form is FOR:
        implied = implied - 1 if index else 0
    return typed_attr(data.attrs, PARENT_INDEX, implied)


def nesting_problems(model: Model) -> list[Problem]:
    """Subgraphs that call themselves, or nest so that no run could work through them."""

    def called(graph: Model) -> list[str]:
        return [name for node in graph.nodes for name in node.subgraphs if name in model.subgraphs]

    calls = {"": called(model)}  # the empty name is no subgraph's
    pending = list(calls[""])
    while pending:
        if (name := pending.pop()) not in calls:
            calls[name] = called(model.subgraphs[name])
            pending += calls[name]
    depths: dict[str, int] = {}
    uses: dict[str, int] = {}
    try:
        for name in TopologicalSorter(calls).static_order():
            depths[name] = max((depths[each] + 1 for each in calls[name]), default=0)
            uses[name] = min(sum(uses[each] + 1 for each in calls[name]), MAX_SUBGRAPH_USES + 1)
    except CycleError as error:
        cycle = some_of(error.args[1][1:], 8)
        return [Problem(None, FormatError(f"a subgraph calls itself, in a cycle of {cycle}"))]
    if depths[""] > MAX_DEPTH or uses[""] > MAX_SUBGRAPH_USES:
        reason = (
            f"subgraphs may nest {MAX_DEPTH} deep, and be used {MAX_SUBGRAPH_USES} times in all"
        )
        return [Problem(None, UnsupportedError(reason))]
    return []
