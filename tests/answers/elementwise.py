import inspect
import math
import re
from functools import partial

import torch
import torch.nn.functional as F

from gelite.core.declaration.registry import lookup, operators
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import as_dtype
from tests.answers import NoAnswer, answer

aten = torch.ops.aten


def inexact(x):
    return x if x.is_floating_point() or x.is_complex() else x.double()


def in_order(label, function, convert=lambda x: x):
    """`function` gets the inputs by position, and those attributes that it names."""
    schema = lookup(label).schema
    named = inspect.signature(function).parameters if inspect.isfunction(function) else ()

    def adapted(**given):
        inputs = (given[python_name(port.name)] for port in schema.inputs)
        return function(*map(convert, inputs), **{x: given[x] for x in schema.attrs if x in named})

    answer(label)(adapted)


def whole(x, like):
    return x if like.is_floating_point() else x.trunc()


def divide(x1, x2, mode):
    return torch.div(x1, x2, rounding_mode=None if x1.is_floating_point() else mode)


def gradient(function, x, grad):
    return torch.autograd.grad(function(x.requires_grad_()), x, grad)[0]


def backward(function):
    """`function` of a gradient and of `x`, for inputs that broadcast."""
    return lambda grad, x: function(*torch.broadcast_tensors(grad, x))


for name in """Sqrt Rsqrt Expm1 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh
    Erf Erfc Erfinv Sigmoid Selu""".split():  # noqa: SIM905
    in_order(name, getattr(torch, name.lower()), inexact)
for name in """Add Sub Mul Pow Maximum Minimum Neg Abs Square Sign Floor Ceil Trunc Relu IsNan IsInf
    IsFinite Less Greater Lerp Real Imag Complex""".split():  # noqa: SIM905
    in_order(name, getattr(torch, name.lower()))
for name, function in {
    "AddV2": torch.add,
    "Div": partial(divide, mode="floor"),
    "RealDiv": partial(divide, mode="trunc"),
    "FloorDiv": torch.floor_divide,
    "TruncateDiv": partial(torch.div, rounding_mode="trunc"),
    "FloorMod": torch.remainder,
    "Mod": torch.fmod,
    "Reciprocal": lambda x: whole(torch.reciprocal(inexact(x)), x),
    "SquaredDifference": lambda a, b: torch.square(a - b),
    "Adds": lambda x, value: whole(inexact(x) + value, x),
    "Muls": lambda x, value: whole((x if x.itemsize <= 4 else inexact(x)) * float(value), x),
    "Axpy": lambda a, b, alpha: a + whole(inexact(b) * alpha, a),
    "AxpyV2": torch.addcmul,
    "Sxpy": partial(torch.addcmul, value=-1),
    "Addcmul": lambda x, a, b, value: torch.addcmul(x, a * value, b),
    "Addcdiv": lambda x, a, b, value: x + divide(a * value, b, "trunc"),
    "AddN": lambda x: torch.stack(x).sum(0),
    "Round": lambda x, decimals: torch.round(x, decimals=decimals),
    "Equal": torch.eq,
    "NotEqual": torch.ne,
    "LessEqual": torch.le,
    "GreaterEqual": torch.ge,
    "LogicalAnd": torch.logical_and,
    "LogicalOr": torch.logical_or,
    "LogicalNot": torch.logical_not,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "Invert": torch.bitwise_not,
    "LeftShift": lambda x, y: x << y.clamp_min(0),
    "RightShift": lambda x, y: x >> y.clamp_min(0),
    "SelectV2": torch.where,
    "Select": lambda c, a, b: torch.where(c[(..., *[None] * (a.ndim - c.ndim))], a, b),
    "MaskedFill": lambda x, mask, value: torch.where(mask, value, x),
    "NanToNum": lambda x, nan, posinf, neginf: torch.nan_to_num(x, nan, posinf, neginf),
    "ClipByValue": lambda x, low, high: x.clamp_max(high).clamp_min(low),
    "ClipByValueV2": torch.clamp,
    "Relu6": F.relu6,
    "Relu6D": lambda x, scale: whole(inexact(x).clamp(0, 6 * scale), x),
    "LeakyRelu": lambda x, negative_slope: F.leaky_relu(x, negative_slope),
    "Swish": lambda x, scale: F.silu(x * scale) / scale,
    "Gelu": partial(F.gelu, approximate="tanh"),
    "GeluV2": lambda x, approximate: F.gelu(x, approximate=approximate),
    "HardSigmoid": lambda x, alpha, beta: F.hardsigmoid(6 * (alpha * inexact(x) + beta) - 3),
    "HardSwish": F.hardswish,
    "Softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
    "Softsign": F.softsign,
    "Mish": F.mish,
    "LogSigmoid": F.logsigmoid,
    "Elu": lambda x, alpha, scale, input_scale: aten.elu(x, alpha, scale, input_scale),
    "Celu": lambda x, alpha1, alpha2, alpha3: aten.elu(x, alpha1 / alpha3, alpha3, 1 / alpha2),
    "CeluV2": lambda x, alpha: F.celu(x, alpha),
    "Shrink": lambda x, lambd, bias: (kept := F.hardshrink(x, lambd)) - bias * kept.sign(),
    "ThresholdV2": lambda x, threshold, value: torch.where(x > threshold, x, value),
    "GLU": lambda x, dim: F.glu(x, dim),
    "GLUGrad": lambda grad, x, dim: aten.glu_backward(grad, x, dim),
    "ReluGrad": lambda grad, x: aten.threshold_backward(grad, x, 0),
    "ThresholdGradV2D": lambda grad, x, threshold: aten.threshold_backward(
        inexact(grad), inexact(x), threshold
    ),
    "LeakyReluGrad": lambda grad, x, negative_slope: aten.leaky_relu_backward(
        grad, x, negative_slope, False
    ),
    "HardtanhGrad": lambda x, grad, min_val, max_val: aten.hardtanh_backward(
        grad, x, min_val, max_val
    ),
    "HardSwishGrad": aten.hardswish_backward,
    "LogSigmoidGrad": backward(lambda grad, x: gradient(F.logsigmoid, x.clone(), grad)),
    "SigmoidGrad": lambda y, dy: aten.sigmoid_backward(dy, y),
    "TanhGrad": lambda y, dy: aten.tanh_backward(dy, y),
    "GeluGrad": lambda *all: aten.gelu_backward(
        *torch.broadcast_tensors(*all)[:2], approximate="tanh"
    ),
    "EluGradV2": lambda grad, x, alpha, scale, input_scale, is_result: aten.elu_backward(
        grad, alpha, scale, input_scale, is_result, x
    ),
}.items():
    in_order(name, function)


