"""Golden data, comparison and precision audits: the commands, as functions."""

import importlib
from typing import TYPE_CHECKING

_MODULES = {
    "verify.goldens.golden": ("GoldenRun", "golden"),
    "verify.judge.comparison": ("Comparison", "Verdict"),
    "verify.results.comparing": ("compare",),
    "verify.dumps.dump_comparison": ("compare_dump",),
    "verify.dumps.report": ("DumpComparison",),
    "verify.dumps.conversion": ("Conversion", "convert_dump"),
    "verify.auditing.audit": ("audit",),
    "verify.auditing.report": ("Audit",),
    "verify.inference.infer": ("infer",),
    "verify.inference.summary": ("Inference",),
    "verify.results.device_outputs": ("compare_outputs",),
    "verify.adapting.adapt": ("Adaptation", "adapt"),
    "verify.extraction": ("extract",),
    "atc.aipp": ("apply_aipp",),
}

if TYPE_CHECKING:
    from gelite.atc.aipp import apply_aipp
    from gelite.verify.adapting.adapt import Adaptation, adapt
    from gelite.verify.auditing.audit import audit
    from gelite.verify.auditing.report import Audit
    from gelite.verify.dumps.conversion import Conversion, convert_dump
    from gelite.verify.dumps.dump_comparison import compare_dump
    from gelite.verify.dumps.report import DumpComparison
    from gelite.verify.extraction import extract
    from gelite.verify.goldens.golden import GoldenRun, golden
    from gelite.verify.inference.infer import infer
    from gelite.verify.inference.summary import Inference
    from gelite.verify.judge.comparison import Comparison, Verdict
    from gelite.verify.results.comparing import compare
    from gelite.verify.results.device_outputs import compare_outputs
else:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"gelite.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Adaptation",
    "Audit",
    "Comparison",
    "Conversion",
    "DumpComparison",
    "GoldenRun",
    "Inference",
    "Verdict",
    "adapt",
    "apply_aipp",
    "audit",
    "compare",
    "compare_dump",
    "compare_outputs",
    "convert_dump",
    "extract",
    "golden",
    "infer",
]
