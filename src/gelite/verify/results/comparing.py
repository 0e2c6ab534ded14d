"""`compare`, which tells the kinds of results apart."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gelite.core.dtypes import as_dtype
from gelite.core.errors import ArgumentError
from gelite.verify.judge.comparison import Comparison
from gelite.verify.judge.rules import DEFAULT_RULE, parse_rule
from gelite.verify.reports.report import reporting
from gelite.verify.results import golden_folders, kernel_projects
from gelite.verify.results.tensor_sets import Reading, Source


@reporting
def compare(
    actual: Source,
    expected: Source | None = None,
    rule: str = DEFAULT_RULE,
    *,
    dtype: Any = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    op: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Comparison:
    """Judge `actual` against `expected`: arrays, dicts of them, tensor files or folders.

    A raw file takes `dtype` and `shape`, or else those of its name or of the other side.
    `dtype` may be a dict by tensor, in which the key `""` stands for all the others.
    `layout`, such as `"NC1HWC0"` or `"FRACTAL_Z:HWCN"`, is the device layout of `actual`.

    Without `expected`, `actual` holds the `input` and `output` folders of an Ascend C project. Its
    results are judged against its own golden files, or against what the operator `op` makes of its
    inputs, with `attrs`, and with `shapes` for those inputs that do not have `shape`.
    """
    parsed = parse_rule(rule)
    given = dtype if isinstance(dtype, Mapping) else {} if dtype is None else {"": dtype}
    dtypes = {name: as_dtype(each) for name, each in given.items()}
    reading = Reading(dtypes.pop("", None), shape, layout, dtypes)
    paths = [Path(x) if isinstance(x, str | os.PathLike) else None for x in (actual, expected)]
    if (shapes or attrs) and not op:
        raise ArgumentError("attributes and the shapes of inputs need an operator: give --op")
    notes: list[str] = []
    if paths[1] and not op and (golden := golden_folders.golden_cases(paths[1])):
        if paths[0] is None or not paths[0].exists():
            raise ArgumentError(f"{actual}: the device's results must be a folder or a file")
        if dtype or shape or layout:
            raise ArgumentError("a golden folder states dtypes, shapes and layouts by itself")
        verdicts = golden_folders.judge_results(paths[0], golden, rule, notes.append)
    elif expected is None or op or kernel_projects.is_one_project(*paths):
        output = kernel_projects.output_folder(*paths)
        if op:
            got, wanted, reading = kernel_projects.computed(
                output, op, reading, shapes or {}, attrs or {}, notes.append
            )
        else:
            got, wanted, reading = kernel_projects.paired(output, reading, notes.append)
        verdicts = reading.verdicts(got, wanted, parsed)
    else:
        verdicts = reading.verdicts(reading.items(actual), reading.items(expected), parsed)
    return Comparison(rule, {verdict.name: verdict for verdict in verdicts}, tuple(notes))
