"""A graph as its file describes it, whether or not it can run.

A tensor is named `node:k`, for output k of that node.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from gelite.core.dtypes import Array, DType
from gelite.core.errors import Error
from gelite.core.tensor_spec import Shape

T = TypeVar("T")

INPUT_TYPES = frozenset({"Data", "RefData"})
CONSTANT_TYPES = frozenset({"Const", "Constant", "FileConstant", "ConstPlaceHolder"})
VARIABLE_TYPES = frozenset({"Variable", "VariableV2"})
SCHEDULING_TYPES = frozenset({"NetOutput", "NoOp", "Send", "Recv", "AtomicAddrClean", "_Retval"})
STRUCTURAL_TYPES = INPUT_TYPES | CONSTANT_TYPES | VARIABLE_TYPES | SCHEDULING_TYPES | {"Assign"}


@dataclass(frozen=True, slots=True)
class Descriptor:
    """What a file says of one port. Exporters fill it in truly only for inputs and constants."""

    shape: Shape = ()
    dtype: DType | None = None  # None if it is missing, or one that gelite cannot hold
    layout: str = "ND"
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""


@dataclass(frozen=True, slots=True)
class Origin:
    """The node of a file that one or more GE nodes stand for.

    `ge_types` are those that atc may make of it, the usual one first, or none if it has no
    plugin for the node. `outputs` has the tensor at
    each position, or an empty string where there is none.
    """

    format: str
    node: str
    type: str
    ge_types: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A node. Attributes are numbers, strings, arrays and tuples of them; None if left empty."""

    name: str
    type: str
    inputs: tuple[str | None, ...] = ()  # None for an optional input that is absent
    attrs: Mapping[str, Any] = field(default_factory=dict)
    after: tuple[str, ...] = ()  # the nodes that control edges come from
    input_descs: tuple[Descriptor, ...] = ()
    output_descs: tuple[Descriptor, ...] = ()
    subgraphs: tuple[str, ...] = ()
    value: Array | None = None  # of a constant
    fault: Error | None = None  # why the reader could not supply what the node needs
    source: Any = None  # the reader's own record, from which a writer restores the rest
    origin: Origin | None = None  # if a front end made it
    pytorch_node: str = ""  # the one that torchair made it for, as `add_3 (aten.add.Tensor)`

    def with_attrs(self, **changes: Any) -> "Node":
        """The node with these attributes set. They stay apart from the file's, for a writer."""
        maps = self.attrs.maps if isinstance(self.attrs, ChainMap) else [self.attrs]
        return replace(self, attrs=ChainMap(changes, *maps))

    def detached(self) -> "Node":
        """The node without its file's record, from which a writer would restore the old edges."""
        if self.source is None:
            return self
        attrs = {name: () if value is None else value for name, value in self.attrs.items()}
        return replace(self, source=None, attrs=attrs)

    @property
    def label(self) -> str:
        """The name by which messages and reports know it."""
        return self.origin.node if self.origin else self.name

    @property
    def mention(self) -> str:
        """How a message that blames it begins."""
        behind = f", from PyTorch's {self.pytorch_node}" if self.pytorch_node else ""
        return f"node {self.label!r}{behind}"


def _node_state(node: Node) -> dict[str, Any]:
    return {name: getattr(node, name) for name in _NODE_FIELDS}


def _restore_node(node: Node, state: dict[str, Any] | list[Any]) -> None:
    if isinstance(state, list):  # version 1 of pickled graphs; see `with_complete_origins`
        *others, origin, origin_type, pytorch_node = state
        record = Origin("onnx", origin, origin_type) if origin else None
        state = dict(zip(_NODE_FIELDS, (*others, record, pytorch_node), strict=True))
    for name, value in state.items():
        object.__setattr__(node, name, value)


# Set here, as a frozen dataclass with slots replaces these methods before Python 3.11.4.
_NODE_FIELDS = tuple(each.name for each in fields(Node))
Node.__getstate__, Node.__setstate__ = _node_state, _restore_node  # type: ignore


@dataclass(frozen=True, eq=False)
class Model:
    """A graph of a file. `kind` says what the file is; `obstacles`, why it cannot run.

    An imported model calls its outputs `output_names`, and `aliases` maps its own names of tensors
    to ours. `subgraphs` has every graph that a node names, however deeply nested; see the note in
    `gelite.graph.model.nesting`.
    """

    name: str
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    kind: str = "graph built in Python"
    obstacles: tuple[str, ...] = ()
    source: Any = None
    output_names: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    subgraphs: Mapping[str, "Model"] = field(default_factory=dict)


def typed_attr(attrs: Mapping[str, Any], name: str, default: T) -> T:
    """An attribute if it has the type of `default`: a file may hold anything under any name."""
    value = attrs.get(name)
    return value if isinstance(value, type(default)) else default


def tensor_name(node: str, index: int = 0) -> str:
    return f"{node}:{index}"


def producer_name(tensor: str) -> str:
    return tensor.rpartition(":")[0]


def output_index(tensor: str) -> int:
    return int(tensor.rpartition(":")[2])


def is_tensor_name(text: str) -> bool:
    node, _, index = text.rpartition(":")
    plain = index.isascii() and index.isdecimal() and len(index) < 6
    return bool(node) and plain and str(int(index)) == index
