"""`gelite infer`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gelite
from gelite.cli import options
from gelite.cli.console import EXIT_BAD_INPUT, JsonFlag, out, print_json, print_notes, printable
from gelite.cli.device_options import with_device_options
from gelite.cli.load_options import Loading, with_load_options
from gelite.cli.progress import compile_notice, progress_bar
from gelite.core.errors import ArgumentError

if TYPE_CHECKING:
    from gelite.atc.device import Flags
    from gelite.verify import Inference

# What ais_bench takes, and only a device needs.
_WITHOUT_EFFECT = (
    "--device", "-d", "--loop", "-l", "--warmup_count", "--outputSize", "--output_size", "--debug",
    "--display_all_summary", "--acl_json_path", "--pipeline", "--threads",
)  # fmt: skip


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@with_device_options
@with_load_options
def infer(
    model: Annotated[Path, _option("The model, before atc compiles it.", "FILE", "--model", "-m")],
    input: Annotated[
        str | None,
        _option(
            "A folder of .bin or .npy files for each input, or a list of files.",
            "DIR,..",
            "--input",
            "-i",
        ),
    ] = None,
    output: Annotated[
        str | None, _option("The folder for the results.", "DIR", "--output", "-o")
    ] = None,
    dirname: Annotated[
        str | None,
        _option(
            "A folder inside --output. Give it to resume.",
            "NAME",
            "--output_dirname",
            "--output-dirname",
        ),
    ] = None,
    outfmt: Annotated[str, _option("BIN (the default), NPY or TXT.", "FORMAT", "--outfmt")] = "BIN",
    axis: Annotated[
        int, _option("The outputs' batch axis; by default 0.", "N", "--output_batchsize_axis")
    ] = 0,
    batchsize: Annotated[
        int | None,
        _option("Used only to compute the throughput.", "N", "--batchsize", "--batch_size"),
    ] = None,
    shapes: Annotated[
        str | None,
        _option(
            'The shapes of dynamic inputs, such as "a:1,600;b:1,600".',
            "SHAPES",
            "--dymShape",
            "--dymDims",
            "--input_shape",
        ),
    ] = None,
    dym_batch: Annotated[
        int | None, _option("The value of a dynamic batch size.", "N", "--dymBatch")
    ] = None,
    dym_hw: Annotated[
        str | None, _option("The values of a dynamic height and width.", "H,W", "--dymHW")
    ] = None,
    from_npy_shapes: Annotated[
        str,
        _option(
            "Take the shapes from .npy files.",
            "1",
            "--auto_set_dymshape_mode",
            "--auto_set_dymdims_mode",
        ),
    ] = "0",
    without_effect: Annotated[list[str] | None, typer.Option(*_WITHOUT_EFFECT, hidden=True)] = None,
    jobs: options.JobsOption = 1,
    scheduler: options.SchedulerOption = None,
    backend: Annotated[
        str, _option("cpu (the default) or reference.", "NAME", "--backend")
    ] = "cpu",
    as_json: JsonFlag = False,
    *,
    loading: Loading,
    flags: "Flags",
) -> None:
    """Run a model on a data set, exactly or as a device would, with ais_bench's flags and files."""
    from gelite import verify

    switch = from_npy_shapes.strip().lower()
    if switch not in ("0", "1", "false", "true"):
        raise ArgumentError(f"--auto_set_dymshape_mode takes 0 or 1, got {from_npy_shapes!r}")
    graph = loading.load(model)
    with (
        gelite.use_backend(backend),
        compile_notice(),
        progress_bar("inferring", logged=True) as progress,
    ):
        done = verify.infer(
            graph,
            input,
            output,
            output_dirname=dirname,
            outfmt=outfmt,
            output_batchsize_axis=axis,
            batchsize=batchsize,
            shapes=shapes,
            dym_batch=dym_batch,
            dym_hw=dym_hw,
            from_npy_shapes=switch in ("1", "true"),
            jobs=jobs,
            scheduler=scheduler,
            plugins=loading.plugin or (),
            progress=progress,
            on_error=lambda reason: print_notes([reason]),
            **flags,
        )
    print_notes(done.notes)
    if as_json:
        print_json(done.to_json())
    else:
        _print(done)
    if done.errors:
        raise typer.Exit(EXIT_BAD_INPUT)


def _print(done: "Inference") -> None:
    counts = {"done": done.samples, "bad": len(done.errors)}
    told = ", ".join(f"{count} {what}" for what, count in counts.items() if count or what == "done")
    earlier = (
        f"; {done.resumed} of {len(done.runs)} runs were there already" if done.resumed else ""
    )
    where = f" in {done.folder}" if done.folder else ""
    out.print(printable(f"Samples{where}: {told}{earlier}"), soft_wrap=True)
    timings = done.timings()
    out.print(
        f"On this machine, a run takes {timings['NPU_compute_time']['mean']:.3g} ms: "
        f"throughput {timings['throughput']:.4g} a second"
    )
