"""The file of `--insert_op_conf`: text protobuf, with an `aipp_op` for each image input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from gelite.core.errors import FormatError, UnsupportedError, blaming
from gelite.formats.destinations import PathLike
from gelite.formats.protobuf import Field, message_classes
from gelite.formats.text import brief, decode, read_limited

BYTES_A_PIXEL = {"RGB888_U8": 3, "XRGB8888_U8": 4, "YUV400_U8": 1, "YUV420SP_U8": 1}

_MOST_PADDING = 32
_LONGEST_SIDE = 1 << 14
_USUAL_MATRIX = ((298, 516, 0), (298, -100, -208), (298, 0, 409))
_USUAL_BIAS = (16, 128, 128)
_SIDES = ("top", "bottom", "left", "right")
_REFUSED = ("resize", "support_rotation", "single_line_mode", "input_edge_idx", "cpadding_value")
_FIELDS = {
    "Mode": ["aipp_mode"],
    "Format": ["input_format"],
    "string": ["related_input_name"],
    "bool": [*_REFUSED[:3], "crop", "padding", "csc_switch", "rbuv_swap_switch", "ax_swap_switch"],
    "float": [
        *(f"{x}_chn_{i}" for x in ("min", "var_reci") for i in range(4)),
        *("padding_value", "cpadding_value"),
    ],
    "uint32": [
        *("related_input_rank", "max_src_image_size", "input_edge_idx"),
        *(f"{x}_{axis}" for x in ("src_image_size", "load_start_pos") for axis in "hw"),
        *(f"{x}_{axis}" for x in ("crop_size", "resize_output") for axis in "hw"),
        *(f"{side}_padding_size" for side in _SIDES),
    ],
    "int32": [
        *(f"matrix_r{row}c{column}" for row in range(3) for column in range(3)),
        *(f"{side}_bias_{i}" for side in ("input", "output") for i in range(3)),
        *(f"mean_chn_{i}" for i in range(4)),
    ],
}
_TYPED = [(name, type) for type, names in _FIELDS.items() for name in names]
# Every field is declared as repeated, which tells one that is 0 from one that is left out.
_File = message_classes(
    "gelite.aipp",
    {
        "File": [Field(1, "aipp_op", "AippOp", repeated=True)],
        "AippOp": [Field(at, *typed, repeated=True) for at, typed in enumerate(_TYPED, 1)],
    },
    {
        "Mode": {"undefined": 0, "static": 1, "dynamic": 2},
        "Format": {name: number for number, name in enumerate(BYTES_A_PIXEL)},
    },
)["File"]


@dataclass(frozen=True)
class AippConfig:
    """Sizes are (height, width), and 0 stands for the model's. `input` is a name or a position.
    `padding` is for the top, bottom, left and right."""

    input: int | str
    format: str
    source_size: tuple[int, ...]
    swap_colours: bool
    unused_byte_first: bool
    crop_start: tuple[int, ...]
    crop_size: tuple[int, ...] | None
    matrix: tuple[tuple[int, ...], ...] | None
    input_bias: tuple[int, ...]
    output_bias: tuple[int, ...]
    mean: tuple[int, ...]
    minimum: tuple[float, ...]
    scale: tuple[float, ...]
    padding: tuple[int, ...]
    padding_value: float


def read_aipp(path: PathLike) -> list[AippConfig]:
    with blaming(str(path)):
        # Only comments are outside ASCII, and they come in several encodings.
        text = decode(read_limited(Path(path), "an AIPP configuration", 1), errors="replace")
        try:
            blocks = text_format.Parse(text, _File()).aipp_op
        except text_format.ParseError as error:
            raise FormatError(f"line {brief(error)}".replace("gelite.aipp.", "")) from None
        if not blocks:
            raise FormatError("it holds no aipp_op")
        return [_config(block) for block in blocks]


def _config(block: Any) -> AippConfig:
    def one(name: str, default: Any = 0) -> Any:
        if len(values := set(getattr(block, name))) > 1:
            raise FormatError(f"{name} is given twice")
        return values.pop() if values else default

    def size(stem: str) -> tuple[int, ...]:
        if max(sizes := (one(f"{stem}_h"), one(f"{stem}_w"))) > _LONGEST_SIDE:
            raise FormatError(f"{stem} must be at most {_LONGEST_SIDE}, got {max(sizes)}")
        return sizes

    def each(stem: str, defaults: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(one(f"{stem}{at}", default) for at, default in enumerate(defaults))

    if one("aipp_mode") != 1:
        raise UnsupportedError(
            "aipp_mode must be static; with dynamic, the values come only when the model runs"
        )
    if refused := [name for name in _REFUSED if one(name)]:
        raise UnsupportedError(f"gelite does not model {refused[0]}")
    if one("input_format", -1) not in range(len(BYTES_A_PIXEL)):
        raise FormatError(f"input_format must be one of {', '.join(BYTES_A_PIXEL)}")
    format, crop = [*BYTES_A_PIXEL][one("input_format")], one("crop")
    padding = tuple(one(f"{side}_padding_size") * one("padding") for side in _SIDES)
    if max(padding) > _MOST_PADDING:
        raise FormatError(f"a side may be padded by at most {_MOST_PADDING}, got {max(padding)}")
    source, start = size("src_image_size"), size("load_start_pos") if crop else (0, 0)
    if (crop or any(padding)) and not all(source):
        raise FormatError("crop and padding need src_image_size_w and src_image_size_h")
    if format == "YUV420SP_U8" and any(x % 2 for x in (*source, *start)):
        raise FormatError("with YUV420SP_U8, src_image_size and load_start_pos must be even")
    if format == "YUV400_U8" and one("csc_switch"):
        raise FormatError("YUV400_U8 has no colours for csc_switch to convert")
    matrix = tuple(each(f"matrix_r{at}c", row) for at, row in enumerate(_USUAL_MATRIX))
    from_yuv = format.startswith("YUV")
    return AippConfig(
        input=one("related_input_name", "") or one("related_input_rank"),
        format=format,
        source_size=source,
        swap_colours=one("rbuv_swap_switch", False),
        unused_byte_first=one("ax_swap_switch", False),
        crop_start=start,
        crop_size=size("crop_size") if crop else None,
        matrix=matrix if one("csc_switch") else None,
        input_bias=each("input_bias_", _USUAL_BIAS) if from_yuv else (0, 0, 0),
        output_bias=(0, 0, 0) if from_yuv else each("output_bias_", _USUAL_BIAS),
        mean=each("mean_chn_", (0,) * 4),
        minimum=each("min_chn_", (0.0,) * 4),
        scale=each("var_reci_chn_", (1.0,) * 4),
        padding=padding,
        padding_value=one("padding_value", 0.0),
    )
