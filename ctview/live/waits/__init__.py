"""Finds where and why threads wait, by reading /proc without stopping the threads."""
