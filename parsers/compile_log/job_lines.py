"""Picks out the lines of a log that build tools wrote, or that run a compiler."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctview.parsers.compile_log.commands import LoggedCommand, compiler_runs

# Matches every line except the rows of time reports, which are most of a log.
_OTHER_LINE = re.compile(r"\n(?! *+\d++[.,]\d++ \([ \d.]++%\)  )([^\n]++)(?<!%\))(?<! ggc)")
_LONGEST_LINE = 1 << 18
# A job's line can be printed in the middle of a row of another job's report.
_ROW_FRAGMENT = re.compile(
    r"[^:]{0,40}  :(?> *+\d[\d.,]*+[kM ]? ?\([ \d]++%\))*+| *(?>[\d.,]++ \([ \d.]++%\) *+)++"
)
NINJA = re.compile(r"(?:\[[a-z]++\] )?\[[^\]/]{0,30}\d/\d[^\]]{0,30}\] ?(.*)")
PERCENT = re.compile(r"(?:\[[a-z]++\] )?\[ *+\d++%\] (.*)")
SHORT_RULE = re.compile(
    r"\[?(?:(?:HOST)?(?:CC|CXX)|C\+\+|FC|F77|PPFC|CPPAS|AS|[Cc]ompiling)\]?:?(?: \[M\])?\s++"
    r"(\S+?)(?: ?\.\.\.)?"
)
BAZEL = re.compile(r"INFO: From (.*):|ERROR: \S++ (.*?) failed\b.*")
MAKE = re.compile(r"[\w.-]{0,20}make(?:\.exe)?(?:\[(\d{1,4})\])?: (.*)")
_HAS_OPTION_OR_SOURCE = re.compile(r"\s-\w|\.\w{1,4}$")


class JobLine(NamedTuple):
    number: int
    text: str
    runs: list[LoggedCommand]


def job_lines(blocks: Iterable[tuple[int, str]]) -> Iterator[JobLine]:
    for number, line in _whole_lines(blocks):
        if status := NINJA.match(line) or PERCENT.match(line):
            is_command = not status[1].startswith(("Building ", "Built target "))
            yield JobLine(number, line, list(compiler_runs(status[1])) if is_command else [])
        elif BAZEL.fullmatch(line) or MAKE.match(line) or SHORT_RULE.fullmatch(line):
            yield JobLine(number, line, [])
        elif _HAS_OPTION_OR_SOURCE.search(line):
            runs = list(compiler_runs(line))
            if runs or " -flto" in line or line.startswith("libtool: compile:"):
                yield JobLine(number, line, runs)


def _whole_lines(blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yields the numbered lines of a build log, except the rows of time reports.

    A line that ends in a backslash is joined with the next line.
    """
    continued: list[str] = []
    continued_at = 0
    for number, block in blocks:
        block, position = "\n" + block, 1
        for match in _OTHER_LINE.finditer(block):
            number += block.count("\n", position, match.start(1))
            position = match.start(1)
            line = match[1][:_LONGEST_LINE]
            if fragment := _ROW_FRAGMENT.match(line):
                line = line[fragment.end() :]
            if number != continued_at + 1:
                continued.clear()
            line = line.strip()
            if line.endswith("\\"):
                continued.append(line[:-1])
                continued_at = number
            else:
                yield number, " ".join([*continued, line])
