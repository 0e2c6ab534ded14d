"""The four attention operators. Each only says how its arguments make a `Problem`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.domains import whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    Array,
    DTypes,
    bfloat16,
    bool_,
    float16,
    float32,
    int4,
    int8,
    int32,
    int64,
    uint8,
    uint64,
)
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import dims_agree
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.attention import domains
from gelite.ops.attention.problem import Problem, attention_spec
from gelite.ops.attention.reference import attend, log_sum_exp, training_statistic

_Named: TypeAlias = Mapping[str, Any]

_NO_LIMIT = 2147483647
_BATCHED = ("BSH", "BSND", "BNSD")
_QUERY = Input("query", (*DEVICE_FLOATS, int8))
_ZERO = whole(0, 0)

_CHOICES = (
    "Probabilities stay in float32, whatever `inner_precise` says.",
    "A query that sees no key, or lies beyond its length, gives zeros; a device may differ.",
    "Hidden keys and values take no part, so they may hold NaN.",
    "Of a mask that is larger than needed, the top left corner is read.",
    "A length beyond its tensor, or a cumulative end that falls, is an error.",
)
_SPARSE_CHOICES = (
    "In `sparse_mode` 0 both the mask and the limits apply.",
    "In `sparse_mode` 2 to 4, a mask other than the template is an error.",
)
_CACHE_CHOICES = (
    "float32 is accepted too.",
    "Only the entries of `block_table` that are in use are checked.",
    "`antiquant_scale` and `antiquant_offset` hold the key's first, and then the value's.",
    "With `kv_padding_size`, the columns of the mask are positions in the cache.",
)


def _optional(names: str, dtypes: DTypes, domain: Any = None) -> list[Input]:
    return [Input(name, dtypes, optional=True, domain=domain) for name in names.split()]


def _like_query(names: str) -> list[Input]:
    return [Input(name, DEVICE_FLOATS, like="query", optional=True) for name in names.split()]


def _caches(*, dynamic: bool) -> list[Input]:
    return [
        Input(name, like="query", also=(int8, int4), dynamic=dynamic) for name in ("key", "value")
    ]


def _mask(*dtypes: Any) -> Input:
    return Input("atten_mask", (bool_, uint8, *dtypes), optional=True, domain=domains.mask)


def _lengths(query: str, key: str) -> list[Input]:
    return [
        *_optional(query, (int64,), domains.query_lengths),
        *_optional(key, (int64,), domains.key_lengths),
    ]


def _quantisers(prefix: str) -> list[Input]:
    return [
        *_optional(f"{prefix}_scale1", (uint64, float32)),
        *_optional("quant_scale1", (float32,)),
        *_optional(f"{prefix}_scale2", (uint64, float32)),
        *_optional("quant_scale2 quant_offset2", (float32, bfloat16)),
    ]


def _antiquant(prefix: str = "") -> list[Input]:
    return [
        *_optional(f"{prefix}antiquant_scale", DEVICE_FLOATS, domains.SCALES),
        *_optional(f"{prefix}antiquant_offset", DEVICE_FLOATS),
    ]


def _ints(**defaults: int) -> list[Attr]:
    return [Attr(name, Kind.INT, default) for name, default in defaults.items()]


def _only(**values: int) -> list[Attr]:
    """Attributes of which every other value selects something that gelite does not have."""
    return [Attr(name, Kind.INT, value, one_of(value)) for name, value in values.items()]


_HEADS = Attr("num_heads", Kind.INT, check=at_least(1))
_KEY_HEADS = Attr("num_key_value_heads", Kind.INT, 0, at_least(0))
_SCALE_VALUE = Attr("scale_value", Kind.FLOAT, 1.0)
_SPARSE_MODE = Attr("sparse_mode", Kind.INT, 0, one_of(0, 1, 2, 3, 4))
_BATCHED_LAYOUT = Attr("input_layout", Kind.STRING, "BSH", one_of(*_BATCHED))
_BLOCK_TABLE = Input("block_table", (int32,), optional=True, domain=domains.block_table)
_PADDING = Input("kv_padding_size", (int64,), optional=True, domain=domains.padding)
_RESULT = Output("attention_out", DEVICE_FLOATS, like="query")


class Signature:
    """The ports of one operator, and the way from its arguments to a `Problem`."""

    def __init__(
        self, inputs: Sequence[Input], refused: str, describe: Callable[[_Named, _Named], Problem]
    ) -> None:
        self.inputs = inputs
        self._names = [port.name for port in inputs]
        self._refused = refused.split()
        self._describe = describe

    def named(self, tensors: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self._names, tensors, strict=True))

    def problem(self, tensors: Sequence[Any], attrs: _Named) -> Problem:
        return self._describe(self.named(tensors), attrs)

    def checked(self, specs: Sequence[Any], attrs: _Named) -> tuple[Problem, TensorSpec]:
        """The problem, and the spec of its result."""
        given = self.named(specs)
        for name in self._refused:
            if given[name] is not None:
                raise UnsupportedError(f"{name} is not supported")
        problem = self._describe(given, attrs)
        return problem, attention_spec(problem)


def _single(name: str, tensors: Any) -> Any:
    if not isinstance(tensors, tuple):
        return tensors
    if len(tensors) != 1:
        raise UnsupportedError(f"{name} must be a list of one tensor, got {len(tensors)}")
    return tensors[0]


def _inference(x: _Named, a: _Named, **more: Any) -> Problem:
    return Problem(
        x["query"],
        _single("key", x["key"]),
        _single("value", x["value"]),
        input_layout=a["input_layout"],
        heads=a["num_heads"],
        key_heads=a["num_key_value_heads"],
        scale=a["scale"] if "scale" in a else a["scale_value"],
        mask=x["atten_mask"],
        block_table=x.get("block_table"),
        block_size=a.get("block_size", 0),
        padding=x.get("kv_padding_size"),
        antiquant={name: x[name] for name in x if x[name] is not None and "antiquant" in name},
        **more,
    )


def _prompt(x: _Named, a: _Named, **more: Any) -> Problem:
    return _inference(
        x,
        a,
        sparse_mode=a["sparse_mode"],
        limits=(a["pre_tokens"], a["next_tokens"]),
        query_lengths=x["actual_seq_lengths"],
        key_lengths=x["actual_seq_lengths_kv"],
        **more,
    )


_QUANTISERS = "pse_shift quant_scale1 quant_scale2 quant_offset2"

FUSED_INFER = Signature(
    [
        _QUERY,
        *_caches(dynamic=True),
        *_optional("pse_shift", DEVICE_FLOATS),
        _mask(int8, float16),
        *_lengths("actual_seq_lengths", "actual_seq_lengths_kv"),
        *_quantisers("dequant"),
        *_antiquant(),
        _BLOCK_TABLE,
        *_optional("query_padding_size", (int64,)),
        _PADDING,
        *_antiquant("key_"),
        *_antiquant("value_"),
        *_optional("key_shared_prefix value_shared_prefix", _QUERY.dtypes),
        *_optional("actual_shared_prefix_len", (int64,)),
        *_like_query("query_rope key_rope"),
        *_optional("key_rope_antiquant_scale dequant_scale_query learnable_sink", DEVICE_FLOATS),
        *_optional("q_start_idx kv_start_idx", (int64,)),
    ],
    f"{_QUANTISERS} dequant_scale1 dequant_scale2 dequant_scale_query query_padding_size "
    "key_shared_prefix value_shared_prefix actual_shared_prefix_len key_rope_antiquant_scale "
    "q_start_idx kv_start_idx",
    lambda x, a: _prompt(
        x,
        a,
        query_rope=x["query_rope"],
        key_rope=x["key_rope"],
        sinks=x["learnable_sink"],
        decodes=True,
    ),
)


def _fused_infer_infer(*specs: Any, **attrs: Any) -> tuple[TensorSpec, TensorSpec]:
    p, result = FUSED_INFER.checked(specs, attrs)
    shape = (*p.statistics_shape, 1) if attrs["softmax_lse_flag"] else (1,)
    return result, TensorSpec(shape, float32)


@operator(
    "FusedInferAttentionScore",
    inputs=FUSED_INFER.inputs,
    outputs=[_RESULT, Output("softmax_lse", (float32,))],
    attrs=[
        _HEADS,
        Attr("scale", Kind.FLOAT, 1.0),
        *_ints(pre_tokens=_NO_LIMIT, next_tokens=_NO_LIMIT),
        Attr(
            "input_layout",
            Kind.STRING,
            "BSH",
            one_of(
                *(*_BATCHED, "TND", "NTD", "TND_NTD", "NTD_TND", "BNSD_BSND"),
                *(f"{layout}_NBSD" for layout in _BATCHED),
            ),
        ),
        _KEY_HEADS,
        _SPARSE_MODE,
        *_ints(inner_precise=1, block_size=0),
        *_only(antiquant_mode=0),
        Attr("softmax_lse_flag", Kind.BOOL, False),
        *_only(key_antiquant_mode=0, value_antiquant_mode=0),
        *_only(query_quant_mode=0, pse_type=0, out_dtype=0),
    ],
    infer=_fused_infer_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        *_CHOICES,
        *_SPARSE_CHOICES,
        *_CACHE_CHOICES,
        "A single query ignores the template along with its `sparse_mode`.",
        "A sink counts in `softmax_lse`, which is otherwise -inf for a query that sees no key.",
        "Without `softmax_lse_flag`, `softmax_lse` is one zero.",
    ],
)
def _fused_infer_attention_score(*arrays: Any, **attrs: Any) -> tuple[Array, Array]:
    """`softmax(scale * query @ key.T) @ value` for each head, over the keys that are visible.

    `scale` defaults to 1, not `1 / sqrt(D)`. `key` and `value` are lists of one tensor, with
    `num_key_value_heads` heads (0 means `num_heads`). In `input_layout`, B is the batch, S the
    position, N the head, D the width, H is `N * D` and T all sequences end to end; `A_B` reads A
    and writes B. Lengths are cumulative ends in T layouts.

    A mask entry that is not 0 hides its key. With `d` the keys of a sequence less its queries,
    query i sees key j when:

    | `sparse_mode` | Visible |
    |---|---|
    | 0 | always, without a mask; else the mask is 0 and `-pre_tokens <= j - i <= next_tokens` |
    | 1 | the mask is 0 |
    | 2 | `j <= i` |
    | 3 | `j <= i + d` |
    | 4 | `-pre_tokens <= j - i - d <= next_tokens` |

    Modes 2 to 4 take the template `triu(ones(2048, 2048), 1)` as their mask. A single query in a
    batched layout, without rope inputs, ignores the mode, and its 2-D mask is `[B, Sk]`.

    With `block_table`, the caches are `[blocks, block_size, H]`, `[blocks, N, block_size, D]` or
    `[blocks, N, D / w, block_size, w]`, and the key lengths are plain ones. An integer cache holds
    `(cache + offset) * scale`. `query_rope @ key_rope.T` joins the scores, and `learnable_sink` is
    one more score for each head, unscaled, whose value is zero.

    Refused: `pse_shift`, int8 queries, quantised results, antiquant modes, shared prefixes,
    `query_padding_size` and start indices.

    >>> query, key = np.float32([[[1, 0]]]), np.float32([[[1, 0], [1, 5]]])
    >>> ops.FusedInferAttentionScore(query, [key], [key], num_heads=1).attention_out
    array([[[1. , 2.5]]], dtype=float32)
    """
    result, largest, sums = attend(FUSED_INFER.problem(arrays, attrs))
    return result, log_sum_exp(largest, sums) if attrs["softmax_lse_flag"] else np.zeros(1)


PROMPT = Signature(
    [
        _QUERY,
        *(Input(name, like="query") for name in ("key", "value")),
        *_optional("pse_shift", DEVICE_FLOATS),
        _mask(int8, float16),
        *_lengths("actual_seq_lengths", "actual_seq_lengths_kv"),
        *_quantisers("deq"),
    ],
    f"{_QUANTISERS} deq_scale1 deq_scale2",
    _prompt,
)


@operator(
    "PromptFlashAttention",
    inputs=PROMPT.inputs,
    outputs=[_RESULT],
    attrs=[
        _HEADS,
        _SCALE_VALUE,
        *_ints(pre_tokens=214748647, next_tokens=0),  # the prototype's own digits
        _BATCHED_LAYOUT,
        _KEY_HEADS,
        _SPARSE_MODE,
        *_ints(inner_precise=1),
    ],
    infer=lambda *specs, **attrs: PROMPT.checked(specs, attrs)[1],
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[*_CHOICES, *_SPARSE_CHOICES],
)
def _prompt_flash_attention(*arrays: Any, **attrs: Any) -> Array:
    """The prefill half of FusedInferAttentionScore, with `scale_value` for its `scale`.

    `next_tokens` defaults to 0, so any mask in `sparse_mode` 0 also makes it causal.
    """
    return attend(PROMPT.problem(arrays, attrs))[0]


INCREMENTAL = Signature(
    [
        _QUERY,
        *_caches(dynamic=True),
        *_optional("pse_shift", DEVICE_FLOATS),
        _mask(int8),
        *_optional("actual_seq_lengths", (int64,), domains.key_lengths),
        *_quantisers("dequant"),
        *_antiquant(),
        _BLOCK_TABLE,
        _PADDING,
    ],
    f"{_QUANTISERS} dequant_scale1 dequant_scale2",
    lambda x, a: _inference(
        x,
        a,
        key_lengths=x["actual_seq_lengths"],
        length_names=("", "actual_seq_lengths"),
        decodes=True,
    ),
)


def _incremental_infer(*specs: Any, **attrs: Any) -> TensorSpec:
    p = INCREMENTAL.problem(specs, attrs)
    if not dims_agree(p.q.positions, 1):
        raise ArgumentError(f"query must have one position in {p.layout}, got {p.query.shape}")
    return INCREMENTAL.checked(specs, attrs)[1]


@operator(
    "IncreFlashAttention",
    inputs=INCREMENTAL.inputs,
    outputs=[_RESULT],
    attrs=[
        _HEADS,
        _SCALE_VALUE,
        _BATCHED_LAYOUT,
        Attr("num_key_value_heads", Kind.INT, 1, at_least(0)),
        *_ints(block_size=0, inner_precise=1),
    ],
    infer=_incremental_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[*_CHOICES, *_CACHE_CHOICES],
)
def _incre_flash_attention(*arrays: Any, **attrs: Any) -> Array:
    """The decoding half of FusedInferAttentionScore, for one query in each sequence.

    `actual_seq_lengths` holds the lengths of the keys. `num_key_value_heads` defaults to 1.
    """
    return attend(INCREMENTAL.problem(arrays, attrs))[0]


TRAINING = Signature(
    [
        Input("query", DEVICE_FLOATS),
        *(Input(name, like="query") for name in ("key", "value")),
        *_like_query("real_shift"),
        Input("drop_mask", (uint8,), optional=True, ignored=True),
        *_optional("padding_mask", DEVICE_FLOATS),
        _mask(),
        *_optional("prefix", (int64,)),
        *_lengths("actual_seq_qlen", "actual_seq_kvlen"),
        *_optional("q_start_idx kv_start_idx", (int64,), _ZERO),
    ],
    "padding_mask prefix",
    lambda x, a: Problem(
        x["query"],
        x["key"],
        x["value"],
        input_layout=a["input_layout"],
        heads=a["head_num"],
        key_heads=None,
        scale=a["scale_value"],
        mask=x["atten_mask"],
        sparse_mode=a["sparse_mode"],
        limits=(a["pre_tockens"], a["next_tockens"]),
        query_lengths=x["actual_seq_qlen"],
        key_lengths=x["actual_seq_kvlen"],
        length_names=("actual_seq_qlen", "actual_seq_kvlen"),
        shift=x["real_shift"],
        training=True,
    ),
)


def _training_infer(*specs: Any, **attrs: Any) -> tuple[TensorSpec, ...]:
    p, result = TRAINING.checked(specs, attrs)
    statistic = TensorSpec((*p.statistics_shape, 8), float32)
    return statistic, statistic, result.with_shape((0,)), result


def _training_check(*arrays: Any, **attrs: Any) -> None:
    for name, starts in TRAINING.named(arrays).items():
        if name.endswith("start_idx") and starts is not None and starts.any():
            raise UnsupportedError(f"{name} must be 0, got {starts.tolist()}")


@operator(
    "FlashAttentionScore",
    inputs=TRAINING.inputs,
    outputs=[
        *(Output(name, (float32,)) for name in ("softmax_max", "softmax_sum")),
        Output("softmax_out", like="query", empty=True),
        _RESULT,
    ],
    attrs=[
        _SCALE_VALUE,
        Attr("keep_prob", Kind.FLOAT, 1.0, one_of(1.0)),
        *_ints(pre_tockens=_NO_LIMIT, next_tockens=_NO_LIMIT),
        Attr("head_num", Kind.INT, check=at_least(1)),
        Attr("input_layout", Kind.STRING, check=one_of(*_BATCHED, "SBH", "TND")),
        *_ints(inner_precise=0),
        _SPARSE_MODE,
        *_only(pse_type=1),
    ],
    infer=_training_infer,
    check=_training_check,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        *_CHOICES,
        *_SPARSE_CHOICES,
        "In TND, the rows of a sequence in the statistics hold its `[N, Lq, 8]` block.",
        "A query that sees no key has a `softmax_max` of -inf and a `softmax_sum` of 0.",
    ],
)
def _flash_attention_score(*arrays: Any, **attrs: Any) -> tuple[Array, ...]:
    """The training form of FusedInferAttentionScore. The result is its fourth output.

    `softmax_max` is the largest score of each query and `softmax_sum` the sum of
    `exp(score - softmax_max)`, each 8 times over. `softmax_out` is empty. `real_shift` is added
    before scaling. Without a mask every key is visible, whatever `sparse_mode` says. In TND, zeros
    at the end of the lengths mark unused sequences.

    Refused: dropout, `padding_mask`, `prefix`, and start indices other than 0.
    """
    p = TRAINING.problem(arrays, attrs)
    result, largest, sums = attend(p)
    return training_statistic(p, largest), training_statistic(p, sums), np.zeros(0), result
