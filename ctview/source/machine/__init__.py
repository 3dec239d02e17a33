"""Finds which lines of a source file have machine code, and disassembles it."""
