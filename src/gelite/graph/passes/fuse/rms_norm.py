"""Joins an RmsNorm with the casts around it and with the weight after it.

Language models widen a 16-bit tensor, normalise it, round it, and only then multiply by gamma.
"""

from gelite.core.dtypes import HALVES, float32
from gelite.graph.compile.program import Value
from gelite.graph.passes.chains import other_input
from gelite.graph.passes.patterns import call, variables
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule


@rule(call("RmsNorm", *variables("x gamma")))
def rms_norm_with_neighbours(site: Site, x: Value, gamma: Value) -> Replacement:
    norm = site.step
    require(x.spec.dtype == float32, "it is not in float32")
    require(not norm.outputs[1].uses, "its second output is read")
    gamma, y = _with_weight(gamma, norm.output)
    x, y = _without_casts(x, y)
    weight, y = _with_weight(gamma, y)
    require(y is not norm.output, "there is nothing to move into it")
    label = "RmsNorm" if weight is gamma else "fused.RmsNorm"
    return Replacement(y, site.add(label, x, weight, **norm.attrs))


fuse_rms_norms = Pass(rms_norm_with_neighbours)


def _with_weight(gamma: Value, y: Value) -> tuple[Value, Value]:
    """If `gamma` is all ones, the factor that `y` meets next in its place, and their product."""
    product = y.only_consumer("Mul")
    if product and gamma.constant is not None and (gamma.constant == 1).all():
        weight = other_input(product, y)
        if weight.spec == y.spec.with_shape(gamma.spec.shape):
            return weight, product.output
    return gamma, y


def _without_casts(x: Value, y: Value) -> tuple[Value, Value]:
    """What goes in and what comes out, in 16 bits if it is so at both ends."""
    widening, narrowing = x.producer("Cast"), y.only_consumer("Cast")
    if widening and narrowing and not narrowing.attrs.get("truncate"):
        narrow = widening.input("x")
        if narrow.spec.dtype in HALVES and narrow.spec == narrowing.output.spec:
            return narrow, narrowing.output
    return x, y
