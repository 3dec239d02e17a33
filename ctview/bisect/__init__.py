"""Finds the files that break under optimization, by building and testing mixes of flags."""
