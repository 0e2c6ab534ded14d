"""atc's fusions that change what is rounded, or the type by which the mixed lists know a node.

Each is a function of the step that it starts from, which joins kernels or misses. Fusions that only
join kernels for speed, as of a convolution and its activation, are taken to round as before.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.atc.chips import Chip
from gelite.atc.kernels import Kernel, KernelGraph, Operands
from gelite.atc.quantisers import with_device_arithmetic
from gelite.atc.type_lists import is_convolution, is_cube
from gelite.core.call import flatten, map_inputs
from gelite.core.dtypes import Array, float64, is_float
from gelite.core.errors import Error
from gelite.core.rules import normalize_axes
from gelite.core.tracing import Traced, constant, current_tracer, op
from gelite.graph.compile.program import Step, Value
from gelite.graph.model.description import usual_filter_format
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.passes.chains import other_input
from gelite.graph.passes.fuse.epilogue import BATCH_NORMS, is_inference_norm
from gelite.graph.passes.patterns import Bound, Pattern
from gelite.graph.passes.recognise.activation_chains import spelled_activation
from gelite.graph.passes.recognise.norm_chains import SPELLED_LAYER_NORM, SPELLED_RMS_NORM
from gelite.graph.passes.rules import Miss, require
from gelite.ops.norm.batch_norm import channel_axes

_SMALLEST_DIVISOR = 1e-6
_LARGEST_EPSILON = 0.1
_GELU_TOLERANCE = 1e-3  # its constants may be in float16
_REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")


class _Fuser:
    """Joins the kernels of one graph."""

    def __init__(self, graph: KernelGraph, chip: Chip) -> None:
        self.graph, self.chip, self.steps = graph, chip, graph.declared.steps
        self.kernel_of = {part: kernel for kernel in graph.kernels for part in kernel.parts}
        self._position = {name: index for index, name in enumerate(self.kernel_of)}
        self._readers: dict[str, set[str | None]] = {x: {None} for x in graph.flow.outputs}
        for part in self.kernel_of:
            for tensor in graph.flow.reads(part):
                self._readers.setdefault(tensor, set()).add(part)
        for tensor in graph.flow.outputs:
            with suppress(Error):
                graph.declared.program.add_result(graph.declared.value(tensor))

    def apply(self, fusion: Callable[["_Fuser", Step], None], *labels: str) -> None:
        for part in self.kernel_of:
            step = self.steps.get(part)
            if step and step.matches(labels) and step.outputs and not self.kernel(step).folded:
                with suppress(Miss):
                    require(is_float(step.output.spec.dtype), "it is not of floats")
                    fusion(self, step)

    def kernel(self, step: Step) -> Kernel:
        return self.kernel_of[step.node.name]

    def reads(self, step: Step) -> tuple[Any, ...]:
        """The names of a step's inputs, by port."""
        return self.graph.flow.operations[step.node.name].inputs

    def is_constant(self, tensor: str) -> bool:
        producer = producer_name(tensor)
        kernel = self.kernel_of.get(producer)
        return kernel.folded if kernel else producer in self.graph.flow.constants

    def is_alone(self, step: Step) -> bool:
        """Whether no fusion has taken the step, and it is all that its node does."""
        kernel = self.kernel(step)
        return len(kernel.members) == 1 and kernel.ge_type == step.node.type

    def join(self, steps: Iterable[Step], named: Step, type: str | None, **changes: Any) -> None:
        """Make one kernel of those of `steps`. It has the name of that of `named`."""
        kernels = sorted({*map(self.kernel, steps)}, key=lambda x: self._position[x.parts[-1]])
        parts = tuple(part for kernel in kernels for part in kernel.parts)
        inner = (
            x for kernel in kernels[:-1] for p in kernel.parts for x in self.graph.outputs_of(p)
        )
        shared = any(self._readers.get(tensor, set()).difference(parts) for tensor in inner)
        require(not shared, "an inner result has another reader")
        main = self.kernel(named)
        joined = replace(
            main,
            ge_types=(type,) if type else main.ge_types,
            members=tuple({x.name: x for kernel in kernels for x in kernel.members}.values()),
            parts=parts,
            reads=self.graph.reads_of(parts),
            unrounded=frozenset(changes.pop("unrounded", ())).union(
                *(x.unrounded for x in kernels)
            ),
            **changes,
        )
        self.kernel_of.update(dict.fromkeys(parts, joined))

    def kernels(self) -> list[Kernel]:
        return sorted({*self.kernel_of.values()}, key=lambda x: self._position[x.parts[-1]])


