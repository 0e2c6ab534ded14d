"""GE's types as atc's precision modes know them. These are the vendor's lists, not gelite's."""

import re

from gelite.atc.precision_files import Mixlist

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
