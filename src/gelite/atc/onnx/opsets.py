"""Converts a node from one opset to another.

`onnx.version_converter` gives up on a whole model for one operator, the vendor's included, and
drops the attributes that it cannot express.
"""

from contextlib import suppress
from functools import partial

import numpy as np
import onnx
from onnx.defs import OpSchema

from gelite.atc.onnx.nodes import SeenNode
from gelite.core.dtypes import (
    HALVES,
    Array,
    DType,
    bool_,
    float32,
    int32,
    int64,
)
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.tensor_spec import UNKNOWN
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.idioms import (
    count_to,
    moved,
    over_rows,
    quotient,
    size_of,
    vector,
)
from gelite.formats.onnx.values import number_of, read_attribute
from gelite.formats.onnx.writing import (
    Value,
    constant,
    emit,
)
from gelite.ops.image.onnx_windows import sweeps

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare".split()  # noqa: SIM905
# The opset in which attributes became inputs, and those attributes from input 1 on.
_NOW_INPUTS: dict[str, tuple[int, tuple[str | None, ...]]] = {
    "Clip": (11, ("min", "max")),
    "DFT": (20, (None, "axis")),
    "Dropout": (12, ("ratio",)),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "Split": (13, ("split",)),
    "TopK": (10, ("k",)),
    **dict.fromkeys(("ReduceSum", "Squeeze", "Unsqueeze"), (13, ("axes",))),
    **{f"Reduce{name}": (18, ("axes",)) for name in _REDUCTIONS},
}
_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
_ONLY_FOR_NEW_TYPES = ("saturate", "round_mode", "stash_type", "seed")  # and for training
_SAMPLING_MODES = {"bilinear": "linear", "bicubic": "cubic"}  # before opset 20, and from it on
_REDUCES_FROM: dict[str | None, int] = {"max": 18, "min": 18, "mean": 29}
_UNSHIFTED = "output_half_pixel"  # RoiAlign before opset 16


class _Draft:
    """A node that is being converted."""

    def __init__(self, node: SeenNode) -> None:
        self.node, self.inputs, self.attrs = node, dict(enumerate(node.operands)), dict(node.attrs)
        self._before = dict(self.inputs), dict(self.attrs)

    def emitted(self) -> list[Value] | None:
        """The node's results, or None if it has not changed."""
        inputs, attrs = self._before
        changes = {
            x: self.attrs.get(x)
            for x in attrs | self.attrs
            if attrs.get(x) is not self.attrs.get(x)
        }
        return self.node.again(self.inputs, **changes) if changes or inputs != self.inputs else None


def raised(node: SeenNode) -> Results | None:
    """The node in `WRITING_OPSET` or later, or None if it is the same there."""
    type, opset, draft = node.type, node.opset, _Draft(node)
    if type in _SOFTMAXES and opset < 13:
        return over_rows(type, node.x, node.attrs.get("axis", 1))
    if type == "Upsample" or (type == "Resize" and opset < 11):
        return _early_resize(node)
    if type == "Scatter":
        return emit.ScatterElements(*node.operands, **node.attrs)
    if type == "Scan" and opset < 9:
        raise UnsupportedError("gelite cannot convert a Scan of opset 8")
    since, names = _NOW_INPUTS.get(type, (0, ()))
    if type == "DFT" and opset < since:
        draft.attrs.setdefault("axis", 1)
    for at, name in enumerate(names if opset < since else (), 1):
        if name in draft.attrs:
            value = draft.attrs.pop(name)
            dtype = node.x.dtype if name in ("min", "max", "value") else None
            draft.inputs[at] = constant([value] if name == "k" else value, dtype)
    if type == "Resize":  # an empty tensor stood for an absent one
        draft.inputs |= {at: node.given(at) for at in draft.inputs if at}
    elif type == "BatchNormalization" and draft.attrs.get("spatial"):
        del draft.attrs["spatial"]
    elif type == "RoiAlign" and opset < 16:
        draft.attrs.setdefault("coordinate_transformation_mode", _UNSHIFTED)
    elif type == "GridSample" and draft.attrs.get("mode") in _SAMPLING_MODES:
        draft.attrs["mode"] = _SAMPLING_MODES[draft.attrs["mode"]]
    elif type == "GroupNormalization" and opset < 21:  # with a scale and a bias for each group
        channels = size_of(node.x, 1)
        groups = count_to(channels) / quotient(channels, node.attrs["num_groups"])
        draft.inputs |= {at: emit.Gather(node.operand(at), groups) for at in (1, 2)}
    return draft.emitted()


