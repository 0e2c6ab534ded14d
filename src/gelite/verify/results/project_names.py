"""Which file of an Ascend C project is which. Its scripts follow no one convention."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gelite.core.declaration.schema import Schema
from gelite.core.errors import ArgumentError
from gelite.graph.model.problems import some_of

# Whatever has one of these words in its name was written by the script, and is never a result.
_GOLDEN = re.compile(r"golden|expect(?:ed)?|(?<![a-z])(?:gold|ref|cpu)(?![a-z])", re.IGNORECASE)
_RESULT = re.compile(r"^output|(?<![a-z])(?:output|out|npu|result|actual)(?![a-z])", re.IGNORECASE)
_DEVICE = re.compile(r"(?<![a-z])npu(?![a-z])", re.IGNORECASE)
_NO_TENSOR = re.compile(r"tiling|workspace", re.IGNORECASE)
_RUNS = ("abcd", "xyz")

Files: TypeAlias = dict[str, Path]


def tensor_files_in(folder: Path) -> list[Path]:
    paths = (x for x in sorted(folder.glob("*")) if x.suffix.lower() in (".bin", ".npy", ".pt"))
    return [x for x in paths if x.is_file() and not x.name.startswith(".")]


def key_of(stem: str) -> str:
    """What is left of a name without the words that give the file's role."""
    return re.sub("_+", "_", _RESULT.sub("_", _GOLDEN.sub("_", stem).strip("_"))).strip("_")


def _keyed(paths: Iterable[Path], key: Callable[[str], str] = key_of) -> Files:
    named: Files = {}
    for path in paths:
        if (other := named.setdefault(key(path.stem), path)) != path:
            raise ArgumentError(f"{other} and {path.name} claim to be one tensor")
    return named


def results_and_goldens(
    output: Path, note: Callable[[str], None] = lambda _: None
) -> tuple[Files, Files]:
    paths = tensor_files_in(output)
    goldens = [x for x in paths if _GOLDEN.search(x.stem)]
    keys = {key_of(x.stem) for x in goldens}
    results = [x for x in paths if x not in goldens and (_RESULT.search(x.stem) or x.stem in keys)]
    if not goldens and (goldens := _plainly_named_goldens(results)):
        results = [x for x in results if x not in goldens]
        note(f"No file is named golden, so {some_of([x.name for x in goldens])} was taken for it.")
    return _keyed(results), _keyed(goldens)


def _plainly_named_goldens(paths: Sequence[Path]) -> list[Path]:
    """Some scripts call theirs `output` or `out`, and the kernel's result something else."""
    if any(_DEVICE.search(x.stem) for x in paths):
        return [x for x in paths if not _DEVICE.search(x.stem)]
    plain = [x for x in paths if not key_of(x.stem)]
    if len(paths) != 2 or not plain or any(key_of(x.stem).isdigit() for x in paths):
        return []
    golden = min(plain, key=lambda path: path.stat().st_mtime_ns)  # the script runs first
    # Two results that a kernel never wrote would be equal too.
    same_size = len({x.stat().st_size for x in paths}) == 1
    return [golden] if same_size and np.fromfile(golden, np.uint8).any() else []


def partners(results: Files, sizes: Mapping[str, int]) -> dict[str, str]:
    """For each expected tensor, of which `sizes` has the bytes, the key of its result.

    Equal keys pair up, and then numbers in their order, the only ones left, or files of a size that
    no other has.
    """
    numbered = all(not key or key.isdigit() for key in (*results, *sizes))
    if numbered and len(results) == len(sizes):
        return dict(
            zip(*(sorted(x, key=lambda key: int(key or -1)) for x in (sizes, results)), strict=True)
        )
    by_spelling = {key.lower(): key for key in results}
    found = {key: by_spelling[key.lower()] for key in sizes if key.lower() in by_spelling}
    wanted, spare = (
        [x for x in sizes if x not in found],
        [x for x in results if x not in found.values()],
    )
    if len(wanted) == len(spare) == 1:
        return found | {wanted[0]: spare[0]}
    for key in wanted if len(wanted) == len(spare) else ():
        fitting = [x for x in spare if results[x].stat().st_size == sizes[key]]
        if len(fitting) != 1 or sum(sizes[x] == sizes[key] for x in wanted) != 1:
            names = some_of([results[x].name for x in spare], 10)
            raise ArgumentError(
                f"it is ambiguous which of {names} goes with which expected tensor; name them "
                f"output_<name>.bin, for the names {', '.join(x or '(none)' for x in wanted)}"
            )
        found[key] = fitting[0]
    return found


def input_files(
    folder: Path, schema: Schema, needed: Sequence[str], note: Callable[[str], None]
) -> dict[str, list[Path]]:
    """The files of each port. Those that are not named after one feed the `needed` ports that are
    left, if their names have an order."""
    ports = {port.name.lower(): port for port in schema.inputs}
    fed: dict[str, list[Path]] = {}
    strangers: Files = {}
    files = _keyed((x for x in tensor_files_in(folder) if not _NO_TENSOR.search(x.stem)), str.lower)
    for stem in sorted(files, key=_natural):
        key = stem.removeprefix("input").strip("_")
        listed = ports.get(key.rstrip("_0123456789"))
        port = ports.get(key) or ports.get(stem) or (listed if listed and listed.dynamic else None)
        if port is None:
            strangers[key] = files[stem]
        elif fed.setdefault(port.name, []) and not port.dynamic:
            raise ArgumentError(
                f"{fed[port.name][0]} and {files[stem].name} claim to be one tensor"
            )
        else:
            fed[port.name].append(files[stem])
    if all(key.isdigit() and int(key) < len(ports) for key in strangers) and (
        "0" in strangers or fed
    ):
        numbered = {schema.inputs[int(key)].name: [path] for key, path in strangers.items()}
        if fed.keys().isdisjoint(numbered):
            return fed | numbered
    left = [name for name in needed if name not in fed]
    if len(strangers) > len(left):
        raise ArgumentError(
            f"{folder}: {schema.name} has no input {min(strangers)!r}; its inputs are: "
            f"{', '.join(port.name for port in schema.inputs)}"
        )
    if not strangers:
        return fed
    if len(strangers) != len(left) or not _are_in_order([*strangers]):
        raise ArgumentError(
            f"{folder}: it is ambiguous which input of {schema.name} "
            f"{some_of([x.name for x in strangers.values()], 10)} is for; name the files "
            f"input_<port>.bin, for the ports {', '.join(port.name for port in schema.inputs)}"
        )
    for name, path in zip(left, strangers.values(), strict=True):
        note(f"{path.name} was taken for the input {name}.")
        fed[name] = [path]
    return fed


def _natural(name: str) -> tuple[str, int]:
    stem = name.rstrip("0123456789")
    return stem, int(name[len(stem) :][:9] or -1)


def _are_in_order(keys: Sequence[str]) -> bool:
    return len({_natural(key)[0] for key in keys}) <= 1 or any(
        run.startswith("".join(keys)) and len("".join(keys)) == len(keys) for run in _RUNS
    )
