"""AIPP, the image preprocessing that `atc` can put before a model's inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gelite.atc.aipp_config import BYTES_A_PIXEL, AippConfig, read_aipp
from gelite.core.data.arrays import as_array
from gelite.core.dtypes import Array, float16, float32, uint8
from gelite.core.errors import ArgumentError, blaming, file_errors
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.formats.destinations import PathLike
from gelite.formats.tensors.placement import squeezed
from gelite.graph.frontend.translation import SourceNode, Translation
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

    def static_source(self) -> TensorSpec:
        if UNKNOWN in self._source_size:
            raise ArgumentError(
                f"input {self.name!r} has no fixed height and width; give src_image_size_h and _w"
            )
        return self.source

    def apply(self, image: Any) -> Array:
        """What the model gets for one batch of images."""
        with blaming(f"input {self.name!r}"):
            array = self._shaped(as_array("the image", image))
            (result,) = _graph_of(self, array.shape).run({"image": array}).values()
        return result

    def record(self, image: Traced) -> Traced:
        """Swap, crop, convert colours, normalise and pad, in that order."""
        config, count = self.config, self._nchw[1]
        pixels = self._pixels(image)
        rows, columns = self._window(pixels.dims[1:3])
        ends = [rows.start, columns.start], [rows.stop, columns.stop]
        pixels = op.StridedSliceV2(pixels, *ends, [1, 2]).astype(float32)
        if config.matrix:  # these integers are exact in float32
            colours = op.GatherV2(pixels, [0, 1, 2], 3) - constant(config.input_bias, float32)
            mixed = op.BatchMatMulV2(colours, constant(config.matrix, float32), adj_x2=True)
            converted = op.Floor((mixed + 128) * (1 / 256)) + constant(config.output_bias, float32)
            unused = [op.GatherV2(pixels, [3], 3)] * (count == 4)
            pixels = op.ConcatV2([op.ClipByValue(converted, 0, 255), *unused], 3, N=1 + len(unused))
        planes = op.GatherV2(op.Transpose(pixels, [0, 3, 1, 2]), list(range(count)), 1)
        mean, minimum, scale = (
            np.reshape(x[:count], (-1, 1, 1)) for x in (config.mean, config.minimum, config.scale)
        )
        values = (planes - mean.astype(float32)).astype(float16) - constant(minimum, float16)
        values *= constant(scale, float16)
        values = op.PadV3(values, [0, 0, 0, 0, *config.padding], config.padding_value)
        values = op.Transpose(values, [0, 2, 3, 1]) if self._channels_last else values
        return values.astype(self.target.dtype)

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

    def _pixels(self, image: Traced) -> Traced:
        """NHWC with a value of every channel for each pixel, and any unused byte last."""
        if self._subsampled:
            height, width = image.dims[1] * 2 // 3, image.dims[2]
            row, column = np.indices((height, width))
            block = height * width + row // 2 * width + column // 2 * 2
            places = np.stack([row * width + column, block, block + 1], -1)
            image = op.GatherV2(op.Reshape(image, [-1, image.dims[1] * width]), places, 1)
        order = list(range(image.dims[-1]))
        if len(order) == 4 and self.config.unused_byte_first:
            order = [1, 2, 3, 0]
        if len(order) > 1 and self.config.swap_colours:
            first = 1 if self._subsampled else 0
            order[first], order[2] = order[2], order[first]
        return image if order == sorted(order) else op.GatherV2(image, order, 3)


@lru_cache(8)
def _graph_of(stage: Stage, shape: Shape) -> Graph:
    translation = Translation("aipp", "AIPP")
    with translation.recording():
        image = translation.source("image", lambda tracer: tracer.input(TensorSpec(shape, uint8)))
        node = SourceNode("aipp", "Aipp", [image], 1)
        (result,) = translation.node(node, lambda: [stage.record(image)])
    return Graph(translation.model("aipp", {"result": result}, {}))
