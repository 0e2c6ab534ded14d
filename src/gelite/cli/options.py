"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from gelite.formats.plugins import load_plugin


def _load_plugins(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        load_plugin(path)
    return paths


# Declaring `plugin: Plugins = None` is enough: the files are loaded before the command starts.
Plugins: TypeAlias = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        callback=_load_plugins,
        help="A Python file that declares custom operators. Repeatable.",
    ),
]

ModelArgument: TypeAlias = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX model, or a GE graph as .air or text.")
]
WeightsOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--weights",
        metavar="FILE",
        help="Tensors that turn inputs into constants, or set variables.",
    ),
]
OutsidePathsFlag: TypeAlias = Annotated[
    bool,
    typer.Option("--allow-outside-paths", help="Read weight files outside the model's folder too."),
]
InputsOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="FILE",
        help="An .npz or .safetensors file, or NAME=FILE.npy or NAME=FILE.bin. Repeatable.",
    ),
]
RandomFlag: TypeAlias = Annotated[
    bool, typer.Option("--random", help="Draw the inputs that no file supplies.")
]
ShapesOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--shape", metavar="NAME=1,128", help="The shape of a random or .bin input. Repeatable."
    ),
]
AippOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--aipp", metavar="FILE", help="A static AIPP configuration; its inputs take uint8 images."
    ),
]
