"""Draws what is shown beside the selected row."""
