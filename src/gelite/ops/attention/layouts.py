"""How the attention operators lay out their heads, and one view of them all: (B, N, S, D).

B is the batch, N the head, S the position and D the width; H is N and D as one axis. T is the
positions of all sequences end to end, which is seen as a batch of one.
"""

from typing import NamedTuple

from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import dims_agree
from gelite.core.tensor_spec import UNKNOWN, Shape, element_count

# In a paged cache B is the block and S the slot. C counts the chunks into which D is cut.
CACHE_LAYOUTS = {3: "BSH", 4: "BNSD", 5: "BNCSD"}


class Dims(NamedTuple):
    batch: int
    heads: int
    positions: int
    width: int


def axes_of(layout: str) -> str:
    """The letters of the axes once H is split."""
    return layout.replace("H", "ND").replace("T", "S")


def dims_of(name: str, shape: Shape, layout: str, heads: int) -> Dims:
    """`heads` may be unknown."""
    if len(shape) != len(layout):
        raise ArgumentError(f"{name} must have rank {len(layout)} for {layout}, got shape {shape}")
    sizes = dict(zip(layout.replace("T", "S"), shape, strict=True))
    if "H" in sizes:
        known = UNKNOWN not in (sizes["H"], heads)
        if known and sizes["H"] % heads:
            raise ArgumentError(f"{name} must end in a multiple of its {heads} heads, got {shape}")
        sizes |= {"N": heads, "D": sizes["H"] // heads if known else UNKNOWN}
    if not dims_agree(sizes["N"], heads):
        raise ArgumentError(f"{name} must have {heads} heads in {layout}, got shape {shape}")
    width = element_count((sizes.get("C", 1), sizes["D"]))
    return Dims(sizes.get("B", 1), sizes["N"] if heads == UNKNOWN else heads, sizes["S"], width)


def shape_in(layout: str, dims: Dims) -> Shape:
    hidden = element_count((dims.heads, dims.width))
    sizes = dict(zip("BNSDTH", (*dims, dims.positions, hidden), strict=True))
    return tuple(sizes[letter] for letter in layout)


def as_heads(x: Array, layout: str, dims: Dims) -> Array:
    """`x` as (B, N, S, D). Unless D is in chunks, that is a view of a contiguous `x`."""
    axes = axes_of(layout)
    split = x.reshape(shape_in(axes, dims)) if "H" in layout else x
    return split.transpose([axes.index(each) for each in "BNSCD" if each in axes]).reshape(dims)
