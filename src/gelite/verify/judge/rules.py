"""The rules by name."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gelite.core.dtypes import FLOAT4S, FLOAT8S, Array, DType, int4, int8
from gelite.core.errors import ArgumentError
from gelite.verify.judge import vendor_rules
from gelite.verify.judge.criterion import Criterion, Rule, at_most, exact
from gelite.verify.judge.metrics import Piece
from gelite.verify.judge.outputs import by_parts
from gelite.verify.judge.scaled import scaled

DEFAULT_RULE = "scaled"


def _quant(dtype: DType) -> Criterion:
    """For a quantiser, whose float outputs are scales."""
    if dtype in (int8, int4):
        by_one = at_most(0, lambda piece: piece.error > 1, "are off by over 1")
        return replace(by_one, for_integers=True)
    if dtype in (*FLOAT8S, *FLOAT4S):
        return at_most(0, partial(_levels_apart, dtype), "are off by over 1 level")
    return scaled(dtype)


def _levels_apart(dtype: DType, piece: Piece) -> Array:
    from gelite.ops.quant.levels import ladder

    got, wanted = (np.searchsorted(ladder(dtype), x) for x in (piece.actual, piece.expected))
    return np.asarray(np.abs(got - wanted) > 1)


RULES: dict[str, Callable[..., Criterion]] = {
    "scaled": scaled,
    "mixed": vendor_rules.mixed,
    "mixed-kit": vendor_rules.mixed_kit,
    "parts": by_parts,
    "quant": _quant,
    "stat-rel-err": vendor_rules.stat_rel_err,
    "close": vendor_rules.close,
    "cosine": vendor_rules.cosine,
    "double-hundredth": partial(vendor_rules.double, 1e-2),
    "double-thousandth": partial(vendor_rules.double, 1e-3),
    "double-ten-thousandth": partial(vendor_rules.double, 1e-4),
    "msopst": vendor_rules.msopst,
    "msprobe-precheck": vendor_rules.msprobe_precheck,
    "msprobe-tensor": vendor_rules.msprobe_tensor,
    "msprobe-model": vendor_rules.msprobe_model,
    "exact": exact,
}


def parse_rule(text: str, limits: Mapping[str, Sequence[float | None]] | None = None) -> Rule:
    """The rule called `name` or `name:number,number`. Without numbers, it takes its `limits`."""
    name, _, numbers = text.strip().lower().replace("_", "-").partition(":")
    if name not in RULES:
        raise ArgumentError(f"the rule must be one of {', '.join(RULES)}, got {text!r}")
    parameters = inspect.signature(RULES[name]).parameters.values()
    known = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD][1:]
    try:
        values = [*map(float, numbers.split(","))] if numbers else (limits or {}).get(name, ())
    except ValueError:
        values = [math.nan]
    given = {key: value for key, value in zip(known, values, strict=False) if value is not None}
    if len(values) > len(known) or not all(0 <= value < math.inf for value in given.values()):
        takes = f"up to {len(known)} numbers from 0 up ({', '.join(known)})" if known else "nothing"
        raise ArgumentError(f"the rule {name} takes {takes} after a colon, got {text!r}")
    return partial(RULES[name], **given)
