"""`infer`: from its options to runs, and their results to files."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from gelite.atc.device import Flags
from gelite.atc.simulation import as_compiled
from gelite.core.data import memory
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, file_errors
from gelite.core.settings import get_num_threads
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.atomic import remove_unfinished
from gelite.formats.destinations import PathLike, protecting_inputs
from gelite.formats.models import as_graph
from gelite.formats.plugins import load_plugin
from gelite.graph.graph import Graph
from gelite.verify.arguments import Progress
from gelite.verify.inference.input_files import Batch, Batcher, Files, Paths, list_samples
from gelite.verify.inference.journal import Journal
from gelite.verify.inference.result_files import FORMATS, ResultFolder, split_outputs
from gelite.verify.inference.runner import Ran, Runner, fingerprint, is_stateful
from gelite.verify.inference.shapes import sized
from gelite.verify.inference.summary import Inference
from gelite.verify.workers import run_all

_WITHOUT_INPUT = "pure_infer_data"


@file_errors()
@protecting_inputs()
def infer(
    model: Graph | PathLike,
    input: Paths | None = None,
    output: PathLike | None = None,
    *,
    output_dirname: str | None = None,
    outfmt: str = "BIN",
    output_batchsize_axis: int = 0,
    batchsize: int | None = None,
    shapes: str | Mapping[str, Sequence[int]] | None = None,
    dym_batch: int | None = None,
    dym_hw: str | Sequence[int] | None = None,
    from_npy_shapes: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    plugins: Sequence[PathLike] = (),
    progress: Progress | None = None,
    on_error: Callable[[str], None] | None = None,
    **flags: Unpack[Flags],
) -> Inference:
    """Run `model` over the files of `input`, and write results as ais_bench does.

    `input` has a folder for each input of the model, or files. `shapes`, `dym_batch` and `dym_hw`
    fix its open sizes. `flags` are those of `gelite.atc.simulate`; without a chip or a mode the run
    is exact. A bad sample is told to `on_error` and recorded in `errors`, and the rest go on.
    Runs that `<output>/<output_dirname>` holds already are not repeated.
    """
    outfmt = outfmt.strip().upper()
    if outfmt not in FORMATS:
        raise ArgumentError(f"outfmt must be one of {', '.join(FORMATS)}, got {outfmt!r}")
    if jobs < 1 or (batchsize is not None and batchsize < 1):
        raise ArgumentError(f"jobs and batchsize must be at least 1, got {jobs} and {batchsize}")
    if output_dirname and output is None:
        raise ArgumentError("output_dirname needs output, the folder that it lies in")
    plugin_paths = [Path(plugin).resolve() for plugin in plugins]
    for plugin in plugin_paths:
        load_plugin(plugin)
    graph = as_compiled(as_graph(model), flags)
    if is_stateful(graph) and (jobs > 1 or scheduler):
        raise ArgumentError("each run of this model depends on those before it; use one job")
    specs = sized(graph.inputs, shapes, dym_batch, dym_hw)
    batcher, samples = _listed(specs, input, from_npy_shapes)

    usual_batch = next((x.shape[0] for x in specs.values() if x.rank > 0 and x.shape[0] > 0), 1)
    report = Inference(None, None, batchsize or usual_batch, getattr(graph, "notes", ()))
    work = _Work(
        batcher, batcher.groups(samples), output_batchsize_axis, report, progress, on_error
    )
    if output is not None:
        name = output_dirname or time.strftime("%Y_%m_%d-%H_%M_%S")
        report.folder = os.path.join(output, name).rstrip(os.sep)  # noqa: PTH118
        report.summary = f"{report.folder}_summary.json"
        folder = ResultFolder(report.folder, outfmt, len(graph.outputs))
        folder.require_room(samples)
        options = outfmt, output_batchsize_axis, list(specs.values()), batcher.width
        work.keep_in(folder, fingerprint(graph, plugin_paths, *options))
    runner = Runner(graph, plugin_paths, None if scheduler else max(get_num_threads() // jobs, 1))
    with closing(work), closing(run_all(runner, work.tasks(), jobs, scheduler)) as results:
        for ran in results:
            work.finish(ran)
    if report.summary:
        report.write_summary()
    return report


def _listed(
    specs: Mapping[str, TensorSpec], input: Paths | None, from_npy_shapes: bool
) -> tuple[Batcher, list[Files]]:
    if input is None:
        if unsized := [name for name, spec in specs.items() if not spec.known]:
            raise ArgumentError(
                f"input {unsized[0]!r} has a dynamic shape; give --dymShape or --input"
            )
        return _Zeros(specs), [(_WITHOUT_INPUT,)]
    samples = list_samples(input, list(specs))
    batcher = Batcher(specs) if from_npy_shapes else Batcher.of(specs, samples)
    batcher.require_readable(samples[0])
    return batcher, samples


class _Zeros(Batcher):
    def read(self, group: Sequence[Files]) -> Batch:
        for spec in self.specs.values():
            memory.require_allocatable(spec.shape, spec.dtype)
        feeds = {name: np.zeros(spec.shape, spec.dtype) for name, spec in self.specs.items()}
        return Batch(feeds, {group[0]: 0}, {})


@dataclass
class _Work:
    """Hands out the batches that are still to run, and takes in their results."""

    batcher: Batcher
    groups: list[Sequence[Files]]
    axis: int
    report: Inference
    progress: Progress | None
    on_error: Callable[[str], None] | None

    def __post_init__(self) -> None:
        self._folder: ResultFolder | None = None
        self._journal: Journal | None = None
        self._rows: dict[int, dict[Files, int]] = {}  # of the batches under way
        self._done = 0

    def keep_in(self, folder: ResultFolder, fingerprint: str | None) -> None:
        """Take over the runs that are done. Results of any other are stale, and are removed."""
        path, self._folder = Path(folder.path), folder
        path.mkdir(parents=True, exist_ok=True)
        remove_unfinished(path)
        Path(f"{folder.path}_summary.json").unlink(missing_ok=True)
        self._journal = Journal(path.absolute().with_name(f".{path.name}.gelite"), fingerprint)
        for number, group in enumerate(self.groups):
            inputs, results = self._paths(group)
            if (milliseconds := self._journal.time_of([*inputs, *results])) is not None:
                self._record(number, group, milliseconds)
                self.report.resumed += 1
            else:
                for result in results:
                    Path(result).unlink(missing_ok=True)

    def tasks(self) -> Iterator[tuple[int, dict[str, Array]]]:
        for number, group in enumerate(self.groups):
            if number not in self.report.runs:
                batch = self.batcher.read(group)
                self._fail(batch.errors)
                if batch.rows:
                    self._rows[number] = batch.rows
                    yield number, batch.feeds
                else:
                    self._advance()

    def finish(self, ran: Ran) -> None:
        rows, group = self._rows.pop(ran.number), self.groups[ran.number]
        if isinstance(ran.outputs, str):
            self._fail({files: f"{files[0]}: {ran.outputs}" for files in rows})
            self._advance()
            return
        if self._folder and self._journal:
            parts = split_outputs(ran.outputs, self.batcher.width, self.axis)
            for files, row in rows.items():
                self._folder.write(files, parts[row])
            if len(rows) == len(group):
                inputs, results = self._paths(group)
                self._journal.add([*inputs, *results], ran.milliseconds)
        self._record(ran.number, list(rows), ran.milliseconds)

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _paths(self, group: Sequence[Files]) -> tuple[list[str], list[str]]:
        """The files of a run, those of one input or output after those of another."""
        results = [self._folder.names(files) for files in group] if self._folder else []
        inputs, outputs = (
            [x for column in zip(*rows, strict=True) for x in column] for rows in (group, results)
        )
        return inputs, outputs

    def _record(self, number: int, group: Sequence[Files], milliseconds: float) -> None:
        self.report.runs[number] = (*self._paths(group), milliseconds)
        self.report.samples += len(group)
        self._advance()

    def _fail(self, errors: Mapping[Files, str]) -> None:
        for files, reason in errors.items():
            self.report.errors[files[0]] = reason
            if self.on_error:
                self.on_error(reason)

    def _advance(self) -> None:
        self._done += 1
        if self.progress:
            self.progress(self._done, len(self.groups))
