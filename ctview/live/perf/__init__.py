"""Samples page faults and CPU time with perf events, and puts them on source lines."""
