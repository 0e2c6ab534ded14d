"""How a stored tensor relates to the one that an operator sees."""

from dataclasses import dataclass
from itertools import combinations

from gelite.core.data import layouts
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.tensor_spec import Shape

# The axes that an image of rank 0 to 3 has in NC1HWC0, unless its operator chooses others.
_USUAL_AXES = {"NCHW": ("", "C", "CH", "CHW"), "NHWC": ("", "C", "HW", "HWC")}


@dataclass(frozen=True)
class Placement:
    """A tensor that is stored in `format`, and means one of `origin_shape` in `origin_format`."""

    format: str
    origin_format: str
    origin_shape: Shape
    groups: int = 1

    @property
    def blocked(self) -> bool:
        return self.format not in layouts.PLAIN_FORMATS

    @property
    def rearranges(self) -> bool:
        """Whether the elements are stored in another order than they are meant."""
        source, target = self.format, self.origin_format
        same_axes = sorted(source) == sorted(target) and len(source) == len(self.origin_shape)
        return self.blocked or (same_axes and source != target and source != "ND")

    def stored_shape(self, c0: int, like: Shape = ()) -> Shape:
        """Where the origin shape can be read in several ways, the one that gives `like` wins."""
        shape, plain = self._full_shape(like), self.origin_format
        if self.blocked:
            return layouts.device_shape(shape, plain, self.format, c0, groups=self.groups)
        if self.rearranges:
            return tuple(shape[axis] for axis in layouts.permutation(plain, self.format))
        return shape

    def store(self, array: Array, c0: int | None = None, like: Shape = ()) -> Array:
        if self.blocked:
            array, plain = array.reshape(self._full_shape(like)), self.origin_format
            return layouts.to_device(array, plain, self.format, groups=self.groups, c0=c0)
        if self.rearranges:
            return array.transpose(layouts.permutation(self.origin_format, self.format))
        return array

    def restore(self, stored: Array) -> Array:
        shape, plain = self.origin_shape, self.origin_format
        if self.blocked:
            full = self._full_shape(stored.shape)
            array = layouts.from_device(stored, self.format, plain, full, groups=self.groups)
            return array.reshape(shape)
        self.require_fit(stored.shape)
        if self.rearranges:
            stored = stored.reshape(self.stored_shape(1))
            return stored.transpose(layouts.permutation(self.format, plain))
        return stored.reshape(shape)

    def require_fit(self, stored: Shape) -> None:
        wanted = self.stored_shape((stored[-1] if stored else 0) or 16, stored)
        if (stored != wanted) if self.blocked else (squeezed(stored) != squeezed(wanted)):
            raise ArgumentError(
                f"{self.origin_format} {list(self.origin_shape)} is {list(wanted)} in "
                f"{self.format}, got {list(stored)}"
            )

    def _full_shape(self, stored: Shape) -> Shape:
        """The origin shape, with 1 for each axis of NC1HWC0 that it lacks."""
        shape, plain = self.origin_shape, self.origin_format
        spelled = "NCHW" if plain == "ND" else plain
        if self.format != "NC1HWC0" or len(shape) >= 4 or spelled not in _USUAL_AXES:
            return shape
        choices = (_USUAL_AXES[spelled][len(shape)], *combinations(spelled, len(shape)))
        readings = [
            tuple(shape[axes.index(axis)] if axis in axes else 1 for axis in spelled)
            for axes in choices
        ]
        c0 = (stored[-1] if stored else 0) or 16
        fits = (x for x in readings if layouts.device_shape(x, plain, self.format, c0) == stored)
        return next(fits, readings[0])


def squeezed(shape: Shape) -> Shape:
    """Devices write a scalar as `[1]`, so axes of size 1 do not tell shapes apart."""
    return tuple(dim for dim in shape if dim != 1)


def usual_origin_format(format: str) -> str:
    """The plain format to assume where a file names none."""
    if format in layouts.PLAIN_FORMATS:
        return format
    return {"FRACTAL_NZ": "ND", "NDC1HWC0": "NCDHW"}.get(format, "NCHW")


def unpadded_shape(stored: Shape, format: str, origin_format: str) -> Shape:
    """The origin shape of a stored tensor, if none of it is padding."""
    match format, stored:
        case "NC1HWC0", (n, c1, h, w, c0):
            format, stored = "NCHW", (n, c1 * c0, h, w)
        case "NDC1HWC0", (n, d, c1, h, w, c0):
            format, stored = "NCDHW", (n, c1 * c0, d, h, w)
        case "FRACTAL_NZ", (*batch, k1, m1, m0, c0):
            return (*batch, m1 * m0, k1 * c0)
        case _ if format not in layouts.PLAIN_FORMATS:
            raise UnsupportedError(f"{format} of shape {list(stored)} needs an origin shape")
    return Placement(origin_format, format, stored).stored_shape(1)
