"""The error of each output of a model: by its parts, or for a detector by its detections."""

import re
from collections.abc import Iterator, Mapping

from gelite.core.dtypes import Array, DType, is_float
from gelite.formats.tensors.stored import StoredTensor
from gelite.graph.graph import output_names
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name
from gelite.verify.judge.criterion import Criterion
from gelite.verify.judge.detections import as_detections
from gelite.verify.judge.metrics import Tensor
from gelite.verify.judge.parts import Deviation, deviation

_SUPPRESSES = re.compile(r".*(NonMaxSuppression|NMS).*")
_CHOOSES = re.compile(r"TopK.*|Sort|NonZero|Where")


class OutputJudge:
    """Knows which outputs of a model follow from a choice among rows."""

    def __init__(self, flow: Flow) -> None:
        self._chosen, self._suppresses = [], False
        for name, tensor in output_names(flow).items():
            behind = flow.ancestors([producer_name(tensor)])
            inner = (
                x
                for holder in behind
                for each in flow.subflows.get(holder, ())
                for x in each.with_nested()
            )
            types = {flow.nodes[x].type for x in behind} | {x.type for y in inner for x in y.order}
            suppresses = any(map(_SUPPRESSES.fullmatch, types))
            self._suppresses |= suppresses
            if suppresses or any(map(_CHOOSES.fullmatch, types)):
                self._chosen.append(name)

    def deviations(
        self, actual: Mapping[str, Array], expected: Mapping[str, Array], tolerance: float
    ) -> dict[str, Deviation]:
        found = {name: deviation(actual[name], x) for name, x in expected.items()}
        chosen = {x: expected[x] for x in self._chosen if x in expected}
        worst = max((found[name].error for name in chosen), default=0)
        # Bare indices may be a ranking, whose order is all that it says.
        has_scores = any(is_float(x.dtype) for x in chosen.values())
        if worst > tolerance and (self._suppresses or has_scores):
            together = as_detections(actual, chosen)
            if together is not None and together.error < worst:
                found |= dict.fromkeys(chosen, together)
        return found


def by_parts(dtype: DType, tolerance: float = 0.01) -> Criterion:
    """The rule for the output of a whole model that has run in 16 bits."""

    def scan(actual: Tensor, expected: Tensor) -> Iterator[str]:
        found = deviation(
            *(x.load() if isinstance(x, StoredTensor) else x for x in (actual, expected))
        )
        if found.error > tolerance:
            yield (
                f"it is off by {found.error:.3g} {found.remark}".rstrip()
                + f"; {tolerance:g} is allowed"
            )

    return Criterion(lambda found: iter(()), scan=scan, for_integers=True)
