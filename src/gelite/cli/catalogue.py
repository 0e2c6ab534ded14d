"""`gelite ops`."""

from typing import Annotated, Any

import typer
from rich.table import Table

from gelite.cli.console import JsonFlag, out, print_json
from gelite.cli.options import Plugins
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.pages import page, signature_line, summary
from gelite.core.declaration.registry import generations, lookup, operators
from gelite.core.declaration.schema import Input, Port


def ops(
    name: Annotated[str | None, typer.Argument(help="An operator whose page to show.")] = None,
    plugin: Plugins = None,
    as_json: JsonFlag = False,
) -> None:
    """List the operators, or show the page of one."""
    chosen = operators() if name is None else generations(name) or [lookup(name)]
    if as_json:
        print_json([_record(operator) for operator in chosen])
    elif name is None:
        table = Table("operator", "family", "summary", box=None, pad_edge=False)
        for operator in chosen:
            table.add_row(operator.label, operator.family, summary(operator))
        out.print(table)
    else:
        print("\n\n\n".join(f"{signature_line(each)}\n\n{page(each)}" for each in chosen))


def _record(operator: Operator) -> dict[str, Any]:
    schema = operator.schema
    return {
        "name": operator.name,
        "generation": str(operator.generation),
        "family": operator.family,
        "inputs": [_port_record(port) for port in schema.inputs],
        "outputs": [_port_record(port) for port in schema.outputs],
        "attrs": [
            {"name": attr.name, "type": attr.kind.value, "required": attr.required}
            | ({} if attr.required else {"default": _plain(attr.default)})
            for attr in schema.attrs.values()
        ],
        "doc": operator.doc,
        "behaviour": operator.grade.name.lower(),
        "choices": operator.choices,
    }


def _port_record(port: Port) -> dict[str, Any]:
    record = {"name": port.name, "dtypes": [d.name for d in port.dtypes], "dynamic": port.dynamic}
    return record | ({"optional": port.optional} if isinstance(port, Input) else {})


def _plain(default: Any) -> Any:
    return default if isinstance(default, int | float | str | tuple | None) else str(default)
