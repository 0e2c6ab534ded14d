"""The rewrites that make a program faster; the note in `gelite.graph.program` shows how."""

from collections.abc import Callable

from gelite.graph.passes.elementwise import fuse_elementwise
from gelite.graph.passes.folding import fold_constants
from gelite.graph.passes.merging import merge_common_subexpressions
from gelite.graph.passes.no_ops import remove_no_ops
from gelite.graph.passes.variants import lower_variants
from gelite.graph.program import Program

# In the order in which they run.
PASSES: dict[str, Callable[[Program], None]] = {
    "constant_folding": fold_constants,
    "lower_variants": lower_variants,
    "no_ops": remove_no_ops,
    "common_subexpressions": merge_common_subexpressions,
    "fuse_elementwise": fuse_elementwise,
}

# These two can be turned off like the others, but are no rewrites: one chooses the nodes that go
# into a program, and the other the memory that it runs in.
DEAD_NODES = "dead_nodes"
BUFFER_REUSE = "buffer_reuse"

PASS_NAMES = (DEAD_NODES, *PASSES, BUFFER_REUSE)
