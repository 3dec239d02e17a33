"""Explains compiler passes, phases and optimization levels."""
