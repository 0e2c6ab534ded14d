"""The GE types that atc makes of ONNX's operators."""

# Those that have another name. The first is the usual.
_RENAMED = {
    "And": "LogicalAnd", "ArgMax": "ArgMaxV2", "AveragePool": "AvgPoolV2 AvgPool3D",
    "BatchMultiClassNMS": "BatchMultiClassNonMaxSuppression",
    "NMSRotated": "RotatedNMS",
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

NPU_FORMS = {
    "NPUAntiQuant": "AscendAntiQuantV2", "NPUAscendQuantV2": "AscendQuantV2",
    "NPUDtypeCast": "Cast", "NPUDynamicQuant": "DynamicQuant", "NPUIndexing": "StridedSlice",
    "NPUOneHot": "OneHotD", "NPUQuantize": "Quantize",
    "NPUWeightQuantBatchMatmulV2": "WeightQuantBatchMatmulV2",
    "NPUAddRmsNorm": "AddRmsNorm", "NPUBatchNms": "BatchMultiClassNonMaxSuppression",
    "NPUDeformableConv2d": "DeformableConv2D", "NPUFastGelu": "FastGelu",
    "NPUFormatCast": "Identity", "NPUGeglu": "GeGluV2", "NPUGeluV2": "GeluV2", "NPUMish": "Mish",
    "NPURmsNorm": "RmsNorm", "NPURoiAlign": "ROIAlign", "NPURotaryMul": "RotaryMul",
    "NPUSlice": "Slice", "NPUSoftmaxCrossEntropyWithLogits": "SoftmaxCrossEntropyWithLogits",
}  # fmt: skip

_VENDOR_DOMAINS = ("mmdeploy", "npu")
_SPELLED_OUT = {"Attention", "Gelu", "RMSNormalization", "RotaryEmbedding", "Swish"}


def ge_types_of(type: str, domain: str = "") -> tuple[str, ...]:
    """None for an operator that reaches atc only as the nodes that it is made of."""
    if domain not in ("", *_VENDOR_DOMAINS) or type in _SPELLED_OUT:
        return ()
    return tuple((NPU_FORMS.get(type) or _RENAMED.get(type, type)).split())
