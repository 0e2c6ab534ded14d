"""What all commands share: the version, the help, and text that is safe to print."""

import numpy as np
import pytest
from rich.table import Table
from typer.testing import CliRunner

import gelite.verify
from gelite.cli import app
from gelite.cli.console import complain, out, show_warning
from tests.support import run_command

RED, SHOWN = "\x1b[31m\x9b", r"\x1b[31m\x9b"


def test_version():
    done = run_command("--version")
    assert (done.returncode, done.stdout) == (0, f"gelite {gelite.__version__}\n")


@pytest.mark.parametrize("command", [[], ["run"], ["compare"]])
def test_help_gives_a_plain_flag_no_value(command):
    text = CliRunner().invoke(app, [*command, "--help"]).output
    assert "Show this message" in text
    assert "bool" not in text.lower()


def test_a_refusal_escapes_the_names_in_a_file(tmp_path):
    np.savez(tmp_path / "a.npz", **{RED: np.array([None])})
    with pytest.raises(gelite.Error) as refusal:
        gelite.verify.compare(tmp_path / "a.npz", tmp_path / "a.npz")
    assert SHOWN in str(refusal.value)


def test_so_does_everything_that_a_command_prints(capsys):
    table = Table("name")
    table.add_row(RED)
    out.print(table, RED)
    complain(OSError(2, "gone", RED))
    show_warning(RED)
    assert [text.count(SHOWN) for text in capsys.readouterr()] == [2, 2]
