"""Runs the user's own build with added flags, and removes what it made with them."""
