"""Fixed row names for the table `causes`, which says why each job of an incremental build ran.

Most rows of that table are named after a file that changed. The names here cover the other reasons.
They are stored in saved profiles, so none may be changed.
"""

CAUSES = "causes"

CHANGED_COMMAND = "(changed command)"
NO_EARLIER_OUTPUT = "(no earlier output)"
CANNOT_TELL = "(cannot tell)"
REWRITTEN = " (written during the build)"  # follows the name of a file
