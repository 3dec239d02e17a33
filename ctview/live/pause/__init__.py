"""Samples without perf events: running threads by stopping them, and others through /proc."""
