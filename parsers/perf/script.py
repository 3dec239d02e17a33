"""`perf script`: every sample, with its stack."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers import signs
from ctview.parsers.input import Input
from ctview.parsers.perf.naming import Functions, Metric, metrics_of, time_like
from ctview.parsers.perf.samples import Frame, Sample, SampleReader, frame_of, frames_of
from ctview.source import results

# The source of a frame, innermost inlined call first. The flag says that it is a caller's frame.
Locate = Callable[[Frame, bool], Sequence[results.Frame]]

_HELD_TEXT = 8 << 20  # of distinct stacks, before they are turned into nodes
_KNOWN_LINES = 200_000


def parse(source: Input) -> Profile:
    is_alone = bool(source.text_head and signs.long_perf_script(source.text_head.text))
    return read_script(source.name, source.blocks(), is_alone=is_alone)


def read_script(
    name: str,
    blocks: Iterable[tuple[int, str]],
    locate: Locate = lambda frame, is_caller: (),
    *,
    is_alone: bool = True,
) -> Profile:
    """`is_alone` says that no other parser will see the text."""
    builder, reader = ProfileBuilder("perf-script"), SampleReader()
    tally = _Tally(builder, locate)
    tally.count(reader.samples(blocks))
    if not tally.sums:
        return Profile()
    if reader.cut_at:
        builder.warn(f"{name}:{reader.cut_at}: the text is cut short, and this line is left out")
    if stray := tally.stray_frame or (is_alone and tally.stray):
        builder.warn(f"{name}: text that belongs to no sample is left out, from: {stray[:80]}")
    return tally.profile(name)


class _Tally:
    def __init__(self, builder: ProfileBuilder, locate: Locate) -> None:
        self._builder, self._locate = builder, locate
        self._functions = Functions(builder)
        self._units: dict[str, int] = {}
        self._callers: dict[str, list[int]] = {}  # the rows of a frame, by its text
        self._unweighed: set[str] = set()
        # By event, then by unit and node: samples, and the sum of their periods.
        self.sums: defaultdict[str, dict[tuple[int, int], list[int]]] = defaultdict(dict)
        self.stray = self.stray_frame = ""

    def count(self, samples: Iterable[Sample]) -> None:
        """Most stacks come many times, and are read once."""
        held: dict[tuple[str, str, str, bool, bool], list[int]] = {}
        size = 0
        for command, event, period, stack, timed in samples:
            key = command, event, stack, timed, period is None
            if (sums := held.get(key)) is None:
                if size > _HELD_TEXT:
                    self._settle(held)
                    size = 0
                sums = held[key] = [0, 0]
                size += len(stack) + 200
            sums[0] += 1
            sums[1] += int(period or 0)
        self._settle(held)

    def _settle(self, held: dict[tuple[str, str, str, bool, bool], list[int]]) -> None:
        for (command, event, stack, timed, lacks_period), (count, period) in held.items():
            rows = self._rows(stack)
            if not (rows or timed) or event.startswith("PERF_RECORD_"):
                continue  # prose can look like a heading that has no time
            if lacks_period:
                self._unweighed.add(event)
            command = " ".join(command.split())
            if command not in self._units:
                self._units[command] = self._builder.add_unit(command, {})
            unit = self._units[command]
            node = self._builder.stacks.node(unit, rows or [self._functions.entry("")])
            sums = self.sums[event].setdefault((unit, node), [0, 0])
            sums[0] += count
            sums[1] += period
        held.clear()

    def _rows(self, stack: str) -> list[int]:
        """Outermost first."""
        leaf, *callers = stack.split("\n")
        innermost = frame_of(leaf)
        if innermost and innermost.dso:
            known = list(map(self._callers.get, reversed(callers)))
            if None not in known or self._learn(callers, known):
                return [*chain.from_iterable(known), *self._frame_rows(innermost, False)]  # type: ignore[arg-type]
        frames, rest = frames_of(stack)
        if frames and rest:
            self.stray = self.stray or rest[0]
            lost = (line for line in rest if (f := frame_of(line)) and f.dso.startswith(("/", "[")))
            self.stray_frame = self.stray_frame or next(lost, "")
        rows = [self._frame_rows(frame, depth > 0) for depth, frame in enumerate(frames)]
        return list(chain.from_iterable(reversed(rows)))

    def _learn(self, callers: list[str], known: list[list[int] | None]) -> bool:
        """Fills the gaps in `known`, if each line is one whole frame."""
        if len(self._callers) > _KNOWN_LINES:
            self._callers.clear()
        gaps = [(at, callers[~at]) for at, rows in enumerate(known) if rows is None]
        frames = [frame for _, line in gaps if (frame := frame_of(line.strip())) and frame.dso]
        if len(frames) < len(gaps):
            return False
        for (at, line), frame in zip(gaps, frames, strict=True):
            known[at] = self._callers[line] = self._frame_rows(frame, True)
        return True

    def _frame_rows(self, frame: Frame, is_caller: bool) -> list[int]:
        places = self._locate(frame, is_caller)
        if not places:
            function = self._functions.entry(frame.symbol, frame.dso)
            return [function, *self._line_row(frame.file, frame.line)]
        rows = []
        for place in reversed(places):
            name = place.function or frame.symbol
            rows.append(self._functions.entry(name, frame.dso, place.file))
            rows += self._line_row(place.file, place.line)
        return rows

    def _line_row(self, file: str | None, line: int | None) -> list[int]:
        if not (file and line):
            return []
        name = f"{posixpath.basename(file)}:{line}"
        return [self._builder.entry("lines", name, file=file, line=line)]

    def profile(self, name: str) -> Profile:
        builder, is_single = self._builder, len(self.sums) == 1
        metrics = metrics_of(builder, self.sums, self._unweighed)
        for event, sums in self.sums.items():
            metric, is_weighed = metrics[event], event not in self._unweighed
            if not (is_weighed or is_single):
                builder.warn(f"{name}: {event} has no periods, so it is counted in samples")
            totals: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
            values = partial(_values, metric, is_weighed, is_single)
            for (unit, node), (count, period) in sums.items():
                builder.stacks.charge(node, values(count, period))
                totals[unit][0] += count
                totals[unit][1] += period
            for unit, total in totals.items():
                builder.unit(unit).total.update(values(*total))
        profile = builder.build()
        first = time_like(metrics.values()) or next(iter(metrics.values())).name
        profile.first_metric = first if first in profile.metrics else "samples"
        return profile


def _values(
    metric: Metric, is_weighed: bool, is_single: bool, count: int, period: int
) -> dict[str, float]:
    weight = {metric.name: period / metric.per_unit} if is_weighed else {}
    return {**weight, "samples": count} if is_single else weight or {metric.name: count}
