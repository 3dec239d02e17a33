"""Splits a shell line into commands, but only where the shell would expand nothing."""

import re
import shlex
from functools import lru_cache

_LITERAL = r"[\w@%+=:,./\x80-\U0010ffff-]"
_QUOTED = r"""'[^']*+'|"(?>[^"\\$`]++|\\.)*+"|\\."""
# The last alternative takes any other character, so that nothing is skipped.
_TOKEN = re.compile(rf"((?![#~])(?>{_LITERAL}++|[#~]|{_QUOTED})++|&&)|[^ \t]")


def literal_commands(line: str) -> list[list[str]] | None:
    """Returns the words of each command in `a && b`, or None for any other shell syntax."""
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(line):
        if not token:
            return None
        if token == "&&":
            commands.append([])
        elif '"' in token or "'" in token or "\\" in token:
            commands[-1].append(_unquoted(token))
        else:
            commands[-1].append(token)
    return commands if all(commands) else None


@lru_cache(maxsize=1024)
def _unquoted(word: str) -> str:
    """Removes the quotes. Unlike the shell, it keeps the backslash of `"\\$"`."""
    return shlex.split(word)[0]
