"""Draws the faults, memory and CPU use of watched processes over time."""

from collections.abc import Iterator

from ctview.analysis.tables.processes import process_rows
from ctview.model.display import clock, counted, quantity
from ctview.model.profile import Profile
from ctview.model.timeline import CPU, MAJOR_RATE, MINOR_RATE, RSS, Timeline
from ctview.output.html.markup import Markup, Part, element
from ctview.output.report import Heading, Note

_MOST_PROCESSES = 4
_BARS = 200
_SERIES = (
    (MINOR_RATE, "minor faults per second", "count"),
    (MAJOR_RATE, "major faults per second", "count"),
    (RSS, "resident memory", "bytes"),
    (CPU, "CPU", "percent"),
)


def chart_parts(profile: Profile) -> Iterator[Part]:
    """Yields the charts of all processes together, or else of those with the most faults."""
    rows = process_rows(profile)
    chosen = [rows[()]] if () in rows else [row for key, row in rows.items() if len(key) == 2]
    chosen.sort(key=lambda row: -(row.timeline.minor_faults or 0))
    for label, timeline in chosen[:_MOST_PROCESSES]:
        if charts := "".join(_charts(timeline)):
            yield from (Heading(label), Markup(f'<div class="charts">{charts}</div>'))
    if rest := chosen[_MOST_PROCESSES:]:
        yield Note(f"No charts for {counted(len(rest), 'more process', 'more processes')}.")


def _charts(timeline: Timeline) -> Iterator[str]:
    for series, label, unit in _SERIES:
        if (peak := timeline.peak(series)) and (end := timeline.times[-1]) > 0:
            heights = (v / peak if v > 0 else 0 for v in timeline.peaks(series, 0, end, _BARS))
            outline = "".join(f"V{100 - 100 * height:.1f}h1" for height in heights)
            caption = f"{label}, up to {quantity(peak, unit)}, over {clock(end)}"
            yield (
                f"<figure>{element('figcaption', caption)}"
                f'<svg viewBox="0 0 {_BARS} 100" preserveAspectRatio="none" aria-hidden="true">'
                f'<path class="job" d="M0 100{outline}V100z"/></svg></figure>'
            )