def fuse(graph: KernelGraph, chip: Chip) -> None:
    """Replace the kernels of `graph` by those that are left after fusion."""
    fuser = _Fuser(graph, chip)
    fuser.apply(_layer_norm, "RealDiv", "Div")
    fuser.apply(_gelu, "Erf")
    fuser.apply(_whole_gelu, "GeluV2")
    fuser.apply(_square, "Pow")
    fuser.apply(_square_sum, "ReduceSum")
    fuser.apply(_constant_axes, *_REDUCTIONS)
    fuser.apply(_bias, "Add", "BiasAdd")
    fuser.apply(_convolution_norm, *BATCH_NORMS)
    fuser.apply(_inference_norm, *BATCH_NORMS)
    fuser.apply(_reciprocal, "RealDiv", "Div")
    graph.kernels = [with_device_arithmetic(x, graph, chip) for x in fuser.kernels()]


def spelled_norms(graph: KernelGraph) -> Iterator[list[str]]:
    """The operations of each norm that the file spells out, with its scale and offset."""
    fuser = _Fuser(graph, Chip())
    for step in (fuser.steps[x] for x in fuser.kernel_of if x in fuser.steps):
        if step.outputs and (bound := _match(SPELLED_LAYER_NORM | SPELLED_RMS_NORM, step)):
            end = _affine_end(fuser, step)
            yield [each.node.name for each in _between(fuser, [bound["x"]], end)]


def _match(pattern: Pattern, step: Step) -> Bound | None:
    return next(pattern.matches(step.output, {}), None)


def _between(fuser: _Fuser, starts: Sequence[Value], end: Step) -> list[Step]:
    """The steps that lead from `starts` to `end`, but for arithmetic on constants."""
    found: dict[Step, None] = {}
    pending = [end]
    while pending:
        step = pending.pop()
        if step not in found and not fuser.kernel(step).folded:
            found[step] = None
            pending += [x.source for x in step.inputs if x and x.source and x not in starts]
    return list(found)


def _constant_operand(fuser: _Fuser, step: Step, value: Value) -> bool:
    names = dict(zip(step.inputs, flatten(fuser.reads(step)), strict=True))
    other = other_input(step, value)
    return other is not value and fuser.is_constant(names[other])


def _affine_end(fuser: _Fuser, step: Step) -> Step:
    for label in ("Mul", "Add"):
        after = step.output.only_consumer(label)
        if after and _constant_operand(fuser, after, step.output):
            step = after
    return step


def _layer_norm(fuser: _Fuser, step: Step) -> None:
    bound = require(_match(SPELLED_LAYER_NORM, step), "it is no layer norm")
    x, variance, epsilon = bound["x"], bound["variance"], bound.get("epsilon")
    for mean in filter(None, (bound["mean"].source, variance.source)):
        axes, rank = mean.input("axes").spec, x.spec.rank
        require(axes.value is not None and axes.size and rank > 0, "the axes are not known")
        trailing = tuple(range(rank - axes.size, rank))
        require(normalize_axes(axes.ints(), rank) == trailing, "the axes are not the last")
        require(mean.attrs["keep_dims"], "the mean drops its axes")
    small = (
        epsilon and epsilon.constant is not None and (epsilon.constant <= _LARGEST_EPSILON).all()
    )
    require(small, "epsilon is no small constant")
    steps = _between(fuser, [x], step)
    # Epsilon and the exponent become attributes.
    attributes = [y for each in steps for y in flatten(fuser.reads(each)) if fuser.is_constant(y)]
    end = _affine_end(fuser, step)
    fuser.join(_between(fuser, [x], end), step, "LayerNorm", unrounded=attributes)


