"""Tracks which table rows, source lines and headers are on the web page, and links to them."""

from collections.abc import Collection, Hashable, Iterable

from ctview.analysis.annotate.hot_lines import HotLines
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.shorten import brief
from ctview.analysis.tables.views import style_of
from ctview.model.profile import Profile
from ctview.output.html.markup import RowLinks, link
from ctview.source.lookup.finder import Found, Missing, SourceFinder

_MOST_ROWS = 3  # that one finding links to


def linked_entries(findings: Iterable[Finding]) -> list[int]:
    """Returns the ids of the table rows that the findings link to, without duplicates."""
    entries = (entry for finding in findings for entry in finding.entries[:_MOST_ROWS])
    return list(dict.fromkeys(entries))


def line_id(file: int, line: int) -> str:
    """Returns the HTML id of a source line. `file` indexes the source files shown on the page."""
    return f"source-{file}-{line}"


def includers_id(entry: int) -> str:
    """Returns the HTML id of the page section that shows which files include the header `entry`."""
    return f"includers-{entry}"


class Targets:
    """Looks up the HTML ids of link targets. Methods return "" for a target not on the page."""

    def __init__(
        self,
        profile: Profile,
        hot: HotLines,
        finder: SourceFinder,
        rows: Collection[Hashable],
        headers: Collection[int],
    ) -> None:
        self._entries, self._places, self._finder = profile.entries, hot.places, finder
        self._rows, self._headers = rows, headers
        self._lines = {
            (excerpt.annotation.path, line): line_id(number, line)
            for number, excerpt in enumerate(hot.excerpts)
            for line in excerpt.shown
        }

    def row(self, entry: Hashable) -> str:
        return f"row-{entry}" if entry in self._rows else ""

    def line(self, file: str, line: int) -> str:
        """Returns the HTML id of a source line, given the file's path as the profile has it."""
        return self._line_at(self._finder.file(file, line)) if self._lines and line else ""

    def source(self, entry: int) -> str:
        return self._line_at(self._places.get(entry))

    def _line_at(self, place: Found | Missing | None) -> str:
        return (
            self._lines.get((place.path, place.line or 0), "") if isinstance(place, Found) else ""
        )

    def includers(self, entry: int) -> str:
        return includers_id(entry) if entry in self._headers else ""

    def of_row(self, entry: int) -> RowLinks:
        """Returns the HTML ids of a table row and of its link's target.

        A header's row links to the list of files that include the header. Any other row links to
        its source code.
        """
        return RowLinks(self.row(entry), self.includers(entry) or self.source(entry))

    def of_finding(self, finding: Finding) -> list[str]:
        """Returns the HTML links to show under a finding.

        They lead to the table rows that the finding is about, to those rows' source lines and, for
        a header, to the list of files that include it.
        """
        labels = {}
        for entry in linked_entries([finding]):
            name, view = brief(self._entries.name[entry]), self._entries.view[entry]
            labels[self.row(entry)] = f"{style_of(view).title}: {name}"
            labels[self.includers(entry)] = f"What includes {name}"
            if place := self._places.get(entry):
                labels[self.source(entry)] = f"Source: {place.path.name}:{place.line}"
        return [link(label, target) for target, label in labels.items() if target]
