"""Brings attention, as ONNX's exporters spell it, into the form that `fuse_attention` takes."""

from gelite.core.dtypes import float32
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.chains import other_input, scalar_of
from gelite.graph.passes.views import before_reshape, order_of, same_matrices, transposed
from gelite.ops.matmul.products import matrix_order, permuted


def tidy_attention(program: Program) -> None:
    for step in program.steps("BatchMatMulV2"):
        for position in (0, 1):
            _scale_before_transposing(program, step.by_port[position], step)
        if step.output.spec.dtype == float32:
            _join_masks(program, step.output)
            _clear_rows_afterwards(program, step)


def _scale_before_transposing(program: Program, factor: Value, like: Step) -> None:
    """The product can then read through the transpose, and the one before it can do the scaling."""
    scaling = factor.producer("Mul")
    numbers = [x for x in scaling.by_port if scalar_of(x, factor) is not None] if scaling else []
    given = other_input(scaling, numbers[0]) if scaling and numbers else factor
    x, order = given, tuple(range(given.spec.rank))
    if (unflattened := _unflattened(given)) is not None:
        x, order = unflattened, matrix_order(given.spec.rank, True)
    if transpose := x.producer("Transpose"):
        x, order = transpose.input("x"), permuted(order_of(transpose), order)
    if x is given or not (numbers or unflattened):
        return
    if numbers:
        x = program.add("Mul", [x, numbers[0]], like=scaling or like).output
    program.replace(factor, transposed(program, x, order, like))


def _unflattened(y: Value) -> Value | None:
    """The matrices that `y` has transposed, if that was done with the batch axes flattened."""
    swap = before_reshape(y).producer("Transpose") if y.producer("Reshape") else None
    if not swap or order_of(swap) != (0, 2, 1) or not same_matrices(swap.output.spec, y.spec):
        return None
    x = before_reshape(swap.input("x"))
    fits = x.spec.rank == y.spec.rank and x.spec.shape[:-2] == y.spec.shape[:-2]
    return x if fits and same_matrices(x.spec, swap.input("x").spec) else None


def _join_masks(program: Program, product: Value) -> None:
    """Two terms, such as a position bias and a mask, become one."""
    scaling = product.only_consumer("Mul", "Muls", "RealDiv", "Div")
    scores = scaling.output if scaling else product
    first = scores.only_consumer("Add")
    second = first.output.only_consumer("Add") if first else None
    if not (first and second and second.output.only_consumer("SoftmaxV2")):
        return
    terms = [other_input(first, scores), other_input(second, first.output)]
    if all(term.constant is not None for term in terms):  # constants are never merged
        return
    both = program.add("Add", terms, like=first).output
    program.replace(second.output, program.add("Add", [scores, both], like=second).output)


def _clear_rows_afterwards(program: Program, product: Step) -> None:
    """ONNX's Attention clears whole rows of the weights, which clears those of the result."""
    weights, others = product.by_port[0], product.by_port[1:]
    clearing = weights.producer("SelectV2")
    if not clearing or product.attrs["adj_x1"] or product.input("bias") or len(weights.uses) > 1:
        return
    condition, zero, rest = clearing.by_port
    by_row = condition.spec.shape[-1:] == (1,) and rest.spec == weights.spec
    if by_row and rest.producer("SoftmaxV2") and scalar_of(zero, weights) == 0:
        y = program.add(product.operator, [rest, *others], product.attrs, like=product).output
        cleared = program.add("SelectV2", [condition, zero, y], like=clearing)
        program.replace(product.output, cleared.output)
