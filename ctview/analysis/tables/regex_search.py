"""Runs a user's regular expression in a child process, with a limit on its CPU time.

A match holds Python's global interpreter lock, so endless backtracking would freeze all threads.
"""

import marshal
import re
import subprocess
import sys
import warnings
from collections.abc import Iterable

from ctview.model.errors import PatternError

_LEAST_SECONDS, _SECONDS_PER_CHARACTER = 0.5, 1e-7  # of CPU time
_TOO_SLOW = "this pattern takes too long"
# The timer's signal ends the child, also if ctview has gone by then.
_CHILD = """
import marshal, re, signal, sys
pattern, flags, texts, seconds = marshal.loads(sys.stdin.buffer.read())
signal.signal(signal.SIGPROF, signal.SIG_DFL)
signal.setitimer(signal.ITIMER_PROF, seconds)
search = re.compile(pattern, flags).search
sys.stdout.buffer.write(bytes(search(text) is not None for text in texts))
"""
_slow_patterns: set[str] = set()  # a live table would try them again for each sample


def regex_matches(pattern: str, texts: Iterable[str]) -> bytes:
    r"""Returns one byte for each text: 1 if the regular expression matches it, or else 0.

    The search ignores case unless the pattern has a capital letter outside an escape such as `\S`.
    """
    letters = re.sub(r"\\.", "", pattern)
    flags = 0 if letters != letters.lower() else int(re.IGNORECASE)
    try:
        with warnings.catch_warnings(action="ignore"):  # `[[` warns of a future meaning
            re.compile(pattern, flags)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise PatternError(getattr(error, "msg", "not a valid pattern")) from None
    if pattern in _slow_patterns:
        raise PatternError(_TOO_SLOW)
    listed = list(texts)
    seconds = _LEAST_SECONDS + _SECONDS_PER_CHARACTER * sum(map(len, listed))
    try:
        child = subprocess.run(
            [sys.executable, "-IS", "-c", _CHILD],
            input=marshal.dumps((pattern, flags, listed, seconds)),
            capture_output=True,
            start_new_session=True,  # Ctrl-C is for the parent alone
            check=False,
        )
    except OSError as error:
        raise PatternError(f"cannot search: {error.strerror}") from None
    if len(child.stdout) != len(listed):
        _slow_patterns.add(pattern)
        raise PatternError(_TOO_SLOW)
    return child.stdout
