"""Finds the source file or function definition that a row of a profile refers to."""
