"""Write the files that follow from the registry: `python -m tools.generate`."""

from pathlib import Path

from gelite.core.system.families import INDEX_FILE
from tools.command_page import command_page
from tools.front_end_tables import front_end_pages
from tools.indexes import indexes
from tools.reference_pages import reference_pages
from tools.type_stubs import type_stubs

ROOT = Path(__file__).parent.parent


def generated() -> dict[Path, str]:
    stubs = {ROOT / "src/gelite/ops" / name: text for name, text in type_stubs().items()}
    tables = {ROOT.joinpath("src", *x.split("."), INDEX_FILE): y for x, y in indexes().items()}
    pages = {ROOT / "docs/commands.md": command_page(), **front_end_pages(ROOT / "docs")}
    return (
        stubs
        | pages
        | tables
        | {ROOT / "docs/operators" / name: text for name, text in reference_pages().items()}
    )


if __name__ == "__main__":
    for stale in (ROOT / "docs/operators").glob("*.md"):
        stale.unlink()
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
