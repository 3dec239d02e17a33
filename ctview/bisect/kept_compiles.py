"""Answers a compile from the outputs that an earlier build left, where the same was asked before.

It starts for every compile of every build, so it imports next to nothing.
"""

import marshal
import os
import sys
from hashlib import blake2b

STATE = "CTVIEW_BISECT"  # names the folder that holds these three
WANTED, LOG, OBJECTS = "wanted", "log", "objects"
PASSED = "CTVIEW_BISECT_PASSED"  # names the process that ctview has looked at, and lets run


def answer() -> tuple[str, str]:
    """Exits if it can answer, and else returns the arguments for `stand_in`.

    The process's own arguments are the program's path, and then its words.
    """
    state = os.environ[STATE]
    call = os.path.join(state, OBJECTS, digest(repr((os.getcwd(), sys.argv[1:])).encode()))
    try:
        path, file = marshal.loads(content(call))
        copies, line = marshal.loads(content(f"{call}.{form_of(path, flags_of(state, file))}"))
    except (OSError, EOFError, ValueError):
        return state, call
    hand_over(state, copies, line)
    sys.exit(0)


def flags_of(state: str, file: str) -> list[str]:
    """Returns the flags that the present build gives the source."""
    others, by_file = marshal.loads(content(os.path.join(state, WANTED)))
    return list(by_file.get(file, others))


def form_of(path: str, flags: list[str]) -> str:
    """Returns a name for the source's present text with these flags."""
    return digest(repr(flags).encode() + content(path))


def hand_over(state: str, copies: list[tuple[str, str]], line: bytes) -> None:
    """Puts kept outputs in their places, and logs the compile."""
    for kept, place in copies:
        write(place, content(kept))
    write(os.path.join(state, LOG), line, "ab")


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes, mode: str = "wb") -> None:
    with open(path, mode) as file:
        file.write(data)
