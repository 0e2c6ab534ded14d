"""With `--strict-skips`, as in CI, a test that is skipped for any other reason than these fails."""

import re

import pytest

from tests.support import ROOT

# Sample files are not ours to distribute. But where their folder is present, all of them must be.
WITHOUT_SAMPLES = [] if (ROOT.parent / "shared").is_dir() else [r"needs \.\./shared/"]
EXPECTED = re.compile(
    "|".join(
        [
            *WITHOUT_SAMPLES,
            "needs a CUDA device",
            "on a device, run the benchmark itself",
            "cross-compiles from x86-64",
            "the processor lacks",
            "the float64 copies would take",
        ]
    )
)


def fail_if_unexpected(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not EXPECTED.search(reason):
            report.outcome, report.longrepr = "failed", f"unexpected skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_unexpected((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_unexpected((yield))
