"""Removes what CI servers, build tools and mailers put before each line."""

import re
from collections.abc import Iterator

from ctview.parsers.template_brackets import open_angles

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_INSTANT = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
# VS Code and Ant; OBS; mock, which Koji and Copr run
_TOOL = r"\[(?:build|exec| {0,5}\d{1,6}s)\]|DEBUG(?: util\.py:\d{1,5}: ?|:)|BUILDSTDERR:"
_SERVICE = r"[a-z][\w.-]{0,62}[-_]\d{1,3} {1,40}\|"  # docker compose
_STEP = r"\[[A-Za-z][^\]\n]{0,80}\]"
_PREFIXES = (
    rf"(?:[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t)?{_INSTANT}(?: \d\d[OE]\+?)?",  # GitHub, GitLab
    rf"\[{_CLOCK}\](?:[A-Za-z ]:(?:[ \t]{{1,20}}?{_STEP})?|{_STEP})",  # TeamCity
    rf"\[(?:{_INSTANT}|{_CLOCK})\]",  # Jenkins, Buildkite
    rf"\((?:\d{{4}}-\d\d-\d\d )?{_CLOCK}\)",  # Bazel
    rf"[A-Z][a-z]{{2}} [ \d]\d {_CLOCK}(?: \S{{1,64}} \S{{1,64}}\[\d{{1,9}}\]:)?",  # ts, journalctl
    r"#\d{1,4} \d{1,6}\.\d{1,3}",  # docker build
    _TOOL,
    _SERVICE,
)
_PREFIX = re.compile(rf"\n(?:(?: {{0,3}}>)+ ?|(?:{'|'.join(_PREFIXES)})(?: |(?=\n)))+")
# A wrapped name may start like these, so they count only on three lines in a row, or on all.
# They are MSBuild's, CTest's, Nix's and a quote.
_PACKAGE = r"[A-Za-z][\w.+-]{0,80}+>"
_WEAK_PREFIX = rf"\n(?:\d{{1,3}}>|(?:\d{{1,4}}:|{_PACKAGE})(?: |(?=\n))|[ \t]{{4,8}}> ?|\t> ?)"
_WEAK, _WEAK_RUN = re.compile(_WEAK_PREFIX), re.compile(rf"(?>{_WEAK_PREFIX}.*+){{3,}}+")
_WEAK_THROUGHOUT = re.compile(rf"(?>{_WEAK_PREFIX}.*+|\n)++")
_OTHER_START = re.compile(rf"\n(?:[ \t]{{0,8}}+>|\d{{1,4}}+[>:]|#\d|{_TOOL}|{_PACKAGE})")
_ANY_CLOCK, _SERVICE_END = re.compile(r":\d\d:\d\d"), re.compile(rf"\n{_SERVICE}")

_BARE_CLOCK = re.compile(rf"\n{_CLOCK}(?: |(?=\n))")
_FIRST_OF_TWO_CLOCKS = re.compile(rf"\n{_CLOCK} ++(?={_CLOCK}|Average:|# Time|Linux )")
_LOCAL_CLOCK = rf"{_CLOCK}(?: [^\s\d]{{1,8}}){{0,2}}"  # as in `12:34:56 PM IST`
# In a table of samples the clock is the first column, not a prefix.
_SAMPLE_TABLE = re.compile(
    rf"\n[ \t]*+(?:# Time|{_LOCAL_CLOCK})[ \t]{{1,16}}(?:UID|USER|PID|TGID)\s"
    rf"|\n{_LOCAL_CLOCK}(?:[ \t]++\d++){{1,2}}(?:[ \t]++\d++[.,]\d\d){{2}}[ \t]"
)

# A mailer may wrap a row just before a `>` of a C++ name, which then looks like quoting.
_WRAP_BEFORE_BRACKET = re.compile(r"\n>[> ]*+(?:[^\d\s]|(?=\n))")
_ROW_START = re.compile(r"\s*+(?:\[\d++\]\s++)?\d++(?:[.,/+]\d++)?\s|\s*+---")
_QUOTES = re.compile(r"(?> {0,3}>)*+")


def has_clocks(block: str) -> bool:
    return bool(_ANY_CLOCK.search(block))


def may_have_others(block: str) -> bool:
    """Says whether any line may have a prefix, several times faster than `stripped` would."""
    return bool(_OTHER_START.search(block) or ("|" in block and _SERVICE_END.search(block)))


def has_sample_table(block: str) -> bool:
    return bool(_SAMPLE_TABLE.search(block))


def without_bare_clocks(block: str, *, keep_one: bool) -> str:
    """Removes the `12:34:56` that Jenkins puts before lines. Returns "" if there was none."""
    bare, count = (_FIRST_OF_TWO_CLOCKS if keep_one else _BARE_CLOCK).subn("\n", block)
    return bare if count else ""


def stripped(block: str) -> str:
    if "<" in block and _WRAP_BEFORE_BRACKET.search(block):
        block = "\n".join(_unquote_around_names(block.split("\n")))
    else:
        block = _PREFIX.sub("\n", block)
    if _WEAK_THROUGHOUT.fullmatch(block):
        return _WEAK.sub("\n", block)
    return _WEAK_RUN.sub(lambda run: _WEAK.sub("\n", run[0]), block)


def _unquote_around_names(lines: list[str]) -> Iterator[str]:
    """Strips prefixes, but keeps each `>` that closes a bracket which the row above left open."""
    in_row, row_quotes, unclosed = False, 0, 0
    for line in lines:
        bare = _PREFIX.sub("\n", f"\n{line}\n")[1:-1]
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
