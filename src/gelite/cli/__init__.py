"""The `gelite` command: argument parsing and printing only."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gelite import __version__
from gelite.backends.cpu.runtime import parallel_compile
from gelite.cli import (
    adapt,
    audit,
    catalogue,
    compare,
    convert,
    extract,
    golden,
    infer,
    inspect,
    run,
    warmup,
)
from gelite.cli.console import EXIT_BAD_INPUT, complain, show_warning
from gelite.core.errors import Error
from gelite.formats.destinations import protecting_inputs


class _PlainFlags:
    """Typer's help would show `<bool>` after a flag, as if it took a value."""

    def get_params(self, ctx: Any) -> Any:
        params = super().get_params(ctx)  # type: ignore[misc]
        for param in params:
            if getattr(param, "is_flag", False):
                param.metavar = ""
        return params


class _Command(_PlainFlags, TyperCommand): ...


class _Group(_PlainFlags, TyperGroup): ...


app = typer.Typer(
    cls=_Group,
    help="Run the operators and graphs of Huawei's GraphEngine on an ordinary machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (
    run.run,
    inspect.inspect,
    adapt.adapt,
    infer.infer,
    golden.golden,
    compare.compare,
    audit.audit,
    extract.extract,
    convert.convert,
    catalogue.ops,
    warmup.warmup,
):
    app.command(cls=_Command)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gelite {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Only declares the options that come before a command."""


def main() -> None:
    """Exit with 0 on success, 1 if a comparison failed, and 2 on bad usage or input."""
    warnings.showwarning = show_warning
    parallel_compile.allowed = True
    atexit.register(gc.freeze)  # a last collection would take a fifth of a short run
    try:
        with protecting_inputs():
            app(prog_name="gelite")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError, MemoryError) as error:
        complain(error)
        sys.exit(EXIT_BAD_INPUT)
