"""`ctview tune`: measures ways to speed up a build, and writes out those that are verified.

Each way is called a remedy, such as a unity build or a precompiled header. A trial is one of the
user's compile commands, run in a scratch folder with or without a remedy. "Plain" means untuned:
the baseline.

`project.py` reads the build, `search.py` runs the trials and decides the plan, `trials.py` runs
each compile and keeps the budget, `checks/` verifies that the program is unchanged, and `writers/`
and `report.py` write the result. `program/` is `tune --run`.
"""
