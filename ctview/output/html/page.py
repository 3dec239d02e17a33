"""Assembles a self-contained web page with tabs, including its style sheet and script."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files

from ctview.analysis.findings.finding import Finding
from ctview.model.display import counted
from ctview.model.profile import NOTE
from ctview.output.html.markup import Part, element, html_of, link, warning_html
from ctview.output.report import Heading, Paragraph, Report, Section, Table

SUMMARY = "Summary"
_WARNINGS = 5  # more would push the tabs off the screen, so they are folded
_MARKS = "≥ marks a lower bound: the true value may be larger. … marks where a name was shortened."


def as_html(report: Report) -> Iterator[str]:
    """Yields the lines of a web page that shows the report."""
    return page(report, tabs_of(report.sections))


def tabs_of(sections: Iterable[Section]) -> dict[str, list[Part]]:
    """Groups a report's sections into tabs, and returns a dict from tab title to contents.

    A heading gets its own tab if there is a table under it. All else goes on the Summary tab.
    """
    groups: list[list[Section]] = [[]]
    for section in sections:
        if isinstance(section, Heading | Finding):
            groups.append([])
        groups[-1].append(section)
    tabs: dict[str, list[Part]] = {SUMMARY: []}
    for group in filter(None, groups):
        tables = sum(isinstance(member, Table) for member in group)
        if isinstance(group[0], Heading) and tables:
            if tables == 1:  # put the text first: below hundreds of rows it would go unread
                group.sort(key=lambda member: isinstance(member, Table))
            tabs.setdefault(group[0].text, []).extend(group[1:])
        else:
            tabs[SUMMARY] += group
    return tabs


def tab_id(tabs: Mapping[str, Sequence[Part]], name: str) -> str:
    """Returns the HTML id of the tab with the given name."""
    return f"tab{list(tabs).index(name)}"


def page(report: Report, tabs: Mapping[str, Sequence[Part]]) -> Iterator[str]:
    """Yields the lines of a web page with the given tabs, under the report's title and warnings.

    The lines are ASCII, so that no locale or mail program can corrupt them.
    """
    lines = _lines(report, tabs)
    return (line.encode("ascii", "xmlcharrefreplace").decode() for line in lines)


def _lines(report: Report, tabs: Mapping[str, Sequence[Part]]) -> Iterator[str]:
    style, script = (
        files(__package__).joinpath(file_name).read_text("ascii")
        for file_name in ("page.css", "page.js")
    )
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    title, *facts = report.headline or ["ctview"]
    ending = [Paragraph(report.conclusion)] if report.conclusion else []
    tabs = {**tabs, SUMMARY: [*tabs[SUMMARY], *ending]}
    shown = {name: parts for name, parts in tabs.items() if parts}
    yield '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"{element('title', f'{title} · ctview')}<style>{style}</style></head>"
    yield f"<body><header>{element('h1', title)}{element('p', ' · '.join(facts))}"
    warnings = [
        warning_html(text, "note" if text.startswith(NOTE) else "warning")
        for text in report.warnings
    ]
    yield from warnings[:_WARNINGS]
    if rest := warnings[_WARNINGS:]:
        label = element("summary", counted(len(rest), "more warning"), "warning")
        yield f"<details>{label}{''.join(rest)}</details>"
    yield "</header><nav>"
    yield from (link(name, tab_id(tabs, name)) for name in shown)
    yield "</nav><main>"
    for name, parts in shown.items():
        yield f'<section id="{tab_id(tabs, name)}">{element("h2", name)}'
        yield from map(html_of, parts)
        yield "</section>"
    yield f"</main><footer>{element('p', f'Written by ctview. {_MARKS}', 'note')}</footer>"
    yield f"<script>{script}</script></body></html>"


def _digest(text: str) -> str:
    """Returns the hash by which a Content-Security-Policy allows exactly this script or style."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
