"""`convert_dump`: dump files as `.npy` files."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from gelite.core.errors import ArgumentError, Error, file_errors
from gelite.formats.destinations import PathLike, protecting_inputs
from gelite.formats.tensors.dump_kernels import DumpedKernel, DumpTensor
from gelite.formats.tensors.dumps import dump_folders, file_spelling, read_dump
from gelite.formats.tensors.stored import StoredTensor
from gelite.formats.tensors.tensor_files import write_tensors

_LONGEST_STEM = 200


@dataclass(frozen=True)
class Conversion:
    """The files written, what was written in its device layout, and what could not be read."""

    written: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@file_errors()
@protecting_inputs()
def convert_dump(
    dump: PathLike, out: PathLike, *, inputs: bool = False, keep_layout: bool = False
) -> Conversion:
    """Write each output in a dump file or folder as `<node>.<index>.<timestamp>.npy`, and with
    `inputs` each input as `<node>.input<index>.<timestamp>.npy`. Subfolders are mirrored."""
    root, result = Path(dump), Conversion()
    sources = [root] if root.is_file() else dump_folders(root)
    if not sources:
        raise ArgumentError(f"{root}: it holds no dump files")
    taken: set[Path] = set()
    for source in sources:
        found, folder = read_dump(source), Path(out) / source.relative_to(root)
        result.errors.extend(found.damaged.values())
        folder.mkdir(parents=True, exist_ok=True)
        for kernel in found.kernels:
            ports = {str(index): tensor for index, tensor in enumerate(kernel.outputs)}
            ports |= {f"input{index}": x for index, x in enumerate(kernel.inputs) if inputs}
            for port, tensor in ports.items():
                stamp = kernel.timestamp
                while (path := folder / f"{_stem(kernel)}.{port}.{stamp}.npy") in taken:
                    stamp += 1
                taken.add(path)
                if tensor:
                    _convert(tensor, path, keep_layout, result)
    return result


def _convert(tensor: DumpTensor, path: Path, keep_layout: bool, result: Conversion) -> None:
    if not isinstance(tensor.data, StoredTensor):
        result.errors.append(f"{path.name}: {tensor.data}")
        return
    try:
        array = tensor.data.load() if keep_layout else tensor.load()
    except Error as error:
        result.notes.append(f"{path.name} stays in {tensor.format}: {error}")
        array = tensor.data.load()
    write_tensors(path, {path.stem: array})
    result.written.append(path)


def _stem(kernel: DumpedKernel) -> str:
    name = re.sub(r'[<>:"|?*\x00-\x1f]', "_", file_spelling(kernel.name)).encode(errors="replace")
    if len(name) > _LONGEST_STEM:
        name = name[: _LONGEST_STEM - 16] + hashlib.sha256(name).hexdigest()[:16].encode()
    return name.decode(errors="ignore")
