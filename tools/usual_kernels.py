"""Compiles the kernels that usual models need into the folder that GELITE_CACHE_DIR names.

The build runs this once for each level of instructions, and it prints the names of the entries.
No kernel is run, so the level need not be the host's.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias
from unittest import mock

import numpy as np

from gelite.backends.cpu import CpuBackend
from gelite.backends.cpu.runtime import compiler, direct, disk_cache, parallel_compile, threads
from gelite.core.call import flatten, map_inputs, resolve
from gelite.core.declaration.registry import lookup
from gelite.core.tensor_spec import TensorSpec

Case: TypeAlias = tuple[str, tuple[Any, ...], dict[str, Any]]

_UNARY = """Abs Ceil Cos Elu Erf Exp Floor Gelu GeluV2 HardSigmoid HardSwish LeakyRelu Log Mish Neg
    Reciprocal Relu Relu6 Round Rsqrt Sigmoid Sin Softplus Sqrt Square Swish Tanh IsNan"""
_BINARY = """Add Sub Mul RealDiv Pow Maximum Minimum PRelu SquaredDifference Equal NotEqual Less
    LessEqual Greater GreaterEqual Sxpy"""
_OF_INTEGERS = "Add Sub Mul Equal Less Greater"
_ONE, _PADS = (1, 1, 1, 1), {"pads": (1, 1, 1, 1), "data_format": "NHWC"}


def _x(*shape: int, dtype: str = "float32") -> TensorSpec:
    return TensorSpec(shape, dtype)


def _weights(*shape: int, dtype: str = "float32") -> TensorSpec:
    return TensorSpec.of(np.ones(shape, dtype), keep_value=True)


def _ints(*values: Any) -> TensorSpec:
    return TensorSpec.of(np.array(values), keep_value=True)


def _case(label: str, *inputs: Any, **attrs: Any) -> Case:
    return label, inputs, attrs


def _layers() -> Iterator[Case]:
    image, window = _x(1, 24, 24, 64), {"strides": _ONE, **_PADS}
    for side in (2, 4):
        yield _case("fused.Winograd", image, _weights(3, 3, 64, 64), side=side, **window)
    yield _case("Conv2D", image, _weights(3, 3, 64, 64), **window)
    yield _case("Conv2D", image, _weights(3, 3, 1, 64), groups=64, **window)
    for dtype in ("float32", "uint8"):
        inputs = _x(1, 24, 24, 64, dtype="int8"), _weights(3, 3, 64, 64, dtype="int8"), None, _x(64)
        yield _case(
            "fused.IntegerConv2D", *inputs, y_levels=(1, 0, 0, 255, 1), dtype=dtype, **window
        )
    yield _case("fused.IntegerConv2D", _x(1, 24, 24, 64, dtype="uint8"), *inputs[1:], **window)
    yield _case("BatchMatMulV2", _x(9, 64, dtype="int8"), _weights(64, 64, dtype="int8"))
    for rows, flipped in product((1, 9), (False, True)):
        yield _case("BatchMatMulV2", _x(rows, 1024), _weights(1024, 1024), adj_x2=flipped)
        yield _case("internal.BlockMatMul", _x(rows, 64), _x(8, 2, 16, dtype="uint8"), _x(8, 2))
    for rows in (1, 64):
        keys = _x(1, 2, 64, 64)
        yield _case("fused.Attention", _x(1, 2, rows, 64), keys, keys, perm_key=(0, 1, 3, 2))
    yield _case("fused.Rotary", _x(1, 2, 8, 64), _x(8, 64), _x(8, 64))
    for label, gates in (("CommonLSTM", 4), ("CommonGRU", 3)):
        given = _x(5, 1, 16), _weights(1, gates * 16, 16), _weights(1, gates * 16, 16)
        yield _case(label, *given, hidden_size=16)


def _images() -> Iterator[Case]:
    image, channels = _x(1, 24, 24, 64), _x(64)
    for label in ("MaxPoolV3", "AvgPoolV2"):
        yield _case(label, image, ksize=(1, 3, 3, 1), strides=_ONE, **_PADS)
    for label in ("ResizeBilinearV2", "ResizeNearestNeighborV2"):
        yield _case(label, image, _ints(48, 48), data_format="NHWC")
    for x, layout in ((image, "NHWC"), (_x(1, 64, 24, 24), "NCHW")):
        yield _case("BNInfer", x, *[channels] * 4, epsilon=1e-5, data_format=layout)
    yield _case(
        "GroupNorm", _x(1, 64, 24, 24), channels, channels, num_groups=8, data_format="NCHW"
    )
    limits = _ints(9), _weights(1), _weights(1)
    yield _case("internal.OnnxNonMaxSuppression", _x(1, 50, 4), _x(1, 1, 50), *limits)


def _rows() -> Iterator[Case]:
    x, gamma = _x(96, 256), _x(256)
    yield _case("LayerNormV3", x, gamma, gamma, begin_norm_axis=-1, begin_params_axis=-1)
    yield _case("RmsNorm", x, gamma)
    for affine in ((None, None), (gamma, None), (None, gamma), (gamma, gamma)):
        yield _case("LayerNormV4", x, _ints(256), *affine)
    for label, axis in product(("SoftmaxV2", "LogSoftmaxV2"), (0, 1)):
        yield _case(label, x, axes=[axis])
    yield _case("LogSoftmaxV2", _x(96, 1000), axes=[1])
    yield _case("SoftmaxV2", _x(4096, 4), axes=[1])
    forms = ((x, 0), (x, 1), (_x(4096, 4), 1), (_x(1 << 18), 0), (_x(1 << 14, 64), 0))
    for label, (given, axis) in product(("ReduceSum", "ReduceMax", "ReduceMin"), forms):
        yield _case(label, given, _ints(axis))
    for label, axis in product(("ArgMaxV2", "Cumsum"), (0, 1)):
        yield _case(label, x, _ints(axis))
    yield _case("TopKV2", x, _ints(5))
    yield _case("RandomStandardNormal", _ints(96, 256), dtype="float32")


def _elementwise() -> Iterator[Case]:
    x, truths = _x(96, 256), _x(96, 256, dtype="bool")
    yield from (_case(label, x) for label in _UNARY.split())
    yield from (_case(label, x, x) for label in _BINARY.split())
    yield _case("Mul", _x(8400, 4), _x(4))
    yield _case("Sxpy", x, x, _x())
    yield _case("ClipByValue", x, _x(), _x())
    yield from (_case(label, x, value=2.0) for label in ("Adds", "Muls"))
    yield _case("MaskedFill", x, truths, _x())
    yield _case("SelectV2", truths, x, x)
    yield _case("LogicalNot", truths)
    yield from (_case(label, truths, truths) for label in ("LogicalAnd", "LogicalOr"))
    for other in ("bool", "int8", "uint8", "int32", "int64"):
        yield _case("Cast", x, dst_type=other)
        yield _case("Cast", _x(96, 256, dtype=other), dst_type="float32")
    for source, target in (
        ("int64", "int32"),
        ("int32", "int64"),
        ("int64", "bool"),
        ("uint8", "int32"),
    ):
        yield _case("Cast", _x(96, dtype=source), dst_type=target)
    for label, dtype in product(_OF_INTEGERS.split(), ("int32", "int64")):
        yield _case(label, _x(96, dtype=dtype), _x(96, dtype=dtype))


def _moves() -> Iterator[Case]:
    for dtype in ("float32", "uint8", "int64"):
        x, indices = _x(5, 33, 33, dtype=dtype), _x(5, 33, 33, dtype="int64")
        yield _case("ConcatV2", (x, x), _ints(1), N=2)
        yield from (_case("Transpose", x, _ints(*order)) for order in ((0, 2, 1), (1, 0, 2)))
        yield _case("Transpose", _x(5, 3, 3, dtype=dtype), _ints(0, 2, 1))
        yield _case("GatherV2", x, indices, _ints(0))
    yield _case("GatherV2", _x(9, 33), _x(9, dtype="int32"), _ints(0))
    yield _case("GatherElements", _x(5, 33, 33), indices)
    yield _case("GatherNd", _x(5, 33, 33), _x(9, 2, dtype="int64"))
    yield _case("GatherV2", _x(9, 33, dtype="bool"), _x(9, dtype="int64"), _ints(0))
    yield _case("NonZero", _x(96, 256, dtype="bool"))


def _compile(label: str, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> None:
    call = resolve(lookup(label), inputs, attrs)
    plan = CpuBackend().plan(call)
    if not plan.only_launches:  # it may choose its kernels as it runs
        zeros = map_inputs(
            lambda x: np.zeros(x.shape, x.dtype) if x.value is None else x.value, call.inputs
        )
        plan.run(flatten(zeros), None, call.new_state())


def main() -> None:
    names, read = set(), disk_cache.read

    def noted(name: str, key: str) -> bytes | None:
        names.add(disk_cache.file_name(name, key))
        return read(name, key)

    direct.kernels_at_any_size = parallel_compile.allowed = True
    with (
        mock.patch.object(disk_cache, "read", noted),
        mock.patch.object(compiler, "load", lambda code: compiler.NO_WORK),
        parallel_compile.planning_only(),
    ):
        for cases in (_layers, _rows, _images, _moves, _elementwise):
            for case in cases():
                _compile(*case)
        for function in (threads._launch, threads._launch_each, threads._work):
            compiler.function_address(function, 2)
    print(*sorted(names), sep="\n")


if __name__ == "__main__":
    main()
