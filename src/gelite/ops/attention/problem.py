"""What the four attention operators have in common, under one set of names, and its shape rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gelite.core.dtypes import int8, is_integer
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from gelite.core.rules import dims_agree, require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.attention.layouts import CACHE_LAYOUTS, Dims, dims_of, shape_in

TEMPLATE_SHAPE = (2048, 2048)
_CHUNK_WIDTHS = (16, 32)


@dataclass(frozen=True)
class Problem:
    """One call. Its tensors are specs, arrays or a kernel's operands, or None where absent.

    `key_heads` is None if it follows from the shapes. `antiquant` has the scales and offsets by
    the names of their ports. `decodes` says that a single query is served by rules of its own, and
    `training` that those of FlashAttentionScore apply.
    """

    query: Any
    key: Any
    value: Any
    input_layout: str
    heads: int
    key_heads: int | None
    scale: float
    mask: Any = None
    sparse_mode: int = 0
    limits: tuple[int, int] = (0, 0)
    query_lengths: Any = None
    key_lengths: Any = None
    length_names: tuple[str, str] = ("actual_seq_lengths", "actual_seq_lengths_kv")
    block_table: Any = None
    block_size: int = 0
    padding: Any = None
    query_rope: Any = None
    key_rope: Any = None
    sinks: Any = None
    shift: Any = None
    antiquant: Mapping[str, Any] = field(default_factory=dict)
    decodes: bool = False
    training: bool = False

    def with_data(self, **arrays: Any) -> "Problem":
        """With arrays in the place of operands. What follows from shapes is not found again."""
        given = object.__new__(Problem)
        vars(given).update(vars(self), **arrays)
        return given

    @cached_property
    def layout(self) -> str:
        return self.input_layout.partition("_")[0]

    @property
    def output_layout(self) -> str:
        return self.input_layout.rpartition("_")[2]

    @cached_property
    def packed(self) -> bool:
        """Whether the sequences lie end to end."""
        return "T" in self.layout

    @cached_property
    def paged(self) -> bool:
        return self.block_table is not None

    def cache_layout(self, cache: Any) -> str:
        return CACHE_LAYOUTS.get(len(cache.shape), "BNSD") if self.paged else self.layout

    @cached_property
    def q(self) -> Dims:
        return dims_of("query", self.query.shape, self.layout, self.heads)

    @cached_property
    def k(self) -> Dims:
        heads, shape = self.key_heads, self.key.shape
        if heads is None:
            known = "H" in self.layout and len(shape) == 3 and self.q.width > 0 and shape[-1] >= 0
            heads = max(shape[-1] // self.q.width, 1) if known else UNKNOWN
        return dims_of("key", shape, self.cache_layout(self.key), heads or self.heads)

    @cached_property
    def v(self) -> Dims:
        return self.cache_dims("value", self.value)

    @property
    def y(self) -> Dims:
        return self.q._replace(width=self.v.width)

    def cache_dims(self, name: str, cache: Any) -> Dims:
        return dims_of(name, cache.shape, self.cache_layout(cache), self.k.heads)

    @property
    def rope_dims(self) -> Dims:
        return dims_of("query_rope", self.query_rope.shape, self.layout, self.heads)

    @property
    def statistics_shape(self) -> Shape:
        """One number for each query of each head."""
        return shape_in("TN" if self.packed else "BNS", self.q)

    @cached_property
    def decoding(self) -> bool:
        return self.decodes and not self.packed and self.query_rope is None and self.q[2] == 1

    @cached_property
    def has_template(self) -> bool:
        """Whether the mask is the fixed triangle, which only stands for `sparse_mode`."""
        if self.mask is None or self.sparse_mode < 2:
            return False
        return not self.decoding or self.mask.shape[-2:] == TEMPLATE_SHAPE

    @cached_property
    def mask_shape(self) -> Shape | None:
        """A mask that is to be read, as (B, N, Sq, Sk)."""
        if self.mask is None or self.has_template:
            return None
        *lead, rows, columns = self.mask.shape
        if not lead:
            return (rows, 1, 1, columns) if self.decoding else (1, 1, rows, columns)
        return (*lead, *[1] * (2 - len(lead)), rows, columns)

    @cached_property
    def sequences(self) -> int:
        return self.query_lengths.size if self.packed else self.q.batch

    @cached_property
    def capacity(self) -> int:
        """The most keys that a sequence can have."""
        if not self.paged:
            return self.k.positions
        blocks = self.block_table.shape[-1]
        return UNKNOWN if blocks == UNKNOWN else blocks * self.block_size


def attention_spec(p: Problem) -> TensorSpec:
    """Check a problem of specs, and give that of its result."""
    if p.query.dtype == int8:
        raise UnsupportedError("an int8 query is not supported")
    _require_matching(p)
    _require_lengths(p)
    _require_paging(p)
    _require_mask(p)
    _require_antiquant(p)
    _require_extra_terms(p)
    return TensorSpec(shape_in(p.output_layout, p.y), p.query.dtype)


def _require_dims(name: str, got: Dims, wanted: Dims, other: str) -> None:
    nouns = ("batch size", "number of heads", "length", "head width")
    for noun, size, expected in zip(nouns, got, wanted, strict=True):
        if not dims_agree(size, expected):
            raise ArgumentError(f"{name} must have the {noun} of {other}, {expected}, got {size}")


def _require_matching(p: Problem) -> None:
    if p.value.dtype != p.key.dtype:
        raise ArgumentTypeError(
            f"value must have the dtype of key, {p.key.dtype.name}, got {p.value.dtype.name}"
        )
    batch = UNKNOWN if p.paged else p.q.batch
    _require_dims("key", p.k, Dims(batch, UNKNOWN, UNKNOWN, p.q.width), "query")
    _require_dims("value", p.v, p.k._replace(width=UNKNOWN), "key")
    if p.k.heads != UNKNOWN and (p.k.heads == 0 or p.heads % p.k.heads):
        raise ArgumentError(f"the {p.k.heads} key heads must divide the {p.heads} query heads")


def _require_lengths(p: Problem) -> None:
    for name, lengths in zip(p.length_names, (p.query_lengths, p.key_lengths), strict=True):
        if lengths is None:
            if p.packed:
                raise ArgumentError(f"{name} is required in the layout {p.layout}")
            continue
        require_rank(name, lengths, 0, 1)
        count = lengths.size
        if p.packed and not p.paged and not dims_agree(count, p.sequences):
            raise ArgumentError(f"{name} must have {p.sequences} entries, got {count}")
        if count not in (1, UNKNOWN) and count < p.sequences:
            raise ArgumentError(f"{name} must have 1 or {p.sequences} entries, got {count}")
    if p.padding is not None:
        require_one_element("kv_padding_size", p.padding)
        if p.paged or p.packed:
            raise UnsupportedError("kv_padding_size is not supported with paging or in T layouts")


def _require_paging(p: Problem) -> None:
    if not p.paged:
        return
    require_rank("block_table", p.block_table, 2)
    if p.key_lengths is None:
        raise ArgumentError(f"{p.length_names[1]} is required with block_table")
    if 0 <= p.block_table.shape[0] < p.sequences:
        raise ArgumentError(
            f"block_table must have a row for each of {p.sequences} sequences, "
            f"got shape {p.block_table.shape}"
        )
    if p.block_size < 1 or not dims_agree(p.block_size, p.k.positions):
        raise ArgumentError(
            f"block_size must be the {p.k.positions} slots of a block of key, got {p.block_size}"
        )
    for name, cache in {"key": p.key, "value": p.value, "key_rope": p.key_rope}.items():
        if cache and cache.rank == 5 and cache.shape[-1] not in (*_CHUNK_WIDTHS, UNKNOWN):
            raise ArgumentError(f"a 5-D {name} must end in 16 or 32, got shape {cache.shape}")


def _require_mask(p: Problem) -> None:
    may_decode = p.decoding or (p.decodes and not p.packed and p.q.positions == UNKNOWN)
    if p.mask is None:
        if p.sparse_mode >= 2 and not (may_decode or p.training):
            raise ArgumentError(f"sparse_mode {p.sparse_mode} requires atten_mask, the template")
        return
    require_rank("atten_mask", p.mask, 2, 3, 4)
    if may_decode and not p.decoding:
        return
    if p.mask_shape is None:
        shape = (*[1] * (p.mask.rank - 2), *TEMPLATE_SHAPE)
        require_shape("atten_mask", p.mask, shape, f"the template of sparse_mode {p.sparse_mode}")
        return
    # Where there are lengths, they say how much of the mask is needed.
    rows = p.q.positions if p.query_lengths is None else 0
    columns = p.capacity if p.key_lengths is None else 0
    require_covering(p, rows, columns)


def require_covering(p: Problem, rows: int, columns: int) -> None:
    """The mask must reach this many queries and keys in every sequence and head."""
    assert p.mask_shape is not None
    needed = (p.sequences, p.heads, rows, columns)
    for axis, (size, least) in enumerate(zip(p.mask_shape, needed, strict=True)):
        if 0 <= size < least and not (axis < 2 and size == 1):
            noun = ("sequences", "heads", "queries", "keys")[axis]
            raise ArgumentError(f"atten_mask must cover {least} {noun}, got shape {p.mask.shape}")


def antiquant_port(p: Problem, cache: str, kind: str) -> str | None:
    """The port that gives the `kind` (scale or offset) of the `cache` (key or value)."""
    ports = (f"{cache}_antiquant_{kind}", f"antiquant_{kind}")
    return next((port for port in ports if port in p.antiquant), None)


def _require_antiquant(p: Problem) -> None:
    if not is_integer(p.key.dtype):
        for port in p.antiquant:
            raise ArgumentError(f"{port} is for an int8 key, got {p.key.dtype.name}")
        return
    for cache, dims in {"key": p.k, "value": p.v}.items():
        if antiquant_port(p, cache, "scale") is None:
            raise ArgumentError(f"an int8 {cache} requires antiquant_scale")
        channels = shape_in("H", dims)[0]
        for port in filter(None, (antiquant_port(p, cache, x) for x in ("scale", "offset"))):
            spec, stack = p.antiquant[port], 1 if port.startswith(cache) else 2
            if stack == 2 and not (spec.rank and dims_agree(spec.shape[0], 2)):
                raise ArgumentError(f"{port} must have a first axis of 2, got shape {spec.shape}")
            if channels != UNKNOWN and spec.size not in (UNKNOWN, stack, stack * channels):
                raise ArgumentError(
                    f"{port} must have 1 or {channels} elements for {cache}, got shape {spec.shape}"
                )


def _require_extra_terms(p: Problem) -> None:
    if (p.query_rope is None) != (p.key_rope is None):
        raise ArgumentError("query_rope and key_rope must be given together")
    if p.query_rope is not None:
        _require_dims("query_rope", p.rope_dims, p.q._replace(width=UNKNOWN), "query")
        dims = p.cache_dims("key_rope", p.key_rope)
        _require_dims("key_rope", dims, p.k._replace(width=UNKNOWN), "key")
        _require_dims("key_rope", dims, dims._replace(width=p.rope_dims.width), "query_rope")
    if p.sinks is not None:
        require_shape("learnable_sink", p.sinks, (p.heads,), "the heads")
    if p.shift is not None:
        if p.packed:
            raise UnsupportedError(f"real_shift is not supported in the layout {p.layout}")
        require_rank("real_shift", p.shift, 4)
        batch, _, rows, _ = p.shift.shape
        shape = (
            1 if batch == 1 else p.q.batch,
            p.heads,
            1 if rows == 1 else p.q.positions,
            p.k.positions,
        )
        require_shape("real_shift", p.shift, shape, "the scores")
