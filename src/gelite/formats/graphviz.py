"""Draws a graph, as Graphviz source or, through Graphviz, as SVG."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.formats.atomic import write_text
from gelite.graph.model import ir
from gelite.graph.summary import Summary, tensor_text

MAX_SVG_NODES = 5000

_LAYOUT_SECONDS = 300
_LONGEST_LABEL = 80
_FAULTY, _DEAD, _BOUNDARY, _ORDINARY = "#f4b6b6", "#eeeeee", "#cfe3f7", "white"


def write_drawing(path: Path, summary: Summary) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".dot", ".gv", ".svg"):
        raise ArgumentError(f"{path}: a drawing's name must end in .dot or .svg")
    source = "".join(f"{line}\n" for line in _dot(summary))
    if suffix == ".svg":
        source = _as_svg(source, len(_drawn(summary)))
    write_text(path, source)


def _drawn(summary: Summary) -> list[ir.Node]:
    """Constants would double the nodes, so a sound one is only a line in its readers' boxes."""
    faulty = {problem.node for problem in summary.problems}
    nodes = summary.model.nodes
    return [node for node in nodes if node.type not in ir.CONSTANT_TYPES or node.name in faulty]


def _dot(summary: Summary) -> Iterator[str]:
    nodes = _drawn(summary)
    ids = {node.name: f"n{number}" for number, node in enumerate(nodes)}
    colours = dict.fromkeys(summary.dead_nodes, _DEAD)
    colours |= {problem.node: _FAULTY for problem in summary.problems if problem.node}
    yield "digraph {"
    yield '  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11]'
    yield "  edge [fontname=Helvetica, fontsize=9]"
    for node in nodes:
        lines = [node.type, node.name] if node.name != node.type else [node.type]
        for tensor in filter(None, node.inputs):
            text = tensor_text(summary.tensors.get(tensor))
            if source := ids.get(ir.producer_name(tensor)):
                yield f"  {source} -> {ids[node.name]} [label={_label([f' {text}'])}]"
            else:
                lines.append(f"constant {text}")
        for source in filter(None, map(ids.get, node.after)):
            yield f"  {source} -> {ids[node.name]} [style=dashed]"
        at_boundary = node.type in (*ir.INPUT_TYPES, "NetOutput")
        colour = colours.get(node.name, _BOUNDARY if at_boundary else _ORDINARY)
        yield f'  {ids[node.name]} [label={_label(lines)}, fillcolor="{colour}"]'
    yield "}"


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(map(_escaped, lines)) + '"'


def _escaped(line: str) -> str:
    if len(line) > _LONGEST_LABEL:
        line = f"...{line[-_LONGEST_LABEL:]}"
    shown = "".join(char if char.isprintable() else "?" for char in line)
    return shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _as_svg(source: str, nodes: int) -> str:
    instead = "write a .dot file instead"
    if nodes > MAX_SVG_NODES:
        raise UnsupportedError(f"an SVG may have {MAX_SVG_NODES} nodes, got {nodes}; {instead}")
    if (program := shutil.which("dot")) is None:
        raise UnsupportedError(
            f"an SVG needs the dot program of Graphviz; install it, or {instead}"
        )
    try:
        return subprocess.run(
            [program, "-Tsvg"],
            input=source,
            capture_output=True,
            encoding="utf-8",
            check=True,
            timeout=_LAYOUT_SECONDS,
        ).stdout
    except subprocess.SubprocessError as error:
        raise UnsupportedError(f"Graphviz could not draw the graph ({error}); {instead}") from None
