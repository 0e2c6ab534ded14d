"""`gelite compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gelite.cli import options, reports
from gelite.cli.console import JsonFlag
from gelite.cli.device_options import with_device_options
from gelite.cli.extract import offer
from gelite.cli.load_options import Loading, with_load_options
from gelite.cli.progress import progress_bar
from gelite.core.errors import ArgumentError

if TYPE_CHECKING:
    from gelite.atc.device import Flags
    from gelite.verify.reports.report import Report

_GRAPH_SUFFIXES = (".air", ".txt", ".pbtxt", ".om", ".json", ".onnx", ".pb")


@with_device_options
@with_load_options
def compare(
    actual: Annotated[
        Path,
        typer.Argument(help="A tensor file, a folder of results, a dump, or an Ascend C project."),
    ],
    expected: Annotated[
        Path | None,
        typer.Argument(help="A tensor file, a folder, a golden folder, or the dump's model."),
    ] = None,
    more_inputs: options.MoreInputs = None,
    rule: reports.RuleOption = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPE",
            help="The dtype of raw files, such as float16; or of one file, as indices=int32.",
        ),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="2,8,128",
            help="The plain shape of raw files. With --op, PORT=2,8 gives that of one input.",
        ),
    ] = None,
    layout: Annotated[
        str | None,
        typer.Option(help="The device layout of ACTUAL, such as NC1HWC0 or FRACTAL_Z:HWCN."),
    ] = None,
    op: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Compute the expected values with this operator, from the project's inputs.",
        ),
    ] = None,
    attr: options.AttrOption = None,
    inputs: options.InputsOption = None,
    fusion_map: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The compiled model (.om or JSON), for fused kernels."),
    ] = None,
    csv: reports.CsvOption = None,
    html: reports.HtmlOption = None,
    every_row: reports.AllFlag = False,
    as_json: JsonFlag = False,
    *,
    loading: Loading,
    flags: "Flags",
) -> None:
    """Compare tensors, folders or a device's results; or find the faulty node in an NPU dump."""
    from gelite import verify
    from gelite.atc.device import Device, names_a_device

    if more_inputs and not inputs:
        raise ArgumentError(f"compare takes two paths, got also {more_inputs[0]}")
    reports.require_destinations(csv, html)
    aipp, on_device = flags["aipp"], names_a_device(flags)
    if expected and _is_graph(expected, actual):
        from gelite.cli.feeds import gather_feeds
        from gelite.verify.dumps.dump_comparison import holds_dump

        if dtype or shape or layout or op or attr:
            raise ArgumentError("a dump takes no --dtype, --shape, --layout, --op or --attr")
        graph = loading.load(expected)
        feeds = gather_feeds(graph, [*inputs, *(more_inputs or ())], aipp=aipp) if inputs else None
        found: Report
        culprits: list[str] = []
        if holds_dump(actual):
            with progress_bar("comparing") as progress:
                found = verify.compare_dump(
                    actual,
                    graph,
                    feeds,
                    fusion_map=fusion_map,
                    rule=rule,
                    progress=progress,
                    **flags,
                )
            first = (row for row in found.nodes if [row.node] == found.at_fault[:1])
            culprits = next((list(row.covers) for row in first), [])
        elif on_device and not (rule or fusion_map):
            found = verify.compare_outputs(actual, graph, feeds, **flags)
        else:
            raise ArgumentError(
                f"{actual}: it holds no dump files; to judge a device's final outputs, give --soc "
                "and no --rule"
            )
        given = {
            "--dump": actual,
            "--input": [*(inputs or ()), *(more_inputs or ())],
            **loading.by_option(),
        }
        lines = offer(graph, expected, culprits, given, {"aipp": aipp})
        reports.deliver(found, as_json, csv, html, every_row, lines)
        return
    if inputs or aipp or fusion_map or loading.weights or loading.in_nodes or loading.out_nodes:
        raise ArgumentError(
            "--input, --weights, --aipp, --fusion-map and cuts need a model as EXPECTED"
        )
    if on_device and not rule:
        from gelite.verify.auditing.audit import TOLERANCES

        mode = Device.of(flags).mode
        rule = f"parts:{TOLERANCES[mode.precision]:g}" if mode else None
    shapes = dict(map(options.parse_shape, shape or ()))
    judged = verify.compare(
        actual,
        expected,
        rule or "scaled",
        dtype={name: kind for name, _, kind in (x.rpartition("=") for x in dtype or ())},
        shape=shapes.pop("", None),
        layout=layout,
        op=op,
        shapes=shapes,
        attrs=dict(map(options.parse_attribute, attr or ())),
    )
    reports.deliver(judged, as_json, csv, html, every_row)


def _is_graph(expected: Path, actual: Path) -> bool:
    from gelite.formats.tensors.tensor_files import SUFFIXES

    suffix = expected.suffix.lower()
    holds_tensors = suffix in (*SUFFIXES, ".bin")
    likely = suffix in _GRAPH_SUFFIXES or (actual.is_dir() and not holds_tensors)
    return likely and expected.is_file()
