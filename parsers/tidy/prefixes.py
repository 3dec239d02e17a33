"""Removes line prefixes that are recognised by their form: timestamps, quote marks and job tags.

Any other prefix is learned from the text, in `repeated.py`.
"""

import re
from collections.abc import Iterator

from ctview.parsers.text_helpers import open_angles

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)?"
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )"
_WRITER = r"(?: \d\d[OE]\+?| \S{1,64} \S{1,64}\[\d{1,9}\]:)?"  # a stream, or a host and a process
_STEP = r"\[[A-Za-z][^\]\n]{0,80}\]"
_TIMES = (
    rf"(?:[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t)?{_DATE}{_CLOCK}{_ZONE}{_WRITER}",
    rf"\[{_DATE}?{_CLOCK}{_ZONE}\](?:[A-Za-z ]:(?:[ \t]{{1,20}}?{_STEP})?|{_STEP})?",
    rf"\({_DATE}?{_CLOCK}\)",
    r"#\d{1,4} \d{1,6}\.\d{1,3}|\[ {0,5}\d{1,6}(?:s|\.\d{3,6}s?)\]",  # seconds since the start
)
_PREFIX = re.compile(rf"\n(?:(?: {{0,3}}>)+ ?|(?:{'|'.join(_TIMES)})(?: |(?=\n)))+")
# A tag names a job or a stream. A wrapped name may start like one, so tags count only on three
# lines in a row, or on all.
_NUMBERED_JOB = r"[a-z][\w.-]{0,62}[-_]\d{1,3} {1,40}\|"
_NAMED_JOB = r"[A-Za-z][\w.+-]{0,80}+>|\[[a-z][^\]\n]{1,80}+\](?! \d++\n)"
_STREAM = r"(?:DEBUG|[A-Z]{0,9}STD(?:ERR|OUT))(?: \S{1,64}:\d{1,5})?:"
_ANY_TAG = (
    rf"\n(?:\d{{1,3}}>|(?:\d{{1,4}}:|{_NAMED_JOB}|{_NUMBERED_JOB}|{_STREAM})(?: |(?=\n))"
    r"|[ \t]{4,8}> ?|\t> ?)"
)
_TAG, _TAGGED_RUN = re.compile(_ANY_TAG), re.compile(rf"(?>{_ANY_TAG}.*+){{3,}}+")
_TAGGED_THROUGHOUT = re.compile(rf"(?>{_ANY_TAG}.*+|\n)++")
_OTHER_START = re.compile(
    rf"\n(?:[ \t]{{0,8}}+>|\d{{1,4}}+[>:]|#\d|\[ {{0,5}}\d++[s.]|{_STREAM}|{_NAMED_JOB})"
)
_ANY_CLOCK, _JOB_START = re.compile(r":\d\d:\d\d"), re.compile(rf"\n{_NUMBERED_JOB}")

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
    """Returns whether any line may start with a removable prefix, such as a quote mark or job tag.

    Plain `12:34:56` timestamps are ignored here. This check is several times faster than trying to
    remove the prefixes.
    """
    return bool(_OTHER_START.search(block) or ("|" in block and _JOB_START.search(block)))


def has_sample_table(block: str) -> bool:
    return bool(_SAMPLE_TABLE.search(block))


def without_bare_clocks(block: str, *, keep_one: bool) -> str:
    """Removes the `12:34:56` timestamp that Jenkins puts before each line of a log.

    Set `keep_one` for pidstat's output, whose rows start with their own timestamp. The row's own
    timestamp is then kept: `12:00:05 12:00:04 ...` becomes `12:00:04 ...`.
    """
    return (_FIRST_OF_TWO_CLOCKS if keep_one else _BARE_CLOCK).sub("\n", block)


def without_times_and_quotes(block: str) -> str:
    if "<" in block and _WRAP_BEFORE_BRACKET.search(block):
        return "\n".join(_unquote_around_names(block.split("\n")))
    return _PREFIX.sub("\n", block)


def without_tags(block: str) -> str:
    if _TAGGED_THROUGHOUT.fullmatch(block):
        return _TAG.sub("\n", block)
    return _TAGGED_RUN.sub(lambda run: _TAG.sub("\n", run[0]), block)


def _unquote_around_names(lines: list[str]) -> Iterator[str]:
    """Yields the lines without timestamps and without the `>` marks of mail quoting.

    A C++ template name may have been wrapped so that a line starts with its closing `>`. So a
    leading `>` is kept if the row above left a template bracket open.
    """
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
