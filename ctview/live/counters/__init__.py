"""Reads the kernel's exact page fault counts and CPU times for a process and its descendants."""
