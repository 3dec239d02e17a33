"""Builds each command's `Report`.

Scripts rely on the JSON, so fields may be added, but never renamed or removed.
"""
