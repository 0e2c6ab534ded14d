"""Files that describe single-operator cases. Nothing in one is evaluated or imported."""

import json
from pathlib import Path

from gelite.core.errors import ArgumentError, FormatError, blaming
from gelite.formats.atomic import PathLike
from gelite.formats.cases.csv_cases import read_csv_cases
from gelite.formats.cases.json_cases import read_json_cases
from gelite.formats.cases.model import MAX_CASES, MAX_FILE_BYTES, BadCase, Case, Operand

__all__ = ["BadCase", "Case", "Operand", "read_cases"]


def read_cases(path: PathLike, encoding: str | None = None) -> list[Case | BadCase]:
    """The expanded cases of an `atc --singleop`, msopst or ops-test-kit file, in order."""
    path = Path(path)
    with path.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    cases: list[Case | BadCase] = []
    with blaming(str(path)):
        if len(content) > MAX_FILE_BYTES:
            raise FormatError(f"a case file may have at most {MAX_FILE_BYTES >> 20} MiB")
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise FormatError("this is a workbook or an archive; save the sheet as CSV")
        text = _decoded(content, encoding or json.detect_encoding(content))
        is_json = text.lstrip().startswith(("[", "{")) or path.suffix.lower() == ".json"
        for case in (read_json_cases if is_json else read_csv_cases)(text, path):
            cases.append(case)
            if len(cases) > MAX_CASES:
                raise FormatError(f"a file may expand to at most {MAX_CASES} cases")
        if not cases:
            raise FormatError("it holds no enabled case")
    return cases


def _decoded(content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except LookupError:
        raise ArgumentError(f"{encoding!r} is not a text encoding") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FormatError(
            f"line {line}: the text is not {error.encoding.upper()}; save it as UTF-8, or name its "
            "encoding, as in --encoding gbk"
        ) from None