def _gelu(fuser: _Fuser, gate: Step) -> None:
    x, end = spelled_activation(gate, _GELU_TOLERANCE)
    steps = _between(fuser, [x], end)
    reads = (y for step in steps for y in zip(step.inputs, flatten(fuser.reads(step)), strict=True))
    _as_gelu(fuser, steps, gate, dict(reads)[x])


def _whole_gelu(fuser: _Fuser, step: Step) -> None:
    """No plugin takes such a node, and spelled out it is fused."""
    (member, *_), exact = fuser.kernel(step).members, step.attrs["approximate"] == "none"
    require(exact and not member.ge_types, "it is GE's own node")
    _as_gelu(fuser, [step], step, fuser.reads(step)[0])


def _as_gelu(fuser: _Fuser, steps: list[Step], named: Step, x: str) -> None:
    type = "GeluV2" if fuser.chip.family == "950" else "Gelu"  # which is the tanh form
    constants = {y for step in steps for y in flatten(fuser.reads(step))} - {x}

    def body(operands: Operands) -> Traced:
        return op(type, operands.rounded(operands.unrounded(x)))

    fuser.join(steps, named, type, unrounded=constants, body=body)


def _number(value: Value) -> float:
    require(value.constant is not None and value.spec.size == 1, "it is not one constant number")
    return float(np.asarray(value.constant).item())


def _square(fuser: _Fuser, step: Step) -> None:
    require(fuser.is_alone(step) and _number(step.by_port[1]) == 2, "it is no square")
    fuser.join([step], step, "Square", unrounded=[fuser.reads(step)[1]])


def _square_sum(fuser: _Fuser, step: Step) -> None:
    square = require(step.by_port[0].source, "it sums no result")
    is_square = fuser.kernel(square).ge_type == "Square"
    require(fuser.is_alone(step) and is_square, "it sums no square")
    require(fuser.is_constant(fuser.reads(step)[1]), "the axes are not constant")
    fuser.join([square, step], square, "SquareSumV1")


def _constant_axes(fuser: _Fuser, step: Step) -> None:
    require(fuser.is_alone(step), "it is a part of another kernel")
    require(fuser.is_constant(fuser.reads(step)[1]), "the axes are not constant")
    fuser.join([step], step, f"{step.node.type}D")


def _cube_before(fuser: _Fuser, value: Value) -> Step:
    """The product or convolution of the kernel that gives `value`."""
    kernel = fuser.kernel(require(value.source, "no node computes it"))
    require(is_cube(kernel.ge_type) and not (kernel.folded or kernel.body), "it is no cube kernel")
    cubes = [fuser.steps[x] for x in kernel.parts if is_cube(fuser.graph.flow.nodes[x].type)]
    return require(cubes, "it is no cube kernel")[-1]


def _bias(fuser: _Fuser, step: Step) -> None:
    first, second = step.by_port
    x, bias = (first, second) if _constant_operand(fuser, step, first) else (second, first)
    require(fuser.is_alone(step) and _constant_operand(fuser, step, x), "it adds no constant")
    cube = _cube_before(fuser, x)
    ports = [port.name for port in cube.operator.schema.inputs]
    plain = "bias" in ports and not cube.input("bias") and len(fuser.kernel(cube).members) == 1
    require(plain, "it has a bias already")
    rank, channels_first = x.spec.rank, cube.attrs.get("data_format", "").startswith("NC")
    axis = 1 if channels_first else rank - 1
    along = tuple(dim if at == axis else 1 for at, dim in enumerate(x.spec.shape))
    fits = step.matches(["BiasAdd"]) or (1,) * (rank - bias.spec.rank) + bias.spec.shape == along
    require(rank > 0 and fits, "the constant is not one number for each channel")
    fuser.join([cube, step], cube, None)


