"""Verdicts on tensors."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from gelite.core.dtypes import (
    DType,
    as_dtype,
    canonical,
    float_info,
    is_complex,
    is_float,
    name_of,
    string,
)
from gelite.core.tensor_spec import Shape
from gelite.formats.tensors.placement import squeezed
from gelite.formats.tensors.stored import StoredTensor, pieces
from gelite.verify.judge.criterion import Caution, Rule, exact
from gelite.verify.judge.metrics import Measurement, Tensor, measure
from gelite.verify.judge.rules import DEFAULT_RULE, parse_rule
from gelite.verify.reports.report import Report
from gelite.verify.reports.sheet import Cell, Row, Sheet, counted

_BRIEF = ("CosineSimilarity", "MaxAbsoluteError", "MaxRelativeError", "MaxUlpError")


@dataclass(frozen=True)
class Verdict:
    """One tensor's result. `faults` say why it failed, and `notes` what else there is to know."""

    name: str
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dtype: str | None = None
    shape: Shape | None = None
    measurement: Measurement | None = None

    @staticmethod
    def missing(name: str, side: str) -> "Verdict":
        return Verdict(name, (f"it is missing from the {side} tensors",))

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def metrics(self) -> dict[str, float]:
        return self.measurement.metrics if self.measurement else {}

    @property
    def distance(self) -> float:
        """The relative Euclidean distance; inf if shapes, dtypes or NaN and inf do not match."""
        if self.measurement is None or self.measurement.unmatched:
            return math.inf if self.faults else 0.0
        return self.metrics["RelativeEuclideanDistance"]

    def cells(self) -> dict[str, Cell]:
        shape = None if self.shape is None else str(list(self.shape))
        return {"dtype": self.dtype, "shape": shape, **self.metrics}

    def measured(self) -> dict[str, Any]:
        """The measurement as JSON."""
        record = asdict(self.measurement) if self.measurement else {}
        record.pop("shares", None)
        return {"dtype": self.dtype, "shape": self.shape, **record}

    def to_json(self) -> dict[str, Any]:
        outcome = {"passed": self.passed, "faults": self.faults, "notes": self.notes}
        return {"name": self.name, **outcome, **self.measured()}


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """The verdicts on some tensors, by name. Comparing no element at all is a failure."""

    rule: str
    tensors: dict[str, Verdict]
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        verdicts = self.tensors.values()
        return all(each.passed for each in verdicts) and any(
            each.shape is not None and 0 not in each.shape for each in verdicts
        )

    def to_json(self) -> dict[str, Any]:
        tensors = [verdict.to_json() for verdict in self.tensors.values()]
        outcome = {"passed": self.passed, "rule": self.rule, "notes": self.notes}
        return {"version": 1, **outcome, "tensors": tensors}

    def sheet(self) -> Sheet:
        rows = [_row(verdict) for verdict in self.tensors.values()]
        failed = sum(row.flagged for row in rows)
        tensors = counted(len(rows), "tensor")
        if self.passed:
            verdict = f"PASS: {tensors} within the rule {self.rule}"
        elif failed:
            verdict = f"FAIL: {failed} of {tensors} failed the rule {self.rule}"
        else:
            verdict = "FAIL: there was nothing to compare"
        return Sheet(
            title="Comparison",
            passed=self.passed,
            summary=[verdict, *self.notes],
            subject="tensor",
            rows=rows,
            brief=("dtype", "shape", *_BRIEF),
            plotted=("RelativeEuclideanDistance",),
        )


def compare_tensors(
    actual: Mapping[str, Tensor], expected: Mapping[str, Tensor], rule: str = DEFAULT_RULE
) -> Comparison:
    """Judge tensors of the same name. A name that only one side has is a failure."""
    parsed = parse_rule(rule)
    names = dict.fromkeys([*expected, *actual])
    verdicts = {name: judge(name, actual.get(name), expected.get(name), parsed) for name in names}
    return Comparison(rule, verdicts)


def judge(
    name: str,
    actual: Tensor | None,
    expected: Tensor | None,
    rule: Rule,
    precision: DType | None = None,
) -> Verdict:
    """Floats are held to `rule` at `precision`, by default that of the coarser tensor. Other
    types must be equal, unless the rule is for them."""
    if actual is None or expected is None:
        return Verdict.missing(name, "actual" if actual is None else "expected")
    got, wanted = canonical(actual.dtype), canonical(expected.dtype)
    faults, notes = [], []
    if _family(got) != _family(wanted):
        faults.append(f"the dtype is {name_of(got)}, expected {name_of(wanted)}")
    elif got != wanted:
        notes.append(f"{name_of(got)} is compared with {name_of(wanted)}")
    if squeezed(actual.shape) != squeezed(expected.shape):
        faults.append(f"the shape is {list(actual.shape)}, expected {list(expected.shape)}")
    found = None
    if not faults and got == string:
        pairs = zip(pieces(actual, 1024), pieces(expected, 1024), strict=True)
        if any(_texts(a) != _texts(g) for a, g in pairs):
            faults.append("the strings differ")
    elif not faults:
        meant = [x.precision for x in (actual, expected) if isinstance(x, StoredTensor)]
        floats = [x for x in (got, wanted, precision, *meant) if x is not None]
        dtype = coarsest(*floats) if _family(got) != "exact" else got
        if not ((criterion := rule(dtype)).for_integers or is_float(dtype)):
            criterion = exact(dtype)
        found = measure(actual, expected, dtype, criterion.tests)
        if found.unmatched:
            faults.append(f"only one side has NaN or inf at {counted(found.unmatched, 'element')}")
        if shared := found.elements - found.finite - found.unmatched:
            notes.append(f"both sides have the same NaN or inf at {counted(shared, 'element')}")
        objections = list(criterion.objections(found))
        if criterion.scan and found.different:
            objections += criterion.scan(actual, expected)
        for objection in objections:
            (notes if isinstance(objection, Caution) else faults).append(objection)
    return Verdict(name, tuple(faults), tuple(notes), name_of(got), actual.shape, found)


def coarsest(*floats: DType) -> DType:
    """The real type with the fewest digits."""
    return as_dtype(max(map(float_info, floats), key=lambda info: float(info.eps)).dtype)


def _family(dtype: DType) -> str:
    if is_float(dtype) or is_complex(dtype):
        return "float" if is_float(dtype) else "complex"
    return "text" if dtype == string else "exact"


def _texts(piece: Any) -> list[bytes]:
    return [item if isinstance(item, bytes) else item.encode() for item in piece.tolist()]


def _row(verdict: Verdict) -> Row:
    warned = any(isinstance(note, Caution) for note in verdict.notes)
    return Row(
        verdict.name,
        "FAIL" if verdict.faults else "warning" if warned else "pass",
        verdict.cells(),
        (*verdict.faults, *verdict.notes),
        verdict.measurement,
        flagged=not verdict.passed,
        notable=warned,
    )
