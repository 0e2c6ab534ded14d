"""Golden data, comparison and precision audits: the commands, as functions."""

import importlib
from typing import TYPE_CHECKING

_MODULES = {
    "goldens.writing": ("GoldenRun", "golden"),
    "judge.comparison": ("Comparison", "Verdict"),
    "results.comparing": ("compare",),
    "hunting.dump_comparison": ("DumpComparison", "compare_dump"),
    "hunting.conversion": ("Conversion", "convert_dump"),
    "hunting.precision_audit": ("Audit", "audit"),
}

if TYPE_CHECKING:
    from gelite.verify.goldens.writing import GoldenRun, golden
    from gelite.verify.hunting.conversion import Conversion, convert_dump
    from gelite.verify.hunting.dump_comparison import DumpComparison, compare_dump
    from gelite.verify.hunting.precision_audit import Audit, audit
    from gelite.verify.judge.comparison import Comparison, Verdict
    from gelite.verify.results.comparing import compare
else:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Audit",
    "Comparison",
    "Conversion",
    "DumpComparison",
    "GoldenRun",
    "Verdict",
    "audit",
    "compare",
    "compare_dump",
    "convert_dump",
    "golden",
]
