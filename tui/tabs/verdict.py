"""Makes the first tab of `ctview diff`: the verdict and its causes."""

from __future__ import annotations

from collections.abc import Sequence

from ctview.analysis.compare.verdict import Verdict
from ctview.analysis.tables.sheet import Sheet
from ctview.tui.panes.base import Pane, Paragraph
from ctview.tui.tabs.base import Tab
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN


class VerdictTab(Tab):
    """A row for each verdict, and one for each of its causes. The last input's come first."""

    table_share = 0.5
    hints = ("tab tables", "v full size")

    def __init__(self, verdicts: Sequence[Verdict], labels: Sequence[str]) -> None:
        super().__init__("Verdict")
        self._rows: list[tuple[str, Verdict]] = []
        for label, verdict in reversed(list(zip(labels, verdicts, strict=True))):
            self._rows.append((f"{label}: " * (len(labels) > 1) + verdict.sentence, verdict))
            self._rows += [(cause.text, verdict) for cause in verdict.causes]

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("verdict and causes", [text for text, _ in self._rows], shortens=False)

    def pane(self, key: int, metric: str | None) -> Pane:
        text, verdict = self._rows[key]
        facts: list[Paragraph] = [(text, BOLD), *((doubt, PLAIN) for doubt in verdict.doubts)]
        return Pane("what it rests on", facts=[*facts, (" ".join(verdict.basis), DIM)])
