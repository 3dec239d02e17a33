"""Checks that a build speedup, such as a unity build, does not change the built program."""
