"""The operators that GE has with the same inputs, and with the same attributes or nearly."""

from collections.abc import Mapping
from typing import Any

from gelite.core.declaration.registry import lookup
from gelite.core.errors import UnsupportedError
from gelite.core.tracing import Traced
from gelite.formats.tensorflow.lowering import GE_TYPES, lowering
from gelite.graph.frontend.plugins import lower_by_position

_SAME = """
    Abs Acos Acosh Add AddN AddV2 AdjustSaturation All Any Asin Asinh Atan Atan2 Atanh AvgPool
    BatchToSpaceND BiasAdd Bitcast BitwiseAnd BitwiseOr BitwiseXor BroadcastGradientArgs
    BroadcastTo Ceil ClipByValue CombinedNonMaxSuppression Complex Cos Cosh
    CropAndResize Cumprod Cumsum DepthToSpace Diag DiagPart DivNoNan Einsum Elu Erf
    Erfc Erfinv Exp ExpandDims Expm1 FFT FFT2D Floor FloorDiv FloorMod Gather GatherV2 Greater
    GreaterEqual Imag InTopKV2 InplaceAdd InplaceSub Invert IsFinite IsInf IsNan L2Loss LeftShift
    Less LessEqual LinSpace Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatrixDeterminant
    MatrixSetDiag Max MaxPoolV2 Maximum Mean Min Minimum MirrorPad Mod Mul
    MulNoNan Neg NonMaxSuppression NonMaxSuppressionV3 OneHot OnesLike Pad PadV2 PopulationCount Pow
    Prod RandomShuffle RandomStandardNormal RandomUniform Range Real RealDiv
    Reciprocal Relu Relu6 Reshape ReverseV2 RightShift Round Rsqrt SegmentSum Select SelectV2 Selu
    Sigmoid Sign Sin Sinh Slice Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign
    SpaceToBatchND SpaceToDepth SparseSegmentMean SparseSoftmaxCrossEntropyWithLogits
    SparseTensorDenseMatMul SparseToDense Split SplitV Sqrt Square SquaredDifference StridedSlice
    Sub Sum Tan Tanh Tile Transpose TruncateDiv TruncateMod TruncatedNormal Unique Unpack
    UnsortedSegmentMin UnsortedSegmentSum Xlogy ZerosLike
"""
_OTHER_NAMES = {
    "AccumulateNV2": "AddN", "BiasAddV1": "BiasAdd", "Inv": "Reciprocal", "Rint": "Round",
    "TensorScatterAdd": "ScatterNdAdd",
    "TensorScatterMax": "ScatterNdMax", "TensorScatterMin": "ScatterNdMin",
    "TensorScatterUpdate": "ScatterNdUpdate",
}  # fmt: skip
# By TensorFlow's name: GE's name for an attribute, or None for one that does not matter.
_RENAMED: dict[str, dict[str, str | None]] = {
    "AccumulateNV2": {"shape": None},
    "ArgMax": {"output_type": "dtype"},
    "ArgMin": {"output_type": "dtype"},
    "Cast": {"DstT": "dst_type", "Truncate": "truncate"},
    "Dilation2D": {"padding": "padding_mode"},
    "Equal": {"incompatible_shape_error": None},
    "Fill": {"index_type": None},
    "GatherNd": {},
    "Multinomial": {"output_dtype": "dtype"},
    "NotEqual": {"incompatible_shape_error": None},
    "RandomUniformInt": {"Tout": None},
    "ScatterNd": {},
    "Shape": {"out_type": "dtype"},
    "Squeeze": {"squeeze_dims": "axis"},
}


def _declare(name: str, renamed: Mapping[str, str | None]) -> None:
    def lower(*inputs: Traced, **given: Any) -> Any:
        if given.pop("bad_indices_policy", "") not in ("", "DEFAULT", "ERROR"):
            raise UnsupportedError("gelite refuses bad indices, and does not ignore them")
        attrs = {key: x for old, x in given.items() if (key := renamed.get(old, old))}
        return lower_by_position(
            lookup(_OTHER_NAMES.get(name) or GE_TYPES.get(name, name)), inputs, attrs
        )

    lowering(name)(lower)


for _name in (*_SAME.split(), *{*_OTHER_NAMES, *_RENAMED}):
    _declare(_name, _RENAMED.get(_name, {}))
