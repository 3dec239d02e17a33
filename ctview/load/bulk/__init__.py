"""Loads large inputs quickly, with an on-disk cache and a pool of worker processes.

The module `read` drives the load, and `parse_files` parses the files. The largest tables of a Clang
trace are those of templates, instantiations and functions. `trace_split` packs them into bytes, and
`trace_sums` adds them up over all traces. `cache` stores the parse results.
"""
