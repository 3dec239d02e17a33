"""Turns the sections of a `Report` into HTML, in which all their text stays text."""

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.output.html.pointers import is_pointer, without_pointers
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Section, Table

_LONGEST = 500  # characters of a name; that of one instantiation can take megabytes
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f]")


class Markup(NamedTuple):
    """A section that is HTML already."""

    html: str


class RowLinks(NamedTuple):
    """How a table's row is reached, and where it leads. Each is an element's id, or empty."""

    own: str = ""
    target: str = ""  # where its name leads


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


def link(text: str, target: str) -> str:
    """Returns plain text as a link to an element of the page, or as it is if there is no target."""
    return f'<a href="#{target}">{escaped(text)}</a>' if target else escaped(text)


def prose(text: str, kind: str = "") -> str:
    """Returns a paragraph of ctview's own words, less what a page's reader cannot use."""
    text = without_pointers(text)
    return element("p", text, kind) if text else ""


def warning_html(text: str, kind: str = "warning") -> str:
    """Returns a warning as prose. One that would be lost that way stays whole."""
    return prose(text, kind) or element("p", text, kind)


def bar(start: float, width: float, kind: str = "job") -> str:
    """Returns a horizontal bar, placed in percent of its cell."""
    place = f'x="{start:.2f}%" width="{width:.2f}%" height="100%"'
    return f'<svg aria-hidden="true"><rect class="{kind}" {place}/></svg>'


def html_of(part: Part) -> str:
    """Returns one section as HTML."""
    match part:
        case Markup(html):
            return html
        case Heading(text):
            return element("h3", text)
        case Paragraph(text):
            return prose(text)
        case Note(text):
            return prose(text, "note")
        case Bullets(items):
            return f"<ul>{''.join(element('li', item) for item in items)}</ul>" if items else ""
        case Code(lines):
            return "<pre>\n" + "\n".join(map(escaped, lines)) + "</pre>"
        case Table():
            return table_html(part)
    return finding_html(part)


def finding_html(finding: Finding, links: Sequence[str] = ()) -> str:
    """Returns a finding's claim, evidence, action and advice, and then some links."""
    html = element("h3", finding.title)
    if finding.saving:
        html += " " + element("b", str(finding.saving), "saving")
    html += prose(finding.evidence)
    if finding.action and not is_pointer(finding.action):
        html += f'<div class="action">{element("code", finding.action)}</div>'
    html += prose(finding.advice, "note")
    if links:
        html += f'<p class="links">{" ".join(links)}</p>'
    return f"<article>{html}</article>"


def table_html(
    table: Table, pictures: Sequence[str] = (), links: Sequence[RowLinks] = (), kind: str = "rows"
) -> str:
    """Returns a table, with what it leaves out above it, where it cannot be overlooked.

    `pictures` is the HTML of one more column: its heading, and then a cell for each row.
    The script sorts and filters a table whose `kind` is `rows`, and leaves a `short` one alone.
    """
    last = len(table.labels) - 1
    classes = ["words" if column in table.left_aligned else "" for column in range(last)]
    if pictures:
        pictures = [f'<td class="picture">{picture}</td>' for picture in pictures]
    else:
        pictures = [""] * (len(table.rows) + 1)

    def row(tag: str, cells: Sequence[str], picture: str, links: RowLinks) -> str:
        html = "".join(map(element, [tag] * last, map(fitted, cells), classes))
        html += f'<{tag} class="words name">{link(fitted(cells[last]), links.target)}</{tag}>'
        start = f'<tr id="{links.own}">' if links.own else "<tr>"
        return f"{start}{html}{picture}</tr>\n"

    notes = [f"Not on this page: {table.left_out}"] if table.left_out else []
    html = "".join(prose(note, "note") for note in (*notes, *table.footnotes))
    if not table.rows:
        return html
    heading = row("th", table.labels, pictures[0], RowLinks())
    body = "".join(
        row("td", cells, pictures[number + 1], links[number] if links else RowLinks())
        for number, cells in enumerate(table.rows)
    )
    return f'{html}<table class="{kind}"><thead>{heading}</thead><tbody>{body}</tbody></table>'
