"""`gelite warmup`."""

from pathlib import Path
from typing import Annotated

import typer

import gelite
from gelite.cli import options
from gelite.cli.console import JsonFlag, out, print_json
from gelite.cli.progress import compile_notice, progress_bar
from gelite.core.declaration.registry import lookup, operators
from gelite.core.dtypes import as_dtype
from gelite.core.errors import ArgumentError


def warmup(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPERATOR]...",
            help="The operators to compile. By default all, unless --model is given.",
        ),
    ] = None,
    dtypes: Annotated[
        list[str] | None,
        typer.Option("--dtype", help="By default float32 and float16. Repeatable."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Compile what this graph needs, by running it once.")
    ] = None,
    inputs: options.InputsOption = None,
    weights: options.WeightsOption = None,
    shapes: options.ShapesOption = None,
    plugin: options.Plugins = None,
    as_json: JsonFlag = False,
) -> None:
    """Compile CPU kernels into the cache, so that later runs start at once."""
    from gelite.backends.cpu.runtime import disk_cache
    from gelite.cli.feeds import gather_feeds
    from gelite.verify.warmup import warm, warmable

    if model is None and (inputs or weights or shapes):
        raise ArgumentError("--input, --weights and --shape need --model")
    chosen = [lookup(name) for name in names or ()] if names or model else operators()
    work = warmable(chosen, [as_dtype(name) for name in dtypes or ("float32", "float16")])
    folder = disk_cache.writable_folder()
    with compile_notice(), progress_bar("compiling") as advance:
        if model is not None:
            graph = gelite.load(model, weights)
            graph.run(gather_feeds(graph, inputs, shapes, random=True))
        for done, (label, dtype) in enumerate(work, 1):
            warm(label, dtype)
            advance(done, len(work))
    kernels = len(disk_cache.entries(folder))
    if as_json:
        print_json({"version": 1, "cache": str(folder), "kernels": kernels})
    else:
        shipped = len(disk_cache.entries(disk_cache.SHIPPED))
        out.print(f"{kernels} kernels are ready in {folder}, beside {shipped} that came compiled")
