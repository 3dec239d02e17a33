"""Parses the totals of whole runs, from `perf stat` and GNU time."""
