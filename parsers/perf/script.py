"""Parses `perf script`, which prints every sample with its stack."""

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
from ctview.parsers.perf.naming import (
    UNKNOWN_CODE,
    Functions,
    Metric,
    metrics_of,
    time_like,
    without_core,
)
from ctview.parsers.perf.samples import (
    Frame,
    Sample,
    SampleReader,
    frame_of,
    frames_of,
    samples_with_chosen_fields,
)
from ctview.parsers.profile_helpers import line_entry
from ctview.source.lookup import results

# Returns a frame's source positions, innermost inlined call first. The flag marks a return address.
Locate = Callable[[Frame, bool], Sequence[results.SourceFrame]]

_MAX_CACHED_STACKS = _MAX_CACHED_LINES = 200_000  # addresses vary far more than their rows
_ENOUGH_SAMPLES = 100  # the fewest from which broken stacks are diagnosed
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
        counter = _SampleCounter(ProfileBuilder("perf-script"), lambda frame, is_caller: ())
        counter.count(samples_with_chosen_fields(source.blocks()))
        return counter.profile(source.name) if counter.sums else profile
    return profile


def read_script(
    name: str,
    blocks: Iterable[tuple[int, str]],
    locate: Locate = lambda frame, is_caller: (),
    *,
    is_alone: bool = True,
) -> Profile:
    """Builds a profile from blocks of `perf script` output.

    `is_alone` means that the text holds no other report, so unrecognised lines get a warning.
    """
    builder, reader = ProfileBuilder("perf-script"), SampleReader()
    counter = _SampleCounter(builder, locate)
    counter.count(reader.samples(blocks))
    if not counter.sums:
        return Profile()
    if reader.cut_at:
        builder.warn(f"{name}:{reader.cut_at}: the text is cut short, and this line is left out")
    if stray := counter.stray_frame or (is_alone and counter.stray):
        builder.warn(
            f"{name}: skipped text that is not part of any sample, starting at: {stray[:80]}"
        )
    profile = counter.profile(name)
    if profile.total.get("samples", inf) >= _ENOUGH_SAMPLES and _has_broken_stacks(profile):
        profile.warnings.append(f"{name}: {_BROKEN_STACKS}")
    return profile


def _has_broken_stacks(profile: Profile) -> bool:
    """Returns whether most sampled stacks have unknown code among their callers.

    That is typical of a program that was built without frame pointers.
    """
    entries, metric = profile.entries, profile.metric or ""
    below: defaultdict[str, float] = defaultdict(float)
    for entry in profile.views["functions"]:
        if entries.name[entry] in (UNKNOWN_CODE, *_ROOTS):
            total, own = entries.costs.total_at(entry), entries.costs.own_at(entry)
            below[entries.name[entry]] += total.get(metric, 0) - own.get(metric, 0)
    rooted = sum(below[name] for name in _ROOTS)
    return below[UNKNOWN_CODE] - rooted > profile.total[metric] / 2


