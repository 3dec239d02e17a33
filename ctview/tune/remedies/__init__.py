"""One module for each remedy: what to try, and what it was checked for."""

IDS = ("unity", "precompiled-header", "includes", "debug-info", "flags", "linker")
PRICED = ("debug-info", "flags")  # chosen only if the user names them
