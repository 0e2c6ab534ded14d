"""`gelite extract`, and the offer of it that `audit` and `compare` make."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gelite
from gelite.cli import options
from gelite.cli.console import out, printable
from gelite.cli.device_options import as_arguments, with_device_options
from gelite.cli.load_options import Loading, with_load_options

if TYPE_CHECKING:
    from gelite.atc.device import Flags


@with_device_options
@with_load_options
def extract(
    model: options.ModelArgument,
    nodes: Annotated[
        list[str], typer.Option("--node", metavar="NAME", help="A node to extract. Repeatable.")
    ],
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to create.")],
    more_inputs: options.MoreInputs = None,
    inputs: options.InputsOption = None,
    dump: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take the nodes' inputs from this NPU dump.")
    ] = None,
    random: options.RandomFlag = False,
    shapes: options.ShapesOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed for --random.")] = 0,
    *,
    loading: Loading,
    flags: "Flags",
) -> None:
    """Save some nodes as a small model, with their real inputs and their expected outputs."""
    from gelite import verify
    from gelite.cli.feeds import gather_feeds

    files, feeds = [*(inputs or ()), *(more_inputs or ())], None
    if files or random or not dump:
        graph = loading.load(model)
        feeds = gather_feeds(graph, files, shapes, random=random, seed=seed, aipp=flags["aipp"])
    written = verify.extract(
        model,
        nodes,
        feeds,
        folder,
        dump=dump,
        **loading.keywords(),
        **flags,
    )
    out.print(printable(f"Wrote {written}, with inputs.npz and expected.npz"), soft_wrap=True)


def offer(
    graph: "gelite.Graph",
    model: Path,
    nodes: Sequence[str],
    given: Mapping[str, Any],
    flags: "Flags",
) -> list[str]:
    """Lines with the command that extracts `nodes`. `given` has the values of other options."""
    from gelite.graph.graph import flow_of
    from gelite.graph.model.origins import FileNodes

    known = FileNodes(flow_of(graph)).nodes
    if not (nodes and all(name in known and known[name].parts for name in nodes)):
        return []  # they lie in a subgraph, or the compiler has added them
    words = ["gelite", "extract", str(model), *(f"--node={name}" for name in nodes)]
    for name, value in given.items():
        values = value if isinstance(value, list) else [value] if value else []
        words += (name if each is True else f"{name}={each}" for each in values)
    command = shlex.join([*words, *as_arguments(flags), "--out=extracted"])
    return ["To make that node a model of its own, with the inputs that it saw:", f"  {command}"]
