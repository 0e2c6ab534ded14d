"""The `gelite` command: argument parsing and printing only."""

import os
import sys

import typer

from gelite.cli import audit, catalogue, compare, convert, golden, inspect, run, warmup
from gelite.cli.console import EXIT_BAD_INPUT, complain
from gelite.core.errors import Error

app = typer.Typer(
    help="Run the operators and graphs of Huawei's GraphEngine on an ordinary machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (
    run.run,
    inspect.inspect,
    golden.golden,
    compare.compare,
    audit.audit,
    convert.convert,
    catalogue.ops,
    warmup.warmup,
):
    app.command()(_command)


def main() -> None:
    """Exit with 0 on success, 1 if a comparison failed, and 2 on bad usage or input."""
    try:
        app(prog_name="gelite")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError, MemoryError) as error:
        complain(error)
        sys.exit(EXIT_BAD_INPUT)
