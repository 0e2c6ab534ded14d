"""A golden folder, which several case files and several runs may fill at once.

Only files that the manifest lists are ever replaced, and a case only by the file that it came
from. Every change is made under a lock on the folder, to the manifest as it is at that moment.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gelite.formats.atomic import atomic_folder, discard_folder, remove_unfinished
from gelite.formats.cases import manifest
from gelite.formats.cases.manifest import CaseRecord

_UNFINISHED = "the run stopped before this case; run gelite golden again"


class GoldenFolder:
    """`records` has this run's cases by name: first `claim` them, then `add` the pending ones."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.records: dict[str, CaseRecord] = {}
        self.kept: set[str] = set()
        self.pending: set[str] = set()
        self._unsaved: dict[str, CaseRecord] = {}
        self._displaced: dict[str, str] = {}
        self._next_save = 0.0

    def claim(self, wanted: Sequence[CaseRecord], *, force: bool) -> None:
        """Enter the cases in the manifest, and retire those that their files no longer hold.
        One without a fingerprint is written again even if it is there."""
        with self._locked():
            remove_unfinished(self.path)
            cases, retired = self._read()
            names, origins = {manifest.name_key(x.name) for x in wanted}, {x.origin for x in wanted}
            for key, record in list(cases.items()):
                if record.origin in origins and key not in names:
                    retired[key] = cases.pop(key)
            for record in wanted:
                key = manifest.name_key(record.name)
                earlier = cases.get(key)
                if earlier and not force and self._is_current(earlier, record):
                    self.kept.add(record.name)
                    cases[key] = record = replace(
                        earlier, source=record.source, origin=record.origin
                    )
                elif earlier and earlier.files and not _same_origin(earlier, record) and not force:
                    record = replace(record, error=record.error or self._taken_by(earlier))
                else:
                    if earlier and earlier.files and not _same_origin(earlier, record):
                        self._displaced[record.name] = self._origin_of(earlier)
                    self.pending |= set() if record.error else {record.name}
                    record = replace(record, error=record.error or _UNFINISHED)
                    cases[key] = record = _still_listing(record, earlier or retired.pop(key, None))
                self.records[record.name] = record
            manifest.write_manifest(
                self.path, cases.values(), [x for x in retired.values() if x.files]
            )

    def add(self, record: CaseRecord, files: Mapping[str, bytes]) -> None:
        target, claimed = self.path / record.name, self.records[record.name]
        with self._locked():
            if foreign := _foreign_entry(target, claimed, files):
                error = f"{foreign} is in the way, and gelite did not write it; move it elsewhere"
                record = replace(claimed, error=record.error or error)
            elif record.error:
                discard_folder(target)
            else:
                with atomic_folder(target) as draft:
                    for name, content in files.items():
                        (draft / name).write_bytes(content)
                    discard_folder(target)
                if other := self._displaced.get(record.name):
                    record = replace(record, notes=(*record.notes, f"it replaced that of {other}"))
            self.records[record.name] = self._unsaved[manifest.name_key(record.name)] = record
        if time.monotonic() > self._next_save:
            self.save()

    def save(self) -> None:
        started = time.monotonic()
        with self._locked():
            cases, retired = self._read()
            manifest.write_manifest(self.path, (cases | self._unsaved).values(), retired.values())
        self._unsaved.clear()
        self._next_save = started + max(1, 20 * (time.monotonic() - started))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _read(self) -> tuple[dict[str, CaseRecord], dict[str, CaseRecord]]:
        """The cases and the retired ones."""
        if not (self.path / manifest.MANIFEST).exists():
            return {}, {}
        cases, retired = manifest.read_manifest(self.path)
        return {manifest.name_key(x.name): x for x in cases}, {
            manifest.name_key(x.name): x for x in retired
        }

    def _is_current(self, earlier: CaseRecord, record: CaseRecord) -> bool:
        same = (earlier.name, earlier.fingerprint) == (record.name, record.fingerprint)
        if earlier.error or not record.fingerprint or not same:
            return False
        return all(_sha256(self.path / record.name / x.file) == x.sha256 for x in earlier.files)

    def _origin_of(self, record: CaseRecord) -> str:
        is_file = record.origin and not record.origin.startswith("--op")
        return os.path.normpath(self.path / record.origin) if is_file else record.source

    def _taken_by(self, earlier: CaseRecord) -> str:
        return (
            f"{self.path / earlier.name} holds a case of {self._origin_of(earlier)}; give one of "
            "the two another name, use another folder, or replace it with --force"
        )


def _same_origin(earlier: CaseRecord, record: CaseRecord) -> bool:
    return earlier.origin == record.origin if earlier.origin else earlier.source == record.source


def _still_listing(record: CaseRecord, earlier: CaseRecord | None) -> CaseRecord:
    """A case without data goes on listing its old files, which may thus be replaced later."""
    return replace(record, inputs=earlier.inputs, outputs=earlier.outputs) if earlier else record


def _foreign_entry(target: Path, listed: CaseRecord, files: Mapping[str, bytes]) -> Path | None:
    """What replacing `target` would lose. A run that was killed may have left files that are not
    listed yet; they hold the very bytes that are to be written."""
    if target.is_symlink() or target.is_file():
        return target
    ours = {each.file for each in listed.files}

    def is_replaceable(path: Path) -> bool:
        if not path.is_file():
            return False
        content = files.get(path.name)
        return path.name in ours or (
            content is not None and _sha256(path) == hashlib.sha256(content).hexdigest()
        )

    entries = sorted(target.iterdir()) if target.exists() else ()
    return next((entry for entry in entries if not is_replaceable(entry)), None)


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
