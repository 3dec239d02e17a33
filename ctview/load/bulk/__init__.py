"""Loads large inputs quickly, with an on-disk cache and a pool of worker processes.

`read` drives the load. `parse_files` parses the files, `trace_split` packs the long tables of each
Clang trace, `cache` stores the results, and `trace_sums` adds the tables up.
"""
