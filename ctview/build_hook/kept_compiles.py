"""Answers a compile with the outputs of an earlier one that had the same command and inputs.

It starts for every compile of every build, so it imports next to nothing.
"""

import marshal
import os
import sys
from hashlib import blake2b

STATE = "CTVIEW_BISECT"  # names the folder that holds these six
LINKED = "linked"  # lists the inputs of links
WANTED, LOG, PRODUCTS, OBJECTS, TARGETS = "wanted", "log", "products", "objects", "targets"
# GNU make sets these for each recipe: its own working directory, and the rule's target.
MAKE_FOLDER, MAKE_TARGET = "CTVIEW_BISECT_MAKE_FOLDER", "CTVIEW_BISECT_MAKE_TARGET"
PASSED = "CTVIEW_BISECT_PASSED"  # names the process that ctview has looked at, and lets run
ENTRY = "entry"  # beside a compile's kept outputs: its inputs, the outputs' places, its log line
_VARIABLES = (
    *("PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "SOURCE_DATE_EPOCH", "CCC_OVERRIDE_OPTIONS"),
)


def answer() -> tuple[str, str]:
    """Exits if it can answer, and else returns the arguments for `stand_in`.

    The process's own arguments are the program's path, and then its words.
    """
    state = os.environ[STATE]
    call = os.path.join(state, OBJECTS, f"{key_of(sys.argv[1:])}.call")
    try:
        key, file = marshal.loads(content(call))
    except (OSError, EOFError, ValueError):
        return state, call
    if restore(state, folder_of(state, key, flags_of(state, file))):
        sys.exit(0)
    return state, call


def key_of(words: list[str]) -> str:
    """Returns the cache key of a command that runs in this folder and environment."""
    settings = [os.environ.get(name) for name in _VARIABLES]
    return digest(repr((os.getcwd(), words, settings)).encode())


def flags_of(state: str, file: str) -> list[str]:
    """Returns the flags that the present build gives the source."""
    others, by_file = marshal.loads(content(os.path.join(state, WANTED)))
    return list((by_file or {}).get(file, others))


def flags_are_by_file(state: str) -> bool:
    """Says whether each source has its own flags, or all compiles and links get the same."""
    return marshal.loads(content(os.path.join(state, WANTED)))[1] is not None


def folder_of(state: str, key: str, flags: list[str]) -> str:
    """Returns the folder for a command with these flags. It has a subfolder for each compile."""
    return os.path.join(state, OBJECTS, digest(repr((key, flags)).encode()))


def restore(state: str, folder: str) -> str | None:
    """Puts in place the outputs of a kept compile whose inputs are unchanged, and logs it.

    Returns the path of the kept object, or None if there is no such compile.
    """
    for name in os.listdir(folder) if os.path.isdir(folder) else []:
        try:
            inputs, copies, line = marshal.loads(content(os.path.join(folder, name, ENTRY)))
            if any(digest(content(path)) != known for path, known in inputs):
                continue
        except (OSError, EOFError, ValueError):
            continue
        if copies:
            note_product(state, copies[0][1])
        note_make_targets(state)
        for kept, place in copies:
            write(place, content(kept))
        write(os.path.join(state, LOG), line, "ab")
        return os.path.join(folder, name, "0.o")
    return None


def note_product(state: str, path: str) -> None:
    """Lists a file that is about to be written, so that ctview can remove it later."""
    entry = os.fsencode(os.path.join(os.getcwd(), path)) + b"\0"
    write(os.path.join(state, PRODUCTS), entry, "ab")


def note_make_targets(state: str) -> None:
    """Lists the target of the recipe that runs this process, and those of the outer makes."""
    process, targets = "self", set()
    while True:
        try:
            settings = content(f"/proc/{process}/environ").split(b"\0")
            process = content(f"/proc/{process}/stat").rpartition(b")")[2].split()[1].decode()
        except OSError:
            break
        environment = dict(setting.partition(b"=")[::2] for setting in settings)
        target = environment.get(MAKE_TARGET.encode())
        if not target:
            break
        targets.add(os.path.join(environment.get(MAKE_FOLDER.encode(), b""), target) + b"\0")
    write(os.path.join(state, TARGETS), b"".join(targets), "ab")


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes, mode: str = "wb") -> None:
    with open(path, mode) as file:
        file.write(data)
