"""A golden folder: the names of its files, and the manifest that describes them."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gelite.core.dtypes import DType, as_dtype, name_of
from gelite.core.errors import ArgumentError, Error, FormatError, blaming
from gelite.core.tensor_spec import Shape
from gelite.formats.atomic import write_text
from gelite.formats.cases.fields import as_shape, as_text
from gelite.formats.tensors.placement import Placement

MANIFEST = "manifest.json"
NAMINGS = ("ops-test-kit", "msopst")

_VERSION = 1
_LONGEST_NAME = 200
_PORTABLE_NAME = re.compile(r'[^.\s<>:"/\\|?*][^<>:"/\\|?*]*(?<![.\s])')
_KIT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,120}")
_DESCRIBED = re.compile(r"(?:input|golden|output)_\d+_([a-z0-9_]+?)(?:__shape_(scalar|[0-9x]+))?")


@dataclass(frozen=True)
class TensorRecord:
    """A file in a case's folder. `limits` maps a rule to the numbers that the case gives it."""

    file: str
    sha256: str
    dtype: str | None = None  # None for the empty file that marks an absent tensor
    shape: Shape = ()
    format: str = "ND"
    origin_format: str = "ND"
    origin_shape: Shape = ()
    groups: int = 1
    limits: dict[str, list[float | None]] = field(default_factory=dict)
    port: str = ""
    room: int = 0  # the elements of the buffer that the case declared, if that is larger

    @property
    def placement(self) -> Placement:
        return Placement(self.format, self.origin_format, self.origin_shape, self.groups)


@dataclass(frozen=True)
class CaseRecord:
    """A case, which has a folder unless it has an `error`. `fingerprint` stands for all that its
    bytes depend on. `source` names its file, and `origin` is the path to that from the folder."""

    name: str
    source: str
    error: str | None = None
    op: str = ""
    seed: int = 0
    fingerprint: str = ""
    attrs: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[TensorRecord | None, ...] = ()
    outputs: tuple[TensorRecord | None, ...] = ()
    notes: tuple[str, ...] = ()
    origin: str = ""

    @property
    def files(self) -> list[TensorRecord]:
        return [*filter(None, self.inputs + self.outputs)]


def write_manifest(
    folder: Path, cases: Iterable[CaseRecord], retired: Iterable[CaseRecord]
) -> None:
    def listed(records: Iterable[CaseRecord]) -> str:
        return "[" + ",".join(f"\n  {json.dumps(asdict(record))}" for record in records) + "\n]"

    text = f'"gelite_golden": {_VERSION}, "cases": {listed(cases)}, "retired": {listed(retired)}'
    write_text(folder / MANIFEST, f"{{{text}}}\n")


def read_manifest(folder: Path) -> tuple[list[CaseRecord], list[CaseRecord]]:
    """The cases, and the retired ones: those whose files remain after their source dropped them."""
    path = folder / MANIFEST
    with blaming(str(path)):
        try:
            document = json.loads(path.read_bytes())
            if (version := document["gelite_golden"]) != _VERSION:
                raise FormatError(f"this gelite reads version {_VERSION}, got {version!r}")
            cases, retired = document["cases"], document.get("retired", ())
            return [_case(**entry) for entry in cases], [_case(**entry) for entry in retired]
        except Error:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise FormatError(f"this is no manifest of gelite golden ({error!r})") from None


def _case(*, inputs: Any, outputs: Any, notes: Any, **rest: Any) -> CaseRecord:
    ins, outs = (tuple(x if x is None else _tensor(**x) for x in xs) for xs in (inputs, outputs))
    record = CaseRecord(inputs=ins, outputs=outs, notes=tuple(notes), **rest)
    as_text("a case's name", record.name)
    if not all(isinstance(x, str) for x in (record.source, record.origin, record.error or "")):
        raise TypeError("a case's source and error must be text")
    if record.error is None:
        require_plain_name(record.name)
    return record


def _tensor(*, shape: Any, origin_shape: Any, limits: Any, **rest: Any) -> TensorRecord:
    record = TensorRecord(
        shape=as_shape("shape", shape),
        origin_shape=as_shape("origin_shape", origin_shape),
        limits={rule: [x if x is None else float(x) for x in xs] for rule, xs in limits.items()},
        **rest,
    )
    require_plain_name(record.file, 255)
    as_text("format", record.format)
    as_text("port", record.port or "unnamed")
    as_text("origin_format", record.origin_format)
    as_shape("groups and room", [record.groups, record.room])
    return record


def require_plain_name(name: str, longest: int = _LONGEST_NAME) -> None:
    """Refuse a name that is not that of one visible entry of a folder, on any system."""
    plain = name.isprintable() and _PORTABLE_NAME.fullmatch(name) and name.lower() != MANIFEST
    encoded = name.encode(sys.getfilesystemencoding(), "replace")  # puts ? for what it cannot
    if not plain or b"?" in encoded or len(encoded) > longest:
        raise ArgumentError(
            f"a name must be valid for a folder: at most {longest} bytes "
            f"of {sys.getfilesystemencoding()}, "
            f'none of <>:"/\\|?* and no dot at either end, got {name[:longest]!r}'
        )


def name_key(name: str) -> str:
    """Some file systems ignore letter case, and some take accented letters apart."""
    return unicodedata.normalize("NFC", name).casefold()


def input_stem(naming: str, case: str, index: int, dtype: DType | None) -> str | None:
    """A file's name without its suffix, or None if there is to be no file."""
    if naming == "msopst":
        return None if dtype is None else f"{case}_input_{index}"
    return f"input_{index}_{'none' if dtype is None else name_of(dtype)}"


def golden_stem(
    naming: str, case: str, index: int, type_name: str | None, shape: Shape | None
) -> str | None:
    if type_name is None:
        return None if naming == "msopst" else f"golden_{index}_none"
    if naming == "msopst":
        return f"{case}_expect_output_{index}_{type_name}"
    stem = f"golden_{index}_{name_of(as_dtype(type_name))}"
    return stem if shape is None else f"{stem}__shape_{'x'.join(map(str, shape)) or 'scalar'}"


def replays_in_kit(case: str) -> bool:
    """ops-test-kit looks for the data of any other name in a folder that is named by a hash."""
    return bool(_KIT_NAME.fullmatch(case))


def described_by_name(path: Path) -> tuple[DType | None, Shape | None]:
    """The dtype and shape that a name such as `golden_0_float16__shape_2x8.bin` gives."""
    if not (match := _DESCRIBED.fullmatch(path.stem)):
        return None, None
    try:
        dims = () if match[2] == "scalar" else match[2] and tuple(map(int, match[2].split("x")))
        return as_dtype(match[1]), dims if isinstance(dims, tuple) else None
    except (Error, ValueError):
        return None, None
