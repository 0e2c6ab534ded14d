"""Golden data, comparison and precision audits."""
