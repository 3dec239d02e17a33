"""Finds and verifies the `#include` lines that the remedy `includes` proposes to remove."""
