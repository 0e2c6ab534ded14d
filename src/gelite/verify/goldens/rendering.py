"""The bytes of a case's files. They depend on the job alone, wherever it runs."""

import hashlib
import io
import math
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

import gelite
from gelite.core import dtypes
from gelite.core.errors import ArgumentError, Error
from gelite.formats.cases import Case, Operand, manifest
from gelite.formats.cases.manifest import CaseRecord, TensorRecord
from gelite.formats.plugins import load_plugin
from gelite.formats.tensors.tensor_files import write_npy, write_raw
from gelite.verify.goldens.evaluation import Evaluated, Stored, evaluate


@dataclass(frozen=True)
class Settings:
    seed: int
    naming: str
    npy: bool
    plugins: tuple[Path, ...]


@dataclass(frozen=True)
class Job:
    case: Case
    source: str
    settings: Settings

    def fingerprint(self, plugin_sources: bytes) -> str:
        case, settings = self.case, self.settings
        digest = hashlib.sha256(plugin_sources)
        described = (gelite.__version__, settings.seed, settings.naming, settings.npy)
        digest.update(
            ascii((described, case.op, case.attrs, case.limits, len(case.inputs))).encode()
        )
        for operand in case.inputs + case.outputs:
            for item in (getattr(operand, field.name, None) for field in fields(Operand)):
                digest.update(ascii(item.dtype if isinstance(item, np.ndarray) else item).encode())
                if isinstance(item, np.ndarray):
                    digest.update(item.tobytes())
        return digest.hexdigest()[:32]


def render(job: Job) -> tuple[CaseRecord, dict[str, bytes]]:
    """The case's record and files. Whatever stops it, a plugin's bug included, is recorded."""
    record = CaseRecord(job.case.name, job.source, op=job.case.op, seed=job.settings.seed)
    try:
        for plugin in job.settings.plugins:
            load_plugin(plugin)
        return _files(job, record, evaluate(job.case, job.settings.seed))
    except Exception as error:
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return replace(record, error=f"{job.case.place}: {cause}"), {}


def _files(
    job: Job, record: CaseRecord, evaluated: Evaluated
) -> tuple[CaseRecord, dict[str, bytes]]:
    case, naming, npy = job.case, job.settings.naming, job.settings.npy
    files: dict[str, bytes] = {}

    def add(stem: str, stored: Stored | None) -> TensorRecord:
        name = f"{stem}.npy" if npy and stored else f"{stem}.bin"
        stream = io.BytesIO()
        if stored:
            if dtypes.canonical(stored.array.dtype) in (dtypes.string, dtypes.int4):
                raise ArgumentError(f"golden files cannot hold {stored.array.dtype.name} elements")
            (write_npy if npy else write_raw)(stream, stored.array)
        files[name] = stream.getvalue()
        digest = hashlib.sha256(files[name]).hexdigest()
        if stored is None:
            return TensorRecord(name, digest)
        array = stored.array
        return TensorRecord(name, digest, array.dtype.name, array.shape, *astuple(stored.placement))

    inputs: list[TensorRecord | None] = []
    for index, stored in enumerate(evaluated.inputs):
        stem = manifest.input_stem(naming, case.name, index, stored.array.dtype if stored else None)
        inputs.append(add(stem, stored) if stem else None)
    outputs: list[TensorRecord | None] = [None] * len(evaluated.outputs)
    for index, stored in enumerate(evaluated.outputs):
        if stored:
            declared = case.outputs[index] if index < len(case.outputs) else None
            type_name = (declared and declared.type_name) or stored.array.dtype.name
            stem = manifest.golden_stem(naming, case.name, index, type_name, stored.array.shape)
            limits = {rule: each[min(index, len(each) - 1)] for rule, each in case.limits.items()}
            outputs[index] = replace(add(stem, stored), limits=limits)
    return replace(
        record,
        op=evaluated.operator,
        attrs={name: _plain(value) for name, value in evaluated.attrs.items()},
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        notes=tuple(evaluated.notes),
    ), files


def _plain(value: Any) -> Any:
    """An attribute as strict JSON."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, int | float | str | None) else str(value)
