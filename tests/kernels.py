"""Reaching the CPU kernels with small tensors, and proving that they ran."""

import zlib
from contextlib import contextmanager
from unittest import mock

import pytest

from gelite.backends.cpu import has_kernel
from gelite.backends.cpu.runtime import direct
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import DEVICE_FLOATS
from gelite.eager.dispatch import Dispatcher
from gelite.verify.samples import SAMPLERS
from tests.support import with_updates


def _is_generated(label):
    operator = SAMPLERS[label].operator
    return operator.formula or operator.name.startswith("Foreach")


def usual_dtypes(label):
    """Each dtype costs a compilation, so a plain run takes the first and one of the next two.
    Elementwise operators share their loads and stores, so of those only a few take a second."""
    first, *others = SAMPLERS[label].dtypes[:3]
    lot = zlib.crc32(label.encode())
    if not others or (_is_generated(label) and lot // 2 % 8):
        return [first]
    return [first, others[lot % len(others)]]


def _marks(label, dtype):
    usual = usual_dtypes(label)
    if dtype not in usual:
        return [pytest.mark.more_dtypes]
    # One case an operator, and few of those whose kernel is generated, reach every kernel's source.
    lot = zlib.crc32(label.encode())
    chosen = dtype == usual[lot // 4 % len(usual)] and not (_is_generated(label) and lot // 2 % 8)
    return [pytest.mark.portability] * chosen


each_sampler_and_dtype = pytest.mark.parametrize(
    ("label", "dtype"),
    [
        pytest.param(label, dtype, id=f"{label}-{dtype.name}", marks=_marks(label, dtype))
        for label in sorted(SAMPLERS)
        for dtype in SAMPLERS[label].dtypes
    ],
)


@contextmanager
def forcing_kernels():
    """Plans made inside take no short cut for small tensors. Yields the launches that have run."""
    from gelite.backends.cpu.runtime.threads import Job

    launches, run = [], Job.run

    def recorded(job, arrays):
        launches.append(job)
        run(job, arrays)

    with (
        mock.patch.object(direct, "kernels_at_any_size", True),
        mock.patch.object(Job, "run", recorded),
    ):
        yield launches


@contextmanager
def expecting_kernel(label, dtype):
    """Fails unless a call inside reaches a kernel, if the operator has one. Kernels may leave
    dtypes to NumPy, but not the operator's first, nor the floats of a device."""
    sampler = SAMPLERS[label]
    with forcing_kernels() as launches:
        yield
    if has_kernel(sampler.operator) and dtype in (sampler.dtypes[0], *DEVICE_FLOATS):
        assert launches, f"no case of {label} on {dtype.name} reached its kernel"


def run_afresh(label, arguments, out=None):
    """Call an operator with a new plan, which the cache of `ops.<Name>` does not keep."""
    operator = SAMPLERS[label].operator
    inputs = tuple(arguments.get(python_name(port.name)) for port in operator.schema.inputs)
    attrs = tuple(
        arguments.get(python_name(name), attr.default)
        for name, attr in operator.schema.attrs.items()
    )
    return with_updates(operator, arguments, Dispatcher(operator).call(inputs, attrs, out))
