"""Computes tables, findings and comparisons from a profile.

It reads source files and binaries where it needs them, and writes nothing.
"""
