"""One module for each remedy: what to try, and what it was checked for."""

UNITY, HEADER, ONCE = "unity", "precompiled-header", "compile-once"
IDS = (UNITY, HEADER, ONCE, "includes", "debug-info", "flags", "linker")
PRICED = ("debug-info", "flags")  # chosen only if the user names them
