"""Turns the files, folders and pipes that the user names into one profile."""
