"""What a model file says of itself, in its own terms."""

from collections import Counter
from typing import NamedTuple


class Contents(NamedTuple):
    """`operators` counts the nodes of subgraphs and functions too. Only ONNX has `opsets`."""

    producer: str
    opsets: dict[str, int] | None
    operators: Counter[str]
    dead_nodes: int
