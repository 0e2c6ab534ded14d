"""Findings as tables, spreadsheets and pages."""
