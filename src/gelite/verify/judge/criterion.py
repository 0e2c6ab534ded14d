"""What a rule is, and the words in which rules object."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from gelite.core.dtypes import DType
from gelite.verify.judge.metrics import ElementTest, Measurement, Tensor


class Caution(str):
    """An objection that does not fail the tensor."""


@dataclass(frozen=True)
class Criterion:
    """A rule for one dtype: `tests` pick out elements, and `objections` judges the measurement.

    `scan` reads the actual and the expected tensor for what no measurement shows. Integers must
    be equal unless the criterion is `for_integers`.
    """

    objections: Callable[[Measurement], Iterator[str]]
    tests: Mapping[str, ElementTest] = field(default_factory=dict)
    scan: Callable[[Tensor, Tensor], Iterator[str]] | None = None
    for_integers: bool = False


Rule: TypeAlias = Callable[[DType], Criterion]


def exact(dtype: DType) -> Criterion:
    def objections(found: Measurement) -> Iterator[str]:
        if found.different > found.unmatched:
            yield f"{found.different} of {found.elements} elements differ"

    return Criterion(objections)


def lenient(dtype: DType) -> Criterion:
    """For measuring without judging."""
    return Criterion(lambda found: iter(()))


def at_most(allowed: float, test: ElementTest, fault: str) -> Criterion:
    return Criterion(lambda found: too_many(found, "outside", allowed, fault), {"outside": test})


def too_many(found: Measurement, test: str, allowed: float, fault: str) -> Iterator[str]:
    if (share := found.shares[test]) > allowed:
        may = percent(allowed) if allowed else "none"
        yield f"{percent(share)} of the elements {fault}; {may} may"


def not_below(found: Measurement, metric: str, limit: float) -> Iterator[str]:
    if not found.metrics[metric] < limit:
        yield f"{metric} is {found.metrics[metric]:.3g} and must be below {limit:.3g}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
