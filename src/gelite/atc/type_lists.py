"""GE's types as atc's precision modes know them. The lists are in `type_lists.toml`."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources

from gelite.atc.chips import Chip
from gelite.atc.precision_files import Mixlist
from gelite.core.dtypes import DType, bfloat16, float32

USUAL_FAMILY = "910B"  # its lists stand in for those that are not published
_CONVOLUTION = re.compile(r"(Depthwise)?Conv[23]D\w*|Deconvolution")
_PRODUCT = re.compile(r"(Batch)?MatMul(V\d)?|GEMM|FullyConnection|Einsum")


def is_convolution(type: str) -> bool:
    return bool(_CONVOLUTION.fullmatch(type))


def is_cube(type: str) -> bool:
    """Whether it runs on the matrix unit."""
    return is_convolution(type) or bool(_PRODUCT.fullmatch(type))


def has_lists(chip: Chip) -> bool:
    return bool(_listed(chip.family, "white"))


def colour_of(types: Sequence[str], chip: Chip, changes: Mixlist | None) -> str:
    """White, black or gray, for a node that is of one of `types`."""
    family = chip.family if has_lists(chip) else USUAL_FAMILY
    usual = next((x for x in ("white", "black") if types[0] in _listed(family, x)), "gray")
    if changes and (added := [changes.added[x] for x in types if x in changes.added]):
        return added[0]
    return "gray" if changes and any(changes.removed.get(x) == usual for x in types) else usual


def has_kernel(type: str, dtype: DType, chip: Chip) -> bool:
    """Whether the chip's AI Core computes `type` in `dtype`, as far as is known."""
    if dtype == bfloat16 and not chip.bfloat16:
        return False
    if is_cube(type):
        return dtype != float32 or chip.float32_cube
    families = [chip.family, *[USUAL_FAMILY] * (chip.family == "A3")]
    return not any(type in _listed(family, f"no_{dtype.name}") for family in families)


@cache
def _listed(family: str | None, key: str) -> frozenset[str]:
    return frozenset(_tables().get(family or "", {}).get(key, "").split())


@cache
def _tables() -> dict[str, dict[str, str]]:
    return tomllib.loads(resources.files("gelite.atc").joinpath("type_lists.toml").read_text())
