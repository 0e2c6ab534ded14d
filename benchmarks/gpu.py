"""Check the gpu backend, and time it beside eager PyTorch and `torch.compile`.

    python -m benchmarks.gpu [REGEX] [--elements N] [--dtypes float32,float16,bfloat16]

Each result is checked against the cpu backend, and against PyTorch's, before it is timed. With
TRITON_INTERPRET=1 the same checks run on small tensors, and nothing is timed.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch
import triton

import gelite
from benchmarks.gpu_cases import Case, cases
from gelite.backends.gpu.runtime.launching import DEVICE, INTERPRETED

# In ulp of the largest value. Either backend may be 4 from the truth; PyTorch rounds more often.
BACKEND_ULPS, PEER_ULPS = 8, 64
LARGEST_RATIO = 10  # the most that one case counts for in a mean


class Timing(NamedTuple):
    """Seconds for a call, and the bytes that it has to read and write."""

    ours: float
    eager: float
    compiled: float
    moved: int


def tensors_in(result: Any) -> tuple[torch.Tensor, ...]:
    return tuple(result) if isinstance(result, tuple) else (result,)


def agree(actual: torch.Tensor, expected: torch.Tensor, ulps: int, scale: float = 0.0) -> bool:
    expected = expected.to(actual.device).reshape(actual.shape)
    if not actual.is_floating_point():
        return torch.equal(actual, expected)
    error = (actual.float() - expected.float()).nan_to_num(torch.inf).abs().max().item()
    return error <= ulps * torch.finfo(actual.dtype).eps * max(expected.abs().max().item(), scale)


def check(case: Case) -> tuple[list[str], int]:
    """Who disagrees with the gpu backend, and how many bytes the case moves."""
    with gelite.use_backend("gpu"):
        ours = tensors_in(case.ours(*(x.clone() for x in case.inputs)))
    on_cpu = tensors_in(case.ours(*(x.to("cpu", copy=True) for x in case.inputs)))
    theirs = tensors_in(case.theirs(*(x.clone() for x in case.inputs)))[0]
    others = []
    # Statistics are far smaller than the values of size 1 from which they are summed.
    pairs = enumerate(zip(ours, on_cpu, strict=True))
    if not all(agree(x, y, BACKEND_ULPS, min(i, 1)) for i, (x, y) in pairs):
        others.append("the cpu backend")
    if not case.random and not agree(ours[0], theirs, PEER_ULPS):
        others.append("PyTorch")
    return others, sum(x.nbytes for x in (*case.inputs, *ours))


def seconds(function: Any, *inputs: torch.Tensor) -> float:
    """The lower quartile, with the L2 cache flushed before each call."""
    return triton.testing.do_bench(lambda: function(*inputs), quantiles=[0.25, 0.5])[0] / 1e3


def measure(case: Case, moved: int) -> Timing:
    with gelite.use_backend("gpu"):
        ours = seconds(case.ours, *case.inputs)
    torch.compiler.reset()
    compiled = torch.compile(case.formula or case.theirs, dynamic=False)
    return Timing(ours, seconds(case.theirs, *case.inputs), seconds(compiled, *case.inputs), moved)


def copy_rate(elements: int) -> float:
    source, target = torch.zeros(2, elements, device=DEVICE)
    return 2 * source.nbytes / seconds(target.copy_, source)


def table(timings: dict[str, Timing], copied_per_second: float) -> Iterator[str]:
    yield "| Case | gelite, µs | Against eager | Against compiled | GB/s | Of a copy |"
    yield "|---|--:|--:|--:|--:|--:|"
    ratios = []
    for name, (ours, eager, compiled, moved) in timings.items():
        ratios.append((eager / ours, compiled / ours, moved / ours / copied_per_second))
        row = "| {} | {:.0f} | {:.2f}x | {:.2f}x | {:.0f} | {:.0%} |"
        yield row.format(name, ours * 1e6, *ratios[-1][:2], moved / ours / 1e9, ratios[-1][2])
    columns = zip(*ratios, strict=True)
    means = (geometric_mean(min(ratio, LARGEST_RATIO) for ratio in column) for column in columns)
    yield "| Geometric mean | | {:.2f}x | {:.2f}x | | {:.0%} |".format(*means)
    yield f"\nA device copy moves {copied_per_second / 1e9:.0f} GB/s."


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gpu",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("regex", nargs="?", default="", help="run the cases whose names match")
    parser.add_argument("--elements", type=int, default=2**11 if INTERPRETED else 2**26)
    parser.add_argument("--dtypes", default="float32,float16,bfloat16")
    options = parser.parse_args(argv)
    if not INTERPRETED and not torch.cuda.is_available():
        parser.error("there is no CUDA device; with TRITON_INTERPRET=1 the checks alone can run")
    machine = "Triton's interpreter" if INTERPRETED else torch.cuda.get_device_name()
    print(f"{machine}, PyTorch {torch.__version__}, Triton {triton.__version__}\n")
    timings, verdicts = {}, []
    for dtype in options.dtypes.split(","):
        for case in cases(options.elements, getattr(torch, dtype), DEVICE):
            if not re.search(options.regex, name := f"{case.name} {dtype}"):
                continue
            others, moved = check(case)
            verdicts.append(not others)
            print(f"{name}: {'DIFFERS from ' + ' and '.join(others) if others else 'agrees'}")
            if not others and not INTERPRETED:
                timings[name] = measure(case, moved)
    if not verdicts:
        parser.error(f"no case matches {options.regex!r}")
    if timings:
        print("", *table(timings, copy_rate(options.elements)), sep="\n")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
