"""Computes tables, findings and comparisons from a profile.

It reads source files and binaries where it needs them, and writes no file. It changes no profile,
except that loading and recording use it to mark a new profile's critical path.
"""
