"""Computes tables, findings and comparisons from a profile.

This package reads source files and binaries where needed, and writes no file. It never modifies a
profile, with one exception: `mark_critical_path` marks the jobs of a profile that is being loaded
or recorded.
"""
