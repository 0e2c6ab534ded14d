"""The raw files in which a model keeps constants outside itself."""

import math
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, DType, bool_, int4
from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.nibbles import unpacked
from gelite.core.tensor_spec import Shape
from gelite.formats.ge.values import require_bytes, stored_bytes
from gelite.formats.mapping import SMALLEST_MAPPED, map_file
from gelite.graph.model.ir import typed_attr


class WeightFiles:
    """Reads from the model's `folder`, and from outside it only with `allow_outside`."""

    def __init__(self, folder: Path, allow_outside: bool) -> None:
        self._folder = folder.resolve()
        self._allow_outside = allow_outside
        self._contents: dict[Path, Array | bytes] = {}

    def read(self, attrs: Mapping[str, Any], shape: Shape, dtype: DType) -> Array:
        """The constant that a node with these attributes points at."""
        stated = typed_attr(attrs, "location", "") or typed_attr(attrs, "file_path", "")
        if not stated:
            raise UnsupportedError(
                "the constant names no file (a file_id needs a table that the model lacks); "
                "give its value among the weights, under the node's name"
            )
        offset, length = attrs.get("offset", 0), attrs.get("length", 0)
        if not isinstance(offset, int) or not isinstance(length, int) or min(offset, length) < 0:
            raise FormatError(f"offset and length must count bytes, got {offset!r} and {length!r}")
        size = stored_bytes(shape, dtype)
        content = self._content(self._find(stated))
        require_bytes(shape, dtype, length or (size if offset else len(content)))
        if offset + size > len(content):
            raise FormatError(
                f"{stated} is cut short: the constant ends at byte {offset + size}, "
                f"but the file has {len(content)}"
            )
        array = np.frombuffer(content, np.uint8, size, offset)
        if dtype == int4:
            return unpacked(array, math.prod(shape)).reshape(shape)
        if dtype == bool_:
            return array.astype(bool_).reshape(shape)
        return np.require(array.view(dtype), requirements="A").reshape(shape)

    def _find(self, stated: str) -> Path:
        # torchair stores the path as it was typed at the export, so the file may well have moved
        # along with the model.
        parts = PureWindowsPath(stated).parts  # which splits at both kinds of slash
        tries = [stated, *("/".join(parts[-count:]) for count in (2, 1))]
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
                f"the weight file {stated!r} lies outside the model's folder; if you trust the "
                "model, pass allow_outside_paths=True or --allow-outside-paths"
            )
        raise FormatError(f"the weight file {stated!r} is not in {self._folder}")

    def _content(self, path: Path) -> Array | bytes:
        if path not in self._contents:
            try:
                small = path.stat().st_size < SMALLEST_MAPPED
                content = path.read_bytes() if small else map_file(path, writable=False)
                self._contents[path] = content
            except OSError as error:
                raise FormatError(f"{path}: {error.strerror}") from None
        return self._contents[path]
