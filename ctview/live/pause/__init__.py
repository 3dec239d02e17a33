"""Samples CPU time without perf events, by briefly stopping running threads with ptrace."""
