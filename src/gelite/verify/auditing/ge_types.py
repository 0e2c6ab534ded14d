"""GE's types as atc's precision modes know them. These are the vendor's lists, not gelite's."""

import re

from gelite.formats.atc.precision_files import Mixlist

_CONVOLUTION = re.compile(r"(Depthwise)?Conv[23]D\w*|Deconvolution")
_PRODUCT = re.compile(r"(Batch)?MatMul(V\d)?|GEMM|FullyConnection|Einsum")

# The lists of the 910B. Other chips and releases may differ.
_WHITE = re.compile(
    r"Conv[23]D(Transpose)?|DepthwiseConv2D|Deconvolution|(Batch)?MatMul(V2)?|FullyConnection"
    r"|MaxPool(V3|3D)?|DynamicGRUV2|IsInf|RmsNorm"
)
_BLACK = re.compile(
    r"Pow|Power|Log|Log1p|Expm1|LogSigmoid|LogSoftmaxV2|ReduceSum|ReduceProd|ReduceMeanD"
    r"|SquareSumV1|\w*(Loss|CrossEntropy)\w*"
)

# What atc's plugins make of ONNX's operators, where it has another name. The first is the usual.
_FROM_ONNX = {
    "And": "LogicalAnd", "ArgMax": "ArgMaxV2", "AveragePool": "AvgPoolV2 AvgPool3D",
    "BatchNormalization": "BatchNorm", "Clip": "ClipByValue", "Concat": "ConcatD",
    "ConstantOfShape": "Fill", "Conv": "Conv2D Conv3D",
    "ConvTranspose": "Conv2DTranspose Conv3DTranspose", "CumSum": "Cumsum", "Div": "RealDiv",
    "GRU": "CommonGRU", "Gather": "GatherV2", "GatherND": "GatherNd", "Gemm": "MatMulV2",
    "GlobalMaxPool": "ReduceMax", "GreaterOrEqual": "GreaterEqual", "GridSample": "GridSampler2D",
    "Hardmax": "HardMax", "InstanceNormalization": "InstanceNorm", "LSTM": "CommonLSTM",
    "LayerNormalization": "LayerNorm", "LessOrEqual": "LessEqual", "LogSoftmax": "LogSoftmaxV2",
    "MatMul": "BatchMatMulV2", "Max": "Maximum", "MaxPool": "MaxPoolV3 MaxPool3D",
    "Min": "Minimum", "NonMaxSuppression": "NonMaxSuppressionV6", "Not": "LogicalNot",
    "Or": "LogicalOr", "Pad": "PadV3 MirrorPad", "ReduceL1": "LpNormV2", "ReduceL2": "LpNormV2",
    "ReduceSumSquare": "SquareSumV1", "Resize": "Resize ResizeNearestNeighborV2",
    "RoiAlign": "ROIAlign", "ScatterND": "ScatterNdUpdate", "Slice": "StridedSliceV2",
    "Softmax": "SoftmaxV2", "Split": "Split SplitV", "Squeeze": "Squeeze SqueezeV3",
    "Sum": "AccumulateNV2", "Unsqueeze": "Unsqueeze UnsqueezeV3", "Upsample": "Resize",
    "Where": "SelectV2",
}  # fmt: skip


def types_of_onnx(type: str) -> list[str]:
    return _FROM_ONNX.get(type, type).split()


def is_convolution(type: str) -> bool:
    return bool(_CONVOLUTION.fullmatch(type))


def is_cube(type: str) -> bool:
    """Whether it runs on the matrix unit."""
    return is_convolution(type) or bool(_PRODUCT.fullmatch(type))


def colour_of(types: list[str], changes: Mixlist | None) -> str:
    """White, black or gray, for a node that is of one of `types`."""
    lists = {"white": _WHITE, "black": _BLACK}
    usual = next((colour for colour in lists if lists[colour].fullmatch(types[0])), "gray")
    if changes and (added := [changes.added[x] for x in types if x in changes.added]):
        return added[0]
    return "gray" if changes and any((usual, x) in changes.removed for x in types) else usual
