"""Files that describe single-operator cases. Nothing in one is evaluated or imported."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from gelite.core.errors import FormatError, UnsupportedError, blaming
from gelite.formats.cases.case import MAX_CASES, BadCase, Case, CaseTensor
from gelite.formats.cases.csv_cases import read_csv_cases
from gelite.formats.cases.json_cases import ATK_KEYS, ATK_REFUSAL, read_json_cases
from gelite.formats.destinations import PathLike
from gelite.formats.text import decode, read_limited

__all__ = ["BadCase", "Case", "CaseTensor", "read_cases"]


def read_cases(path: PathLike, encoding: str | None = None) -> list[Case | BadCase]:
    """The expanded cases of an `atc --singleop`, msopst or ops-test-kit file, in order."""
    path = Path(path)
    cases: list[Case | BadCase] = []
    with blaming(str(path)):
        content = read_limited(path, "a case file", 64)
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise FormatError("this is a workbook or an archive; save the sheet as CSV")
        try:
            text = decode(content, encoding)
        except FormatError as error:
            raise FormatError(f"{error}, or name its encoding, as in --encoding gbk") from None
        if re.search(rf"^({'|'.join(ATK_KEYS)}) *:", text, re.MULTILINE):  # its YAML
            raise UnsupportedError(ATK_REFUSAL)
        is_json = text.lstrip().startswith(("[", "{")) or path.suffix.lower() == ".json"
        for case in (read_json_cases if is_json else read_csv_cases)(text, path):
            cases.append(replace(case, name=unicodedata.normalize("NFC", case.name)))
            if len(cases) > MAX_CASES:
                raise FormatError(f"a file may expand to at most {MAX_CASES} cases")
        if not cases:
            raise FormatError("it holds no enabled case")
    return cases
