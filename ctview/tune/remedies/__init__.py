"""One module for each remedy: what to try, and what it was checked for."""

UNITY, HEADER, ONCE = "unity", "precompiled-header", "compile-once"
IDS = (UNITY, HEADER, ONCE, "includes", "debug-info", "flags", "linker")
REBUILDING = ("optimization", "native", "lto", "pgo", "fast-math")  # those of --run with --build
PROGRAM_IDS = ("allocator", "huge-pages", "openmp", *REBUILDING)
PRICED = ("debug-info", "flags", "native", "fast-math")  # chosen only if the user names them
