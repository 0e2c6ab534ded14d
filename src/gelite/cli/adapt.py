"""`gelite adapt`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gelite.cli import options
from gelite.cli.console import EXIT_MISMATCH, JsonFlag, out, print_json, printable
from gelite.cli.device_options import with_device_options
from gelite.core.errors import ArgumentError

if TYPE_CHECKING:
    from gelite.atc.device import Flags
    from gelite.verify import Adaptation


@with_device_options
def adapt(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX model.")],
    destination: Annotated[Path, typer.Option("--out", metavar="FILE", help="The new model.")],
    more_inputs: options.MoreInputs = None,
    inputs: options.InputsOption = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option(
            "--shape",
            metavar="NAME=1,128",
            help="Fix an input's sizes; -1 stays dynamic. Repeatable.",
        ),
    ] = None,
    opset: Annotated[
        int | None,
        typer.Option(
            help="From 11 to 18. By default, the nearest one for which atc has the plugins."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed for random inputs.")] = 0,
    in_nodes: options.InNodesOption = None,
    out_nodes: options.OutNodesOption = None,
    allow_outside_paths: options.OutsidePathsFlag = False,
    plugin: options.Plugins = None,
    as_json: JsonFlag = False,
    *,
    flags: "Flags",
) -> None:
    """Rewrite an ONNX model so that atc takes it, check the result, and print the atc command."""
    from gelite import verify
    from gelite.cli.feeds import gather_feeds

    sizes = dict(map(options.parse_shape, shapes or ()))
    if "" in sizes:
        raise ArgumentError("--shape must name its input, as in name=1,128")
    files = [*(inputs or ()), *(more_inputs or ())]
    done = verify.adapt(
        model,
        destination,
        partial(gather_feeds, inputs=files, aipp=flags["aipp"]) if files else None,
        shapes=sizes,
        opset=opset,
        inputs=in_nodes,
        outputs=out_nodes,
        seed=seed,
        allow_outside_paths=allow_outside_paths,
        **flags,
    )
    if as_json:
        print_json(_document(done))
    else:
        _print(done, "your inputs" if files else "inputs drawn at random")
    if not done.passed:
        raise typer.Exit(EXIT_MISMATCH)


def _document(done: "Adaptation") -> dict[str, Any]:
    mending = done.mending
    return {
        "version": 1,
        "passed": done.passed,
        "files": list(map(str, done.files)),
        "command": done.command if done.files else None,
        "opsets": mending.opsets,
        "nodes": done.nodes,
        "rewritten": [
            {"type": type, "reason": reason, "nodes": names}
            for (type, reason), names in mending.rewritten.items()
        ],
        "proof": done.proof._asdict(),
        "unmended": [finding._asdict() for finding in done.unmended],
        "unproved": done.unproved,
        "notes": done.notes,
    }


def _print(done: "Adaptation", inputs: str) -> None:
    from gelite.cli.inspect_files import nodes_text, print_findings
    from gelite.graph.model.problems import some_of

    def say(line: str, style: str | None = None) -> None:
        out.print(printable(line), soft_wrap=True, style=style)

    (old, new), proof = done.mending.opsets, done.proof
    opset = f"Opset {old} stays" if old == new else f"Opset {old} becomes {new}"
    say(f"{opset}, and {done.nodes[0]:,} nodes become {done.nodes[1]:,}.")
    for (type, reason), names in done.mending.rewritten.items():
        say(f"  Rewrote {nodes_text([type], names)}: {reason}.")
    if done.mending.renamed:
        say(f"  Renamed the nodes whose names were taken: {done.mending.renamed}.")
    if proof.fault:
        say(f"FAIL: nothing is written, as the models differ: {proof.fault}.", "bold red")
        return
    if done.unproved:
        say(
            f"Not compared: all from {some_of(done.unproved)} on, which gelite cannot run.",
            "bold red",
        )
    compared = "Up to there, the" if done.unproved else "The"
    say(f"{compared} two models agree on {inputs}: the relative error is {proof.error:.2g}.")
    say(f"Wrote {' and '.join(map(str, done.files))}")
    print_findings(done.unmended, still=True)
    out.print()
    for note in done.notes:
        say(note)
    # Not `say`: the command is quoted for the shell, and must stay as it is.
    out.print(done.command, soft_wrap=True)
