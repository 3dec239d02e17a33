"""`ctview tune`: measures ways to speed up a build, and writes out those that are verified.

A way to speed up a build, such as a unity build or a precompiled header, is called a remedy. A
trial is one of the user's compile commands, run in a scratch folder with or without a remedy.
"Plain" means untuned: the baseline.

- `project.py` reads the build.
- `search.py` chooses the trials and decides which remedies to apply.
- `trials.py` runs each compile and tracks the time budget.
- `checks/` verifies that the program is unchanged.
- `writers/` and `report.py` write the result.
- `program/` implements `tune --run`.
"""
