"""The Aipp kernels of a dump, whose outputs are what the model gets as its inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gelite.atc.aipp import Stage
from gelite.core.dtypes import Array, float16, round_to
from gelite.core.errors import Error
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.tensors.dump_kernels import DumpedKernel
from gelite.formats.tensors.dumps import file_spelling
from gelite.verify.dumps.findings import Finding, Status
from gelite.verify.dumps.own_error import judge_own


@dataclass(frozen=True)
class Image:
    """There is a `finding` if it is known what the kernel should have made."""

    kernel: DumpedKernel
    input: str
    value: Array
    finding: Finding | None


def preprocessed(
    kernels: Sequence[DumpedKernel],
    inputs: Mapping[str, TensorSpec],
    stages: Mapping[str, Stage],
    feeds: Mapping[str, Array],
) -> list[Image]:
    """A kernel feeds the image input that its name begins with, or else the next in order."""
    free = [*stages] or [name for name, spec in inputs.items() if len(spec.shape) == 4]
    images = []
    for kernel in kernels[: len(free)]:
        named = [x for x in free if file_spelling(kernel.name).startswith(file_spelling(x))]
        free.remove(name := max(named, key=len, default=free[0]))
        expected, spec = feeds.get(name), inputs[name]
        if expected is None and name in stages and kernel.inputs:
            with suppress(Error):
                expected = stages[name].apply(kernel.inputs[0].load())
        if (
            value := _output(kernel, spec if expected is None else TensorSpec.of(expected))
        ) is None:
            images += [] if expected is None else [Image(kernel, name, expected, None)]
            continue
        finding = None
        if expected is not None:
            own = judge_own(value, expected, float16)
            finding = Finding(Status.PASS if own.passed else Status.FAULT, own, own.faults)
        images.append(Image(kernel, name, round_to(value, spec.dtype), finding))
    return images


def _output(kernel: DumpedKernel, spec: TensorSpec) -> Array | None:
    for output in filter(None, kernel.outputs[:1]):
        with suppress(Error):
            value = output.load(spec.shape if spec.known else None)
            return value if shapes_agree(value.shape, spec.shape) else None
    return None
