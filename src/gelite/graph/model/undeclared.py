"""Attributes that a node carries and its operator does not declare.

Exporters leave notes of their own, which mean nothing. But an attribute that some operator or
framework computes with must not be dropped in silence: it has to agree with the declared ones.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Grade, Operator
from gelite.core.declaration.registry import operators
from gelite.core.errors import Error, UnsupportedError
from gelite.graph.compile.digest import digest
from gelite.graph.model.ir import Node

_PADDING_RULES = ("padding", "auto_pad")
_EXPLICIT = ("", "NOTSET", "CALCULATED", "EXPLICIT")
_RESULT_TYPES = ("dtype", "dst_type", "out_type", "output_type", "out_idx")
# How GE's operators and the frameworks spell the same attribute.
_SPELLINGS = [
    names.split()
    for names in (
        "axis axes dim dims dimension",
        "keep_dims keepdims keepdim keep_dim",
        "epsilon eps",
        "transpose_x1 adj_x1 transpose_a adj_x transA",
        "transpose_x2 adj_x2 transpose_b adj_y transB",
        "negative_slope alpha",
        "groups group",
        "strides stride",
        "dilations dilation",
        "ksize kernel_size kernel_shape",
        "pads pad paddings explicit_paddings",
        "truncate Truncate",
        "activation activation_type fused_activation",
        " ".join(_RESULT_TYPES),
    )
]
_PADS = ("pads", "pad", "paddings")

# What exporters and GE's compiler note for their own use.
_BOOKKEEPING = frozenset(
    """T DstT SrcT Tidx Tindices Tparams Taxis Tshape Tperm Tpaddings Tmultiples use_cudnn_on_gpu
    input_layout_info output_layout_info is_input_const framework_type original_type node_def
    isCheckSupported t_in_datatype t_out_datatype output_alignment_vector output_memsize_vector
    workspace_reuse_flag continuous_input continuous_output fusion_scope imply_type tvm_blockdim
    tvm_magic tbe_op_atomic_output_index tbe_op_atomic_workspace_flag ub_atomic_params
    need_fusion N index_type use_locking""".split()  # noqa: SIM905
)


def own_attrs(node: Node) -> list[str]:
    """Those that may say something of what the node computes."""
    notes = _BOOKKEEPING | {f"{node.name}_kernelname", f"{node.name}_pattern"}
    return [name for name in node.attrs if name not in notes and not name.startswith("_")]


def ignored_attrs(node: Node, operator: Operator) -> list[str]:
    return [name for name in own_attrs(node) if name not in operator.schema.attrs]


def refuse_undeclared(node: Node, operator: Operator, attrs: Mapping[str, Any]) -> None:
    """Refuse an undeclared attribute that could change the result. `attrs` are the declared."""
    if operator.grade is Grade.CUSTOM:
        return  # a plugin's author has seen them, in `gelite inspect`
    for name in ignored_attrs(node, operator):
        value = node.attrs[name]
        if value is not None and _changes_result(name, value, node, operator, attrs):
            raise UnsupportedError(
                f"{name}={value!r} is no attribute of its prototype, and could change the result; "
                "gelite cannot obey it here"
            )


def _changes_result(
    name: str, value: Any, node: Node, operator: Operator, attrs: Mapping[str, Any]
) -> bool:
    if name == "data_format":
        return _other_layout(value, operator.layout)
    if name == "allowzero":
        takes_shape = "shape" in (*attrs, *(port.name for port in operator.schema.inputs))
        return operator.view and takes_shape and not (isinstance(value, int) and value)
    if name in _PADDING_RULES:
        if operator.layout and len(attrs.get("pads", ())) == 4:  # written as [1, h, w, 1]
            attrs = {**attrs, "pads": attrs["pads"][1:3]}
        return _other_padding(value, attrs)
    spellings = next((group for group in _SPELLINGS if name in group), ())
    if twin := next((each for each in spellings if each in attrs), None):
        return not _same(operator.schema.attrs[twin], value, attrs[twin])
    declared = _declarations().get(name, [])
    if name in _RESULT_TYPES:
        as_type = Attr(name, Kind.TYPE)
        return not any(_same(as_type, value, desc.dtype) for desc in node.output_descs)
    defaults = [_same(attr, value, attr.default) for attr in declared if not attr.required]
    is_neutral = value is False or (isinstance(value, tuple | str) and not value)
    return bool(declared or spellings) and not (is_neutral or (defaults and all(defaults)))


@cache
def _declarations() -> dict[str, list[Attr]]:
    """The attributes of all built-in operators, by name."""
    found: dict[str, list[Attr]] = {}
    for operator in operators(fused=True):
        if operator.grade is not Grade.CUSTOM and operator.generation is not Generation.FUSED:
            for attr in operator.schema.attrs.values():
                found.setdefault(attr.name, []).append(attr)
    return found


def _same(attr: Attr, stated: Any, value: Any) -> bool:
    try:
        return digest(attr.as_stored(attr.accept(stated))) == digest(attr.as_stored(value))
    except Error:
        return False


def _other_layout(stated: Any, assumed: str | None) -> bool:
    """Only the place of the channels counts: exporters write NCHW at any rank."""
    if assumed is None or not isinstance(stated, str) or "C" not in stated:
        return False
    return stated.endswith("C") != assumed.endswith("C") or any(map(str.isdigit, stated))


def _other_padding(stated: Any, attrs: Mapping[str, Any]) -> bool:
    modes = [attrs[name] for name in ("padding_mode", *_PADDING_RULES) if name in attrs]
    amounts = [attrs[name] for name in _PADS if isinstance(attrs.get(name), tuple)]
    if not amounts and not {"ksize", "strides", "stride"} & attrs.keys():
        return False  # it has no windows
    rules = [x.replace("_UPPER", "") for x in modes if isinstance(x, str) and x not in _EXPLICIT]
    applied = rules[0] if rules else "EXPLICIT" if any(map(any, amounts)) else "VALID"
    if isinstance(stated, str):
        return stated not in _EXPLICIT and stated.replace("_UPPER", "") != applied
    listed = stated if isinstance(stated, tuple) else (stated,)
    return not all(type(x) is int for x in listed) or (any(listed) and listed not in amounts)
