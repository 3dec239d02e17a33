"""Converts the sections of a `Report` to HTML, and escapes all their text."""

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Section, Table

_LONGEST = 500  # characters of a name; a template instantiation's can take megabytes
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f]")
_OPTIONS = "top|hidden|metric|view|source|map|binary|thread|process|during|pause|own|old|new"
_TERMINAL_HINT = re.compile(
    rf"(?<![\w-])--(?:{_OPTIONS})(?![\w=-])"
    # `record`, `tune` and `bisect` are not listed: they need the project, and not the profile.
    r"|(?:^|`)ctview (?:why|source|report|explain|open|attach|PID|\d+)\b"
    r"|\bthe key \w\b|\b(?:with|[Pp]ress) Enter\b|\bOpen the row\b"
)
_ASIDE = re.compile(r" \([^()]*\)")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z`])")
_BEFORE_CLAUSE = re.compile(r"(?=[;:] )")


class Markup(NamedTuple):
    """A section of the page that is already HTML, and must not be escaped."""

    html: str


class RowLinks(NamedTuple):
    """The HTML ids for one table row. An id is the empty string if it is absent.

    `own` is the id of the row itself. The row's name links to the element with id `target`.
    """

    own: str = ""
    target: str = ""


Part = Section | Markup


def spelled(text: str) -> str:
    """Returns the text with control characters and Unicode direction marks as escape sequences."""
    return _DIRECTION_MARKS.sub(lambda match: ascii(match[0])[1:-1], printable(text))


def escaped(text: str) -> str:
    """Escapes plain text for use in an HTML element or in a quoted attribute."""
    return escape(spelled(text))


def fitted(name: str) -> str:
    """Returns a name, shortened with `…` if it is very long."""
    return shorten(name, _LONGEST)


def element(tag: str, text: str, kind: str = "") -> str:
    """Returns an HTML element that contains the escaped text. `kind` is its CSS class."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escaped(text)}</{tag}>"


def link(text: str, target: str) -> str:
    """Returns an HTML link to the element with id `target`.

    If `target` is empty, this returns just the escaped text.
    """
    return f'<a href="#{target}">{escaped(text)}</a>' if target else escaped(text)


def prose(text: str, kind: str = "") -> str:
    """Returns text as an HTML paragraph of CSS class `kind`, or "" if no text remains.

    Advice about ctview's keys and options is removed, as the reader of a web page cannot use it.
    """
    text = without_terminal_hints(text)
    return element("p", text, kind) if text else ""


def warning_html(text: str, kind: str = "warning") -> str:
    """Returns a warning as an HTML paragraph, without advice about ctview's keys and options.

    A warning that consists only of such advice is kept whole, so that it does not vanish.
    """
    return prose(text, kind) or element("p", text, kind)


def bar(start: float, width: float, kind: str = "job") -> str:
    """Returns a horizontal SVG bar. `start` and `width` are percentages of its table cell."""
    place = f'x="{start:.2f}%" width="{width:.2f}%" height="100%"'
    return f'<svg aria-hidden="true"><rect class="{kind}" {place}/></svg>'


def html_of(part: Part) -> str:
    """Returns one section of a report, such as a heading, table or finding, as HTML."""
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
    """Returns a finding as HTML: its title, evidence, action and advice, followed by `links`."""
    html = element("h3", finding.title)
    if finding.saving:
        html += " " + element("b", str(finding.saving), "saving")
    html += prose(finding.evidence)
    if finding.action and not _is_terminal_hint(finding.action):
        html += f'<div class="action">{element("code", finding.action)}</div>'
    html += prose(finding.advice, "note")
    if links:
        html += f'<p class="links">{" ".join(links)}</p>'
    return f"<article>{html}</article>"


def table_html(
    table: Table, pictures: Sequence[str] = (), links: Sequence[RowLinks] = (), kind: str = "rows"
) -> str:
    """Returns a table as HTML.

    Notes about omitted rows go above the table, where the reader will see them. `pictures` is the
    HTML of an extra column: first the heading, then one cell for each row. `kind` is the table's
    CSS class. With "rows", `page.js` lets the reader sort and filter the table; with "short", it
    does not.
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


def _is_terminal_hint(text: str) -> bool:
    """Returns whether text gives advice that the reader of an exported web page cannot follow.

    Such advice names a key to press, or a ctview command or option that needs the profile itself.
    """
    return bool(_TERMINAL_HINT.search(text))


def without_terminal_hints(text: str) -> str:
    """Removes advice about ctview's keys and options, which a web page's reader cannot use.

    The result may be empty. The advice has to be cut out of finished sentences, because saved
    profiles store their warnings as plain text.
    """
    text = _ASIDE.sub(lambda aside: "" if _is_terminal_hint(aside[0]) else aside[0], text)
    sentences = []
    for sentence in _BETWEEN_SENTENCES.split(text):
        clauses = _BEFORE_CLAUSE.split(sentence)
        kept = "".join(clause for clause in clauses if not _is_terminal_hint(clause))
        if kept == sentence:
            sentences.append(sentence)
        elif not _is_terminal_hint(clauses[0]):
            sentences.append(kept.removesuffix(".") + ".")
    return " ".join(sentences)
