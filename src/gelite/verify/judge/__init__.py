"""Metrics, rules and verdicts."""
