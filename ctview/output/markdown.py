"""Writes a `Report` as GitHub's Markdown."""

import re
from collections.abc import Iterator
from itertools import islice

from ctview.model.display import printable
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Report, Section, Table

_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$!#@]")


def as_markdown(report: Report) -> Iterator[str]:
    """Yields a report's Markdown lines, escaped so that no text becomes markup or an @mention."""
    blocks = [[f"**{_escaped(' · '.join(report.headline))}**"]] if report.headline else []
    blocks += [block for section in report.sections for block in _blocks(section)]
    blocks += [[_escaped(report.conclusion)]] if report.conclusion else []
    return islice((line for block in blocks for line in ("", *block)), 1, None)


def _blocks(section: Section) -> Iterator[list[str]]:
    """Yields a section's Markdown blocks, as lists of lines. The caller separates them."""
    match section:
        case Heading(text):
            yield [f"### {_escaped(text)}"]
        case Paragraph(text) | Note(text):
            yield [_escaped(text)]
        case Bullets(items):
            yield [f"- {_escaped(item)}" for item in items]
        case Code(lines):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(lines)))])
            yield [f"{fence}text", *map(printable, lines), fence]
        case Table(labels, rows, left_aligned, left_out, footnotes):
            heading, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in (labels, *rows))
            rule = (" :--- |" if n in left_aligned else " ---: |" for n in range(len(labels) - 1))
            if body:
                yield [heading, f"|{''.join(rule)} :--- |", *body]
            yield from ([_escaped(note)] for note in (left_out, *footnotes) if note)
        case _:
            yield [f"### {_escaped(section.title)}"]
            yield [f"Evidence: {_escaped(section.evidence)}"]
            if section.action:
                yield [_escaped(section.action_label)]
                yield from _blocks(Code([section.action]))
            yield [_escaped(section.advice)]


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))
