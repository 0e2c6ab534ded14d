import csv
import re
from html.parser import HTMLParser

import numpy as np

from gelite.cli.reports import print_report
from gelite.verify import compare

NAMES = ['<script>alert(1)</script>"><img src=x>', "=1+1", "@SUM(A1)", "层/\x1b[2J[red]$title"]


def report():
    x = np.float32([1, 2, 3])
    actual = dict(zip(NAMES, [x, x + 1, x * np.nan, x[:2]], strict=True))
    return compare(actual, dict.fromkeys(NAMES, x))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    report().write_html(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    page = Page(text)
    assert set(NAMES) <= set(page.texts)
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
    assert all(link.startswith("#row") for link in page.links)
    assert page.tags.count("tr") == 5
    assert not re.search(r'c[xy]="-?(nan|inf)', text)


def test_an_empty_comparison_still_has_a_page(tmp_path):
    compare({}, {}).write_html(tmp_path / "report.html")
    assert "nothing to compare" in (tmp_path / "report.html").read_text("utf-8")


def test_a_spreadsheet_gets_no_formulas(tmp_path):
    report().write_csv(tmp_path / "report.csv")
    with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["tensor"] for row in rows] == [NAMES[0], "'=1+1", "'@SUM(A1)", NAMES[3]]
    assert [row["status"] for row in rows] == ["pass", "FAIL", "FAIL", "FAIL"]
    assert float(rows[1]["MaxAbsoluteError"]) == 1


def test_the_terminal_gets_no_control_characters(capsys):
    print_report(report())
    printed = capsys.readouterr().out
    assert "层/\\x1b[2J[red]" in printed
    assert "at [0]: got 2, expected 1" in printed
    assert "FAIL: 3 of 4 tensors" in printed
