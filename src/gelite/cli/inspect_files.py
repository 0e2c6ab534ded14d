"""What `gelite inspect` adds for a file of another format than GE's own."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gelite.atc.findings import BASIS, WHOLE_MODEL, Finding
from gelite.cli.console import out, printable
from gelite.core.errors import blaming, file_errors
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.contents import Contents
from gelite.formats.kinds import kind_of
from gelite.formats.weight_files import WeightFiles
from gelite.graph.model.cutting import Cut
from gelite.graph.model.problems import some_of

_HEADINGS = {
    "refused": ("will {}refuse", "bold red"),
    "differs": ("will {}interpret differently", "bold yellow"),
    "warning": ("may {}refuse", "bold yellow"),
}


class SourceFile(NamedTuple):
    """`findings` is None unless they were asked for. `command` converts the model."""

    contents: Contents
    findings: list[Finding] | None
    command: str | None = None

    def document(self) -> dict[str, Any]:
        document = {"producer": self.contents.producer, "opsets": self.contents.opsets}
        if self.findings is None:
            return document
        findings = [x._asdict() for x in self.findings]
        return {**document, "atc": findings, "atc_basis": BASIS, "command": self.command}

    def heading(self) -> str:
        producer, opsets = self.contents[:2]
        versions = ", ".join(f"{domain} {version}" for domain, version in (opsets or {}).items())
        opset = "" if opsets is None else f", opset {versions or 'missing'}"
        return f"{opset}, written by {producer}" if producer else opset

    def print_findings(self) -> None:
        if self.findings is None:
            return
        print_findings(self.findings)
        if not self.findings:
            out.print("\nNo node is one that atc is known to refuse or to interpret differently.")
        elif any(x.adapt for x in self.findings):
            which = "these" if all(x.adapt for x in self.findings) else "some of these"
            out.print(f"\n`gelite adapt MODEL --out FILE` has rewrites for {which}.")
        if self.command:
            out.print(f"\nTo convert it:\n  {printable(self.command)}", soft_wrap=True)
        out.print(f"\n{BASIS}")


@file_errors()
def source_file(
    path: Path, cut: Cut, inputs: Mapping[str, TensorSpec], *, atc: bool, allow_outside_paths: bool
) -> SourceFile | None:
    """None for one of GE's own. Each reader is slow to import."""
    with blaming(str(path)):
        match kind_of(path):
            case "onnx":
                return _onnx(path, cut, WeightFiles(path.parent, allow_outside_paths), atc)
            case "tensorflow":
                return _frozen_graph(path, cut, inputs, atc)
            case "mindir":
                return _mindir(path, atc)
    return None


def _onnx(path: Path, cut: Cut, files: WeightFiles, atc: bool) -> SourceFile:
    from gelite.atc.onnx.findings import atc_findings
    from gelite.formats.onnx.cutting import cut_proto
    from gelite.formats.onnx.reader import contents_of, read_proto

    proto, files = read_proto(path, skim=True), files.of_model(path)
    if any(cut):
        cut_proto(proto, cut, files)
    return SourceFile(contents_of(proto), atc_findings(proto, files) if atc else None)


def _frozen_graph(path: Path, cut: Cut, inputs: Mapping[str, TensorSpec], atc: bool) -> SourceFile:
    from gelite.atc.frozen_graphs import command_for, findings_of
    from gelite.formats.tensorflow.reader import FrozenGraph

    graph = FrozenGraph(path, cut)
    if not atc:
        return SourceFile(graph.contents(), None)
    return SourceFile(
        graph.contents(), [*findings_of(path, graph, inputs)], command_for(path, graph, inputs)
    )


def _mindir(path: Path, atc: bool) -> SourceFile:
    from gelite.formats.mindir.reader import contents_of, read_proto

    contents = contents_of(read_proto(path))
    if not atc:
        return SourceFile(contents, None)
    remedy = "MindSpore Lite's converter_lite takes it, and calls the same compiler."
    finding = Finding("", WHOLE_MODEL, "refused", "atc does not read MindIR", remedy)
    files = f"--modelFile={path}", f"--outputFile={path.with_name(f'{path.stem}_ascend')}"
    words = ["converter_lite", "--fmk=MINDIR", *files, "--optimize=ascend_oriented"]
    return SourceFile(contents, [finding], shlex.join(words))


def print_findings(findings: Sequence[Finding], *, still: bool = False) -> None:
    for kind, (verb, style) in _HEADINGS.items():
        groups: dict[tuple[str, str | None], list[Finding]] = {}
        for finding in (x for x in findings if x.kind == kind):
            groups.setdefault((finding.reason, finding.remedy), []).append(finding)
        if groups:
            out.print(f"\natc {verb.format('still ' * still)}:", style=style)
        for (reason, remedy), found in groups.items():
            nodes = nodes_text({x.type for x in found}, [x.node for x in found])
            nodes = "the model" if found[0].type == WHOLE_MODEL else nodes
            lines = [f"  {nodes}: {reason}.", *[f"    {remedy}"] * bool(remedy)]
            out.print(*map(printable, lines), sep="\n", soft_wrap=True)


def nodes_text(types: Collection[str], names: Sequence[str]) -> str:
    what = f"{min(types)} node" if len(types) == 1 else "node"
    return f"{what}{'s' * (len(names) > 1)} {some_of(names)}"
