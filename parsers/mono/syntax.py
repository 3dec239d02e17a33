"""Parses single lines of Mono's listings, and rejoins those that a mailer wrapped."""

import re
from collections.abc import Iterable, Iterator

_COUNT = r"([0-9]{1,20})"
_PERCENT = r"([0-9]{1,3}[.,][0-9]{2})"
_NAME = r"(?: (?P<name>.+))?$"

CALL_ROW = re.compile(rf"{_COUNT} {_COUNT} {_COUNT}{_NAME}")
SAMPLE_ROW = re.compile(rf"{_COUNT} {_PERCENT}{_NAME}")
TRACE = re.compile(rf"{_COUNT} calls from:$")
TOTAL_CALLS = re.compile(rf"Total calls: {_COUNT}$")
UNRESOLVED = re.compile(rf"Unresolved hits: {_COUNT} \( ?([0-9]{{1,3}}[.,][0-9])%")
HITS = re.compile(rf"(?:Unmanaged|Managed) hits: {_COUNT} \(")
CALLS_HEADING = re.compile(r"Method call summary$|Total\(ms\) Self\(ms\) Calls\b")
SAMPLES_HEADING = re.compile(r"Statistical samples summary$|Hits % Method name$")
OTHER_HEADING = re.compile(r"(?:[A-Z]\w+(?: \w+)? summary|Counters:)$")
BANNER = "Mono log profiler data"

DECODER_ROW = re.compile(rf"{_PERCENT}% \(([0-9]{{1,12}}[.,][0-9]{{6}})s\){_NAME}")
DECODER_SAMPLE_ROW = re.compile(rf"{_PERCENT}% \({_COUNT}\){_NAME}")
DECODER_CALL = re.compile(rf"{_COUNT} calls (from|to){_NAME}")
DECODER_HEADING = re.compile(
    r"Reporting (?:(?P<time>execution time \()"
    r"|statistical hits \((?P<hits>[0-9]{1,20}) "
    r"|execution time by|allocation|jit time|monitor stat|GC stat|heap data)"
)

_ROWS = (CALL_ROW, SAMPLE_ROW, DECODER_ROW, DECODER_SAMPLE_ROW, DECODER_CALL)
_STARTS_AFRESH = re.compile(r"[0-9]++(?: |[.,][0-9]{2}%)|Total calls:")
_WRAPPER = re.compile(r"\(wrapper [\w-]++\) ")
_MAX_PIECES = 24


def is_signature(name: str) -> bool:
    """Says whether this is a whole `Class:Method (arguments)` or `Class.Method (…)`."""
    if not name.endswith(")"):
        return False
    wrapper = _WRAPPER.match(name)
    words = name[wrapper.end() if wrapper else 0 :].replace(", ", ",").split(" ")
    return len(words) == 2 and words[1][0] == "(" and ("." in words[0] or ":" in words[0])


def is_native(name: str) -> bool:
    """Says whether this can be a whole C or C++ symbol."""
    return ":" not in name.replace("::", "") and name.count("(") == name.count(")")


def is_frame(text: str) -> bool:
    """Says whether this can be a frame. Unlike `is_signature` it allows spaces, as F# does."""
    return (text.endswith(")") and ":" in text) or text.startswith("unknown method ")


def unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
    """Yields whole lines that are not blank, each with whether no row comes after it."""
    held: list[tuple[int, str]] = []
    for number, raw in lines:
        if not (text := " ".join(raw.split())):
            continue
        afresh = _STARTS_AFRESH.match(text)
        while held and (afresh or len(held) == _MAX_PIECES):
            yield *_take(held), False
        held.append((number, text))
    while held:
        yield *_take(held), True


def _take(held: list[tuple[int, str]]) -> tuple[int, str]:
    """Removes the first line, with those after it that complete its name."""
    number, first = held[0]
    row = next(filter(None, (shape.match(first) for shape in _ROWS)), None)
    name = (row["name"] or "") if row else first
    length = 1 if name else 2
    if not is_signature(name):
        for pieces, (_, piece) in enumerate(held[1:], 2):
            name = f"{name} {piece}".lstrip()
            if is_signature(name) or (row and _is_symbol_in_library(name)):
                length = pieces
                break
            if name.count(" ") - name.count(", ") > 3:
                break
    text = " ".join(piece for _, piece in held[:length])
    del held[:length]
    return number, text


def _is_symbol_in_library(name: str) -> bool:
    return name.count(" ") == 2 and " in /" in name
