"""Undoes what terminals, CI servers, mailers and web pages do to a report."""

import re
from collections.abc import Iterator

# Colours, erase-to-end-of-line and hyperlinks. Other escapes stay, and are shown as text.
_DECORATION = re.compile(
    r"\x1b(?:\[[0-9;:]{0,64}[mK]|\(B|\]8;[^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\))"
)

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_INSTANT = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_PREFIXES = (
    rf"(?:[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t)?{_INSTANT}(?: \d\d[OE]\+?)?",  # GitHub, GitLab
    rf"\[(?:{_INSTANT}|{_CLOCK})\]",  # Jenkins, TeamCity, Buildkite
    r"#\d{1,4} \d{1,6}\.\d{1,3}",  # docker build
)
# Starting with a literal newline lets the engine skip ahead, which `^` does not.
_PREFIX = re.compile(rf"\n(?:(?: {{0,3}}>)+ ?|(?:{'|'.join(_PREFIXES)})(?: |(?=\n)))+")
_QUOTED_LINE, _ANY_CLOCK = re.compile(r"\n {0,3}>"), re.compile(r":\d\d:\d\d")
_BARE_CLOCK = re.compile(rf"\n{_CLOCK}(?: |(?=\n))")
# In a table of samples the clock is the first column, not a prefix.
_SAMPLE_TABLE = re.compile(
    rf"\n(?:# Time|{_CLOCK}(?: [AP]M)?)[ \t]{{1,16}}(?:UID|USER|PID|TGID)\s"
    rf"|\n{_CLOCK}(?: [AP]M)?(?:[ \t]++\d++){{1,2}}(?:[ \t]++\d++[.,]\d\d){{2}}[ \t]"
)

# A mailer may wrap a row just before a `>` of a C++ name, which then looks like quoting.
_WRAP_BEFORE_BRACKET = re.compile(r"\n>[> ]*+(?:[^\d\s]|(?=\n))")
_QUOTES = re.compile(r"(?: {0,3}>)*+")
_ROW_START = re.compile(r"\s*+(?:\[\d++\]\s++)?\d++(?:[.,/+]\d++)?\s|\s*+---")
_NOT_BRACKETS = re.compile(r"operator(?:<=>|<<?|>>?|->)|->")

_LOOKALIKES = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\f": "", "\0": ""}


def has_clock_prefix(head: str) -> bool:
    """Whether a CI server put a bare `12:34:56` before the lines of this text."""
    text = "\n" + tidy(head)
    stamped = len(_BARE_CLOCK.findall(text))
    return stamped > 0.8 * text.rstrip().count("\n") and not _SAMPLE_TABLE.search(text)


def tidy(block: str, *, clock_prefix: bool = False) -> str:
    """Tidies whole lines, and keeps their number."""
    if "\x1b" in block:
        block = _DECORATION.sub("", block)
    for odd, plain in _LOOKALIKES.items():
        if odd in block:
            block = block.replace(odd, plain)
    block = "\n" + block
    if clock_prefix:
        block = _BARE_CLOCK.sub("\n", block)
    if not _may_have_prefixes(block):
        return block[1:]
    if "<" in block and _WRAP_BEFORE_BRACKET.search(block):
        return "\n".join(_unquote_around_names(block[1:].split("\n")))
    return _PREFIX.sub("\n", block)[1:]


def _may_have_prefixes(block: str) -> bool:
    """Most text has none, and this finds that out several times faster than `_PREFIX` would."""
    is_quoted = ">" in block and _QUOTED_LINE.search(block)
    return bool(is_quoted or ("#" in block and "\n#" in block) or _ANY_CLOCK.search(block))


def open_angles(text: str) -> int:
    """How many more template brackets the text opens than it closes."""
    text = _NOT_BRACKETS.sub("", text)
    return text.count("<") - text.count(">")


def _unquote_around_names(lines: list[str]) -> Iterator[str]:
    """Strips prefixes, but keeps each `>` that closes a bracket which the row above left open."""
    in_row, row_quotes, unclosed = False, 0, 0
    for line in lines:
        bare = _PREFIX.sub("\n", "\n" + line)[1:]
        marks = _QUOTES.match(line)
        quotes = marks[0].count(">") if marks else 0
        if _ROW_START.match(bare):
            in_row, row_quotes, unclosed = True, quotes, 0
        elif 0 < quotes - row_quotes <= unclosed:
            bare = ">" + line.split(">", row_quotes + 1)[-1]
        elif not bare.strip():
            in_row, unclosed = False, 0
        if in_row:
            unclosed += open_angles(bare)
        yield bare
