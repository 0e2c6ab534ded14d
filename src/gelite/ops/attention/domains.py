"""The values that the index inputs of the attention operators may hold."""

import math

import numpy as np

from gelite.core.declaration.domains import ANY, Bounds, Situation, whole
from gelite.core.dtypes import Array
from gelite.ops.attention.problem import TEMPLATE_SHAPE
from gelite.ops.attention.sequences import template

SCALES = Bounds(ANY, (0.005, 0.02))  # so that int8 keys give scores of a usual size


def _layout(s: Situation) -> str:
    return str(s.attrs.get("input_layout", "BSH")).partition("_")[0]


def _positions(s: Situation, port: str) -> int:
    return s.dim(port, _layout(s).replace("T", "S").find("S"))


def _is_template(s: Situation, shape: tuple[int, ...]) -> bool:
    return s.integer("sparse_mode") >= 2 and shape[-2:] == TEMPLATE_SHAPE


def _lengths(s: Situation, most: int, mask_axis: int, *, cumulative: bool) -> Bounds | Array:
    mask = s.shapes.get("atten_mask")
    longest = most if not mask or _is_template(s, mask) else s.dim("atten_mask", mask_axis)
    if not cumulative:
        longest = min(longest, most)
        return Bounds((0, most), (min(longest, 1), longest), whole=True, edge=ANY)
    count = max(math.prod(s.shape), 1)
    return np.arange(1, math.prod(s.shape) + 1) * min(most, count * longest) // count


def query_lengths(s: Situation) -> Bounds | Array:
    return _lengths(s, _positions(s, "query"), -2, cumulative="T" in _layout(s))


def key_lengths(s: Situation) -> Bounds | Array:
    if "block_table" in s.shapes:
        return _lengths(s, s.dim("block_table", 1) * s.integer("block_size"), -1, cumulative=False)
    return _lengths(s, _positions(s, "key"), -1, cumulative="T" in _layout(s))


def mask(s: Situation) -> Bounds | Array:
    return template() if _is_template(s, s.shape) else Bounds(ANY, (0, 1), whole=True)


def block_table(s: Situation) -> Array:
    """Blocks in any order, none of them twice if there are enough."""
    return np.resize(s.rng.permutation(max(s.dim("key", 0), 1)), s.shape)


def padding(s: Situation) -> Bounds:
    lengths = s.values.get("actual_seq_lengths_kv", s.values.get("actual_seq_lengths"))
    spare = _positions(s, "key") - (0 if lengths is None else int(lengths.max(initial=0)))
    return Bounds(ANY, whole(0, spare).usual, whole=True)
