"""The rewrites that make a program faster; the note in `gelite.graph.passes.rules` shows how."""

from collections.abc import Callable

from gelite.graph.compile.program import Program
from gelite.graph.passes.channels_last import put_channels_last
from gelite.graph.passes.fuse.attention import fuse_attention
from gelite.graph.passes.fuse.convolution import fuse_convolutions, use_winograd
from gelite.graph.passes.fuse.convolution_borders import merge_borders
from gelite.graph.passes.fuse.elementwise import fuse_elementwise
from gelite.graph.passes.fuse.integer_products import use_integer_kernels
from gelite.graph.passes.fuse.matmul import fuse_products
from gelite.graph.passes.fuse.rms_norm import fuse_rms_norms
from gelite.graph.passes.fuse.rotary import fuse_rotary
from gelite.graph.passes.recognise.activation_chains import recognise_activations
from gelite.graph.passes.recognise.attention_chains import tidy_attention
from gelite.graph.passes.recognise.norm_chains import recognise_norms
from gelite.graph.passes.simplify.common_subexpressions import merge_common_subexpressions
from gelite.graph.passes.simplify.lowering import inline_compositions, lower_variants
from gelite.graph.passes.simplify.no_ops import merge_reshapes, remove_no_ops

INTEGER_PRODUCTS = "integer_products"

# In the order in which they run.
PASSES: dict[str, Callable[[Program], None]] = {
    "lower_variants": lower_variants,
    "convolution_borders": merge_borders,
    "inline_compositions": inline_compositions,
    "no_ops": remove_no_ops,
    "common_subexpressions": merge_common_subexpressions,
    "norm_chains": recognise_norms,
    "activation_chains": recognise_activations,
    "attention_chains": tidy_attention,
    "fuse_rms_norms": fuse_rms_norms,
    "fuse_rotary": fuse_rotary,
    INTEGER_PRODUCTS: use_integer_kernels,
    "channels_last": put_channels_last,
    "fuse_convolutions": fuse_convolutions,
    "winograd": use_winograd,
    "fuse_attention": fuse_attention,
    "fuse_products": fuse_products,
    "merge_reshapes": merge_reshapes,
    "fuse_elementwise": fuse_elementwise,
}

# These can be turned off like the others, but are no rewrites: three bear on the nodes that go
# into a program, and the last on the memory that it runs in.
DEAD_NODES, FOLDING, STAGES = "dead_nodes", "constant_folding", "stages"
BUFFER_REUSE = "buffer_reuse"

PASS_NAMES = (DEAD_NODES, FOLDING, STAGES, *PASSES, BUFFER_REUSE)
