"""Every operator's kernels on another architecture, in two steps that `tools/test_arm.sh` runs.

    python -m tests.cpu.emulated prepare|check FOLDER SHARD SHARDS [OPERATOR...]

An emulator compiles some twenty times slower. So `prepare` runs natively: it cross-compiles into
the kernel cache, and stores cases with the reference's answers. `check` runs them in the emulator.
"""

import logging
import pickle
import sys
import traceback
import zlib
from contextlib import suppress
from pathlib import Path

import gelite
from gelite.backends.cpu import has_kernel
from gelite.core.dtypes import DEVICE_FLOATS
from gelite.verify.samples import SAMPLERS, Draw
from tests.cpu.compile_only import Compiled, compiling_only
from tests.kernels import forcing_kernels, run_afresh
from tests.support import assert_close, copied, run_sample

KINDS = [{}, {}, {"special": True}, {"large": True}]


def dtypes_of(label):
    """One, as each costs a compilation, but for two operators whose kernels differ by dtype."""
    dtypes = SAMPLERS[label].dtypes
    if label in ("BatchMatMulV2", "ScanSQCodes"):
        return dtypes
    usual = [x for x in dtypes if x in (dtypes[0], *DEVICE_FLOATS)]
    return [usual[zlib.crc32(label.encode()) % len(usual)]]


def prepare(labels):
    with compiling_only(), forcing_kernels():
        for label in labels:
            sampler = SAMPLERS[label]
            for dtype in dtypes_of(label):
                for seed, kind in enumerate(KINDS[:3] if sampler.operator.formula else KINDS):
                    arguments = sampler.draw(Draw(seed, dtype, **kind))
                    with suppress(Compiled):
                        run_afresh(label, copied(arguments))
                    terms = sampler.terms(arguments) if sampler.terms else 0.0
                    expected = run_sample(label, arguments, "reference")
                    yield label, f"{dtype.name}, seed {seed}", arguments, expected, terms


def check(labels, cases):
    gelite.set_num_threads(2)
    failures, launched = [], set()
    for label, case, arguments, expected, terms in cases:
        try:
            with forcing_kernels() as launches:
                results = run_afresh(label, arguments)
            for actual, wanted in zip(results, expected, strict=True):
                assert_close(actual, wanted, terms=terms)
        except Exception:
            failures.append(f"{label} ({case}): {traceback.format_exc(limit=-1)}")
        launched |= {label} if launches else set()
    failures += [f"{label}: no case reached a kernel" for label in set(labels) - launched]
    print(f"{len(cases)} cases, {len(launched)} operators on kernels, {len(failures)} failures")
    return "\n".join(failures) or None


def main(step, folder, shard, shards, *names):
    path = Path(folder) / f"cases-{shard}.pickle"
    if step == "check":
        logging.basicConfig(level=logging.INFO)  # names what must be compiled after all
        return check(*pickle.loads(path.read_bytes()))
    own = (
        x for x, each in SAMPLERS.items() if not each.operator.base and has_kernel(each.operator)
    )
    labels = (names or sorted(own))[int(shard) :: int(shards)]
    path.write_bytes(pickle.dumps((labels, list(prepare(labels)))))
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
