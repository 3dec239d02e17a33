"""Writes a report, or a whole profile, as one web page that needs no network."""
