"""Turns the sections of a `Report` into HTML, in which all their text stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Section, Table

_LONGEST = 500  # characters of a name; that of one instantiation can take megabytes
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f]")


class Markup(NamedTuple):
    """A section that is HTML already."""

    html: str


Part = Section | Markup


def spelled(text: str) -> str:
    """Returns the text with all that could reorder or hide its neighbours spelled out."""
    return _DIRECTION_MARKS.sub(lambda match: ascii(match[0])[1:-1], printable(text))


def escaped(text: str) -> str:
    """Returns plain text as the content of an element or of a quoted attribute."""
    return escape(spelled(text))


def fitted(name: str) -> str:
    """Returns a name whole, or with `…` in it if it is very long."""
    return shorten(name, _LONGEST)


def element(tag: str, text: str, kind: str = "") -> str:
    """Returns an element that holds plain text. `kind` is its class."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escaped(text)}</{tag}>"


def html_of(part: Part) -> str:
    """Returns one section as HTML."""
    match part:
        case Markup(html):
            return html
        case Heading(text):
            return element("h3", text)
        case Paragraph(text) | Note(text):
            return element("p", text)
        case Bullets(items):
            return f"<ul>{''.join(element('li', item) for item in items)}</ul>" if items else ""
        case Code(lines):
            return "<pre>\n" + "\n".join(map(escaped, lines)) + "</pre>"
        case Table():
            return table_html(part)
    texts = (part.evidence, f"Next: {part.advice}")
    return f"<article>{element('h3', part.title)}{_paragraphs(texts)}</article>"


def table_html(table: Table, pictures: Sequence[str] = ()) -> str:
    """Returns a table, with what it leaves out above it, where it cannot be overlooked.

    `pictures` is the HTML of one more column: its heading, and then a cell for each row.
    """
    words = {*table.left_aligned, len(table.labels) - 1}

    def row(number: int, cells: Sequence[str]) -> str:
        tag = "td" if number else "th"
        texts = (element(tag, fitted(c), "words" * (n in words)) for n, c in enumerate(cells))
        picture = f'<td class="picture">{pictures[number]}</td>' if pictures else ""
        return f"<tr>{''.join(texts)}{picture}</tr>\n"

    heading, *body = (row(*each) for each in enumerate((table.labels, *table.rows)))
    cut = table.left_out and f"Not on this page: {table.left_out}"
    notes = _paragraphs(filter(None, (cut, *table.footnotes)), "note")
    rows = f'<table class="rows"><thead>{heading}</thead><tbody>{"".join(body)}</tbody></table>'
    return notes + rows * bool(body)


def _paragraphs(texts: Iterable[str], kind: str = "") -> str:
    return "".join(element("p", text, kind) for text in texts)
