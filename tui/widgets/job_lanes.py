"""Draws a build over time: a bar for each job or, for a large build, how many jobs are running."""

from __future__ import annotations

from rich.cells import set_cell_size
from rich.segment import Segment

from ctview.analysis.build.schedule import RUNNING, Schedule, ScheduledJob
from ctview.model.display import printable
from ctview.tui.widgets.axes import time_axis
from ctview.tui.widgets.chart import bars
from ctview.tui.widgets.picture import ACCENT, DIM, FILLS, Line, Picture, text

_MOST_LANES, _MOST_JOBS = 8, 300
_SHORTEST_NAME = 5
_OVERLAP = 0.005  # of the build; measured times may overlap a little where the jobs did not
_ON_PATH, _OFF_PATH = FILLS["magenta"], FILLS["cyan"]
_LEGEND = [
    text(" ", _ON_PATH),
    text(" critical path  ", DIM),
    text(" ", _OFF_PATH),
    text(" other jobs", DIM),
]


class JobLanes(Picture):
    """A chart of a build's jobs over time. Create it off the UI thread, as that can be slow.

    The constructor computes the critical path.
    """

    def __init__(self, plan: Schedule) -> None:
        self._plan = plan
        is_small = plan.widest <= _MOST_LANES and len(plan.jobs) <= _MOST_JOBS
        self._lanes = _lanes(plan) if is_small else []
        self._critical = set(map(id, plan.critical)) if is_small else set()
        self.note = f"up to {plan.width} at once, {plan.work / plan.length:.1f} on average"

    def lines_wanted(self) -> int:
        return (len(self._lanes) or _MOST_LANES) + 1 + bool(self._critical)

    def draw(self, width: int, height: int) -> list[Line]:
        plan, cells = self._plan, max(width - 2, 1)
        lanes, legend = self._lanes, []
        if 0 < len(lanes) < height:
            critical = self._critical if len(lanes) + 1 < height else set()  # if its legend fits
            lines = [self._lane(jobs, cells, critical) for jobs in lanes]
            legend = [_LEGEND] if critical else []
        else:
            running = plan.running.peaks(RUNNING, 0, plan.length, cells)
            lines = bars(running, plan.widest, height - 1, ACCENT, None)
        lines += [time_axis(0, plan.length, cells, None, range(0), None), *legend]
        return [[Segment(" "), *line] for line in lines]

    def _lane(self, jobs: list[ScheduledJob], cells: int, critical: set[int]) -> Line:
        line: Line = []
        scale, drawn = cells / self._plan.length, 0
        for job in jobs:
            left = max(drawn, min(round(job.start * scale), cells - 1))
            right = min(cells, max(round(job.end * scale), round(job.start * scale) + 1))
            if right > left:
                unit, size = self._plan.profile.units[job.unit], right - left
                name = printable(unit.name or "").rpartition("/")[2]
                if len(name) > size - 2:
                    name = name[: size - 3] + "…" if size - 2 >= _SHORTEST_NAME else ""
                colour = _ON_PATH if id(unit) in critical else _OFF_PATH
                label = set_cell_size(f" {name}", size - 1) + ("▕" if size > 1 else " ")
                line += [Segment(" " * (left - drawn)), Segment(label, colour)]
                drawn = right
        return line


def _lanes(plan: Schedule) -> list[list[ScheduledJob]]:
    """Divides a build's jobs into lanes: chart rows within which no jobs overlap in time.

    Each job, in order of start, goes into the first lane that is free.
    """
    lanes: list[list[ScheduledJob]] = []
    for job in plan.jobs:
        start = job.start + plan.length * _OVERLAP
        lane = next((lane for lane in lanes if lane[-1].end <= start), None)
        if lane is None:
            lanes.append([job])
        else:
            lane.append(job)
    return lanes
