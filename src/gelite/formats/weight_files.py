"""The raw files in which a model keeps constants outside itself."""

import copy
from pathlib import Path, PureWindowsPath

from gelite.core.data.memory import aligned, require_allocatable
from gelite.core.dtypes import Array, DType, uint8
from gelite.core.errors import FormatError
from gelite.core.tensor_spec import Shape
from gelite.formats.destinations import note_read
from gelite.formats.raw import from_bytes, read_into, require_bytes, stored_bytes

OWN_FILE = "\0"  # the location of what lies in the model itself; no file has this name


class WeightFiles:
    """Reads from the model's `folder`, and from outside it only with `allow_outside`."""

    def __init__(self, folder: Path, allow_outside: bool) -> None:
        self._folder = folder.resolve()
        self._allow_outside = allow_outside
        self._arrays: dict[tuple[Path, int, Shape, DType], Array] = {}
        self._model: Path | None = None

    def of_model(self, path: Path) -> "WeightFiles":
        """The same, which also reads from `OWN_FILE`."""
        files = copy.copy(self)
        files._model = path
        return files

    def read(
        self, location: str, shape: Shape, dtype: DType, *, offset: object, length: object
    ) -> Array:
        """A copy of a constant: one that was mapped would change, or vanish, with its file.

        A `length` of None is the whole file, or from an `offset`, as much as the shape takes.
        """
        counts = [offset, 0 if length is None else length]
        if not isinstance(offset, int) or not all(isinstance(x, int) and x >= 0 for x in counts):
            raise FormatError(f"offset and length must count bytes, got {offset!r} and {length!r}")
        size, path = stored_bytes(shape, dtype), self._find(location)
        note_read(path)
        try:
            available = path.stat().st_size
            stated = length if isinstance(length, int) else size if offset else available
            require_bytes(shape, dtype, stated)
            if offset + size > available:
                raise FormatError(
                    f"{location} is cut short: the constant ends at byte {offset + size}, "
                    f"but the file has {available}"
                )
            if (key := (path, offset, shape, dtype)) not in self._arrays:
                self._arrays[key] = from_bytes(_bytes_at(path, offset, size), shape, dtype)
        except OSError as error:
            raise FormatError(f"{path}: {error.strerror}") from None
        return self._arrays[key]

    def _find(self, location: str) -> Path:
        if location == OWN_FILE and self._model:
            return self._model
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


def _bytes_at(path: Path, offset: int, size: int) -> Array:
    require_allocatable((size,), uint8)
    data = aligned(size)
    with path.open("rb") as stream:
        stream.seek(offset)
        read_into(data, stream)
    return data
