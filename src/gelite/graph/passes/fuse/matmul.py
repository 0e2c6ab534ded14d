"""Moves transposes, a scale, a bias, a residual and an activation into a matrix product."""

from gelite.core.dtypes import DEVICE_FLOATS
from gelite.graph.passes.fuse.epilogue import Epilogue
from gelite.graph.passes.fuse.matmul_operands import factors, through_transpose
from gelite.graph.passes.patterns import call
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule
from gelite.ops.matmul.products import permuted, product_shape


@rule(call("BatchMatMulV2"))
def product_with_epilogue(site: Site) -> Replacement:
    step = site.step
    require(step.output.spec.dtype in DEVICE_FLOATS, "the kernel lacks the dtype")
    require(step.output.spec.size, "the tensor is empty")
    x1, x2 = factors(step)
    shape = product_shape(x1.shape, x2.shape)
    sums, perm_y = through_transpose(step.output, shape)
    epilogue = Epilogue(site, sums, step.input("bias"))
    gains = epilogue.end is not step.output or [x1.value, x2.value] != step.inputs[:2]
    require(gains, "there is nothing to move into it")
    inputs = [x1.value, x2.value, *epilogue.inputs(permuted(shape, perm_y))]
    perms = {"perm_x1": x1.perm, "perm_x2": x2.perm, "perm_y": perm_y}
    fused = site.add("fused.MatMul", *inputs, **perms, **epilogue.attrs)
    return epilogue.replaced_by(fused)


fuse_products = Pass(product_with_epilogue)
