"""Builds each command's `Report`. Scripts rely on the JSON: add fields, rename and remove none."""
