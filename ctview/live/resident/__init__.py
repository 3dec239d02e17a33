"""Attributes a process's resident memory to the code that first touched each page."""
