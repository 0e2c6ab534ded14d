"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from gelite.core.errors import ArgumentError
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import Shape
from gelite.formats.plugins import load_plugin

_Command: TypeAlias = Callable[..., None]
_SIZE = re.compile(r"-1|[0-9]{1,18}")


def option_group(keyword: str, gather: Callable[..., Any]) -> Callable[[_Command], _Command]:
    """A decorator that gives a command the parameters of `gather` as options. They take the place
    of its parameter `keyword`, which gets what `gather` returns."""
    added = inspect.signature(gather).parameters

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            gathered = gather(**{name: arguments.pop(name) for name in added})
            command(**arguments, **{keyword: gathered})

        own = inspect.signature(command)
        parameters = [x for x in own.parameters.values() if x.name != keyword]
        parameters += (x.replace(kind=x.KEYWORD_ONLY) for x in added.values())
        run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def parse_shape(text: str) -> tuple[str, Shape]:
    """`NAME=2,8` or `2x8`, as the name, which may be empty, and the sizes."""
    name, _, listed = text.rpartition("=")
    sizes = [x.strip() for x in listed.strip("[]() ").replace("x", ",").split(",") if x.strip()]
    if len(sizes) > MAX_RANK or not all(map(_SIZE.fullmatch, sizes)):
        raise ArgumentError(f"--shape must look like 2,8 or name=2,8, got {text!r}")
    return name, tuple(map(int, sizes))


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
    Path,
    typer.Argument(
        metavar="MODEL", help="An .onnx, frozen .pb, .mindir or .air file, or a GE text dump."
    ),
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
# What a shell makes of `--input *.npz` after the first file.
MoreInputs: TypeAlias = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]
RandomFlag: TypeAlias = Annotated[
    bool,
    typer.Option(
        "--random",
        help="Use random data for inputs that no file gives: floats in [0, 1), integers 0 or 1.",
    ),
]
ShapesOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--shape", metavar="NAME=1,128", help="The shape of a random or .bin input. Repeatable."
    ),
]
SingleRankFlag: TypeAlias = Annotated[
    bool,
    typer.Option(
        "--single-rank",
        help="The model runs on one device, so collective operators only copy their input.",
    ),
]


JobsOption: TypeAlias = Annotated[
    int, typer.Option("--jobs", "-j", help="The number of local processes.")
]
SchedulerOption: TypeAlias = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]


InNodesOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--in-nodes",
        "--in_nodes",
        metavar="A;B",
        help="Cut the model, so that these tensors become its inputs.",
    ),
]
OutNodesOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--out-nodes",
        "--out_nodes",
        metavar="A;B",
        help="Cut the model, so that these tensors become its outputs.",
    ),
]


def parse_attribute(text: str) -> tuple[str, Any]:
    from gelite.formats.cases.csv_table import literal

    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentError(f"--attr must look like epsilon=1e-5, got {text!r}")
    return name.strip(), literal(f"--attr {name}", value.strip())


AttrOption: TypeAlias = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="An attribute of --op. Repeatable.")
]