def _early_resize(node: SeenNode) -> Value:
    """It rounds down where it enlarges, and up where it shrinks."""
    scales = constant(node.attrs["scales"]) if "scales" in node.attrs else node.operand(1)
    mode = node.attrs.get("mode", "nearest")
    resize = partial(emit.Resize, mode=mode, coordinate_transformation_mode="asymmetric")
    if mode != "nearest":
        return resize(node.x, None, scales)
    y, known = node.x, scales.value if scales.known else None
    if known is None or known.min() < 1:
        y = resize(y, None, emit.Min(scales, 1.0), nearest_mode="ceil")
        scales = emit.Max(scales, 1.0)
    return (
        y
        if known is not None and known.max() <= 1
        else resize(y, None, scales, nearest_mode="floor")
    )


def with_lengths(node: SeenNode) -> list[Value]:
    """A Split with its lengths in place of `num_outputs`."""
    return node.again({1: _lengths(node)}, num_outputs=None)


def _lengths(node: SeenNode) -> Value:
    count, size = len(node.outputs), size_of(node.x, node.attrs.get("axis", 0))
    each = quotient(size + (count - 1), count)
    return vector([each] * (count - 1) + [size - each * (count - 1)])


def lowered(node: SeenNode, opset: int) -> Results | None:
    """The node in an earlier opset, or None if it is the same there. What that opset cannot say is
    refused."""
    type, draft = node.type, _Draft(node)
    if not onnx.defs.has(type, opset):
        raise UnsupportedError(f"opset {opset} has no {type}")
    schema, own = (onnx.defs.get_schema(type, each) for each in (opset, node.opset))
    if type in _SOFTMAXES and opset < 13 and (axis := node.attrs.get("axis")) != -1:
        if axis is None or axis == node.x.rank - 1:
            return None if axis is not None else node.again(axis=-1)
        return moved(emit(type, moved(node.x, axis, -1), axis=-1), -1, axis)
    if node.attrs.get("noop_with_empty_axes") and "noop_with_empty_axes" not in schema.attributes:
        if node.has_input(1):
            del draft.attrs["noop_with_empty_axes"]
        elif type.removeprefix("Reduce") in ("Max", "Mean", "Min", "Prod", "Sum"):
            return node.x
    _lower_form(draft, opset)
    since, names = _NOW_INPUTS.get(type, (0, ()))
    for at, name in enumerate(names if opset < since else (), 1):
        if name and (given := draft.inputs.get(at)):
            draft.inputs[at] = None
            if given.spec.size:
                draft.attrs[name] = _value(given, name, opset).tolist()
    for name in draft.attrs.keys() - schema.attributes.keys():
        default = own.attributes[name].default_value if name in own.attributes else None
        is_usual = default and default.type and read_attribute(default, None) == draft.attrs[name]
        if not (is_usual or name in _ONLY_FOR_NEW_TYPES):
            raise UnsupportedError(f"in opset {opset}, {type} has no attribute {name}")
        del draft.attrs[name]
    if any(x for at, x in draft.inputs.items() if at >= schema.max_input):
        raise UnsupportedError(f"in opset {opset}, {type} has {schema.max_input} inputs at most")
    return _in_known_types(draft, own, schema, opset)


def _value(x: Value, name: str, opset: int) -> Array:
    if x.value is None:
        raise UnsupportedError(f"in opset {opset}, {name} must be a constant")
    return x.value


