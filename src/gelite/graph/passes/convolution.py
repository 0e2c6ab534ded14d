"""Moves a batch normalisation, a residual and an activation into an NHWC convolution."""

from gelite.core.dtypes import DEVICE_FLOATS
from gelite.graph.compile.program import Program
from gelite.graph.passes.epilogue import Tail


def fuse_convolutions(program: Program) -> None:
    for step in program.steps("Conv2D"):
        spec = step.output.spec
        if step.attrs["data_format"] != "NHWC" or spec.dtype not in DEVICE_FLOATS or spec.size == 0:
            continue
        tail = Tail(program, step.output, step.input("bias"))
        if tail.end is not step.output:
            inputs = [step.input("x"), step.input("filter"), *tail.inputs(spec.shape, step)]
            attrs = {name: value for name, value in step.attrs.items() if name != "offset_x"}
            attrs["activation"] = tail.activation
            tail.replace_by(program.add("fused.Conv2D", inputs, attrs, like=step))
