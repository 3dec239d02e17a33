"""Writes a plan as files that a build tool can use."""
