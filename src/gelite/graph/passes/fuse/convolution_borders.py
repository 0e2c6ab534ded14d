"""Moves into a convolution the padding and the dilation that TensorFlow spells out around it."""

from typing import Any

from gelite.core.rules import Ints
from gelite.core.sizes import is_symbolic
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.patterns import call, variables
from gelite.graph.passes.rules import Pass, Site, require, rule
from gelite.ops.image.convolutions.convolution import Convolution, convolution
from gelite.ops.shapes.padding import pad_pairs

_VIEWS = "ExpandDims Unsqueeze Squeeze Reshape"
X, BLOCKS, PADS, SAME_BLOCKS, CROPS = variables("x blocks pads same_blocks crops")
_SPREAD = call("SpaceToBatchND", X, BLOCKS, PADS).unshared()
_OF_IMAGES = call("Conv2D", _SPREAD).unshared().named("inner")
_OF_SIGNALS = call(_VIEWS, call("Conv2D", call(_VIEWS, _SPREAD)).unshared().named("inner"))


def _sizes(step: Step) -> Convolution:
    image, weights = (step.input(name) for name in ("x", "filter"))
    assert image and weights
    window = {name: x for name, x in step.attrs.items() if name != "offset_x"}
    return convolution(image.spec.shape, weights.spec.shape, **window)


def _numbers(*values: Value) -> list[Ints]:
    require(all(x.constant is not None for x in values), "the amounts are not constants")
    return [x.spec.ints() for x in values]


def _with_window(site: Site, step: Step, x: Value, **changes: Any) -> Value:
    attrs = {**step.attrs, "padding": None, "auto_pad": None, **changes}
    return site.add("Conv2D", x, *step.by_port[1:], **attrs)


@rule(call("BatchToSpaceND", _OF_IMAGES | _OF_SIGNALS, SAME_BLOCKS, CROPS))
def dilation(
    site: Site, x: Value, inner: Value, blocks: Value, pads: Value, same_blocks: Value, crops: Value
) -> Value:
    assert inner.source
    step = inner.source
    rates, others, added, cut = _numbers(blocks, same_blocks, pads, crops)
    sizes, margins = _sizes(step), [a - b for a, b in zip(added, cut, strict=False)]
    is_plain = all((s.stride, s.dilation, s.before, s.after) == (1, 1, 0, 0) for s in sizes.sweeps)
    require(is_plain and sizes.data_format == "NHWC", "the window is not a plain channel-last one")
    require(rates == others and min(margins) >= 0, "the two blocks do not fit together")
    if inner is site.step.inputs[0] and len(rates) == 2:
        return _with_window(site, step, x, dilations=(1, *rates, 1), pads=margins)
    spread, gathered = step.inputs[0].source.inputs[0], site.step.inputs[0]  # type: ignore[union-attr]
    pairs = ((step.inputs[0], spread), (inner, gathered))
    rows = (a and b and a.spec.shape == (b.spec.shape[0], 1, *b.spec.shape[1:]) for a, b in pairs)
    require(len(rates) == 1 and all(rows), "the signals are not images of one row")
    image = site.add("Unsqueeze", x, axes=[1])
    wide = _with_window(site, step, image, dilations=(1, 1, *rates, 1), pads=(0, 0, *margins))
    return site.add("Squeeze", wide, axis=[1])


@rule(call("Conv2D", call("PadV3", X, PADS).unshared().named("padded")))
def padding(site: Site, x: Value, pads: Value, padded: Value) -> Value:
    assert padded.source
    pad, step = padded.source, site.step
    filler = pad.input("constant_values")
    is_zero = filler is None or (filler.constant is not None and not filler.constant.any())
    require(
        pad.attrs["mode"] == "constant" and is_zero and not step.attrs["offset_x"],
        "the border is not zeros",
    )
    pairs = pad_pairs(_numbers(pads)[0], pad.attrs["paddings_contiguous"])
    by_axis = dict(zip(step.attrs["data_format"], pairs, strict=False))
    only_around = len(pairs) == 4 and by_axis["N"] == by_axis["C"] == (0, 0)
    require(only_around and min(map(min, pairs)) >= 0, "it does more than surround the images")
    own = [(each.before, each.after) for each in _sizes(step).sweeps]
    require(not any(is_symbolic(size) for pair in own for size in pair), "its own padding varies")
    summed = (
        a + b
        for axis, pair in zip("HW", own, strict=True)
        for a, b in zip(by_axis[axis], pair, strict=True)
    )
    return _with_window(site, step, x, pads=tuple(summed))


merge_borders = Pass(dilation, padding)