def _scale_and_shift(step: Step) -> tuple[Array, Array]:
    require(is_inference_norm(step), "it computes statistics")
    known = [x.constant.astype(float64) for x in step.inputs[1:] if x and x.constant is not None]
    require(len(known) == 4, "its parameters are not constant")
    scale, offset, mean, variance = known
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + step.attrs["epsilon"])
        return factor, offset - mean * factor


def _along(values: Array, axis: int, like: Traced, rank: int) -> Traced:
    return constant(values.reshape([-1 if at == axis else 1 for at in range(rank)]), like.dtype)


def _convolution_norm(fuser: _Fuser, norm: Step) -> None:
    """The filter and the bias take in the norm, and are rounded after that."""
    factor, term = _scale_and_shift(norm)
    convolution = _cube_before(fuser, norm.by_port[0])
    kernel, layout = fuser.kernel(convolution), convolution.attrs.get("data_format", "")
    require(is_convolution(kernel.ge_type) and convolution.matches(["Conv2D", "Conv3D"]), "no Conv")
    require(layout.index("C") == 1 or norm.attrs["data_format"] == layout, "the layouts differ")
    image, *parameters = kernel.reads
    require(all(map(fuser.is_constant, parameters)), "the filter is not constant")
    filter_format = convolution.attrs["filter_format"] or usual_filter_format(layout)
    steps = [fuser.steps[part] for part in kernel.parts]
    biases = [step for step in steps if step.matches(["Add", "BiasAdd"])]

    def body(operands: Operands) -> Traced:
        tensors = {name: operands.unrounded(name) for name in kernel.reads}
        tensors[image] = operands.rounded(tensors[image])
        for step in steps:
            inputs = list(map_inputs(tensors.__getitem__, fuser.reads(step)))
            if step is convolution:
                weights, rank = inputs[1], len(layout)
                scaled = weights * _along(factor, filter_format.index("N"), weights, rank)
                added = [x for each in biases for x in fuser.reads(each) if x in parameters]
                given = inputs[2] or (added and op.Reshape(tensors[added[0]], [-1]))
                shift = constant(term, weights.dtype)
                shift = given * constant(factor, weights.dtype) + shift if given else shift
                inputs[1:3] = operands.rounded(scaled), operands.rounded(shift)
            if step in biases:
                result = next(
                    x
                    for x, name in zip(inputs, fuser.reads(step), strict=True)
                    if name not in parameters
                )
            else:
                result = current_tracer().call(step.operator, inputs, step.attrs)[0]
            tensors[tensor_name(step.node.name)] = result
        return tensors[tensor_name(kernel.parts[-1])]

    constants = [
        x for x in fuser.graph.reads_of((*kernel.parts, *fuser.kernel(norm).parts)) if x != image
    ]
    fuser.join([convolution, norm], convolution, None, unrounded=constants, body=body)


def _inference_norm(fuser: _Fuser, norm: Step) -> None:
    """The host computes one scale and one shift for each channel."""
    factor, term = _scale_and_shift(norm)
    x, rank = fuser.reads(norm)[0], norm.output.spec.rank
    require(len(fuser.kernel(norm).members) == 1 and rank > 1, "it is a part of another kernel")
    (axis,) = channel_axes(rank, norm.attrs["data_format"])[:1]

    def body(operands: Operands) -> Traced:
        given = operands.rounded(operands.unrounded(x))
        scale, shift = (
            operands.rounded(_along(each, axis, given, rank)) for each in (factor, term)
        )
        return given * scale + shift

    constants = set(fuser.kernel(norm).reads) - {x}
    fuser.join([norm], norm, "BNInferenceD", unrounded=constants, body=body)


def _reciprocal(fuser: _Fuser, step: Step) -> None:
    (x, divisor), number = fuser.reads(step), _number(step.by_port[1])
    same = step.by_port[0].spec == step.output.spec
    require(fuser.is_alone(step) and same and number > _SMALLEST_DIVISOR, "it is no plain scaling")

    def body(operands: Operands) -> Traced:
        return operands.rounded(operands.unrounded(x)) * (1 / number)

    fuser.join([step], step, "Muls", unrounded=[divisor], body=body)
