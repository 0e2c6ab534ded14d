"""`golden`: fill a folder with cases, so that an interrupted run can go on where it stopped."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gelite.core.errors import ArgumentError, Error, blaming, file_errors
from gelite.core.operator import Grade
from gelite.formats.atomic import PathLike, atomic_folder, discard_folder, remove_unfinished
from gelite.formats.cases import BadCase, Case, manifest, read_cases
from gelite.formats.cases.manifest import CaseRecord
from gelite.formats.plugins import load_plugin
from gelite.verify.goldens.binding import candidates
from gelite.verify.goldens.rendering import Job, Settings, render
from gelite.verify.goldens.workers import run_all

_UNFINISHED = "the run stopped before this case; run gelite golden again"


@dataclass(frozen=True)
class GoldenRun:
    """The cases of one call of `golden`. Those named in `kept` were there already."""

    out: Path
    cases: list[CaseRecord]
    kept: frozenset[str]

    @property
    def errors(self) -> dict[str, str]:
        """Why each bad case has no data."""
        return {case.name: case.error for case in self.cases if case.error}

    def to_json(self) -> dict[str, Any]:
        cases = [asdict(case) | {"kept": case.name in self.kept} for case in self.cases]
        return {"version": 1, "out": str(self.out), "cases": cases}


@file_errors()
def golden(
    cases: PathLike | Sequence[PathLike] = (),
    out: PathLike = "golden",
    *,
    op: str | Sequence[str] = (),
    seed: int = 0,
    naming: str = manifest.NAMINGS[0],
    npy: bool = False,
    plugins: Sequence[PathLike] = (),
    encoding: str | None = None,
    force: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> GoldenRun:
    """Write inputs and expected outputs for the case files `cases`, and for cases that gelite
    proposes for the operators `op`. A bad case is recorded in `errors` and the rest go on.

    Cases that `out` already holds are kept, unless `force`. `progress` gets how many cases are
    done, and of how many.
    """
    files = [cases] if isinstance(cases, str | os.PathLike) else list(cases)
    ops = [op] if isinstance(op, str) else list(op)
    if not files and not ops:
        raise ArgumentError("give a case file, or an operator with --op")
    if naming not in manifest.NAMINGS:
        raise ArgumentError(f"naming must be {' or '.join(manifest.NAMINGS)}, got {naming!r}")
    if jobs < 1 or seed < 0:
        raise ArgumentError(f"jobs must be at least 1 and seed at least 0, got {jobs} and {seed}")
    for plugin in plugins:
        load_plugin(plugin)
    settings = Settings(seed, naming, npy, tuple(Path(plugin).resolve() for plugin in plugins))
    listed = list(_uniquely_named(_listed(files, ops, encoding, seed)))
    folder = _Folder(Path(out), {source for source, _ in listed})
    plugin_sources = b"".join(plugin.read_bytes() for plugin in settings.plugins)
    kept, pending, fingerprints = set(), [], {}
    for source, case in listed:
        if isinstance(case, BadCase):
            folder.records[case.name] = CaseRecord(case.name, source, case.error)
            continue
        job = Job(case, source, settings)
        fingerprints[case.name] = fingerprint = job.fingerprint(plugin_sources)
        if not force and _is_settled(job) and folder.keep(case.name, source, fingerprint):
            kept.add(case.name)
        else:
            folder.records[case.name] = CaseRecord(case.name, source, _UNFINISHED)
            pending.append(job)
    folder.save()
    try:
        with closing(run_all(render, pending, jobs, scheduler)) as results:
            for done, (record, content) in enumerate(results, 1):
                folder.add(replace(record, fingerprint=fingerprints[record.name]), content)
                if progress:
                    progress(done, len(pending))
    except BaseException:
        with suppress(OSError):
            folder.save()
        raise
    folder.save()
    return GoldenRun(folder.path, [folder.records[x.name] for _, x in listed], frozenset(kept))


def _listed(
    files: list[PathLike], ops: list[str], encoding: str | None, seed: int
) -> Iterator[tuple[str, Case | BadCase]]:
    for file in files:
        yield from ((Path(file).name, case) for case in read_cases(file, encoding))
    if ops:
        from gelite.verify.goldens.proposals import propose  # loads every family's samplers

        for name in ops:
            yield from ((case.place, case) for case in propose(name, seed))


def _uniquely_named(
    listed: Iterator[tuple[str, Case | BadCase]],
) -> Iterator[tuple[str, Case | BadCase]]:
    taken: set[str] = set()
    for number, (source, case) in enumerate(listed, 1):
        repeated = case.name.casefold() in taken  # some file systems ignore letter case
        taken.add(case.name.casefold())
        if isinstance(case, Case):
            try:
                with blaming(case.place):
                    manifest.require_plain_name(case.name)
                    if repeated:
                        raise ArgumentError(f"an earlier case is named {case.name} too")
            except Error as error:
                case = BadCase(case.name, str(error))
        yield source, replace(case, name=f"{case.name}:{number}") if repeated else case


def _is_settled(job: Job) -> bool:
    """False for an operator that the caller's own code declares, which may have changed."""
    try:
        return bool(job.settings.plugins) or candidates(job.case.op)[0].grade is not Grade.CUSTOM
    except Error:
        return False


class _Folder:
    """The folder and its manifest, in which the cases from other `sources` stay."""

    def __init__(self, path: Path, sources: set[str]) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        earlier = manifest.read_manifest(path) if (path / manifest.MANIFEST).exists() else []
        remove_unfinished(path)
        self._earlier = {record.name: record for record in earlier}
        self.records = {record.name: record for record in earlier if record.source not in sources}
        self._next_save = 0.0

    def keep(self, name: str, source: str, fingerprint: str) -> bool:
        """Adopt the case of an earlier run, if it is the same and its files are intact."""
        record = self._earlier.get(name)
        if not record or record.error or record.fingerprint != fingerprint:
            return False
        if any(_sha256(self.path / name / each.file) != each.sha256 for each in record.files):
            return False
        self.records[name] = replace(record, source=source)
        return True

    def add(self, record: CaseRecord, files: dict[str, bytes]) -> None:
        target = self.path / record.name
        if foreign := _foreign_entry(target):
            error = f"{foreign} is in the way, and gelite did not write it; move it elsewhere"
            record = CaseRecord(record.name, record.source, record.error or error)
        elif record.error:
            discard_folder(target)
        else:
            with atomic_folder(target) as draft:
                for name, content in files.items():
                    (draft / name).write_bytes(content)
                discard_folder(target)
        self.records[record.name] = record
        if time.monotonic() > self._next_save:
            self.save()

    def save(self) -> None:
        started = time.monotonic()
        manifest.write_manifest(self.path, list(self.records.values()))
        self._next_save = started + max(1, 20 * (time.monotonic() - started))


def _foreign_entry(target: Path) -> Path | None:
    if target.is_symlink() or target.is_file():
        return target
    entries = target.iterdir() if target.exists() else ()
    return next((x for x in entries if not (x.is_file() and manifest.is_generated(x.name))), None)


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
