"""Graphs: their structure, inference, passes, memory planning and execution."""
