"""Each rule rewrites its formula, refuses each near miss for its reason, and keeps the result."""

import ast
import inspect
import logging
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gelite
from gelite.graph import passes
from gelite.graph.passes import rules
from tests.graph.rule_cases import CASES, Inputs

SOURCES = sorted(Path(passes.__file__).parent.rglob("*.py"))


def messages(name, changes, caplog):
    """What the rule of that name says of its case, whose results the passes must not change."""
    build, changes, inputs = CASES[name][0], dict(changes), Inputs()
    default = inspect.signature(build).parameters.get("without")
    without = changes.pop("without", default and default.default)
    changes.pop("a_part_matches", None)
    graph = inputs.builder.build(build(inputs, **changes))
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "gelite.passes"):
        results = graph.run(inputs.feeds, passes=[x for x in gelite.PASSES if x != without])
    for actual, expected in zip(
        results.values(), graph.run(inputs.feeds, passes=False).values(), strict=True
    ):
        scale = np.abs(np.nan_to_num(expected)).max(initial=0)
        error = (2e-3 if expected.dtype == np.float16 else 1e-5) * scale
        np.testing.assert_allclose(actual, expected, 0, error, strict=True, err_msg=str(changes))
    return [text for text in caplog.messages if text.startswith(f"{name} ")]


@pytest.mark.parametrize("name", CASES)
def test_a_rule_rewrites_its_formula(name, caplog):
    for changes in CASES[name][1]:
        assert any(" rewrites " in text for text in messages(name, changes, caplog)), changes


def test_each_condition_has_a_near_miss(caplog, monkeypatch):
    reached = set()

    def note_place(miss, reason):
        caller = sys._getframe(2)
        reached.add((Path(caller.f_code.co_filename).name, caller.f_lineno))

    monkeypatch.setattr(rules.Miss, "__init__", note_place)
    missed = set()
    for name, (_, _, misses) in CASES.items():
        for changes, reason in misses:
            reached.clear()
            said = messages(name, changes, caplog)
            rewritten = any(" rewrites " in text for text in said)
            assert rewritten == changes.get("a_part_matches", False), (name, changes)
            assert any(text.endswith(f": {reason}") for text in said) if reason else not said, (
                name,
                changes,
                said,
            )
            missed |= {place for place in reached if conditions()[place] == reason}
    assert missed == conditions().keys(), [
        (x, conditions()[x]) for x in conditions().keys() - missed
    ]


@cache
def conditions():
    """The reason of each `require` in the passes, by its file and line."""
    return {
        (path.name, node.lineno): node.args[1].value
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "require"
    }


def test_each_rule_has_a_case():
    modules = (x for name, x in list(sys.modules.items()) if name.startswith(passes.__name__))
    found = (x for module in modules for x in vars(module).values() if isinstance(x, rules.Rule))
    assert {each.name for each in found} == CASES.keys()
