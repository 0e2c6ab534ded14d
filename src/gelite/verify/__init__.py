"""Golden data, comparison and precision audits.

`compare_tensors` judges two dicts of arrays; `gelite.cli.reports.print_report` prints the result.
"""

from gelite.verify.comparison import Comparison, compare_tensors

__all__ = ["Comparison", "compare_tensors"]
