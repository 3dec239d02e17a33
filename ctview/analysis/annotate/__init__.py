"""Costs and marks on source lines."""
