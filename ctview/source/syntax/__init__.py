"""Finds functions, loops and statements in source text."""
