"""Parses `perf script`, which prints every sample with its stack."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, takewhile
from math import inf

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.model.stacks import INLINED
from ctview.parsers import detectors
from ctview.parsers.before_and_after import one_side
from ctview.parsers.input import Input
from ctview.parsers.perf import chosen_fields
from ctview.parsers.perf.naming import (
    UNKNOWN_CODE,
    Functions,
    Metric,
    metrics_of,
    time_like,
    without_core,
)
from ctview.parsers.perf.samples import Frame, Sample, SampleReader, frame_of, frames_of
from ctview.source.lookup import results

# The source of a frame, innermost inlined call first. The flag marks a return address.
Locate = Callable[[Frame, bool], Sequence[results.SourceFrame]]

_KNOWN_STACKS = _KNOWN_LINES = 200_000  # addresses vary far more than the rows they lead to
_ENOUGH_SAMPLES = 100  # to judge the stacks by
_ROOTS = ("main", "start_thread")
_BROKEN_STACKS = (
    "most stacks lead into unknown code, so callers and totals are likely wrong; compile with "
    "-fno-omit-frame-pointer, or record with --call-graph dwarf"
)


def parse(source: Input) -> Profile:
    source = one_side(
        source, lambda text: detectors.perf_script(text) or detectors.perf_frames(text)
    )
    is_alone = bool(source.text_head and detectors.long_perf_script(source.text_head.text))
    profile = read_script(source.name, source.blocks(is_uniform=is_alone), is_alone=is_alone)
    if profile.is_empty and any(detectors.perf_frames(block) for _, block in source.blocks()):
        tally = _Tally(ProfileBuilder("perf-script"), lambda frame, is_caller: ())
        tally.count(chosen_fields.samples_of(source.blocks()))
        return tally.profile(source.name) if tally.sums else profile
    return profile


def read_script(
    name: str,
    blocks: Iterable[tuple[int, str]],
    locate: Locate = lambda frame, is_caller: (),
    *,
    is_alone: bool = True,
) -> Profile:
    """Returns the profile of `perf script` text. `is_alone` says that no other parser sees it."""
    builder, reader = ProfileBuilder("perf-script"), SampleReader()
    tally = _Tally(builder, locate)
    tally.count(reader.samples(blocks))
    if not tally.sums:
        return Profile()
    if reader.cut_at:
        builder.warn(f"{name}:{reader.cut_at}: the text is cut short, and this line is left out")
    if stray := tally.stray_frame or (is_alone and tally.stray):
        builder.warn(f"{name}: text that belongs to no sample is left out, from: {stray[:80]}")
    profile = tally.profile(name)
    if profile.total.get("samples", inf) >= _ENOUGH_SAMPLES and _has_lost_its_callers(profile):
        profile.warnings.append(f"{name}: {_BROKEN_STACKS}")
    return profile


def _has_lost_its_callers(profile: Profile) -> bool:
    """Says whether the stacks look broken, as they are in code without frame pointers."""
    entries, metric = profile.entries, profile.metric or ""
    below: defaultdict[str, float] = defaultdict(float)
    for entry in profile.views["functions"]:
        if entries.name[entry] in (UNKNOWN_CODE, *_ROOTS):
            total, own = entries.costs.total_at(entry), entries.costs.own_at(entry)
            below[entries.name[entry]] += total.get(metric, 0) - own.get(metric, 0)
    rooted = sum(below[name] for name in _ROOTS)
    return below[UNKNOWN_CODE] - rooted > profile.total[metric] / 2


class _Tally:
    def __init__(self, builder: ProfileBuilder, locate: Locate) -> None:
        self._builder, self._locate = builder, locate
        self._functions = Functions(builder)
        self._units: dict[str, int] = {}
        self._known: dict[bool, dict[str, list[int]]] = {False: {}, True: {}}  # rows, by text
        self._parents: dict[tuple[int, int, int], int] = {}  # nodes, by the callers' text
        self._unweighed: set[str] = set()
        # By event, then by unit and node: samples, and the sum of their periods.
        self.sums: defaultdict[str, dict[tuple[int, int], list[int]]] = defaultdict(dict)
        self.stray = self.stray_frame = ""

    def count(self, samples: Iterable[Sample]) -> None:
        """Adds samples. A repeated stack is parsed once, and only a hash of its text is held."""
        seen: dict[int, list[int]] = {}
        for command, event, period, stack, timed in samples:
            key = hash((command, event, stack, timed, period is None))
            if (sums := seen.get(key)) is None:
                if len(seen) > _KNOWN_STACKS:
                    seen.clear()
                    self._parents.clear()
                sums = seen[key] = self._sums_of(Sample(command, event, period, stack, timed))
            sums[0] += 1
            sums[1] += int(period or 0)

    def _sums_of(self, sample: Sample) -> list[int]:
        is_prose = not (sample.timed or frames_of(sample.stack)[0])
        if is_prose or sample.event.startswith("PERF_RECORD_"):
            return [0, 0]
        event = without_core(sample.event)
        if sample.period is None:
            self._unweighed.add(event)
        command = " ".join(sample.command.split())
        if command not in self._units:
            self._units[command] = self._builder.add_unit(command or None, {})
        unit = self._units[command]
        node = self._plain_node(unit, sample.stack)
        if node is None:
            node = self._builder.stacks.node(
                unit, self._rows(sample.stack) or [self._functions.entry("")]
            )
        return self.sums[event].setdefault((unit, node), [0, 0])

    def _plain_node(self, unit: int, stack: str) -> int | None:
        """Returns a simple stack's node. Callers that stacks share are parsed once."""
        leaf, _, callers = stack.partition("\n")
        inner = [leaf]
        while callers and _in_kernel(inner[-1]):
            leaf, _, callers = callers.partition("\n")
            inner.append(leaf)
        if (rows := self._plain(inner, False)) is None:
            return None
        key = unit, hash(callers), len(callers)
        if (parent := self._parents.get(key)) is None:
            if (outer := self._plain(callers.splitlines(), True)) is None:
                return None
            parent = self._parents[key] = self._builder.stacks.node(unit, outer)
        return self._builder.stacks.node(~parent, rows)  # a unit stands where a parent would

    def _rows(self, stack: str) -> list[int]:
        """Returns the rows of a stack, outermost first."""
        frames, rest = frames_of(stack)
        if frames and rest:
            self.stray = self.stray or rest[0]
            lost = (line for line in rest if (f := frame_of(line)) and f.dso.startswith(("/", "[")))
            self.stray_frame = self.stray_frame or next(lost, "")
        exact = 1 + len(list(takewhile(_in_kernel, (f"{frame.address:x}" for frame in frames))))
        rows = [self._frame_rows(frame, depth >= exact) for depth, frame in enumerate(frames)]
        return list(chain.from_iterable(reversed(rows)))

    def _plain(self, lines: list[str], are_callers: bool) -> list[int] | None:
        """Returns the rows quickly if each line is one whole frame, and otherwise None."""
        known, rows = self._known[are_callers], []
        for line in reversed(lines):
            if (found := known.get(line)) is None:
                frame = frame_of(line.strip())
                if not (frame and frame.dso):
                    return None
                if len(known) > _KNOWN_LINES:
                    known.clear()
                found = known[line] = self._frame_rows(frame, are_callers)
            rows += found
        return rows

    def _frame_rows(self, frame: Frame, is_caller: bool) -> list[int]:
        places = self._locate(frame, is_caller)
        if not places:
            function = self._functions.entry(frame.symbol, frame.dso)
            return [function, *self._line_row(frame.file, frame.line)]
        rows: list[int] = []
        for place in reversed(places):
            name = place.function or frame.symbol
            rows.append(self._functions.entry(name, frame.dso, place.file) + INLINED * bool(rows))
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


def _in_kernel(line: str) -> bool:
    """Says whether a frame is the kernel's.

    The frame after those is the place of the interruption, not a return address.
    """
    return line.lstrip().startswith("ffff")


def _values(
    metric: Metric, is_weighed: bool, is_single: bool, count: int, period: int
) -> dict[str, float]:
    weight = {metric.name: period / metric.per_unit} if is_weighed else {}
    return {**weight, "samples": count} if is_single else weight or {metric.name: count}
