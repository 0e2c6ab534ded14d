"""Cases of TransData."""

from gelite.core.data import layouts
from gelite.core.dtypes import float16, float32, int8
from gelite.verify.samples.draw import Arguments, Draw, sampler

_CONVERSIONS = [
    ("NCHW", "NC1HWC0"),
    ("NHWC", "NC1HWC0"),
    ("NCDHW", "NDC1HWC0"),
    ("ND", "FRACTAL_NZ"),
    ("HWCN", "FRACTAL_Z"),
]


@sampler("TransData", dtypes=(float16, float32, int8))
def _trans_data(draw: Draw) -> Arguments:
    plain, device = draw.choice(*_CONVERSIONS)
    widest = {"H": 5, "W": 5, "D": 33 if plain == "ND" else 3}
    src = draw.tensor([draw.size(widest.get(axis, 33)) for axis in plain])
    if draw.flag():
        return {"src": src, "src_format": plain, "dst_format": device}
    blocked = layouts.to_device(src, plain, device)
    return {"src": blocked, "src_format": device, "dst_format": plain, "dst_shape": src.shape}
