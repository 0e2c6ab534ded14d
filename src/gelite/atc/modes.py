"""atc's precision modes: which type each node of a graph computes in."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from gelite.atc import type_lists
from gelite.atc.chips import Chip
from gelite.atc.precision_files import Mixlist
from gelite.atc.units import Unit
from gelite.core.dtypes import DType, bfloat16, float16
from gelite.core.errors import ArgumentError, UnsupportedError


class Coverage(Enum):
    """What a mode lowers."""

    EVERY_TENSOR = auto()  # no mode of atc's: casts and the arithmetic of constants too
    EVERY_NODE = auto()
    CUBE = auto()
    CUBE_INPUTS = auto()
    LISTED = auto()
    NOTHING = auto()


_MODES = {
    ("force_fp16", "fp16"): (Coverage.EVERY_NODE, float16),
    ("allow_fp32_to_fp16",): (Coverage.CUBE, float16),
    ("must_keep_origin_dtype", "origin"): (Coverage.NOTHING, float16),
    ("force_fp32", "cube_fp16in_fp32out"): (Coverage.CUBE_INPUTS, float16),
    ("allow_mix_precision", "allow_mix_precision_fp16", "mixed_float16"): (
        Coverage.LISTED,
        float16,
    ),
    ("allow_mix_precision_bf16", "mixed_bfloat16"): (Coverage.LISTED, bfloat16),
    ("allow_fp32_to_bf16",): (Coverage.NOTHING, bfloat16),
}
DEFAULT_MODE = "force_fp16"


class Treatment(NamedTuple):
    """Whether a node's inputs and outputs are lowered. With `hf32`, its inputs lose digits only."""

    inputs: bool = False
    outputs: bool = False
    hf32: bool = False


@dataclass(frozen=True)
class PrecisionMode:
    """`name` is atc's, or None for lowering every tensor."""

    name: str | None
    coverage: Coverage
    precision: DType
    chip: Chip
    mixlist: Mixlist | None = None
    clips_weights: bool = False

    @staticmethod
    def named(
        name: str, chip: Chip, mixlist: Mixlist | None, clips_weights: bool
    ) -> "PrecisionMode":
        spelled = name.strip().lower().replace("-", "_")
        if spelled in ("mixed_hif8", "cube_hif8"):
            raise UnsupportedError(f"gelite has no hifloat8, so it cannot audit {spelled}")
        found = next((each for names, each in _MODES.items() if spelled in names), None)
        if found is None:
            known = ", ".join(each for names in _MODES for each in names)
            raise ArgumentError(f"the precision mode must be one of {known}, got {name!r}")
        coverage, precision = found
        if precision == bfloat16 and not chip.bfloat16:
            raise ArgumentError(f"{chip.name} has no bfloat16, which {spelled} needs")
        if mixlist and coverage is not Coverage.LISTED:
            raise ArgumentError(f"modify_mixlist is for the mixed modes, got {spelled}")
        return PrecisionMode(spelled, coverage, precision, chip, mixlist, clips_weights)

    def treatments(self, units: Collection[Unit], kept: Collection[str]) -> dict[str, Treatment]:
        """For `units` in running order, of which those in `kept` stay as they are if they can."""
        chosen: dict[str, Treatment] = {}
        narrow: set[str] = set()  # the nodes whose results a gray one would follow down
        for unit in units:
            follows = (
                unit.first_float_producer in narrow or unit.first_float_dtype == self.precision
            )
            chosen[unit.name] = treatment = self._treatment(unit, unit.name in kept, follows)
            if treatment.outputs or (unit.ge_types[0] == "Cast" and follows):
                narrow.add(unit.name)
        return chosen

    def _treatment(self, unit: Unit, kept: bool, follows: bool) -> Treatment:
        if self.coverage is Coverage.EVERY_TENSOR:
            return Treatment(not kept, not kept)
        if unit.folded or unit.ge_types[0] == "Cast":
            return Treatment()
        cube = type_lists.is_cube(unit.ge_types[0])
        forced = cube and not self.chip.float32_cube and self.coverage is not Coverage.NOTHING
        if forced or (not kept and self._lowers(unit, cube, follows)):
            return Treatment(True, self.coverage is not Coverage.CUBE_INPUTS)
        return Treatment(hf32=self.chip.hf32 and type_lists.is_convolution(unit.ge_types[0]))

    def _lowers(self, unit: Unit, cube: bool, follows: bool) -> bool:
        if self.coverage is Coverage.LISTED:
            colour = type_lists.colour_of(unit.ge_types, self.mixlist)
            return colour == "white" or (colour == "gray" and follows)
        return self.coverage is Coverage.EVERY_NODE or (
            cube and self.coverage is not Coverage.NOTHING
        )
