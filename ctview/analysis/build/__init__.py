"""A whole build: include chains and the schedule of its jobs."""
