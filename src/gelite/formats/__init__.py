"""Readers and writers of the files that Ascend users hold."""
