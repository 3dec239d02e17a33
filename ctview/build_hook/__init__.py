"""Runs the user's own build with extra compiler flags, for `bisect` and for tuning a program.

In ctview's process:
- `build` runs the build with an LD_PRELOAD library that redirects each compiler call to ctview.
- `make_probe` is a makefile that tells each compile which make rule is running it.
- `shell_line` starts and stops the build's shell command.
- `products` afterwards removes what was built with the extra flags.

In each redirected process:
- `kept_compiles` restores the outputs from the cache, if the same compile has run before.
- Otherwise `wrapper` runs the compiler with the extra flags, and caches the outputs. `compilers`
  identifies the compiler and its input files, and `precompiled_headers` replaces a precompiled
  header by its source.
"""
