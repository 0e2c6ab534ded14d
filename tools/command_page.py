"""The page of the commands, from the same declarations as `--help`."""

import inspect

import typer

from gelite.cli import app

_HEAD = """<!-- make generate writes the rest of this page. -->
# Commands

The exit status is 0 on success, 1 if a comparison failed, and 2 on bad usage or input.
"""
_OWN = "Options"


def _row(parameter) -> str:
    names = parameter.opts if parameter.param_type_name == "option" else [parameter.name.upper()]
    value = f" {parameter.metavar}" if parameter.metavar and names[0].startswith("-") else ""
    spellings = ", ".join(f"`{name}{value * (at == 0)}`" for at, name in enumerate(names))
    return (
        "| " + " | ".join(x.replace("|", r"\|") for x in (spellings, parameter.help or "")) + " |"
    )


def _table(parameters) -> list[str]:
    return ["| Argument | Meaning |", "|---|---|", *map(_row, parameters), ""]


def command_page() -> str:
    lines, panels = [_HEAD], {}
    for name, command in typer.main.get_command(app).commands.items():
        groups = {}
        for each in (x for x in command.params if not x.hidden):
            groups.setdefault(each.rich_help_panel or _OWN, []).append(each)
        lines += [
            f"## gelite {name}\n",
            f"{inspect.cleandoc(command.help)}\n",
            *_table(groups.pop(_OWN)),
        ]
        for title in groups:
            link = f"[{title.lower()}](#{title.lower().replace(' ', '-')})"
            lines.append(f"It also has the options of {link}.\n")
        panels |= groups
    for title, parameters in panels.items():
        lines += [f"## {title}\n", *_table(parameters)]
    return "\n".join(lines)
