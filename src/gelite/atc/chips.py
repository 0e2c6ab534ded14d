"""The families of chips, and what the arithmetic of each does to a value."""

import re
from dataclasses import dataclass, replace

from gelite.core.errors import ArgumentError


@dataclass(frozen=True)
class Chip:
    """One that `saturates` gives the largest finite value for an overflow, and 0 for NaN. With
    `hf32`, its float32 cube can read inputs with an 11-bit mantissa. One with
    `float16_quant` takes each step of AscendQuant in float16."""

    family: str | None = None
    name: str | None = None
    saturates: bool = False
    float32_cube: bool = True
    bfloat16: bool = True
    hf32: bool = False

    @property
    def float16_quant(self) -> bool:
        return self.family not in (None, "950")


_OLDER = Chip(saturates=True, float32_cube=False, bfloat16=False)
# Plain `Ascend910B` is a chip of the first generation. The family 910B is Atlas A2.
_BY_NAME = {
    r"310": replace(_OLDER, family="310"),
    r"310p\d?": replace(_OLDER, family="310P"),
    r"310b\d?": Chip("310B", saturates=True, hf32=True),
    r"910([ab]|pro[ab]|premiuma)?": replace(_OLDER, family="910"),
    r"910b\d[\w-]*|a2": Chip("910B", hf32=True),
    r"910_93\d*|910c|a3": Chip("A3", hf32=True),
    r"910_95\w*|950\w*": Chip("950", hf32=True),
}


def chip_named(soc: str | None) -> Chip:
    """By atc's `--soc_version`. Without one, it is a chip of plain IEEE arithmetic."""
    if soc is None:
        return Chip()
    for pattern, chip in _BY_NAME.items():
        if re.fullmatch(pattern, str(soc).strip().lower().removeprefix("ascend").strip()):
            return replace(chip, name=soc.strip())
    raise ArgumentError(
        "soc must be a chip such as Ascend310, Ascend310P3, Ascend310B4, Ascend910A, Ascend910B3, "
        f"Ascend910_9391 or Ascend950PR_9599, got {soc!r}"
    )
