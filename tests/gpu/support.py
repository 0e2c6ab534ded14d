"""Running cases on the gpu backend. Importing this skips a test module without the extra."""

import numpy as np
import pytest

import gelite
from gelite.backends.gpu import has_kernel
from gelite.core.dtypes import DEVICE_FLOATS, INDICES
from gelite.eager.functions import function_of
from gelite.verify.samples import SAMPLERS, Draw
from tests.support import as_tuple, assert_matches_reference

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from gelite.backends.gpu.runtime.launching import DEVICE  # noqa: E402
from gelite.backends.torch_views import array_view, tensor_view  # noqa: E402

LABELS = sorted(label for label, sampler in SAMPLERS.items() if has_kernel(sampler.operator))


class Fixed(Draw):
    """Draws one given shape, cut or padded to a rank that the sampler allows."""

    def __init__(self, seed, dtype, shape):
        super().__init__(seed, dtype)
        self.dims = shape

    def shape(self, *ranks, may_be_empty=True):
        rank = min(ranks or [len(self.dims)], key=lambda rank: abs(rank - len(self.dims)))
        return (*[1] * rank, *self.dims)[-rank:]


def dtypes_of(label):
    wanted = INDICES if label == "RandomUniformInt" else DEVICE_FLOATS
    return [dtype for dtype in SAMPLERS[label].dtypes if dtype in wanted]


def on_device(value):
    return tensor_view(value.copy()).to(DEVICE) if isinstance(value, np.ndarray) else value


def on_host(tensor):
    assert tensor.device.type == DEVICE
    return array_view("result", tensor.cpu())


def run_on_gpu(label, arguments, **extra):
    tensors = {name: on_device(value) for name, value in arguments.items()}
    with gelite.use_backend("gpu"):
        results = function_of(SAMPLERS[label].operator)(**tensors, **extra)
    return [on_host(result) for result in as_tuple(results)]


def assert_gpu_matches_reference(label, arguments):
    assert_matches_reference(label, arguments, run_on_gpu(label, arguments))