def _lower_form(draft: _Draft, opset: int) -> None:
    """The changes that are particular to one operator."""
    node, attrs, inputs = draft.node, draft.attrs, draft.inputs
    match node.type:
        case "Split" if opset < 18 and attrs.pop("num_outputs", None):
            inputs[1] = _lengths(node)
        case "Split" if opset >= 18 and not node.has_input(1):
            attrs.setdefault("num_outputs", len(node.outputs))
        case "Pad" if (axes := node.given(3)) and (opset < 18 or axes.value is not None):
            listed = [axis % node.x.rank for axis in _value(axes, "axes", opset).tolist()]
            places = [
                side * len(listed) + listed.index(axis) if axis in listed else -1
                for side in (0, 1)
                for axis in range(node.x.rank)
            ]
            inputs[1], inputs[3] = (
                emit.Gather(emit.Concat(node.operand(1), [0], axis=0), places),
                None,
            )
        case "Resize" if opset < 13:
            inputs |= {at: constant([], float32) for at in (1, 2) if not inputs.get(at)}
        case "Reshape" if opset < 14 and attrs.get("allowzero"):
            if _value(node.operand(1), "a shape with allowzero", opset).all():
                del attrs["allowzero"]
        case "RoiAlign" if opset < 16:
            if attrs.pop("coordinate_transformation_mode", None) != _UNSHIFTED:
                raise UnsupportedError(f"in opset {opset}, RoiAlign does not shift by half a pixel")
        case "GridSample" if opset < 20:
            if node.x.known and node.x.ranked and node.x.rank != 4:
                raise UnsupportedError(f"in opset {opset}, GridSample takes only images")
            if attrs.get("mode") in _SAMPLING_MODES.values():
                attrs["mode"] = f"bi{attrs['mode']}"
        case "ScatterElements" | "ScatterND" if opset < _REDUCES_FROM.get(
            attrs.get("reduction"), 0
        ):
            raise UnsupportedError(f"opset {opset} has no reduction={attrs['reduction']}")
        case "AveragePool" | "MaxPool" if attrs.get("ceil_mode") and _has_idle_ceiling(node):
            del attrs["ceil_mode"]
        case "Gemm" if opset < 29 and any(len(node.shape(at) or range(2)) != 2 for at in (0, 1)):
            raise UnsupportedError(f"in opset {opset}, Gemm takes only matrices")


def _has_idle_ceiling(node: SeenNode) -> bool:
    """Whether `ceil_mode` adds no window. Before opset 22, it could add one that is all padding."""
    sizes = (node.shape(0) or (UNKNOWN,) * 3)[2:]
    placing = {x: node.attrs[x] for x in ("strides", "dilations", "pads") if x in node.attrs}
    with suppress(ArgumentError):
        up, down = (
            sweeps(sizes, node.attrs["kernel_shape"], **placing, ceil_mode=x) for x in (True, False)
        )
        return UNKNOWN not in sizes and up == down and "auto_pad" not in node.attrs
    return False


def _in_known_types(draft: _Draft, own: OpSchema, schema: OpSchema, opset: int) -> Results | None:
    """The node's results, between Casts if the opset lacks it for the type of its inputs."""
    node, cast = draft.node, {}
    for at, x in draft.inputs.items():
        if not (x and x.known):
            continue
        later, port = (each.inputs[min(at, len(each.inputs) - 1)] for each in (own, schema))
        if _takes(later, x.dtype) and not _takes(port, x.dtype):  # AMCT's int8 is in neither
            wider = (each for each in (int32, int64, float32) if _holds(each, x.dtype))
            if (wide := next((each for each in wider if _takes(port, each)), None)) is None:
                raise UnsupportedError(f"in opset {opset}, {node.type} takes no {x.dtype.name}")
            draft.inputs[at], cast[port.type_str] = x.astype(wide), x.dtype
    if (results := draft.emitted()) is None:
        return None
    ports = (schema.outputs[min(at, len(schema.outputs) - 1)] for at in range(len(results)))
    dtypes = [cast.get(port.type_str) for port in ports]
    return [
        y if dtype is None else _narrowed(y, dtype)
        for y, dtype in zip(results, dtypes, strict=True)
    ]


def _narrowed(y: Value, dtype: DType) -> Value:
    wide = Value(y.name)  # without the spec, which is still the narrow one
    return emit.Greater(wide, constant(0, int32)) if dtype == bool_ else wide.astype(dtype)


def _holds(wide: DType, dtype: DType) -> bool:
    if dtype in HALVES:
        return wide == float32
    return dtype.kind in "biu" and wide.kind == "i" and np.can_cast(dtype, wide)


def _takes(port: OpSchema.FormalParameter, dtype: DType) -> bool:
    return f"tensor({onnx.TensorProto.DataType.Name(number_of(dtype)).lower()})" in port.types
