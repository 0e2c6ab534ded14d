"""The rewrites that make a program faster; the note in `gelite.graph.program` shows how."""

from collections.abc import Callable

from gelite.graph.program import Program

# In the order in which they run.
PASSES: dict[str, Callable[[Program], None]] = {}
