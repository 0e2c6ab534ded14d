"""Products with weights that are quantised in blocks, as ONNX Runtime stores a language model."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, float32, uint8
from gelite.core.rules import ceil_div, require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.quant.weights import WEIGHT_SCALES, float_product

BLOCK_SIZES = tuple(16 << shift for shift in range(7))


def _infer(
    x: TensorSpec,
    codes: TensorSpec,
    scale: TensorSpec,
    zero: TensorSpec | None,
    bias: TensorSpec | None,
    *,
    bits: int,
    block_size: int,
) -> TensorSpec:
    require_min_rank("x", x, 1)
    require_rank("codes", codes, 3)
    columns, depth = codes.shape[0], x.shape[-1]
    blocks = UNKNOWN if depth == UNKNOWN else ceil_div(depth, block_size)
    require_shape("codes", codes, (columns, blocks, block_size * bits // 8), "x and the blocks")
    for name, spec in (("scale", scale), ("zero", zero)):
        if spec:
            require_shape(name, spec, codes.shape[:2], "codes")
    if bias:
        require_shape("bias", bias, (columns,), "codes")
    return x.with_shape((*x.shape[:-1], columns))


@operator(
    "BlockMatMul",
    inputs=[
        Input("x", (float32,)),
        Input("codes", (uint8,)),
        Input("scale", like="x", domain=WEIGHT_SCALES),
        Input("zero", like="x", optional=True),
        Input("bias", like="x", optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("bits", Kind.INT, 4, one_of(4, 8)),
        Attr("block_size", Kind.INT, 32, one_of(*BLOCK_SIZES)),
    ],
    infer=_infer,
    widen=False,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def _block_mat_mul(
    x: Array,
    codes: Array,
    scale: Array,
    zero: Array | None,
    bias: Array | None,
    *,
    bits: int,
    block_size: int,
) -> Array:
    """`x @ w.T + bias`, where `w = (code - zero) * scale` in float32.

    `codes` is [N, blocks, bytes], with the first code of a byte in its lowest bits. Each block has
    a scale, and a zero that is by default the middle code.
    """
    spread = codes[..., None] >> np.arange(0, 8, bits, dtype=uint8) & 2**bits - 1
    q = spread.reshape(*scale.shape, block_size).astype(float32)
    w = (q - (2 ** (bits - 1) if zero is None else zero[..., None])) * scale[..., None]
    rows = w.reshape(len(w), w.shape[1] * block_size)
    return float_product(x, rows[:, : x.shape[-1]].T, bias)
