"""MaxPool3D and AvgPool3D."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array, float64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_rank
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced
from gelite.ops.image.onnx_windows import sweeps
from gelite.ops.image.pools.onnx_pooling import cells_of, window_weights
from gelite.ops.image.resampling import matrices_of, resampled, through
from gelite.ops.image.windows import Sweep, entries, places_of, require_cells, spatial
from gelite.ops.operands import index_input
from gelite.ops.parts import known_shape, require_dims
from gelite.ops.ports import outputs_like

_PORTS: dict[str, Any] = {"inputs": [Input("x", FLOATS)], "outputs": [Output("y", like="x")]}
_STEPS = entries(1, 3, 5, least=1)
_WINDOW = [Attr("ksize", Kind.INTS, check=_STEPS), Attr("strides", Kind.INTS, check=_STEPS)]
_PADS = entries(1, 3, 6, least=0)
_FORMAT = Attr("data_format", Kind.STRING, "NDHWC", one_of("NDHWC", "NCDHW"))
_AUTO_PADS = {"SAME": "SAME_UPPER", "VALID": "VALID", "CALCULATED": "NOTSET", "EXPLICIT": "NOTSET"}


def _sweeps(
    shape: Shape,
    *,
    ksize: Ints,
    strides: Ints,
    pads: Ints,
    ceil_mode: int,
    data_format: str,
    padding: str = "CALCULATED",
    dilation: Ints = (1,),
    **_: Any,
) -> list[Sweep]:
    def by_axis(name: str, values: Ints) -> Ints:
        return spatial(name, values, data_format) if len(values) == 5 else (values * 3)[:3]

    first, auto_pad = data_format.index("D"), _AUTO_PADS[padding]
    sides = pads[::2] + pads[1::2] if len(pads) == 6 else (pads * 6)[:6]
    found = sweeps(
        shape[first : first + 3],
        by_axis("ksize", ksize),
        strides=by_axis("strides", strides),
        dilations=by_axis("dilation", dilation),
        pads=sides if auto_pad == "NOTSET" else (),
        auto_pad=auto_pad,
        ceil_mode=bool(ceil_mode) and auto_pad == "NOTSET",
    )
    if not all(map(_meets_cells, found)):
        raise ArgumentError(f"pads must be smaller than the window, got {list(pads)}")
    return found


def _meets_cells(along: Sweep) -> bool:
    return max(along.before, along.after) <= (along.taps - 1) * along.dilation


def _infer(x: TensorSpec, **attrs: Any) -> TensorSpec:
    require_rank("x", x, 5)
    first = attrs["data_format"].index("D")
    require_cells("x", x.shape, x.shape[first : first + 3])
    places = places_of(_sweeps(x.shape, **attrs))
    return x.with_shape((*x.shape[:first], *places, *x.shape[first + 3 :]))


@composed(
    "MaxPool3D",
    **_PORTS,
    attrs=[
        *_WINDOW,
        Attr("padding", Kind.STRING, check=one_of(*_AUTO_PADS)),
        Attr("pads", Kind.INTS, (0,) * 6, _PADS),
        Attr("dilation", Kind.INTS, (1,) * 5, _STEPS),
        Attr("ceil_mode", Kind.INT, 0, one_of(0, 1)),
        _FORMAT,
    ],
    infer=_infer,
    choices=["`pads` and `ceil_mode` count only if `padding` is neither SAME nor VALID."],
    grade=Grade.PEER,
)
def max_pool_3d(x: Traced, **attrs: Any) -> Traced:
    """The largest value of each window of a batch of volumes.

    `ksize`, `strides` and `dilation` have 1 or 3 entries, or 5 in the order of `data_format`.
    `pads` are front, back, top, bottom, left and right, or one for each axis, or one for all.
    """
    along = dict(enumerate(_sweeps(x.shape, **attrs), attrs["data_format"].index("D")))
    return resampled(x, {axis: (cells_of(each), None) for axis, each in along.items()})


_AVERAGE_ATTRS = [
    *_WINDOW,
    Attr("pads", Kind.INTS, check=_PADS),
    Attr("ceil_mode", Kind.BOOL, False),
    Attr("count_include_pad", Kind.BOOL, True),
    Attr("divisor_override", Kind.INT, 0, at_least(0)),
    _FORMAT,
]


def _mean_taps(
    shape: Shape, *, count_include_pad: bool, divisor_override: int, **attrs: Any
) -> dict[int, tuple[Array, Array]]:
    taps: dict[int, tuple[Array, Array]] = {}
    for axis, each in enumerate(_sweeps(shape, **attrs), attrs["data_format"].index("D")):
        cells, weights = cells_of(each), window_weights(each, count_include_pad)
        if divisor_override:
            weights = np.full(cells.shape, 1 if taps else 1 / divisor_override, float64)
        taps[axis] = cells, weights
    return taps


@composed(
    "AvgPool3D",
    **_PORTS,
    attrs=_AVERAGE_ATTRS,
    infer=_infer,
    grade=Grade.PEER,
)
def average_pool_3d(x: Traced, **attrs: Any) -> Traced:
    """The mean of each window of a batch of volumes, as PyTorch's `avg_pool3d`.

    The window is given as for MaxPool3D. A `divisor_override` of 0 means none.
    """
    return resampled(x, _mean_taps(x.shape, **attrs))


def ge_volume_pooling(
    along: Sequence[Sweep], mode: str, *, ceil_mode: bool, count_include_pad: bool
) -> tuple[str, dict[str, Any]] | None:
    """GE's operator for a pooling of NCDHW volumes and its attributes, if it has one."""
    if len(along) != 3 or not all(each.before >= 0 and _meets_cells(each) for each in along):
        return None
    attrs = {
        "ksize": tuple(each.taps for each in along),
        "strides": tuple(each.stride for each in along),
        "pads": tuple(side for each in along for side in (each.before, each.after)),
        "data_format": "NCDHW",
    }
    dilation = tuple(each.dilation for each in along)
    if mode == "max":
        own = {"padding": "CALCULATED", "dilation": dilation, "ceil_mode": int(ceil_mode)}
        return "MaxPool3D", {**attrs, **own}
    flags = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return ("AvgPool3D", {**attrs, **flags}) if mode == "average" and max(dilation) == 1 else None


@composed(
    "AvgPool3DGrad",
    inputs=[index_input("orig_input_shape", domain=output_dims()), Input("grads", FLOATS)],
    outputs=outputs_like("output", "grads"),
    attrs=_AVERAGE_ATTRS,
    grade=Grade.PEER,
)
def _average_gradient(shape: Traced, grads: Traced, **attrs: Any) -> Traced:
    """The gradient of AvgPool3D's `x`, whose shape is `orig_input_shape`."""
    x = TensorSpec(known_shape("orig_input_shape", shape), grads.dtype)
    require_dims("grads", grads, *_infer(x, **attrs).shape)
    taps = _mean_taps(x.shape, **attrs)
    cells, weights = zip(*taps.values(), strict=True)
    return through(grads, matrices_of(x.shape, cells, weights, tuple(taps)), back=True)
