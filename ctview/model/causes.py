"""The names in the view `causes`, which says why each job of an incremental build ran.

A row with a `file` is a changed file. These names are stored in saved files, so none may change.
"""

CAUSES = "causes"

CHANGED_COMMAND = "(changed command)"
NO_EARLIER_OUTPUT = "(no earlier output)"
CANNOT_TELL = "(cannot tell)"
REWRITTEN = " (written during the build)"  # follows the name of a file
