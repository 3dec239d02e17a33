"""Finds `#include` lines that `ctview tune` can propose to remove, and verifies each removal."""
