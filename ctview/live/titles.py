"""Reads the titles of running processes, for the screen alone.

A title or command line can hold a password, a user name or a query. So it is read when it is
drawn, and never put into a `Profile`, from which every saved file and report is made.
"""

import os

from ctview.live import procfs

_LONGEST = 300


def title_of(pid: int, command: str) -> str:
    """Returns the title that a process gave itself, or else its command line or its name."""
    arguments = (procfs.read(f"/proc/{pid}/cmdline") or b"").decode(errors="replace")
    program, _, rest = arguments.partition("\0")
    if program.startswith(("/", "./", "../")):
        path, space, after = program.partition(" ")  # a title is one argument, with spaces
        if os.path.basename(path).startswith(command):
            program = os.path.basename(path) + space + after
    title = " ".join(f"{program} {rest[:_LONGEST]}".replace("\0", " ").split())
    if command not in title:
        title = f"{command}: {title}" if title else command
    return title[:_LONGEST]
