"""What comparisons and audits have in common: a verdict, and the ways to write it down."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from gelite.core.errors import file_errors
from gelite.formats.destinations import FileId, PathLike, protecting_inputs, require_destination
from gelite.verify.reports.csv_report import write_csv
from gelite.verify.reports.html_report import write_html
from gelite.verify.reports.sheet import Sheet

CSV, HTML = "a CSV table", "an HTML page"

_Parameters = ParamSpec("_Parameters")
_Report = TypeVar("_Report", bound="Report")


class Report(ABC):
    """What a comparison or an audit found. It is true if it passed, so that `assert` works."""

    _files_read: Collection[FileId] = ()

    @property
    @abstractmethod
    def passed(self) -> bool: ...

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""

    @abstractmethod
    def sheet(self) -> Sheet: ...

    def write_csv(self, path: PathLike) -> None:
        with protecting_inputs(self._files_read):
            require_destination(path, CSV)
            write_csv(Path(path), self.sheet())

    def write_html(self, path: PathLike) -> None:
        with protecting_inputs(self._files_read):
            require_destination(path, HTML)
            write_html(Path(path), self.sheet())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(self.sheet().summary)


def reporting(function: Callable[_Parameters, _Report]) -> Callable[_Parameters, _Report]:
    """Decorate a public function whose report must never be written over a file that it read."""

    @wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Report:
        with file_errors(), protecting_inputs() as files:
            report = function(*args, **kwargs)
        vars(report)["_files_read"] = files
        return report

    return call
