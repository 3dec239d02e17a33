"""Pure functions on a profile."""
