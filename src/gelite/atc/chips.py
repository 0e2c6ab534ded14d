"""What the arithmetic of each chip does to a value, as the vendor documents it."""

import re
from dataclasses import dataclass, replace

from gelite.core.errors import ArgumentError


@dataclass(frozen=True)
class Chip:
    """One that `saturates` gives the largest finite value for an overflow, and 0 for NaN. With
    `hf32`, float32 convolutions read their inputs with an 11-bit mantissa."""

    name: str | None = None
    saturates: bool = False
    float32_cube: bool = True
    bfloat16: bool = True
    hf32: bool = False


_FAMILIES = {
    r"310(p\d?)?|910(a|pro[ab]|premiuma)?": Chip(
        saturates=True, float32_cube=False, bfloat16=False
    ),
    r"310b\d?": Chip(saturates=True),
    r"910b[\w-]*|910_9[35]\w*|910c|a[23]|950\w*": Chip(hf32=True),
}


def chip_named(soc: str | None) -> Chip:
    """By atc's `--soc_version`. Without one, it is a chip of plain IEEE arithmetic."""
    if soc is None:
        return Chip()
    for pattern, chip in _FAMILIES.items():
        if re.fullmatch(pattern, soc.strip().lower().removeprefix("ascend").strip()):
            return replace(chip, name=soc.strip())
    raise ArgumentError(
        "soc must be a chip of the families Ascend310, Ascend310P, Ascend310B, Ascend910, "
        f"Ascend910B, Ascend910_93 or Ascend950, such as Ascend310P3, got {soc!r}"
    )