@answer("Exp")
def exp(x, base, scale, shift):
    return torch.pow(math.e if base == -1 else base, scale * inexact(x) + shift)


@answer("Log")
def log(x, base, scale, shift):
    return torch.log(scale * inexact(x) + shift) / (1 if base == -1 else math.log(base))


@answer("HardSigmoidGrad")
def hard_sigmoid_gradient(grads, input_x, alpha, beta):
    if alpha > 0.2 or beta != 0.5:
        raise NoAnswer
    return aten.hardsigmoid_backward(grads, input_x)


def by_channel(x, weight):
    return weight.ndim == 1 and x.ndim > 2 and len(weight) == x.shape[1]


@answer("PRelu")
def prelu(x, weight):
    return torch.prelu(x, weight) if by_channel(x, weight) else aten._prelu_kernel(x, weight)


@answer("PReluGrad")
def prelu_gradient(grads, features, weights):
    if by_channel(features, weights):
        return torch.func.vjp(torch.prelu, features, weights)[1](grads)
    dx, terms = aten._prelu_kernel_backward(grads, features, weights)
    return dx, terms.sum_to_size(weights.shape)


@answer("BiasAdd")
def bias_add(x, bias, data_format):
    channels = data_format.index("C") if data_format == "NCHW" else -1
    return (x.movedim(channels, -1) + bias).movedim(-1, channels)


@answer("Cast")
def cast(x, dst_type):
    target = getattr(torch, as_dtype(dst_type).name)
    if target.is_floating_point or target.is_complex:
        return inexact(x)
    if x.is_floating_point() and target != torch.bool:
        x = x.clamp(torch.iinfo(target).min, torch.iinfo(target).max).long()
    return x.to(target)


@answer("SwiGlu")
def swi_glu(x, dim):
    a, b = x.chunk(2, dim)
    return F.silu(a) * b


@answer("GeGluV2")
def ge_glu(x, dim, approximate, activate_left):
    halves = x.chunk(2, dim)
    gelu = F.gelu(halves[not activate_left], approximate=("none", "tanh")[approximate])
    return halves[activate_left] * gelu, gelu


@answer("FastGelu")
def fast_gelu(x):
    return x * torch.sigmoid(1.702 * x)


@answer("FastGeluGrad")
def fast_gelu_grad(dy, x):
    dy, x = (each.clone() for each in torch.broadcast_tensors(dy, x))
    return torch.autograd.grad(fast_gelu(x.requires_grad_()), x, dy)


def foreach(label, **given):
    """The `torch._foreach_` function that a form's name spells."""
    name = label.removeprefix("Foreach")
    stem = name.removesuffix("List").removesuffix("AndTensor").removesuffix("Scalar").lower()
    arguments = [given[port.name] for port in lookup(label).schema.inputs]
    convert = (
        (lambda x: x) if stem in ("add", "sub", "mul", "abs", "addcmul", "neg", "sign") else inexact
    )
    for place, (port, x) in enumerate(zip(lookup(label).schema.inputs, arguments, strict=True)):
        if port.dynamic:
            arguments[place] = list(map(convert, x))
        else:
            arguments[place] = x.tolist() if "List" in name and port.name != "alpha" else x.item()
    if name in ("AddList", "SubList"):
        return getattr(torch, f"_foreach_{stem}")(*arguments[:2], alpha=arguments[2])
    if name == "RoundOffNumber":
        stem = {2: "floor", 3: "ceil", 4: "round", 5: "trunc", 7: "frac"}[arguments.pop()]
    return getattr(torch, f"_foreach_{stem}")(*arguments)


for operator in operators():
    if operator.name.startswith("Foreach") and not re.search("Copy|Zero|Unscale", operator.name):
        answer(operator.label)(partial(foreach, operator.label))
