"""Golden data, comparison and precision audits: the commands, as functions."""

import importlib
from typing import TYPE_CHECKING

_MODULES = {
    "goldens.golden": ("GoldenRun", "golden"),
    "judge.comparison": ("Comparison", "Verdict"),
    "results.comparing": ("compare",),
    "hunting.dump_comparison": ("compare_dump",),
    "hunting.report": ("DumpComparison",),
    "hunting.conversion": ("Conversion", "convert_dump"),
    "auditing.audit": ("audit",),
    "auditing.report": ("Audit",),
    "aipp": ("apply_aipp",),
}

if TYPE_CHECKING:
    from gelite.verify.aipp import apply_aipp
    from gelite.verify.auditing.audit import audit
    from gelite.verify.auditing.report import Audit
    from gelite.verify.goldens.golden import GoldenRun, golden
    from gelite.verify.hunting.conversion import Conversion, convert_dump
    from gelite.verify.hunting.dump_comparison import compare_dump
    from gelite.verify.hunting.report import DumpComparison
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
    "apply_aipp",
    "audit",
    "compare",
    "compare_dump",
    "convert_dump",
    "golden",
]
