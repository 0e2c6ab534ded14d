"""`gelite audit`."""

from typing import Annotated

import typer

import gelite
from gelite.cli import options, reports
from gelite.cli.console import JsonFlag
from gelite.cli.progress import compile_notice, progress_bar


def audit(
    model: options.ModelArgument,
    more_inputs: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    precision: Annotated[str, typer.Option(help="float16 or bfloat16.")] = "float16",
    inputs: options.InputsOption = None,
    weights: options.WeightsOption = None,
    random: options.RandomFlag = False,
    shapes: options.ShapesOption = None,
    seed: Annotated[int, typer.Option(min=0, help="For --random.")] = 0,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The relative error that outputs may have: 0.01, or 0.05 for bfloat16."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Leave this node in float32. Repeatable."),
    ] = None,
    backend: Annotated[str, typer.Option(help="For the lowered runs: cpu or reference.")] = "cpu",
    allow_outside_paths: options.OutsidePathsFlag = False,
    plugin: options.Plugins = None,
    csv: reports.CsvOption = None,
    html: reports.HtmlOption = None,
    every_row: reports.AllFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find where a lower precision breaks a graph, and which nodes to keep in float32."""
    from gelite import verify
    from gelite.cli.feeds import gather_feeds

    graph = gelite.load(model, weights, allow_outside_paths=allow_outside_paths)
    files = [*(inputs or ()), *(more_inputs or ())]
    feeds = gather_feeds(graph, files, shapes, random=random, seed=seed)
    with gelite.use_backend(backend), compile_notice(), progress_bar("auditing") as progress:
        found = verify.audit(
            graph, feeds, precision, tolerance=tolerance, keep=keep or (), progress=progress
        )
    reports.deliver(found, as_json, csv, html, every_row)
