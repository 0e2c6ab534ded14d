"""Moves transposes, a scale, a bias, a residual and an activation into a matrix product."""

from gelite.core.dtypes import DEVICE_FLOATS
from gelite.graph.compile.program import Program
from gelite.graph.passes.epilogue import Epilogue
from gelite.graph.passes.matmul_operands import factors, through_transpose
from gelite.ops.matmul.products import permuted, product_shape


def fuse_products(program: Program) -> None:
    for step in program.steps("BatchMatMulV2"):
        if step.output.spec.dtype not in DEVICE_FLOATS or step.output.spec.size == 0:
            continue
        x1, x2 = factors(step)
        shape = product_shape(x1.shape, x2.shape)
        sums, perm_y = through_transpose(step.output, shape)
        epilogue = Epilogue(program, sums, step.input("bias"))
        if epilogue.end is step.output and [x1.value, x2.value] == step.inputs[:2]:
            continue
        inputs = [x1.value, x2.value, *epilogue.inputs(permuted(shape, perm_y), step)]
        perms = {"perm_x1": x1.perm, "perm_x2": x2.perm, "perm_y": perm_y}
        attrs = {**perms, "activation": epilogue.activation}
        epilogue.replace_by(program.add("fused.MatMul", inputs, attrs, like=step))
