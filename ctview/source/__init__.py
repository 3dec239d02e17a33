"""Finds and reads source files and binaries, and interprets the names of functions."""
