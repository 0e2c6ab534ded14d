"""Windows as ONNX describes them: over any number of axes after N and C, and perhaps padded by a
rule that depends on the sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, ceil_div
from gelite.core.tensor_spec import UNKNOWN, Shape
from gelite.ops.image.windows import Sweep, entries, same_pads, sweep

KERNEL_SHAPE = Attr("kernel_shape", Kind.INTS, check=entries(least=1))
STRIDES = Attr("strides", Kind.INTS, (), entries(least=1))
DILATIONS = Attr("dilations", Kind.INTS, (), entries(least=1))
PADS = Attr("pads", Kind.INTS, (), entries(least=0))
AUTO_PAD = Attr(
    "auto_pad", Kind.STRING, "NOTSET", one_of("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
)
PLACEMENT = [STRIDES, DILATIONS, PADS, AUTO_PAD]


def accept_window(given: Mapping[str, Any], *others: Attr) -> dict[str, Any]:
    """The attributes of `PLACEMENT` and the `others`, checked, with their defaults."""
    known = {attr.name: attr for attr in (*PLACEMENT, *others)}
    if unknown := given.keys() - known.keys():
        raise UnsupportedError(f"gelite does not support the attribute {min(unknown)}")
    return {name: attr.accept(given.get(name, attr.default)) for name, attr in known.items()}


def per_axis(name: str, values: Ints, count: int, default: int) -> Ints:
    """A list attribute, which is empty where a model leaves it out."""
    if values and len(values) != count:
        raise ArgumentError(f"{name} must have {count} entries, got {list(values)}")
    return values or (default,) * count


def sweeps(
    sizes: Shape,
    kernel_shape: Ints,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
) -> list[Sweep]:
    """The sweep along each axis. Padding that rests on an unknown size is unknown too."""
    rank = len(kernel_shape)
    if len(sizes) != rank or not rank:
        raise ArgumentError(
            f"x must have an axis after N and C for each of the kernel's {list(kernel_shape)}, "
            f"got {list(sizes)}"
        )
    if 0 in kernel_shape:
        raise ArgumentError(f"the kernel must not be empty, got {list(kernel_shape)}")
    if auto_pad != "NOTSET" and any(pads):
        raise ArgumentError(f"pads must not be given with auto_pad={auto_pad}, got {list(pads)}")
    pads = per_axis("pads", pads, 2 * rank, 0)
    steps = per_axis("strides", strides, rank, 1), per_axis("dilations", dilations, rank, 1)
    return [
        _same_sweep(*axis, auto_pad)
        if auto_pad.startswith("SAME")
        else sweep(*axis, pads[index::rank], ceil_mode=ceil_mode)
        for index, axis in enumerate(zip(sizes, kernel_shape, *steps, strict=True))
    ]


def _same_sweep(size: int, taps: int, stride: int, dilation: int, auto_pad: str) -> Sweep:
    if taps == UNKNOWN or (size == UNKNOWN and stride > 1 and taps > 1):
        return Sweep(size, taps, stride, dilation, UNKNOWN, UNKNOWN, UNKNOWN)
    cells = 1 if size == UNKNOWN else size  # here, every size has the same padding
    pads = same_pads(cells, (taps - 1) * dilation + 1, stride, ceil_div(cells, stride))
    return sweep(size, taps, stride, dilation, pads if auto_pad == "SAME_UPPER" else pads[::-1])


def ge_convolution(along: Sequence[Sweep], groups: int) -> tuple[str, dict[str, Any]]:
    """GE's operator for a convolution over two or three axes, and its attributes."""
    layout = "NCHW" if len(along) == 2 else "NCDHW"
    return f"Conv{len(along)}D", {
        "strides": (1, 1, *(each.stride for each in along)),
        "pads": tuple(side for each in along for side in (each.before, each.after)),
        "dilations": (1, 1, *(each.dilation for each in along)),
        "groups": groups,
        "data_format": layout,
        "filter_format": layout,
    }


def ge_pooling(
    along: Sequence[Sweep], mode: str, *, ceil_mode: bool, count_include_pad: bool
) -> tuple[str, dict[str, Any]] | None:
    """GE's operator for a pooling and its attributes, if it has one for such windows."""
    plain = all(
        each.dilation == 1 and 0 <= each.before < each.taps and each.after < each.taps
        for each in along
    )
    if len(along) != 2 or not plain or mode not in ("max", "average"):
        return None
    attrs = {
        "ksize": (1, 1, *(each.taps for each in along)),
        "strides": (1, 1, *(each.stride for each in along)),
        "pads": tuple(side for each in along for side in (each.before, each.after)),
        "ceil_mode": ceil_mode,
        "data_format": "NCHW",
    }
    if mode == "max":
        return "MaxPoolV3", attrs
    return "AvgPoolV2", {**attrs, "exclusive": not count_include_pad}
