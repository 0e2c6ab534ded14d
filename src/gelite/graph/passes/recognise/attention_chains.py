"""Brings attention, as ONNX's exporters spell it, into the form that `fuse_attention` takes."""

from gelite.core.dtypes import float32
from gelite.graph.compile.program import Program, Value
from gelite.graph.passes.chains import other_input, scalar_of
from gelite.graph.passes.patterns import ANYTHING, call, variables
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule
from gelite.graph.passes.views import before_reshape, order_of, same_matrices, step_of, transposed
from gelite.ops.elementwise.rounding import DEVICE_ROUND
from gelite.ops.matmul.products import matrix_order, permuted

FIRST, SECOND, CONDITION, VALUES = variables("first second condition values")
_PRODUCT = call("BatchMatMulV2")


@rule(_PRODUCT)
def scale_before_transposing(site: Site) -> Value:
    """The product can then read through the transpose, and the one before it can do the scaling."""
    product = site.step
    given, rest = product.by_port[:2], product.by_port[2:]
    factors = tuple(_scaled_first(site, x) for x in given)
    require(factors != given, "no factor is scaled or reshaped after a transpose")
    return site.add(product.operator, *factors, *rest, **product.attrs)


def _scaled_first(site: Site, factor: Value) -> Value:
    rounding = factor.producer(DEVICE_ROUND)
    unrounded = rounding.input("x") if rounding else factor
    scaling = unrounded.producer("Mul")
    numbers = [x for x in scaling.by_port if scalar_of(x, factor) is not None] if scaling else []
    given = other_input(scaling, numbers[0]) if scaling and numbers else unrounded
    x, order = given, tuple(range(given.spec.rank))
    if (unflattened := _unflattened(given)) is not None:
        x, order = unflattened, matrix_order(given.spec.rank, True)
    if transpose := x.producer("Transpose"):
        x, order = transpose.input("x"), permuted(order_of(transpose), order)
    if x is given or not (numbers or unflattened):
        return factor
    if scaling and numbers:
        x = site._replace(step=scaling).add("Mul", x, numbers[0])
    if rounding:
        x = site._replace(step=rounding).add(DEVICE_ROUND, x, **rounding.attrs)
    return transposed(site, x, order)


def _unflattened(y: Value) -> Value | None:
    """The matrices that `y` has transposed, if that was done with the batch axes flattened."""
    swap = before_reshape(y).producer("Transpose") if y.producer("Reshape") else None
    if not swap or order_of(swap) != (0, 2, 1) or not same_matrices(swap.output.spec, y.spec):
        return None
    x = before_reshape(swap.input("x"))
    fits = x.spec.rank == y.spec.rank and x.spec.shape[:-2] == y.spec.shape[:-2]
    return x if fits and same_matrices(x.spec, swap.input("x").spec) else None


_SCALED = _PRODUCT.unshared() * ANYTHING | call("Muls RealDiv Div", _PRODUCT.unshared())
_SCORES = (_PRODUCT | _SCALED).unshared().named("scores")


@rule(call("SoftmaxV2", ((_SCORES + FIRST).unshared() + SECOND).unshared().named("total")))
def join_masks(site: Site, scores: Value, first: Value, second: Value, total: Value) -> Replacement:
    """Two terms, such as a position bias and a mask, become one."""
    require(scores.spec.dtype == float32, "it is not in float32")
    require(first.constant is None or second.constant is None, "constants are never merged")
    site = site._replace(step=step_of(total))
    return Replacement(total, site.add("Add", scores, site.add("Add", first, second)))


_CLEARED = call("SelectV2", CONDITION, ANYTHING.named("zero"), call("SoftmaxV2").named("weights"))


@rule(call("BatchMatMulV2", _CLEARED.unshared().named("cleared"), VALUES))
def clear_rows_afterwards(
    site: Site, condition: Value, zero: Value, weights: Value, cleared: Value, values: Value
) -> Value:
    """ONNX's Attention clears whole rows of the weights, which clears those of the result."""
    product = site.step
    require(product.output.spec.dtype == float32, "it is not in float32")
    require(not (product.attrs["adj_x1"] or product.input("bias")), "the product mixes its rows")
    by_row = condition.spec.shape[-1:] == (1,) and weights.spec == cleared.spec
    require(by_row, "the condition is not one for each row")
    require(scalar_of(zero, cleared) == 0, "the rows are not set to 0")
    y = site.add(product.operator, weights, values, **product.attrs)
    return site._replace(step=step_of(cleared)).add("SelectV2", condition, zero, y)


# A rule that applies ends the turn of its step, and a product may need two.
_MOVE_SCALES = Pass(scale_before_transposing)
_MOVE_MASKS = Pass(join_masks, clear_rows_afterwards)


def tidy_attention(program: Program) -> None:
    _MOVE_SCALES(program)
    _MOVE_MASKS(program)
