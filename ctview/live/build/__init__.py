"""Follows a build: its jobs, its compilers and the traces that Clang writes."""
