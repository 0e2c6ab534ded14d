"""`gelite audit`."""

from pathlib import Path
from typing import Annotated

import typer

import gelite
from gelite.cli import options, reports
from gelite.cli.console import JsonFlag, err, printable
from gelite.cli.progress import compile_notice, progress_bar
from gelite.formats.destinations import require_destination


def audit(
    model: options.ModelArgument,
    more_inputs: options.MoreInputs = None,
    precision: Annotated[
        str, typer.Option(help="Round every tensor: float16 or bfloat16.")
    ] = "float16",
    precision_mode: Annotated[
        str | None,
        typer.Option(
            metavar="MODE",
            help="Round what this mode of atc does. For ONNX, force_fp16 is the default.",
        ),
    ] = None,
    soc: Annotated[
        str | None,
        typer.Option(metavar="CHIP", help="Such as Ascend310P3, which saturates."),
    ] = None,
    keep_dtype: Annotated[
        Path | None, typer.Option(metavar="FILE", help="atc's list of nodes to leave as they are.")
    ] = None,
    write_keep_dtype: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write such a list, with which a run has passed."),
    ] = None,
    modify_mixlist: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="atc's changes to the lists of a mixed mode."),
    ] = None,
    no_weight_clip: Annotated[
        bool, typer.Option("--no-weight-clip", help="As atc's --is_weight_clip=0.")
    ] = False,
    inputs: options.InputsOption = None,
    weights: options.WeightsOption = None,
    aipp: options.AippOption = None,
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
    single_rank: options.SingleRankFlag = False,
    plugin: options.Plugins = None,
    csv: reports.CsvOption = None,
    html: reports.HtmlOption = None,
    every_row: reports.AllFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find where a lower precision breaks a graph, and which nodes to keep in float32."""
    from gelite import verify
    from gelite.atc.precision_files import KEEP_DTYPE
    from gelite.cli.feeds import gather_feeds

    graph = gelite.load(
        model, weights, allow_outside_paths=allow_outside_paths, single_rank=single_rank
    )
    files = [*(inputs or ()), *(more_inputs or ())]
    feeds = gather_feeds(graph, files, shapes, random=random, seed=seed, aipp=aipp)
    reports.require_destinations(csv, html)
    if write_keep_dtype:
        require_destination(write_keep_dtype, KEEP_DTYPE)
    with gelite.use_backend(backend), compile_notice(), progress_bar("auditing") as progress:
        found = verify.audit(
            graph,
            feeds,
            precision,
            tolerance=tolerance,
            keep=keep or (),
            progress=progress,
            precision_mode=precision_mode or ("force_fp16" if write_keep_dtype else None),
            soc=soc,
            keep_dtype=keep_dtype,
            modify_mixlist=modify_mixlist,
            weight_clip=not no_weight_clip,
        )
    if write_keep_dtype and (found.passed or found.keep):
        found.write_keep_dtype(write_keep_dtype)
    elif write_keep_dtype:
        err.print(printable(f"gelite: no choice passes, so {write_keep_dtype} is not written"))
    reports.deliver(found, as_json, csv, html, every_row)
