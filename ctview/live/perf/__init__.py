"""Samples page faults and CPU time with perf events, and attributes them to source lines."""
