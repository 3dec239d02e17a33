"""The ways to speed up a build, called remedies, each in its own module.

This file defines their names, which `--only` and the report use.
"""

UNITY, HEADER, ONCE = "unity", "precompiled-header", "compile-once"
IDS = (UNITY, HEADER, ONCE, "includes", "debug-info", "flags", "linker")
REBUILDING = ("optimization", "native", "lto", "pgo", "fast-math")  # those of --run with --build
PROGRAM_IDS = ("allocator", "huge-pages", "openmp", *REBUILDING)
# these have a trade-off, so need --only
OPT_IN = ("debug-info", "flags", "native", "fast-math")
