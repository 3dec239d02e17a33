"""Exact fault and CPU counts of a process tree."""
