"""AscendQuant and AscendDequant, whose kernels have an arithmetic of their own in every mode."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gelite.atc.chips import Chip
from gelite.atc.kernels import Kernel, KernelGraph, Operands
from gelite.core.dtypes import Array, float16, float32, uint32
from gelite.core.tracing import Traced, constant, op
from gelite.graph.model.ir import producer_name
from gelite.ops.elementwise.rounding import DEVICE_ROUND, Rounding
from gelite.ops.quant.packed_scales import SCALE_BITS


def with_device_arithmetic(kernel: Kernel, graph: KernelGraph, chip: Chip) -> Kernel:
    steps = {x.node.type: x for x in map(graph.declared.steps.get, kernel.parts) if x}
    if kernel.ge_type == "AscendQuant" and "AscendQuant" in steps and chip.float16_quant:
        half, attrs = Rounding(float16, chip.saturates), steps["AscendQuant"].attrs
        return replace(kernel, body=partial(_quantised, kernel.reads[0], attrs, half))
    if kernel.ge_type == "AscendDequant" and "Mul" in steps:  # from ONNX, with whole scales
        _, scales = graph.flow.reads(steps["Mul"].node.name)
        whole = graph.flow.constants[producer_name(scales)]
        return replace(kernel, body=partial(_dequantised, kernel.reads[0], whole))
    return kernel


def _quantised(x: str, attrs: Mapping[str, Any], half: Rounding, operands: Operands) -> Traced:
    rounded = partial(op, DEVICE_ROUND, rounding=half.name)
    scale, offset = half.apply(np.array([attrs["scale"], attrs["offset"]], float32)).tolist()
    y = rounded(operands.unrounded(x))
    for _ in range(1 + attrs["sqrt_mode"]):
        y = rounded(y * scale)
    only_rounding = {**attrs, "scale": 1.0, "offset": 0.0}
    return op.AscendQuant(rounded(y + offset), **only_rounding)


def _dequantised(x: str, scales: Array, operands: Operands) -> Traced:
    read = (scales.view(uint32) & uint32.type(SCALE_BITS)).view(float32)
    return operands.unrounded(x).astype(float32) * constant(np.asarray(read))
