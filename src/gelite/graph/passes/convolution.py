"""Moves a batch normalisation, a residual and an activation into an NHWC convolution, and
chooses its algorithm."""

from gelite.core.dtypes import DEVICE_FLOATS, float32
from gelite.graph.compile.program import Program
from gelite.graph.passes.chains import is_tame
from gelite.graph.passes.epilogue import Epilogue
from gelite.ops.image.convolution import convolution
from gelite.ops.image.fused import suits_winograd

# With fewer, the transforms or the larger filter cost what the products save.
_FEWEST_CHANNELS, _FEWEST_PIXELS = 48, 128


def fuse_convolutions(program: Program) -> None:
    for step in program.steps("Conv2D"):
        spec = step.output.spec
        if step.attrs["data_format"] != "NHWC" or spec.dtype not in DEVICE_FLOATS or spec.size == 0:
            continue
        epilogue = Epilogue(program, step.output, step.input("bias"))
        if epilogue.end is not step.output:
            inputs = [step.input("x"), step.input("filter"), *epilogue.inputs(spec.shape, step)]
            attrs = {name: value for name, value in step.attrs.items() if name != "offset_x"}
            attrs["activation"] = epilogue.activation
            epilogue.replace_by(program.add("fused.Conv2D", inputs, attrs, like=step))


def use_winograd(program: Program) -> None:
    """Only in float32, where it may about double the rounding error of a sum."""
    for step in program.steps("Conv2D", "fused.Conv2D"):
        x, weights, bias, *rest = step.by_port
        if (
            x.spec.dtype != float32
            or weights.constant is None
            or step.attrs["data_format"] != "NHWC"
        ):
            continue
        attrs = {name: value for name, value in step.attrs.items() if name != "offset_x"}
        window = {name: value for name, value in attrs.items() if name != "activation"}
        sizes = convolution(x.spec.shape, weights.spec.shape, **window)
        wide = suits_winograd(sizes) and min(sizes.inputs, sizes.outputs) >= _FEWEST_CHANNELS
        if (
            wide
            and step.output.spec.size >= _FEWEST_PIXELS * sizes.outputs
            and is_tame(weights.constant)
        ):
            finishing = [bias, *rest] if "activation" in attrs else [bias]
            faster = program.add("fused.Winograd", [x, weights, *finishing], attrs, like=step)
            program.replace(step.output, faster.output)
