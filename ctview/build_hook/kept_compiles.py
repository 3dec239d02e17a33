"""The compile cache: restores the outputs of an earlier compile with the same command and inputs.

A new Python process imports this module for every compile, so it must import very little.
"""

import marshal
import os
import sys
from hashlib import blake2b

STATE = "CTVIEW_BISECT"  # the environment variable that names the state folder, which holds:
ADDED_FLAGS = "wanted"  # the flags to add in the current build
LOG = "log"  # one `Compiled` for each compile, as a line of JSON
PRODUCTS = "products"  # a list of the files that were built with added flags
TARGETS = "targets"  # a list of the make targets whose recipes built those files
LINKED = "linked"  # a list of the inputs of links
OBJECTS = "objects"  # the cache, a folder
ENTRY = "entry"  # in each cache entry: the inputs, the outputs' paths and the log line
# GNU make sets these for each recipe: its own working directory, and the rule's target.
MAKE_FOLDER, MAKE_TARGET = "CTVIEW_BISECT_MAKE_FOLDER", "CTVIEW_BISECT_MAKE_TARGET"
PASSED = "CTVIEW_BISECT_PASSED"  # holds the PID of a process that the hook must not redirect again
_VARIABLES_IN_KEY = (
    *("PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "SOURCE_DATE_EPOCH", "CCC_OVERRIDE_OPTIONS"),
)


def exit_if_cached() -> tuple[str, str]:
    """On a cache hit, restores the intercepted compile's outputs and exits the process.

    On a cache miss, returns the two arguments for `wrapper.run`: (ctview's state folder, the file
    in which to save the command's cache key). `sys.argv[1]` is the path of the intercepted program,
    and `sys.argv[2:]` is that program's argv.
    """
    state = os.environ[STATE]
    call = os.path.join(state, OBJECTS, f"{cache_key(sys.argv[1:])}.call")
    try:
        key, file = marshal.loads(content(call))
    except (OSError, EOFError, ValueError):
        return state, call
    if restore(state, cache_folder(state, key, added_flags(state, file))):
        sys.exit(0)
    return state, call


def cache_key(words: list[str]) -> str:
    """Returns a cache key: a hash of the command, working directory and relevant environment."""
    settings = [os.environ.get(name) for name in _VARIABLES_IN_KEY]
    return digest(repr((os.getcwd(), words, settings)).encode())


def added_flags(state: str, file: str) -> list[str]:
    """Returns the flags that the current build adds to the compile of this source file."""
    default_flags, by_file = marshal.loads(content(os.path.join(state, ADDED_FLAGS)))
    return list((by_file or {}).get(file, default_flags))


def flags_are_by_file(state: str) -> bool:
    """Returns whether flags are added per source file, rather than to all compiles and links."""
    return marshal.loads(content(os.path.join(state, ADDED_FLAGS)))[1] is not None


def cache_folder(state: str, key: str, flags: list[str]) -> str:
    """Returns the cache folder for the command with the cache key `key` and the added `flags`.

    Each subfolder is a cache entry, made from one version of the input files.
    """
    return os.path.join(state, OBJECTS, digest(repr((key, flags)).encode()))


def restore(state: str, folder: str) -> str | None:
    """Replays a compile from the cache: copies its outputs into the build, and logs the compile.

    `folder` holds the cached results of one command. Returns the path of the cached object file, or
    None if no result there was made from the current input files.
    """
    for name in os.listdir(folder) if os.path.isdir(folder) else []:
        try:
            inputs, copies, line = marshal.loads(content(os.path.join(folder, name, ENTRY)))
            if any(digest(content(path)) != cached_digest for path, cached_digest in inputs):
                continue
        except (OSError, EOFError, ValueError):
            continue
        if copies:
            note_product(state, copies[0][1])
        note_make_targets(state)
        for cached, destination in copies:
            write(destination, content(cached))
        write(os.path.join(state, LOG), line, "ab")
        return os.path.join(folder, name, "0.o")
    return None


def note_product(state: str, path: str) -> None:
    """Records a file that the build is about to write, so that ctview can remove it later."""
    entry = os.fsencode(os.path.join(os.getcwd(), path)) + b"\0"
    write(os.path.join(state, PRODUCTS), entry, "ab")


def note_make_targets(state: str) -> None:
    """Records the make target that this process is building, and those of parent `make` runs.

    ctview later marks these targets as out of date, so that the next build runs their recipes
    again.
    """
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
