"""One module for each subcommand, named after it. A new one must also be listed in `cli/main.py`.

`ctview --help` imports all of these modules, so each defers its slow imports until it runs.
"""
