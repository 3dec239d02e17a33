"""Watching running processes. Linux only."""
