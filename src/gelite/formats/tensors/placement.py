"""How a stored tensor relates to the one that an operator sees."""

from dataclasses import dataclass

from gelite.core import layouts
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.tensor_spec import Shape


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

    def stored_shape(self, c0: int) -> Shape:
        shape, plain = self.origin_shape, self.origin_format
        if self.blocked:
            return layouts.device_shape(shape, plain, self.format, c0, groups=self.groups)
        if self.rearranges:
            return tuple(shape[axis] for axis in layouts.permutation(plain, self.format))
        return shape

    def store(self, array: Array, c0: int | None = None) -> Array:
        if self.blocked:
            plain = self.origin_format
            return layouts.to_device(array, plain, self.format, groups=self.groups, c0=c0)
        if self.rearranges:
            return array.transpose(layouts.permutation(self.origin_format, self.format))
        return array

    def restore(self, stored: Array) -> Array:
        shape, plain = self.origin_shape, self.origin_format
        if self.blocked:
            return layouts.from_device(stored, self.format, plain, shape, groups=self.groups)
        self.require_fit(stored.shape)
        if self.rearranges:
            stored = stored.reshape(self.stored_shape(1))
            return stored.transpose(layouts.permutation(self.format, plain))
        return stored.reshape(shape)

    def require_fit(self, stored: Shape) -> None:
        wanted = self.stored_shape((stored[-1] if stored else 0) or 16)
        if (stored != wanted) if self.blocked else (squeezed(stored) != squeezed(wanted)):
            raise ArgumentError(
                f"{self.origin_format} {list(self.origin_shape)} is {list(wanted)} in "
                f"{self.format}, got {list(stored)}"
            )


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
