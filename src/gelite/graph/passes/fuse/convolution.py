"""Moves a batch normalisation, a residual and an activation into an NHWC convolution, and
chooses its algorithm."""

from typing import Any

from gelite.core.dtypes import DEVICE_FLOATS, float32
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.chains import is_tame
from gelite.graph.passes.fuse.epilogue import Epilogue
from gelite.graph.passes.patterns import call, variables
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule
from gelite.ops.image.convolutions.convolution import convolution
from gelite.ops.image.convolutions.fused import suits_winograd

# With fewer, the transforms or the larger filter cost what the products save.
_FEWEST_CHANNELS, _FEWEST_PIXELS = {2: 48, 4: 16}, {2: 128, 4: 300}


@rule(call("Conv2D"))
def convolution_with_epilogue(site: Site) -> Replacement:
    step, spec = site.step, site.step.output.spec
    require(step.attrs["data_format"] == "NHWC", "the channels are not last")
    require(spec.dtype in DEVICE_FLOATS, "the kernel lacks the dtype")
    require(spec.size, "the tensor is empty")
    epilogue = Epilogue(site, step.output, step.input("bias"))
    require(epilogue.end is not step.output, "there is nothing to move into it")
    inputs = [step.input("x"), step.input("filter"), *epilogue.inputs(spec.shape)]
    fused = site.add("fused.Conv2D", *inputs, **_window(step), **epilogue.attrs)
    return epilogue.replaced_by(fused)


@rule(call("Conv2D fused.Conv2D", *variables("x weights")))
def winograd(site: Site, x: Value, weights: Value) -> Value:
    """Only in float32, as it errs more than a plain sum; docs/graphs.md says how much."""
    step, window = site.step, _window(site.step)
    require(x.spec.dtype == float32, "it is not in float32")
    require(weights.constant is not None, "the filter is not a constant")
    require(window["data_format"] == "NHWC", "the channels are not last")
    sizes = convolution(x.spec.shape, weights.spec.shape, **window)
    require(suits_winograd(sizes), "the window is not a plain 3x3 one")
    pixels = step.output.spec.size // max(sizes.outputs, 1)
    is_large = pixels >= _FEWEST_PIXELS[4] and all(places > 2 for places in sizes.places)
    side = 4 if is_large else 2
    require(
        min(sizes.inputs, sizes.outputs) >= _FEWEST_CHANNELS[side], "there are too few channels"
    )
    require(pixels >= _FEWEST_PIXELS[side], "there are too few pixels")
    require(is_tame(weights.constant), "a weight is huge or not finite")
    if "activation" not in step.attrs:
        return site.add("fused.Winograd", x, weights, step.input("bias"), side=side, **window)
    return site.add("fused.Winograd", *step.by_port, side=side, **step.attrs)


def _window(step: Step) -> dict[str, Any]:
    others = ("offset_x", "activation", "rounding")
    return {name: x for name, x in step.attrs.items() if name not in others}


fuse_convolutions = Pass(convolution_with_epilogue)
use_winograd = Pass(winograd)
