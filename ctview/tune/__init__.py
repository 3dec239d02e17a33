"""Tries remedies on the user's own compiles, in scratch, and writes out those that work."""
