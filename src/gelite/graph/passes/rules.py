"""A pass as a set of named rules.

Note: writing a rule
--------------------
    X, BIAS = variables("x bias")

    @rule(call("Relu", X + BIAS))
    def biased_relu(site: Site, x: Value, bias: Value) -> Value:
        require(bias.constant is not None, "the bias is not a constant")
        return site.add("fused.BiasRelu", x, bias)

    fuse_relus = Pass(biased_relu)

The pattern (see `gelite.graph.passes.patterns`) is the formula. The function gets the variables
that it names, None for any in an alternative that was not taken, and returns an equal value. For
another value than the one matched, it returns a `Replacement`. Each condition is a `require`,
which ends the attempt and gives the reason. The logger `gelite.passes` has those at level DEBUG.

A pass tries its rules in order on each step, in running order, until one applies.
"""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from gelite.core.declaration.operator import Operator
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.patterns import Pattern

T = TypeVar("T")

_log = logging.getLogger("gelite.passes")


class Miss(Exception):
    """A condition of a rule does not hold."""


def require(condition: T | None, reason: str) -> T:
    """`condition` if it is true. Otherwise the rule misses, for this reason."""
    if not condition:
        raise Miss(reason)
    return condition


class Site(NamedTuple):
    """Where a rule is tried: `step` computes the value that its pattern has matched."""

    program: Program
    step: Step

    def add(self, operator: Operator | str, /, *inputs: Any, **attrs: Any) -> Value:
        """The first output of a new step, which messages and profiles name like `step`."""
        return self.program.add(operator, inputs, attrs, like=self.step).output


class Replacement(NamedTuple):
    old: Value
    new: Value


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: Pattern
    rewrite: Callable[..., Value | Replacement]
    variables: tuple[str, ...]

    def apply(self, site: Site) -> bool:
        """Rewrite the program at `site`, or return False."""
        for bound in self.pattern.matches(site.step.output, {}):
            try:
                result = self.rewrite(site, *map(bound.get, self.variables))
            except Miss as miss:
                _log.debug("%s misses node %r: %s", self.name, site.step.node.label, miss)
                continue
            old, new = result if isinstance(result, Replacement) else (site.step.output, result)
            site.program.replace(old, new)
            _log.debug("%s rewrites node %r", self.name, site.step.node.label)
            return True
        return False


def rule(pattern: Pattern) -> Callable[[Callable[..., Value | Replacement]], Rule]:
    """Make the decorated function a rule of its own name."""

    def declare(rewrite: Callable[..., Value | Replacement]) -> Rule:
        _, *variables = inspect.signature(rewrite).parameters
        return Rule(rewrite.__name__, pattern, rewrite, tuple(variables))

    return declare


class Pass:
    def __init__(self, *rules: Rule) -> None:
        self.rules = rules
        self._by_label: dict[str, list[Rule]] = {}

    def __call__(self, program: Program) -> None:
        for step in program.steps():
            if step.outputs and (rules := self._rules_for(step.operator.label)):
                site = Site(program, step)
                any(each.apply(site) for each in rules)

    def _rules_for(self, label: str) -> list[Rule]:
        if label not in self._by_label:
            fitting = [x for x in self.rules if label in (x.pattern.labels or [label])]
            self._by_label[label] = fitting
        return self._by_label[label]
