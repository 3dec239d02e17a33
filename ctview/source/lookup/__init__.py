"""Finds the file or the definition of a row."""
