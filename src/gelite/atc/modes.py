"""atc's precision modes: which type each kernel of a graph computes in."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from gelite.atc.chips import Chip
from gelite.atc.kernels import Kernel, KernelGraph
from gelite.atc.precision_files import Mixlist
from gelite.atc.type_lists import colour_of, has_kernel, is_convolution, is_cube
from gelite.core.dtypes import DEVICE_FLOATS, HALVES, DType, bfloat16, float16, float32
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.graph.model.problems import some_of
from gelite.ops.elementwise.rounding import HF32, Rounding


class Coverage(Enum):
    """What a mode lowers."""

    EVERY_TENSOR = auto()  # no mode of atc's: casts, float64 and the arithmetic of constants too
    EVERY_NODE = auto()
    CUBE = auto()
    CUBE_INPUTS = auto()
    LISTED = auto()
    WITHOUT_FLOAT32 = auto()
    NOTHING = auto()


MODES = {
    ("force_fp16", "fp16"): (Coverage.EVERY_NODE, float16),
    ("allow_mix_precision", "allow_mix_precision_fp16", "mixed_float16"): (
        Coverage.LISTED,
        float16,
    ),
    ("allow_fp32_to_fp16",): (Coverage.CUBE, float16),
    ("force_fp32", "cube_fp16in_fp32out"): (Coverage.CUBE_INPUTS, float16),
    ("allow_mix_precision_bf16", "mixed_bfloat16"): (Coverage.LISTED, bfloat16),
    ("allow_fp32_to_bf16",): (Coverage.WITHOUT_FLOAT32, bfloat16),
    ("must_keep_origin_dtype", "origin"): (Coverage.NOTHING, float16),
}
DEFAULT_MODE = "force_fp16"
_CASTS = ("Cast", "CastLike")
_HANDS_ON = re.compile(r"Identity|If|Loop|Scan|Optional.*|Sequence.*|.*(To|From)Sequence")


class Treatment(NamedTuple):
    """What a kernel does to its float inputs and outputs."""

    inputs: Rounding | None = None
    outputs: Rounding | None = None


@dataclass(frozen=True)
class PrecisionMode:
    """`name` is atc's, or None for lowering every tensor. `allow_hf32` is None for atc's default,
    which is HF32 in convolutions alone."""

    name: str | None
    coverage: Coverage
    precision: DType
    chip: Chip
    mixlist: Mixlist | None = None
    allow_hf32: bool | None = None

    @staticmethod
    def named(
        name: str, chip: Chip, mixlist: Mixlist | None, allow_hf32: bool | None
    ) -> "PrecisionMode":
        spelled = str(name).strip().lower().replace("-", "_")
        if spelled in ("mixed_hif8", "cube_hif8"):
            raise UnsupportedError(f"gelite cannot simulate {spelled}, which computes in hifloat8")
        found = next((each for names, each in MODES.items() if spelled in names), None)
        if found is None:
            known = ", ".join(each for names in MODES for each in names)
            raise ArgumentError(f"the precision mode must be one of {known}, got {name!r}")
        coverage, precision = found
        if precision == bfloat16 and not chip.bfloat16:
            raise ArgumentError(f"{chip.name} has no bfloat16, which {spelled} needs")
        if mixlist and coverage is not Coverage.LISTED:
            raise ArgumentError(f"modify_mixlist is for the mixed modes, got {spelled}")
        if allow_hf32 and not chip.hf32:
            raise ArgumentError(f"allow_hf32 needs a chip that has HF32, got {chip.name or 'none'}")
        return PrecisionMode(spelled, coverage, precision, chip, mixlist, allow_hf32)

    def rounding(self, dtype: DType | None) -> Rounding | None:
        """What this chip does to a value that it stores in `dtype`."""
        return (
            Rounding(dtype, self.chip.saturates) if dtype is not None and dtype in HALVES else None
        )

    def treatments(
        self,
        graph: KernelGraph,
        kept: Collection[str],
        narrow_inputs: Collection[str] = (),
        float32_outputs: Collection[str] = (),
    ) -> dict[Kernel, Treatment]:
        """The kernels with a member in `kept` stay in their own type, if the chip lets them.

        `narrow_inputs` are fed in float16, and `float32_outputs` are returned in float32.
        """
        chosen: dict[Kernel, Treatment] = {}
        narrow, writes = set(narrow_inputs), graph.writes()  # a gray kernel follows those
        self._require_buildable(graph, writes)
        for kernel in graph.kernels:
            floats = graph.floats([x for x in kernel.reads if x not in kernel.unrounded])
            results = graph.floats(writes[kernel])
            own = next(map(graph.dtype, (*floats, *results)), None)
            follows = any(x in narrow or graph.dtype(x) == self.precision for x in floats[:1])
            is_kept = any(member.name in kept for member in kernel.members)
            hands_on = _hands_on(graph, kernel)
            if own is None or hands_on:
                chosen[kernel] = Treatment()
            elif kernel.ge_type in _CASTS or kernel.folded:
                chosen[kernel] = self._as_written(graph, results, is_kept)
            else:
                chosen[kernel] = self._treatment(kernel, own, is_kept, follows)
            passes_on = (hands_on or kernel.ge_type in _CASTS) and follows
            narrow.update(results if chosen[kernel].outputs or passes_on else ())
        if self.name:
            chosen |= self._writing_float32(graph, chosen, writes, float32_outputs)
        return chosen

    def _as_written(self, graph: KernelGraph, results: list[str], kept: bool) -> Treatment:
        if results and self.coverage is Coverage.EVERY_TENSOR and not kept:
            return Treatment(*[self.rounding(self.precision)] * 2)
        return Treatment(outputs=self.rounding(next(map(graph.dtype, results), None)))

    def _treatment(self, kernel: Kernel, own: DType, kept: bool, follows: bool) -> Treatment:
        if self.coverage is Coverage.EVERY_TENSOR:
            return Treatment(*[self.rounding(own if kept else self.precision)] * 2)
        if own not in DEVICE_FLOATS:
            return Treatment()
        type, cube = kernel.ge_type, is_cube(kernel.ge_type)
        if self.coverage is Coverage.CUBE_INPUTS and cube and not (kept and self._has(type, own)):
            return Treatment(self.rounding(float16))
        wanted = own if kept else self._wanted(kernel, own, follows)
        if self.coverage is not Coverage.NOTHING:
            choices = (wanted, own, self.precision, float16, float32)
            wanted = next((dtype for dtype in choices if self._has(type, dtype)), own)
        if wanted != float32:
            return Treatment(*[self.rounding(wanted)] * 2)
        allowed = is_convolution(type) if self.allow_hf32 is None else self.allow_hf32
        return Treatment(HF32 if cube and self.chip.hf32 and allowed else None)

    def _has(self, type: str, dtype: DType) -> bool:
        return has_kernel(type, dtype, self.chip)

    def _wanted(self, kernel: Kernel, own: DType, follows: bool) -> DType:
        if self.coverage is Coverage.CUBE_INPUTS:
            return float32
        if self.coverage is Coverage.LISTED:
            colour = colour_of(kernel.ge_types, self.chip, self.mixlist)
            lowered = own == float32 and (colour == "white" or (colour == "gray" and follows))
        elif self.coverage is Coverage.CUBE:
            lowered = own == float32 and is_cube(kernel.ge_type)
        else:
            lowered = self.coverage is Coverage.EVERY_NODE
        return self.precision if lowered else own

    def _require_buildable(self, graph: KernelGraph, writes: dict[Kernel, list[str]]) -> None:
        """Other kernels that the AI Core lacks are taken to move to the AI CPU."""
        if self.coverage is not Coverage.NOTHING:
            return
        lacking = [
            (kernel, dtype)
            for kernel in graph.kernels
            for dtype in (graph.specs[x].dtype for x in graph.floats(writes[kernel])[:1])
            if not (kernel.folded or self._has(kernel.ge_type, dtype))
            and (
                is_cube(kernel.ge_type) or kernel.ge_type.startswith("MaxPool") or dtype == bfloat16
            )
        ]
        if lacking:
            kinds = ", ".join(dict.fromkeys(f"{dtype.name} {x.ge_type}" for x, dtype in lacking))
            raise UnsupportedError(
                f"atc cannot build this model in {self.name}: {self.chip.name} has no {kinds} "
                f"(node {some_of([kernel.name for kernel, _ in lacking])}); choose another mode"
            )

    def _writing_float32(
        self,
        graph: KernelGraph,
        chosen: dict[Kernel, Treatment],
        writes: dict[Kernel, list[str]],
        float32_outputs: Collection[str],
    ) -> dict[Kernel, Treatment]:
        """A product takes in the Cast to float32 after it, if that is its only reader."""
        narrow = set(graph.flow.outputs).difference(float32_outputs)
        for kernel, treatment in chosen.items():
            results = graph.floats(writes[kernel])
            in_float32 = any(graph.dtype(x) == float32 for x in results) and not treatment.outputs
            wide = treatment.inputs in (None, HF32) and in_float32 and not _hands_on(graph, kernel)
            narrow.update(() if wide else kernel.reads)
        return {
            kernel: Treatment(treatment.inputs)
            for kernel, treatment in chosen.items()
            if is_cube(kernel.ge_type)
            and not is_convolution(kernel.ge_type)
            and treatment.outputs
            and treatment.outputs.dtype == float16
            and narrow.isdisjoint(writes[kernel])
        }


def _hands_on(graph: KernelGraph, kernel: Kernel) -> bool:
    """Whether it only carries or stores tensors, in whatever type they come."""
    operators = (graph.flow.operations[part].operator for part in kernel.parts)
    writes = kernel.ge_type == "Assign" or any(x.holds_subgraphs or x.mutates for x in operators)
    return writes or bool(_HANDS_ON.fullmatch(kernel.members[0].type))
