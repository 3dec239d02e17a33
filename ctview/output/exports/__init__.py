"""Writes a profile in the formats of other viewers."""
