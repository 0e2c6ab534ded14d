"""`gelite inspect`."""

import reprlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from gelite.cli.console import JsonFlag, out, print_json, printable
from gelite.cli.load_options import Loading, with_load_options
from gelite.core.errors import ArgumentError

if TYPE_CHECKING:
    from gelite.cli.inspect_files import SourceFile
    from gelite.graph.custom.missing import Interface, SeenPort
    from gelite.graph.model.ir import Descriptor
    from gelite.graph.summary import Summary


@with_load_options
def inspect(
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL", help="A model file of any kind, also an .om file or its JSON."
        ),
    ],
    atc: Annotated[
        bool, typer.Option("--atc", help="Name the nodes that atc refuses or misreads.")
    ] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph into a .dot or .svg file.")
    ] = None,
    write_plugin: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the outline of a plugin for the missing operators."
        ),
    ] = None,
    as_json: JsonFlag = False,
    *,
    loading: Loading,
) -> None:
    """Show a model's inputs, outputs and operators, and why it cannot run, if it cannot."""
    from gelite.cli.inspect_files import source_file
    from gelite.core.tensor_spec import TensorSpec
    from gelite.formats.graphviz import write_drawing
    from gelite.formats.models import read_model
    from gelite.formats.plugin_skeleton import write_plugin_skeleton
    from gelite.graph.model.cutting import Cut
    from gelite.graph.summary import summarise

    summary = summarise(read_model(model, **loading.keywords()))
    inputs = {
        name: TensorSpec(desc.shape, desc.dtype)
        for name in summary.inputs
        if (desc := summary.tensors.get(f"{name}:0")) and desc.dtype
    }
    cut = Cut.of(loading.in_nodes, loading.out_nodes)
    source = source_file(
        model, cut, inputs, atc=atc, allow_outside_paths=loading.allow_outside_paths
    )
    if atc and not source:
        raise ArgumentError(
            f"{model}: --atc is for ONNX, TensorFlow and MindIR, not for a {summary.model.kind}"
        )
    if draw:
        write_drawing(draw, summary)
    if write_plugin:
        write_plugin_skeleton(write_plugin, summary.missing)
    if as_json:
        print_json(_document(summary, source))
    else:
        _print(summary, source)


def _counts(summary: "Summary", source: "SourceFile | None") -> tuple[Counter[str], int]:
    """The nodes of each type, and the dead ones, as the file has them."""
    if source:
        return source.contents.operators, source.contents.dead_nodes
    return summary.operators, len(summary.dead_nodes)


def _outputs(summary: "Summary") -> list[tuple[str, str]]:
    tensors = summary.model.outputs
    names = summary.model.output_names or [f"output{index}" for index in range(len(tensors))]
    return list(zip(names, tensors, strict=True))


def _document(summary: "Summary", source: "SourceFile | None") -> dict[str, Any]:
    def described(tensor: str) -> dict[str, Any]:
        return _tensor_document(summary.tensors.get(tensor))

    model, (operators, dead) = summary.model, _counts(summary, source)
    types = {node.name: node.type for node in model.nodes}
    return {
        "version": 1,
        "name": model.name,
        "kind": model.kind,
        "nodes": operators.total(),
        "dead_nodes": dead,
        "inputs": [{"name": name, **described(f"{name}:0")} for name in summary.inputs],
        "outputs": [
            {"name": name, "tensor": tensor, **described(tensor)}
            for name, tensor in _outputs(summary)
        ],
        "parameters": summary.parameters,
        "parameter_bytes": summary.parameter_bytes,
        "operators": dict(_by_count(operators)),
        "runnable": not summary.problems,
        "problems": [
            {
                "node": problem.node,
                "type": types.get(problem.node or ""),
                "reason": problem.reason,
                "pytorch_node": problem.pytorch_node or None,
            }
            for problem in summary.problems
        ],
        "missing_operators": [_interface_document(each) for each in summary.missing],
        "ignored_attributes": summary.ignored_attrs,
        **(source.document() if source else {}),
    }


def _tensor_document(desc: "Descriptor | None") -> dict[str, Any]:
    return {"dtype": desc.dtype.name if desc and desc.dtype else None, "shape": desc and desc.shape}


def _interface_document(interface: "Interface") -> dict[str, Any]:
    def ports(seen: "list[SeenPort]") -> list[dict[str, Any]]:
        return [
            {"name": name, "optional": optional, "tensors": list(map(_tensor_document, tensors))}
            for name, tensors, optional in seen
        ]

    return {
        "type": interface.type,
        "nodes": len(interface.nodes),
        "inputs": ports(interface.inputs),
        "outputs": ports(interface.outputs),
        "attributes": {name: reprlib.repr(value) for name, value in interface.attrs.items()},
    }


def _print(summary: "Summary", source: "SourceFile | None") -> None:
    from rich.filesize import decimal

    from gelite.graph.model.problems import lines
    from gelite.graph.summary import tensor_text

    model, tensors = summary.model, summary.tensors
    operators, unused = _counts(summary, source)
    dead = f" ({unused:,} dead)" if unused else ""
    details = source.heading() if source else ""
    out.print(printable(f"{model.name or 'unnamed'}: {model.kind}{details}"))
    out.print(
        f"{operators.total():,} nodes{dead}, "
        f"{summary.parameters:,} parameters ({decimal(summary.parameter_bytes)})"
    )
    _table(("input", "type"), ((x, tensor_text(tensors.get(f"{x}:0"))) for x in summary.inputs))
    _table(
        ("output", "type", "tensor"),
        ((name, tensor_text(tensors.get(x)), x) for name, x in _outputs(summary)),
    )
    _table(("operator", "nodes"), ((name, str(count)) for name, count in _by_count(operators)))
    ignored = summary.ignored_attrs.items()
    _table(("operator", "ignores the attributes"), ((x, ", ".join(names)) for x, names in ignored))
    for interface in summary.missing:
        _print_interface(interface)
    if summary.problems:
        out.print("\nIt cannot run:", style="bold red")
        for line in lines(summary.problems):
            out.print(f"  {printable(line)}", soft_wrap=True)
        if summary.missing:
            out.print("\n--write-plugin FILE begins a plugin for the missing operators.")
    else:
        out.print("\nIt can run.", style="bold green")
    if source:
        source.print_findings()


def _print_interface(interface: "Interface") -> None:
    from gelite.formats.plugin_skeleton import seen_text

    rows = [("input", port.name, seen_text(port)) for port in interface.inputs]
    rows += [("output", port.name, seen_text(port)) for port in interface.outputs]
    rows += [("attribute", name, reprlib.repr(value)) for name, value in interface.attrs.items()]
    _table((printable(f"{interface.type} is missing"), "name", "seen as"), rows)


def _by_count(operators: Counter[str]) -> list[tuple[str, int]]:
    return sorted(operators.items(), key=lambda item: (-item[1], item[0]))


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    if table.rows:
        out.print()
        out.print(table)
