"""Rewrites a model until atc takes it, and reads it as it is meant.

Note: the order of the work
---------------------------
The model is first raised to `WRITING_OPSET`, so that every cure knows one form of each operator.
Folding and the cures then take turns until neither finds anything: a size that one makes known may
be what the other needs. Last, the model is lowered to the opset that has the most plugins for it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import onnx
from onnx import ModelProto, helper

from gelite.atc.findings import Finding
from gelite.atc.onnx import opsets, tidying
from gelite.atc.onnx.editing import Editor
from gelite.atc.onnx.findings import atc_findings, finding_of, verdicts_of
from gelite.atc.onnx.folding import fold
from gelite.atc.onnx.nodes import Cure, SeenNode, refused
from gelite.atc.onnx.plugins import opsets_with_plugin, spelling_out
from gelite.core.errors import ArgumentError, Error, UnsupportedError, blaming
from gelite.core.tensor_spec import NotKnownYet
from gelite.formats.onnx.structure import (
    all_nodes,
    opsets_of,
)
from gelite.formats.onnx.writing import (
    WRITING_OPSET,
    Writer,
)
from gelite.formats.weight_files import WeightFiles

OPSETS = range(11, 19)  # that atc documents
_MOST_ROUNDS = 200  # each level of nested loops takes a few


@dataclass
class Mending:
    """`rewritten` has the names of nodes by their type and the reason for changing them."""

    opsets: tuple[int, int] = (0, 0)
    renamed: int = 0
    rewritten: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def mend(model: ModelProto, files: WeightFiles, opset: int | None = None) -> Mending:
    """Change `model` in place. Without `opset`, it gets the best one."""
    if opset is not None and opset not in OPSETS:
        raise ArgumentError(f"opset must lie from {OPSETS[0]} to {OPSETS[-1]}, got {opset}")
    mender = _Mender(model, files)
    mender.raise_opset()
    target = opset or mender.best_opset()
    editor = mender.settle(target)
    mender.lower_opset(editor, target)
    return mender.finish()


class _Mender:
    def __init__(self, model: ModelProto, files: WeightFiles) -> None:
        self.model, self.files = model, files
        self.result = Mending(renamed=tidying.tidy(model, files))
        self.original = opsets_of(model.opset_import).get("", OPSETS[-1])
        self.failures: dict[str, str] = {}  # why a cure has failed, by node
        self.obstacles: list[Finding] = []  # to lowering the opset

    def raise_opset(self) -> None:
        tidying.drop_dead_nodes(self.model.graph)
        editor = Editor(self.model, self.files)

        def visit(node: SeenNode) -> Writer | None:
            with blaming(f"node {node.proto.name!r}"), _needing_facts():
                return None if node.domain else editor.written(node, partial(opsets.raised, node))

        editor.sweep(visit)
        self._set_opset(max(self.original, WRITING_OPSET))

    def best_opset(self) -> int:
        """The nearest to the model's own, of those that leave the fewest types without a plugin."""
        facts = Editor(self.model, self.files, with_specs=False).facts
        nodes = {x.op_type: SeenNode(x, facts) for x in all_nodes(self.model.graph) if not x.domain}

        def cost(opset: int) -> tuple[int, ...]:
            lacking = [
                node
                for type, node in nodes.items()
                if opset not in opsets_with_plugin("", type) or not self._can_name(type, opset)
            ]
            return (
                sum(not spelling_out(x) for x in lacking),
                len(lacking),
                abs(opset - self.original),
            )

        return min(OPSETS, key=cost)

    def settle(self, target: int) -> Editor:
        """Fold and cure. Returns an editor of the model as it then stands."""
        for _ in range(_MOST_ROUNDS):
            tidying.drop_dead_nodes(self.model.graph)
            editor = Editor(self.model, self.files)
            if not (fold(editor) or editor.sweep(partial(self._cured, editor, target))):
                return editor
        raise UnsupportedError(f"the model is not mended after {_MOST_ROUNDS} rounds of rewrites")

    def lower_opset(self, editor: Editor, target: int) -> None:
        """To `target`, or to the first opset after it that can say every node."""
        nodes = [SeenNode(x, editor.facts) for x in all_nodes(self.model.graph)]
        for opset in range(target, editor.facts.opsets[""] + 1):
            reasons = ((x, self._inexpressible(editor, x, opset)) for x in nodes)
            if not (blocked := [(node, reason) for node, reason in reasons if reason]):
                break
            self.obstacles = self.obstacles or [
                finding_of(node.proto.name, node.type, refused(reason)) for node, reason in blocked
            ]
        editor.sweep(partial(self._lowered, editor, opset))
        self._set_opset(opset)
        self.result.opsets = self.original, opset

    def finish(self) -> Mending:
        model = self.model
        editor = Editor(model, self.files)
        fold(editor)  # the constants that the lowering has made
        tidying.drop_dead_nodes(model.graph)
        tidying.drop_unused_opsets(model)
        for port in model.graph.output:
            if spec := editor.facts.specs.get(port.name):
                tidying.declare(port, spec)
        model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        findings = atc_findings(model, self.files)
        if self.result.opsets[1] not in OPSETS:  # name the cause, and not every node
            findings = [x for x in findings if "is registered for opset" not in x.reason]
            named = {x.node for x in findings}
            findings += (x for x in self.obstacles if x.node not in named)
        self.result.findings = [
            x._replace(remedy=self.failures.get(x.node, x.remedy)) for x in findings
        ]
        return self.result

    def _cured(self, editor: Editor, target: int, node: SeenNode) -> Writer | None:
        verdicts = verdicts_of(node, node.opset if node.domain else target)
        if reason := self._inexpressible(editor, node, target):
            verdicts.append(refused(reason, cure=spelling_out(node)))
        for verdict in verdicts:
            if verdict.cure and (writer := self._attempt(editor, node, verdict.cure)):
                self.result.rewritten.setdefault((node.type, verdict.reason), []).append(
                    node.proto.name
                )
                return writer
        return None

    def _attempt(self, editor: Editor, node: SeenNode, cure: Cure) -> Writer | None:
        self.failures.pop(node.proto.name, None)
        try:
            return editor.written(node, cure)
        except NotKnownYet as fact:
            hint = "; --shape fixes the inputs' sizes" * self._has_open_sizes(editor)
            failure = f"To rewrite it, gelite must know {str(fact) or 'its sizes'}{hint}."
        except Error as error:
            failure = f"gelite cannot rewrite it: {error}."
        self.failures[node.proto.name] = failure
        return None

    def _has_open_sizes(self, editor: Editor) -> bool:
        return not all(editor.facts.specs[x.name].known for x in self.model.graph.input)

    def _lowered(self, editor: Editor, opset: int, node: SeenNode) -> Writer | None:
        if node.domain or not onnx.defs.has(node.type, node.opset) or opset == node.opset:
            return None
        if not onnx.defs.has(node.type, opset) and self._can_name(node.type, opset):
            return None
        with _needing_facts():
            return editor.written(node, partial(opsets.lowered, node, opset), opset)

    def _inexpressible(self, editor: Editor, node: SeenNode, opset: int) -> str | None:
        """Why that opset cannot say what a node says, if it cannot."""
        try:
            self._lowered(editor, opset, node)
        except Error as error:
            return str(error)
        return None

    def _can_name(self, type: str, opset: int) -> bool:
        """Whether a type means there what it means in the model. The vendor's own are in no opset,
        and some have the name of a later standard operator."""
        is_vendors = not onnx.defs.has(type) or (
            not onnx.defs.has(type, self.original) and self.original in opsets_with_plugin("", type)
        )
        return onnx.defs.has(type, opset) or is_vendors

    def _set_opset(self, opset: int) -> None:
        tidying.set_opsets(self.model, opsets_of(self.model.opset_import) | {"": opset})


@contextmanager
def _needing_facts() -> Iterator[None]:
    try:
        yield
    except NotKnownYet as fact:
        raise UnsupportedError(f"to change its opset, gelite must know {fact}") from None
