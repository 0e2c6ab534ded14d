"""Tensor files that a case names in place of drawn data."""

from pathlib import Path

from gelite.core.dtypes import Array, DType
from gelite.core.errors import Error, FormatError
from gelite.formats.cases.fields import wrong
from gelite.formats.tensors.tensor_files import is_raw, open_only, read_raw


def read_values(case_file: Path, key: str, name: str, dtype: DType) -> Array:
    """A case file may come from anyone, so it can name only files in or below its own folder."""
    folder = case_file.parent.resolve()
    try:
        path = (folder / name.replace("\\", "/")).resolve()
        if not path.is_relative_to(folder) or not path.is_file():
            raise wrong(key, "a file in or below the case file's folder", name)
        return read_raw(path, dtype) if is_raw(path) else open_only(path, dtype).load()
    except Error:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise FormatError(f"{key}: {name!r} cannot be read: {error}") from None
