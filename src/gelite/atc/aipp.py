"""AIPP, the image preprocessing that `atc` can put before a model's inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gelite.atc.aipp_config import BYTES_A_PIXEL, AippConfig, read_aipp
from gelite.core.arrays import as_array
from gelite.core.dtypes import Array, float16, round_to, uint8
from gelite.core.errors import ArgumentError, blaming, file_errors
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.formats.destinations import PathLike
from gelite.formats.tensors.placement import squeezed
from gelite.graph.graph import Graph
from gelite.graph.model.problems import some_of

_CHANNELS = {
    "RGB888_U8": (1, 3),
    "XRGB8888_U8": (1, 3, 4),
    "YUV400_U8": (1,),
    "YUV420SP_U8": (1, 3),
}


@file_errors()
def apply_aipp(config: PathLike, graph: Graph, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """`feeds`, with each uint8 image turned into the model's input as the static AIPP
    configuration in the file `config` does it."""
    stages = stages_for(config, graph)
    return {name: stages[name].apply(x) if name in stages else x for name, x in feeds.items()}


def stages_for(config: PathLike, graph: Graph) -> dict[str, "Stage"]:
    """By the name of the input that each feeds."""
    stages: dict[str, Stage] = {}
    names: dict[int | str, str] = {**dict(enumerate(graph.inputs)), **{x: x for x in graph.inputs}}
    for each in read_aipp(config):
        with blaming(str(config)):
            if (name := names.get(each.input)) is None:
                known = some_of(list(graph.inputs))
                raise ArgumentError(f"the model has no input {each.input!r}; it has {known}")
            if name in stages:
                raise ArgumentError(f"input {name!r} has two aipp_op")
            stages[name] = Stage(each, name, graph.inputs[name])
    return stages


@dataclass(frozen=True)
class Stage:
    """The preprocessing of the input `name`, which the model declares as `target`."""

    config: AippConfig
    name: str
    target: TensorSpec

    def __post_init__(self) -> None:
        config, allowed = self.config, _CHANNELS[self.config.format]
        if len(self.target.shape) != 4 or self._nchw[1] not in allowed:
            raise ArgumentError(
                f"{config.format} gives images of {' or '.join(map(str, allowed))} channels, and "
                f"input {self.name!r} has the shape {list(self.target.shape)}"
            )
        if UNKNOWN not in self._source_size:
            self._window(self._source_size)

    @property
    def source(self) -> TensorSpec:
        """What is fed instead: NHWC. YUV420SP has the rows of U and V below those of Y."""
        height, width = self._source_size
        rows = height * 3 // 2 if self._subsampled and height > 0 else height
        return TensorSpec((self._nchw[0], rows, width, BYTES_A_PIXEL[self.config.format]), uint8)

    def apply(self, image: Any) -> Array:
        """Swap, crop, convert colours, normalise and pad, in that order."""
        config = self.config
        with blaming(f"input {self.name!r}"):
            pixels = self._pixels(self._shaped(as_array("the image", image)))
            pixels = pixels[:, *self._window(pixels.shape[1:3])].astype(np.int64)
        if config.matrix:
            mixed = (pixels[..., :3] - config.input_bias) @ np.array(config.matrix).T
            pixels[..., :3] = np.clip(((mixed + 128) >> 8) + config.output_bias, 0, 255)
        count = self._nchw[1]
        mean, minimum, scale = (x[:count] for x in (config.mean, config.minimum, config.scale))
        with np.errstate(all="ignore"):
            values = round_to(pixels[..., :count] - mean, float16) - round_to(minimum, float16)
            values *= round_to(scale, float16)
            widths = [(0, 0), config.padding[:2], config.padding[2:], (0, 0)]
            values = np.pad(values, np.array(widths), constant_values=config.padding_value)
        values = values if self._channels_last else values.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(round_to(values, self.target.dtype))

    @property
    def _subsampled(self) -> bool:
        return self.config.format == "YUV420SP_U8"

    @property
    def _channels_last(self) -> bool:
        return self.target.shape[1] not in (1, 3, 4) and self.target.shape[3] in (1, 3, 4)

    @property
    def _nchw(self) -> Shape:
        shape = self.target.shape
        return (shape[0], shape[3], *shape[1:3]) if self._channels_last else shape

    @property
    def _source_size(self) -> Shape:
        return tuple(x or y for x, y in zip(self.config.source_size, self._nchw[2:], strict=True))

    def _window(self, source: Shape) -> list[slice]:
        """The rows and the columns that are kept."""
        config, window = self.config, []
        for axis, wanted in enumerate(self._nchw[2:]):
            what, start = ("height", "width")[axis], config.crop_start[axis]
            padding, size = sum(config.padding[2 * axis : 2 * axis + 2]), source[axis]
            if config.crop_size is not None:
                size = config.crop_size[axis] or wanted - padding
            if not 0 < size <= source[axis] - start:
                raise ArgumentError(
                    f"a crop of {size} from {start} does not fit the {what}, {source[axis]}"
                )
            if wanted not in (UNKNOWN, size + padding):
                raise ArgumentError(
                    f"AIPP gives the {what} {size + padding}, and input {self.name!r} has {wanted}"
                )
            window.append(slice(start, start + size))
        return window

    def _shaped(self, image: Array) -> Array:
        """Flat bytes will do too, but not NCHW, which would be misread."""
        wanted = self.source.shape[1:]
        if UNKNOWN in wanted and image.ndim == 4:
            wanted = tuple(y if x < 0 else x for x, y in zip(wanted, image.shape[1:], strict=True))
        dims, size = squeezed(image.shape), math.prod(wanted)
        laid_out = len(dims) <= 1 or squeezed((image.size // max(size, 1), *wanted)) == dims
        fits = min(wanted) > 0 and image.size and not image.size % size
        uneven = self._subsampled and (wanted[0] % 3 or wanted[1] % 2)
        if image.dtype != uint8 or not fits or uneven or not (laid_out or self._subsampled):
            raise ArgumentError(
                f"with AIPP, it must be {self.config.format}: uint8 of shape "
                f"{list(self.source.shape)}, got {image.dtype.name} of shape {list(image.shape)}"
            )
        return image.reshape(-1, *wanted)

    def _pixels(self, image: Array) -> Array:
        """NHWC with a value of every channel for each pixel, and any unused byte last."""
        if self._subsampled:
            batch, height, width = len(image), image.shape[1] * 2 // 3, image.shape[2]
            blocks = image[:, height:].reshape(batch, height // 2, width // 2, 2)
            chroma = blocks.repeat(2, axis=1).repeat(2, axis=2)
            image = np.concatenate([image[:, :height], chroma], axis=-1)
        order = list(range(image.shape[-1]))
        if len(order) == 4 and self.config.unused_byte_first:
            order = [1, 2, 3, 0]
        if len(order) > 1 and self.config.swap_colours:
            first = 1 if self._subsampled else 0
            order[first], order[2] = order[2], order[first]
        return image[..., order]
