"""Compares several profiles of one kind, row by row."""
