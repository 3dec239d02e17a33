"""One module for each command, named after it. To add one, also list its name in `cli/main.py`.

`ctview --help` imports them all, so each imports what is slow only when it runs.
"""
