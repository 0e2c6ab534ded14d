"""The `NPU*` nodes that torch_npu exports, each of which is one GE operator."""

from collections.abc import Callable
from typing import Any

from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import float32, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.ge_types import NPU_FORMS
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.lowerings.ascend import suppress_all_classes
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.plugins import lower_by_position


def _form(*types: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """They are exported in the domain `npu`, and porters move them to the standard one for atc."""
    return lambda function: lowering(*types)(lowering(*types, domain="npu")(function))


_form("NPUBatchNms")(suppress_all_classes)


@lowering("WeightQuantBatchMatmulV2", domain="npu")
@_form(
    "NPUAddRmsNorm",
    "NPUAntiQuant",
    "NPUAscendQuantV2",
    "NPUDtypeCast",
    "NPUDynamicQuant",
    "NPUQuantize",
    "NPUWeightQuantBatchMatmulV2",
    "NPUFastGelu",
    "NPUGeglu",
    "NPUGeluV2",
    "NPUMish",
    "NPURmsNorm",
    "NPURoiAlign",
    "NPURotaryMul",
    "NPUSoftmaxCrossEntropyWithLogits",
)
def as_in_ge(node: OnnxNode, *inputs: Traced | None, **attrs: Any) -> list[Traced]:
    """Attributes have GE's names and values."""
    return lower_by_position(lookup(NPU_FORMS.get(node.type, node.type)), inputs, attrs, dtype_of)


@_form("NPUIndexing")
def indexing(
    node: OnnxNode, x: Traced, *, begins: Ints, ends: Ints, strides: Ints, **masks: int
) -> Traced:
    return op.StridedSlice(x, list(begins), list(ends), list(strides), **masks)


@_form("NPUOneHot")
def one_hot(
    node: OnnxNode,
    x: Traced,
    *,
    depth: int,
    num_classes: int = -1,
    on_value: int | float = 1,
    off_value: int | float = 0,
) -> Traced:
    """`num_classes` is torch_npu's name for the axis."""
    values = (constant(each, float32) for each in (on_value, off_value))
    return op.OneHotD(x.astype(int32), *values, depth=depth, axis=num_classes)


@_form("NPUFormatCast")
def format_cast(node: OnnxNode, x: Traced, *, acl_format: int = 0) -> Traced:
    return op.Identity(x)


@_form("NPUSlice")
def npu_slice(node: OnnxNode, x: Traced, *, offsetss: Ints, sizes: Ints) -> Traced:
    return op.Slice(x, list(offsetss), list(sizes))


@_form("NPUDeformableConv2d")
def deformable_conv(
    node: OnnxNode,
    *inputs: Traced | None,
    strides: Ints,
    paddings: Ints,
    dilations: Ints = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: int = 1,
    kernel_sizes: Ints = (),
) -> list[Traced]:
    weights = inputs[1] if len(inputs) > 1 else None
    if kernel_sizes and weights and weights.dims[2:] != kernel_sizes:
        raise ArgumentError(f"kernel_sizes must be {weights.dims[2:]}, got {kernel_sizes}")
    attrs = {
        "strides": strides,
        "pads": paddings,
        "dilations": dilations,
        "groups": groups or 1,
        "data_format": "NCHW",
        "deformable_groups": deformable_groups,
        "modulated": modulated,
    }
    return lower_by_position(lookup("DeformableConv2D"), inputs, attrs, dtype_of)
