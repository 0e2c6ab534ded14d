"""The JSON of the vendor's community tasks, which is msopst's under other keys."""

from typing import Any

from gelite.formats.cases.fields import is_list

_CASE_KEYS = ("case_name", "op_name", "input_desc", "output_desc", "attr_desc", "expect_func")
_TENSOR_KEYS = {"data_type": "type", "data_path": "value", "golden_path": "value"}
_UNSET: tuple[Any, ...] = ("", [], None)


def as_plain_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """The entry as `atc --singleop` would write it. Empty strings and lists mean unset."""
    plain = {key: value for key, value in entry.items() if key not in _CASE_KEYS}
    attrs = entry.get("attr_desc") or entry.get("attr") or []
    return plain | {
        "op": entry["op_name"],
        "name": entry.get("case_name"),
        "calc_expect_func_file": entry.get("expect_func"),
        "attr": [x for x in attrs if not _is_unset(x)] if is_list(attrs) else attrs,
        **{key: _tensors(entry.get(key) or []) for key in ("input_desc", "output_desc")},
    }


def _is_unset(attr: Any) -> bool:
    return isinstance(attr, dict) and attr.get("value") in ("", None)


def _tensors(entries: Any) -> Any:
    return (
        [_tensor(x) if isinstance(x, dict) else x for x in entries] if is_list(entries) else entries
    )


def _tensor(entry: dict[str, Any]) -> dict[str, Any]:
    given = {_TENSOR_KEYS.get(k, k): x for k, x in entry.items() if x not in _UNSET or k == "shape"}
    usage, name = str(given.pop("param_type", "")).lower(), str(given.get("name", ""))
    if usage == "optional" and ("type" not in given or given.get("shape") is None):
        return {"type": "UNDEFINED", "format": "ND", "shape": []}
    port = {"dynamic_input": name.rstrip("0123456789")} if usage == "dynamic" else {"port": name}
    return {"format": "ND", **given, **port}
