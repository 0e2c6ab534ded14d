"""The backends. Kernels are registered against operator names, and imported on first use."""

from gelite.backends.cpu import CpuBackend
from gelite.backends.gpu import GpuBackend
from gelite.backends.reference import ReferenceBackend
from gelite.core.backend import Backend

REFERENCE, CPU, GPU = ReferenceBackend(), CpuBackend(), GpuBackend()
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (CPU, REFERENCE, GPU)}
