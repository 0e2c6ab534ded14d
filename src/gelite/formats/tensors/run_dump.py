"""Writes every tensor of a run, under the names that the vendor's compare tool looks for."""

import csv
import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.formats.atomic import atomic_folder
from gelite.formats.tensors.dumps import MAPPING, file_spelling
from gelite.formats.tensors.numpy_files import write_widened_npy

_LONGEST_NAME_BYTES = 255


@contextmanager
def tensor_folder(path: Path) -> Iterator[Callable[[str, int, Array], None]]:
    """Gives a function that writes a node's output as `<node>.<index>.<timestamp>.npy`.

    The folder appears when the block ends. A name that is too long for a file is replaced by the
    timestamp, and `mapping.csv` pairs the two.
    """
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise ArgumentError(f"{path}: tensors are dumped only into a new or empty folder")
    stamp = time.time_ns() // 1000
    renamed = io.StringIO()
    with atomic_folder(path) as draft:

        def write(node: str, index: int, array: Array) -> None:
            nonlocal stamp
            stamp += 1  # which also keeps apart `a/b` and `a_b`
            name = f"{file_spelling(node)}.{index}.{stamp}.npy"
            if len(name.encode()) > _LONGEST_NAME_BYTES:
                csv.writer(renamed, lineterminator="\n").writerow([f"{stamp}.npy", name])
                name = f"{stamp}.npy"
            with (draft / name).open("wb") as stream:
                write_widened_npy(stream, array)

        yield write
        if renamed.tell():
            (draft / MAPPING).write_text(renamed.getvalue(), "utf-8")
