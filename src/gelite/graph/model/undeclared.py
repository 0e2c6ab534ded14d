"""Attributes that a node carries and its operator does not declare.

Files are full of them, and nearly all mean nothing. But GE's importers pass on a few that override
the prototype's own, and those must not be dropped in silence.
"""

from collections.abc import Mapping
from typing import Any

from gelite.core.errors import UnsupportedError
from gelite.core.operator import Operator
from gelite.graph.model.ir import Node

_PADDING_RULES = ("padding", "auto_pad")
_EXPLICIT = ("", "NOTSET", "CALCULATED", "EXPLICIT")
_PADS = ("pads", "pad", "paddings")

# What exporters and GE's compiler note for their own use.
_BOOKKEEPING = frozenset(
    """T DstT SrcT Tidx Tindices Tparams Taxis Tshape Tperm Tpaddings Tmultiples use_cudnn_on_gpu
    input_layout_info output_layout_info is_input_const framework_type original_type node_def
    isCheckSupported t_in_datatype t_out_datatype output_alignment_vector output_memsize_vector
    workspace_reuse_flag continuous_input continuous_output fusion_scope imply_type tvm_blockdim
    tvm_magic tbe_op_atomic_output_index tbe_op_atomic_workspace_flag ub_atomic_params
    need_fusion""".split()  # noqa: SIM905
)


def own_attrs(node: Node) -> list[str]:
    """Those that may say something of what the node computes."""
    notes = _BOOKKEEPING | {f"{node.name}_kernelname", f"{node.name}_pattern"}
    return [name for name in node.attrs if name not in notes and not name.startswith("_")]


def ignored_attrs(node: Node, operator: Operator) -> list[str]:
    return [name for name in own_attrs(node) if name not in operator.schema.attrs]


def refuse_undeclared(node: Node, operator: Operator, attrs: Mapping[str, Any]) -> None:
    """`attrs` are the declared ones."""
    for name in (*_PADDING_RULES, "allowzero", "data_format"):
        value = None if name in attrs else node.attrs.get(name)
        if value is not None and _changes_result(name, value, operator, attrs):
            raise UnsupportedError(
                f"{name}={value!r} is no attribute of its prototype, and would change the result; "
                "gelite cannot obey it here"
            )


def _changes_result(name: str, value: Any, operator: Operator, attrs: Mapping[str, Any]) -> bool:
    if name == "data_format":
        return _other_layout(value, operator.layout)
    if name == "allowzero":
        takes_shape = "shape" in (*attrs, *(port.name for port in operator.schema.inputs))
        return operator.view and takes_shape and not (isinstance(value, int) and value)
    if operator.layout and len(attrs.get("pads", ())) == 4:  # written as [1, h, w, 1]
        attrs = {**attrs, "pads": attrs["pads"][1:3]}
    return _other_padding(value, attrs)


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
