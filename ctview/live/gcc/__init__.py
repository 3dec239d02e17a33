"""Reads a running GCC from outside: which template, header, function and line it is on."""
