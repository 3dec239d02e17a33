"""Loads large inputs quickly, with an on-disk cache and a pool of worker processes.

`read` drives the load, and `parse_files` parses the files. `trace_split` packs the largest tables
of each Clang trace (templates, instantiations and functions) into bytes, `cache` stores the
results, and `trace_sums` adds those tables up over all traces.
"""
