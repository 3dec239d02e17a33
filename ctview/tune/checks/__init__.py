"""Checks that a remedy does not silently change the program that the build produces."""
