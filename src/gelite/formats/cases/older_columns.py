"""The columns that ops-test-kit's tables had before their present ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

from gelite.core.tensor_spec import UNKNOWN_RANK
from gelite.formats.cases import fields
from gelite.formats.cases.case import MAX_OPERANDS, CaseTensor
from gelite.formats.cases.csv_table import literal
from gelite.formats.cases.fields import is_list, wrong

RENAMED = {
    "stc_inputs": "input_shapes",
    "stc_outputs": "output_shapes",
    "stc_ori_inputs": "input_ori_shapes",
    "stc_ori_outputs": "output_ori_shapes",
    **{f"stc_input_{key}": f"input_{key}" for key in ("dtypes", "formats", "ori_formats")},
}
ATTRIBUTE_COLUMNS = ("other_compilation_params", "other_runtime_params", "attributes")


def _listed(row: Mapping[str, str], column: str) -> list[Any]:
    value = literal(column, row.get(column, ""))
    return list(value) if is_list(value) else [] if value is None else [value]


def _counts(row: Mapping[str, str], column: str) -> list[int]:
    counts = _listed(row, column)
    if not all(type(x) is int and 0 <= x <= MAX_OPERANDS for x in counts):
        raise wrong(column, f"a list of whole numbers up to {MAX_OPERANDS}", counts)
    return counts


def with_lists_and_constants(
    row: Mapping[str, str], inputs: Sequence[CaseTensor | None]
) -> tuple[CaseTensor | None, ...]:
    """The inputs of the static columns, grouped into lists, and with the constants that those leave
    out. A constant has any rank until the operator says which attribute holds its value."""
    groups = [
        str(port) if count else None
        for port, count in enumerate(_counts(row, "stc_input_as_list_distribution"))
        for _ in range(count or 1)
    ]
    grouped = [
        x and replace(x, group=group or x.group)
        for x, group in zip(inputs, chain(groups, repeat(None)), strict=False)
    ]
    dtypes = _listed(row, "dyn_input_dtypes")
    for index in sorted(_counts(row, "const_input_indexes")):
        dtype = fields.as_type(
            "dyn_input_dtypes", dtypes[index] if index < len(dtypes) else "int32"
        )
        grouped.insert(index, CaseTensor(dtype, UNKNOWN_RANK))
    return tuple(grouped)