class _SampleCounter:
    def __init__(self, builder: ProfileBuilder, locate: Locate) -> None:
        self._builder, self._locate = builder, locate
        self._functions = Functions(builder)
        self._units: dict[str, int] = {}
        self._rows_by_line: dict[bool, dict[str, list[int]]] = {False: {}, True: {}}
        self._parents: dict[tuple[int, int, int], int] = {}  # nodes, by the callers' text
        self._without_period: set[str] = set()
        # By event, then by unit and node: samples, and the sum of their periods.
        self.sums: defaultdict[str, dict[tuple[int, int], list[int]]] = defaultdict(dict)
        self.stray = self.stray_frame = ""

    def count(self, samples: Iterable[Sample]) -> None:
        """Tallies perf samples by event and stack: their number, and the sum of their periods.

        A period is a sample's weight. A repeated stack is parsed only once, and only a hash of its
        text is kept.
        """
        seen: dict[int, list[int]] = {}
        for command, event, period, stack, timed in samples:
            key = hash((command, event, stack, timed, period is None))
            if (sums := seen.get(key)) is None:
                if len(seen) > _MAX_CACHED_STACKS:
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
            self._without_period.add(event)
        command = " ".join(sample.command.split())
        if command not in self._units:
            self._units[command] = self._builder.add_unit(command or None, {})
        unit = self._units[command]
        node = self._simple_node(unit, sample.stack)
        if node is None:
            node = self._builder.stacks.node(
                unit, self._rows(sample.stack) or [self._functions.entry("")]
            )
        return self.sums[event].setdefault((unit, node), [0, 0])

    def _simple_node(self, unit: int, stack: str) -> int | None:
        """Adds a `perf script` stack to the profile's stack tree, and returns the id of its node.

        This is the fast path: callers that several stacks share are parsed only once. Returns None
        unless each line of `stack` is one complete frame.
        """
        leaf, _, callers = stack.partition("\n")
        inner = [leaf]
        while callers and _in_kernel(inner[-1]):
            leaf, _, callers = callers.partition("\n")
            inner.append(leaf)
        if (rows := self._simple_rows(inner, False)) is None:
            return None
        key = unit, hash(callers), len(callers)
        if (parent := self._parents.get(key)) is None:
            if (outer := self._simple_rows(callers.splitlines(), True)) is None:
                return None
            parent = self._parents[key] = self._builder.stacks.node(unit, outer)
        # a negative unit stands for a parent node
        return self._builder.stacks.node(~parent, rows)

    def _rows(self, stack: str) -> list[int]:
        """Parses one `perf script` stack, and returns its profile row ids, outermost frame first.

        The rows are those of the frames' functions and source lines.
        """
        frames, rest = frames_of(stack)
        if frames and rest:
            self.stray = self.stray or rest[0]
            for line in rest:
                if (lost := frame_of(line)) and lost.dso.startswith(("/", "[")):
                    self.stray_frame = self.stray_frame or line
                    break
        exact = 1 + len(list(takewhile(_in_kernel, (f"{frame.address:x}" for frame in frames))))
        rows = [self._frame_rows(frame, depth >= exact) for depth, frame in enumerate(frames)]
        return list(chain.from_iterable(reversed(rows)))

    def _simple_rows(self, lines: list[str], are_callers: bool) -> list[int] | None:
        """Returns the profile row ids for the `lines` of a `perf script` stack, outermost first.

        This is a fast path that caches the result for each line. Returns None unless each line is
        one complete frame. `are_callers` is whether the frames' addresses are return addresses.
        """
        cached, rows = self._rows_by_line[are_callers], []
        for line in reversed(lines):
            if (line_rows := cached.get(line)) is None:
                frame = frame_of(line.strip())
                if not (frame and frame.dso):
                    return None
                if len(cached) > _MAX_CACHED_LINES:
                    cached.clear()
                line_rows = cached[line] = self._frame_rows(frame, are_callers)
            rows += line_rows
        return rows

    def _frame_rows(self, frame: Frame, is_caller: bool) -> list[int]:
        places = self._locate(frame, is_caller)
        if not places:
            function = self._functions.entry(frame.symbol, frame.dso)
            return [function, *self._line_row(frame.file, frame.line)]
        rows: list[int] = []
        for place in reversed(places):
            name = place.function or frame.symbol
            function = self._functions.entry(name, frame.dso, place.file)
            rows.append(function + INLINED if rows else function)
            rows += self._line_row(place.file, place.line)
        return rows

    def _line_row(self, file: str | None, line: int | None) -> list[int]:
        return [line_entry(self._builder, file, line)] if file and line else []

    def profile(self, name: str) -> Profile:
        builder, is_single = self._builder, len(self.sums) == 1
        metrics = metrics_of(builder, self.sums, self._without_period)
        for event, sums in self.sums.items():
            metric, has_period = metrics[event], event not in self._without_period
            if not (has_period or is_single):
                builder.warn(
                    f"{name}: {event} has no sample periods (perf's weight for each sample), so "
                    "its cost is shown as a number of samples"
                )
            totals: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
            values = partial(_values, metric, has_period, is_single)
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
    """Returns whether a frame of a `perf script` stack has a kernel address.

    This matters for finding source lines: the address in the first user-space frame after kernel
    frames is the interrupted instruction, not a return address.
    """
    return line.lstrip().startswith("ffff")


def _values(
    metric: Metric, has_period: bool, is_single: bool, count: int, period: int
) -> dict[str, float]:
    weight = {metric.name: period / metric.per_unit} if has_period else {}
    return {**weight, "samples": count} if is_single else weight or {metric.name: count}
