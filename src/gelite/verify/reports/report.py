"""What comparisons and audits have in common: a verdict, and the ways to write it down."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from gelite.formats.atomic import PathLike
from gelite.verify.reports.csv_report import write_csv
from gelite.verify.reports.html_report import write_html
from gelite.verify.reports.sheet import Sheet


class Report(ABC):
    """What a comparison or an audit found. It is true if it passed, so that `assert` works."""

    @property
    @abstractmethod
    def passed(self) -> bool: ...

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""

    @abstractmethod
    def sheet(self) -> Sheet: ...

    def write_csv(self, path: PathLike) -> None:
        write_csv(Path(path), self.sheet())

    def write_html(self, path: PathLike) -> None:
        write_html(Path(path), self.sheet())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(self.sheet().summary)
