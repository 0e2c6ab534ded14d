"""`gelite audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gelite
from gelite.cli import options, reports
from gelite.cli.console import JsonFlag, err, printable
from gelite.cli.device_options import with_device_options
from gelite.cli.extract import offer
from gelite.cli.load_options import Loading, with_load_options
from gelite.cli.progress import compile_notice, progress_bar
from gelite.formats.destinations import require_destination

if TYPE_CHECKING:
    from gelite.atc.device import Flags


@with_device_options
@with_load_options
def audit(
    model: options.ModelArgument,
    more_inputs: options.MoreInputs = None,
    precision: Annotated[
        str, typer.Option(help="Round every tensor: float16 or bfloat16.")
    ] = "float16",
    write_keep_dtype: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write a keep_dtype file for atc, after a run with it has passed."
        ),
    ] = None,
    inputs: options.InputsOption = None,
    input_set: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="Many samples: a folder of .npz files, or ais_bench's folders."
        ),
    ] = None,
    random: options.RandomFlag = False,
    shapes: options.ShapesOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed for --random.")] = 0,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The relative error that outputs may have: 0.01, or 0.05 for bfloat16."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Leave this node in float32. Repeatable."),
    ] = None,
    backend: Annotated[str, typer.Option(help="cpu or reference.")] = "cpu",
    csv: reports.CsvOption = None,
    html: reports.HtmlOption = None,
    every_row: reports.AllFlag = False,
    as_json: JsonFlag = False,
    *,
    loading: Loading,
    flags: "Flags",
) -> None:
    """Find where a lower precision breaks a graph, and which nodes to keep in float32."""
    from gelite import verify
    from gelite.atc.precision_files import KEEP_DTYPE
    from gelite.cli.feeds import gather_feeds

    graph = loading.load(model)
    files = [*(inputs or ()), *(more_inputs or ())]
    feeds = None
    if files or random or not input_set:
        feeds = gather_feeds(graph, files, shapes, random=random, seed=seed, aipp=flags["aipp"])
    if write_keep_dtype and not flags["precision_mode"]:
        flags["precision_mode"] = "force_fp16"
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
            input_set=input_set,
            shapes=dict(map(options.parse_shape, shapes or ())),
            **flags,
        )
    if write_keep_dtype and (found.passed or found.keep):
        found.write_keep_dtype(write_keep_dtype)
    elif write_keep_dtype:
        err.print(printable(f"gelite: no choice passes, so {write_keep_dtype} is not written"))
    given: dict[str, Any] = {
        "--input": files,
        "--random": random,
        "--shape": shapes,
        "--seed": seed,
    }
    if found.worst_sample and found.worst_sample.lower().endswith(".npz"):
        given = {"--input": found.worst_sample}
    elif found.worst_sample:
        given = {}
    rows = () if found.passed or not given else found.nodes
    worst = (found.out_of_range or found.lossiest)[:1] if rows else []
    culprits = [name for row in rows if [row.node] == worst for name in (row.node, *row.fused)]
    given |= loading.by_option()
    flags["precision_mode"] = found.mode
    reports.deliver(
        found, as_json, csv, html, every_row, offer(graph, model, culprits, given, flags)
    )
