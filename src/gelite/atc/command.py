"""The atc command for a model."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from gelite.atc.device import Device, Flags, output_type_name
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape

TENSORFLOW, ONNX = 3, 5
SOME_CHIP = "YOUR_CHIP"
_MODES_V2 = ("fp16", "mixed_float16", "mixed_bfloat16", "origin")
_FILES = {"keep_dtype": "keep_dtype", "modify_mixlist": "modify_mixlist", "aipp": "insert_op_conf"}


def atc_command(
    model: Path,
    shapes: Mapping[str, Shape],
    outputs: Mapping[str, str],
    flags: Flags,
    framework: int = ONNX,
) -> str:
    """Quoted for a POSIX shell. `outputs` has each output as `node:index`."""
    images = flags.get("aipp") or (shapes and all(len(shape) == 4 for shape in shapes.values()))
    soc = (flags.get("soc") or "").strip()
    number = soc[6:].strip() if soc.lower().startswith("ascend") else soc
    options = {
        "framework": framework,
        "model": model,
        "output": model.with_suffix(""),
        "soc_version": f"Ascend{number.upper() if number.islower() else number}"
        if soc
        else SOME_CHIP,
        "input_format": "" if framework == TENSORFLOW else "NCHW" if images else "ND",
        "input_shape": ";".join(f"{x}:{_sizes(shape)}" for x, shape in shapes.items()),
        **dict(_of_flags(flags, outputs)),
    }
    if framework == TENSORFLOW:  # whose files declare no outputs
        options["out_nodes"] = ";".join(outputs.values())
    words = (
        f"--{name}={shlex.quote(str(value))}" for name, value in options.items() if value != ""
    )
    return " ".join(["atc", *words])


def _sizes(shape: Shape) -> str:
    return "YOUR_SHAPE" if shape == UNKNOWN_RANK else ",".join(map(str, shape))


def _of_flags(flags: Flags, outputs: Mapping[str, str]) -> Iterator[tuple[str, object]]:
    device = Device.of(flags)
    if flags.get("precision_mode") and device.mode:
        yield "precision_mode" + "_v2" * (device.mode.name in _MODES_V2), device.mode.name
    for keyword, flag in _FILES.items():
        if path := flags.get(keyword):
            if not isinstance(path, str | os.PathLike):
                raise ArgumentError(f"{keyword} must be a file, which atc can read")
            yield flag, path
    if not device.clips_weights:
        yield "is_weight_clip", 0
    if (allowed := flags.get("allow_hf32")) is not None:
        yield "allow_hf32", str(allowed).lower()
    yield "input_fp16_nodes", ";".join(device.float16_inputs)
    types = [(outputs.get(name, name), output_type_name(x)) for name, x in device.output_types]
    if any(name for name, _ in types):
        yield "out_nodes", ";".join(outputs.values())
    yield "output_type", ";".join(f"{name}:{kind}" if name else kind for name, kind in types)
