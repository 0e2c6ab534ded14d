"""Fitting a case to an operator: which one is meant, what feeds each port, and the attributes."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from gelite.core.declaration.attributes import Kind
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import generations, lookup, operators
from gelite.core.declaration.schema import Schema
from gelite.core.dtypes import ge_number
from gelite.core.errors import ArgumentTypeError, UnsupportedError
from gelite.core.tensor_spec import UNKNOWN_RANK
from gelite.formats.cases import Case, CaseTensor
from gelite.formats.cases.fields import as_values
from gelite.formats.tensors.placement import usual_origin_format
from gelite.graph.model.binding import layout_port


def candidates(name: str) -> list[Operator]:
    """The operators that `name` may mean. ops-test-kit writes `LayerNorm` as `layer_norm`."""
    if found := generations(name):
        return found
    if name.startswith("aclnn"):
        raise UnsupportedError(
            f"{name[:100]} is of the aclnn interface; name the operator behind it"
        )
    wanted = name.replace("_", "").lower()
    for operator in operators():
        if operator.label.replace("_", "").lower() == wanted:
            return generations(operator.label) or [operator]
    try:
        return [lookup(name[:100])]
    except UnsupportedError as error:
        raise UnsupportedError(f"{error} (a custom operator needs --plugin)") from None


def assign_ports(schema: Schema, operands: Sequence[CaseTensor | None]) -> dict[str, list[int]]:
    """The positions of the operands at each port that the case lists."""
    named = {index: x.port or x.group for index, x in enumerate(operands) if x}
    singles = [name for index, name in named.items() if (x := operands[index]) and x.port]
    if (
        singles
        and len({*singles}) == len(singles)
        and {*named.values()} <= {x.name for x in schema.inputs}
    ):
        by_name = {
            port.name: [at for at in named if named[at] == port.name] for port in schema.inputs
        }
        return {name: members for name, members in by_name.items() if members}
    present = max((index + 1 for index, operand in enumerate(operands) if operand), default=0)
    groups: list[list[int]] = []
    for group, neighbours in groupby(range(present), lambda i: (x := operands[i]) and x.group):
        members = list(neighbours)
        groups += [members] if group else [[index] for index in members]
    dynamic = [index for index, port in enumerate(schema.inputs) if port.dynamic]
    if len(dynamic) == 1 and len(groups) == present:  # it takes what the others leave over
        start = dynamic[0]
        end = start + max(len(operands) - len(schema.inputs) + 1, 1)
        groups[start:end] = [[index for group in groups[start:end] for index in group]]
    if len(groups) > len(schema.inputs):
        names = ", ".join(port.name for port in schema.inputs) or "none"
        raise ArgumentTypeError(
            f"input {groups[len(schema.inputs)][0]} does not fit: the inputs are: {names}"
        )
    ports = {}
    for port, members in zip(schema.inputs, groups, strict=False):
        if len(members) > 1 and not port.dynamic:
            raise ArgumentTypeError(f"input {members[1]} does not fit: {port.name} is one tensor")
        if fed := [index for index in members if operands[index]]:
            ports[port.name] = fed
    return ports


def settle_attrs(
    schema: Schema, case: Case, ports: dict[str, list[int]], note: Callable[[str], None]
) -> dict[str, Any]:
    """The case's attributes, and those that its tensors imply."""
    attrs = {}
    names = [port.name for port in schema.inputs]
    for name, value in case.attrs.items():
        if name in schema.attrs:
            attrs[name] = value
        elif name not in names:
            unset = {known.lower() for known in schema.attrs if known not in case.attrs}
            likeness = 0.8 if case.table else 0.7  # the vendor's own tables mix up axis and axes
            if not case.forgiving or difflib.get_close_matches(
                name[:100].lower(), unset, cutoff=likeness
            ):
                schema.attr(name)
            note(f"the operator has no attribute {name}, so it is ignored")
    for attr in schema.attrs.values():
        if (source := layout_port(attr, schema)) is not None:
            positions = ports.get(names[source], []) if source >= 0 else []
            described = [case.inputs[at] for at in positions] if source >= 0 else case.outputs
            if described and (operand := described[0]):
                format = operand.origin_format or usual_origin_format(operand.format)
                attrs |= {} if format == "ND" else {attr.name: format}
    typed = [attr.name for attr in schema.attrs.values() if attr.kind is Kind.TYPE]
    if len(typed) == 1 and typed[0] in ("dtype", "dst_type") and any(case.outputs[:1]):
        assert case.outputs[0] is not None
        attrs.setdefault(typed[0], case.outputs[0].dtype)
    for port, declared in zip(schema.outputs, case.outputs, strict=False):
        if port.typed_by and declared and declared.dtype in port.dtypes:
            numbered = schema.attrs[port.typed_by].kind is Kind.INT
            attrs.setdefault(
                port.typed_by, ge_number(declared.dtype) if numbered else declared.dtype
            )
    if "dst_shape" in schema.attrs and case.outputs and (result := case.outputs[0]):
        attrs.setdefault("dst_shape", result.shape)  # what TransData must crop to
    return attrs


def with_constants_placed(schema: Schema, case: Case, ports: dict[str, list[int]]) -> Case:
    """The older tables hold a constant input among the attributes, not always under its port's
    name."""
    known = {*schema.attrs, *(port.name for port in schema.inputs)}
    attrs, inputs = dict(case.attrs), list(case.inputs)
    spare = [name for name in attrs if name not in known]
    for port, (index, *_) in ports.items():
        if (operand := inputs[index]) and operand.shape == UNKNOWN_RANK:
            if port not in attrs and len(spare) == 1:
                attrs[port] = attrs.pop(spare.pop())
            if port in attrs:
                inputs[index] = replace(operand, shape=as_values(port, attrs[port]).shape)
    return replace(case, attrs=attrs, inputs=tuple(inputs))
