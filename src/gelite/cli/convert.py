"""`gelite convert`."""

from pathlib import Path
from typing import Annotated

import typer

from gelite.cli.console import EXIT_BAD_INPUT, JsonFlag, err, out, print_json, printable
from gelite.cli.options import Plugins


def convert(
    dump: Annotated[Path, typer.Argument(help="An NPU dump file, or a folder of them.")],
    folder: Annotated[Path, typer.Option("--out", help="The folder for the .npy files.")],
    inputs: Annotated[
        bool, typer.Option("--inputs", help="Write each kernel's inputs too.")
    ] = False,
    keep_layout: Annotated[
        bool, typer.Option("--keep-layout", help="Leave the tensors in their device layouts.")
    ] = False,
    plugin: Plugins = None,
    as_json: JsonFlag = False,
) -> None:
    """Convert NPU dump files to .npy files in plain layouts."""
    from gelite.verify import convert_dump
    from gelite.verify.reports.sheet import counted

    result = convert_dump(dump, folder, inputs=inputs, keep_layout=keep_layout)
    for line in (*result.notes, *result.errors):
        err.print(printable(f"gelite: {line}"))
    if as_json:
        print_json({"version": 1, **vars(result), "written": list(map(str, result.written))})
    else:
        out.print(printable(f"Wrote {counted(len(result.written), 'file')} to {folder}"))
    if result.errors:
        raise typer.Exit(EXIT_BAD_INPUT)
