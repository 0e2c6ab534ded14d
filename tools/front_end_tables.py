"""The tables of operators that end the pages of TensorFlow and MindIR."""

import inspect
from collections import defaultdict
from pathlib import Path

from gelite.core.system.families import import_all
from gelite.formats.mindir import lowering as mindir
from gelite.formats.tensorflow import lowering as tensorflow

MARK = "<!-- make generate writes the rest of this page. -->\n"


def _table(lowerings) -> str:
    groups = defaultdict(list)
    for name, function in lowerings.items():
        note = " ".join((inspect.getdoc(function) or "").split())
        groups[function.__module__.rpartition(".")[2].capitalize(), note].append(name)
    rows = (
        f"| {kind} | {', '.join(sorted(names))} | {note} |"
        for (kind, note), names in sorted(groups.items())
    )
    return "\n".join(["| Group | Operators | Notes |", "|---|---|---|", *rows, ""])


def front_end_pages(docs: Path) -> dict[Path, str]:
    import_all("gelite.formats.tensorflow.lowerings")
    import_all("gelite.formats.mindir.lowerings")
    in_place = {name: mindir.LOWERINGS[plain] for name, plain in mindir.IN_PLACE.items()}
    tables = {
        docs / "tensorflow.md": tensorflow.LOWERINGS,
        docs / "mindir.md": mindir.LOWERINGS | in_place,
    }
    return {
        page: f"{page.read_text().partition(MARK)[0]}{MARK}\n{_table(x)}"
        for page, x in tables.items()
    }
