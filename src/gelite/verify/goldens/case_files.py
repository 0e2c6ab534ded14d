"""The bytes of a case's files. They depend on the job alone, wherever it runs."""

import hashlib
import io
import math
from dataclasses import asdict, dataclass, fields, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

import gelite
from gelite.core import dtypes
from gelite.core.dtypes import name_of
from gelite.core.errors import ArgumentError, Error
from gelite.formats.cases import Case, CaseTensor, manifest
from gelite.formats.cases.manifest import CaseRecord, TensorRecord
from gelite.formats.golden_scripts import load_golden_script
from gelite.formats.plugins import load_plugin
from gelite.formats.tensors.numpy_files import write_npy
from gelite.formats.tensors.stored import write_raw
from gelite.verify.goldens.evaluation import Evaluated, Stored, evaluate
from gelite.verify.goldens.scripted import evaluate_by_script
from gelite.verify.judge.rules import DEFAULT_RULE


@dataclass(frozen=True)
class Settings:
    seed: int
    naming: str
    npy: bool
    plugins: tuple[Path, ...]
    script: Path | None = None


@dataclass(frozen=True)
class Job:
    case: Case
    record: CaseRecord  # its name and where it is from
    settings: Settings


def fingerprint(case: Case, settings: Settings, plugin_sources: bytes) -> str:
    digest = hashlib.sha256(plugin_sources)
    described = (gelite.__version__, settings.seed, settings.naming, settings.npy)
    digest.update(ascii((described, case.op, case.attrs, case.limits, len(case.inputs))).encode())
    for operand in case.inputs + case.outputs:
        for item in (getattr(operand, field.name, None) for field in fields(CaseTensor)):
            digest.update(ascii(item.dtype if isinstance(item, np.ndarray) else item).encode())
            if isinstance(item, np.ndarray):
                digest.update(item.tobytes())
    return digest.hexdigest()[:32]


def render(job: Job) -> tuple[CaseRecord, dict[str, bytes]]:
    """The case's record and files. Whatever stops it, a plugin's bug included, is recorded."""
    record = replace(job.record, op=job.case.op, seed=job.settings.seed)
    try:
        for plugin in job.settings.plugins:
            load_plugin(plugin)
        if script := job.settings.script:
            evaluated = evaluate_by_script(job.case, job.settings.seed, load_golden_script(script))
        else:
            evaluated = evaluate(job.case, job.settings.seed)
        return _files(job, record, evaluated)
    except Exception as error:
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return replace(record, error=f"{job.case.place}: {cause}"), {}


def _files(
    job: Job, record: CaseRecord, evaluated: Evaluated
) -> tuple[CaseRecord, dict[str, bytes]]:
    case, naming, npy = job.case, job.settings.naming, job.settings.npy
    kit_npy = npy and naming == "ops-test-kit"  # which has no scalars, and no shapes in names
    files: dict[str, bytes] = {}

    def add(stem: str, stored: Stored | None) -> TensorRecord:
        name = f"{stem}.npy" if npy else f"{stem}.bin"
        stream = io.BytesIO()
        if stored:
            if dtypes.canonical(stored.array.dtype) == dtypes.string:
                raise ArgumentError(f"golden files cannot hold {stored.array.dtype.name} elements")
            (write_npy if npy else write_raw)(stream, stored.array)
        files[name] = stream.getvalue()
        digest = hashlib.sha256(files[name]).hexdigest()
        if stored is None:
            return TensorRecord(name, digest)
        array, placed = stored.array, asdict(stored.placement)
        return TensorRecord(
            name,
            digest,
            name_of(array.dtype),
            array.shape,
            **placed,
            port=stored.port,
            room=stored.room * (stored.room > array.size),
        )

    inputs: list[TensorRecord | None] = []
    for index, stored in enumerate(evaluated.inputs):
        if stored and kit_npy and not stored.array.shape:
            stored = replace(stored, array=stored.array.reshape(1))
        stem = manifest.input_stem(naming, case.name, index, stored.array.dtype if stored else None)
        inputs.append(add(stem, stored) if stem else None)
    outputs: list[TensorRecord | None] = []
    for index, (stored, declared) in enumerate(zip_longest(evaluated.outputs, case.outputs)):
        if stored:
            type_name = (declared and declared.type_name) or name_of(stored.array.dtype)
            shape = None if kit_npy else stored.array.shape
            stem = manifest.golden_stem(naming, case.name, index, type_name, shape)
            limits = {rule: each[min(index, len(each) - 1)] for rule, each in case.limits.items()}
            limits |= {} if stored.noise is None else {DEFAULT_RULE: [stored.noise]}
            outputs.append(replace(add(stem, stored), limits=limits) if stem else None)
        else:
            stem = manifest.golden_stem(naming, case.name, index, None, ())
            outputs.append(add(stem, None) if stem and index < len(case.outputs) else None)
    notes = [*case.notes, *evaluated.notes]
    if naming == "ops-test-kit" and not manifest.replays_in_kit(case.name):
        notes.append(
            "ops-test-kit will not replay it: a name may have only 120 letters, digits and _.-"
        )
    return replace(
        record,
        op=evaluated.operator,
        attrs={name: _plain(value) for name, value in evaluated.attrs.items()},
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        notes=tuple(notes),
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
