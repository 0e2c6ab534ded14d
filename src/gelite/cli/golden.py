"""`gelite golden`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gelite.cli.console import EXIT_BAD_INPUT, JsonFlag, err, out, print_json, printable
from gelite.cli.options import JobsOption, Plugins, SchedulerOption
from gelite.cli.progress import progress_bar

if TYPE_CHECKING:
    from gelite.verify import GoldenRun

_CASES_SHOWN = 25


def golden(
    folder: Annotated[Path, typer.Option("--out", help="The folder to fill.")],
    cases: Annotated[
        list[Path] | None,
        typer.Argument(help="atc --singleop JSON, msopst case JSON or ops-test-kit CSV."),
    ] = None,
    op: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Propose cases for this operator. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other data.")] = 0,
    naming: Annotated[
        str, typer.Option(help="Name the files as ops-test-kit or as msopst does.")
    ] = "ops-test-kit",
    npy: Annotated[bool, typer.Option("--npy", help="Write .npy files, not raw ones.")] = False,
    encoding: Annotated[
        str | None, typer.Option(help="That of a case file that is not Unicode, such as gbk.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Write every case again, even over another file's.")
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
    counts = {"written": len(good) - len(run.kept), "kept": len(run.kept), "bad": len(run.errors)}
    told = ", ".join(f"{n} {what}" for what, n in counts.items() if n or what == "written")
    out.print(printable(f"Cases in {run.out}: {told}"), soft_wrap=True)
