"""Splits a shell line, as a log or a post shows it, into commands and words."""

import re
from collections.abc import Iterator, Sequence

_PROMPT = re.compile(
    r"(?:PS )?[A-Za-z]:\\[^>]{0,260}> ?"
    r"|(?:\(\S{1,40}\) )?(?:\[[^\]]{1,200}\]|[^\s$#%]{0,200} ?)[$#%] "
    r"|\++ |[❯➜] |`(?=[^`]*+`$)|\[[\d/% ]++\] |libtool: compile: ++"
)
# A backslash stays as it is: on Windows it divides a path.
WORD = re.compile(r"""(?>[^\s;&|()"'\\>]++|\\[ "']|"[^"]*+"|'[^']*+'|>&|[^\s;&|()])++|[;&|()]""")
_QUOTING = re.compile(r"""["']|\\(?= )""")
_LAUNCHER = re.compile(
    r"(?:s?ccache|distcc|icecc|buildcache|time|env|nice|sudo|xcrun|exec|if|then|(?:ba|da|z)?sh"
    r"|g?libtool|depcomp|compile)(?:\.exe)?|\w++=.*|-.*|libtool:|compile:"
)


def without_prompt(line: str) -> str:
    """Removes what a shell, a build tool or Markdown put around the command."""
    prompt = _PROMPT.match(line)
    return line[prompt.end() :].removesuffix("`") if prompt else line


def simple_commands(line: str) -> Iterator[list[str]]:
    """Yields the unquoted words of each command in a list or a pipeline."""
    words: list[str] = []
    is_quoted = any(sign in line for sign in "\"'\\")
    for word in [*WORD.findall(line), ";"]:
        if word not in ";&|()":
            words.append(_QUOTING.sub("", word) if is_quoted else word)
        elif words:
            yield words
            words = []


def program_of(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Returns the name and arguments of the program that runs, past `env`, `ccache` and such."""
    for position, word in enumerate(words):
        program = word.replace("\\", "/").rpartition("/")[2]
        if not (_LAUNCHER.fullmatch(word) or _LAUNCHER.fullmatch(program)):
            return program, words[position + 1 :]
    return "", []
