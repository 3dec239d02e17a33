"""Analyses a whole build: its include chains and the schedule of its jobs."""
