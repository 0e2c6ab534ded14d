"""Cases of the operators on diagonals, blocks, borders and shapes."""

import numpy as np

from gelite.core.dtypes import INDICES, float32, int32
from gelite.verify.samples.patterns import patterned, product_of

_OFFSETS = (0, 1, -2)

patterned("DiagFlat", "x: 2,N", diagonal=_OFFSETS)
patterned("DiagV2", "x: n,m", diagonal=_OFFSETS)
patterned("Diag", "x: 2,N")
patterned("DiagPart", "x: N,M,N,M")
patterned("MatrixSetDiag", "x: n,H,2H; diagonal: n,H")
patterned("MatrixSetDiagV2", "input: n,H,2H; diagonal: n,3,H", k=((-1, 1), (0, 2)))
patterned(
    "Eye",
    "",
    dtypes=(float32,),
    num_rows=lambda _, s: s.N,
    num_columns=(0, 4),
    batch_shape=((), (2,)),
    dtype=(0, 1, 3),
)
patterned("Trilu", "x: n,H,W; k: ")
patterned("DepthToSpace", "x: n,4C,H,4W", block_size=(2,))
patterned("SpaceToDepth", "x: n,2C,2H,2W", block_size=(2,))
patterned(
    "SpaceToBatchND",
    "x: n,2H,3W,c",
    block_shape=((2, 3),),
    paddings=(((0, 0), (0, 0)), ((1, 1), (0, 3))),
)
patterned(
    "BatchToSpaceND",
    "x: 6n,H,W,c",
    block_shape=((2, 3),),
    crops=(((0, 0), (0, 0)), ((1, 1), (0, 3))),
)
patterned("ConfusionTransposeD", "x: n,H,W", perm=((2, 0, 1),), shape=lambda _, s: (s.W, s.n, s.H))
patterned(
    "Roll",
    "x: n,m",
    dims=((), (1,), (0, -1)),
    shifts=lambda draw, s: draw.integers([len(s.dims) or 1], -9, 9, int32).tolist(),
)
patterned("GetShape", "x: *,n", count=(1, 2))
patterned(
    "ConcatOffset",
    "x: 3",
    count=(2, 3),
    N=lambda _, s: s.count,
    x=lambda _, s: [np.array([2, 2, 2], int32)] * s.count,
    concat_dim=(0, 2),
)
patterned("BroadcastGradientArgs", "x1: 4; x2: N", dtypes=INDICES)
patterned("Fills", "x: *,n", value=(2.5, -1.0))
patterned("PadV2", "x: n,m; constant_values: ", paddings=(((1, 0), (2, 3)),))
patterned("CircularPad", "x: n,H,W", paddings=((1, 2, 0, 3), (0, 0, -1, 1, 2, 2)))
patterned(
    "CircularPadGrad PadV3GradReplicate PadV3GradReplication",
    "x: n,2H,3W",
    paddings=((1, 2, 0, 3), (0, 0, 1, 1, 2, 2)),
    paddings_contiguous=(True,),
    terms=product_of("x"),
)
