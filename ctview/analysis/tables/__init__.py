"""Builds, sorts and searches the tables that the screen and the reports show."""
