"""Annotates source lines with costs, optimization remarks and whether they have machine code."""
