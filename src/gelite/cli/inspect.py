"""`gelite inspect`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from gelite.cli import options
from gelite.cli.console import JsonFlag, out, print_json
from gelite.cli.reports import printable

if TYPE_CHECKING:
    from gelite.graph.summary import Summary


def inspect(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A graph file of any kind, .om and its JSON too."),
    ],
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph into a .dot or .svg file.")
    ] = None,
    weights: options.WeightsOption = None,
    allow_outside_paths: options.OutsidePathsFlag = False,
    plugin: options.Plugins = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a graph's inputs, outputs and operators, and all that keeps it from running."""
    from gelite.formats.ge.reader import read_model
    from gelite.formats.graphviz import write_drawing
    from gelite.graph.summary import summarise

    summary = summarise(read_model(model, weights, allow_outside_paths=allow_outside_paths))
    if draw:
        write_drawing(draw, summary)
    if as_json:
        print_json(_document(summary))
    else:
        _print(summary)


def _document(summary: "Summary") -> dict[str, Any]:
    def described(tensor: str) -> dict[str, Any]:
        desc = summary.tensors.get(tensor)
        dtype = desc.dtype.name if desc and desc.dtype else None
        return {"dtype": dtype, "shape": desc and desc.shape}

    model = summary.model
    types = {node.name: node.type for node in model.nodes}
    return {
        "version": 1,
        "name": model.name,
        "kind": model.kind,
        "nodes": len(model.nodes),
        "dead_nodes": len(summary.dead_nodes),
        "inputs": [{"name": name, **described(f"{name}:0")} for name in summary.inputs],
        "outputs": [
            {"name": f"output{index}", "tensor": tensor, **described(tensor)}
            for index, tensor in enumerate(model.outputs)
        ],
        "parameters": summary.parameters,
        "parameter_bytes": summary.parameter_bytes,
        "operators": dict(_by_count(summary)),
        "runnable": not summary.problems,
        "problems": [
            {"node": x.node, "type": types.get(x.node or ""), "reason": str(x.error)}
            for x in summary.problems
        ],
    }


def _print(summary: "Summary") -> None:
    from rich.filesize import decimal

    from gelite.graph.model.problems import lines
    from gelite.graph.summary import tensor_text

    model, tensors = summary.model, summary.tensors
    dead = f" ({len(summary.dead_nodes):,} dead)" if summary.dead_nodes else ""
    out.print(printable(f"{model.name or 'unnamed'}: {model.kind}"))
    out.print(
        f"{len(model.nodes):,} nodes{dead}, "
        f"{summary.parameters:,} parameters ({decimal(summary.parameter_bytes)})"
    )
    _table(("input", "type"), ((x, tensor_text(tensors.get(f"{x}:0"))) for x in summary.inputs))
    _table(
        ("output", "type", "tensor"),
        ((f"output{i}", tensor_text(tensors.get(x)), x) for i, x in enumerate(model.outputs)),
    )
    _table(("operator", "nodes"), ((name, str(count)) for name, count in _by_count(summary)))
    if summary.problems:
        out.print("\nIt cannot run:", style="bold red")
        for line in lines(summary.problems):
            out.print(f"  {printable(line)}", soft_wrap=True)
    else:
        out.print("\nIt can run.", style="bold green")


def _by_count(summary: "Summary") -> list[tuple[str, int]]:
    return sorted(summary.operators.items(), key=lambda item: (-item[1], item[0]))


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    if table.rows:
        out.print()
        out.print(table)
