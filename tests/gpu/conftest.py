"""Without a CUDA device, the kernels run in Triton's interpreter.

Triton reads the setting when it is imported, so it is made here, before any test runs.
"""

import importlib.util
import os

import pytest

if importlib.util.find_spec("torch"):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"

pytest.register_assert_rewrite("tests.gpu.support")


def forget_plans():
    """A plan keeps the tiles that it was recorded with."""
    from gelite.eager import dispatch, torch_bridge
    from tests.gpu.support import LABELS, SAMPLERS

    torch_bridge._repeats.clear()
    for label in LABELS:
        dispatch.dispatcher_of(SAMPLERS[label].operator)._plans.clear()


@pytest.fixture
def small_tiles(monkeypatch):
    """Shrink the tiles, so that small tensors take the paths of large ones."""
    sizes = {"HELD": 128, "STEP": 128, "USUAL": 64, "STREAM": 64, "FLAT": 64}
    for name, size in sizes.items():
        monkeypatch.setattr(f"gelite.backends.gpu.runtime.tiling.{name}_VALUES", size)
    monkeypatch.setattr("gelite.backends.gpu.runtime.tiling.NEIGHBOURS", 4)
    monkeypatch.setattr("gelite.backends.gpu.runtime.tiling.PROGRAMS", 4)
    forget_plans()
    yield
    forget_plans()
