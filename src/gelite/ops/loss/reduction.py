"""The attribute `reduction`, which gives each loss as it is, or their mean, or their sum."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.dtypes import Array

REDUCTION = Attr("reduction", Kind.STRING, "mean", one_of("none", "mean", "sum"))


def reduced_loss(losses: Array, reduction: str) -> Any:
    if reduction == "none":
        return losses
    return losses.sum() / (losses.size if reduction == "mean" else 1)
