"""The GE types that MindSpore makes of its primitives."""

# Those that have another name.
RENAMED = {
    "ACos": "Acos", "Argmax": "ArgMaxV2", "Argmin": "ArgMin", "CeLU": "Celu", "Concat": "ConcatD",
    "Conv2DTranspose": "Conv2DBackpropInput", "CumProd": "Cumprod", "CumSum": "Cumsum",
    "Divs": "RealDiv", "FastGeLU": "FastGelu", "Gather": "GatherV2", "GatherD": "GatherElements",
    "GeLU": "Gelu", "HSigmoid": "HardSigmoid", "HSwish": "HardSwish", "Inv": "Reciprocal",
    "LSTM": "DynamicRNN", "LogSoftmax": "LogSoftmaxV2", "MatMul": "MatMulV2",
    "MatMulExt": "BatchMatMulV2", "BatchMatMulExt": "BatchMatMul", "MishExt": "Mish",
    "PReLU": "PRelu", "ReLU": "Relu", "ReLU6": "Relu6", "Rint": "Round", "SeLU": "Selu",
    "ResizeNearestNeighbor": "ResizeNearestNeighborV2", "SiLU": "Swish", "Softmax": "SoftmaxV2",
    "Stack": "Pack", "SmoothL1Loss": "SmoothL1LossV2", "TopK": "TopKV2", "Unstack": "Unpack",
    "BCEWithLogitsLoss": "SigmoidCrossEntropyWithLogitsV2", "InplaceAddExt": "Add",
    "InplaceMul": "Mul", "AddExt": "Add", "SubExt": "Sub", "MeanExt": "ReduceMean",
    "SumExt": "ReduceSum", "AcosExt": "Acos", "AsinExt": "Asin", "AtanExt": "Atan",
}  # fmt: skip


def ge_types_of(primitive: str) -> tuple[str, ...]:
    """None for a newer form whose own type is not published: its parts then count one by one."""
    is_newer = primitive.startswith("Inplace") or primitive.endswith(("Ext", "Scalar", "View"))
    return () if is_newer and primitive not in RENAMED else (RENAMED.get(primitive, primitive),)
