"""Splits a shell line from a build log or a forum post into commands and words.

It accepts any text, including prompts, unclosed quotes and Windows paths. For the lines that a
build really runs, see `build_commands`.
"""

import re
from collections.abc import Iterator, Sequence

_PROMPT = re.compile(
    r"(?:PS )?[A-Za-z]:\\[^>]{0,260}> ?"
    r"|(?:\(\S{1,40}\) )?(?:\[[^\]]{1,200}\]|[^\s$#%]{0,200} ?)[$#%] "
    r"|\++ |[❯➜] |`(?=[^`]*+`$)|\[[\d/% ]++\] |libtool: compile: ++"
)
# Backslashes are kept, because they separate the parts of a Windows path.
WORD = re.compile(r"""(?>[^\s;&|()"'\\>]++|\\[ "']|"[^"]*+"|'[^']*+'|>&|[^\s;&|()])++|[;&|()]""")
_QUOTING = re.compile(r"""["']|\\(?= )""")
_LAUNCHER = re.compile(
    r"(?:s?ccache|distcc|icecc|buildcache|time|env|nice|sudo|xcrun|exec|if|then|(?:ba|da|z)?sh"
    r"|g?libtool|depcomp|compile)(?:\.exe)?|\w++=.*|-.*|libtool:|compile:"
)


def without_prompt(line: str) -> str:
    """Returns the line without a shell prompt, a build tool's progress prefix or backticks."""
    prompt = _PROMPT.match(line)
    return line[prompt.end() :].removesuffix("`") if prompt else line


def simple_commands(line: str) -> Iterator[list[str]]:
    """Splits a shell line at `;`, `&`, `|` and parentheses, and yields each command's unquoted
    words.
    """
    words: list[str] = []
    is_quoted = any(sign in line for sign in "\"'\\")
    for word in [*WORD.findall(line), ";"]:
        if word not in ";&|()":
            words.append(_QUOTING.sub("", word) if is_quoted else word)
        elif words:
            yield words
            words = []


def program_of(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Returns a command's program name and arguments, skipping launchers such as `env` and
    `ccache`.

    The name has no directory. It is empty if the command consists only of launchers.
    """
    for position, word in enumerate(words):
        program = word.replace("\\", "/").rpartition("/")[2]
        if not (_LAUNCHER.fullmatch(word) or _LAUNCHER.fullmatch(program)):
            return program, words[position + 1 :]
    return "", []
