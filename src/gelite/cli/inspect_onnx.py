"""What `gelite inspect` adds for an ONNX file."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gelite.atc.onnx.findings import BASIS, WHOLE_MODEL, Finding, atc_findings
from gelite.cli.console import out, printable
from gelite.core.errors import blaming, file_errors
from gelite.formats.onnx.cutting import cut_proto
from gelite.formats.onnx.reader import Contents, contents_of, read_proto
from gelite.formats.weight_files import WeightFiles
from gelite.graph.model.cutting import Cut
from gelite.graph.model.problems import some_of


class OnnxFile(NamedTuple):
    """`findings` is None unless they were asked for."""

    contents: Contents
    findings: list[Finding] | None

    @staticmethod
    @file_errors()
    def read(path: Path, cut: Cut, *, atc: bool, allow_outside_paths: bool) -> "OnnxFile":
        with blaming(str(path)):
            proto = read_proto(path, skim=True)
            files = WeightFiles(path.parent, allow_outside_paths).of_model(path)
            if any(cut):
                cut_proto(proto, cut, files)
            return OnnxFile(contents_of(proto), atc_findings(proto, files) if atc else None)

    def document(self) -> dict[str, Any]:
        document = {"producer": self.contents.producer, "opsets": self.contents.opsets}
        if self.findings is None:
            return document
        return {**document, "atc": [x._asdict() for x in self.findings], "atc_basis": BASIS}

    def heading(self) -> str:
        producer, opsets = self.contents[:2]
        versions = ", ".join(f"{domain} {version}" for domain, version in opsets.items())
        return f"opset {versions or 'missing'}" + f", written by {producer}" * bool(producer)

    def print_findings(self) -> None:
        if self.findings is None:
            return
        print_findings(self.findings)
        if not self.findings:
            out.print("\nNo node is one that atc is known to refuse or to interpret differently.")
        elif any(x.adapt for x in self.findings):
            which = "these" if all(x.adapt for x in self.findings) else "some of these"
            out.print(f"\n`gelite adapt MODEL --out FILE` has rewrites for {which}.")
        out.print(f"\n{BASIS}")


def print_findings(findings: Sequence[Finding], *, still: bool = False) -> None:
    for kind, verb in (("refused", "refuse"), ("differs", "interpret differently")):
        groups: dict[tuple[str, str | None], list[Finding]] = {}
        for finding in (x for x in findings if x.kind == kind):
            groups.setdefault((finding.reason, finding.remedy), []).append(finding)
        if groups:
            style = "bold red" if kind == "refused" else "bold yellow"
            out.print(f"\natc will {'still ' * still}{verb}:", style=style)
        for (reason, remedy), found in groups.items():
            nodes = nodes_text({x.type for x in found}, [x.node for x in found])
            nodes = "the model" if found[0].type == WHOLE_MODEL else nodes
            lines = [f"  {nodes}: {reason}.", *[f"    {remedy}"] * bool(remedy)]
            out.print(*map(printable, lines), sep="\n", soft_wrap=True)


def nodes_text(types: Collection[str], names: Sequence[str]) -> str:
    what = f"{min(types)} node" if len(types) == 1 else "node"
    return f"{what}{'s' * (len(names) > 1)} {some_of(names)}"
