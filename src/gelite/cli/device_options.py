"""atc's flags, for the commands that simulate a device. Each takes atc's own spelling too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from gelite.cli.options import option_group
from gelite.core.errors import ArgumentError

_PANEL = "The simulated device"


def _option(name: str, metavar: str | None, text: str, *others: str) -> Any:
    names = dict.fromkeys([name, f"--{name[2:].replace('-', '_')}", *others])
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=_PANEL, show_default=False
    )


def _flags(
    soc: Annotated[
        str | None,
        _option("--soc", "CHIP", "The chip to simulate, such as Ascend310P3.", "--soc_version"),
    ] = None,
    precision_mode: Annotated[
        str | None,
        _option(
            "--precision-mode",
            "MODE",
            "atc's precision mode. The default is force_fp16.",
            "--precision_mode_v2",
        ),
    ] = None,
    keep_dtype: Annotated[
        Path | None,
        _option(
            "--keep-dtype",
            "FILE",
            "atc's list of nodes that keep their dtype: a name or OpType::TYPE on each line.",
        ),
    ] = None,
    modify_mixlist: Annotated[
        Path | None,
        _option(
            "--modify-mixlist",
            "FILE",
            "atc's JSON file that changes the lists of a mixed-precision mode.",
        ),
    ] = None,
    no_weight_clip: Annotated[
        bool,
        typer.Option(
            "--no-weight-clip",
            help="Like atc's --is_weight_clip=0: large weights become inf.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
    allow_hf32: Annotated[
        str | None,
        _option(
            "--allow-hf32",
            "true|false",
            "Use HF32 in all float32 cube nodes, or in none. By default, in convolutions.",
        ),
    ] = None,
    input_fp16_nodes: Annotated[
        str | None, _option("--input-fp16-nodes", "A;B", "Inputs that are fed as float16.")
    ] = None,
    output_type: Annotated[
        str | None,
        _option(
            "--output-type",
            "TYPE",
            "The dtype of all outputs, such as FP16; or of one, as NODE:0:FP16.",
        ),
    ] = None,
    aipp: Annotated[
        Path | None,
        _option(
            "--aipp",
            "FILE",
            "A static AIPP configuration; its inputs take uint8 images.",
            "--insert_op_conf",
        ),
    ] = None,
) -> dict[str, Any]:
    """The keywords of `gelite.atc.simulate`."""
    switch = allow_hf32 and allow_hf32.strip().lower()
    if switch not in (None, "true", "false"):
        raise ArgumentError(f"--allow-hf32 takes true or false, got {allow_hf32!r}")
    return {
        "soc": soc,
        "precision_mode": precision_mode,
        "keep_dtype": keep_dtype,
        "modify_mixlist": modify_mixlist,
        "weight_clip": not no_weight_clip,
        "allow_hf32": switch and switch == "true",
        "input_fp16_nodes": input_fp16_nodes,
        "output_type": output_type,
        "aipp": aipp,
    }


with_device_options = option_group("flags", _flags)


def as_arguments(flags: Mapping[str, Any]) -> list[str]:
    """The words of a command line that give these keywords."""
    words = ["--no-weight-clip"] * (flags.get("weight_clip") is False)
    for name, value in flags.items():
        if value is not None and name != "weight_clip":
            text = str(value).lower() if isinstance(value, bool) else value
            words.append(f"--{name.replace('_', '-')}={text}")
    return words
