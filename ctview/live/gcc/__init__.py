"""Samples a running GCC by reading its memory, to find the current template, header or function."""
