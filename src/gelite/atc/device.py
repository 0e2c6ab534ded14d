"""The flags of an atc command that decide what a compiled model computes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from gelite.atc.chips import chip_named
from gelite.atc.modes import DEFAULT_MODE, PrecisionMode
from gelite.atc.precision_files import read_keep_dtype, read_mixlist
from gelite.core.dtypes import DType, as_dtype
from gelite.core.errors import ArgumentError, ArgumentTypeError, Error
from gelite.formats.destinations import PathLike

_OUTPUT_TYPES = {
    "FP32": "float32", "FP16": "float16", "BF16": "bfloat16", "DOUBLE": "float64",
    **{f"{sign}INT{n}": f"{sign.lower()}int{n}" for sign in ("", "U") for n in (8, 16, 32, 64)},
}  # fmt: skip


class Flags(TypedDict, total=False):
    """The keywords of `simulate`, which other functions pass on."""

    soc: str | None
    precision_mode: str | None
    keep_dtype: PathLike | Iterable[str] | None
    modify_mixlist: PathLike | None
    weight_clip: bool
    allow_hf32: bool | None
    input_fp16_nodes: str | Iterable[str] | None
    output_type: Any
    aipp: PathLike | None


_OF_THE_INTERFACE = ("input_fp16_nodes", "output_type", "aipp")


def names_a_device(flags: Flags) -> bool:
    """Whether any flag is about arithmetic. Without such a one, a run is exact."""
    given = {name for name, value in flags.items() if value is not None}
    return bool(given - {*_OF_THE_INTERFACE, "weight_clip"}) or flags.get("weight_clip") is False


@dataclass(frozen=True)
class Device:
    """Checked flags. `mode` is None for exact arithmetic behind the compiled model's interface.

    `output_types` has dtypes by output, in which the empty name stands for every output.
    """

    mode: PrecisionMode | None
    keep_entries: tuple[str, ...] = ()
    clips_weights: bool = False
    float16_inputs: tuple[str, ...] = ()
    output_types: tuple[tuple[str, DType], ...] = ()
    aipp: PathLike | None = None

    @staticmethod
    def of(flags: Flags, *, exact: bool = False) -> "Device":
        if unknown := sorted(flags.keys() - Flags.__annotations__.keys()):
            raise ArgumentTypeError(f"there is no option {unknown[0]!r}")
        path, keep = flags.get("modify_mixlist"), flags.get("keep_dtype") or ()
        mode = PrecisionMode.named(
            flags.get("precision_mode") or DEFAULT_MODE,
            chip_named(flags.get("soc")),
            read_mixlist(path) if path else None,
            flags.get("allow_hf32"),
        )
        return Device(
            None if exact else mode,
            tuple(read_keep_dtype(keep) if isinstance(keep, str | os.PathLike) else keep),
            flags.get("weight_clip", True),
            _items(flags.get("input_fp16_nodes") or ()),
            _output_types(flags.get("output_type")),
            flags.get("aipp"),
        )


def _items(listed: str | Iterable[str]) -> tuple[str, ...]:
    items = listed.split(";") if isinstance(listed, str) else listed
    return tuple(item.strip() for item in items if item.strip())


def _output_types(given: Any) -> tuple[tuple[str, DType], ...]:
    """From `FP16`, `node:0:FP16;other:0:FP32`, a dtype, or a dict of dtypes by output."""
    if isinstance(given, str):
        given = {name: kind for name, _, kind in (x.rpartition(":") for x in _items(given))}
    elif not isinstance(given, Mapping):
        given = {} if given is None else {"": given}
    return tuple((name, _output_type(kind)) for name, kind in given.items())


def _output_type(kind: Any) -> DType:
    try:
        dtype = as_dtype(
            _OUTPUT_TYPES.get(kind.strip().upper(), kind) if isinstance(kind, str) else kind
        )
    except Error:
        dtype = None
    if dtype is None or dtype.name not in _OUTPUT_TYPES.values():
        raise ArgumentError(f"output_type must be one of {', '.join(_OUTPUT_TYPES)}, got {kind!r}")
    return dtype


def output_type_name(dtype: DType) -> str:
    """As `--output_type` spells it."""
    return next(name for name, kind in _OUTPUT_TYPES.items() if kind == dtype.name)
