"""Rewrites the tables at the end of docs/onnx.md: `python -m tools.onnx_table`."""

import inspect
from collections import Counter, defaultdict
from pathlib import Path

import onnx

import gelite
from gelite.core.system.families import import_all
from gelite.formats.onnx.definition import DEFINITIONS
from gelite.formats.onnx.lowering import LOWERINGS, MICROSOFT
from gelite.formats.onnx.schemas import has_function_body
from tools.onnx_cases import is_ordinary, node_cases, operator_of, outcome

PAGE = Path(__file__).parent.parent / "docs/onnx.md"
MARK = "<!-- python -m tools.onnx_table writes the rest of this page. -->\n"


def _note(name, schema):
    if ("", name) not in LOWERINGS:
        return "By ONNX's function body." if has_function_body(schema) else None
    return " ".join((inspect.getdoc(LOWERINGS["", name]) or "").split())


def tables():
    import_all("gelite.formats.onnx.lowerings")
    import_all("gelite.formats.onnx.definitions")
    verdicts = defaultdict(Counter)
    with gelite.use_backend("reference"):
        for case in filter(is_ordinary, node_cases()):
            verdicts[operator_of(case)][outcome(case)[0]] += 1
    total = sum(verdicts.values(), Counter())
    schemas = {x.name: x for x in onnx.defs.get_all_schemas() if not x.domain}
    notes = {name: _note(name, schemas[name]) for name in sorted(schemas)}
    rows = [
        f"| {name} | {verdicts[name]['passed']} of {verdicts[name].total()} | {note} |"
        for name, note in notes.items()
        if note is not None
    ]
    modules = (".amct", ".ascend", ".torch_npu")
    ascend = sorted({name for (_, name), x in LOWERINGS.items() if x.__module__.endswith(modules)})
    microsoft = sorted(name for domain, name in LOWERINGS | DEFINITIONS if domain == MICROSOFT)
    return "\n".join(
        [
            f"`onnx` {onnx.__version__} has {total.total():,} node cases on plain tensors of bools "
            f"and of 8- to 64-bit numbers.\n**{total['passed']:,} pass**, {total['refused']} are "
            f"refused by name, {total['wrong'] + total['crashed']} give a wrong answer, and "
            f"{total['random']} hold the draws of NumPy's generator.\n{total['rounded']} spell an "
            "operator out as several nodes, and expect more digits than those nodes keep.\n",
            "| Operator | Cases passed | Notes |",
            "|---|---|---|",
            *rows,
            f"\nRefused: {', '.join(name for name, note in notes.items() if note is None)}, "
            "and the operators of `ai.onnx.ml` and `ai.onnx.preview.training`.",
            f"\nOf Ascend's own, in the standard domain: {', '.join(ascend)}. The `NPU*` "
            "nodes may also be in `npu`, and the two for rotated boxes in `mmdeploy`.",
            f"\nOf `{MICROSOFT}`: {', '.join(microsoft)}.\n",
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n{tables()}")
