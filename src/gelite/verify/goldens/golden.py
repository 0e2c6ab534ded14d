"""`golden`: fill a folder with cases, so that an interrupted run can go on where it stopped."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from gelite.core.declaration.operator import Grade
from gelite.core.errors import ArgumentError, Error, blaming, file_errors
from gelite.formats.cases import BadCase, Case, manifest, read_cases
from gelite.formats.cases.case import Wishes
from gelite.formats.cases.manifest import CaseRecord
from gelite.formats.destinations import PathLike, protecting_inputs
from gelite.formats.golden_scripts import load_golden_script, script_sources
from gelite.formats.plugins import load_plugin
from gelite.verify.goldens.binding import candidates
from gelite.verify.goldens.case_files import Job, Settings, fingerprint, render
from gelite.verify.goldens.folder import GoldenFolder
from gelite.verify.goldens.scripted import DISAGREEMENT
from gelite.verify.workers import run_all

_Listed: TypeAlias = Iterator[tuple[CaseRecord, Case | BadCase]]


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

    @property
    def disagreements(self) -> dict[str, str]:
        """For each case on which a golden script and gelite's own operator differ, how they do."""
        found = ((x.name, note) for x in self.cases for note in reversed(x.notes))
        return {name: note for name, note in found if note.startswith(DISAGREEMENT)}

    def to_json(self) -> dict[str, Any]:
        cases = [asdict(case) | {"kept": case.name in self.kept} for case in self.cases]
        return {"version": 1, "out": str(self.out), "cases": cases}


@file_errors()
@protecting_inputs()
def golden(
    cases: PathLike | Sequence[PathLike] = (),
    out: PathLike = "golden",
    *,
    op: str | Sequence[str] = (),
    attrs: Mapping[str, Any] | None = None,
    shape: Sequence[int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    golden_script: PathLike | None = None,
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

    Proposed cases have `attrs`, and with `shape` a first input of that shape; `shapes` are by port.
    `golden_script` is a `golden.py` in the vendor's convention, which is run for the expected
    values.

    Cases that `out` already holds are kept, and those of other files are never replaced, unless
    `force`. `progress` gets how many cases are done, and of how many.
    """
    files = [cases] if isinstance(cases, str | os.PathLike) else list(cases)
    ops = [op] if isinstance(op, str) else list(op)
    if not files and not ops:
        raise ArgumentError("give a case file, or an operator with --op")
    if naming not in manifest.NAMINGS:
        raise ArgumentError(f"naming must be {' or '.join(manifest.NAMINGS)}, got {naming!r}")
    if jobs < 1 or seed < 0:
        raise ArgumentError(f"jobs must be at least 1 and seed at least 0, got {jobs} and {seed}")
    wishes = Wishes(attrs or {}, {**({} if shape is None else {"": shape}), **(shapes or {})})
    if any(wishes) and not ops:
        raise ArgumentError("attributes and shapes are for proposed cases: give --op")
    for plugin in plugins:
        load_plugin(plugin)
    script = (
        None if golden_script is None else load_golden_script(Path(golden_script).resolve()).path
    )
    settings = Settings(
        seed, naming, npy, tuple(Path(plugin).resolve() for plugin in plugins), script
    )
    listed = list(_uniquely_named(_listed(files, ops, wishes, encoding, seed, Path(out))))
    plugin_sources = b"".join(plugin.read_bytes() for plugin in settings.plugins)
    plugin_sources += script_sources(script) if script else b""
    wanted, work = [], []
    for record, case in listed:
        if isinstance(case, Case):
            if _is_settled(case, settings):
                record = replace(record, fingerprint=fingerprint(case, settings, plugin_sources))
            work.append(Job(case, record, settings))
        wanted.append(record)
    folder = GoldenFolder(Path(out))
    folder.claim(wanted, force=force)
    pending = [job for job in work if job.case.name in folder.pending]
    try:
        with closing(run_all(render, pending, jobs, scheduler)) as results:
            for done, (record, content) in enumerate(results, 1):
                folder.add(record, content)
                if progress:
                    progress(done, len(pending))
    except BaseException:
        with suppress(OSError):
            folder.save()
        raise
    folder.save()
    return GoldenRun(folder.path, [*folder.records.values()], frozenset(folder.kept))


def _listed(
    files: list[PathLike],
    ops: list[str],
    wishes: Wishes,
    encoding: str | None,
    seed: int,
    out: Path,
) -> _Listed:
    for file in map(Path, files):
        origin = os.path.relpath(file.resolve(), out.resolve())
        for case in read_cases(file, encoding):
            yield CaseRecord(case.name, file.name, origin=origin), case
    if ops:
        from gelite.verify.goldens.proposals import propose  # loads every family's samplers

        for case in (case for name in ops for case in propose(name, seed, wishes=wishes)):
            yield CaseRecord(case.name, case.place, origin=case.place), case


def _uniquely_named(listed: _Listed) -> _Listed:
    """Gives each bad case's record its error, and a name of its own."""
    taken: set[str] = set()
    for number, (record, case) in enumerate(listed, 1):
        repeated = manifest.name_key(case.name) in taken
        taken.add(manifest.name_key(case.name))
        if isinstance(case, Case):
            try:
                with blaming(case.place):
                    manifest.require_plain_name(case.name)
                    if repeated:
                        raise ArgumentError(f"an earlier case is named {case.name} too")
            except Error as error:
                case = BadCase(case.name, str(error))
        if isinstance(case, BadCase):
            name = f"{case.name}:{number}" if repeated else case.name
            record = replace(record, name=name, error=case.error)
        yield record, case


def _is_settled(case: Case, settings: Settings) -> bool:
    """False for an operator that the caller's own code declares, which may have changed."""
    try:
        return (
            bool(settings.plugins or settings.script)
            or candidates(case.op)[0].grade is not Grade.CUSTOM
        )
    except Error:
        return False
