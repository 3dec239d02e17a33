"""Finds the ways in which a remedy could change a program without an error."""
