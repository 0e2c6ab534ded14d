"""The raw files in which a model keeps constants outside itself."""

from pathlib import Path, PureWindowsPath

import numpy as np

from gelite.core.dtypes import Array, DType
from gelite.core.errors import FormatError
from gelite.core.tensor_spec import Shape
from gelite.formats.mapping import SMALLEST_MAPPED, map_file
from gelite.formats.raw import from_bytes, require_bytes, stored_bytes


class WeightFiles:
    """Reads from the model's `folder`, and from outside it only with `allow_outside`."""

    def __init__(self, folder: Path, allow_outside: bool) -> None:
        self._folder = folder.resolve()
        self._allow_outside = allow_outside
        self._contents: dict[Path, Array | bytes] = {}

    def read(
        self, location: str, shape: Shape, dtype: DType, *, offset: object, length: object
    ) -> Array:
        """A `length` of 0 is the whole file, or from an `offset`, as much as the shape takes."""
        if not isinstance(offset, int) or not isinstance(length, int) or min(offset, length) < 0:
            raise FormatError(f"offset and length must count bytes, got {offset!r} and {length!r}")
        size = stored_bytes(shape, dtype)
        content = self._content(self._find(location))
        require_bytes(shape, dtype, length or (size if offset else len(content)))
        if offset + size > len(content):
            raise FormatError(
                f"{location} is cut short: the constant ends at byte {offset + size}, "
                f"but the file has {len(content)}"
            )
        return from_bytes(np.frombuffer(content, np.uint8, size, offset), shape, dtype)

    def _find(self, location: str) -> Path:
        # torchair stores the path as it was typed at the export, so the file may well have moved
        # along with the model.
        parts = PureWindowsPath(location).parts  # which splits at both kinds of slash
        tries = [location, *("/".join(parts[-count:]) for count in (2, 1))]
        outside = False
        for attempt in tries:
            try:
                path = (self._folder / attempt).resolve()
                if not (self._allow_outside or path.is_relative_to(self._folder)):
                    outside = True
                elif path.is_file():
                    return path
            except (OSError, ValueError, RuntimeError):  # no file can have such a name
                continue
        if outside:
            raise FormatError(
                f"the weight file {location!r} lies outside the model's folder; if you trust the "
                "model, pass allow_outside_paths=True or --allow-outside-paths"
            )
        raise FormatError(f"the weight file {location!r} is not in {self._folder}")

    def _content(self, path: Path) -> Array | bytes:
        if path not in self._contents:
            try:
                small = path.stat().st_size < SMALLEST_MAPPED
                content = path.read_bytes() if small else map_file(path, writable=False)
                self._contents[path] = content
            except OSError as error:
                raise FormatError(f"{path}: {error.strerror}") from None
        return self._contents[path]
