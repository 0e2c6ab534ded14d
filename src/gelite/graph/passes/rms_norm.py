"""Joins an RmsNorm with the casts around it and with the weight after it.

Language models widen a 16-bit tensor, normalise it, round it, and only then multiply by gamma.
"""

from gelite.core.dtypes import HALVES, float32
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.epilogue import other_input


def fuse_rms_norms(program: Program) -> None:
    for norm in program.steps("RmsNorm"):
        if norm.output.spec.dtype != float32 or norm.outputs[1].uses:
            continue
        x, y = _without_casts(norm)
        gamma, label = norm.input("gamma"), "RmsNorm"
        product = y.only_consumer("Mul")
        if product and gamma.constant is not None and (gamma.constant == 1).all():
            weight = other_input(product, y)
            if weight.spec == y.spec.with_shape(gamma.spec.shape):
                gamma, y = weight, product.output
                label = "fused.RmsNorm" if x.spec.dtype in HALVES else label
        if y is not norm.output:
            program.replace(y, program.add(label, [x, gamma], norm.attrs, like=norm).output)


def _without_casts(norm: Step) -> tuple[Value, Value]:
    """What goes in and what comes out, in 16 bits if it is so at both ends."""
    x, y = norm.input("x"), norm.output
    widening, narrowing = x.producer("Cast"), y.only_consumer("Cast")
    if widening and narrowing and not narrowing.attrs.get("truncate"):
        narrow = widening.input("x")
        if narrow.spec.dtype in HALVES and narrow.spec == narrowing.output.spec:
            return narrow, narrowing.output
    return x, y
