"""`gelite golden`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gelite.cli.console import (
    EXIT_BAD_INPUT,
    EXIT_MISMATCH,
    JsonFlag,
    err,
    out,
    print_json,
    printable,
)
from gelite.cli.options import (
    AttrOption,
    JobsOption,
    Plugins,
    SchedulerOption,
    parse_attribute,
    parse_shape,
)
from gelite.cli.progress import progress_bar

if TYPE_CHECKING:
    from gelite.verify import GoldenRun

_CASES_SHOWN = 25


def golden(
    folder: Annotated[Path, typer.Option("--out", help="The folder to fill.")],
    cases: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Case files of ops-test-kit, msopst, atc --singleop or the community tasks."
        ),
    ] = None,
    op: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Propose cases for this operator. Repeatable."),
    ] = None,
    attr: AttrOption = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="2,8,128",
            help="The shape of the first input of --op, or as PORT=2,8 of another. Repeatable.",
        ),
    ] = None,
    golden_script: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Run this golden.py, in the vendor's convention, for the expected values.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed for the data.")] = 0,
    naming: Annotated[
        str, typer.Option(help="Name the files as ops-test-kit or as msopst does.")
    ] = "ops-test-kit",
    npy: Annotated[bool, typer.Option("--npy", help="Write .npy files, not raw ones.")] = False,
    encoding: Annotated[
        str | None,
        typer.Option(help="The encoding of a case file that is not Unicode, such as gbk."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Write every case again, even if another case file wrote one of that name.",
        ),
    ] = False,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
    plugin: Plugins = None,
    as_json: JsonFlag = False,
) -> None:
    """Write inputs and expected outputs for single-operator cases."""
    from gelite import verify

    with progress_bar("cases") as progress:
        run = verify.golden(
            cases or (),
            folder,
            op=op or (),
            attrs=dict(map(parse_attribute, attr or ())),
            shapes=dict(map(parse_shape, shape or ())),
            golden_script=golden_script,
            seed=seed,
            naming=naming,
            npy=npy,
            plugins=plugin or (),
            encoding=encoding,
            force=force,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    for name, error in run.errors.items():
        err.print(printable(f"gelite: {error} (case {name})"))
    if as_json:
        print_json(run.to_json())
    else:
        _print_run(run)
    if run.errors:
        raise typer.Exit(EXIT_BAD_INPUT)
    if run.disagreements:
        raise typer.Exit(EXIT_MISMATCH)


def _print_run(run: "GoldenRun") -> None:
    good = [case for case in run.cases if not case.error]
    for case in good:
        if len(good) <= _CASES_SHOWN or case.notes:
            inputs, outputs = (
                ", ".join(f"{x.dtype}{list(x.shape)}" for x in side if x and x.dtype)
                for side in (case.inputs, case.outputs)
            )
            out.print(printable(f"{case.name}: {case.op}({inputs}) -> {outputs}"), soft_wrap=True)
        for note in case.notes:
            out.print(printable(f"  note: {note}"), soft_wrap=True)
    counts = {
        "written": len(good) - len(run.kept),
        "kept": len(run.kept),
        "bad": len(run.errors),
        "on which the script and gelite disagree": len(run.disagreements),
    }
    told = ", ".join(f"{n} {what}" for what, n in counts.items() if n or what == "written")
    out.print(printable(f"Cases in {run.out}: {told}"), soft_wrap=True)
