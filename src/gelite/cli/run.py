"""`gelite run`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer
from rich.table import Table

import gelite
from gelite.cli import options
from gelite.cli.console import EXIT_MISMATCH, JsonFlag, out, print_json, print_notes, printable
from gelite.cli.device_options import with_device_options
from gelite.cli.load_options import Loading, with_load_options
from gelite.cli.profile import print_profile, timing_record
from gelite.cli.progress import compile_notice, progress_bar
from gelite.cli.reports import RuleOption, print_report
from gelite.core.dtypes import Array, canonical, float64, string
from gelite.core.errors import ArgumentError

if TYPE_CHECKING:
    from gelite.atc.device import Flags
    from gelite.graph.run.executor import Timing


def _option(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@with_device_options
@with_load_options
def run(
    model: options.ModelArgument,
    more_inputs: options.MoreInputs = None,
    inputs: options.InputsOption = None,
    random: options.RandomFlag = False,
    shapes: options.ShapesOption = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The seed for --random and --training.")
    ] = None,
    output: Annotated[
        Path | None,
        _option("--output", "Write the results: .npz, .safetensors, .npy or .bin.", "FILE"),
    ] = None,
    expect: Annotated[
        Path | None,
        _option(
            "--expect",
            "Compare the results with this file, and exit with 1 if they differ.",
            "FILE",
        ),
    ] = None,
    rule: RuleOption = None,
    fetch: Annotated[
        list[str] | None, _option("--fetch", "An inner tensor to return too. Repeatable.", "NODE:K")
    ] = None,
    dump: Annotated[
        Path | None, _option("--dump", "Run without passes, and write every tensor here.", "DIR")
    ] = None,
    profile: Annotated[
        bool, _option("--profile", "Run a second time, and show the time of each step.")
    ] = False,
    backend: Annotated[
        str, _option("--backend", "cpu (the default) or reference.", "NAME")
    ] = "cpu",
    skip_pass: Annotated[
        list[str] | None,
        _option(
            "--skip-pass",
            "Turn off this optimisation pass, or all of them with 'all'. Repeatable.",
            "NAME",
        ),
    ] = None,
    training: Annotated[bool, _option("--training", "Run Dropout nodes in training mode.")] = False,
    as_json: JsonFlag = False,
    *,
    loading: Loading,
    flags: "Flags",
) -> None:
    """Run a model, exactly or as a device would; save its outputs, or compare them."""
    from gelite.atc.device import names_a_device
    from gelite.atc.simulation import as_compiled
    from gelite.cli.feeds import gather_feeds
    from gelite.formats.tensors.tensor_files import (
        open_tensors,
        require_tensor_destination,
        write_tensors,
    )
    from gelite.verify.judge.comparison import compare_tensors
    from gelite.verify.judge.rules import parse_rule

    rule = rule or ("parts" if names_a_device(flags) else "scaled")
    parse_rule(rule)
    if dump and profile:
        raise ArgumentError("--dump runs without passes, so use --profile in a run of its own")
    settings: dict[str, Any] = {
        "passes": _passes(skip_pass or []),
        "training": training,
        "seed": seed,
    }
    graph = loading.load(model)
    with gelite.use_backend(backend):
        graph = as_compiled(graph, flags | {"aipp": None})
    print_notes(getattr(graph, "notes", ()))
    files = [*(inputs or ()), *(more_inputs or ())]
    feeds = gather_feeds(graph, files, shapes, random=random, seed=seed or 0, aipp=flags["aipp"])
    expected = None if expect is None else open_tensors(expect)
    if output:
        require_tensor_destination(output)
    fetch = fetch or []
    timings: list[Timing] = []
    with gelite.use_backend(backend), compile_notice():
        if dump:
            results = _run_and_dump(graph, feeds, fetch, dump, training, seed)
        else:
            with progress_bar("running") as advance:
                results = graph.run(
                    feeds, fetch, observer=lambda x: advance(x.index + 1, x.total), **settings
                )
        if profile:
            graph.run(feeds, fetch, observer=timings.append, **settings)
    if output:
        write_tensors(output, results)
    report = None
    if expect and expected is not None:
        judged = {name: x for name, x in results.items() if name not in fetch or name in expected}
        if expect.suffix.lower() == ".npy" and len(judged) == 1:
            expected = dict(zip(judged, expected.values(), strict=False))
        report = compare_tensors(judged, expected, rule)
    if as_json:
        document = {"version": 1, "outputs": [_record(*item) for item in results.items()]}
        document |= {"comparison": report.to_json()} if report is not None else {}
        print_json(document | ({"profile": list(map(timing_record, timings))} if profile else {}))
    else:
        if profile:
            print_profile(timings)
        if report is not None:
            print_report(report)
        else:
            _print_results(results)
    if report is not None and not report.passed:
        raise typer.Exit(EXIT_MISMATCH)


def _passes(skipped: Sequence[str]) -> list[str]:
    from gelite.graph.passes import PASS_NAMES

    for name in skipped:
        if name not in (*PASS_NAMES, "all"):
            raise ArgumentError(f"--skip-pass takes all, {', '.join(PASS_NAMES)}; got {name!r}")
    return [name for name in PASS_NAMES if name not in skipped and "all" not in skipped]


def _run_and_dump(
    graph: "gelite.Graph",
    feeds: Mapping[str, Array],
    fetch: Sequence[str],
    folder: Path,
    training: bool,
    seed: int | None,
) -> dict[str, Array]:
    from gelite.formats.tensors.run_dump import tensor_folder
    from gelite.graph.compile.construction import Mode
    from gelite.graph.graph import flow_of
    from gelite.graph.model.ir import tensor_name
    from gelite.graph.model.origins import FileNodes
    from gelite.graph.run.walk import Visit, walk

    file_nodes = FileNodes(flow_of(graph))
    with tensor_folder(folder) as write, progress_bar("dumping") as advance:

        def visit(seen: Visit) -> None:
            for at, array in enumerate(seen.outputs):
                if (index := file_nodes.position(tensor_name(seen.node.name, at))) is not None:
                    write(seen.node.label, index, array)
            advance(seen.index + 1, seen.total)

        return walk(graph, feeds, visit, fetch=fetch, dead_nodes=True, mode=Mode(training, seed))


def _record(name: str, array: Array) -> dict[str, Any]:
    record = {"name": name, "dtype": array.dtype.name, "shape": array.shape}
    if not array.size or canonical(array.dtype) == string or array.dtype.kind == "c":
        return record
    with np.errstate(all="ignore"):
        low, high, mean = array.min(), array.max(), array.mean(dtype=float64)
    return record | {"min": float(low), "max": float(high), "mean": float(mean)}


def _print_results(results: Mapping[str, Array]) -> None:
    table = Table("tensor", "dtype", "shape", "min", "max", "mean", box=None, pad_edge=False)
    for name, array in results.items():
        record = _record(name, array)
        figures = (f"{record[key]:.6g}" for key in ("min", "max", "mean") if key in record)
        table.add_row(printable(name), array.dtype.name, str(list(array.shape)), *figures)
    out.print(table if results else "The graph ran; it has no outputs.")
