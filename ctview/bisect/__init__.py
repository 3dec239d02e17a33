"""`ctview bisect`: finds the files that break under optimization, and options that fix them.

A "mix" is one assignment of the good or the bad flags to each source file. A "cure" is a compiler
option that makes the test pass at the bad flags.

- `session` builds a mix, using `ctview.build_hook`, and runs the test.
- `judge` decides how often to run the test, and saves progress.
- `search` bisects the files, and then tries the options in `cures`.
- `overrides` finds the CMake or make lines that keep a file at the good flags.
- `report` presents the result.
"""
